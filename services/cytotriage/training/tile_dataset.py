"""The dataset for training a tile network."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import keras
import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.common.errors import Refusal, RefusedError
from cytotriage.detection.colours import glass_of
from cytotriage.detection.geometry import MODEL_MPP, TILE_PX
from cytotriage.detection.models.architectures import STANDARDISE
from cytotriage.slides.decoding.grid import divide_up
from cytotriage.training.examples import Example, open_picture, rescanned, turned_crop

_SAMPLE_TILES = 96
_HELD_OUT_BATCH = 16
_NOISE_VARIANCE = (1 / 255) ** 2
_SPARE_PX = 16  # a tile may be this much too large, as resampling leaves it


class TileDataset:
    loss = keras.losses.BinaryCrossentropy(from_logits=True)

    def __init__(self, training: Sequence[Example], held_out: Sequence[Example], batch_size: int) -> None:
        for example in *training, *held_out:
            _require_tile_size(example)
        self._training, self._held_out, self._batch_size = training, held_out, min(batch_size, len(training))
        self.steps = divide_up(len(training), self._batch_size)
        self.held_out_labels = np.array([example.is_positive for example in held_out])
        self.notes: list[str] = []

    def standardise(self, model: keras.Model) -> None:
        """Sets the first layer to whiten the colours. Scaling each channel alone would let darkness swamp hue."""
        colours = np.stack([tile[::4, ::4].reshape(-1, 3) for tile in self.sample()]) / 255
        variances, directions = np.linalg.eigh(np.cov((colours - colours.mean(axis=1, keepdims=True)).reshape(-1, 3).T))
        whitening = directions / np.sqrt(variances + _NOISE_VARIANCE) @ directions.T
        model.get_layer(STANDARDISE).set_weights([whitening[None, None]])

    def sample(self) -> Iterator[Rgb]:
        return (_middle(example) for example in self._training[:: divide_up(len(self._training), _SAMPLE_TILES)])

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Rgb, Floats]]:
        # The last batch is filled up from the first, so that the step is compiled for one size.
        order = np.resize(rng.permutation(len(self._training)), (self.steps, self._batch_size))
        for chosen in ([self._training[index] for index in indices] for indices in order):
            tiles = [rescanned(turned_crop(_padded(example.pixels()), TILE_PX, rng), rng) for example in chosen]
            yield np.stack(tiles), np.array([[example.is_positive] for example in chosen], np.float32)

    def held_out_inputs(self) -> Iterator[Any]:
        for start in range(0, len(self._held_out), _HELD_OUT_BATCH):
            yield np.stack([_middle(example) for example in self._held_out[start : start + _HELD_OUT_BATCH]])


def _require_tile_size(example: Example) -> None:
    """Refuses a picture that is larger than a tile, since a crop of a positive one might lack the cell."""
    with open_picture(example.path) as picture:
        side_px = max(picture.size) * example.zoom
    if example.radius_px is None and side_px > TILE_PX + _SPARE_PX:
        scale = f"A tile is at most {TILE_PX} px at {MODEL_MPP} µm/px. If these have finer pixels, give --mpp."
        raise RefusedError(Refusal.BAD_INPUT, f"{example.path} would be {side_px:.0f} px across. {scale}")


def _padded(pixels: Rgb) -> Rgb:
    """Pads a picture that is smaller than a tile with the colour of its own glass."""
    rows, columns = (divide_up(max(0, TILE_PX - extent_px), 2) for extent_px in pixels.shape[:2])
    if not (rows or columns):
        return pixels
    return cv2.copyMakeBorder(pixels, rows, rows, columns, columns, cv2.BORDER_CONSTANT, value=glass_of(pixels))


def _middle(example: Example) -> Rgb:
    pixels = _padded(example.pixels())
    y, x = ((extent_px - TILE_PX) // 2 for extent_px in pixels.shape[:2])
    return pixels[y : y + TILE_PX, x : x + TILE_PX]
