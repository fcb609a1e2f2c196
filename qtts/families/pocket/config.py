"""A model's settings, in the shape of the official YAML files."""

from dataclasses import dataclass

from qtts.families.mimi_layout import read_mimi
from qtts.files.fields import Fields
from qtts.graphs.shapes import Mimi
from qtts.kernels.config import TransformerConfig
from qtts.options import FAMILY_OPTIONS

ARCHITECTURE = "pocket-tts"
OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("noise_clamp", "eos_threshold", "frames_after_eos", "flow_steps"))
TIME_INPUTS = {"lsd": 2, "flow_matching": 1, "drifting": 0, "pointwise": 0}  # by the type of flow
TIME_FREQUENCIES = 128
_WIDEST = 1 << 13


@dataclass(frozen=True)
class TextHabits:
    """How the model's training text was written."""

    replacements: dict[str, str]
    pads_short_texts: bool
    removes_semicolons: bool
    adds_full_stop: bool
    capitalises: bool

    @classmethod
    def read(cls, fields: Fields) -> "TextHabits":
        characters = fields.section("replace_characters", {})
        if not all(isinstance(old, str) and len(old) == 1 for old in characters.values):
            raise fields.invalid("replace_characters", "a mapping from single characters")
        return cls(
            {old: characters.text(old) for old in characters.values},
            fields.flag("pad_with_spaces_for_short_inputs", False),
            fields.flag("remove_semicolons", False),
            fields.flag("append_terminal_punctuation", True),
            fields.flag("capitalize_first_letter", True),
        )


def _backbone(fields: Fields) -> TransformerConfig:
    width, heads = fields.integer("d_model", most=_WIDEST), fields.integer("num_heads", most=64)
    attention, kv_heads = fields.integer("attn_dim", width, most=_WIDEST), fields.integer("num_kv_heads", heads)
    if attention % (2 * heads) or attention > 256 * heads or heads % kv_heads:
        raise fields.invalid("num_heads", "a multiple of the KV heads that gives an even head size up to 256")
    usual_feed_forward = width * fields.integer("hidden_scale", most=8)
    return TransformerConfig(
        layers=fields.integer("num_layers", most=256),
        width=width,
        feed_forward=fields.integer("dim_feedforward", usual_feed_forward, most=8 * _WIDEST),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=attention // heads,
        activation="gelu_tanh",
        eps=1e-5,
        rope_base=fields.number("max_period", least=1),
        rope_adjacent=True,
    )


@dataclass(frozen=True)
class Config:
    backbone: TransformerConfig
    tokens: int
    text_rank: int | None  # the text table's width, if it is projected up
    squeezed: int | None  # the width that the head is given, if it is not the backbone's
    has_voice_start: bool
    flow: str
    flow_width: int
    flow_blocks: int
    sample_rate: int
    frame_samples: int
    encoder: Mimi
    decoder: Mimi
    habits: TextHabits
    temperature: float
    eos_threshold: float
    frames_after_eos: int | None

    @property
    def latent_width(self) -> int:
        return self.decoder.latent_width

    @classmethod
    def read(cls, fields: Fields) -> "Config":
        model, mimi = fields.section("flow_lm"), fields.section("mimi")
        flow, table = model.section("flow"), model.section("lookup_table")
        sample_rate = mimi.integer("sample_rate", least=1000, most=384000)
        frame_samples = int(sample_rate / mimi.number("frame_rate", least=1, most=1000))
        seanet, transformer = mimi.section("seanet"), mimi.section("transformer")
        decoder_seanet = mimi.section("decoder_seanet") if "decoder_seanet" in mimi else seanet
        decoder_transformer = mimi.section("decoder_transformer") if "decoder_transformer" in mimi else transformer
        latent_width = mimi.section("quantizer").integer("dimension", most=1024)
        encoded = mimi.integer("inner_dim", seanet.integer("dimension"), most=_WIDEST)
        return cls(
            backbone=_backbone(model.section("transformer")),
            tokens=table.integer("n_bins"),
            text_rank=table.integer("rank", None, most=_WIDEST),
            squeezed=model.integer("z_dim", None, most=_WIDEST),
            has_voice_start=model.flag("insert_bos_before_voice", False),
            flow=flow.text("type", "lsd", among=tuple(TIME_INPUTS)),
            flow_width=flow.integer("dim", least=2, most=_WIDEST),
            flow_blocks=flow.integer("depth", most=64),
            sample_rate=sample_rate,
            frame_samples=frame_samples,
            encoder=read_mimi(seanet, transformer, frame_samples, encoded),
            decoder=read_mimi(decoder_seanet, decoder_transformer, frame_samples, latent_width),
            habits=TextHabits.read(fields),
            temperature=fields.number("default_temperature", 0.3, most=100),
            eos_threshold=fields.number("default_eos_threshold", -4.0, least=-1e12),
            frames_after_eos=fields.integer("model_recommended_frames_after_eos", None, least=0, most=1000),
        )
