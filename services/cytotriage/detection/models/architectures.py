"""The networks, in Keras. A bundle holds only their names and weights. The first logit is that of dual stain."""

from typing import Any

import keras
from keras import layers, ops

from cytotriage.detection.geometry import CROP_PX, DYE_PATCH_PX, TILE_PX
from cytotriage.detection.models import rays
from cytotriage.detection.models.bundle import COUNTER, DYES, FINDER
from cytotriage.detection.models.card import CELL_NETWORK

_DETAIL_PX = 48
STANDARDISE, RAY_NETWORK, POOLED_BODY = "standardise", "ray_network", "pooled_body"
# Keras's default needs thousands of steps to forget its start, and a laboratory's tiles give only hundreds.
_BATCH_NORM_MOMENTUM = 0.9


def tile_network(name: str, *, pooled: bool = False) -> keras.Model:
    """Takes a tile's bytes, less their mean colour. The layer named STANDARDISE is set from the training tiles."""
    pixels = keras.Input((TILE_PX, TILE_PX, 3), dtype="uint8", name="pixels")
    # The offset cancels below. It keeps glass near 0, so that rounding does not add up in the mean.
    tensor = layers.Rescaling(1 / 255, offset=-0.9, dtype="float32")(pixels)
    tensor = layers.Conv2D(3, 1, use_bias=False, trainable=False, dtype="float32", name=STANDARDISE)(tensor)
    # The same as before the layer above, but ONNX Runtime subtracts ten times faster from planes than from pixels.
    tensor = tensor - layers.GlobalAveragePooling2D(keepdims=True, dtype="float32")(tensor)
    if pooled:
        return keras.Model(pixels, _pooled_cnn4_body()(tensor), name=name)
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


def _pooled_cnn4_body() -> keras.Model:
    """CNN4 with each filter's maximum over the tile, where the published one flattens 22 × 22 positions.

    The published one must learn the same cell anew at each position, which takes far more tiles and epochs.
    """
    standardised = tensor = keras.Input((None, None, 3))
    for filters in 16, 32, 64, 128:
        tensor = layers.MaxPool2D()(layers.Conv2D(filters, 3, activation="relu")(tensor))
    tensor = _dense(_dense(layers.GlobalMaxPooling2D()(tensor), 300), 300)
    logit = layers.Dense(1, kernel_initializer="zeros", name="logits", dtype="float32")(tensor)
    return keras.Model(standardised, logit, name=POOLED_BODY)


def _convolve(tensor: Any, *steps: tuple[int, int, int]) -> Any:
    """A ReLU convolution for each (filters, kernel, stride)."""
    for filters, kernel, stride in steps:
        tensor = layers.Conv2D(filters, kernel, stride, "same", activation="relu", kernel_initializer="he_normal")(
            tensor
        )
    return tensor


def finder() -> keras.Model:
    """From stain amounts, of any size that is a multiple of 8, to a heat map of the nuclei of stained cells."""
    stains = keras.Input((None, None, 3), name="stains")
    near = _convolve(stains, (16, 4, 2), (16, 1, 1))
    middle = _convolve(near, (32, 3, 2), (32, 1, 1))
    far = _convolve(middle, (32, 3, 2), (32, 3, 1))
    middle = _convolve(_joined(middle, far), (16, 3, 1))
    return keras.Model(stains, _heat_map(_convolve(_joined(near, middle), (8, 3, 1))), name=FINDER)


def counter() -> keras.Model:
    """From darkness, of any size that is a multiple of 16, to a heat map of the nuclei of squamous cells.

    It sees no colour, so that no stain can change the count, and it sees the whole of a cell.
    """
    darkness = keras.Input((None, None, 1), name="darkness")
    near = _convolve(ops.sqrt(ops.relu(darkness) + 0.02), (16, 4, 2), (32, 3, 2))
    middle = _convolve(near, (48, 3, 2), (48, 3, 1))
    far = _convolve(middle, (64, 3, 2), (64, 3, 1), (48, 1, 1))
    middle = _convolve(_joined(middle, far), (32, 3, 1))
    return keras.Model(darkness, _heat_map(_convolve(_joined(near, middle), (16, 3, 1))), name=COUNTER)


