"""The photographs stored beside a scan (label, macro image, thumbnail): recognises them, and reads the label.

Only an image that is recognised as a photograph may be ignored without comparing its pixels with the scan's.
"""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cytotriage.common.arrays import Rgb
from cytotriage.common.errors import RefusedError
from cytotriage.slides.formats.tiff_directories import Directory
from cytotriage.slides.formats.tiff_tags import Tag
from cytotriage.slides.limits import MAX_LABEL_PIXELS, MAX_MPP, MPP_TOLERANCE, require_at_most
from cytotriage.slides.refusals import refusing_malformed_headers
from cytotriage.slides.scaling import Level, resize_region
from cytotriage.slides.slide import Region

MAX_LABEL_SIDE_PX = 1024
LABEL_SHARE_OF_GLASS = 0.3
# Ventana stores a map of where it found tissue as "Probability_Image".
PHOTOGRAPH_WORD = re.compile(r"label|macro|overview|thumbnail|preview|probability", re.IGNORECASE)
_NAME = re.compile(rf"(?<![a-z])(slide)?({PHOTOGRAPH_WORD.pattern})(image)?s?(?![a-z])", re.IGNORECASE)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_REDUCED_SUBFILE = 1
# As a scanned area at 0.46 µm, this many pixels would be under 1 mm².
_MAX_SMALL_PIXELS, _MAX_SMALL_SHARE = 1 << 22, 1 / 16


class Photograph(NamedTuple):
    """A photograph that has been found, but not yet read."""

    size_px: tuple[int, int]
    read: Callable[[], Region]
    is_hamamatsu_macro: bool = False
    """Such a photograph shows the whole glass lying on its side, with the label at the left."""


def read_whole(level: Level) -> Region:
    return level.cut([level.extent(1)], 1)[0]


def read_label_picture(find: Callable[[], Photograph | None]) -> Rgb | None:
    """Returns the label's picture, or None if it is missing or damaged. Raises only if the storage fails."""
    try:
        with refusing_malformed_headers():
            if not (photograph := find()):
                return None
            require_at_most(photograph.size_px[0] * photograph.size_px[1], MAX_LABEL_PIXELS, "pixels in its label")
            region = photograph.read()
    except RefusedError:
        return None
    if region.damaged is not None or region.unscanned is not None:
        return None
    pixels = _upright_label_end(region.pixels) if photograph.is_hamamatsu_macro else region.pixels
    height_px, width_px, _ = pixels.shape
    shrink = max(1, max(width_px, height_px) / MAX_LABEL_SIDE_PX)
    return resize_region(Region(pixels), max(1, round(width_px / shrink)), max(1, round(height_px / shrink))).pixels


def _upright_label_end(glass: Rgb) -> Rgb:
    height_px, width_px, _ = glass.shape
    if width_px < 2 * height_px:
        return glass  # not the shape of a usual glass, so its label could be anywhere
    return np.rot90(glass[:, : round(LABEL_SHARE_OF_GLASS * width_px)], -1)


def names_photograph(name: str, scan_name: str) -> bool:
    """Returns whether `name` is a photograph's. Words in `scan_name` do not count: converters copy the file's name."""
    own_words = {*name.split()} - {*scan_name.split()}
    return any(_NAME.search(_CAMEL_CASE_BREAK.sub(" ", word)) for word in own_words)


def is_photograph(directory: Directory, full: Directory) -> bool:
    """Judges an image by its name. One in strips beside a tiled scan is also judged by its tags and its size."""
    if names_photograph(_name(directory), _name(full)):
        return True
    if directory.is_tiled or not full.is_tiled:
        return False
    is_reduced = bool(directory.integer(Tag.SUBFILE_TYPE) & _REDUCED_SUBFILE)
    is_small = is_small_beside(directory.size_px, full.size_px)
    if not (mpp := directory.mpp):
        return is_reduced or is_small
    # Some writers copy the scan's resolution tags to every image.
    return min(mpp) > MAX_MPP * (1 + MPP_TOLERANCE) or (mpp == full.mpp and is_reduced and is_small)


def is_small_beside(size_px: tuple[int, int], full_px: tuple[int, int]) -> bool:
    return math.prod(size_px) <= min(_MAX_SMALL_PIXELS, _MAX_SMALL_SHARE * math.prod(full_px))


def _name(directory: Directory) -> str:
    """Returns the image's description up to the first bar. In Aperio's descriptions, the rest is free text."""
    return directory.description.partition(b"|")[0].rstrip(b"\0").decode("latin-1")
