"""Remembering what a model was converted from, so that `verify` finds it again.

A hub id is noted beside the model. A path is noted in the data folder, so that it is not shared with the model.
"""

import contextlib
import json
from pathlib import Path

from qtts.errors import ModelError, OutputError
from qtts.families.base import SOURCE_SUFFIX
from qtts.files import atomic, hashes
from qtts.files.fields import Fields
from qtts.files.sniff import read_json
from qtts.machine import data_folder
from qtts.models import checksums

_RECORD_VERSION = 1


def _private_note(main: Path) -> Path:
    """Named after the model's checksums, so that it is found wherever the model is moved."""
    return data_folder() / "sources" / f"{hashes.of_values(sorted(checksums.listed(main).values()))}{SOURCE_SUFFIX}"


def _write(path: Path, source: str) -> None:
    atomic.write_bytes(path, json.dumps({"format_version": _RECORD_VERSION, "source": source}).encode())


def note_hub_id(main: Path, source: str) -> None:
    _write(main.with_suffix(SOURCE_SUFFIX), source)


def note_path(main: Path, source: str) -> None:
    """For a model that already has its checksums."""
    with contextlib.suppress(OutputError):  # converting must work without a data folder; `verify` then needs --source
        path = _private_note(main)
        atomic.make_folder(path.parent)
        _write(path, source)


def is_gone(source: str) -> bool:
    return Path(source).is_absolute() and not Path(source).exists()


def original_of(main: Path) -> str:
    """What to note for a model that is made from this one: its own source if that can be had, or else itself."""
    recorded = recorded_source(main)
    return recorded if recorded and not is_gone(recorded) else str(main.resolve())


def recorded_source(main: Path) -> str | None:
    """What `convert` was given, if it made this model. Earlier versions noted a path beside the model too."""
    path = main.with_suffix(SOURCE_SUFFIX)
    if not path.is_file():
        path = _private_note(main)
    if not path.is_file():
        return None
    record = Fields(read_json(path), path)
    if record.integer("format_version") > _RECORD_VERSION:
        raise ModelError(f"{path} was written by a newer qtts. Upgrade qtts, or name the checkpoint with --source.")
    return record.text("source")
