"""Mimi, the codec whose encoder Qwen3-TTS borrows and whose decoder Kyutai's models use.

Tensors have the names that qwentts.cpp gives them, under `tok_enc.`.
"""

from onnx import TensorProto

from qtts.graphs.builder import Graph
from qtts.graphs.layers import linear, plain_conv, to_channels, to_steps, transformer
from qtts.graphs.shapes import Codebooks, Mimi


def _downsampling(
    g: Graph, x: str, name: str, inputs: int, outputs: int, kernel: int, stride: int = 1, mode: str = "constant"
) -> str:
    """A causal convolution over a whole recording, padded on the right to complete its last window."""
    extra = g.op("Mod", g.op("Neg", g.op("Shape", x, start=3)), stride)
    x = g.op("Pad", x, g.op("Concat", [kernel - stride], extra, axis=0), "", [3], mode=mode)
    return plain_conv(g, x, name, inputs, outputs, kernel, stride=stride, bias=mode == "constant")


def _encode(g: Graph, mimi: Mimi) -> str:
    """From the input `samples` to latents [frames, width]."""
    x, width = g.op("Reshape", g.input("samples", ["samples"]), [1, 1, 1, -1]), mimi.filters
    x = _downsampling(g, x, "tok_enc.conv.0", 1, width, mimi.kernel)
    for stage, ratio in enumerate(reversed(mimi.ratios)):
        at, inner = 3 * stage + 1, width // mimi.compress
        y = _downsampling(g, g.op("Elu", x), f"tok_enc.res.{at}.blk.1", width, inner, mimi.residual_kernel)
        x = g.op("Add", x, plain_conv(g, g.op("Elu", y), f"tok_enc.res.{at}.blk.3", inner, width, 1))
        x = _downsampling(g, g.op("Elu", x), f"tok_enc.conv.{at + 2}", width, 2 * width, 2 * ratio, ratio)
        width *= 2
    last, inner = f"tok_enc.conv.{3 * len(mimi.ratios) + 2}", mimi.stack.width
    x = _downsampling(g, g.op("Elu", x), last, width, inner, mimi.last_kernel)
    x = to_channels(g, transformer(g, to_steps(g, x), "tok_enc", mimi.stack))
    sizes = inner, mimi.latent_width, 2 * mimi.resampling, mimi.resampling
    return to_steps(g, _downsampling(g, x, "tok_enc.downsample", *sizes, mode="edge"))


def code_encoder(g: Graph, mimi: Mimi, books: Codebooks) -> None:
    """Samples in, codes [frames, books] out. The first book and the rest each start from the latent itself."""
    latents, codes = _encode(g, mimi), []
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
