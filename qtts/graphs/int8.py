"""Convolutions as int8 matrix products, over values laid out as [time, channels].

Scales are fixed when calibrating, so a value's rounding does not depend on the chunk that it is in.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from qtts.files.gguf_file import GGUFFile
from qtts.graphs import layers
from qtts.graphs.builder import END, Graph

_HEADROOM = 1.5  # for values beyond those that calibration saw
_ZERO = np.uint8(128)


@dataclass(frozen=True)
class Dense:
    """A layer in which every input channel feeds every output. With a `stride` it is a transposed convolution."""

    name: str
    inputs: int
    outputs: int
    kernel: int = 1
    dilation: int = 1
    stride: int | None = None

    @property
    def taps(self) -> int:
        """Input steps that an output depends on."""
        return self.kernel // (self.stride or 1)

    @property
    def columns(self) -> int:
        return self.outputs * (self.stride or 1)

    def matrix(self, file: GGUFFile) -> NDArray[np.float32]:
        """[tap, input, column], with the oldest tap first."""
        if self.stride is None:
            return file.floats(f"{self.name}.weight", self.outputs, self.inputs, self.kernel).transpose(2, 1, 0)
        weight = file.floats(f"{self.name}.weight", self.inputs, self.outputs, self.kernel)
        split = weight.reshape(self.inputs, self.outputs, self.taps, self.stride)[:, :, ::-1]
        return split.transpose(2, 0, 3, 1).reshape(self.taps, self.inputs, self.columns)

    def in_channels(self, g: Graph, x: str) -> str:
        """In float32, on [1, channels, 1, time]."""
        if self.stride is None:
            return layers.conv(g, x, self.name, self.inputs, self.outputs, self.kernel, self.dilation)
        return layers.transposed_conv(g, x, self.name, self.inputs, self.outputs, self.kernel, self.stride)

    def in_steps(self, g: Graph, x: str) -> str:
        """In float32, on [time, channels]."""
        if self.kernel == 1 and self.stride is None:
            return layers.linear(g, x, self.name, self.inputs, self.outputs, bias=True)
        return layers.to_steps(g, self.in_channels(g, layers.to_channels(g, x)))


DenseBuilder = Callable[[Dense, str], str]  # adds a layer to a graph, on [time, channels]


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
    name, past = layer.name, (layer.taps - 1) * layer.dilation
    x = g.op("Mul", x, g.weight(f"{name}.input_scale", layer.inputs, file=stored))
    x = g.op("QuantizeLinear", g.with_past(x, [past, layer.inputs], axis=0), 1.0, _ZERO)
    if past:
        starts = range(0, past + 1, layer.dilation)
        x = g.op("Concat", *(g.slice(x, start, start - past or END, axis=0) for start in starts), axis=1)
    shape = layer.taps * layer.inputs, layer.columns
    weight = g.weight(f"{name}.weight", *shape, file=stored, kind=TensorProto.INT8)
    if not signed:
        weight = g.op("BitwiseXor", g.op("Cast", weight, to=TensorProto.UINT8), _ZERO)
    scale = g.weight(f"{name}.weight_scale", layer.columns, file=stored)
    bias = g.op("Tile", g.weight(f"{name}.bias", layer.outputs), [layer.stride or 1])
    zeros = _ZERO, np.int8(0) if signed else _ZERO
    y = g.op("MatMulIntegerToFloat", x, weight, [1.0], scale, *zeros, bias, domain="com.microsoft")
    return g.op("Reshape", y, [-1, layer.outputs]) if layer.stride else y
