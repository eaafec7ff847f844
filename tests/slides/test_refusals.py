"""Bad files get a named reason that does not name them, and nothing else escapes."""

import logging
import math
import os
import struct
import tracemalloc

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cytotriage.slides import Box, open_slide
from tests.slides import builders
from tests.slides.builders import (
    cut,
    dicom,
    ome_tiff,
    overwrite,
    pages,
    picture,
    refusal,
    segment_range,
    set_next_directory,
    set_tag,
    shrunk,
    tiff,
    zero_segment,
)

PIXELS = picture(512, 256)
PATIENT = "Doe-Jane-19700101"


def ndpi(path, depths=(0,)):
    return builders.ndpi(path.with_suffix(".ndpi"), *[PIXELS] * len(depths), planes_z_um=depths, reference=PATIENT)


def stack(path):
    return ndpi(path, (-1, 0, 1))


def svs(path):
    return builders.svs(path, PIXELS)


def holding(path, data):
    path.write_bytes(data)
    return path


def blank_from(path, fraction):
    start = int(path.stat().st_size * fraction)
    return overwrite(path, start, bytes(path.stat().st_size - start))


def pipe(path):
    os.mkfifo(path)
    return path


def two_ome_images(path):
    with tifffile.TiffWriter(path, ome=True) as writer:
        for pixels in PIXELS, picture(200, 300):
            writer.write(pixels, tile=(128, 128))
    return path


def endless_directories(path):
    entries = [(256, 4, 1, 1), (257, 4, 1, 1), (273, 4, 1, 8), (279, 4, 1, 1)]
    table = struct.pack("<H", 4) + b"".join(struct.pack("<HHII", *entry) for entry in entries)
    chain = b"".join(table + struct.pack("<I", 8 + 54 * index) for index in range(1, 5000))
    return holding(path, b"II*\0\x08\0\0\0" + chain)


def shift_a_tile(path):
    return overwrite(path, pages(path)[0].tags[324].valueoffset + 4, struct.pack("<I", segment_range(path, 1)[0] + 1))


