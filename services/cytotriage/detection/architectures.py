"""The networks, in Keras. A bundle holds only their names and weights. The first logit is that of dual stain."""

from typing import Any

import keras
from keras import layers

from cytotriage.detection.card import CELL_NETWORK
from cytotriage.detection.geometry import CROP_PX, TILE_PX

_DETAIL_PX = 48
STANDARDISE = "standardise"
# Keras's own takes thousands of steps to forget its start, and a laboratory's tiles make some hundreds.
_BATCH_NORM_MOMENTUM = 0.9


def build(name: str) -> keras.Model:
    return cell_network() if name == CELL_NETWORK else tile_network(name)


def tile_network(name: str) -> keras.Model:
    """Takes a tile's bytes, less their mean colour. The layer named STANDARDISE is set from the training tiles."""
    pixels = keras.Input((TILE_PX, TILE_PX, 3), dtype="uint8", name="pixels")
    # The offset cancels below. It keeps glass near 0, so that rounding does not add up in the mean.
    tensor = layers.Rescaling(1 / 255, offset=-0.9, dtype="float32")(pixels)
    tensor = layers.Conv2D(3, 1, use_bias=False, trainable=False, dtype="float32", name=STANDARDISE)(tensor)
    # The same as before the layer above, but ONNX Runtime subtracts ten times faster from planes than from pixels.
    tensor = tensor - layers.GlobalAveragePooling2D(keepdims=True, dtype="float32")(tensor)
    if name == "cnn4":
        for filters, dropout in (16, 0.1), (32, 0.2), (64, 0.3), (128, 0.5):
            tensor = layers.Dropout(dropout)(layers.MaxPool2D()(layers.Conv2D(filters, 3, activation="relu")(tensor)))
        tensor = layers.Dropout(0.5)(layers.Dense(300, activation="relu")(layers.Flatten()(tensor)))
        tensor = layers.Dense(300, activation="relu")(tensor)
    else:
        body = {"weights": None, "include_top": False, "input_shape": (TILE_PX, TILE_PX, 3), "pooling": "avg"}
        if name == "inception-v3":
            base = keras.applications.InceptionV3(**body)
        else:
            base = keras.applications.EfficientNetV2B2(**body, include_preprocessing=False)
        for layer in base.layers:
            if isinstance(layer, layers.BatchNormalization):
                layer.momentum = _BATCH_NORM_MOMENTUM
        tensor = layers.Dropout(0.3)(base(tensor))
    # The softmax of two classes is the sigmoid of their logits' difference.
    classes = layers.Dense(2, name="logits", dtype="float32")(tensor)
    return keras.Model(pixels, classes[:, 1:] - classes[:, :1], name=name)


def _convolve(tensor: Any, *steps: tuple[int, int, int]) -> Any:
    """A ReLU convolution for each (filters, kernel, stride)."""
    for filters, kernel, stride in steps:
        tensor = layers.Conv2D(filters, kernel, stride, "same", activation="relu", kernel_initializer="he_normal")(
            tensor
        )
    return tensor


def finder() -> keras.Model:
    """From stain amounts, of any size that is a multiple of 8, to heat maps of stained and of all epithelial nuclei."""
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
