"""Seeded Pocket TTS checkpoints: a YAML config, and beside it the files that it names."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from qtts.families.pocket.config import Config
from qtts.families.pocket.layout import entries
from qtts.families.pocket.variants import variant_config
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.tools.generated.pieces import sentencepiece_model, tokenizer_json
from qtts.tools.generated.tensors import Scales, TensorFile

ENTRY = "config.yaml"
_LANGUAGES = ("french", "german", "italian", "spanish", "portuguese", "dutch")
NAMES = {
    "pocket": "english",
    **{f"pocket-{size}": f"english_{size}_2026-10" for size in ("18m", "7m", "2m")},
    **{
        f"pocket-{language}{depth.replace('_', '-')}": language + depth
        for depth in ("", "_24l")
        for language in _LANGUAGES
    },
}
_PRESETS = ("alba", "jean")
_PRESET_POSITIONS = 126  # ten seconds

# By name: the spread and the mean. The official initial values would hide mistakes.
_LEVELS = {
    r"out_eos\.bias$": (0.0, -30.0),
    r"\.bias$|emb_mean": (0.05, 0.0),
    r"(norm\d?|in_ln)\.weight$|\.alpha$|emb_std": (0.15, 1.0),
    r"\.scale$": (0.1, 0.5),
    r"\.freqs$|bos_|\.embed\.weight": (1.0, 0.0),
}
_GAINS = {r"adaLN": 0.5, r"decoder\.model\.11\.": 0.1, r"block\.3\.": 0.5}


def weights_file(settings: dict[str, Any]) -> TensorFile:
    """Its end logit lies near -30, so it ends only under a lower `eos_threshold`."""
    config = Config.read(Fields(settings, Path(ENTRY)))
    noises = {entry.source: Scales(_LEVELS, _GAINS).mimi_noise(entry.source, entry.shape) for entry in entries(config)}
    return TensorFile(noises, "F32" if config.squeezed else "BF16")


def _write_presets(folder: Path, config: Config, seed: int) -> None:
    from safetensors.numpy import save

    stack = config.backbone
    atomic.make_folder(folder)
    for number, name in enumerate(_PRESETS):
        random, tensors = np.random.default_rng([seed, number]), {}
        for layer in range(stack.layers):
            prefix, shape = (
                f"transformer.layers.{layer}.self_attn/",
                (2, 1, _PRESET_POSITIONS, stack.kv_heads, stack.head_dim),
            )
            tensors[f"{prefix}cache"] = (random.random(shape, np.float32) - 0.5) * 3
            tensors[f"{prefix}offset"] = np.array([_PRESET_POSITIONS], np.int64)
        atomic.write_bytes(folder / f"{name}.safetensors", save(tensors))


def write_checkpoint(folder: Path, settings: dict[str, Any], seed: int = 0) -> Path:
    """Write random weights, a tokenizer and two presets for these settings, and give the path of their config."""
    settings, folder = copy.deepcopy(settings), folder.absolute()
    table = settings["flow_lm"]["lookup_table"]
    is_json = table["tokenizer"] != "sentencepiece"
    tokenizer = folder / ("tokenizer.json" if is_json else "tokenizer.model")
    settings.pop("weights_path_without_voice_cloning", None)
    settings["weights_path"], table["tokenizer_path"] = str(folder / "model.safetensors"), str(tokenizer)
    atomic.make_folder(folder)
    atomic.write_bytes(tokenizer, (tokenizer_json if is_json else sentencepiece_model)(table["n_bins"]))
    weights_file(settings).write(folder / "model.safetensors", seed)
    _write_presets(folder / "embeddings", Config.read(Fields(settings, folder / ENTRY)), seed)
    atomic.write_bytes(folder / ENTRY, yaml.safe_dump(settings).encode())
    return folder / ENTRY


def write_stand_in(name: str, folder: Path) -> str:
    return write_checkpoint(folder, variant_config(NAMES[name])).name
