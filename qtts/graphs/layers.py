"""Causal layers for any codec.

Convolutions take [1, channels, 1, time]: as 2-D they get ONNX Runtime's blocked kernels, which are a fifth faster
than its 1-D ones. Everything else takes [time, channels].
"""

import numpy as np
from onnx import TensorProto

from qtts.graphs.builder import END, Graph
from qtts.kernels.config import TransformerConfig

_BAND = 128  # steps whose scores are worked out together, when a whole recording meets a window


def to_channels(g: Graph, x: str) -> str:
    return g.op("Unsqueeze", g.op("Transpose", x), [0, 2])


def to_steps(g: Graph, x: str) -> str:
    return g.op("Transpose", g.op("Squeeze", x, [0, 2]))


def _bias(g: Graph, name: str, size: int, wanted: bool) -> list[str]:
    return [g.weight(f"{name}.bias", size)] if wanted else []


def linear(g: Graph, x: str, name: str, inputs: int, outputs: int, *, bias: bool = False) -> str:
    return g.op("Gemm", x, g.weight(f"{name}.weight", outputs, inputs), *_bias(g, name, outputs, bias), transB=1)


def plain_conv(
    g: Graph,
    x: str,
    name: str,
    inputs: int,
    outputs: int,
    kernel: int,
    *,
    dilation: int = 1,
    stride: int = 1,
    groups: int = 1,
    bias: bool = True,
) -> str:
    """A convolution with no padding."""
    weights = g.weight(f"{name}.weight", outputs, inputs // groups, 1, kernel), *_bias(g, name, outputs, bias)
    return g.op("Conv", x, *weights, dilations=[1, dilation], strides=[1, stride], group=groups)


def conv(
    g: Graph, x: str, name: str, inputs: int, outputs: int, kernel: int, dilation: int = 1, groups: int = 1
) -> str:
    x = g.with_past(x, name, [1, inputs, 1, (kernel - 1) * dilation], axis=3)
    return plain_conv(g, x, name, inputs, outputs, kernel, dilation=dilation, groups=groups)


def layer_norm(g: Graph, x: str, name: str, width: int, eps: float) -> str:
    return g.op(
        "LayerNormalization", x, g.weight(f"{name}.weight", width), g.weight(f"{name}.bias", width), epsilon=eps
    )


def rms_norm(g: Graph, x: str, name: str, width: int, eps: float) -> str:
    squares = g.op("Mul", x, x)
    mean = g.op("ReduceMean", squares, axes=[-1]) if g.portable else g.op("ReduceMean", squares, [-1])
    return g.op("Mul", g.op("Div", x, g.op("Sqrt", g.op("Add", mean, eps))), g.weight(f"{name}.weight", width))


def gelu(g: Graph, x: str, *, tanh: bool = False) -> str:
    """A portable graph spells GELU out, since it is an operator only from opset 20 on."""
    if not g.portable:
        return g.op("Gelu", x, approximate="tanh" if tanh else "none")
    if tanh:
        cubic = g.op("Add", x, g.op("Mul", g.op("Pow", x, 3.0), 0.044715))
        curve = g.op("Tanh", g.op("Mul", cubic, np.sqrt(2 / np.pi)))
    else:
        curve = g.op("Erf", g.op("Div", x, np.sqrt(2)))
    return g.op("Mul", g.op("Mul", x, g.op("Add", curve, 1.0)), 0.5)


def _bands(g: Graph, steps: str, width: int) -> str:
    """For each `_BAND` of these steps, the numbers of `width` steps from its first on."""
    return g.op("Add", g.op("Unsqueeze", g.op("Range", 0, steps, _BAND), [1]), np.arange(width))


def _is_banded(g: Graph, stack: TransformerConfig) -> bool:
    """Scoring every pair of a whole recording's steps would take time and memory by the square of its length."""
    return bool(stack.window) and not g.streaming


def _position_tables(g: Graph, x: str, stack: TransformerConfig) -> tuple[str, str, str]:
    """Cosines and signed sines [time, 2, half a head], and the mask [time, past + time], or one for each band."""
    count = g.length(x)
    positions = g.positions(count)
    column = g.op("Unsqueeze", positions, [1])
    exponents = np.arange(0, stack.head_dim, 2, dtype=np.float32) / np.float32(stack.head_dim)
    rates = 1 / np.float64(stack.rope_base or 1) ** exponents
    angles = g.op("Mul", g.op("Cast", g.op("Unsqueeze", column, [2]), to=TensorProto.FLOAT), np.stack([-rates, rates]))
    first = g.op("Gather", positions, 0)
    seen = g.op("Range", g.op("Sub", first, (stack.window or 1) - 1), g.op("Add", first, count), 1)
    if _is_banded(g, stack):
        past = (stack.window or 1) - 1
        column = g.op("Unsqueeze", _bands(g, count, _BAND), [2])
        seen = g.op("Unsqueeze", g.op("Sub", _bands(g, count, past + _BAND), past), [1])
    newest, ring = column, stack.ring_steps
    if ring > 1:
        newest = g.op("Sub", g.op("Add", column, ring - 1), g.op("Mod", column, ring))
    oldest = g.op("Max", g.op("Sub", newest, (stack.window or END) - 1), 0)
    visible = g.op("And", g.op("LessOrEqual", seen, column), g.op("GreaterOrEqual", seen, oldest))
    return g.op("Cos", angles), g.op("Sin", angles), g.op("Where", visible, 0.0, -1e30)


def _attention(g: Graph, x: str, name: str, stack: TransformerConfig, tables: tuple[str, str, str]) -> str:
    cosines, sines, mask = tables
    size = stack.head_dim

    def heads(part: str, count: int) -> str:
        """[KV head, member of its group, time, head]"""
        weight, halves = g.weight(f"{name}.attn_{part}.weight", count * size, stack.width), [2, size // 2]
        if part != "v" and stack.rope_adjacent:
            # Scores do not depend on the order within a head, and halves are quicker to swap than neighbours.
            weight = g.op("Gather", weight, np.arange(count * size).reshape(count, -1, 2).transpose(0, 2, 1).ravel())
        flat = g.op("Gemm", x, weight, transB=1, alpha=size**-0.5 if part == "q" else 1.0)
        if part == "v":
            return g.op("Transpose", g.op("Reshape", flat, [0, stack.kv_heads, -1, size]), perm=[1, 2, 0, 3])
        split = g.op("Transpose", g.op("Reshape", flat, [0, stack.kv_heads, -1, *halves]), perm=[1, 2, 0, 3, 4])
        turned = g.op("Add", g.op("Mul", split, cosines), g.op("Mul", g.op("Gather", split, [1, 0], axis=3), sines))
        return g.op("Reshape", turned, [0, 0, 0, size])

    past = [stack.kv_heads, 1, (stack.window or 1) - 1, size]
    keys = g.with_past(heads("k", stack.kv_heads), f"{name}.keys", past, axis=2)
    values = g.with_past(heads("v", stack.kv_heads), f"{name}.values", past, axis=2)
    queries = heads("q", stack.heads)
    if _is_banded(g, stack):
        count = g.length(x)

        def banded(y: str, width: int) -> str:
            return g.op("Gather", g.op("Pad", y, [0, 0, 0, 0, 0, 0, _BAND, 0]), _bands(g, count, width), axis=2)

        queries, keys, values = banded(queries, _BAND), banded(keys, past[2] + _BAND), banded(values, past[2] + _BAND)
        scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=[0, 1, 2, 4, 3]))
    else:
        scores = g.op("MatMul", queries, g.op("Transpose", keys, perm=[0, 1, 3, 2]))
    mixed = g.op("MatMul", g.op("Softmax", g.op("Add", scores, mask)), values)
    if _is_banded(g, stack):
        mixed = g.slice(g.op("Reshape", mixed, [0, 0, -1, size]), 0, g.op("Unsqueeze", count, [0]), axis=2)
    joined = g.op("Reshape", g.op("Transpose", mixed, perm=[2, 0, 1, 3]), [0, -1])
    return linear(g, joined, f"{name}.attn_output", stack.heads * size, stack.width)


