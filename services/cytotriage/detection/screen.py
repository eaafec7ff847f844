"""Looks at every pixel of the coarse level for anything that is not glass or counterstain."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache

import cv2
import numpy as np

from cytotriage.common.arrays import Grey, Mask, Rgb
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit.focus import Contrast, object_maps
from cytotriage.detection.deposit.masks import greatest_in_squares, shrunk, solid_parts
from cytotriage.detection.geometry import BLOCK_PX, CACHED_ROWS, COARSE_PX, MAP_PX
from cytotriage.slides.slide import Region

# A pixel is kept when green and blue are this much denser than the counterstain would make them, given its red.
# The weakest brown that the cell network knows gives about 0.04, and grey or black are kept too.
_CHROMOGEN_DENSITY = 0.022
_MAX_BACKGROUND_ALLOWED = 0.04
_COUNTERSTAIN_SLACK = 1.05
_NUCLEUS_DENSITY = 1.0
_MIN_CONTRAST = 6
_OPAQUE_TRANSMITTANCE = 0.2
_MIN_FILLED_SQUARES, _PLAIN_CONTRAST = 4, 20


@dataclass(frozen=True)
class Maps:
    """Maps of squares of MAP_PX. Those from `content` to `black` give a share of the square, from 0 to 255."""

    picture: Rgb
    content: Grey
    chromogen: Grey
    """Brown and red, but also grey, black and most inks."""
    opaque: Grey
    damaged: Grey
    unscanned: Grey
    black: Grey
    """The part of `unscanned` that the file holds as black."""
    shade: Grey
    """The share of light that the square's clearest block stops, in the colour that it stops most."""
    warmth: Grey
    """How much more red than blue passes its warmest block. Unlike grey, both chromogens pass more red."""
    detail: Grey
    """Its finest contrast, in grey levels. 0 if it is quite flat."""
    object_contrast: Grey
    object_detail: Grey
    """The greatest wide and fine contrast of the objects in it, which are mostly nuclei."""

    @classmethod
    def stacked(cls, bands: Sequence["Maps"]) -> "Maps":
        return cls(*(np.concatenate([getattr(band, field.name) for band in bands]) for field in fields(cls)))

    @classmethod
    def across_planes(cls, planes: Sequence["Screened"]) -> "Maps":
        """Combines the focal planes' maps, keeping what any plane shows or lacks."""
        layers = {name: np.max([plane.layers[name] for plane in planes], axis=0) for name in planes[0].layers}
        contrast, detail = object_maps([plane.contrast for plane in planes])
        for plane in planes:
            # No defocus leaves a cell quite flat, so that plane was filled in there.
            is_filled = solid_parts(plane.layers["detail"] == 0, _MIN_FILLED_SQUARES) & (contrast > _PLAIN_CONTRAST)
            layers["unscanned"][is_filled] = 255
        return cls(planes[len(planes) // 2].picture, object_contrast=contrast, object_detail=detail, **layers)


@dataclass(frozen=True)
class Screened:
    """One focal plane of a band."""

    keep: Mask
    """The blocks of BLOCK_PX that may hold chromogen."""
    picture: Rgb
    layers: dict[str, Grey]
    """Fields of `Maps`."""
    contrast: Contrast


def screen_band(region: Region, colours: SlideColours) -> Screened:
    pixels = on_glass(region, colours)
    limits = _darkest_without_chromogen(colours)
    strips = []
    for y in range(0, len(pixels), CACHED_ROWS):
        red, green, blue = cv2.split(pixels[y : y + CACHED_ROWS])
        excess = cv2.subtract(cv2.LUT(red, limits), cv2.addWeighted(green, 0.5, blue, 0.5, 0))
        strips.append([shrunk(plane, BLOCK_PX // COARSE_PX) for plane in (red, green, blue, excess)])
    red, green, blue, excess = (np.concatenate(planes) for planes in zip(*strips, strict=True))
    keep = excess > 0
    darkest = cv2.min(red, green)
    # Contrast, not darkness, marks cells, because glass is unevenly lit.
    content = keep | (cv2.morphologyEx(darkest, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) >= _MIN_CONTRAST)
    opaque = darkest < _OPAQUE_TRANSMITTANCE * max(colours.glass)
    blocks_across = MAP_PX // BLOCK_PX
    picture = cv2.merge([shrunk(plane, blocks_across) for plane in (red, green, blue)])
    red, green, blue = (
        cv2.convertScaleAbs(plane, alpha=255 / max(glass, 1))
        for plane, glass in zip((red, green, blue), colours.glass, strict=True)
    )

    def share(mask: Mask | None, pixel_px: int) -> Grey:
        if mask is None:
            return np.zeros(picture.shape[:2], np.uint8)
        return shrunk(mask.view(np.uint8) * np.uint8(255), MAP_PX // pixel_px)

    contrast = Contrast.of(pixels)
    layers = {
        "content": share(content, BLOCK_PX),
        "chromogen": share(keep, BLOCK_PX),
        "opaque": share(opaque, BLOCK_PX),
        "damaged": share(region.damaged, COARSE_PX),
        "unscanned": share(region.unscanned, COARSE_PX),
        "black": share(region.black, COARSE_PX),
        "shade": ~greatest_in_squares(cv2.min(cv2.min(red, green), blue), blocks_across),
        "warmth": greatest_in_squares(cv2.subtract(red, blue), blocks_across),
        "detail": greatest_in_squares(contrast.fine, blocks_across),
    }
    return Screened(keep, picture, layers, contrast)


def on_glass(region: Region, colours: SlideColours) -> Rgb:
    """The region's pixels, with the missing ones painted as glass so that their border looks like nothing."""
    for mask in region.damaged, region.unscanned:
        if mask is not None:
            x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
            part = np.s_[y : y + height, x : x + width]
            glass = np.tile(np.array([colours.glass], np.uint8), (height, width, 1))
            cv2.copyTo(glass, mask[part].view(np.uint8), region.pixels[part])
    return region.pixels


@lru_cache(maxsize=8)
def _darkest_without_chromogen(colours: SlideColours) -> Grey:
    """For each level of red, the lowest mean of green and blue that the counterstain alone explains."""
    glass, counterstain = np.array(colours.glass), np.array(colours.counterstain)
    # The cap keeps the screen sensitive however wrongly the counterstain was measured.
    per_red = np.minimum(_COUNTERSTAIN_SLACK * counterstain[1:] / counterstain[0], (1.5, 0.7))
    # A coarse pixel mixes a nucleus with the glass beside it, and mixtures lie on a straight line between the two.
    red_densities = np.array([3, 2, 1.5, 1.25, _NUCLEUS_DENSITY, 0])
    expected = (glass[1:] * 10 ** -(red_densities[:, None] * per_red)).mean(axis=1)
    margin = _CHROMOGEN_DENSITY + min(colours.background_stain, _MAX_BACKGROUND_ALLOWED) / 2
    return np.asarray(
        (np.interp(np.arange(256), glass[0] * 10**-red_densities, expected) * 10**-margin).round(), np.uint8
    )
