"""The vocoder as a streaming graph: codes [frames, books] in, samples out."""

from collections.abc import Callable
from pathlib import Path

from onnx import TensorProto

from qtts.families.qwen3.config import VocoderConfig
from qtts.files.gguf_file import GGUFFile
from qtts.graphs import int8, layers
from qtts.graphs.builder import END, Graph
from qtts.graphs.int8 import Dense, DenseBuilder
from qtts.graphs.layers import conv, linear, snake, to_channels, to_steps


def _front(g: Graph, codes: str, config: VocoderConfig) -> str:
    latent, width = config.latent_width, config.transformer.width
    sizes = config.books, config.book_size, config.book_width, config.quantised_width
    x = to_channels(g, layers.look_up_codes(g, codes, "tok_dec", *sizes))
    x = to_steps(g, conv(g, x, "tok_dec.pre_conv", config.quantised_width, latent, 3))
    x = linear(g, x, "tok_dec.pre_tfm.input_proj", latent, width, bias=True)
    x = layers.transformer(g, x, "tok_dec.pre_tfm", config.transformer)
    x = layers.rms_norm(g, x, "tok_dec.pre_tfm.norm", width, config.transformer.eps)
    return linear(g, x, "tok_dec.pre_tfm.output_proj", width, latent, bias=True)


class _Tail:
    """What follows the transformer. Values are [time, channels] if `dense` is given, else [1, channels, 1, time]."""

    def __init__(self, g: Graph, dense: DenseBuilder | None) -> None:
        self._g, self._in_steps = g, dense is not None
        self._dense = dense or (lambda layer, x: layer.in_channels(g, x))
        self._linear = dense or (lambda layer, x: layer.in_steps(g, x))

    def _as_channels(self, x: str) -> str:
        return to_channels(self._g, x) if self._in_steps else x

    def _from_steps(self, x: str) -> str:
        return x if self._in_steps else to_channels(self._g, x)

    def _snake(self, x: str, name: str, width: int) -> str:
        return snake(self._g, x, name, *((width,) if self._in_steps else (width, 1, 1)))

    def _convnext(self, x: str, name: str, width: int) -> str:
        g = self._g
        y = to_steps(g, conv(g, self._as_channels(x), f"{name}.dwconv", width, width, 7, groups=width))
        y = layers.layer_norm(g, y, f"{name}.norm", width, 1e-6)
        y = g.op("Gelu", self._linear(Dense(f"{name}.pwconv1", width, 4 * width), y))
        y = self._linear(Dense(f"{name}.pwconv2", 4 * width, width), y)
        return g.op("Add", x, self._from_steps(g.op("Mul", y, g.weight(f"{name}.gamma", width))))

    def _residual(self, x: str, name: str, width: int, dilation: int) -> str:
        y = self._dense(Dense(f"{name}.conv1", width, width, 7, dilation), self._snake(x, f"{name}.act1", width))
        y = self._dense(Dense(f"{name}.conv2", width, width), self._snake(y, f"{name}.act2", width))
        return self._g.op("Add", x, y)

    def build(self, x: str, config: VocoderConfig) -> str:
        latent, width, x = config.latent_width, config.decoder_width, self._from_steps(x)
        for index, ratio in enumerate(config.ratios):
            name = f"tok_dec.upsample.{index}"
            x = self._convnext(self._dense(Dense(f"{name}.conv", latent, latent, ratio, stride=ratio), x), name, latent)
        x = self._dense(Dense("tok_dec.dec.0.conv", latent, width, 7), x)
        for stage, rate in enumerate(config.rates, 1):
            name = f"tok_dec.dec.{stage}"
            x = self._snake(x, f"{name}.snake", width)
            x = self._dense(Dense(f"{name}.conv_t", width, width // 2, 2 * rate, stride=rate), x)
            width //= 2
            for index, dilation in enumerate((1, 3, 9)):
                x = self._residual(x, f"{name}.res.{index}", width, dilation)
        last = len(config.rates) + 1
        x = self._as_channels(self._snake(x, f"tok_dec.dec.{last}.snake", width))
        return conv(self._g, x, f"tok_dec.dec.{last + 1}.conv", width, 1, 7)


def vocoder(
    g: Graph, config: VocoderConfig, dense: DenseBuilder | None = None, instead: Callable[[], str] | None = None
) -> None:
    """`skip` leading frames pass the cheap front only, which is enough to prime its long memory.

    `dense` builds the costly layers another way, and `instead` names a value to give in the place of the samples.
    """
    codes = g.input("codes", ["frames", config.books], TensorProto.INT32)
    kept = g.slice(_front(g, codes, config), g.input("skip", [1], TensorProto.INT64), END, axis=0)
    samples = g.op("Clip", g.op("Reshape", _Tail(g, dense).build(kept, config), [-1]), -1.0, 1.0)
    g.output("samples", instead() if instead else samples, ["samples"])


def int8_vocoder(g: Graph, config: VocoderConfig, path: Path, header: str, signed: bool) -> None:
    """With the layers that the file at `path` holds in int8. `header` only keys the cached graph."""
    stored = GGUFFile(path)

    def dense(layer: Dense, x: str) -> str:
        if f"{layer.name}.weight" in stored.tensors:
            return int8.product(g, layer, x, stored, signed=signed)
        return layer.in_steps(g, x)

    vocoder(g, config, dense)
