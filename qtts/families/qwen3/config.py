"""A model's settings, read from the keys of its GGUF pair."""

import math
import re
from dataclasses import dataclass

from qtts.files.fields import Fields
from qtts.kernels.config import TransformerConfig
from qtts.options import FAMILY_OPTIONS

ARCHITECTURE, CODEC_ARCHITECTURE = "qwen3-tts", "qwen3-tts-tokenizer"
OPTIONS = tuple(FAMILY_OPTIONS[name] for name in ("predictor_temperature", "predictor_top_k", "predictor_top_p"))
MODES = ("base", "custom_voice", "voice_design")
CODEC_IDS = ("pad", "bos", "eos", "think", "nothink", "think_bos", "think_eos")
TEXT_IDS = ("im_start", "im_end", "tts_pad", "tts_bos", "tts_eos")
WIDEST = 1 << 14


def _read_language_model(keys: Fields) -> TransformerConfig:
    config = TransformerConfig(
        layers=keys.integer("block_count", most=256),
        width=keys.integer("embedding_length", most=WIDEST),
        feed_forward=keys.integer("feed_forward_length", most=2 * WIDEST),
        heads=keys.integer("attention.head_count", most=64),
        kv_heads=keys.integer("attention.head_count_kv", most=64),
        head_dim=keys.integer("attention.key_length", most=256),
        activation="swiglu",
        eps=keys.number("attention.layer_norm_rms_epsilon", most=1),
        rope_base=keys.number("rope.freq_base", least=1),
        qk_norm=True,
    )
    if config.heads % config.kv_heads:
        raise keys.invalid("attention.head_count_kv", f"a divisor of the {config.heads} heads")
    if config.head_dim % 2:
        raise keys.invalid("attention.key_length", "even")
    return config


def read_codec_transformer(keys: Fields, *, is_decoder: bool) -> TransformerConfig:
    """The official package ignores the encoder's attention window on a CPU, so it has none here."""
    return TransformerConfig(
        layers=keys.integer("num_hidden_layers", most=WIDEST),
        width=keys.integer("hidden_size", most=WIDEST),
        feed_forward=keys.integer("intermediate_size", most=WIDEST),
        heads=keys.integer("num_attention_heads", most=WIDEST),
        kv_heads=keys.integer("num_key_value_heads", most=WIDEST),
        head_dim=keys.integer("head_dim", most=WIDEST),
        activation="swiglu" if is_decoder else "gelu",
        eps=keys.number("rms_norm_eps" if is_decoder else "norm_eps", most=1),
        rope_base=keys.number("rope_theta", least=1),
        window=keys.integer("sliding_window", most=4096) if is_decoder else None,
    )


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float

    @classmethod
    def read(cls, keys: Fields, prefix: str, penalty: float) -> "Sampling":
        temperature = keys.number(f"{prefix}temperature", 0.9, most=100)
        if not keys.flag(f"{prefix}do_sample", True):
            temperature = 0.0
        top_k, top_p = keys.integer(f"{prefix}top_k", 50, least=0), keys.number(f"{prefix}top_p", 1.0, most=1)
        return cls(temperature, top_k, top_p, penalty)


@dataclass(frozen=True)
class Preset:
    token: int
    dialect: str