def dye_network() -> keras.Model:
    """From the stain amounts of a coarse patch to the logit that it holds a dye that no dual stain has."""
    stains = keras.Input((DYE_PATCH_PX, DYE_PATCH_PX, 3), name="stains")
    features = _convolve(stains, (16, 2, 2), (16, 1, 1), (32, 3, 2), (32, 3, 2), (48, 3, 1))
    pooled = layers.Concatenate()([layers.GlobalAveragePooling2D()(features), layers.GlobalMaxPooling2D()(features)])
    return keras.Model(stains, layers.Dense(1, name="logits")(_dense(pooled, 48)), name=DYES)


def _joined(fine: Any, coarse: Any) -> Any:
    return layers.Add()([fine, layers.UpSampling2D()(coarse)])


def _heat_map(features: Any) -> Any:
    return layers.Conv2D(1, 1, bias_initializer=keras.initializers.Constant(-4), name="logits")(features)


def _dense(tensor: Any, units: int) -> Any:
    return layers.Dense(units, activation="relu", kernel_initializer="he_normal")(tensor)


def cell_network() -> keras.Model:
    """For the cell in the middle of a crop: is it dual-stained, is its nucleus red, is it brown, and its outline.

    Learning the outline teaches it whose cytoplasm the brown is.
    """
    stains = keras.Input((CROP_PX, CROP_PX, 3), name="stains")
    return keras.Model(stains, _ray_network()(_RaySampler()(stains)), name=CELL_NETWORK)


class _RaySampler(layers.Layer):  # type: ignore[misc]
    def call(self, stains: Any) -> Any:
        indices, weights = rays.sampling()
        pixels = ops.reshape(stains, (-1, CROP_PX * CROP_PX, 3))
        taps = range(indices.shape[-1])
        return sum(ops.take(pixels, indices[..., tap], axis=1) * weights[..., tap, None].repeat(3, 2) for tap in taps)


def _ray_network() -> keras.Model:
    samples = tensor = keras.Input((rays.SAMPLED_RAYS, len(rays.SAMPLE_RADII_PX), 3))
    for filters, kernel, stride in (32, 4, 2), (32, 3, 1), (64, (4, 3), 2), (64, 3, 1):
        tensor = layers.Conv2D(filters, kernel, stride, activation="relu", kernel_initializer="he_normal")(
            _wrapped(tensor)
        )
    sectors = _dense(layers.Reshape((tensor.shape[1], -1))(tensor), 128)
    for _ in range(2):  # each sector learns from its neighbours, and from the whole cell
        whole = layers.Reshape((1, -1))(layers.Dense(128)(_pooled(sectors)))
        sectors += layers.Dense(128)(ops.relu(layers.Conv1D(128, 3)(_wrapped(sectors)) + whole))
    usual_radius = keras.initializers.Constant(2.7)
    radii = layers.Dense(
        2 * rays.OUTLINE_RAYS // sectors.shape[1], bias_initializer=usual_radius, name="logits_radii", dtype="float32"
    )
    outlines = ops.reshape(radii(sectors), (-1, rays.OUTLINE_RAYS, 2))
    logits = layers.Dense(rays.STAIN_OUTPUTS, name="logits", dtype="float32")(_dense(_pooled(sectors), 128))
    return keras.Model(samples, ops.concatenate([logits, outlines[..., 0], outlines[..., 1]], axis=1), name=RAY_NETWORK)


def _wrapped(around: Any) -> Any:
    """Pads the axis of angles, whose last is next to its first."""
    return ops.concatenate([around[:, -1:], around, around[:, :1]], axis=1)


def _pooled(sectors: Any) -> Any:
    return ops.concatenate([ops.mean(sectors, axis=1), ops.max(sectors, axis=1)], axis=-1)


def plain_cell_network() -> keras.Model:
    """The cell network of bundles of format 2, and of bundles fine-tuned from them. It gives no outline."""
    stains = keras.Input((CROP_PX, CROP_PX, 3), name="stains")
    detail = layers.Cropping2D((CROP_PX - _DETAIL_PX) // 2)(stains)
    detail = _convolve(detail, (24, 4, 2), (24, 1, 1), (32, 3, 2), (32, 3, 1), (48, 3, 2), (64, 3, 2))
    context = layers.AveragePooling2D(2)(stains)
    context = _convolve(context, (16, 4, 2), (32, 3, 2), (32, 3, 1), (48, 3, 2), (48, 3, 2))
    features = layers.Concatenate()([layers.Flatten()(detail), layers.Flatten()(context)])
    for units in (128, 64):
        features = _dense(features, units)
    return keras.Model(stains, layers.Dense(3, name="logits")(features), name=CELL_NETWORK)
