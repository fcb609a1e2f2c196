"""The vocoder as a streaming graph: codes [frames, books] in, samples out."""

import functools
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import TensorProto

from qtts.families.qwen3.config import VocoderConfig
from qtts.graphs import cook_toom, int8, layers
from qtts.graphs.builder import END, Graph
from qtts.graphs.dense import Dense, DenseBuilder, conv_to_mono
from qtts.graphs.layers import conv, linear, to_channels, to_steps
from qtts.graphs.snake import alpha, scaled_snake, snake
from qtts.weights.gguf_file import GGUFFile

_WIDE_STAGES = 2  # these have large weights, so they take a whole chunk at once; the others have long values


def _front(g: Graph, codes: str, config: VocoderConfig) -> str:
    latent, width = config.latent_width, config.transformer.width
    sizes = config.books, config.book_size, config.book_width, config.quantised_width
    x = layers.look_up_codes(g, codes, "tok_dec", *sizes)
    x = Dense("tok_dec.pre_conv", config.quantised_width, latent, 3).in_steps(g, x)
    x = linear(g, x, "tok_dec.pre_tfm.input_proj", latent, width, bias=True)
    x = layers.transformer(g, x, "tok_dec.pre_tfm", config.transformer)
    x = layers.rms_norm(g, x, "tok_dec.pre_tfm.norm", width, config.transformer.eps)
    return linear(g, x, "tok_dec.pre_tfm.output_proj", width, latent, bias=True)


class _Tail:
    """Builds what follows the transformer, on [time, channels]. `dense` may build the costly layers its own way."""

    def __init__(self, g: Graph, config: VocoderConfig, dense: DenseBuilder | None = None) -> None:
        self._g, self._config, self._build_dense = g, config, dense

    def _dense(self, layer: Dense, x: str) -> str:
        return self._build_dense(layer, x) if self._build_dense else layer.in_steps(self._g, x)

    def _convnext(self, x: str, name: str, width: int) -> str:
        g = self._g
        y = to_steps(g, conv(g, to_channels(g, x), f"{name}.dwconv", width, width, 7, groups=width))
        y = layers.layer_norm(g, y, f"{name}.norm", width, 1e-6)
        y = layers.gelu(g, self._dense(Dense(f"{name}.pwconv1", width, 4 * width), y))
        y = self._dense(Dense(f"{name}.pwconv2", 4 * width, width), y)
        return g.op("Add", x, g.op("Mul", y, g.weight(f"{name}.gamma", width)))

    def _upsample(self, x: str) -> str:
        latent = self._config.latent_width
        for index, ratio in enumerate(self._config.ratios):
            name = f"tok_dec.upsample.{index}"
            x = self._convnext(self._dense(Dense(f"{name}.conv", latent, latent, ratio, stride=ratio), x), name, latent)
        return self._dense(Dense("tok_dec.dec.0.conv", latent, self._config.decoder_width, 7), x)

    def _branch(self, x: str, first: Dense, activation: str, second: Dense) -> str:
        return self._dense(second, snake(self._g, self._dense(first, x), activation, first.outputs))

    def _stage(self, x: str, stage: int) -> str:
        """Halves the channels and multiplies the steps. Stages count from 1."""
        g, name = self._g, f"tok_dec.dec.{stage}"
        rate, width = self._config.rates[stage - 1], self._config.decoder_width >> stage
        inputs = self._config.decoder_width >> (stage - 1)
        x = snake(self._g, x, f"{name}.snake", inputs)
        x = self._dense(Dense(f"{name}.conv_t", inputs, width, 2 * rate, stride=rate), x)
        for index, dilation in enumerate((1, 3, 9)):
            unit = f"{name}.res.{index}"
            first, second = Dense(f"{unit}.conv1", width, width, 7, dilation), Dense(f"{unit}.conv2", width, width)
            x = g.op("Add", x, self._branch(snake(self._g, x, f"{unit}.act1", width), first, f"{unit}.act2", second))
        return x

    def _narrow_stages(self, x: str) -> str:
        stages = len(self._config.rates)
        for stage in range(_WIDE_STAGES + 1, stages + 1):
            x = self._stage(x, stage)
        width = self._config.decoder_width >> stages
        x = snake(self._g, x, f"tok_dec.dec.{stages + 1}.snake", width)
        return conv_to_mono(self._g, x, f"tok_dec.dec.{stages + 2}.conv", width, 7)

    def build(self, x: str) -> str:
        x = self._upsample(x)
        for stage, _ in enumerate(self._config.rates[:_WIDE_STAGES], 1):
            x = self._stage(x, stage)
        return self._g.op("Clip", self._g.op("Reshape", self._narrow_stages(x), [-1]), -1.0, 1.0)


