"""The official voice embeddings: one tensor in a safetensors file."""

from pathlib import Path

import numpy as np

from qtts.errors import VoiceError, one_line
from qtts.families.base import VoiceFormat
from qtts.files.checkpoint import header_of, tensors_in
from qtts.voices.voice import Voice

KEY = "speaker_wavs"


def _read(data: bytes, path: Path | None) -> Voice:
    try:
        (rows,) = tensors_in(data)[KEY]
        if rows.ndim != 2 or not np.isfinite(rows := rows.astype(np.float32)).all():
            raise ValueError("it holds NaN or has another shape")
    except (ValueError, LookupError, TypeError) as error:
        raise VoiceError(
            f"{path or 'This data'} is not a whole Kyutai voice ({one_line(error)}). Get it again."
        ) from error
    noted = header_of(data).get("__metadata__") or {}
    key = f"{noted['sig']}@{noted['epoch']}" if {"sig", "epoch"} <= set(noted) else None
    return Voice._of(family="kyutai", tensors={KEY: rows.T}, model_key=key, model_name=key and f"Kyutai TTS {key}")


FORMATS = (VoiceFormat(".safetensors", _read, None, lambda data: KEY in header_of(data)),)
