"""Reads the places of nuclei off a network's heat map of a window."""

from dataclasses import dataclass

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.detection.geometry import FINDER_SHRINK
from cytotriage.detection.models.ensembles import require_finite, sigmoid
from cytotriage.detection.tiling import MARGIN_PX, Window

_MIN_PEAK_LOGITS = 1.0  # above its surroundings; a flat area of ink has no nuclei, however it scores
_NEIGHBOURS, _SURROUNDINGS = (np.ones((side, side), np.uint8) for side in (3, 7))


@dataclass(frozen=True)
class HeatMapReader:
    margin_px: int
    """The network sees this far around a window's core."""
    stride_px: int
    min_heat: float

    def view(self, window: Window) -> Rgb:
        """The pixels that the network is given."""
        trim, shrink = MARGIN_PX - self.margin_px, 1 / FINDER_SHRINK
        return cv2.resize(window.pixels[trim:-trim, trim:-trim], None, None, shrink, shrink, cv2.INTER_AREA)

    def peaks(self, outputs: Floats, slack_px: int = 0) -> list[tuple[float, float]]:
        """Local maxima within the core, in model pixels from its corner. `outputs` is a batch of one."""
        logits = np.ascontiguousarray(require_finite(outputs)[0, ..., 0])
        margin = self.margin_px // self.stride_px
        edge = margin - slack_px // self.stride_px
        is_peak = (logits >= cv2.dilate(logits, _NEIGHBOURS)) & (logits > np.log(self.min_heat / (1 - self.min_heat)))
        is_peak &= logits > cv2.erode(logits, _SURROUNDINGS) + _MIN_PEAK_LOGITS
        peaks = []
        for row, column in (np.argwhere(is_peak[edge:-edge, edge:-edge]) + edge).tolist():
            around = cv2.moments(sigmoid(logits[row - 1 : row + 2, column - 1 : column + 2]) ** 2)
            x, y = column - 1 + around["m10"] / around["m00"], row - 1 + around["m01"] / around["m00"]
            peaks.append(((x - margin + 0.5) * self.stride_px, (y - margin + 0.5) * self.stride_px))
        return peaks
