"""Convolutions as matrix products, over values laid out as [time, channels]."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.graphs.builder import END, Graph
from qtts.graphs.layers import conv, to_channels, to_steps
from qtts.weights.gguf_file import GGUFFile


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
        """An output depends on this many input steps."""
        return self.kernel // (self.stride or 1)

    @property
    def past(self) -> int:
        """The layer must remember this many earlier input steps."""
        return (self.taps - 1) * self.dilation

    @property
    def columns(self) -> int:
        return self.outputs * (self.stride or 1)

    def matrix(self, file: GGUFFile) -> NDArray[np.float32]:
        """Read the weights as [tap, input, column], with the oldest tap first."""
        if self.stride is None:
            return file.floats(f"{self.name}.weight", self.outputs, self.inputs, self.kernel).transpose(2, 1, 0)
        weight = file.floats(f"{self.name}.weight", self.inputs, self.outputs, self.kernel)
        split = weight.reshape(self.inputs, self.outputs, self.taps, self.stride)[:, :, ::-1]
        return split.transpose(2, 0, 3, 1).reshape(self.taps, self.inputs, self.columns)

    def bias(self, g: Graph) -> str:
        return g.weight(f"{self.name}.bias", self.outputs)

    def in_steps(self, g: Graph, x: str) -> str:
        """Add the layer to a graph in float32, with the weights as the file has them."""
        if self.stride is not None:
            return self._transposed(g, x, self.stride)
        if self.past and g.portable:  # gathering a whole recording's windows would take `taps` times the memory
            sizes = self.inputs, self.outputs, self.kernel, self.dilation
            return to_steps(g, conv(g, to_channels(g, x), self.name, *sizes))
        if self.past:
            offsets = np.arange(self.taps) * self.dilation
            rows = g.op("Add", g.op("Unsqueeze", g.op("Range", 0, g.length(x), 1), [1]), offsets)
            windows = g.op("Gather", g.with_past(x, self.name, [self.past, self.inputs], axis=0), rows)
            x = g.op("Flatten", g.op("Transpose", windows, perm=[0, 2, 1]))
        weight = g.matrix(f"{self.name}.weight", (self.outputs, self.inputs, self.kernel))
        return g.op("Gemm", x, weight, self.bias(g), transB=1)

    def _transposed(self, g: Graph, x: str, stride: int) -> str:
        """Each step makes `kernel` outputs, which overlap the next steps'. The state is those, without the bias."""
        y = g.op("MatMul", x, g.matrix(f"{self.name}.weight", (self.inputs, self.outputs, self.kernel)))
        y = g.op("Transpose", g.op("Reshape", y, [-1, self.outputs, self.kernel]), perm=[0, 2, 1])
        total = g.slice(y, 0, stride, axis=1)
        for delay in range(1, self.taps):
            part = g.slice(y, delay * stride, (delay + 1) * stride, axis=1)
            part = g.with_past(part, f"{self.name}.overlap.{delay}", [delay, stride, self.outputs], axis=0)
            total = g.op("Add", total, g.slice(part, 0, -delay, axis=0))
        return g.op("Add", g.op("Reshape", total, [-1, self.outputs]), self.bias(g))


DenseBuilder = Callable[[Dense, str], str]  # adds a layer to a graph


def conv_to_mono(g: Graph, x: str, name: str, inputs: int, kernel: int) -> str:
    """A convolution with one output channel, as [1, time]. Each tap's share is made first, then delayed."""
    weight = g.weight(f"{name}.weight", inputs, kernel)
    shares = g.with_past(g.op("Transpose", g.op("MatMul", x, weight)), name, [kernel, kernel - 1], axis=1)
    delayed = [g.op("Slice", shares, [tap, tap], [tap + 1, tap + 1 - kernel or END]) for tap in range(kernel)]
    return g.op("Add", g.op("Sum", *delayed), g.weight(f"{name}.bias", 1))
