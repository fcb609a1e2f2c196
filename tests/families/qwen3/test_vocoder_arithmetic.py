"""The vocoder's rearranged layers against their definitions, in float64."""

import numpy as np
import pytest

from qtts.families.qwen3.config import VocoderConfig
from qtts.families.qwen3.files import CODEC_FILE
from qtts.families.qwen3.vocoder_graph import plain_vocoder, vocoder
from qtts.graphs import cook_toom
from qtts.graphs.builder import Graph
from qtts.graphs.dense import Dense, conv_to_mono
from qtts.graphs.session import Run, Session
from qtts.graphs.snake import alpha, scaled_snake
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.weights.gguf_writer import Pending, write_gguf
from support.qwen import decibels

CHUNKS = [1, 2, 5, 7, 44, 45, 46, 1, 101]
LAYERS = [Dense("layer", 6, 10, 7, dilation) for dilation in (1, 3, 9)] + [Dense("layer", 6, 10, 6, stride=3)]


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def graph_over(path, **tensors):
    pending = [
        Pending(TensorInfo(f"layer.{name}", values.shape, TensorType.F32), lambda values=values: [values])
        for name, values in tensors.items()
    ]
    write_gguf(path / "weights.gguf", "test", {}, pending)
    return Graph(GGUFFile(path / "weights.gguf"), streaming=True)


def run_of(g):
    session = Session(g.serialise(""), g.file.path, 1)
    session.use_derived(g.derive())
    return Run(session)


def streamed(g, build, x, chunks):
    g.output("y", g.op("Reshape", build(g.input("x", ["time", x.shape[1]])), [-1]), ["values"])
    run = run_of(g)
    return np.concatenate([run(x=part) for part in np.split(x, np.cumsum(chunks)[:-1])])


def by_definition(layer, x, weight, bias):
    stride = layer.stride or 1
    y = np.zeros((len(x) * stride + layer.kernel * layer.dilation, layer.outputs))
    for tap in range(layer.kernel):
        if layer.stride:
            y[tap::stride][: len(x)] += x @ weight[:, :, tap].astype(float)
        else:
            y[(layer.kernel - 1 - tap) * layer.dilation :][: len(x)] += x @ weight[:, :, tap].T.astype(float)
    return (y[: len(x) * stride] + bias).ravel()


@pytest.mark.parametrize("layer", LAYERS, ids=["dilation 1", "dilation 3", "dilation 9", "transposed"])
@pytest.mark.parametrize("form", ["direct", "cook-toom", "scanned"])
def test_a_convolution_in_chunks_of_any_length(layer, form, tmp_path):
    weight = noise(6, 10, layer.kernel) if layer.stride else noise(10, 6, layer.kernel)
    g = graph_over(tmp_path, weight=weight, bias=noise(10))

    def fast(x, steps=None):
        y = cook_toom.convolve(g, layer, x, lambda: layer.matrix(g.file), steps)
        return g.op("Add", g.op("Reshape", y, [-1, 10]), layer.bias(g))

    def scanned(x):
        return g.scan(g.op("Reshape", x, [-1, 63, 6]), [63, 6], lambda item: fast(item, 63))

    build = {"direct": lambda x: layer.in_steps(g, x), "cook-toom": fast, "scanned": scanned}[form]
    x = noise(sum(CHUNKS), 6)
    ours = streamed(g, build, x, [63, 126, 63] if form == "scanned" else CHUNKS)
    assert decibels(ours, by_definition(layer, x, weight, noise(10))) > 105


def test_the_last_convolution(tmp_path):
    weight, bias, x = noise(1, 6, 7), noise(1), noise(sum(CHUNKS), 6)
    g = graph_over(tmp_path, weight=weight, bias=bias)
    ours = streamed(g, lambda x: conv_to_mono(g, x, "layer", 6, 7), x, CHUNKS)
    assert decibels(ours, by_definition(Dense("layer", 6, 1, 7), x, weight, bias)) > 120


@pytest.mark.parametrize("log_alpha", [-200, -25, -8, 0, 3, 25, 200])
def test_snake_with_its_frequency_folded_away(log_alpha, tmp_path):
    log_beta = np.float32([-200, -16, -3, 0, 16, 200])
    bias, x = noise(6), noise(50, 6)
    g = graph_over(tmp_path, alpha=np.full(6, log_alpha, np.float32), beta=log_beta)
    scale = alpha(g.file, "layer", 6)
    ours = streamed(g, lambda x: scaled_snake(g, x, g.constant(bias), "layer", 6), x * scale, [50])
    y, height = x.astype(float) + bias, 1 / (np.exp(log_beta.astype(float)) + 1e-9)
    wave = height * np.sin(np.exp(log_alpha) * y) ** 2
    # Rounding the angle moves the wave by its slope, and never by more than its height.
    slack = height * min(1, 1e-5 * np.exp(log_alpha) * min(1, 10 * np.exp(log_alpha)))
    assert (np.abs(ours.reshape(x.shape) / scale - y - wave) <= 1e-5 + slack + 1e-6 * wave).all()


def test_the_fast_graph_in_chunks_equals_the_plain_one_at_once(qwen_model):
    codec = GGUFFile(qwen_model() / CODEC_FILE)
    config, fast, plain = VocoderConfig.read(codec.fields), Graph(codec, streaming=True), Graph(codec, streaming=True)
    vocoder(fast, config)
    plain_vocoder(plain, config, lambda layer, x: layer.in_steps(plain, x))
    codes = np.random.default_rng(0).integers(0, config.book_size, (13, config.books)).astype(np.int32)
    run, skip = run_of(fast), np.zeros(1, np.int64)
    ours = np.concatenate([run(codes=part, skip=skip) for part in np.split(codes, [1, 3, 10])])
    assert decibels(ours, run_of(plain)(codes=codes, skip=skip)) > 90
