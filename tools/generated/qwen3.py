"""Seeded Qwen3-TTS checkpoints, laid out as on the hub."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtts.errors import OptionError
from qtts.families.qwen3.keys import codec_keys, talker_keys
from qtts.families.qwen3.layout import codec_entries, talker_entries
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.files.sniff import read_json, read_small
from qtts.tools.generated import qwen3_configs as configs
from qtts.tools.generated.qwen3_vocabulary import FULL_SIZE, TINY_SIZE, tokenizer_config, write_vocabulary
from qtts.tools.generated.tensors import Noise, Scales, TensorFile
from qtts.weights.conversion import TensorEntry

NAMES = {
    "qwen3-0.6b": "0.6B-CustomVoice",
    "qwen3-0.6b-base": "0.6B-Base",
    "qwen3-1.7b": "1.7B-CustomVoice",
    "qwen3-1.7b-base": "1.7B-Base",
    "qwen3-1.7b-design": "1.7B-VoiceDesign",
}
VARIANTS = tuple(NAMES.values())

# By name: the spread and the mean. The official initial values are mostly 0 or 1, which would hide mistakes.
_LEVELS = {
    r"\.bias$": (0.05, 0.0),
    r"norm\.weight$": (0.15, 1.0),
    r"\.(scale|gamma)$": (0.1, 0.5),
    r"\.(alpha|beta)$": (0.3, 0.0),
    r"\.cluster_usage$": (0.4, 2.0),
    r"\.initialized$": (0.0, 1.0),
    r"_sum$|text_embedding": (1.0, 0.0),
    r"predictor.*codec_embedding": (0.2, 0.0),
    r"codec_embedding": (0.5, 0.0),
}
# The rest are matrices and kernels, which keep the size of their input unless they are named here.
_GAINS = {r"codec_head|lm_head": 3.0, r"decoder\..*\.conv2\.": 0.3, r"decoder\.decoder\.6\.": 0.05}


def _noise(entry: TensorEntry, end_gain: float) -> Noise:
    name, inputs = entry.source, None
    if re.match(r"decoder\.(upsample\.\d\.0|decoder\.\d\.block\.1)\.conv", name):  # transposed
        inputs = entry.shape[0] * (1 if "upsample" in name else 2)
    noise = Scales(_LEVELS, _GAINS).noise(name, entry.shape, inputs)
    return replace(noise, row_gains={configs.END_OF_SPEECH: end_gain}) if "codec_head" in name else noise


def _noises(entries: Iterable[TensorEntry], end_gain: float = 1) -> dict[str, Noise]:
    return {entry.source: _noise(entry, end_gain) for entry in entries}


def talker_file(config: configs.Json, endless: bool = True) -> TensorFile:
    path, is_base = Path("config.json"), config["tts_model_type"] == "base"
    keys = talker_keys(Fields(config, path), Fields(configs.GENERATION, path), is_base)
    # A logit of 0 lies below half of the codes, and so never within the top k.
    tensors = _noises(talker_entries(Fields(keys, path)), end_gain=0 if endless else 3)
    return TensorFile(tensors, "BF16", None if is_base else {"format": "pt"})


def codec_file(config: configs.Json) -> TensorFile:
    path = Path("speech_tokenizer/config.json")
    return TensorFile(_noises(codec_entries(Fields(codec_keys(Fields(config, path)), path))), "F32")


def write_checkpoint(
    folder: Path,
    variant: str = "0.6B-CustomVoice",
    *,
    tiny_talker: bool = True,
    tiny_codec: bool = True,
    endless: bool = True,
    vocabulary: Path | None = None,
    talker_changes: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> None:
    """Write a checkpoint with random weights.

    An `endless` one does not draw the end of speech; another does so at random. `vocabulary` is a folder with a
    vocab.json and a merges.txt to use instead of generated ones. `talker_changes` go into the talker's config.
    """
    if variant not in VARIANTS:
        raise OptionError(f"There is no variant {variant!r}. Use one of: {', '.join(VARIANTS)}.")
    atomic.make_folder(folder / "speech_tokenizer")
    if vocabulary is None:
        tokens = TINY_SIZE if tiny_talker else FULL_SIZE
        write_vocabulary(folder, tokens)
    else:
        tokens = len(read_json(vocabulary / "vocab.json"))
        for name in ("vocab.json", "merges.txt"):
            atomic.write_bytes(folder / name, read_small(vocabulary / name, "a vocabulary"))
    config, codec = configs.model_config(variant, tiny_talker, tokens), configs.codec_config(tiny_codec)
    config["talker_config"] |= talker_changes or {}
    talker_file(config, endless).write(folder / "model.safetensors", seed)
    codec_file(codec).write(folder / "speech_tokenizer" / "model.safetensors", seed)
    for name, values in {
        "speech_tokenizer/config.json": codec,
        "speech_tokenizer/preprocessor_config.json": configs.CODEC_PREPROCESSOR,
        "preprocessor_config.json": configs.PREPROCESSOR,
        "generation_config.json": configs.GENERATION,
        "tokenizer_config.json": tokenizer_config(tokens),
        "config.json": config,
    }.items():
        atomic.write_bytes(folder / name, json.dumps(values, indent=2).encode())


def write_stand_in(name: str, folder: Path) -> None:
    write_checkpoint(folder, NAMES[name], tiny_talker=False, tiny_codec=False)
