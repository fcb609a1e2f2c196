"""Mimi, the codec whose encoder Qwen3-TTS borrows and whose decoder Kyutai's models use.

Tensors have the names that qwentts.cpp gives them, under `tok_enc.`, and their like under `tok_dec.`.
"""

import functools
import math

from onnx import TensorProto

from qtts.graphs import cook_toom
from qtts.graphs.builder import END, Graph
from qtts.graphs.dense import Dense, conv_to_mono
from qtts.graphs.layers import linear, plain_conv, to_channels, to_steps, transformer
from qtts.graphs.shapes import Codebooks, Mimi

_COOK_TOOM_STEPS = 80  # in a frame. With fewer, reading weights is the cost, and Cook-Toom has more of those


def _downsampling(
    g: Graph, x: str, name: str, inputs: int, outputs: int, kernel: int, stride: int = 1, mode: str = "constant"
) -> str:
    """A causal convolution over a whole recording, padded on the right to complete its last window."""
    extra = g.op("Mod", g.op("Neg", g.op("Shape", x, start=3)), stride)
    x = g.op("Pad", x, g.op("Concat", [kernel - stride], extra, axis=0), "", [3], mode=mode)
    return plain_conv(g, x, name, inputs, outputs, kernel, stride=stride, bias=mode == "constant")


def encode(g: Graph, mimi: Mimi) -> str:
    """Add the input `samples`, and the layers that turn it into latents [frames, width]."""
    x, width = g.op("Reshape", g.input("samples", ["samples"]), [1, 1, 1, -1]), mimi.filters
    x = _downsampling(g, x, "tok_enc.conv.0", 1, width, mimi.kernel)
    for stage, ratio in enumerate(reversed(mimi.ratios)):
        at, inner = 3 * stage + 1, width // mimi.compress
        y = _downsampling(g, g.op("Elu", x), f"tok_enc.res.{at}.blk.1", width, inner, mimi.residual_kernel)
        x = g.op("Add", x, plain_conv(g, g.op("Elu", y), f"tok_enc.res.{at}.blk.3", inner, width, 1))
        x = _downsampling(g, g.op("Elu", x), f"tok_enc.conv.{at + 2}", width, 2 * width, 2 * ratio, ratio)
        width *= 2
    last, inner = f"tok_enc.conv.{3 * len(mimi.ratios) + 2}", mimi.transformer.width
    x = _downsampling(g, g.op("Elu", x), last, width, inner, mimi.last_kernel)
    x = to_channels(g, transformer(g, to_steps(g, x), "tok_enc", mimi.transformer))
    sizes = inner, mimi.latent_width, 2 * mimi.resampling, mimi.resampling
    return to_steps(g, _downsampling(g, x, "tok_enc.downsample", *sizes, mode="edge"))


def code_encoder(g: Graph, mimi: Mimi, books: Codebooks) -> None:
    """Samples in, codes [frames, books] out. The first book and the rest each start from the latent itself."""
    latents, codes = encode(g, mimi), []
    for side, count in (("semantic", 1), ("acoustic", books.count - 1)):
        residual = linear(g, latents, f"tok_enc.vq_{side}.input_proj", mimi.latent_width, books.width)
        for index in range(count):
            table = g.weight(f"tok_enc.vq_{side}.{index}.codebook", books.size, books.width)
            distances = g.op(
                "Gemm", residual, table, g.op("ReduceSumSquare", table, [1], keepdims=0), alpha=-2.0, transB=1
            )
            nearest = g.op("ArgMin", distances, axis=1, keepdims=0)
            residual = g.op("Sub", residual, g.op("Gather", table, nearest))
            codes.append(g.op("Unsqueeze", nearest, [1]))
    joined = g.op("Cast", g.op("Concat", *codes, axis=1), to=TensorProto.INT32)
    g.output("codes", joined, ["frames", books.count], TensorProto.INT32)


