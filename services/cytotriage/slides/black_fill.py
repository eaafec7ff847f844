"""Recognises unscanned glass that a scanner or a converter has filled with black."""

from dataclasses import replace

import numpy as np

from cytotriage.common.arrays import Grey
from cytotriage.slides.slide import Region

# No cell is as long as this run. Ink may be, and only the map of the whole slide can tell it from fill.
_BLACK, _MIN_RUN_PX = 3, 192
# JPEG leaves a dark fringe of up to one block inside the edge of the fill, and shrinking mixes the pixels on that edge.
_FRINGE_GREY, _FRINGE_PX, _MIXED_PX = 64, 16, 2
_PROBE_STEP_PX = 4


def with_black_fill_unscanned(region: Region, downsample: float) -> Region:
    """Marks black fill as unscanned. Its pixels stay as they are, since a fluorescence image is black too."""
    run_px = max(_PROBE_STEP_PX, round(_MIN_RUN_PX / downsample)) | 1
    probes = region.pixels[::_PROBE_STEP_PX, ::_PROBE_STEP_PX]
    dark = probes[np.nonzero(probes[..., 0] <= _BLACK)]
    if (dark <= _BLACK).all(axis=1).sum() < run_px // _PROBE_STEP_PX:
        return region
    import cv2

    def up_to(grey: int) -> Grey:
        return cv2.inRange(region.pixels, np.full(3, 0), np.full(3, grey))

    def square(radius_px: int) -> Grey:
        return np.ones((2 * radius_px + 1,) * 2, np.uint8)

    # Runs are sought, not squares, since a region may hold only a sliver of the fill.
    black = up_to(_BLACK)
    across, down = (
        cv2.morphologyEx(
            black, cv2.MORPH_OPEN, np.ones(shape, np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
        )
        for shape in ((1, run_px), (run_px, 1))
    )
    if not (runs := cv2.bitwise_or(across, down)).any():
        return region
    with_fringe = cv2.bitwise_and(cv2.dilate(runs, square(_FRINGE_PX)), up_to(_FRINGE_GREY))
    fill = cv2.dilate(with_fringe, square(_MIXED_PX)) > 0
    return replace(region, unscanned=fill if region.unscanned is None else fill | region.unscanned, black=fill)
