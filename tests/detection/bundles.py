from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from cytotriage.detection.models.bundle import load_bundle, seal_bundle, write_bundle


def shipped_with(folder, **card_changes):
    shipped = load_bundle()
    write_bundle(seal_bundle(replace(shipped.card, **card_changes), shipped.contents), folder)
    return folder


def red_tile_network(bias=-12.0, gain=0.5):
    """An ONNX tile network whose logit grows with the tile's reddest patch. Only a red nucleus takes it above 0."""
    constants = {
        "kernel": np.tile(gain / 16 * np.array([1, -1, 0])[:, None, None], (1, 1, 4, 4)),
        "bias": [gain * bias],
    }
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "kernel", "bias"], ["redness"], strides=[4, 4]),
        helper.make_node("GlobalMaxPool", ["redness"], ["reddest"]),
        helper.make_node("Flatten", ["reddest"], ["logits"]),
    ]
    graph = helper.make_graph(
        nodes,
        "red",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [None, 384, 384, 3])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(np.array(values, np.float32), name) for name, values in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]).SerializeToString()


def tile_bundle(folder, files=None, **card_changes):
    shipped = load_bundle()
    card = replace(shipped.card, **{"name": folder.name, "networks": ("cnn4",), "threshold": 0.5} | card_changes)
    write_bundle(seal_bundle(card, shipped.contents | {"tile.onnx": red_tile_network()} | (files or {})), folder)
    return folder