class _FastTail(_Tail):
    """The same arithmetic, rearranged for speed. The layers that `stored` holds are int8."""

    def __init__(self, g: Graph, config: VocoderConfig, stored: GGUFFile | None = None, signed: bool = False) -> None:
        super().__init__(g, config)
        self._stored, self._signed = stored, signed
        self._steps: int | None = None  # of the value in hand, where that does not depend on the chunk

    def _is_int8(self, layer: Dense) -> bool:
        return self._stored is not None and f"{layer.name}.weight" in self._stored.tensors

    def _dense(self, layer: Dense, x: str) -> str:
        g, steps = self._g, self._steps
        if steps and layer.stride:
            self._steps = steps * layer.stride
        if self._stored and self._is_int8(layer):
            return int8.product(g, layer, x, self._stored, signed=self._signed)
        # Earlier layers have so few steps that reading their weights is the cost, and Cook-Toom has more of those.
        if layer.name.endswith(".conv1") or (steps and layer.stride):
            y = cook_toom.convolve(g, layer, x, functools.partial(layer.matrix, g.file), steps)
            return g.op("Add", g.op("Reshape", y, [-1, layer.outputs]), layer.bias(g))
        return layer.in_steps(g, x)

    def _branch(self, x: str, first: Dense, activation: str, second: Dense) -> str:
        if self._is_int8(first) or self._is_int8(second):
            return super()._branch(x, first, activation, second)
        g, file, width = self._g, self._g.file, first.outputs
        scale = functools.partial(alpha, file, activation, width)
        x = cook_toom.convolve(g, first, x, lambda: first.matrix(file) * scale(), self._steps)
        x = scaled_snake(g, x, first.bias(g), activation, width)
        weight = g.derived(f"{second.name}.weight", (width, width), lambda: second.matrix(file)[0] / scale()[:, None])
        return g.op("Gemm", x, weight, second.bias(g))

    def _narrow_stages(self, x: str) -> str:
        """These take a frame at a time, so that their values stay in the CPU's cache and take little memory."""
        wide_rates = self._config.rates[:_WIDE_STAGES]
        self._steps = math.prod(self._config.ratios + wide_rates)
        frame = [self._steps, self._config.decoder_width >> len(wide_rates)]
        return self._g.scan(self._g.op("Reshape", x, [-1, *frame]), frame, super()._narrow_stages)


def _samples(g: Graph, config: VocoderConfig, tail: _Tail) -> str:
    """`skip` leading frames pass the cheap front only, which is enough to prime its long memory."""
    front = _front(g, g.codes(config.books), config)
    return tail.build(g.slice(front, g.input("skip", [1], TensorProto.INT64), END, axis=0))


def _portable(g: Graph, config: VocoderConfig) -> None:
    """As in the qts engine's vocoder, frames of -1 may pad the end, and `audio_lengths` leaves them out."""
    codes, tail = g.codes(config.books), _Tail(g, config)
    g.samples(tail.build(_front(g, g.op("Max", codes, np.int32(0)), config)))
    if not g.streaming:
        is_real = g.op("GreaterOrEqual", g.op("Gather", codes, 0, axis=1), np.int32(0))
        frames = g.op("ReduceSum", g.op("Cast", is_real, to=TensorProto.INT64))
        g.output("audio_lengths", g.op("Mul", frames, config.frame_samples), [1], TensorProto.INT64)


def vocoder(g: Graph, config: VocoderConfig) -> None:
    if g.portable:
        _portable(g, config)
    else:
        g.samples(_samples(g, config, _FastTail(g, config)))


def int8_vocoder(g: Graph, config: VocoderConfig, path: Path, header: str, signed: bool) -> None:
    """Build the vocoder with the layers that the file at `path` holds in int8. `header` only keys the cached graph."""
    g.samples(_samples(g, config, _FastTail(g, config, GGUFFile(path), signed)))


def plain_vocoder(
    g: Graph, config: VocoderConfig, dense: DenseBuilder, instead: Callable[[], str] | None = None
) -> None:
    """Build the vocoder for measuring. `dense` builds the costly layers, and `instead` names another output."""
    samples = _samples(g, config, _Tail(g, config, dense))
    g.samples(instead() if instead else samples)
