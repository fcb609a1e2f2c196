"""Every tensor of a checkpoint: its name there, its shape, and its name in GGUF."""

import dataclasses
import re
from collections.abc import Iterator

from qtts.families.kyutai.config import Config
from qtts.families.mimi_layout import decoder_entries, encoder_entries
from qtts.kernels.config import TransformerConfig
from qtts.weights.conversion import TensorEntry, codebook, module


def _projections(source: str, target: str, width: int, sets: int, stacked: bool) -> Iterator[TensorEntry]:
    """An attention's matrices, which a file holds either set by set or with all the sets stacked."""
    for side, name, rows in (("in", "qkv", 3 * width), ("out", "output", width)):
        for index in range(sets):
            named = f"{target.format(index)}_{name}.weight"
            if stacked:
                whole = f"{source}.in_proj_weight" if side == "in" else f"{source}.out_proj.weight"
                yield TensorEntry(whole, (sets * rows, width), named, "matrix", rows=(index * rows, (index + 1) * rows))
            else:
                yield TensorEntry(f"{source}.{side}_projs.{index}.weight", (rows, width), named, "matrix")


def _gating(source: str, target: str, stack: TransformerConfig) -> Iterator[TensorEntry]:
    yield from module(f"{source}.linear_in", f"{target}.ffn_up", 2 * stack.feed_forward, stack.width, role="matrix")
    yield from module(f"{source}.linear_out", f"{target}.ffn_down", stack.width, stack.feed_forward, role="matrix")


def _norms(source: str, target: str, width: int) -> Iterator[TensorEntry]:
    for number, half in ((1, "attn"), (2, "ffn")):
        yield TensorEntry(f"{source}.norm{number}.alpha", (1, 1, width), f"{target}.{half}_norm.weight")


def _text_input(source: str, target: str, tokens: int, inner: int, width: int) -> Iterator[TensorEntry]:
    yield from module(source, f"{target}.text_embd", tokens + 1, inner, role="table")
    yield from module(f"{source}.out1", f"{target}.text_main", width, inner, role="delicate")
    yield from module(f"{source}.out2", f"{target}.text_ahead", width, inner, role="delicate")


def _backbone(config: Config, stacked: bool) -> Iterator[TensorEntry]:
    stack, width = config.backbone, config.backbone.width
    for book in range(len(config.delays)):
        yield from module(f"emb.{book}", f"lm.code_embd.{book}", config.code_count + 1, width, role="table")
    yield from _text_input("text_emb", "lm", config.text_count, width, width)
    for index in range(stack.layers):
        layer, block = f"transformer.layers.{index}", f"lm.blk.{index}"
        yield from _projections(f"{layer}.self_attn", f"{block}.attn", width, 1, stacked)
        if config.voice_width:
            both, output = _projections(f"{layer}.cross_attention", f"{block}.cross", width, 1, stacked)
            yield dataclasses.replace(both, target=f"{block}.cross_q.weight", rows=(0, width))
            yield dataclasses.replace(both, target=f"{block}.cross_kv.weight", rows=(width, 3 * width))
            yield output
            yield from module(f"{layer}.norm_cross", f"{block}.cross_norm", width, bias=width)
        yield from _gating(f"{layer}.gating", block, stack)
        yield from _norms(layer, block, width)
    yield TensorEntry("out_norm.alpha", (1, 1, width), "lm.output_norm.weight")
    yield from module("text_linear", "lm.text_head", config.text_logits, width, role="delicate")


def _depformer(config: Config, stacked: bool) -> Iterator[TensorEntry]:
    stack, width, sets = config.depformer, config.depformer.width, max(config.schedule) + 1
    yield from _text_input("depformer_text_emb", "dep", config.text_count, config.rank, width)
    yield from module("depformer_text_emb.low_rank", None, width, config.rank)
    for book in range(len(config.delays)):
        yield from module(f"linears.{book}", f"dep.head.{book}", config.code_count, width, role="matrix")
    for book in range(len(config.delays) - 1):
        yield from module(
            f"depformer_emb.{book}", f"dep.code_embd.{book}", config.code_count + 1, config.rank, role="table"
        )
        yield from module(
            f"depformer_emb.{book}.low_rank", f"dep.code_proj.{book}", width, config.rank, role="delicate"
        )
    for each in range(sets):
        yield from module(f"depformer_in.{each}", f"dep.{each}.input", width, config.backbone.width, role="matrix")
    for index in range(stack.layers):
        layer = f"depformer.layers.{index}"
        yield from _projections(f"{layer}.self_attn", f"dep.{{}}.blk.{index}.attn", width, sets, stacked)
        yield from _norms(layer, f"dep.layer.{index}", width)
        for each in range(sets):
            yield from _gating(f"{layer}.gating.{each}", f"dep.{each}.blk.{index}", stack)


def model_entries(config: Config, *, stacked: bool = True) -> Iterator[TensorEntry]:
    yield from _backbone(config, stacked)
    yield from _depformer(config, stacked)
    widths = {name: condition.width for name, condition in config.conditions.items()}
    for name, inner in (widths | ({"speaker_wavs": config.voice_width} if config.voice_width else {})).items():
        source, target = f"condition_provider.conditioners.{name}", f"condition.{name}"
        yield from module(f"{source}.output_proj", f"{target}.proj", config.backbone.width, inner)
        yield TensorEntry(f"{source}.learnt_padding", (1, 1, config.backbone.width), f"{target}.padding")
        if name in widths:
            yield from module(f"{source}.embed", f"{target}.embd", config.conditions[name].rows, inner)


def mimi_name(name: str) -> str:
    """A tensor of Mimi's file, as Pocket TTS spells it."""
    name = re.sub(r"\.(conv|convtr)\.\1\.", r".\1.", name, count=1)
    return re.sub(r"_proj(_weight|s\.0\.weight)$", "_proj.weight", name)


def mimi_entries(config: Config) -> Iterator[TensorEntry]:
    """List Mimi's tensors as `mimi_name` spells them. Only a model whose voices are prefixes keeps the encoder."""
    books, width, used = config.books, config.mimi.transformer.width, len(config.delays)
    yield from decoder_entries("", config.mimi)
    encoder = list(encoder_entries("", config.mimi))
    for side, other, first, count in (("first", "semantic", 0, 1), ("rest", "acoustic", 1, books.count - 1)):
        source = f"quantizer.rvq_{side}"
        yield from module(f"{source}.output_proj", f"tok_dec.vq_{side}.output_proj", width, books.width, 1)
        encoder += module(f"{source}.input_proj", f"tok_enc.vq_{other}.input_proj", books.width, width, 1)
        for index in range(count):
            book, is_used = f"{source}.vq.layers.{index}._codebook", first + index < used
            targets = [
                f"tok_{end}.{index}.codebook" if is_used else None for end in (f"dec.vq_{side}", f"enc.vq_{other}")
            ]
            yield from codebook(book, "embedding_sum", targets[0], books.size, books.width)
            encoder += codebook(book, "embedding_sum", targets[1], books.size, books.width)
            yield TensorEntry(f"{book}._initialized", (1,))
    yield from (dataclasses.replace(entry, target=None) if config.voice_width else entry for entry in encoder)
