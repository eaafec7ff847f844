"""Measures how sharp a tile or a cell is."""

import statistics
from collections.abc import Sequence

import cv2
import numpy as np

from cytotriage.images import Rgb

_NEIGHBOURS, _ACROSS_AN_EDGE = (np.ones((side, side), np.uint8) for side in (3, 13))
_NUCLEUS_REACH_PX = 9


def edge_sharpness(pixels: Rgb) -> float:
    """The share of the strongest edge's contrast that falls within three pixels: near 1 when in focus."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    step = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _NEIGHBOURS).max()
    return float(step / max(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _ACROSS_AN_EDGE).max(), 1))


def tile_sharpness(pixels: Rgb, nuclei_px: Sequence[tuple[int, int]]) -> float:
    """Judged on nuclei, since a scanner may have focused on the dust above them. Without any, on the darkest blob."""
    reach = _NUCLEUS_REACH_PX
    if not nuclei_px:
        blobs = cv2.blur(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), (reach, reach))[reach:-reach, reach:-reach]
        x, y = cv2.minMaxLoc(blobs)[2]
        nuclei_px = [(x + reach, y + reach)]
    around = [pixels[y - reach : y + reach, x - reach : x + reach] for x, y in nuclei_px[:: len(nuclei_px) // 8 + 1]]
    return statistics.median(map(edge_sharpness, [*filter(_is_stained, around)] or around))


def _is_stained(pixels: Rgb) -> bool:
    """Whether the darkest point has its own colour. Dust is grey, but for what JPEG lends it of the colour around."""
    darkest = pixels.reshape(-1, 3)[pixels.sum(axis=2).argmin()]
    return bool(darkest.min() < 0.75 * darkest.max() and np.ptp(darkest) > np.ptp(cv2.mean(pixels)[:3]))