CASES = {
    "missing": (lambda p: p, "not_found", "no such file"),
    "empty": (lambda p: holding(p, b""), "empty_file", "empty"),
    "text": (lambda p: holding(p, b"accession,result\n" * 50), "not_a_slide", "not a slide"),
    "pipe": (pipe, "not_a_slide", "regular file"),
    "empty-folder": (lambda p: p.parent, "not_a_slide", "folder"),
    "isyntax": (lambda p: holding(p.with_suffix(".isyntax"), b"<DataObject>"), "unsupported", "isyntax"),
    "mrxs-alone": (lambda p: holding(p.with_suffix(".mrxs"), b"\xff\xd8\xff"), "corrupt", "missing"),
    "only-zeros": (lambda p: holding(p, bytes(100_000)), "truncated", "zeros"),
    "three-bytes": (lambda p: cut(ndpi(p), 3), "truncated", "header"),
    "ndpi-half-written": (lambda p: cut(ndpi(p), 20_000), "truncated", "truncated"),
    "ndpi-last-byte-missing": (lambda p: cut(ndpi(p), -1), "truncated", "truncated"),
    "ndpi-no-directory-yet": (lambda p: overwrite(ndpi(p), 4, bytes(8)), "truncated", "truncated"),
    "ndpi-preallocated": (lambda p: blank_from(ndpi(p), 0.5), "truncated", "truncated"),
    "ndpi-chain-ends-early": (lambda p: set_next_directory(stack(p), 1, 0), "corrupt", "focal plane"),
    "ndpi-chain-skips-a-plane": (
        lambda p: set_next_directory(q := stack(p), 0, pages(q)[2].offset),
        "corrupt",
        "focal plane",
    ),
    "ndpi-plane-marked-as-macro": (lambda p: set_tag(stack(p), 65421, 0xBF800000, 1), "corrupt", "focal plane"),
    "ndpi-two-images-at-one-depth": (lambda p: set_tag(stack(p), 65424, 0), "unsupported", "several"),
    "ndpi-loop": (lambda p: set_next_directory(q := ndpi(p), 3, pages(q)[0].offset), "corrupt", "loop"),
    "ndpi-jpeg-header-zeroed": (lambda p: overwrite(ndpi(p), 12, bytes(100)), "corrupt", "JPEG header"),
    "ndpi-height-halved": (lambda p: set_tag(ndpi(p), 257, 128), "corrupt", "size"),
    "ndpi-markers-and-list-lost": (
        lambda p: set_tag(zero_segment(ndpi(p), 3), 65426, 5, field_offset=4),
        "corrupt",
        "restart markers",
    ),
    "ndpi-jpeg-xr": (lambda p: set_tag(ndpi(p), 259, 22610), "unsupported", "JPEG XR"),
    "ndpi-16-bit": (lambda p: set_tag(ndpi(p), 65441, 7), "unsupported", "16-bit"),
    "ndpi-absurd-width": (lambda p: set_tag(ndpi(p), 256, 2**32 - 1), "too_large", "pixels"),
    "ndpi-absurd-list": (lambda p: set_tag(ndpi(p), 65426, 2**30, field_offset=4), "too_large", "header"),
    "svs-half-written": (lambda p: cut(svs(p), 9_000), "truncated", "truncated"),
    "svs-last-tile-cut": (lambda p: cut(svs(p), -10), "truncated", "truncated"),
    "svs-preallocated": (lambda p: blank_from(svs(p), 0.5), "truncated", "truncated"),
    "svs-too-few-tiles": (lambda p: set_tag(svs(p), 322, 128), "corrupt", "list of tiles"),
    "tiff-absurd-size": (lambda p: set_tag(set_tag(tiff(p, PIXELS), 256, 900_000), 257, 900_000), "too_large", "tiles"),
    "tiff-absurd-tile": (lambda p: set_tag(tiff(p, PIXELS), 322, 2**30), "too_large", "one tile"),
    "tiff-endless-directories": (endless_directories, "too_large", "directories"),
    "tiff-room-for-another-plane": (
        lambda p: overwrite(tiff(p, PIXELS), 5_000_000, b"\0"),
        "truncated",
        "focal plane",
    ),
    "tiff-planes-with-unlike-levels": (lambda p: tiff(p, PIXELS, PIXELS, shrunk(PIXELS, 2)), "corrupt", "planes"),
    "tiff-second-scan": (lambda p: tiff(p, PIXELS, picture(200, 300)), "unsupported", "several"),
    "tiff-16-bit": (lambda p: tiff(p, PIXELS.astype(np.uint16), compression=None), "unsupported", "16-bit"),
    "tiff-greyscale": (lambda p: tiff(p, PIXELS[..., 0]), "unsupported", "greyscale"),
    "tiff-jpeg-xr": (lambda p: tiff(p, PIXELS, compression="jpegxr"), "unsupported", "JPEG XR"),
    "tiff-no-pixel-size": (lambda p: tiff(p, PIXELS, resolution=None, resolutionunit=None), "missing_mpp", "--mpp"),
    "tiff-72-dpi": (lambda p: tiff(p, PIXELS, resolution=(72, 72), resolutionunit="inch"), "implausible_mpp", "--mpp"),
    "tiff-oblong-pixels": (lambda p: tiff(p, PIXELS, resolution=(20_000, 40_000)), "implausible_mpp", "square"),
    "ome-plane-missing": (lambda p: set_next_directory(ome_tiff(p, PIXELS, PIXELS), 0, 0), "truncated", "1 of its 2"),
    "ome-depth-not-a-number": (lambda p: ome_tiff(p, PIXELS, Plane={"PositionZ": [math.nan]}), "corrupt", "depth"),
    "tiff-raw-tile-shifted": (lambda p: shift_a_tile(tiff(p, PIXELS, compression=None)), "corrupt", "overlap"),
    "dicom-width-halved": (lambda p: dicom(p, PIXELS, TotalPixelMatrixColumns=256), "corrupt", "more frames"),
    "dicom-unknown-kind": (lambda p: dicom(p, PIXELS, ImageType=["ORIGINAL", "PRIMARY", "VOLUMD"]), "corrupt", "kind"),
    "ome-second-scan": (two_ome_images, "unsupported", "several"),
    "dicom-not-a-slide": (lambda p: dicom(p, PIXELS, SOPClassUID="1.2.840.10008.5.1.4.1.1.2"), "not_a_slide", "DICOM"),
    "dicom-plane-missing": (lambda p: dicom(p, PIXELS, TotalPixelMatrixFocalPlanes=2), "truncated", "fewer frames"),
    "dicom-preallocated": (lambda p: overwrite(cut(dicom(p, PIXELS), 600), 500_000_000, b"\0"), "truncated", "zeros"),
    "dicom-split-frames": (lambda p: dicom(p, PIXELS, table="fragments"), "unsupported", "fragments"),
    "dicom-absurd-frames": (lambda p: dicom(p, PIXELS, NumberOfFrames=2**31 - 1), "too_large", "tiles"),
    "dicom-no-pixel-size": (lambda p: dicom(p, PIXELS, SharedFunctionalGroupsSequence=[]), "missing_mpp", "--mpp"),
}


