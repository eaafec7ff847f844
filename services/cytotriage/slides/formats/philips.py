"""Reads Philips TIFF. Each level is padded to whole tiles, so only the XML in the first description gives its scale."""

from base64 import b64decode
from collections.abc import Sequence
from functools import partial
from xml.etree import ElementTree

import simplejpeg

from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.formats.tiff_levels import TiffLevels, require_sound_tables
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.photographs import Photograph, is_photograph
from cytotriage.slides.refusals import several_images, truncated, unsupported
from cytotriage.slides.slide import Label, Region

_EXPORT_AGAIN = "Export it again as TIFF, or as DICOM."


def is_philips(directories: Sequence[Directory]) -> bool:
    return directories[0].raw(Tag.SOFTWARE).startswith(b"Philips") and b"DPUfsImport" in directories[0].description


def read_philips_layout(directories: Sequence[Directory]) -> SlideLayout:
    root = read_header(directories[0])
    full, scans = directories[0], [each for each in directories if each.is_tiled]
    described = _images(root, "WSI")
    if len(described) != 1 or not all(each.is_tiled or is_photograph(each, full) for each in directories):
        raise several_images()
    downsamples = list_downsamples(root)
    if len(scans) < len(downsamples):
        raise truncated(f"it holds {len(scans)} of its {len(downsamples)} levels")
    if not full.is_tiled or len(scans) > len(downsamples) or downsamples != sorted(set(downsamples)):
        raise unsupported("a Philips layout with images that are not the levels of one pyramid", _EXPORT_AGAIN)

    levels, (width_px, height_px) = TiffLevels(full), full.size_px
    images = [
        (float(depth), level)
        for scan, downsample in zip(scans, downsamples, strict=True)
        for depth, level in enumerate(
            levels.layers(scan, (divide_up(width_px, downsample), divide_up(height_px, downsample)))
        )
    ]
    require_sound_tables(directories, scans)
    return SlideLayout(
        "philips",
        full.data,
        images,
        _mpp(described[0]) or _level_mpps(root)[0],
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        read_label=partial(_read_label, _text(root, "PIM_DP_UFS_BARCODE")),
        find_label_photograph=partial(_find_label, levels, directories, root),
        directories=scans,
        is_one_area=True,
    )


def read_header(full: Directory) -> ElementTree.Element:
    return ElementTree.fromstring(full.description.rstrip(b"\0"))


def list_downsamples(root: ElementTree.Element) -> list[int]:
    mpps = _level_mpps(root)
    return [round(across / mpps[0][0]) for across, _ in mpps]


def _level_mpps(root: ElementTree.Element) -> list[tuple[float, float]]:
    levels = _items(_images(root, "WSI")[0], "PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE")
    return [*filter(None, map(_mpp, levels))]


def _read_label(coded_barcode: str) -> Label:
    barcode = b64decode(coded_barcode).decode(errors="backslashreplace")
    return Label((barcode,) if barcode else ())


def _find_label(levels: TiffLevels, directories: Sequence[Directory], root: ElementTree.Element) -> Photograph | None:
    """Finds the label, or else the macro image. Each is a directory, or a JPEG in the XML."""
    for name in "Label", "Macro":
        if stored := [each for each in directories if each.description.startswith(name.encode())]:
            return levels.photograph(stored[0])
        for image in _images(root, f"{name.upper()}IMAGE"):
            if jpeg := b64decode(_text(image, "PIM_DP_IMAGE_DATA")):
                return _jpeg_photograph(jpeg)
    return None


def _jpeg_photograph(jpeg: bytes) -> Photograph:
    height_px, width_px, *_ = simplejpeg.decode_jpeg_header(jpeg)
    return Photograph((width_px, height_px), lambda: Region(simplejpeg.decode_jpeg(jpeg, strict=True)))


def _images(root: ElementTree.Element, kind: str) -> list[ElementTree.Element]:
    return [image for image in _items(root, "PIM_DP_SCANNED_IMAGES") if _text(image, "PIM_DP_IMAGE_TYPE") == kind]


def _items(parent: ElementTree.Element, name: str) -> list[ElementTree.Element]:
    return parent.findall(f"Attribute[@Name='{name}']/Array/DataObject")


def _text(parent: ElementTree.Element, name: str) -> str:
    return parent.findtext(f"Attribute[@Name='{name}']", "").strip()


def _mpp(image: ElementTree.Element) -> tuple[float, float] | None:
    # As in DICOM, the spacing of rows comes first, in mm.
    spacing_mm = _text(image, "DICOM_PIXEL_SPACING").replace('"', " ").split()
    return (1000 * float(spacing_mm[1]), 1000 * float(spacing_mm[0])) if spacing_mm else None
