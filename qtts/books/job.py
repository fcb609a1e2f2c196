"""What a resume file is tied to: everything that decides how the book sounds."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qtts.voices import store

_SAMPLES, _SAMPLE_BYTES = 64, 1 << 16
_AUDIBLE_LOAD_OPTIONS = ("vocoder_context", "codec")


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _file_digest(path: Path) -> str:
    """Of a large file's size and evenly spread blocks: quick, and the same after a move or a new download."""
    size = path.stat().st_size
    found = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for start in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(start)
            found.update(file.read(_SAMPLE_BYTES))
    return found.hexdigest()


def _voice_digest(voice: str) -> str | None:
    """None for a name that the model knows."""
    if store.stored_name(voice) in store.names():
        return _file_digest(store.place_for(voice, replace=True))
    path = Path(voice).expanduser()
    return _file_digest(path) if path.is_file() else None


def describe_job(text: str, model_file: Path, options: Mapping[str, Any], loaded: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed by the name that an error gives to each part."""
    job: dict[str, Any] = {"the text": digest(text), "the model": _file_digest(model_file)}
    for name, value in {**options, **{name: loaded.get(name) for name in (*_AUDIBLE_LOAD_OPTIONS, "kv_cache")}}.items():
        if name == "replace":
            job["the replacement list"] = digest(value)
        elif name == "codec" and value:
            job["the codec"] = _file_digest(Path(value).expanduser())
        elif name == "voice" and isinstance(value, list):
            job["the voices"] = [_voice_digest(each) or each for each in value]
        elif name == "voice" and (found := _voice_digest(value)):
            job["the voice"] = found
        elif value is not None and name != "latency":
            job["--" + name.replace("_", "-")] = value
    return job


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    names = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    return [f"{name} (was {before.get(name, 'not given')})" if name.startswith("--") else name for name in names]
