"""Saying what a file is when it is not what it should be."""

import json
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, one_line

_LARGEST_JSON = 64 << 20


def impostor(start: bytes) -> str | None:
    """What a failed download usually leaves in place of a file."""
    if not start:
        return "empty"
    if start.startswith(b"version https://git-lfs"):
        return "a git-lfs pointer, not the file itself (run `git lfs pull`)"
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html", b"<?xml")):
        return "a web page, not the file itself"
    return None


def unreadable(path: Path, expected: str, reason: BaseException | str) -> ModelError:
    try:
        with path.open("rb") as file:
            actual = impostor(file.read(64))
    except OSError as error:
        return ModelError(f"Cannot read {path}: {one_line(error)}. Check the path, or download the model again.")
    detail = reason if isinstance(reason, str) else one_line(reason)
    description = actual or f"not valid {expected} ({detail})"
    return ModelError(f"{path} is {description}. Download or convert it again.")


def read_small(path: Path, expected: str) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_JSON + 1)
    except OSError as error:
        raise unreadable(path, expected, error) from error
    if len(data) > _LARGEST_JSON:
        raise unreadable(path, expected, "over 64 MB")
    return data


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(read_small(path, "JSON"))
        json.dumps(value, ensure_ascii=False).encode()  # an escape can spell half of a surrogate pair
    except (ValueError, RecursionError) as error:
        raise unreadable(path, "JSON", error) from error
    if not isinstance(value, dict):
        raise unreadable(path, "JSON", "it must hold an object")
    return value
