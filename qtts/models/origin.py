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
    """The note is named after the model's checksums, so that it is found wherever the model is moved."""
    return data_folder() / "sources" / f"{hashes.of_values(sorted(checksums.listed(main).values()))}{SOURCE_SUFFIX}"


def _write(path: Path, source: str) -> None:
    atomic.write_bytes(path, json.dumps({"format_version": _RECORD_VERSION, "source": source}).encode())


def write_with_checksums(main: Path, source: str | None) -> None:
    """Write a new model's checksums, and note its source if it has one: a hub id, or an absolute path."""
    is_path = source is not None and Path(source).is_absolute()
    if source and not is_path:
        _write(main.with_suffix(SOURCE_SUFFIX), source)  # first, so that the checksums cover it
    checksums.write(main)
    if source and is_path:
        # Converting must work without a data folder. `verify` then needs --source.
        with contextlib.suppress(OutputError):
            note = _private_note(main)
            atomic.make_folder(note.parent)
            _write(note, source)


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
