"""Exports a trained Keras model as a bundle's files, and makes and checks a tile network's eight-bit copy."""

import json
import tempfile
from pathlib import Path
from typing import Any

from cytotriage.detection.models.bundle import FLOAT, OUTLINES, WEIGHTS
from cytotriage.detection.models.rays import OUTLINE_RAYS


def network_files(model: Any, stem: str) -> dict[str, bytes]:
    import keras

    from cytotriage.detection.models.architectures import RAY_NETWORK

    bare = keras.Model(model.input, model.output, name=model.name)  # without the optimiser's state
    signature = [keras.InputSpec(model.input.dtype, model.input_shape)]
    with tempfile.TemporaryDirectory() as folder:
        bare.export(Path(folder, stem + FLOAT), format="onnx", verbose=False, input_signature=signature)
        bare.save_weights(Path(folder, stem + WEIGHTS))
        files = {name: Path(folder, name).read_bytes() for name in (stem + FLOAT, stem + WEIGHTS)}
    if any(layer.name == RAY_NETWORK for layer in model.layers):
        files[stem + OUTLINES] = json.dumps({"rays": OUTLINE_RAYS}).encode()
    return files
