"""The vocoder as a streaming graph: codes [frames, books] in, samples out."""

from onnx import TensorProto

from qtts.families.qwen3.config import VocoderConfig
from qtts.families.qwen3.encoders import graph_stack
from qtts.graphs import layers
from qtts.graphs.builder import END, Graph
from qtts.graphs.layers import conv, linear, snake, to_channels, to_steps, transposed_conv


def _front(g: Graph, codes: str, config: VocoderConfig) -> str:
    latent, width = config.latent_width, config.stack.width
    sizes = config.books, config.book_size, config.book_width, config.quantised_width
    x = to_channels(g, layers.look_up_codes(g, codes, "tok_dec", *sizes))
    x = to_steps(g, conv(g, x, "tok_dec.pre_conv", config.quantised_width, latent, 3))
    x = linear(g, x, "tok_dec.pre_tfm.input_proj", latent, width, bias=True)
    x = layers.transformer(g, x, "tok_dec.pre_tfm", graph_stack(config.stack, config.window, "swiglu"))
    x = layers.rms_norm(g, x, "tok_dec.pre_tfm.norm", width, config.stack.eps)
    return linear(g, x, "tok_dec.pre_tfm.output_proj", width, latent, bias=True)


def _convnext(g: Graph, x: str, name: str, width: int) -> str:
    y = to_steps(g, conv(g, x, f"{name}.dwconv", width, width, 7, groups=width))
    y = linear(g, layers.layer_norm(g, y, f"{name}.norm", width, 1e-6), f"{name}.pwconv1", width, 4 * width, bias=True)
    y = linear(g, g.op("Gelu", y), f"{name}.pwconv2", 4 * width, width, bias=True)
    return g.op("Add", x, to_channels(g, g.op("Mul", y, g.weight(f"{name}.gamma", width))))


def _tail(g: Graph, x: str, config: VocoderConfig) -> str:
    latent, width = config.latent_width, config.decoder_width
    for index, ratio in enumerate(config.ratios):
        name = f"tok_dec.upsample.{index}"
        x = _convnext(g, transposed_conv(g, x, f"{name}.conv", latent, latent, ratio, ratio), name, latent)
    x = conv(g, x, "tok_dec.dec.0.conv", latent, width, 7)
    for stage, rate in enumerate(config.rates, 1):
        name = f"tok_dec.dec.{stage}"
        x = transposed_conv(g, snake(g, x, f"{name}.snake", width), f"{name}.conv_t", width, width // 2, 2 * rate, rate)
        width //= 2
        for index, dilation in enumerate((1, 3, 9)):
            unit = f"{name}.res.{index}"
            y = conv(g, snake(g, x, f"{unit}.act1", width), f"{unit}.conv1", width, width, 7, dilation)
            x = g.op("Add", x, conv(g, snake(g, y, f"{unit}.act2", width), f"{unit}.conv2", width, width, 1))
    last = len(config.rates) + 1
    return conv(g, snake(g, x, f"tok_dec.dec.{last}.snake", width), f"tok_dec.dec.{last + 1}.conv", width, 1, 7)


def vocoder(g: Graph, config: VocoderConfig) -> None:
    """`skip` leading frames pass the cheap front only, which is enough to prime its long memory."""
    codes = g.input("codes", ["frames", config.books], TensorProto.INT32)
    kept = g.slice(_front(g, codes, config), g.input("skip", [1], TensorProto.INT64), END, axis=0)
    samples = g.op("Reshape", _tail(g, to_channels(g, kept), config), [-1])
    g.output("samples", g.op("Clip", samples, -1.0, 1.0), ["samples"])