@dataclass(frozen=True)
class Config:
    mode: str
    size: str
    talker: TransformerConfig
    predictor: TransformerConfig
    codebooks: int  # codes in a frame
    codebook_size: int
    talker_vocabulary: int  # the first codebook, then special ids
    text_vocabulary: int
    text_width: int
    text_feed_forward: int  # between the two layers that project the text
    codec_ids: dict[str, int]
    text_ids: dict[str, int]
    languages: dict[str, int]  # dialects too
    speakers: dict[str, Preset]
    talker_sampling: Sampling
    predictor_sampling: Sampling
    frame_limit: int
    context: int

    @property
    def size_label(self) -> str:
        """`0b6` is 0.6b."""
        return re.sub(r"^(\d+)b(\d+)$", r"\1.\2b", self.size)

    @property
    def takes_instructions(self) -> bool:
        return self.mode == "voice_design" or (self.mode == "custom_voice" and self.size not in ("0b6", "0.6b"))

    @property
    def selectable_languages(self) -> list[str]:
        return sorted(name for name in self.languages if "dialect" not in name)

    @classmethod
    def read(cls, everything: Fields) -> "Config":
        keys, generation = everything.under(ARCHITECTURE), everything.under("generation")
        codec, talker_vocabulary = keys.under("codec"), keys.integer("talker.vocab_size", most=WIDEST)
        text_vocabulary, last_id = keys.integer("talker.text_vocab_size"), talker_vocabulary - 1
        text_width = keys.integer("talker.text_hidden_size", most=WIDEST)

        def named_ids(kind: str) -> dict[str, int]:
            names, ids = codec.texts(f"{kind}_names", []), codec.integers(f"{kind}_ids", [], least=0, most=last_id)
            if len(names) != len(ids):
                raise codec.invalid(f"{kind}_ids", "one id for each name")
            return {name.lower(): token for name, token in zip(names, ids, strict=True)}

        languages, speakers = named_ids("language"), named_ids("speaker")
        dialects = [dialect.lower() for dialect in codec.texts("speaker_dialects", [""] * len(speakers))]
        if len(dialects) != len(speakers) or not set(dialects) <= {"", *languages}:
            raise codec.invalid("speaker_dialects", "a known language, or nothing, for each speaker")
        return cls(
            mode=keys.text("model_type", among=MODES),
            size=keys.text("model_size", ""),
            talker=_read_language_model(keys.under("talker")),
            predictor=_read_language_model(keys.under("code_pred")),
            codebooks=keys.integer("num_code_groups", least=2, most=64),
            codebook_size=keys.integer("code_pred.vocab_size", most=WIDEST),
            talker_vocabulary=talker_vocabulary,
            text_vocabulary=text_vocabulary,
            text_width=text_width,
            text_feed_forward=keys.integer("talker.text_feed_forward_length", text_width, most=2 * WIDEST),
            codec_ids={name: codec.integer(f"{name}_id", least=0, most=last_id) for name in CODEC_IDS},
            text_ids={name: keys.integer(f"text.{name}_id", least=0, most=text_vocabulary - 1) for name in TEXT_IDS},
            languages=languages,
            speakers={name: Preset(speakers[name], dialect) for name, dialect in zip(speakers, dialects, strict=True)},
            talker_sampling=Sampling.read(generation, "", generation.number("repetition_penalty", 1.05, least=0.01)),
            predictor_sampling=Sampling.read(generation, "subtalker_", 1.0),
            frame_limit=generation.integer("max_new_tokens", 2048),
            context=keys.integer("talker.context_length", 32768),
        )


@dataclass(frozen=True)
class VocoderConfig:
    sample_rate: int
    books: int
    book_size: int
    book_width: int
    quantised_width: int
    latent_width: int
    decoder_width: int
    transformer: TransformerConfig
    ratios: tuple[int, ...]  # of the ConvNeXt stages
    rates: tuple[int, ...]  # of the Snake stages

    @property
    def frame_samples(self) -> int:
        return math.prod(self.ratios + self.rates)

    @classmethod
    def read(cls, everything: Fields) -> "VocoderConfig":
        codec = everything.under(CODEC_ARCHITECTURE)
        keys = codec.under("decoder")
        return cls(
            sample_rate=codec.integer("output_sample_rate", least=1000, most=384000),
            books=keys.integer("num_quantizers", least=2, most=64),
            book_size=keys.integer("codebook_size"),
            book_width=keys.integer("codebook_dim_internal"),
            quantised_width=keys.integer("codebook_dim"),
            latent_width=keys.integer("latent_dim"),
            decoder_width=keys.integer("decoder_dim"),
            transformer=read_codec_transformer(keys, is_decoder=True),
            ratios=tuple(keys.integers("upsampling_ratios", most=64)),
            rates=tuple(keys.integers("upsample_rates", most=64)),
        )
