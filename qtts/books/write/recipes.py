"""The cache notes what each audio file was made from, so that what is unchanged need not be encoded again."""

import contextlib
import json
from pathlib import Path

from qtts.files import hashes, ownership
from qtts.machine import cache_folder


def _note(file: Path) -> Path:
    return cache_folder() / "recipes" / f"{hashes.of_name(file.resolve(), 64)}.json"


def recipes_in(file: Path) -> dict[str, int]:
    """The frame at which the result of each recipe starts. There are none unless the file is just as it was written."""
    try:
        checksum, starts = json.loads(_note(file).read_bytes())
        return dict(starts) if ownership.is_ours(file.resolve(), [checksum]) else {}
    except (OSError, ValueError, TypeError):
        return {}


def note_recipes(partial: Path, file: Path, starts: dict[str, int]) -> None:
    """`partial` is about to become `file`. A note that is lost or torn costs only time."""
    with contextlib.suppress(OSError):
        _note(file).parent.mkdir(parents=True, exist_ok=True)
        _note(file).write_bytes(json.dumps([hashes.of_file(partial), starts]).encode())
