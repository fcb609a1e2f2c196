"""From a checkpoint's JSON files to the keys of qwentts.cpp's GGUF pair."""

import math
from typing import Any

from qtts.families.qwen3.config import ARCHITECTURE, CODEC_ARCHITECTURE, CODEC_IDS, MODES, TEXT_IDS
from qtts.files.fields import Fields

# What the official classes assume where a config is silent. The published configs differ from these.
_STACK = {"hidden_size": 1024, "num_attention_heads": 16, "rms_norm_eps": 1e-6}
_TALKER = _STACK | {"vocab_size": 3072, "intermediate_size": 2048, "num_hidden_layers": 20, "num_key_value_heads": 2}
_PREDICTOR = _STACK | {"vocab_size": 2048, "intermediate_size": 3072, "num_hidden_layers": 5, "num_key_value_heads": 8}
_TEXT_IDS = dict(zip(TEXT_IDS, (151644, 151645, 151671, 151672, 151673), strict=True))
_DECODER = {
    "latent_dim": 1024,
    "codebook_size": 2048,
    "decoder_dim": 1536,
    "hidden_size": 1024,
    "intermediate_size": 3072,
    "num_attention_heads": 16,
    "num_key_value_heads": 16,
    "num_hidden_layers": 8,
    "num_quantizers": 16,
    "num_semantic_quantizers": 1,
    "sliding_window": 72,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
    "layer_scale_initial_scale": 0.01,
    "upsample_rates": [8, 5, 4, 3],
    "upsampling_ratios": [2, 2],
}
_ENCODER = {
    "num_filters": 64,
    "kernel_size": 7,
    "last_kernel_size": 3,
    "residual_kernel_size": 3,
    "num_residual_layers": 1,
    "dilation_growth_rate": 2,
    "compress": 2,
    "hidden_size": 512,
    "intermediate_size": 2048,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "num_hidden_layers": 8,
    "codebook_dim": 256,
    "codebook_size": 2048,
    "num_quantizers": 32,
    "num_semantic_quantizers": 1,
    "norm_eps": 1e-5,
    "rope_theta": 1e4,
    "layer_scale_initial_scale": 0.01,
    "upsampling_ratios": [8, 6, 5, 4],
}
_CODEC = {
    "input_sample_rate": 24000,
    "output_sample_rate": 24000,
    "decode_upsample_rate": 1920,
    "encode_downsample_rate": 1920,
    "encoder_valid_num_quantizers": 16,
}
SPEAKER_ENCODER = {
    "mel_dim": 128,
    "enc_dim": 1024,
    "enc_channels": [512, 512, 512, 512, 1536],
    "enc_kernel_sizes": [5, 3, 3, 3, 1],
    "enc_dilations": [1, 2, 3, 4, 1],
    "enc_attention_channels": 128,
    "enc_res2net_scale": 8,
    "enc_se_channels": 128,
    "sample_rate": 24000,
}
# The published models' values, for other engines' files, which leave them out.
FRAME_LIMIT, DIALECTS = 8192, {"eric": "sichuan_dialect", "dylan": "beijing_dialect"}
# What the kernels and graphs take for granted. Each is also the official default.
_LAYER_DESIGN = {"hidden_act": "silu", "attention_bias": False, "partial_rotary_factor": 1}
STACK_DESIGN = _LAYER_DESIGN | {"use_sliding_window": False}
_ENCODER_DESIGN = _LAYER_DESIGN | {
    "hidden_act": "gelu",
    "use_causal_conv": True,
    "use_conv_shortcut": False,
    "pad_mode": "constant",
    "audio_channels": 1,
    "num_semantic_quantizers": 1,
}
_ROPE_DESIGN = {
    "rope_type": "default",
    "type": "default",
    "partial_rotary_factor": 1,
    "full_attention": None,  # these two would hold settings for one kind of layer
    "sliding_attention": None,
}


def _rope(config: Fields) -> Fields:
    """The rotation's settings, which transformers 4 saves under one name and transformers 5 under another."""
    old, new = config.section("rope_scaling", {}), config.section("rope_parameters", {})
    for section in (old, new):
        section.require(_ROPE_DESIGN)
    return new if new.values else old


def rope_base(config: Fields, default: float | None = None) -> float:
    rope = _rope(config)
    holder = rope if "rope_theta" in rope else config
    return holder.number("rope_theta") if default is None else holder.number("rope_theta", default)


