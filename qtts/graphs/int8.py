"""Convolutions as int8 matrix products, over values laid out as [time, channels].

Scales are fixed when calibrating, so a value's rounding does not depend on the chunk that it is in.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from qtts.graphs.builder import END, Graph
from qtts.graphs.dense import Dense
from qtts.weights.gguf_file import GGUFFile

_HEADROOM = 1.5  # for values beyond those that calibration saw
_ZERO = np.uint8(128)


def quantise(layer: Dense, file: GGUFFile, peaks: NDArray[np.float32]) -> dict[str, NDArray[Any]]:
    """A layer's tensors, given each input channel's peak. Inputs and weights share a loud channel's range evenly."""
    matrix = layer.matrix(file)
    peaks, reach = (np.maximum(each, 1e-4 * each.max() + 1e-12) for each in (peaks, np.abs(matrix).max(axis=(0, 2))))
    smoothing = np.sqrt(reach / peaks)
    input_scale = smoothing * 127 / (_HEADROOM * (peaks * smoothing).max())
    matrix /= input_scale[:, None]
    weight_scale = np.maximum(np.abs(matrix).max(axis=(0, 1)) / 127, 1e-30)
    matrix /= weight_scale
    weight = np.rint(matrix, out=matrix).astype(np.int8).reshape(-1, layer.columns)
    return {"weight": weight, "weight_scale": weight_scale, "input_scale": input_scale}


def product(g: Graph, layer: Dense, x: str, stored: GGUFFile, *, signed: bool) -> str:
    """The layer in int8. `signed` weights are faster with VNNI, and overflow 16-bit sums on an x86 without it."""
    name, past = layer.name, layer.past
    x = g.op("Mul", x, g.weight(f"{name}.input_scale", layer.inputs, file=stored))
    x = g.op("QuantizeLinear", g.with_past(x, name, [past, layer.inputs], axis=0), 1.0, _ZERO)
    if past:
        starts = range(0, past + 1, layer.dilation)
        x = g.op("Concat", *(g.slice(x, start, start - past or END, axis=0) for start in starts), axis=1)
    shape = layer.taps * layer.inputs, layer.columns
    weight = g.weight(f"{name}.weight", *shape, file=stored, kind=TensorProto.INT8)
    if not signed:
        weight = g.op("BitwiseXor", g.op("Cast", weight, to=TensorProto.UINT8), _ZERO)
    scale = g.weight(f"{name}.weight_scale", layer.columns, file=stored)
    bias = g.op("Tile", layer.bias(g), [layer.stride or 1])
    zeros = _ZERO, np.int8(0) if signed else _ZERO
    y = g.op("MatMulIntegerToFloat", x, weight, [1.0], scale, *zeros, bias, domain="com.microsoft")
    return g.op("Reshape", y, [-1, layer.outputs]) if layer.stride else y
