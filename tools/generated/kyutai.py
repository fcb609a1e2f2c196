"""Seeded checkpoints of Kyutai's delayed-streams models, laid out as on the hub."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from qtts.families.kyutai.config import MIMI, Config
from qtts.families.kyutai.layout import mimi_entries, model_entries
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.tools.generated.pieces import sentencepiece_model
from qtts.tools.generated.tensors import Noise, Scales, TensorFile
from qtts.weights.conversion import TensorEntry

Json = dict[str, Any]
NAMES = ("kyutai-1.6b", "kyutai-0.75b")
_PRESETS, _VOICE_FRAMES = ("alba", "marius"), 125

# By name: the spread and the mean. The official initial values would hide mistakes.
_LEVELS = {
    r"\.bias$": (0.05, 0.0),
    r"norm(\d|_cross)\.weight$|\.alpha$": (0.15, 1.0),
    r"\.scale$": (0.1, 0.5),
    r"\.cluster_usage$": (0.4, 2.0),
    r"_initialized$": (0.0, 1.0),
    r"^emb\.|\.embedding_sum$": (0.4, 0.0),
    r"emb(ed|\.\d+)?\.weight$|learnt_padding": (1.0, 0.0),
}
_GAINS = {r"^linears\.|^text_linear": 3.0, r"decoder\.model\.14\.": 0.1, r"block\.3\.": 0.5}


def published_config(name: str) -> Json:
    is_large = name == NAMES[0]
    books, signature, epoch = (32, "1e68beda", 240) if is_large else (16, "d6ef30c7", 1000)
    conditioners = {
        "speaker_wavs": {"type": "tensor", "tensor": {"dim": 512}},
        "cfg": _table(16, [f"{halves / 2:.1f}" for halves in range(2, 9)]),
        "control": _table(2048, ["ok"]),
    }
    fuser = {"cross_attention_pos_emb": is_large, "cross_attention_pos_emb_scale": 1, "prepend": []}
    depformer = {"dim": 1024, "num_heads": 16, "num_layers": 4, "dim_feedforward": 3072, "low_rank_embeddings": 128}
    depformer_design = {"multi_linear": True, "pos_emb": "none", "weights_per_step": True}
    return {
        **{"card": 2048, "n_q": books, "dep_q": books, "delays": [0, 0] + [2] * (books - 1)},
        **{"text_card": 8000, "text_card_out": None if is_large else 5, "existing_text_padding_id": 3},
        **{"dim": 2048 if is_large else 1024, "num_layers": 16 if is_large else 24, "num_heads": 16},
        **{"hidden_scale": 4.125, "causal": True, "layer_scale": None, "context": 500, "max_period": 10000},
        **{"gating": "silu", "norm": "rms_norm_f32", "positional_embedding": "rope", "demux_second_stream": True},
        **{f"depformer_{key}": value for key, value in (depformer | depformer_design).items()},
        "depformer_weights_per_step_schedule": [min(book, 7 + book // 8) for book in range(books)],
        "cross_attention": is_large,
        "conditioners": conditioners if is_large else {},
        "fuser": fuser | {"sum": ["control", "cfg"] * is_large, "cross": ["speaker_wavs"] * is_large},
        "tts_config": {"audio_delay": 1.28, "second_stream_ahead": 2},
        "lm_gen_config": {"temp": 0.6, "text_temp": 0.6},
        "model_type": "tts",
        "model_id": {"sig": signature, "epoch": epoch},
        "moshi_name": f"dsm_tts_{signature}@{epoch}.safetensors",
        "mimi_name": "tokenizer-e351c8d8-checkpoint125.safetensors",
        "tokenizer_name": "tokenizer_spm_8k_en_fr_audio.model",
    }


def _table(width: int, values: list[str]) -> Json:
    return {"type": "lut", "lut": {"n_bins": len(values), "dim": width, "tokenizer": "noop", "possible_values": values}}


def _published_mimi_name(name: str) -> str:
    return re.sub(r"\.(conv|convtr)\.", r".\1.\1.", name, count=1).replace("in_proj.weight", "in_proj_weight")


def _noises(entries: Iterable[TensorEntry]) -> dict[str, Noise]:
    return {entry.source: Scales(_LEVELS, _GAINS).mimi_noise(entry.source, entry.shape) for entry in entries}


def tensor_files(config: Config, *, stacked: bool = True) -> tuple[TensorFile, TensorFile]:
    """The model's, and Mimi's."""
    mimi = {_published_mimi_name(name): noise for name, noise in _noises(mimi_entries(config)).items()}
    return TensorFile(_noises(model_entries(config, stacked=stacked)), "BF16"), TensorFile(mimi, "F32")


def _write_presets(folder: Path, config: Config, seed: int) -> None:
    import soundfile

    atomic.make_folder(folder)
    for number, name in enumerate(_PRESETS):
        random = np.random.default_rng([seed, number])
        if config.voice_width:
            values = random.random((1, config.voice_width, _VOICE_FRAMES), np.float32) * 3 - 1.5
            noted = dict(zip(("sig", "epoch"), config.signature.split("@"), strict=True))
            atomic.write_bytes(
                folder / f"{name}.wav.{config.signature}.safetensors", save({"speaker_wavs": values}, noted)
            )
        else:
            soundfile.write(folder / f"{name}.wav", random.random(2 * config.sample_rate) - 0.5, config.sample_rate)


def write_checkpoint(
    folder: Path, settings: Json, mimi: Json | None = None, *, stacked: bool = True, seed: int = 0
) -> None:
    """Random weights, a tokenizer and two presets. `mimi` is a whole config of the codec, if not the published one."""
    path = folder / "config.json"
    config = Config.read(Fields(settings, path), Fields(mimi or MIMI, path))
    atomic.make_folder(folder)
    for key, file in zip(("moshi_name", "mimi_name"), tensor_files(config, stacked=stacked), strict=True):
        file.write(folder / settings[key], seed)
    atomic.write_bytes(folder / settings["tokenizer_name"], sentencepiece_model(config.text_count))
    _write_presets(folder / "voices", config, seed)
    if mimi:
        settings = settings | {"mimi_config_name": "mimi.json"}
        atomic.write_bytes(folder / "mimi.json", json.dumps(mimi).encode())
    atomic.write_bytes(path, json.dumps(settings, indent=2).encode())


def write_stand_in(name: str, folder: Path) -> None:
    write_checkpoint(folder, published_config(name))
