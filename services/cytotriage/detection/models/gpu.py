"""Runs a bundle's networks on a GPU, with Keras on TensorFlow or on whichever back end KERAS_BACKEND names."""

import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.common.errors import Refusal, RefusedError, missing_extra_error
from cytotriage.detection.models.bundle import WEIGHTS, Bundle
from cytotriage.detection.models.card import CELL_NETWORK
from cytotriage.detection.models.cpu import Network

CROPS_A_RUN = 64
_TILES_A_RUN = 16  # as many as a tiler cuts at a time
_BUILDING = threading.Lock()  # Keras keeps the precision of new layers in a global


def import_keras() -> Any:
    for name, value in {
        "TF_CPP_MIN_LOG_LEVEL": "2",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "NVIDIA_TF32_OVERRIDE": "0",  # or float32 would be no more exact than float16
        "JAX_DEFAULT_MATMUL_PRECISION": "float32",  # likewise, for the kernels that XLA writes itself
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # JAX would take most of the card at once
        "TF_ENABLE_ONEDNN_OPTS": "1",  # off on AMD processors, where it trains these networks about twice as fast
    }.items():
        os.environ.setdefault(name, value)
    import keras

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
    return keras


def require_gpu() -> None:
    try:
        keras = import_keras()
    except ImportError as error:
        raise missing_extra_error("gpu", f"--device gpu ({error})") from None
    try:
        devices = keras.distribution.list_devices("gpu")
    except RuntimeError:  # JAX's way to say that there are none
        devices = []
    if not devices:
        fix = "Check the driver and the pod's nvidia.com/gpu limit, or give --device cpu."
        raise RefusedError(Refusal.BAD_INPUT, f"--device is gpu, but {keras.backend.backend()} finds no GPU. {fix}")


def exact_network(bundle: Bundle, stem: str) -> Network:
    return _KerasNetwork(bundle, stem, "float32")


def quick_network(bundle: Bundle, stem: str) -> Network:
    return _KerasNetwork(bundle, stem, "mixed_float16")


def load_model(bundle: Bundle, stem: str, precision: str = "float32") -> Any:
    """Builds a network with this package's code, and loads only its weights from the bundle."""
    keras = import_keras()
    from cytotriage.detection.models import architectures

    if stem + WEIGHTS not in bundle.contents:
        cause = f"Model {bundle.card.name} is of the first format, which runs only on a CPU and cannot be trained on."
        raise RefusedError(Refusal.BAD_MODEL, cause)
    with _BUILDING, tempfile.TemporaryDirectory() as folder:
        keras.config.set_dtype_policy(precision)
        try:
            if not stem.startswith(CELL_NETWORK):
                name = bundle.card.networks[bundle.stems.index(stem)]
                model = architectures.tile_network(name, pooled=bundle.is_pooled(stem))
            elif bundle.gives_outlines(stem):
                model = architectures.cell_network()
            else:
                model = architectures.plain_cell_network()
        finally:
            keras.config.set_dtype_policy("float32")
        (path := Path(folder, stem + WEIGHTS)).write_bytes(bundle.contents[stem + WEIGHTS])
        model.load_weights(path)
    return model


class _KerasNetwork:
    """Runs batches of one size, so that the network is compiled once. Threads prepare theirs while one is scored."""

    def __init__(self, bundle: Bundle, stem: str, precision: str) -> None:
        self._model, self._running = load_model(bundle, stem, precision), threading.Lock()
        self._size = CROPS_A_RUN if stem.startswith(CELL_NETWORK) else _TILES_A_RUN
        self._model.compile(optimizer=None, jit_compile=True)
        self(np.zeros((1, *self._model.input_shape[1:]), self._model.input.dtype))  # compiles it, before any task

    def __call__(self, inputs: Any) -> Floats:
        logits = []
        for start in range(0, len(inputs), self._size):
            batch = inputs[start : start + self._size]
            if (count := len(batch)) < self._size:
                batch = np.concatenate([batch, np.zeros((self._size - count, *batch.shape[1:]), batch.dtype)])
            with self._running:
                logits.append(self._model.predict_on_batch(batch)[:count])
        return np.concatenate(logits).astype(np.float32)
