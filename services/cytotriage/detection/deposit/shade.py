"""Finds the parts of a slide where something covers the cells: ink, a pile, a fibre, air or a cast of colour."""

import cv2
import numpy as np

from cytotriage.common.arrays import Mask
from cytotriage.detection.colours import SlideColours
from cytotriage.detection.deposit.masks import large_parts, solid_parts
from cytotriage.detection.screen import Maps

# The optical density from which shade hides cells, by its width in squares. One dark cell can still be read.
_MAX_DENSITY_BY_WIDTH = {1: 0.75, 2: 0.5, 3: 0.3}
_MAX_FOREIGN_DENSITY = 0.07
_LARGER_THAN_A_CELL_SQUARES = 8


def find_darkness(maps: Maps) -> Mask:
    by_width = [solid_parts(maps.shade > 255 * (1 - 10**-od), width) for width, od in _MAX_DENSITY_BY_WIDTH.items()]
    return np.asarray(np.any(by_width, axis=0))


def find_discolouring(maps: Maps, colours: SlideColours) -> Mask:
    """Marks patches of any colour but the counterstain's that are larger than a stained cell."""
    _, brown, red = cv2.split(colours.unmix(np.ascontiguousarray(maps.picture)))
    is_foreign = (cv2.max(brown, red) > _MAX_FOREIGN_DENSITY + colours.background_stain) & (maps.chromogen > 0)
    return large_parts(is_foreign, _LARGER_THAN_A_CELL_SQUARES)
