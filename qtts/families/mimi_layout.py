"""Mimi as Kyutai's models store it: its settings, its tensors, and their names in GGUF."""

import math
from collections.abc import Iterator

from qtts.files.fields import Fields
from qtts.graphs.shapes import Mimi
from qtts.kernels.config import TransformerConfig
from qtts.weights.conversion import TensorEntry, module


def read_mimi(
    seanet: Fields, transformer: Fields, frame_samples: int, latent_width: int, *, exact_gelu: bool = False
) -> Mimi:
    seanet.text("pad_mode", among=("constant",))
    seanet.integer("n_residual_layers", most=1)
    seanet.integer("channels", most=1)
    # The graphs know one design, and the weights of another may have the same shapes.
    seanet.require({"activation": "ELU", "norm": "none", "causal": True, "true_skip": True})
    transformer.require({"gating": "none", "norm": "layer_norm", "positional_embedding": "rope", "causal": True})
    width, heads = seanet.integer("dimension", most=1 << 13), transformer.integer("num_heads", most=64)
    for key in ("d_model", "input_dimension"):
        transformer.integer(key, least=width, most=width)
    if width % (2 * heads):
        raise transformer.invalid("num_heads", "such that the head size is even")
    ratios = tuple(seanet.integers("ratios", most=64))
    if len(ratios) > 8 or frame_samples % math.prod(ratios) or frame_samples == math.prod(ratios):
        raise seanet.invalid("ratios", f"such that their product is a proper divisor of {frame_samples}")
    stack = TransformerConfig(
        layers=transformer.integer("num_layers", most=64),
        width=width,
        feed_forward=transformer.integer("dim_feedforward"),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        activation="gelu" if exact_gelu else "gelu_tanh",
        eps=1e-5,
        rope_base=transformer.number("max_period", 1e4, least=1),
        rope_adjacent=True,
        window=transformer.integer("context", most=4096),
    )
    first, residual, last = (seanet.integer(f"{kind}kernel_size", most=64) for kind in ("", "residual_", "last_"))
    filters, compress = seanet.integer("n_filters"), seanet.integer("compress")
    return Mimi(
        ratios, filters, first, residual, last, compress, stack, frame_samples // math.prod(ratios), latent_width
    )


def _transformer(source: str, target: str, stack: TransformerConfig) -> Iterator[TensorEntry]:
    width = stack.width
    for index in range(stack.layers):
        layer, block = f"{source}_transformer.transformer.layers.{index}", f"{target}.blk.{index}"
        for number, part in enumerate("qkv"):
            rows = number * width, (number + 1) * width
            yield TensorEntry(
                f"{layer}.self_attn.in_proj.weight", (3 * width, width), f"{block}.attn_{part}.weight", rows=rows
            )
        yield from module(f"{layer}.self_attn.out_proj", f"{block}.attn_output", width, width)
        yield from module(f"{layer}.linear1", f"{block}.ffn_up", stack.feed_forward, width)
        yield from module(f"{layer}.linear2", f"{block}.ffn_down", width, stack.feed_forward)
        for number, half in ((1, "attn"), (2, "ffn")):
            yield from module(f"{layer}.norm{number}", f"{block}.{half}_norm", width, bias=width)
            yield TensorEntry(f"{layer}.layer_scale_{number}.scale", (width,), f"{block}.{half}_scale")


def _conv(source: str, target: str, at: int, outputs: int, inputs: int, kernel: int) -> Iterator[TensorEntry]:
    return module(f"{source}.model.{at}.conv", f"{target}.conv.{at}", outputs, inputs, kernel, bias=outputs)


def _residual(source: str, target: str, at: int, width: int, mimi: Mimi) -> Iterator[TensorEntry]:
    inner = width // mimi.compress
    for step, shape in ((1, (inner, width, mimi.residual_kernel)), (3, (width, inner, 1))):
        yield from module(
            f"{source}.model.{at}.block.{step}.conv", f"{target}.res.{at}.blk.{step}", *shape, bias=shape[0]
        )


def encoder_entries(prefix: str, mimi: Mimi) -> Iterator[TensorEntry]:
    names, width, inner = (f"{prefix}encoder", "tok_enc"), mimi.filters, mimi.transformer.width
    yield from _conv(*names, 0, width, 1, mimi.kernel)
    for stage, ratio in enumerate(reversed(mimi.ratios)):
        yield from _residual(*names, 3 * stage + 1, width, mimi)
        yield from _conv(*names, 3 * stage + 3, 2 * width, width, 2 * ratio)
        width *= 2
    yield from _conv(*names, 3 * len(mimi.ratios) + 2, inner, width, mimi.last_kernel)
    yield from _transformer(*names, mimi.transformer)
    yield from module(
        f"{prefix}downsample.conv.conv", "tok_enc.downsample", mimi.latent_width, inner, 2 * mimi.resampling
    )


def decoder_entries(prefix: str, mimi: Mimi) -> Iterator[TensorEntry]:
    names, width, inner = (f"{prefix}decoder", "tok_dec"), mimi.filters << len(mimi.ratios), mimi.transformer.width
    yield from module(f"{prefix}upsample.convtr.convtr", "tok_dec.upsample", inner, 1, 2 * mimi.resampling)
    yield from _transformer(*names, mimi.transformer)
    yield from _conv(*names, 0, width, inner, mimi.kernel)
    for stage, ratio in enumerate(mimi.ratios):
        at, shape = 3 * stage + 2, (width, width // 2, 2 * ratio)
        yield from module(f"{prefix}decoder.model.{at}.convtr", f"tok_dec.conv.{at}", *shape, bias=width // 2)
        width //= 2
        yield from _residual(*names, at + 1, width, mimi)
    yield from _conv(*names, 3 * len(mimi.ratios) + 2, 1, width, mimi.last_kernel)
