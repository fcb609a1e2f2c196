"""Every tensor of a checkpoint: its name there, its shape, and its name in GGUF."""

from collections.abc import Iterator

from qtts.families.mimi_layout import decoder_entries, encoder_entries
from qtts.families.pocket.config import TIME_FREQUENCIES, TIME_INPUTS, Config
from qtts.weights.conversion import Role, TensorEntry, module


def _backbone(config: Config) -> Iterator[TensorEntry]:
    stack, latent = config.backbone, config.latent_width
    width, queries, keys = stack.width, stack.heads * stack.head_dim, stack.kv_heads * stack.head_dim
    yield from module(
        "flow_lm.conditioner.embed", "lm.text_embd", config.tokens + 1, config.text_rank or width, role="table"
    )
    if config.text_rank:
        yield from module("flow_lm.conditioner.proj", "lm.text_proj", width, config.text_rank)
    yield TensorEntry(
        "flow_lm.speaker_proj_weight", (width, config.encoder.latent_width), "tok_enc.speaker_proj.weight"
    )
    if config.has_voice_start:
        yield TensorEntry("flow_lm.bos_before_voice", (1, 1, width), "lm.voice_start")
    for source, target in (("bos_emb", "lm.latent_start"), ("emb_mean", "tok_dec.mean"), ("emb_std", "tok_dec.std")):
        yield TensorEntry(f"flow_lm.{source}", (latent,), target)
    yield from module("flow_lm.input_linear", "lm.latent_proj", width, latent)
    for index in range(stack.layers):
        layer, block = f"flow_lm.transformer.layers.{index}", f"lm.blk.{index}"
        yield from module(f"{layer}.self_attn.in_proj", f"{block}.attn_qkv", queries + 2 * keys, width, role="matrix")
        yield from module(f"{layer}.self_attn.out_proj", f"{block}.attn_output", width, queries, role="matrix")
        yield from module(f"{layer}.linear1", f"{block}.ffn_up", stack.feed_forward, width, role="matrix")
        yield from module(f"{layer}.linear2", f"{block}.ffn_down", width, stack.feed_forward, role="matrix")
        yield from module(f"{layer}.norm1", f"{block}.attn_norm", width, bias=width)
        yield from module(f"{layer}.norm2", f"{block}.ffn_norm", width, bias=width)
    yield from module("flow_lm.out_norm", "lm.output_norm", width, bias=width)
    if config.squeezed:
        yield from module("flow_lm.z_proj", "lm.squeeze", config.squeezed, width)
    yield from module("flow_lm.out_eos", "lm.end", 1, config.squeezed or width, bias=1)


def _head(config: Config) -> Iterator[TensorEntry]:
    """Its errors go straight into the sound, so it keeps at least 8 bits, and its ends stay float."""
    width, latent = config.flow_width, config.latent_width

    def linear(source: str, target: str, rows: int, columns: int, role: Role = "delicate") -> Iterator[TensorEntry]:
        return module(f"flow_lm.flow_net.{source}", f"flow.{target}", rows, columns, bias=rows, role=role)

    yield from linear("cond_embed", "condition", width, config.squeezed or config.backbone.width)
    yield from linear("input_proj", "input", width, latent, "float")
    for index in range(TIME_INPUTS[config.flow]):
        source, target = f"time_embed.{index}", f"time.{index}"
        yield TensorEntry(f"flow_lm.flow_net.{source}.freqs", (TIME_FREQUENCIES,), f"flow.{target}.frequencies")
        yield from linear(f"{source}.mlp.0", f"{target}.up", width, 2 * TIME_FREQUENCIES, "float")
        yield from linear(f"{source}.mlp.2", f"{target}.down", width, width, "float")
        yield TensorEntry(f"flow_lm.flow_net.{source}.mlp.3.alpha", (width,), f"flow.{target}.gain")
    for index in range(config.flow_blocks):
        source, target = f"res_blocks.{index}", f"res.{index}"
        yield from module(f"flow_lm.flow_net.{source}.in_ln", f"flow.{target}.norm", width, bias=width)
        yield from linear(f"{source}.mlp.0", f"{target}.up", width, width)
        yield from linear(f"{source}.mlp.2", f"{target}.down", width, width)
        yield from linear(f"{source}.adaLN_modulation.1", f"{target}.modulation", 3 * width, width)
    yield from linear("final_layer.adaLN_modulation.1", "output.modulation", 2 * width, width)
    yield from linear("final_layer.linear", "output", latent, width, "float")


def entries(config: Config) -> Iterator[TensorEntry]:
    yield from _backbone(config)
    yield from _head(config)
    yield from encoder_entries("mimi.", config.encoder)
    yield from module(
        "mimi.quantizer.output_proj", "tok_dec.latent_proj", config.decoder.transformer.width, config.latent_width, 1
    )
    yield from decoder_entries("mimi.", config.decoder)
