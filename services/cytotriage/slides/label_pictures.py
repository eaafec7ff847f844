"""The scanner's photograph of the glass's label, whatever the format that holds it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cytotriage.common.arrays import Rgb
from cytotriage.common.errors import RefusedError
from cytotriage.slides.limits import MAX_LABEL_PIXELS, require_at_most
from cytotriage.slides.refusals import refusing_malformed_headers
from cytotriage.slides.scaling import Level, resize_region
from cytotriage.slides.slide import Region

MAX_LABEL_SIDE_PX = 1024
LABEL_SHARE_OF_GLASS = 0.3


class Photograph(NamedTuple):
    """One that has been found, but not yet read."""

    size_px: tuple[int, int]
    read: Callable[[], Region]
    is_hamamatsu_macro: bool = False
    """It shows the whole glass lying on its side, with the label at the left."""


def read_whole(level: Level) -> Region:
    return level.cut([level.extent(1)], 1)[0]


def read_label_picture(find: Callable[[], Photograph | None]) -> Rgb | None:
    """A fault in the photograph is none of the slide's. Only storage that is out of reach raises."""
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
