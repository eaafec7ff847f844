"""Runs a bundle's networks on the processor, with ONNX Runtime."""

import os
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from cytotriage.common.arrays import Floats
from cytotriage.detection.models.bundle import FLOAT, QUANTISED, Bundle

Network: TypeAlias = Callable[[Any], Floats]
"""From a batch of inputs to their logits. Any number of threads may share one."""

CROPS_A_RUN = 8


def exact_network(bundle: Bundle, stem: str) -> Network:
    return OnnxNetwork(bundle.contents[stem + FLOAT], one_by_one=stem.startswith("tile"))


def quick_network(bundle: Bundle, stem: str) -> Network | None:
    onnx_model = bundle.contents.get(stem + QUANTISED)
    return OnnxNetwork(onnx_model, one_by_one=True) if onnx_model else None


class OnnxNetwork:
    def __init__(self, onnx_model: bytes, *, one_by_one: bool = False) -> None:
        """Tiles go one by one: a batch of them is no faster, and its layers would take hundreds of megabytes."""
        self._onnx_model, self._one_by_one = onnx_model, one_by_one
        self._session: Any = None
        self._loading = threading.Lock()

    def session(self) -> Any:
        with self._loading:  # on first use, since many a slide needs no float tile network
            self._session = self._session or _session(self._onnx_model)
        return self._session

    def __call__(self, inputs: Any) -> Floats:
        session, parts = self.session(), inputs[:, None] if self._one_by_one else [inputs]
        name = session.get_inputs()[0].name
        return np.concatenate([session.run(None, {name: part})[0] for part in parts])


def import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(onnx_model: bytes) -> Any:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1  # bands run in parallel instead
    options.enable_mem_pattern = False  # it would keep a plan for every size of window
    # This optimiser would move quantising ahead of the first pooling, which then takes ten times as long.
    disabled = ["QDQPropagationTransformer"]
    return runtime.InferenceSession(onnx_model, options, ["CPUExecutionProvider"], disabled_optimizers=disabled)
