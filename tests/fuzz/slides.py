"""A spoiled slide is refused, or states a loss, or shows every cell where it was."""

import json
import re
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial

import cv2
import numpy as np
import simplejpeg
from pydicom import uid

from cytotriage.apps.uploader.accession import find_accessions
from cytotriage.apps.uploader.settings import SlideSettings
from cytotriage.common.errors import RefusedError
from cytotriage.slides import Box, open_slide
from cytotriage.slides.colour import to_srgb
from cytotriage.slides.deidentification import write_deidentified_copy
from cytotriage.slides.formats import tiff_levels
from cytotriage.slides.formats.pyramid import stored_parts
from cytotriage.slides.formats.tiff_directories import read_directories, with_children
from cytotriage.slides.source import open_files
from tests.admin.export import marked
from tests.fuzz.mutations import BINARY, Subject
from tests.slides import builders
from tests.slides.builders import picture, shrunk
from tests.slides.vendor_builders import Area, Glass, philips, ventana

PLANES = [picture(384, 256, seed, grain_px=32) for seed in range(2)]
PYRAMID = PLANES[0], shrunk(PLANES[0], 4)
SQUARE = picture(512, 256, grain_px=32)
SMALL = picture(256, 256, grain_px=32)
_CELL_PX, _SAME_COLOUR = 16, 40
_SECTOR_BYTES = 512


def refused(error):
    assert "MemoryError" not in error.message
    return "refused"


