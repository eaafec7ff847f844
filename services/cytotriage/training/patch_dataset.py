"""The dataset for training the pooled CNN4, mostly on the reddest patches of each tile.

That network takes each filter's maximum over its input, so a mosaic that holds the dual-stained cell scores as the
whole tile does, for a ninth of the work.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cytotriage.common.arrays import Floats, Rgb

if TYPE_CHECKING:
    from cytotriage.training.tile_dataset import TileDataset

PATCH_PX = 64
_SHRINK = 4
_JITTER_PX = 10
# Whole tiles teach the network what the colour rule below never picks.
_WHOLE_TILES_EVERY = 12


class PatchDataset:
    """Gives the inputs of the model's POOLED_BODY. It standardises them itself, by the whole tile's mean colour."""

    def __init__(self, tiles: "TileDataset", standardising_kernel: Floats) -> None:
        self._tiles, self.steps, self.held_out_labels = tiles, tiles.steps, tiles.held_out_labels
        self._whitening = standardising_kernel[0, 0].T / 255

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Floats, Floats]]:
        for step, (tiles, labels) in enumerate(self._tiles.batches(rng), 1):
            shown = tiles if step % _WHOLE_TILES_EVERY == 0 else [reddest_patches(tile, rng) for tile in tiles]
            yield np.stack([*map(self._standardised, shown, tiles)]), labels

    def held_out_inputs(self) -> Iterator[Floats]:
        return (np.stack([*map(self._standardised, tiles, tiles)]) for tiles in self._tiles.held_out_inputs())

    def _standardised(self, pixels: Rgb, tile: Rgb) -> Floats:
        offset = -self._whitening @ cv2.mean(tile)[:3]
        return cv2.transform(pixels.astype(np.float32), np.column_stack([self._whitening, offset]))


def reddest_patches(tile: Rgb, rng: np.random.Generator) -> Rgb:
    """Returns a mosaic of the tile's four reddest places. Fast Red ranks above DAB, and DAB above the counterstain."""
    small = np.log1p(cv2.resize(tile, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA), dtype="f")
    redness = cv2.GaussianBlur(small[..., 0] - small[..., 1], (0, 0), 1)
    patches = []
    for _ in range(4):
        peak = cv2.minMaxLoc(redness)[3]
        cv2.circle(redness, peak, PATCH_PX // 2 // _SHRINK, (-np.inf,), cv2.FILLED)
        centre_px = np.multiply(peak, _SHRINK) + _SHRINK // 2 + rng.integers(-_JITTER_PX, _JITTER_PX + 1, 2)
        x, y = (centre_px - PATCH_PX // 2).clip(0, len(tile) - PATCH_PX)
        patches.append(tile[y : y + PATCH_PX, x : x + PATCH_PX])
    first, second, third, fourth = (patches[index] for index in rng.permutation(4))
    return np.vstack([np.hstack([first, second]), np.hstack([third, fourth])])
