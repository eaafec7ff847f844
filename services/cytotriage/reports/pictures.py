"""Renders parts of a slide as sRGB JPEGs, with damaged areas hatched."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import simplejpeg

from cytotriage.common.arrays import Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.geometry import Frame
from cytotriage.slides import Box, Region, Slide, SlideInfo
from cytotriage.slides.colour import to_srgb
from cytotriage.slides.deep_zoom import Tile, read_tile

CELL_SIDE_UM = 88.0
MIN_SIDE_UM, MAX_SIDE_UM = 10, 2000
MAX_CROP_PX = 512

_QUALITY = 92
_STRIPE_PX = 8
# Neither is the colour of glass or of a stain, so even one damaged pixel stands out.
_STRIPE_COLOURS = np.array([(40, 40, 40), (255, 210, 0)], np.uint8)


class Point(NamedTuple):
    """A position in full-resolution pixels."""

    x_px: float
    y_px: float


def crop_jpeg(slide: Slide, x_px: int, y_px: int, plane: int, side_um: float) -> bytes:
    """Returns a square around a point, at the model's scale, or coarser if it would exceed MAX_CROP_PX."""
    return _encode(crop_pixels(slide, x_px, y_px, plane, side_um))


def crop_pixels(slide: Slide, x_px: int, y_px: int, plane: int, side_um: float) -> Rgb:
    if not (0 <= x_px < slide.info.width_px and 0 <= y_px < slide.info.height_px):
        raise RefusedError(Refusal.BAD_INPUT, "The point lies outside the slide.")
    return _as_shown(_crops(slide, [Point(x_px, y_px)], plane, side_um)[0], slide.info)


def crop_jpegs(slide: Slide, centres: Sequence[Point], plane: int, side_um: float) -> list[bytes]:
    """Returns a square around each point. Pixels that several crops share are decoded once."""
    return [region_jpeg(region, slide.info) for region in _crops(slide, centres, plane, side_um)]


def _crops(slide: Slide, centres: Sequence[Point], plane: int, side_um: float) -> list[Region]:
    _require_plane(slide.info, plane)
    if not MIN_SIDE_UM <= side_um <= MAX_SIDE_UM:
        raise RefusedError(Refusal.BAD_INPUT, f"A crop's side must be from {MIN_SIDE_UM} to {MAX_SIDE_UM:,} µm.")
    if math.isnan(slide.info.mpp):
        raise RefusedError(Refusal.MISSING_MPP, "A crop needs the slide's pixel size. Analyse it again with one.")
    full_side_px = side_um / slide.info.mpp
    downsample = max(Frame.of(slide.info).downsample, full_side_px / MAX_CROP_PX)
    side_px = round(full_side_px / downsample)
    corners = [(round(at_px / downsample) - side_px // 2 for at_px in centre) for centre in centres]
    return slide.read([Box(x, y, side_px, side_px) for x, y in corners], downsample=downsample, plane=plane)


def tile_jpeg(slide: Slide, plane: int, level: int, column: int, row: int) -> bytes:
    _require_plane(slide.info, plane)
    return region_jpeg(read_tile(slide, Tile(plane, level, column, row)), slide.info)


def label_jpeg(slide: Slide) -> bytes:
    """Returns the label's picture, or no bytes. Another camera took it, so the colour profile does not apply."""
    picture = slide.label_picture()
    return b"" if picture is None else _encode(picture)


def region_jpeg(region: Region, info: SlideInfo) -> bytes:
    return _encode(_as_shown(region, info))


def _as_shown(region: Region, info: SlideInfo) -> Rgb:
    """Converts a region to sRGB and hatches its damage. Nothing else applies a slide's colour profile."""
    pixels = to_srgb(region.pixels, info.icc_profile)
    if region.damaged is not None:
        rows, columns = region.damaged.nonzero()
        pixels = pixels.copy()
        pixels[rows, columns] = _STRIPE_COLOURS[(rows + columns) // _STRIPE_PX % 2]
    return pixels


def _encode(pixels: Rgb) -> bytes:
    jpeg: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality=_QUALITY, colorsubsampling="444")
    return jpeg


def _require_plane(info: SlideInfo, plane: int) -> None:
    if not 0 <= plane < len(info.planes_z_um):
        raise RefusedError(Refusal.NOT_FOUND, "The slide has no such focal plane.")
