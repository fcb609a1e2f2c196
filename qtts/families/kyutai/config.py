"""A model's settings, in the shape of the official config.json."""

import math
from dataclasses import dataclass
from typing import Any

from qtts.families.kyutai.words import NEW_WORD, PAD
from qtts.families.mimi_layout import read_mimi
from qtts.files.fields import Fields
from qtts.graphs.shapes import Codebooks, Mimi
from qtts.kernels.config import TransformerConfig
from qtts.options import FAMILY_OPTIONS

ARCHITECTURE = "kyutai-dsm-tts"
OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("cfg_alpha", "codebooks", "padding_bonus"))
_WIDEST = 1 << 13
_EPS = {"rms_norm_f32": 1e-8, "rms_norm": 1e-5}
# The official package has these in its code, and a config names a file of its own only to differ from them.
MIMI: dict[str, Any] = {
    "sample_rate": 24000,
    "channels": 1,
    "frame_rate": 12.5,
    "seanet": {"channels": 1, "dimension": 512, "n_filters": 64, "n_residual_layers": 1, "ratios": [8, 6, 5, 4]}
    | {"kernel_size": 7, "residual_kernel_size": 3, "last_kernel_size": 3, "compress": 2, "pad_mode": "constant"}
    | {"causal": True, "true_skip": True, "activation": "ELU", "norm": "none"},
    "transformer": {"d_model": 512, "input_dimension": 512, "output_dimensions": [512], "dim_feedforward": 2048}
    | {"num_heads": 8, "num_layers": 8, "context": 250, "layer_scale": 0.01, "causal": True, "conv_layout": True}
    | {"gating": "none", "norm": "layer_norm", "positional_embedding": "rope"},
    "quantizer": {"dimension": 256, "n_q": 32, "bins": 2048, "input_dimension": 512, "output_dimension": 512},
}


@dataclass(frozen=True)
class Condition:
    """A lookup table whose row is added to every input of the backbone."""

    values: tuple[str, ...]
    rows: int
    width: int


def _transformer(fields: Fields, prefix: str, feed_forward: int) -> TransformerConfig:
    width, heads = fields.integer(f"{prefix}dim", most=_WIDEST), fields.integer(f"{prefix}num_heads", most=64)
    if width % (2 * heads) or width > 256 * heads:
        raise fields.invalid(f"{prefix}num_heads", "such that the head size is even and at most 256")
    gated = 21 * width // 8 if feed_forward == 4 * width else 2 * feed_forward // 3
    is_backbone = not prefix
    return TransformerConfig(
        layers=fields.integer(f"{prefix}num_layers", most=256),
        width=width,
        feed_forward=gated,
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        activation="swiglu",
        eps=_EPS[fields.text("norm", among=tuple(_EPS))],
        rope_base=fields.number("max_period", 1e4, least=1) if is_backbone else None,
        rope_adjacent=True,
        window=fields.integer("context", most=1 << 14) if is_backbone else None,
        cross_attention=is_backbone and fields.flag("cross_attention", False),
    )


def _require_published_design(fields: Fields) -> None:
    flags = ("causal", "depformer_multi_linear", "depformer_weights_per_step", "demux_second_stream")
    layers = {"gating": "silu", "positional_embedding": "rope", "depformer_pos_emb": "none"}
    fields.require(layers | dict.fromkeys(flags, True), stated=True)
    fields.section("tts_config", {}).require({"multistream": False})
    fields.section("fuser", {}).require({"prepend": []})


def require_convertible(fields: Fields, codec: Fields) -> None:
    """Refuse the official package's other settings, where they ask for more than a `Config` can say."""
    layers = {"gating": "silu", "layer_scale": None, "kv_repeat": 1, "skip_self_attn": False}
    fields.require(layers | {f"depformer_{key}": value for key, value in layers.items()})
    fields.require({"norm_emb": False, "bias_proj": False, "depformer_norm": None, "extra_heads_num_heads": 0})
    fields.require({"lora": False, "lora_name": None, "quantize": False})
    fields.require({"existing_text_padding_id": PAD, "existing_text_end_padding_id": NEW_WORD})
    fuser = fields.section("fuser", {})
    fuser.require({"cross": ["speaker_wavs"] if fields.flag("cross_attention", False) else []}, stated=True)
    for name in fuser.texts("sum", []):
        fields.section("conditioners").section(name).section("lut").require({"tokenizer": "noop"}, stated=True)
    seanet, transformer = codec.section("seanet"), codec.section("transformer")
    seanet.require({"causal": True}, stated=True)
    seanet.require({"activation_params": {"alpha": 1}, "final_activation": None, "trim_right_ratio": 1})
    transformer.require({"causal": True, "conv_layout": True, "positional_embedding": "rope"}, stated=True)
    transformer.require({"kv_repeat": 1, "skip_self_attn": False})
    codec.section("quantizer").require({"n_q_semantic": 1})


