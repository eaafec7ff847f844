"""Operations on masks of the whole slide's squares."""

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Grey, Mask


def dilated(mask: Mask, squares: int) -> Mask:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * squares + 1,) * 2, np.uint8)) > 0


def solid_parts(mask: Mask, side_squares: int) -> Mask:
    """Returns the parts of the mask that a square of this side fits into."""
    kernel, corner = np.ones((side_squares,) * 2, np.uint8), side_squares - 1
    fits = cv2.erode(mask.view(np.uint8), kernel, anchor=(0, 0), borderValue=(0,))
    return cv2.dilate(fits, kernel, anchor=(corner, corner)) > 0


def parts_touching(mask: Mask, other: Mask) -> Mask:
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    is_touching = np.zeros(count, bool)
    is_touching[labels[mask & other].astype(np.intp)] = True
    return is_touching.take(labels.astype(np.intp))


def large_parts(mask: Mask, min_squares: int) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return np.asarray(mask & (stats[:, cv2.CC_STAT_AREA] >= min_squares).take(labels.astype(np.intp)))


def sum_around(values: Floats | Grey | Mask, squares: int) -> Floats:
    side = (2 * squares + 1,) * 2
    return cv2.boxFilter(values.astype(np.float32), -1, side, normalize=False, borderType=cv2.BORDER_CONSTANT)


def distance_to(mask: Mask) -> Floats:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3)


def greatest_in_squares(image: Grey, side_px: int) -> Grey:
    rows = image.reshape(len(image) // side_px, side_px, -1).max(axis=1)
    return np.ascontiguousarray(cv2.dilate(rows, np.ones((1, side_px), np.uint8), anchor=(0, 0))[:, ::side_px])


def shrunk(image: Grey, factor: int) -> Grey:
    # Only halving has a vectorised path in OpenCV.
    while factor > 1:
        image, factor = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), factor // 2
    return image
