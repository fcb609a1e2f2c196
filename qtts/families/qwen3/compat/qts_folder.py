"""A model folder of the qts engine, seen with our tensor names and keys."""

import logging
import re
from pathlib import Path
from typing import Any

from qtts.errors import ModelError
from qtts.families.qwen3.compat.dialects import SPLIT_TALKER
from qtts.families.qwen3.config import ARCHITECTURE, CODEC_IDS, MODES
from qtts.families.qwen3.keys import (
    DIALECTS,
    FRAME_LIMIT,
    STACK_DESIGN,
    codec_id_key,
    language_and_speaker_keys,
    rope_base,
    text_id_keys,
)
from qtts.files.fields import Fields
from qtts.files.sniff import read_json
from qtts.weights.gguf_file import GGUFFile, GGUFView

log = logging.getLogger("qtts")

VOCODER_FILE = "qwen3-tts-vocoder.onnx"

# The published models' values, for what neither the GGUF nor a config.json says.
_CODEC_IDS = dict(zip(CODEC_IDS, (2148, 2149, 2150, 2154, 2155, 2156, 2157), strict=True))
_LANGUAGES = {
    "english": 2050,
    "german": 2053,
    "spanish": 2054,
    "chinese": 2055,
    "japanese": 2058,
    "french": 2061,
    "korean": 2064,
    "russian": 2069,
    "italian": 2070,
    "portuguese": 2071,
}
_PRESETS = {
    "codec_language_id": _LANGUAGES | {"sichuan_dialect": 2062, "beijing_dialect": 2074},
    "spk_id": {
        "aiden": 2861,
        "sohee": 2864,
        "ono_anna": 2873,
        "eric": 2875,
        "dylan": 2878,
        "uncle_fu": 3010,
        "ryan": 3061,
        "vivian": 3065,
        "serena": 3066,
    },
    "spk_is_dialect": DIALECTS,
}


def _parts(path: Path) -> list[GGUFFile]:
    parts = [GGUFFile(path)]
    if (split := SPLIT_TALKER.fullmatch(path.name)) is None:
        return parts
    predictor = path.with_name(f"{split['model']}-code-predictor-{split['quant']}.gguf")
    others = sorted(each for each in path.parent.iterdir() if each.name.startswith(f"{split['model']}-code-predictor-"))
    if not predictor.exists():
        predictor = next((each for each in others if each.suffix == ".gguf"), predictor)
    tokenizer = path.with_name(f"{split['model']}-tokenizer.gguf")
    parts += [GGUFFile(each) for each in (predictor, tokenizer) if each.exists()]
    for wanted, held in (
        (predictor, any("code_pred.output_norm.weight" in part.tensors for part in parts)),
        (tokenizer, any("tokenizer.ggml.tokens" in part.fields for part in parts)),
    ):
        if not held:
            raise ModelError(f"{path} is one part of a split model. Put a complete {wanted.name} beside it.")
    return parts


def _mode_in(text: str) -> str | None:
    letters = re.sub("[-_ ]", "", text.lower())
    return next((mode for mode in reversed(MODES) if mode.replace("_", "") in letters), None)


def _stated_mode(fields: Fields) -> str | None:
    if "tts_model_type" not in fields:
        return None
    return _mode_in(fields.text("tts_model_type")) or fields.text("tts_model_type", among=MODES)


def _mode_and_config(path: Path, keys: Fields) -> tuple[str, Fields]:
    """The mode, and the config.json beside the file if it is this model's."""
    beside, mode = path.with_name("config.json"), _stated_mode(keys)
    config = Fields(read_json(beside) if beside.exists() else {}, beside)
    configured = _stated_mode(config)
    if mode and configured not in (None, mode):
        log.warning("%s is for a %s model, but %s is %s, so it is not used.", beside, configured, path.name, mode)
        return mode, Fields({}, beside)
    if not (mode := mode or configured or _mode_in(path.name)):
        log.info("Taking %s for a Base model. If it is another, put its original config.json beside it.", path.name)
    return mode or "base", config


def _stack_keys(file: GGUFFile, keys: Fields, name: str, config: Fields) -> dict[str, Any]:
    """Sizes come from the tensors, since the files store few of the predictor's."""

    def shape(tensor: str) -> tuple[int, ...]:
        return file.info(f"{name}.{tensor}.weight").shape

    config.require(STACK_DESIGN)
    head_dim, eps = shape("blk.0.attn_q_norm")[-1], "attention.layer_norm_rms_epsilon"
    layers = sum(bool(re.fullmatch(rf"{name}\.blk\.\d+\.attn_q\.weight", tensor)) for tensor in file.tensors)
    values = {
        "embedding_length": shape("output_norm")[-1],
        "feed_forward_length": shape("blk.0.ffn_up")[0],
        "block_count": keys.integer("block_count" if name == "talker" else "code_predictor.layer_count", layers),
        "vocab_size": shape("codec_head" if name == "talker" else "lm_head.0")[0],
        "attention.head_count": shape("blk.0.attn_q")[0] // head_dim,
        "attention.head_count_kv": shape("blk.0.attn_k")[0] // head_dim,
        "attention.key_length": head_dim,
        "rope.freq_base": rope_base(config, keys.number("rope.freq_base", 1e6)),
        eps: config.number("rms_norm_eps", keys.number(eps, 1e-6)),
    }
    return {f"{name}.{key}": value for key, value in values.items()}


def _codec_keys(keys: Fields, talker: Fields) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, published in _CODEC_IDS.items():
        configured = talker.integer(codec_id_key(name), published, least=0)
        values[f"{name}_id"] = keys.integer(f"codec.{name}_id", configured, least=0)
    values |= language_and_speaker_keys(talker)
    return {f"codec.{key}": value for key, value in values.items()}


def open_talker(path: Path) -> GGUFFile:
    file = GGUFView(_parts(path), lambda name: name.replace("code_pred.input_proj.", "code_pred.mtp_proj."))
    keys = file.fields.under(ARCHITECTURE)
    mode, config = _mode_and_config(path, keys)
    talker = config.section("talker_config", _PRESETS if mode == "custom_voice" else {"codec_language_id": _LANGUAGES})
    size = "1b7" if "code_pred.mtp_proj.weight" in file.tensors else "0b6"  # their 1.7B Base file is named 0.6b
    size = keys.text("tts_model_size", config.text("tts_model_size", size)).lower()
    groups = 1 + sum(name.startswith("code_pred.lm_head.") for name in file.tensors)
    text_table = file.info("talker.text_embd.weight").shape
    ours = {
        "model_type": mode,
        "model_size": re.sub(r"^(\d+)\.(\d+)b$", r"\1b\2", size),
        "num_code_groups": keys.integer("num_code_groups", groups),
        "talker.text_vocab_size": text_table[0],
        "talker.text_hidden_size": text_table[-1],
        **_stack_keys(file, keys, "talker", talker),
        **_stack_keys(file, keys, "code_pred", talker.section("code_predictor_config", {})),
        **_codec_keys(keys, talker),
        **text_id_keys(config),
    }
    file.add_keys({f"{ARCHITECTURE}.{key}": value for key, value in ours.items()})
    file.add_keys({"generation.max_new_tokens": FRAME_LIMIT})
    return file
