"""The settings of the published Qwen3-TTS checkpoints, and shrunk ones that keep their proportions."""

from typing import Any

from qtts.tools.generated.qwen3_vocabulary import SPECIAL

Json = dict[str, Any]

_MODES = {"Base": "base", "CustomVoice": "custom_voice", "VoiceDesign": "voice_design"}
_LANGUAGES = {"chinese": 2055, "english": 2050, "german": 2053, "italian": 2070, "portuguese": 2071}
_LANGUAGES |= {"spanish": 2054, "japanese": 2058, "korean": 2064, "french": 2061, "russian": 2069}
_DIALECTS = {"beijing_dialect": 2074, "sichuan_dialect": 2062}
_SPEAKERS = {"serena": 3066, "vivian": 3065, "uncle_fu": 3010, "ryan": 3061, "aiden": 2861}
_SPEAKERS |= {"ono_anna": 2873, "sohee": 2864, "eric": 2875, "dylan": 2878}
_SPEAKER_DIALECTS = {"eric": "sichuan_dialect", "dylan": "beijing_dialect"}
END_OF_SPEECH = 2150
_CODEC_IDS = {"pad": 2148, "bos": 2149, "eos_token": END_OF_SPEECH}
_CODEC_IDS |= {"think": 2154, "nothink": 2155, "think_bos": 2156, "think_eos": 2157}
_TINY_SPEAKER_ENCODER = {"enc_channels": [32, 32, 32, 32, 96], "enc_attention_channels": 16, "enc_se_channels": 16}

GENERATION = {
    "do_sample": True,
    "subtalker_dosample": True,
    "repetition_penalty": 1.05,
    "max_new_tokens": 8192,
    **{
        stage + key: value
        for stage in ("", "subtalker_")
        for key, value in {"temperature": 0.9, "top_k": 50, "top_p": 1.0}.items()
    },
}
PREPROCESSOR = {"padding_side": "left", "processor_class": "Qwen3TTSProcessor", "return_attention_mask": True}
CODEC_PREPROCESSOR = {
    "feature_extractor_type": "EncodecFeatureExtractor",
    "feature_size": 1,
    "padding_side": "right",
    "padding_value": 0.0,
    "return_attention_mask": True,
    "sampling_rate": 24000,
}


def _stack(width: int, feed_forward: int, layers: int, heads: int, kv_heads: int, head_dim: int) -> Json:
    return {
        "hidden_size": width,
        "intermediate_size": feed_forward,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": head_dim,
    }


def model_config(variant: str, tiny: bool, ordinary_tokens: int) -> Json:
    size, kind = variant.split("-")
    narrow, heads = (64, (4, 2, 32)) if tiny else (1024, (16, 8, 128))
    width = narrow if size == "0.6B" else 2 * narrow
    common = {"num_code_groups": 16, "rope_theta": 1000000, "rms_norm_eps": 1e-6}
    speakers = _SPEAKERS if kind == "CustomVoice" else {}
    sections = [6, 5, 5] if tiny else [24, 20, 20]
    predictor = _stack(narrow, 3 * narrow, 2 if tiny else 5, *heads)
    talker = {
        **_stack(width, 3 * width, 3 if tiny else 28, *heads),
        **common,
        "vocab_size": 3072,
        "text_hidden_size": 2 * narrow,
        "text_vocab_size": ordinary_tokens + 293,
        "rope_scaling": {"interleaved": True, "mrope_section": sections, "rope_type": "default", "type": "default"},
        "code_predictor_config": predictor | common | {"vocab_size": 2048, "max_position_embeddings": 65536},
        **{f"codec_{name}_id": token for name, token in _CODEC_IDS.items()},
        "codec_language_id": _LANGUAGES | (_DIALECTS if speakers else {}),
        "spk_id": speakers,
        "spk_is_dialect": {name: _SPEAKER_DIALECTS.get(name, False) for name in speakers},
    }
    config = {
        "architectures": ["Qwen3TTSForConditionalGeneration"],
        "model_type": "qwen3_tts",
        "tokenizer_type": "qwen3_tts_tokenizer_12hz",
        "tts_model_size": size.removesuffix("B").replace(".", "b"),
        "tts_model_type": _MODES[kind],
        **{f"{name}_token_id": ordinary_tokens + offset for name, offset in SPECIAL.items()},
        "talker_config": talker,
        "transformers_version": "4.57.3",
    }
    if kind == "Base":
        encoder = {"enc_dim": width, "sample_rate": 24000}
        config["speaker_encoder_config"] = encoder | (_TINY_SPEAKER_ENCODER if tiny else {})
    return config


def codec_config(tiny: bool) -> Json:
    width = 32 if tiny else 512
    decoder = {
        **(_stack(32, 64, 2, 4, 4, 16) if tiny else _stack(512, 1024, 8, 16, 16, 64)),
        "codebook_dim": width,
        "latent_dim": 2 * width,
        "decoder_dim": 64 if tiny else 1536,
        "sliding_window": 72,
    }
    encoder = {
        **(_stack(32, 64, 2, 2, 2, 16) if tiny else _stack(512, 2048, 8, 8, 8, 64)),
        "codebook_dim": width // 2,
        "vector_quantization_hidden_dimension": width // 2,
        "num_filters": 4 if tiny else 64,
        "num_quantizers": 18 if tiny else 32,
        "upsample_groups": width,
        "sliding_window": 250,
        "use_cache": False,
    }
    return {
        "architectures": ["Qwen3TTSTokenizerV2Model"],
        "model_type": "qwen3_tts_tokenizer_12hz",
        "decoder_config": decoder,
        "encoder_config": encoder,
    }