def _feed_forward(g: Graph, x: str, name: str, stack: TransformerConfig) -> str:
    raised = linear(g, x, f"{name}.ffn_up", stack.width, stack.feed_forward)
    if stack.activation == "swiglu":
        gate = linear(g, x, f"{name}.ffn_gate", stack.width, stack.feed_forward)
        raised = g.op("Mul", g.op("Mul", gate, g.op("Sigmoid", gate)), raised)
    else:
        raised = gelu(g, raised, tanh=stack.activation == "gelu_tanh")
    return linear(g, raised, f"{name}.ffn_down", stack.feed_forward, stack.width)


def transformer(g: Graph, x: str, prefix: str, stack: TransformerConfig) -> str:
    norm = rms_norm if stack.activation == "swiglu" else layer_norm
    tables = _position_tables(g, x, stack)
    for index in range(stack.layers):
        name = f"{prefix}.blk.{index}"
        mixed = _attention(g, norm(g, x, f"{name}.attn_norm", stack.width, stack.eps), name, stack, tables)
        x = g.op("Add", x, g.op("Mul", mixed, g.weight(f"{name}.attn_scale", stack.width)))
        fed = _feed_forward(g, norm(g, x, f"{name}.ffn_norm", stack.width, stack.eps), name, stack)
        x = g.op("Add", x, g.op("Mul", fed, g.weight(f"{name}.ffn_scale", stack.width)))
    return x


def look_up_codes(
    g: Graph, codes: str, prefix: str, books: int, size: int, width: int, outputs: int, *, optional: bool = False
) -> str:
    """A split residual quantiser's vectors for codes [time, books]: the first book has a projection of its own.

    If codes are `optional`, -1 adds nothing.
    """
    sides = []
    for side, members in (("first", range(1)), ("rest", range(1, books))):
        tables = [g.weight(f"{prefix}.vq_{side}.{index}.codebook", size, width) for index in range(len(members))]
        rows = [
            g.op("Gather", table, g.op("Gather", codes, book, axis=1))
            for table, book in zip(tables, members, strict=True)
        ]
        if optional:
            present = g.op("Cast", g.op("GreaterOrEqual", codes, np.int32(0)), to=TensorProto.FLOAT)
            rows = [
                g.op("Mul", row, g.op("Gather", present, [book], axis=1))
                for row, book in zip(rows, members, strict=True)
            ]
        if rows:
            sides.append(linear(g, g.op("Sum", *rows), f"{prefix}.vq_{side}.output_proj", width, outputs))
    return g.op("Sum", *sides)
