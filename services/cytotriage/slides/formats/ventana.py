"""Reads Ventana's BIF, whose tiles are overlapping camera images, and its TIFF, which is already stitched.

The lower levels of a BIF are reduced from the tiles as they are stored, so they repeat the overlaps too.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from cytotriage.slides.decoding.grid import divide_up
from cytotriage.slides.decoding.mosaic_level import MosaicLevel, Pieces
from cytotriage.slides.decoding.segment_level import SegmentLevel
from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.pyramid import StoredLevel
from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.formats.tiff_levels import TiffLevels, require_sound_tables
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.formats.ventana_stitching import place_tiles, unknown_layout
from cytotriage.slides.photographs import is_photograph
from cytotriage.slides.refusals import several_images
from cytotriage.slides.slide import Label

DP_SERIES = "VENTANA DP"
_LEVEL = re.compile(rb"level=\d+\s+mag=(\d*\.?\d+)")
_BARCODES = ("Barcode1D", "Barcode2D")


def is_ventana(directories: Sequence[Directory]) -> bool:
    return any(b"<iScan" in each.raw(Tag.XMP) for each in directories) and any(map(magnification_of, directories))


def read_headers(directories: Sequence[Directory]) -> tuple[ElementTree.Element, ElementTree.Element | None]:
    """Returns the scanner's `iScan` element, and the `EncodeInfo` that places the tiles of a BIF."""

    def find(name: str) -> ElementTree.Element | None:
        packets = (packet for each in directories if f"<{name}".encode() in (packet := each.raw(Tag.XMP)))
        roots = (ElementTree.fromstring(packet.strip(b"\0 \t\r\n")) for packet in packets)
        return next((element for root in roots for element in root.iter(name)), None)

    if (scanner := find("iScan")) is None:
        raise unknown_layout("no description of the scan")
    return scanner, find("EncodeInfo")


def magnification_of(directory: Directory) -> float | None:
    """Returns a level's magnification, or None for a photograph."""
    return float(level[1]) if (level := _LEVEL.match(directory.description)) else None


def is_dp_series(scanner: ElementTree.Element) -> bool:
    return scanner.get("ScannerModel", "").upper().startswith(DP_SERIES)


def read_ventana_layout(directories: Sequence[Directory]) -> SlideLayout:
    scanner, stitching = read_headers(directories)
    found = [(magnification, each) for each in directories if (magnification := magnification_of(each))]
    finest, full = max(found, key=lambda each: each[0])
    scans = [directory for _, directory in found]
    if not all(magnification_of(each) or is_photograph(each, full) for each in directories):
        raise several_images()

    # Planes are the layers of a directory, or directories of one magnification.
    levels, counts = TiffLevels(full), Counter[int]()
    stored: list[tuple[int, int, StoredLevel]] = []
    for magnification, directory in found:
        downsample = 2 ** round(math.log2(finest / magnification))
        width_px, height_px = (divide_up(side_px, downsample) for side_px in full.size_px)
        if directory.size_px[0] < width_px - 1 or directory.size_px[1] < height_px - 1:
            raise unknown_layout("a level that is smaller than its magnification implies")
        for level in levels.layers(directory, (width_px, height_px)):
            stored.append((counts[downsample], downsample, level))
            counts[downsample] += 1
    require_sound_tables(directories, scans)
    if stitching is not None:
        nominal = next(level for _, downsample, level in stored if downsample == 1)
        pieces = place_tiles(stitching, _interleaved(nominal), is_dp_series=is_dp_series(scanner))
        stored = [(plane, downsample, _stitched(level, pieces, downsample)) for plane, downsample, level in stored]

    depths_um = _depths_um(counts[1], abs(float(scanner.get("Z-spacing") or 0)) or 1.0)
    mpp = float(scanner.get("ScanRes") or 0)
    labels = [each for each in directories if each.description.startswith(b"Label")]
    return SlideLayout(
        "ventana",
        full.data,
        [(depths_um[plane], level) for plane, _, level in stored],
        (mpp, mpp) if mpp else None,
        planes_declared=int(scanner.get("Z-layers") or 1),
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        read_label=lambda: Label(tuple(filter(None, (scanner.get(name, "").strip() for name in _BARCODES)))),
        find_label_photograph=lambda: next(map(levels.photograph, labels), None),
        directories=scans,
        is_one_area=True,
    )


def _depths_um(count: int, spacing_um: float) -> list[float]:
    """The plane in focus is stored first, then those on its one side, then those on its other."""
    near = (count - 1) // 2
    return [step * spacing_um for step in (0, *range(-1, -near - 1, -1), *range(1, count - near))]


def _stitched(level: StoredLevel, pieces: Pieces, downsample: int) -> MosaicLevel:
    reduced = pieces.reduced(downsample)
    width_px, height_px = map(math.ceil, (reduced.targets_px + reduced.sizes_px).max(axis=0))
    return MosaicLevel(_interleaved(level), reduced, (width_px, height_px))


def _interleaved(level: StoredLevel) -> SegmentLevel:
    if not isinstance(level, SegmentLevel):
        raise unknown_layout("colours that are stored apart")
    return level