def _elu(g: Graph, x: str) -> str:
    """ONNX Runtime vectorises Exp for the CPU that it runs on, and not Elu."""
    if g.portable:
        return g.op("Elu", x)
    return g.op("Max", x, g.op("Sub", g.op("Exp", g.op("Clip", x, "", 0.0)), 1.0))


def _upsample(g: Graph, x: str, width: int, steps: int) -> str:
    """A depthwise transposed convolution, as arithmetic: ONNX Runtime's own takes a call for each channel."""
    kernel = g.op("Transpose", g.weight("tok_dec.upsample.weight", width, 2 * steps))
    column = g.op("Unsqueeze", g.with_past(x, "tok_dec.upsample", [1, width], axis=0), [1])
    now = g.op("Mul", g.slice(column, 1, END, axis=0), g.slice(kernel, 0, steps, axis=0))
    before = g.op("Mul", g.slice(column, 0, -1, axis=0), g.slice(kernel, steps, END, axis=0))
    return g.op("Reshape", g.op("Add", now, before), [-1, width])


def _conv(g: Graph, x: str, layer: Dense, frame_steps: int, *, one_frame: bool) -> str:
    if g.portable or frame_steps < _COOK_TOOM_STEPS:
        return layer.in_steps(g, x)
    steps = frame_steps if one_frame else None
    y = cook_toom.convolve(g, layer, x, functools.partial(layer.matrix, g.file), steps, weights_left=False)
    return g.op("Add", g.op("Reshape", y, [-1, layer.outputs]), layer.bias(g))


def _stage(g: Graph, x: str, mimi: Mimi, stage: int, *, one_frame: bool = False) -> str:
    """Halves the channels and multiplies the steps."""
    ratio, width = mimi.ratios[stage], mimi.filters << (len(mimi.ratios) - stage - 1)
    steps = mimi.resampling * math.prod(mimi.ratios[:stage])
    transposed = Dense(f"tok_dec.conv.{3 * stage + 2}", 2 * width, width, 2 * ratio, stride=ratio)
    x = _conv(g, _elu(g, x), transposed, steps, one_frame=one_frame)
    name, inner = f"tok_dec.res.{3 * stage + 3}.blk", width // mimi.compress
    y = _conv(g, _elu(g, x), Dense(f"{name}.1", width, inner, mimi.residual_kernel), steps * ratio, one_frame=one_frame)
    return g.op("Add", x, Dense(f"{name}.3", inner, width).in_steps(g, _elu(g, y)))


def decode(g: Graph, x: str, mimi: Mimi, *, clipped: bool = False) -> None:
    """Add the layers that turn latents [frames, the transformer's width] into the graph's samples.

    Its convolutions are short and narrow, so they run faster as matrix products than in ONNX Runtime's blocked layout.
    """
    inner, stages = mimi.transformer.width, len(mimi.ratios)
    x = transformer(g, _upsample(g, x, inner, mimi.resampling), "tok_dec", mimi.transformer)
    x = Dense("tok_dec.conv.0", inner, mimi.filters << stages, mimi.kernel).in_steps(g, x)
    early = len(mimi.ratios[:-1])
    for stage in range(early):
        x = _stage(g, x, mimi, stage)

    def last_stage(frame: str) -> str:
        for stage in range(early, stages):
            frame = _stage(g, frame, mimi, stage, one_frame=True)
        return conv_to_mono(g, _elu(g, frame), f"tok_dec.conv.{3 * stages + 2}", mimi.filters, mimi.last_kernel)

    # A frame at a time, so that its long values stay in the CPU's cache and a long chunk takes little memory.
    shape = [mimi.resampling * math.prod(mimi.ratios[:early]), mimi.filters << (stages - early)]
    x = last_stage(x) if g.portable else g.scan(g.op("Reshape", x, [-1, *shape]), shape, last_stage)
    samples = g.op("Reshape", x, [-1])
    g.samples(g.op("Clip", samples, -1.0, 1.0) if clipped else samples)
