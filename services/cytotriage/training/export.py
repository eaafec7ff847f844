"""Exports a trained Keras model as a bundle's files, and makes and checks a tile network's eight-bit copy."""

import json
import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cytotriage.common.arrays import Floats, Rgb
from cytotriage.common.phrases import counted
from cytotriage.detection.models.bundle import FLOAT, OUTLINES, POOLED, WEIGHTS
from cytotriage.detection.models.cpu import import_runtime
from cytotriage.detection.models.ensembles import FIRST_PASS_TOLERANCE
from cytotriage.detection.models.rays import OUTLINE_RAYS

_MIN_CLEARED_TILES = 30  # fewer show too little of how far the scores can differ
# Past this share of the negative tiles, scoring twice costs more than the quantised network saves.
_MAX_RESCORED_SHARE = 0.5


def network_files(model: Any, stem: str) -> dict[str, bytes]:
    import keras

    from cytotriage.detection.models.architectures import POOLED_BODY, RAY_NETWORK

    # Otherwise tf2onnx copies the whole graph before each step of optimising it, which is a third of its time.
    os.environ["TF2ONNX_CATCH_ERRORS"] = "false"
    bare = keras.Model(model.input, model.output, name=model.name)  # without the optimiser's state
    signature = [keras.InputSpec(model.input.dtype, model.input_shape)]
    with tempfile.TemporaryDirectory() as folder:
        bare.export(Path(folder, stem + FLOAT), format="onnx", verbose=False, input_signature=signature)
        bare.save_weights(Path(folder, stem + WEIGHTS))
        files = {name: Path(folder, name).read_bytes() for name in (stem + FLOAT, stem + WEIGHTS)}
    if any(layer.name == RAY_NETWORK for layer in model.layers):
        files[stem + OUTLINES] = json.dumps({"rays": OUTLINE_RAYS}).encode()
    if any(layer.name == POOLED_BODY for layer in model.layers):
        files[stem + POOLED] = json.dumps({"pooling": "max"}).encode()
    return files


def quantised(onnx_model: bytes, tiles: Iterable[Rgb]) -> bytes:
    """Returns the network with eight-bit activations, whose ranges are measured on these tiles."""
    import onnx

    import_runtime()
    from onnxruntime import quantization

    model = onnx.load_from_string(onnx_model)
    # Standardising and the first convolution stay float: on three channels, eight bits are slower and less exact.
    third = [index for index, node in enumerate(model.graph.node) if node.op_type == "Conv"][2]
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
                nodes_to_exclude=[node.name for node in model.graph.node[:third]],
                per_channel=True,
                reduce_range=True,  # without VNNI, products of full eight-bit weights saturate
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


class QuantisedAgreement(NamedTuple):
    rescore_from: float
    largest_difference: float
    """The largest difference from the float score, among the tiles that are not rescored."""
    rescored_share: float
    """The share of the negative tiles that the float network must rescore."""
    cleared_tiles: int

    @property
    def faults(self) -> list[str]:
        """The reasons to drop the quantised network: each limit that it does not meet."""
        faults = []
        if self.largest_difference > FIRST_PASS_TOLERANCE:
            faults.append(
                f"its scores are off by up to {self.largest_difference:.4f} (the limit is {FIRST_PASS_TOLERANCE})"
            )
        if self.cleared_tiles < _MIN_CLEARED_TILES:
            cleared = counted(self.cleared_tiles, "held-out tile")
            faults.append(f"it clears {cleared}, and {_MIN_CLEARED_TILES} are needed to show that it agrees")
        if self.rescored_share > _MAX_RESCORED_SHARE:
            faults.append(
                f"it would save no time, as {self.rescored_share:.0%} of the negative tiles need scoring again"
            )
        return faults

    def describe(self) -> str:
        if self.faults:
            return f"The quantised network is dropped: {'; '.join(self.faults)}. The float network scores every tile."
        return (
            f"The quantised network is kept. It clears {self.cleared_tiles:,} held-out tiles, which score under "
            f"{self.rescore_from:.3g} and within {self.largest_difference:.4f} of their float scores. "
            f"{self.rescored_share:.0%} of the negative tiles are scored again."
        )


def agreement(exact: Floats, quick: Floats, labels: Floats, threshold: float) -> QuantisedAgreement:
    """Finds the highest score below which every held-out tile's quantised score is close to its float score."""
    for halvings in range(1, 6):
        is_cleared = quick < (rescore_from := threshold / 2**halvings)
        if (difference := float(np.abs(exact - quick)[is_cleared].max(initial=0))) <= FIRST_PASS_TOLERANCE:
            break
    return QuantisedAgreement(rescore_from, difference, float(np.mean(~is_cleared[~labels])), int(is_cleared.sum()))