def looks(slide, size_px):
    """The colour of each cell-sized square, by plane and level. None if the slide states a loss."""
    planes = range(len(slide.info.planes_z_um))
    read = [
        [
            slide.read([Box(0, 0, *(side // scale for side in size_px))], downsample=scale, plane=plane)[0]
            for scale in (1, 4)
        ]
        for plane in planes
    ]
    if slide.check(range(slide.info.height_px)).damaged or any(each.damaged is not None for x in read for each in x):
        return None
    squares = size_px[0] // _CELL_PX, size_px[1] // _CELL_PX
    return np.array([[cv2.resize(each.pixels, squares, interpolation=cv2.INTER_AREA) for each in x] for x in read], int)


def parts_of(path):
    """The ranges of its headers, and of its coded pixels."""
    with open_slide(path) as slide:
        levels = [part for levels in slide._planes for level in levels.values() for part in stored_parts(level)]
        coded = [
            range(at, at + size)
            for x in levels
            for at, size in zip(x.offsets.flat, x.lengths.flat, strict=True)
            if size
        ]
        if slide.info.format == "dicom":
            first = slide._data.starts[slide.paths.index(path)]
            coded = [
                range(x.start - first, x.stop - first) for x in coded if 0 <= x.start - first < path.stat().st_size
            ]
            headers = [range(128, min(each.start for each in coded))] * 20 + [
                range(x.start - 8, x.start) for x in coded
            ]
        else:
            directories = with_children(read_directories(slide._data))
            fields = [field for each in directories for field in each.fields.values() if field.offset]
            headers = [range(16), *(range(each.offset, each.end) for each in directories * 4)]
            headers += [range(field.offset, field.offset + field.size_bytes) for field in fields]
            headers += [range(at := int(each.segments[0][0]), min(at + 620, slide._data.size)) for each in directories]
    return headers, coded


def reading(build, folder):
    # An unlinked label may take as much room as a real slide's smallest level, which is more than all of these files.
    tiff_levels._UNLINKED_LABEL_BYTES = 0
    path = build(folder / "a")
    whole, (headers, coded) = path.read_bytes(), parts_of(path)
    with open_slide(path) as slide:
        size_px = slide.info.width_px, slide.info.height_px
        expected, absent = looks(slide, size_px), slide.verify().absent
    is_coded = np.zeros(len(whole), bool)
    for each in coded:
        is_coded[each.start : each.stop] = True
    for table in re.finditer(rb"\xff[\xdb\xc4](\0.)", whole, re.DOTALL) if whole.startswith(b"II*") else ():
        is_coded[table.end() : table.start(1) + int.from_bytes(table[1])] = True  # NDPI's lie before its segments

    def leaves_no_trace(content):
        """Coded pixels and their tables have no checksum, so less than a sector may change unseen."""
        if len(content) != len(whole):
            return False
        changed = np.flatnonzero(np.frombuffer(content, np.uint8) != np.frombuffer(whole, np.uint8))
        return np.ptp(changed) < 0.9 * _SECTOR_BYTES and is_coded[changed].any()

    def judge(content):
        path.write_bytes(content)
        try:
            with open_slide(path) as slide:
                json.dumps(asdict(slide.info) | {"icc_profile": None}, allow_nan=False)
                to_srgb(PLANES[0][:8], slide.info.icc_profile)
                slide.label_picture()
                find_accessions("a", slide.label(), SlideSettings(label_pattern=".+"))
                found = looks(slide, size_px) if {*slide.verify().absent} <= {*absent} else None
        except RefusedError as error:
            return refused(error)
        if found is None:
            return "loss stated"
        # A level's size may be rounded by a pixel, so the last squares are left out.
        worst = max(np.abs(found - plane)[..., :-1, :-1, :].max(axis=(1, 2, 3, 4)).min() for plane in expected)
        if worst <= _SAME_COLOUR:
            return "same"
        assert leaves_no_trace(content), f"a colour is off by {worst}, and no loss is stated"
        return "other coded pixels"

    return Subject(whole, judge, BINARY, headers)


def cleaning(build, folder):
    path, copy = build(folder / "a"), folder / "copy"

    def judge(content):
        path.write_bytes(content)
        try:
            with ExitStack() as files:
                write_deidentified_copy(open_files([path], files), copy, None, lambda _: None)
        except RefusedError as error:
            return refused(error)
        assert not marked.traces_in(copy.read_bytes()), "the copy names the patient"
        with open_slide(copy) as slide:
            assert slide.is_whole()
        return "same"

    return Subject(path.read_bytes(), judge, BINARY, parts_of(path)[0])


def dicom_series(path):
    pixels = picture(512, 512, grain_px=32)
    builders.dicom(path.with_name("b"), shrunk(pixels, 4), downsample=4)
    return builders.dicom(path, pixels)


_READ = {
    "ndpi": lambda path: builders.ndpi(
        path, SQUARE, SQUARE[::-1].copy(), planes_z_um=(0, 1), reference="C26-1", barcodes=["C26-1"], macro=PYRAMID[1]
    ),
    "svs": lambda path: builders.svs(path, SQUARE, barcode="C26-1", label=PYRAMID[1]),
    "svs-jpeg-2000": lambda path: builders.aperio_jpeg_2000(
        path, SMALL, shrunk(SMALL, 2), encode=partial(builders.jpeg_2000, level=40)
    ),
    "tiff-planes": lambda path: builders.tiff(path, *PLANES, *(shrunk(each, 4) for each in PLANES), bigtiff=True),
    "tiff-raw": lambda path: builders.tiff(path, *PYRAMID, compression=None),
    "tiff-lzw-strips": lambda path: builders.tiff(
        path, *PYRAMID, compression="lzw", predictor=True, tile=None, rowsperstrip=32
    ),
    "tiff-png": lambda path: builders.tiff(path, *PYRAMID, compression="png", byteorder=">"),
    "ome-tiff": lambda path: builders.ome_tiff(path, *PLANES, Plane={"PositionZ": [1.5, 2.5]}),
    "ventana": lambda path: ventana(path, Area(Glass.of(*PLANES), (0, 24), (8,)), Barcode1D="C26-1"),
    "philips": lambda path: philips(path, Glass.of(PLANES[0]), barcode="C26-1"),
    "dicom": dicom_series,
    "dicom-no-table": lambda path: builders.dicom(path, *PLANES, table="none"),
    "dicom-sparse": lambda path: builders.dicom(path, *PLANES, keep=max, table="extended"),
}
_CLEANED = {
    "export-ndpi": marked.marked_ndpi,
    "export-svs": lambda path: marked.marked_tiff(path, side_px=512),
    "export-jpeg-2000": lambda path: marked.marked_tiff(path, 33005, side_px=512),
    "export-ventana": lambda path: ventana(path, Area(Glass.of(SMALL), (24,)), Barcode1D=marked.WORD),
    "export-philips": lambda path: philips(path, Glass.of(SMALL), barcode=marked.WORD),
    "export-dicom": lambda path: builders.dicom(
        path,
        SMALL,
        PatientName=marked.WORD,
        coding=(uid.JPEGBaseline8Bit, lambda tile: marked.marked_jpeg(simplejpeg.encode_jpeg(tile))),
        OpticalPathSequence=[builders.item(ICCProfile=marked.marked_profile("mAB"))],
    ),
}
SUBJECTS = {name: partial(reading, build) for name, build in _READ.items()}
SUBJECTS |= {name: partial(cleaning, build) for name, build in _CLEANED.items()}