def _prefixed(prefix: str, keys: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{key}": value for key, value in keys.items() if value != []}


def _like(config: Fields, defaults: dict[str, Any]) -> dict[str, Any]:
    """Each of these keys, with the type of its default. A null is no default: for a window, it means none."""
    readers: dict[type, Any] = {int: config.integer, float: config.number, list: config.integers}
    return {key: readers[type(usual)](key) if key in config.values else usual for key, usual in defaults.items()}


def _head_dim(config: Fields, default: int | None = None) -> int:
    return config.integer("head_dim", default or config.integer("hidden_size") // config.integer("num_attention_heads"))


def _stack_keys(config: Fields, head_dim: int | None) -> dict[str, Any]:
    config.require(STACK_DESIGN)
    return {
        "embedding_length": config.integer("hidden_size"),
        "feed_forward_length": config.integer("intermediate_size"),
        "block_count": config.integer("num_hidden_layers"),
        "vocab_size": config.integer("vocab_size"),
        "context_length": config.integer("max_position_embeddings", 32768),
        "rope.freq_base": rope_base(config),  # no published model has the official default
        "attention.head_count": config.integer("num_attention_heads"),
        "attention.head_count_kv": config.integer("num_key_value_heads"),
        "attention.key_length": _head_dim(config, head_dim),
        "attention.layer_norm_rms_epsilon": config.number("rms_norm_eps"),
    }


def codec_id_key(name: str) -> str:
    """Say what a checkpoint's config calls this one of `CODEC_IDS`."""
    return "codec_eos_token_id" if name == "eos" else f"codec_{name}_id"


def language_and_speaker_keys(talker: Fields) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for kind, key in (("language", "codec_language_id"), ("speaker", "spk_id")):
        ids = talker.section(key, {})
        keys[f"{kind}_names"] = list(ids.values)
        keys[f"{kind}_ids"] = [ids.integer(name, least=0) for name in ids.values]
    dialects = [talker.section("spk_is_dialect", {}).values.get(name) for name in keys["speaker_names"]]
    return keys | {"speaker_dialects": [dialect if isinstance(dialect, str) else "" for dialect in dialects]}


def text_id_keys(config: Fields) -> dict[str, int]:
    return {f"text.{name}_id": config.integer(f"{name}_token_id", token, least=0) for name, token in _TEXT_IDS.items()}


def tokenizer_keys(tokens: list[str], kinds: list[int], merges: list[str]) -> dict[str, Any]:
    eos = tokens.index("<|endoftext|>") if "<|endoftext|>" in tokens else len(tokens) - 1
    keys = {"model": "gpt2", "tokens": tokens, "token_type": kinds, "merges": merges, "eos_token_id": eos}
    return _prefixed("tokenizer.ggml", keys)


def _generation_keys(generation: Fields) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "do_sample": generation.flag("do_sample", True),
        "subtalker_do_sample": generation.flag("subtalker_dosample", True),
        "repetition_penalty": generation.number("repetition_penalty", 1.05),
        "max_new_tokens": generation.integer("max_new_tokens", 2048),
    }
    for stage in ("", "subtalker_"):
        keys[f"{stage}temperature"] = generation.number(f"{stage}temperature", 0.9)
        keys[f"{stage}top_k"] = generation.integer(f"{stage}top_k", 50, least=0)
        keys[f"{stage}top_p"] = generation.number(f"{stage}top_p", 1.0)
    return _prefixed("generation", keys)


def talker_keys(config: Fields, generation: Fields, has_speaker_encoder: bool) -> dict[str, Any]:
    talker = config.section("talker_config", _TALKER)
    rope = _rope(talker)
    size, mode = config.text("tts_model_size", "custom"), config.text("tts_model_type", among=MODES)
    keys = {
        "tokenizer_type": config.text(
            "tokenizer_type", "qwen3_tts_tokenizer_12hz", among=("qwen3_tts_tokenizer_12hz",)
        ),
        "model_size": size,
        "model_type": mode,
        "num_code_groups": talker.integer("num_code_groups", 32),
        **_prefixed("talker", _stack_keys(talker, None)),
        "talker.text_vocab_size": talker.integer("text_vocab_size"),
        "talker.text_hidden_size": talker.integer("text_hidden_size", 2048),
        "talker.position_id_per_seconds": talker.integer("position_id_per_seconds", 13),
        "talker.rope.mrope_section": rope.integers("mrope_section", [], least=0),
        "talker.mrope_interleaved": rope.flag("interleaved", False),
        **_prefixed("code_pred", _stack_keys(talker.section("code_predictor_config", _PREDICTOR), 128)),
        **{f"codec.{name}_id": talker.integer(codec_id_key(name), least=0) for name in CODEC_IDS},
        **_prefixed("codec", language_and_speaker_keys(talker)),
        **text_id_keys(config),
    }
    if has_speaker_encoder:
        settings = config.section("speaker_encoder_config", {})
        settings.require({"sample_rate": SPEAKER_ENCODER["sample_rate"]})
        encoder = _like(settings, SPEAKER_ENCODER)
        keys |= {"spk_enc.embedding_length": encoder.pop("enc_dim"), **_prefixed("spk_enc", encoder)}
    name = {"general.name": f"Qwen3-TTS-12Hz-{size}-{mode}"}
    return name | _prefixed(ARCHITECTURE, keys) | _generation_keys(generation)


def codec_keys(config: Fields) -> dict[str, Any]:
    decoder, encoder = config.section("decoder_config", _DECODER), config.section("encoder_config", _ENCODER)
    decoder.require(_LAYER_DESIGN)
    encoder.require(_ENCODER_DESIGN)
    frame = math.prod(decoder.integers("upsample_rates", most=64) + decoder.integers("upsampling_ratios", most=64))
    config.require({"input_sample_rate": _CODEC["input_sample_rate"], "decode_upsample_rate": frame})
    width, inner = decoder.integer("codebook_dim"), encoder.integer("vector_quantization_hidden_dimension", 256)
    decoder_extras = {
        "codebook_dim": width,
        "vector_quantization_hidden_dim": width,
        "codebook_dim_internal": width // 2,
        "head_dim": _head_dim(decoder),
        "rope_theta": rope_base(decoder),
    }
    keys = {
        **_like(config, _CODEC),
        **_prefixed("decoder", _like(decoder, _DECODER) | decoder_extras),
        **_prefixed("encoder", _like(encoder, _ENCODER) | {"rope_theta": rope_base(encoder)}),
        **_prefixed("encoder", {"vector_quantization_hidden_dim": inner, "head_dim": _head_dim(encoder)}),
    }
    return {"general.name": "Qwen3-TTS-Tokenizer-12Hz"} | _prefixed(CODEC_ARCHITECTURE, keys)