def _conditions(fields: Fields) -> dict[str, Condition]:
    found = {}
    for name in fields.section("fuser", {}).texts("sum", []):
        if name not in ("cfg", "control"):
            raise fields.section("fuser").invalid("sum", "a list of cfg and control")
        table = fields.section("conditioners").section(name).section("lut")
        values = tuple(table.texts("possible_values"))
        if name == "control" and "ok" not in values:
            raise table.invalid("possible_values", "a list that holds ok")
        found[name] = Condition(values, table.integer("n_bins", least=len(values)) + 1, table.integer("dim"))
    return found


@dataclass(frozen=True)
class Config:
    backbone: TransformerConfig
    depformer: TransformerConfig
    schedule: tuple[int, ...]  # the depformer's set of weights for each codebook
    delays: tuple[int, ...]  # of each codebook, in steps
    audio_delay: int  # steps by which all audio follows the text
    lookahead: int  # words
    code_count: int  # also the start token of a codebook
    text_count: int  # likewise of the text
    text_logits: int
    rank: int
    conditions: dict[str, Condition]
    voice_width: int | None  # of the embeddings that it attends to; None if a voice is an audio prefix instead
    speaker_slots: int  # it attends to room for this many embeddings, however many are given
    position_scale: float  # of the sinusoids that are added to them
    signature: str
    temperature: float
    sample_rate: int
    frame_samples: int
    mimi: Mimi
    books: Codebooks  # all of Mimi's, which may be more than the model's

    @property
    def frame_rate(self) -> float:
        return self.sample_rate / self.frame_samples

    @classmethod
    def read(cls, fields: Fields, codec: Fields) -> "Config":
        _require_published_design(fields)
        sample_rate = codec.integer("sample_rate", most=384000)
        frame_rate = codec.number("frame_rate", least=1, most=1000)
        frame_samples = int(sample_rate / frame_rate)
        seanet, quantiser = codec.section("seanet"), codec.section("quantizer")
        mimi = read_mimi(
            seanet, codec.section("transformer"), frame_samples, seanet.integer("dimension"), exact_gelu=True
        )
        books = Codebooks(
            quantiser.integer("n_q", most=64), quantiser.integer("bins", most=1 << 14), quantiser.integer("dimension")
        )
        count = fields.integer("n_q", least=2, most=books.count)
        fields.integer("dep_q", least=count, most=count)
        delays = fields.integers("delays", least=0, most=64)
        if len(delays) != count + 1 or delays[0] or delays != sorted(delays):
            raise fields.invalid("delays", f"0 for the text, then {count} that do not fall")
        schedule = fields.integers("depformer_weights_per_step_schedule", list(range(count)), least=0, most=count - 1)
        if len(schedule) != count:
            raise fields.invalid("depformer_weights_per_step_schedule", f"{count} long")
        scale = fields.number("hidden_scale", least=0.5, most=8)
        tts, fuser = fields.section("tts_config"), fields.section("fuser", {})
        feed_forward = fields.integer(
            "depformer_dim_feedforward", int(scale * fields.integer("depformer_dim")), least=2, most=4 * _WIDEST
        )
        text_count = fields.integer("text_card", least=4, most=1 << 16)
        attends_to_voices = fields.flag("cross_attention", False)
        voices = fields.section("conditioners").section("speaker_wavs") if attends_to_voices else None
        position_scale = fuser.number("cross_attention_pos_emb_scale", 1)
        identity = fields.section("model_id", {})
        return cls(
            backbone=_transformer(fields, "", int(scale * fields.integer("dim"))),
            depformer=_transformer(fields, "depformer_", feed_forward),
            schedule=tuple(schedule),
            delays=tuple(delays[1:]),
            audio_delay=math.floor(tts.number("audio_delay", most=10) * frame_rate),
            lookahead=tts.integer("second_stream_ahead", most=16),
            code_count=fields.integer("card", least=books.size, most=books.size),
            text_count=text_count,
            text_logits=fields.integer("text_card_out", text_count, least=4, most=1 << 16),
            rank=fields.integer("depformer_low_rank_embeddings", most=_WIDEST),
            conditions=_conditions(fields),
            voice_width=voices.section("tensor").integer("dim", most=_WIDEST) if voices else None,
            speaker_slots=tts.integer("max_speakers", 5, most=16),
            position_scale=position_scale if fuser.flag("cross_attention_pos_emb", False) else 0.0,
            signature=f"{identity.text('sig', 'custom')}@{identity.integer('epoch', 0, least=0)}",
            temperature=fields.section("lm_gen_config", {}).number("temp", 0.6, most=100),
            sample_rate=sample_rate,
            frame_samples=frame_samples,
            mimi=mimi,
            books=books,
        )
