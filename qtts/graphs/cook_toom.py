"""Causal convolutions with fewer multiplications, on [time, channels].

Cook-Toom F(m, r) makes a tile of m outputs of an r-tap convolution from m + r - 1 matrix products, where the direct
form needs m r. It evaluates the inputs and the taps as polynomials at a few points, multiplies there, and interpolates.
See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2015.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qtts.graphs.builder import Graph
from qtts.graphs.dense import Dense

TILE = 5  # outputs. 6 measured no faster: it has more weights to read, and 4 dB more rounding


def _evaluation(points: int, terms: int) -> NDArray[np.float64]:
    """[points, terms]: takes a polynomial's coefficients to its values at tan(angle), scaled by a power of cos(angle).

    Even angles, drawn a little towards the points 1 and -1, amplify rounding 4 dB less than 0, 1, 2, 1/2, 4/3...
    """
    angles = np.pi * np.arange(points)[:, None] / points
    angles += 0.09 * np.sin(4 * angles)
    powers = np.arange(terms)
    return np.sin(angles) ** powers * np.cos(angles) ** powers[::-1]


def _tile_rows(g: Graph, steps: str, layer: Dense, points: int) -> str:
    """The input row of each [point, tile, phase]. A dilated convolution is `dilation` plain ones, interleaved."""
    starts = g.op("Unsqueeze", g.op("Range", 0, steps, TILE * layer.dilation), [1])
    rows = g.op("Add", starts, np.arange(points * layer.dilation).reshape(points, 1, layer.dilation))
    # The last tile may reach past the end. Any row will do there, since it feeds only outputs that are dropped.
    return g.op("Min", rows, g.op("Add", steps, layer.past - 1))


def _time_order(g: Graph, steps: str, dilation: int) -> str:
    """Where each step is among outputs that are laid out as [place in its tile, tile, phase]."""
    span = TILE * dilation
    padded = g.op("Mul", g.op("Div", g.op("Add", steps, span - 1), span), span)
    places = g.op("Reshape", g.op("Range", 0, padded, 1), [TILE, -1, dilation])
    order = g.op("Reshape", g.op("Transpose", places, perm=[1, 0, 2]), [-1])
    return g.slice(order, 0, g.op("Unsqueeze", steps, [0]), axis=0)


def convolve(
    g: Graph,
    layer: Dense,
    x: str,
    matrix: Callable[[], NDArray[np.float32]],
    steps: int | None = None,
    *,
    weights_left: bool | None = None,
) -> str:
    """[time, layer.columns], without the bias. `matrix` gives the weights as [tap, input, column], oldest tap first.

    Give `steps` if the length of `x` never changes, so that the indices are worked out only once.
    """
    points = TILE + layer.taps - 1
    count = g.length(x) if steps is None else g.constant(steps)
    # ONNX Runtime copies a product's right side into its own layout, so that should be the smaller side.
    if weights_left is None:
        weights_left = steps is None or steps / TILE < layer.columns / 4

    def transformed() -> NDArray[np.float32]:
        weights = np.einsum("pt,tic->pic", _evaluation(points, layer.taps), matrix()).astype(np.float32)
        return weights.transpose(0, 2, 1) if weights_left else weights

    sides = (layer.columns, layer.inputs) if weights_left else (layer.inputs, layer.columns)
    weights = g.derived(f"{layer.name}.weight", (points, *sides), transformed)
    x = g.with_past(x, layer.name, [layer.past, layer.inputs], axis=0)
    tiles = g.op("Reshape", g.op("Gather", x, _tile_rows(g, count, layer, points)), [points, -1])
    values = g.op("MatMul", np.linalg.inv(_evaluation(points, points)).T, tiles)
    values = g.op("Reshape", values, [points, -1, layer.inputs])
    if weights_left:
        products = g.op("MatMul", weights, g.op("Transpose", values, perm=[0, 2, 1]))
    else:
        products = g.op("MatMul", values, weights)
    y = g.op("MatMul", _evaluation(points, TILE).T, g.op("Reshape", products, [points, -1]))
    if weights_left:
        y = g.op("Transpose", g.op("Reshape", y, [TILE, layer.columns, -1]), perm=[0, 2, 1])
    return g.op("Gather", g.op("Reshape", y, [-1, layer.columns]), _time_order(g, count, layer.dilation))
