"""Finds the parts of a slide where something covers the cells: ink, a pile, a fibre, air or a cast of colour."""

import numpy as np

from cytotriage.detection.colours import SlideColours
from cytotriage.detection.masks import large_parts, solid_parts
from cytotriage.detection.screen import Maps
from cytotriage.images import Mask

# The optical density from which shade hides cells, by its width in squares. One dark cell can still be read.
_MAX_DENSITY_BY_WIDTH = {1: 0.75, 2: 0.5, 3: 0.3}
_MAX_FOREIGN_DENSITY = 0.07
_LARGER_THAN_A_CELL_SQUARES = 8


def find_shade(maps: Maps, colours: SlideColours) -> Mask:
    """Marks the squares that are too dark to read, and wide patches of any colour but the counterstain's."""
    by_width = [solid_parts(maps.shade > 255 * (1 - 10**-od), width) for width, od in _MAX_DENSITY_BY_WIDTH.items()]
    foreign_density = colours.unmix(np.ascontiguousarray(maps.picture))[..., 1:].max(axis=2) - colours.background_stain
    is_foreign = (foreign_density > _MAX_FOREIGN_DENSITY) & (maps.chromogen > 0)
    return np.asarray(np.any([*by_width, large_parts(is_foreign, _LARGER_THAN_A_CELL_SQUARES)], axis=0))
