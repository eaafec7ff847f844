"""Refuses a slide that holds a second scanned area, which would otherwise pass for a lower level or a focal plane.

A slide is read as one area. Each image of it must be a plane of that area, or a reduced copy. Headers decide
where they can, and pixels elsewhere.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cytotriage.slides.limits import usable_mpp
from cytotriage.slides.refusals import several_images
from cytotriage.slides.scaling import Level, level_downsample, read_scaled, stored_downsample
from cytotriage.slides.slide import Box, Region

_PIXEL_SIZE_TOLERANCE = 0.02
# Some scanners state a slightly different origin for each level.
_ORIGIN_TOLERANCE_UM, _ORIGIN_TOLERANCE_PX = 100, 2

_PATCH_PX, _MIN_PATCH_PX, _MAX_DECODED_PX = 128, 16, 4096
_MAX_PATCHES, _MAX_MISMATCHES = 256, 4
_MAX_SHIFT_PX = 4
_INNER = slice(_MAX_SHIFT_PX, -_MAX_SHIFT_PX)
_DETAIL_SIGMAS_PX = 1, 4
_MIN_DETAIL = 1.0  # the standard deviation, in grey levels
_MIN_CORRELATION = 0.6  # on real scans, copies gave over 0.8 and other areas under 0.35


class Footprint(NamedTuple):
    """The area of the glass that one image covers, according to its header."""

    size_px: tuple[int, int]
    mpp: tuple[float, float] | None
    origin_um: tuple[float, float] | None
    """Any point that all levels of one area share."""
    pyramid_uid: str = ""


def require_one_area(footprints: Sequence[Footprint]) -> bool:
    """Refuses headers that describe several areas. Returns whether they prove that there is only one."""
    full = max(footprints, key=lambda each: math.prod(each.size_px))
    # Each focal plane may be a pyramid of its own.
    pyramid_uids = {each.pyramid_uid for each in footprints if each.size_px == full.size_px}
    is_proven = True
    for each in footprints:
        if full.pyramid_uid and each.pyramid_uid and each.pyramid_uid not in pyramid_uids:
            raise several_images()
        own_mpp, full_mpp = usable_mpp(each.mpp), usable_mpp(full.mpp)
        scale = own_mpp[0] / full_mpp[0] if own_mpp and full_mpp else None
        if scale and (scale > 1 + _PIXEL_SIZE_TOLERANCE) == (each.size_px == full.size_px):
            raise several_images()  # smaller but no coarser, or coarser but no smaller
        size_ratio = max(full.size_px) / max(each.size_px)
        is_proven &= math.isclose(scale or 0, size_ratio, rel_tol=_PIXEL_SIZE_TOLERANCE)
        tolerance_um = _ORIGIN_TOLERANCE_UM + _ORIGIN_TOLERANCE_PX * (own_mpp[0] if own_mpp else 0)
        if not (each.origin_um and full.origin_um):
            is_proven = False
        elif math.dist(each.origin_um, full.origin_um) > tolerance_um:
            raise several_images()
    return is_proven


def require_reduced_copy(image: Level, planes: Sequence[Mapping[float, Level]]) -> None:
    """Refuses an image that is not a reduced copy of one of `planes`. A plane is its levels, by downsample."""
    downsample = level_downsample(planes[0][1].extent(1), image.extent(1))
    if downsample is None or downsample <= 1:
        raise several_images()
    # A level that is padded to whole tiles is larger than its scale implies.
    scales = dict.fromkeys([downsample, 2.0 ** math.ceil(math.log2(downsample))])
    finer = [{scale: level for scale, level in levels.items() if scale < downsample} for levels in planes]
    if not any(_shows(image, levels, scale) for levels in finer for scale in scales):
        raise several_images()


def _shows(image: Level, levels: Mapping[float, Level], downsample: float) -> bool:
    """Returns whether the image's detail is at the same place in `levels`. A blank image passes: it hides nothing."""
    full = levels[1].extent(1)
    width_px, height_px = int(full.width / downsample), int(full.height / downsample)
    affordable_px = int(_MAX_DECODED_PX * stored_downsample(levels, downsample) / downsample)
    side_px = min(_PATCH_PX, max(affordable_px, 2 * _MIN_PATCH_PX), width_px, height_px)
    if side_px < _MIN_PATCH_PX:
        return True
    mismatches = 0
    for box in _patches(width_px, height_px, side_px):
        patch = _detail(image.cut([box], 1)[0])
        if patch is None or (inner := patch[_INNER, _INNER]).std() < _MIN_DETAIL:
            continue
        if (expected := _detail(read_scaled(levels, [box], downsample)[0])) is None:
            continue
        if _correlation(inner, expected) >= _MIN_CORRELATION:
            return True
        if (mismatches := mismatches + 1) == _MAX_MISMATCHES:
            break
    return not mismatches


def _patches(width_px: int, height_px: int, side_px: int) -> Iterator[Box]:
    """Yields squares from all over the image, in the same order each time."""
    columns, rows = width_px // side_px, height_px // side_px
    for index in np.random.default_rng(0).choice(columns * rows, min(columns * rows, _MAX_PATCHES), replace=False):
        row, column = divmod(int(index), columns)
        yield Box(column * side_px, row * side_px, side_px, side_px)


def _detail(region: Region) -> NDArray[np.float32] | None:
    """Returns the region's band-pass filtered brightness, or None if the region is damaged.

    The finest grain depends on how a level was shrunk, and two deposits of one outline share their broad shapes.
    """
    import cv2

    if region.damaged is not None:
        return None
    grey = region.pixels.mean(axis=2, dtype=np.float32)
    fine, broad = (cv2.GaussianBlur(grey, (0, 0), sigma_px) for sigma_px in _DETAIL_SIGMAS_PX)
    return np.asarray(fine - broad, np.float32)


def _correlation(inner: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
    """Returns the best correlation over the shifts that keep `inner` within `expected`."""
    import cv2

    return float(cv2.matchTemplate(expected, inner, cv2.TM_CCOEFF_NORMED).max())
