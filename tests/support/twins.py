"""The kernels' arithmetic in plain numpy and float64, and buffers that notice a stray write."""

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType

from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation
from qtts.kernels.tiles import Format, Matrix, repack
from qtts.weights.rounding import round_to_nearest

GGML = {
    Format.F32: TensorType.F32,
    Format.F16: TensorType.F16,
    Format.BF16: TensorType.BF16,
    Format.Q8: TensorType.Q8_0,
    Format.Q5: TensorType.Q5_0,
    Format.Q4: TensorType.Q4_0,
    Format.Q4_OFFSET: TensorType.Q4_1,
    Format.Q6: TensorType.Q6_K,
}
PLANTED = 130_000  # beyond float16, like the outliers of trained models


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def awkward(seed, rows, width):
    """Noise with a block of zeros in the first row, an outlier in the second and nothing in the third."""
    values = noise(seed, rows, width)
    values[0, :32] = 0
    values[1:2, width // 2] = PLANTED
    values[2:3] = 0
    return values


class Guards:
    """Hands out arrays inside a border of NaN, which spoils any result that reads it and shows any write."""

    _MARK = 0x7FC12345

    def __init__(self):
        self._frames = []

    def empty(self, rows, width, dtype=np.float32):
        frame = np.full((rows + 2, width + 66), self._MARK, np.uint32)
        self._frames.append(frame)
        return frame.view(dtype)[1:-1, 33:-33]

    def around(self, values):
        inside = self.empty(*np.atleast_2d(values).shape, values.dtype)
        inside[:] = values
        return inside if values.ndim == 2 else inside[0]

    def intact(self):
        borders = ((frame[0], frame[-1], frame[:, :33], frame[:, -33:]) for frame in self._frames)
        return all((side == self._MARK).all() for border in borders for side in border)


def run(team, builder, target, *arguments, **options):
    program = Program(len(target))
    builder(program, *arguments, **options, out=target)
    team.run(program, len(target))
    return target


def _whole_blocks(values, block=32):
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % block)])


def stored(kind, values):
    """ggml's bytes for these rows, and the values that they stand for."""
    raw = round_to_nearest(_whole_blocks(values, 256 if kind == Format.Q6 else 32), GGML[kind])
    return raw.view(np.uint8), gguf.dequantize(raw, GGML[kind])[:, : values.shape[1]]


def matrix(kind, values, bias=None):
    raw, exact = stored(kind, values)
    return Matrix(kind, *values.shape, repack(kind, raw), bias), exact


def int8_rounded(values, scale_type=np.float32):
    blocks = _whole_blocks(values.astype(np.float32)).reshape(*values.shape[:-1], -1, 32)
    peaks = np.abs(blocks).max(axis=-1, keepdims=True)
    whole = np.rint(blocks * (np.float32(127) / np.where(peaks > 0, peaks, np.float32(1))))
    scales = (peaks * np.float32(1 / 127)).astype(scale_type).astype(float)
    return (whole * scales).reshape(*values.shape[:-1], -1)[..., : values.shape[-1]]


def product(source, weights, kind):
    return (int8_rounded(source) if kind >= Format.Q8 else source.astype(float)) @ weights.T.astype(float)


def product_slack(source, weights):
    """What float32 sums may lose: a few roundings of the sum of the terms' magnitudes."""
    return 1e-6 * (np.abs(source) @ (np.abs(weights) + np.abs(weights).mean()).T) + 1e-6


def normalise(values, norm):
    values = values.astype(float)
    if norm.centred:
        values = values - values.mean(axis=-1, keepdims=True)
    values = values / np.sqrt((values**2).mean(axis=-1, keepdims=True) + norm.eps)
    return values * (1 if norm.weight is None else norm.weight) + (0 if norm.bias is None else norm.bias)


def activate(values, activation):
    x = values.astype(float)
    if activation == Activation.GELU:
        return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    x, gate = np.split(x, 2, axis=1) if activation == Activation.SWIGLU else (x, 1)
    return x / 2 * (1 + np.tanh(x / 2)) * gate


def _rotate(heads, shape):
    if not shape.rope_base:
        return heads
    half = shape.head_dim // 2
    turns = np.exp(1j * np.arange(len(heads))[:, None, None] * shape.rope_base ** (-np.arange(half) / half))
    first, second = np.s_[..., :half], np.s_[..., half:]
    if shape.rope_adjacent:
        first, second = np.s_[..., 0::2], np.s_[..., 1::2]
    turned, result = (heads[first] + 1j * heads[second]) * turns, np.empty(heads.shape)
    result[first], result[second] = turned.real, turned.imag
    return result


def _cached(values, kind):
    if kind == Format.Q8:
        return int8_rounded(values, np.float16)
    return np.clip(values, -65504, 65504).astype(np.float16).astype(float) if kind == Format.F16 else values


def attention(qkv, shape, norms=None):
    """Causal attention over one stream's rows of [queries, keys, values]."""
    heads = qkv.astype(float).reshape(len(qkv), -1, shape.head_dim)
    queries, keys, values = np.split(heads, [shape.heads, shape.heads + shape.kv_heads], axis=1)
    if norms:
        queries, keys = normalise(queries, norms[0]), normalise(keys, norms[1])
    queries, keys = _rotate(queries, shape), _rotate(keys, shape)
    group = shape.heads // shape.kv_heads
    keys, values = (np.repeat(_cached(part, shape.kv_format), group, axis=1) for part in (keys, values))
    scores = np.einsum("qhd,khd->hqk", queries, keys) / np.sqrt(shape.head_dim)
    age = np.arange(len(qkv))[:, None] - np.arange(len(qkv))
    scores[:, (age < 0) | (age >= (shape.window or len(qkv)))] = -np.inf
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return np.einsum("hqk,khd->qhd", weights / weights.sum(axis=2, keepdims=True), values).reshape(len(qkv), -1)


def probabilities(logits, temperature, top_k, top_p, penalty, seen, banned):
    scores = logits.astype(float)
    scores = np.where(seen, np.where(scores > 0, scores / penalty, scores * penalty), scores)
    scores[banned] = -np.inf
    if 0 < top_k < len(scores):
        scores[scores < np.sort(scores)[-top_k]] = -np.inf
    chances = np.exp((scores - scores.max()) / temperature)
    order = np.argsort(-chances)
    likelier = np.cumsum(chances[order]) - chances[order]
    chances[order[1:][likelier[1:] >= top_p * chances.sum()]] = 0
    return chances / chances.sum()
