"""Reads SVS and plain TIFF, tiled or in strips."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from cytotriage.slides.decoding.segmented_slide import SlideLayout
from cytotriage.slides.formats.tiff_directories import Directory, largest, with_children
from cytotriage.slides.formats.tiff_levels import TiffLevels, require_rgb, require_sound_tables
from cytotriage.slides.formats.tiff_tags import APERIO_SUBFILE_TYPES, Tag
from cytotriage.slides.photographs import Photograph, is_photograph
from cytotriage.slides.refusals import corrupt, several_images
from cytotriage.slides.scaling import level_downsample
from cytotriage.slides.slide import Box, Label

_SVS_MPP = re.compile(rb"[|;\n]\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)")
_SVS_BARCODE = re.compile(r"\|\s*Barcode\s*=\s*([^|\s][^|]*)")


def read_tiff_layout(directories: Sequence[Directory]) -> SlideLayout:
    first, full = directories[0], largest([directory for directory in directories if directory.is_tiled] or directories)
    require_rgb(full)
    # Motic, Grundium and KFBio write Aperio's layout and fields under their own names.
    stated = [float(number.replace(b",", b".")) for number in _SVS_MPP.findall(first.description)]
    is_svs = bool(stated) or first.description.startswith(b"Aperio")
    # The second image of an SVS is its thumbnail.
    listed = [each for index, each in enumerate(directories) if not (is_svs and index == 1) or each.is_tiled]
    others = other_images(listed, full)
    unused = [each for each in others if full.is_tiled and not each.is_tiled]
    lower = [each for each in others if each.is_tiled or not full.is_tiled]
    pyramids = _plain_pyramids([*(each for each in directories if each.size_px == full.size_px), *lower])

    levels, scans = TiffLevels(full), [directory for _, pyramid in pyramids for directory in pyramid]
    images = [
        (z_um + depth, level)
        for z_um, pyramid in pyramids
        for directory in pyramid
        for depth, level in enumerate(levels.layers(directory))
    ]
    require_sound_tables(directories, scans)
    return SlideLayout(
        "svs" if is_svs else "tiff",
        full.data,
        images,
        (stated[0], stated[0]) if stated else full.mpp,
        icc_profile=full.raw(Tag.ICC_PROFILE) or None,
        read_label=lambda: Label(tuple(_SVS_BARCODE.findall(first.text(Tag.DESCRIPTION))) if is_svs else ()),
        find_label_photograph=partial(_find_aperio_label, levels, directories if is_svs else []),
        directories=scans,
        is_one_area=all(_is_aperio_level(scan, full) for scan in scans),
        unused_images=[level for directory in unused for level in levels.layers(directory)],
    )


def _find_aperio_label(levels: TiffLevels, directories: Sequence[Directory]) -> Photograph | None:
    """Finds the label, or else the macro image. Some files mark them only by a subfile type that thumbnails share."""
    found = (
        directory
        for kind, subfile_type in APERIO_SUBFILE_TYPES.items()
        for index, directory in enumerate(directories)
        if directory.text(Tag.DESCRIPTION).partition("\n")[2].startswith(kind)
        or (index > 1 and not directory.is_tiled and directory.integer(Tag.SUBFILE_TYPE) == subfile_type)
    )
    return next(map(levels.photograph, found), None)


def _plain_pyramids(scans: Sequence[Directory]) -> list[tuple[float, list[Directory]]]:
    """Puts the nth image of each size in the nth plane. No depths are stated, so planes are put 1 µm apart."""
    planes: defaultdict[int, list[Directory]] = defaultdict(list)
    seen: Counter[tuple[int, int]] = Counter()
    for directory in scans:
        planes[seen[directory.size_px]] += with_children([directory])
        seen[directory.size_px] += 1
    if len(set(seen.values())) > 1:
        raise corrupt("its focal planes differ in their pyramid levels, so one may be missing")
    return [(float(index), pyramid) for index, pyramid in planes.items()]


def other_images(directories: Sequence[Directory], full: Directory) -> list[Directory]:
    """Returns the images that are neither planes nor photographs. Each must have the shape of a reduced copy."""
    others = [each for each in directories if each.size_px != full.size_px and not is_photograph(each, full)]
    for each in others:
        is_larger = math.prod(each.size_px) > math.prod(full.size_px)
        if is_larger or _downsample(each, full) is None:
            raise several_images()
    return others


def _is_aperio_level(directory: Directory, full: Directory) -> bool:
    """Returns whether Aperio's software wrote this level. It writes one area a file, shrunk by powers of two."""
    downsample = _downsample(directory, full)
    is_power_of_two = downsample is not None and math.log2(downsample).is_integer()
    return is_power_of_two and directory.description.startswith(b"Aperio")


def _downsample(directory: Directory, full: Directory) -> float | None:
    return level_downsample(Box(0, 0, *full.size_px), Box(0, 0, *directory.size_px))
