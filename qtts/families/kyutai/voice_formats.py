"""The official voice embeddings: one tensor in a safetensors file."""

from pathlib import Path

import numpy as np

from qtts.errors import VoiceError, one_line
from qtts.families.base import VoiceFormat
from qtts.files.voice_file import Contents
from qtts.weights.checkpoint import header_of, tensors_in

KEY = "speaker_wavs"


def read_embedding(data: bytes, path: Path | None) -> Contents:
    try:
        (rows,) = tensors_in(data)[KEY]
        rows = rows.astype(np.float32)
        if rows.ndim != 2 or not np.isfinite(rows).all():
            raise ValueError("it holds NaN or has another shape")
    except (ValueError, LookupError, TypeError) as error:
        raise VoiceError(
            f"{path or 'This data'} is not a whole Kyutai voice ({one_line(error)}). Get it again."
        ) from error
    metadata = header_of(data).get("__metadata__") or {}
    if "sig" not in metadata or "epoch" not in metadata:
        return Contents({KEY: rows.T}, family="kyutai")
    key = f"{metadata['sig']}@{metadata['epoch']}"
    return Contents({KEY: rows.T}, family="kyutai", model_key=key, model_name=f"Kyutai TTS {key}")


FORMATS = (VoiceFormat(".safetensors", read_embedding, None, lambda data: KEY in header_of(data)),)