@pytest.mark.parametrize(("make", "reason", "words"), CASES.values(), ids=CASES)
def test_named_bad_files(tmp_path, capfd, caplog, make, reason, words):
    path = make(tmp_path / f"{PATIENT}.tif")
    open_files = len(os.listdir("/dev/fd"))  # noqa: PTH208
    caplog.set_level(logging.DEBUG)
    tracemalloc.start()
    error = refusal(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (error.reason, words in error.message) == (reason, True), error.message
    assert PATIENT not in error.message + caplog.text
    assert error.__cause__ is None
    assert capfd.readouterr() == ("", "")
    assert peak_bytes < 50e6
    assert len(os.listdir("/dev/fd")) <= open_files  # noqa: PTH208


def test_a_preallocated_file_whose_directories_came_first_is_damaged(tmp_path):
    path = tiff(tmp_path / "a.tif", PIXELS)
    offset, _ = segment_range(path, 4)
    with open_slide(overwrite(path, offset, bytes(path.stat().st_size - offset))) as slide:
        assert slide.verify().damaged == tuple(Box(x, 128, 128, 128) for x in range(0, 512, 128))


@pytest.mark.parametrize("write", [builders.ndpi, builders.svs])
@pytest.mark.parametrize("mpp", [0.1, 0.23, 1.0])
def test_pixel_sizes_in_range(tmp_path, write, mpp):
    with open_slide(write(tmp_path / "a", PIXELS, mpp=mpp)) as slide:
        assert slide.info.mpp == pytest.approx(mpp)


def test_a_given_pixel_size_wins_and_is_checked_too(tmp_path):
    path = builders.svs(tmp_path / "a.svs", PIXELS, mpp=2.0)
    with open_slide(path, mpp=0.5) as slide:
        assert slide.info.mpp == 0.5
    assert {refusal(path, mpp=mpp).reason for mpp in (None, 0, -1, 0.05, 1.2, math.nan)} == {"implausible_mpp"}


def test_a_pixel_size_that_is_no_number_is_not_recorded(tmp_path):
    with open_slide(ome_tiff(tmp_path / "a.tif", PIXELS, PhysicalSizeX=math.inf), mpp=0.5) as slide:
        assert slide.info.stated_mpp is None


@pytest.fixture(
    scope="module",
    params=[stack, svs, lambda p: ome_tiff(p, PIXELS[:128], PIXELS[:128]), lambda p: dicom(p, PIXELS, keep=max)],
    ids=["ndpi", "svs", "ome", "dicom"],
)
def victim(request, tmp_path_factory):
    """A path to overwrite, and its whole bytes."""
    path = request.param(tmp_path_factory.mktemp("fuzz") / "a.tif")
    return path, path.read_bytes()


@given(st.floats(0.001, 0.999))
def test_a_file_cut_anywhere_is_called_truncated(victim, fraction):
    path, data = victim
    assert refusal(holding(path, data[: math.ceil(len(data) * fraction)])).reason == "truncated"
