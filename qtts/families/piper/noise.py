"""Piper draws its noise inside the graph. Feeding it from outside makes a seed mean something."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from qtts.files.sniff import unreadable

NOISE, NOISE_VALUES = "qtts_noise", (1 << 18) - 5  # a prime, so that no two channels repeat each other


def graph_with_noise_input(path: Path) -> bytes:
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except (DecodeError, OSError) as error:
        raise unreadable(path, "ONNX", error) from error
    graph, nodes = model.graph, []
    graph.input.append(helper.make_tensor_value_info(NOISE, TensorProto.FLOAT, [NOISE_VALUES]))
    for name, value in (("zero", 0), ("back", -1), ("values", NOISE_VALUES)):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), f"qtts_{name}"))
    for number, node in enumerate(graph.node):
        if node.op_type != "RandomNormalLike" or len(node.input) != 1:
            nodes.append(node)
            continue
        size, shape, counted, wrapped, drawn = (f"qtts_{number}_{part}" for part in range(5))
        nodes += [
            helper.make_node("Size", node.input, [size]),
            helper.make_node("Shape", node.input, [shape]),
            helper.make_node("Range", [size, "qtts_zero", "qtts_back"], [counted]),
            helper.make_node("Mod", [counted, "qtts_values"], [wrapped]),
            helper.make_node("Gather", [NOISE, wrapped], [drawn]),
            helper.make_node("Reshape", [drawn, shape], node.output),
        ]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())
