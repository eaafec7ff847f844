"""From a trained Keras model to a bundle's files."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from cytotriage.detection.bundle import FLOAT, WEIGHTS
from cytotriage.detection.cpu import import_runtime
from cytotriage.detection.geometry import CROP_PX
from cytotriage.images import Floats, Rgb

TOLERANCE = 0.02
# Past this share of the negative tiles, scoring twice costs more than the quantised network saves.
_MAX_RESCORED_SHARE = 0.25


def network_files(model: keras.Model, stem: str) -> dict[str, bytes]:
    bare = keras.Model(model.input, model.output, name=model.name)  # without the optimiser's state
    bare(np.zeros((1, *(side or CROP_PX for side in model.input_shape[1:])), model.input.dtype))
    signature = [keras.InputSpec(model.input.dtype, model.input_shape)]
    with tempfile.TemporaryDirectory() as folder:
        bare.export(Path(folder, stem + FLOAT), format="onnx", verbose=False, input_signature=signature)
        bare.save_weights(Path(folder, stem + WEIGHTS))
        return {name: Path(folder, name).read_bytes() for name in (stem + FLOAT, stem + WEIGHTS)}


def quantised(onnx_model: bytes, tiles: Iterable[Rgb]) -> bytes:
    """With eight-bit activations, whose ranges are those that these tiles give."""
    import onnx

    import_runtime()
    from onnxruntime import quantization

    model = onnx.load_from_string(onnx_model)
    feeds = ({model.graph.input[0].name: tile[None]} for tile in tiles)

    class Tiles(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, Any] | None:
            return next(feeds, None)

    logging.disable(logging.WARNING)  # it advises on the root logger
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                model,
                path := Path(folder, "quantised.onnx"),
                Tiles(),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,  # without VNNI, products of full eight-bit weights saturate
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


class Agreement(NamedTuple):
    rescore_from: float
    largest_difference: float
    """Among the tiles that keep their quantised score."""
    rescored_share: float
    """Of the negative tiles."""

    @property
    def is_worth_keeping(self) -> bool:
        return self.largest_difference <= TOLERANCE and self.rescored_share <= _MAX_RESCORED_SHARE


def agreement(exact: Floats, quick: Floats, labels: Floats, threshold: float) -> Agreement:
    """For the highest score under which every held-out tile's quantised score is close to its float one."""
    for halvings in range(1, 6):
        is_cleared = quick < (rescore_from := threshold / 2**halvings)
        if (difference := float(np.abs(exact - quick)[is_cleared].max(initial=0))) <= TOLERANCE:
            break
    return Agreement(rescore_from, difference, float(np.mean(~is_cleared[~labels])))
