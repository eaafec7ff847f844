"""From a trained Keras model to a bundle's files."""

import tempfile
from pathlib import Path

import keras

from cytotriage.detection.bundle import FLOAT, WEIGHTS


def network_files(model: keras.Model, stem: str) -> dict[str, bytes]:
    bare = keras.Model(model.input, model.output, name=model.name)  # without the optimiser's state
    signature = [keras.InputSpec(model.input.dtype, model.input_shape)]
    with tempfile.TemporaryDirectory() as folder:
        bare.export(Path(folder, stem + FLOAT), format="onnx", verbose=False, input_signature=signature)
        bare.save_weights(Path(folder, stem + WEIGHTS))
        return {name: Path(folder, name).read_bytes() for name in (stem + FLOAT, stem + WEIGHTS)}
