"""From a trained Keras model to a bundle's files."""

import json
import tempfile
from pathlib import Path

import keras

from cytotriage.detection.models.architectures import RAY_NETWORK
from cytotriage.detection.models.bundle import FLOAT, OUTLINES, WEIGHTS
from cytotriage.detection.models.rays import OUTLINE_RAYS


def network_files(model: keras.Model, stem: str) -> dict[str, bytes]:
    bare = keras.Model(model.input, model.output, name=model.name)  # without the optimiser's state
    signature = [keras.InputSpec(model.input.dtype, model.input_shape)]
    with tempfile.TemporaryDirectory() as folder:
        bare.export(Path(folder, stem + FLOAT), format="onnx", verbose=False, input_signature=signature)
        bare.save_weights(Path(folder, stem + WEIGHTS))
        files = {name: Path(folder, name).read_bytes() for name in (stem + FLOAT, stem + WEIGHTS)}
    if any(layer.name == RAY_NETWORK for layer in model.layers):
        files[stem + OUTLINES] = json.dumps({"rays": OUTLINE_RAYS}).encode()
    return files
