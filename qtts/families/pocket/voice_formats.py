"""The official voice states: the backbone's keys and values after a voice, as safetensors."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import VoiceError, one_line
from qtts.families.base import VoiceFormat
from qtts.files import atomic
from qtts.files.voice_file import Contents
from qtts.weights.checkpoint import header_of, tensors_in

_LAYER = "transformer.layers.{}.self_attn/"
_OLDEST_KEY = "audio_prompt"  # before February 2026 a file held the backbone's input instead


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


def _read(data: bytes, path: Path | None) -> Contents:
    tensors = state_tensors(data, str(path or "This data"))
    metadata = header_of(data).get("__metadata__") or {}
    key, name = metadata.get("qtts.model_key"), metadata.get("qtts.model_name")
    return Contents(tensors, family="pocket", model_key=key, model_name=name)


def _write(contents: Contents, path: Path) -> None:
    from safetensors.numpy import save

    state = contents.tensors.get("state")
    if state is None or state.ndim != 5:
        raise VoiceError("Only a voice that a Pocket TTS model has encoded can be saved as .safetensors. Use .voice.")
    tensors = {}
    for index, layer in enumerate(state):
        prefix = _LAYER.format(index)
        tensors[f"{prefix}cache"] = np.ascontiguousarray(layer[:, None], np.float32)
        tensors[f"{prefix}offset"], tensors[f"{prefix}pad"] = np.array([[layer.shape[1]], [0]], np.int64)
    facts = {"qtts.model_key": contents.model_key, "qtts.model_name": contents.model_name}
    metadata = {key: value for key, value in facts.items() if value}
    atomic.write_bytes(path, save(tensors, metadata or None), private=True)


FORMATS = (VoiceFormat(".safetensors", _read, _write, _sniff),)
