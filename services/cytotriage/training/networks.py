"""The two shipped networks. Both take unmixed stain amounts and give logits."""

from typing import Any

import keras
from keras import layers

from cytotriage.detection.geometry import CROP_PX

_DETAIL_PX = 48


def _convolve(tensor: Any, *steps: tuple[int, int, int]) -> Any:
    """A ReLU convolution for each (filters, kernel, stride)."""
    for filters, kernel, stride in steps:
        tensor = layers.Conv2D(filters, kernel, stride, "same", activation="relu", kernel_initializer="he_normal")(
            tensor
        )
    return tensor


def finder() -> keras.Model:
    """Heat maps of nuclei, for any size that is a multiple of 8: those of stained cells, and all epithelial ones."""
    stains = keras.Input((None, None, 3), name="stains")
    near = _convolve(stains, (16, 4, 2), (16, 1, 1))
    middle = _convolve(near, (24, 3, 2), (24, 3, 1))
    far = _convolve(middle, (32, 3, 2), (32, 3, 1), (24, 1, 1))
    middle = _convolve(layers.Add()([middle, layers.UpSampling2D()(far)]), (16, 3, 1))
    near = _convolve(layers.Add()([near, layers.UpSampling2D()(middle)]), (8, 3, 1))
    rarely = keras.initializers.Constant(-4)
    return keras.Model(stains, layers.Conv2D(2, 1, bias_initializer=rarely, name="logits")(near), name="finder")


def cell_network() -> keras.Model:
    """For the cell in the middle of a crop: is it dual-stained, is its nucleus red, is it brown?

    One branch sees the nucleus and the thin rim of a small cell in detail. The other sees enough of the
    surroundings to tell whose cytoplasm the brown is.
    """
    stains = keras.Input((CROP_PX, CROP_PX, 3), name="stains")
    detail = layers.Cropping2D((CROP_PX - _DETAIL_PX) // 2)(stains)
    detail = _convolve(detail, (24, 4, 2), (24, 1, 1), (32, 3, 2), (32, 3, 1), (48, 3, 2), (64, 3, 2))
    context = layers.AveragePooling2D(2)(stains)
    context = _convolve(context, (16, 4, 2), (32, 3, 2), (32, 3, 1), (48, 3, 2), (48, 3, 2))
    features = layers.Concatenate()([layers.Flatten()(detail), layers.Flatten()(context)])
    for units in (128, 64):
        features = layers.Dense(units, activation="relu", kernel_initializer="he_normal")(features)
    return keras.Model(stains, layers.Dense(3, name="logits")(features), name="cell")
