"""A model's settings, read from the keys of its GGUF pair."""

from dataclasses import dataclass

from qtts.files.fields import Fields

ARCHITECTURE, CODEC_ARCHITECTURE = "qwen3-tts", "qwen3-tts-tokenizer"
MODES = ("base", "custom_voice", "voice_design")
CODEC_IDS = ("pad", "bos", "eos", "think", "nothink", "think_bos", "think_eos")
TEXT_IDS = ("im_start", "im_end", "tts_pad", "tts_bos", "tts_eos")
WIDEST = 1 << 14


@dataclass(frozen=True)
class StackConfig:
    width: int
    feed_forward: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    rope_base: float
    eps: float

    @classmethod
    def read(cls, keys: Fields) -> "StackConfig":
        config = cls(
            keys.integer("embedding_length", most=WIDEST),
            keys.integer("feed_forward_length", most=2 * WIDEST),
            keys.integer("block_count", most=256),
            keys.integer("attention.head_count", most=64),
            keys.integer("attention.head_count_kv", most=64),
            keys.integer("attention.key_length", most=256),
            keys.integer("vocab_size", most=WIDEST),
            keys.number("rope.freq_base", least=1),
            keys.number("attention.layer_norm_rms_epsilon", most=1),
        )
        if config.heads % config.kv_heads:
            raise keys.invalid("attention.head_count_kv", f"a divisor of the {config.heads} heads")
        if config.head_dim % 2:
            raise keys.invalid("attention.key_length", "even")
        return config


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float

    @classmethod
    def read(cls, keys: Fields, prefix: str, penalty: float) -> "Sampling":
        temperature = keys.number(f"{prefix}temperature", 0.9, most=100) * keys.flag(f"{prefix}do_sample", True)
        return cls(
            temperature,
            keys.integer(f"{prefix}top_k", 50, least=0),
            keys.number(f"{prefix}top_p", 1.0, most=1),
            penalty,
        )


@dataclass(frozen=True)
class Speaker:
    token: int
    dialect: str


@dataclass(frozen=True)
class Config:
    mode: str
    size: str
    talker: StackConfig
    predictor: StackConfig
    groups: int  # codes in a frame
    text_vocabulary: int
    text_width: int
    codec_ids: dict[str, int]
    text_ids: dict[str, int]
    languages: dict[str, int]  # dialects too
    speakers: dict[str, Speaker]
    talker_sampling: Sampling
    predictor_sampling: Sampling
    frame_limit: int
    context: int

    @property
    def takes_instructions(self) -> bool:
        return self.mode == "voice_design" or (self.mode == "custom_voice" and self.size not in ("0b6", "0.6b"))

    @property
    def selectable_languages(self) -> list[str]:
        return sorted(name for name in self.languages if "dialect" not in name)

    @classmethod
    def read(cls, everything: Fields) -> "Config":
        keys, generation = everything.under(ARCHITECTURE), everything.under("generation")
        talker, codec = StackConfig.read(keys.under("talker")), keys.under("codec")
        text_vocabulary, last_id = keys.integer("talker.text_vocab_size"), talker.vocabulary - 1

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
            talker=talker,
            predictor=StackConfig.read(keys.under("code_pred")),
            groups=keys.integer("num_code_groups", least=2, most=64),
            text_vocabulary=text_vocabulary,
            text_width=keys.integer("talker.text_hidden_size", most=WIDEST),
            codec_ids={name: codec.integer(f"{name}_id", least=0, most=last_id) for name in CODEC_IDS},
            text_ids={name: keys.integer(f"text.{name}_id", least=0, most=text_vocabulary - 1) for name in TEXT_IDS},
            languages=languages,
            speakers={name: Speaker(speakers[name], dialect) for name, dialect in zip(speakers, dialects, strict=True)},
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
    stack: StackConfig
    window: int
    ratios: tuple[int, ...]  # of the ConvNeXt stages
    rates: tuple[int, ...]  # of the Snake stages

    @classmethod
    def read(cls, everything: Fields) -> "VocoderConfig":
        codec = everything.under(CODEC_ARCHITECTURE)
        keys = codec.under("decoder")
        stack = read_codec_stack(keys, "rms_norm_eps")
        return cls(
            codec.integer("output_sample_rate", least=1000, most=384000),
            keys.integer("num_quantizers", least=2, most=64),
            stack.vocabulary,
            keys.integer("codebook_dim_internal"),
            keys.integer("codebook_dim"),
            keys.integer("latent_dim"),
            keys.integer("decoder_dim"),
            stack,
            keys.integer("sliding_window", most=4096),
            tuple(keys.integers("upsampling_ratios", most=64)),
            tuple(keys.integers("upsample_rates", most=64)),
        )


def read_codec_stack(keys: Fields, eps_key: str) -> StackConfig:
    sizes = "hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads head_dim"
    width, feed_forward, layers, heads, kv_heads, head_dim = (keys.integer(key, most=WIDEST) for key in sizes.split())
    rest = keys.integer("codebook_size"), keys.number("rope_theta", least=1), keys.number(eps_key, most=1)
    return StackConfig(width, feed_forward, layers, heads, kv_heads, head_dim, *rest)
