"""The official voice states: the backbone's keys and values after a voice, as safetensors."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import VoiceError, one_line
from qtts.families.base import VoiceFormat
from qtts.files import atomic
from qtts.files.checkpoint import header_of, tensors_in
from qtts.voices.voice import Voice

_LAYER = "transformer.layers.{}.self_attn/"
_OLDEST_KEY = "audio_prompt"  # before February 2026 a file held the backbone's input instead
_MODEL_KEYS = "model_key", "model_name"


def _sniff(data: bytes) -> bool:
    return not header_of(data).keys().isdisjoint([_LAYER.format(0) + "cache", _OLDEST_KEY])


def _layer(tensors: dict[str, NDArray[Any]], prefix: str) -> NDArray[Any]:
    cache, offset = tensors[f"{prefix}cache"], tensors.get(f"{prefix}offset")
    length = len(tensors[f"{prefix}current_end"]) if offset is None else int(offset.item())
    if cache.ndim != 5 or cache.shape[:2] != (2, 1) or not 0 < length <= cache.shape[2]:
        raise ValueError(f"{prefix}cache has shape {cache.shape} for {length} positions")
    if np.any(tensors.get(f"{prefix}pad", 0)):
        raise ValueError("it is a padded row of a batch")
    return cache[:, 0, :length]


def state_tensors(data: bytes, name: str) -> dict[str, NDArray[np.float32]]:
    """`state` [layer, key or value, position, head, size], or from the oldest files `prompt` [position, width]."""
    try:
        tensors = tensors_in(data)
        if _OLDEST_KEY in tensors:
            key, (values,) = "prompt", tensors[_OLDEST_KEY]
        else:
            count = sum(key.endswith("/cache") for key in tensors)
            key, values = "state", np.stack([_layer(tensors, _LAYER.format(index)) for index in range(count)])
        if not np.isfinite(values := values.astype(np.float32)).all():
            raise ValueError("it holds NaN")
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise VoiceError(f"{name} is not a whole Pocket TTS voice ({one_line(error)}). Export it again.") from error
    return {key: values}


def _read(data: bytes, path: Path | None) -> Voice:
    tensors, noted = state_tensors(data, str(path or "This data")), header_of(data).get("__metadata__") or {}
    return Voice._of(family="pocket", tensors=tensors, **{key: noted.get(f"qtts.{key}") for key in _MODEL_KEYS})


def _write(voice: Voice, path: Path) -> None:
    from safetensors.numpy import save

    contents = voice._contents
    state = contents.tensors.get("state")
    if state is None or state.ndim != 5:
        raise VoiceError("Only a voice that a Pocket TTS model has encoded can be saved as .safetensors. Use .voice.")
    tensors = {}
    for index, layer in enumerate(state):
        prefix = _LAYER.format(index)
        tensors[f"{prefix}cache"] = np.ascontiguousarray(layer[:, None], np.float32)
        tensors[f"{prefix}offset"], tensors[f"{prefix}pad"] = np.array([[layer.shape[1]], [0]], np.int64)
    noted = {f"qtts.{key}": value for key in _MODEL_KEYS if (value := getattr(contents, key))}
    atomic.write_bytes(path, save(tensors, noted or None))


FORMATS = (VoiceFormat(".safetensors", _read, _write, _sniff),)
