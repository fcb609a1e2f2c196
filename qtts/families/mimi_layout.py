"""The tensors of Mimi as Kyutai's models store them, and their names in GGUF."""

from collections.abc import Iterator

from qtts.files.conversion import Entry, module
from qtts.graphs.shapes import Mimi, Stack


def _transformer(source: str, target: str, stack: Stack) -> Iterator[Entry]:
    width = stack.width
    for index in range(stack.layers):
        layer, block = f"{source}_transformer.transformer.layers.{index}", f"{target}.blk.{index}"
        for number, part in enumerate("qkv"):
            rows = number * width, (number + 1) * width
            yield Entry(
                f"{layer}.self_attn.in_proj.weight", (3 * width, width), f"{block}.attn_{part}.weight", rows=rows
            )
        yield from module(f"{layer}.self_attn.out_proj", f"{block}.attn_output", width, width)
        yield from module(f"{layer}.linear1", f"{block}.ffn_up", stack.feed_forward, width)
        yield from module(f"{layer}.linear2", f"{block}.ffn_down", width, stack.feed_forward)
        for number, half in ((1, "attn"), (2, "ffn")):
            yield from module(f"{layer}.norm{number}", f"{block}.{half}_norm", width, bias=width)
            yield Entry(f"{layer}.layer_scale_{number}.scale", (width,), f"{block}.{half}_scale")


def _conv(source: str, target: str, at: int, outputs: int, inputs: int, kernel: int) -> Iterator[Entry]:
    return module(f"{source}.model.{at}.conv", f"{target}.conv.{at}", outputs, inputs, kernel, bias=outputs)


def _residual(source: str, target: str, at: int, width: int, mimi: Mimi) -> Iterator[Entry]:
    inner = width // mimi.compress
    for step, shape in ((1, (inner, width, mimi.residual_kernel)), (3, (width, inner, 1))):
        yield from module(
            f"{source}.model.{at}.block.{step}.conv", f"{target}.res.{at}.blk.{step}", *shape, bias=shape[0]
        )


def encoder_entries(prefix: str, mimi: Mimi) -> Iterator[Entry]:
    names, width, inner = (f"{prefix}encoder", "tok_enc"), mimi.filters, mimi.stack.width
    yield from _conv(*names, 0, width, 1, mimi.kernel)
    for stage, ratio in enumerate(reversed(mimi.ratios)):
        yield from _residual(*names, 3 * stage + 1, width, mimi)
        yield from _conv(*names, 3 * stage + 3, 2 * width, width, 2 * ratio)
        width *= 2
    yield from _conv(*names, 3 * len(mimi.ratios) + 2, inner, width, mimi.last_kernel)
    yield from _transformer(*names, mimi.stack)
    yield from module(
        f"{prefix}downsample.conv.conv", "tok_enc.downsample", mimi.latent_width, inner, 2 * mimi.resampling
    )


def decoder_entries(prefix: str, mimi: Mimi) -> Iterator[Entry]:
    names, width, inner = (f"{prefix}decoder", "tok_dec"), mimi.filters << len(mimi.ratios), mimi.stack.width
    yield from module(f"{prefix}upsample.convtr.convtr", "tok_dec.upsample", inner, 1, 2 * mimi.resampling)
    yield from _transformer(*names, mimi.stack)
    yield from _conv(*names, 0, width, inner, mimi.kernel)
    for stage, ratio in enumerate(mimi.ratios):
        at, shape = 3 * stage + 2, (width, width // 2, 2 * ratio)
        yield from module(f"{prefix}decoder.model.{at}.convtr", f"tok_dec.conv.{at}", *shape, bias=width // 2)
        width //= 2
        yield from _residual(*names, at + 1, width, mimi)
    yield from _conv(*names, 3 * len(mimi.ratios) + 2, 1, width, mimi.last_kernel)
