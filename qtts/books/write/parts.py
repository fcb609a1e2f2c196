"""Some chapters of a book never replace a file that may hold more. The cache notes which files are such parts."""

import contextlib
import json
import os
from collections.abc import Iterable
from pathlib import Path

from qtts.books.selection import Selection
from qtts.errors import OutputError
from qtts.files import atomic, hashes
from qtts.machine import cache_folder


def _note(file: Path) -> Path:
    return cache_folder() / "parts" / f"{hashes.of_file(file)}.json"


def _holds_only(file: Path, chapters: frozenset[int]) -> bool:
    try:
        return not file.stat().st_size or chapters.issuperset(json.loads(_note(file).read_bytes()))
    except (OSError, ValueError, TypeError):
        return False


def require_no_loss(files: Iterable[Path], selection: Selection) -> None:
    for file in files if selection.is_part else ():
        if os.path.isfile(file) and not _holds_only(file, selection.read):  # noqa: PTH113  (Path's test can raise)
            raise OutputError(
                f"Cannot write {file}: it may hold chapters that --chapters leaves out, which would be lost. "
                "Choose another name, delete it first, or leave --chapters out."
            )


def note_parts(files: Iterable[Path], selection: Selection) -> None:
    for file in files if selection.is_part else ():
        with contextlib.suppress(OSError, OutputError):  # without its note, a file is merely never replaced by a part
            note = _note(file)
            atomic.make_folder(note.parent)
            atomic.write_bytes(note, json.dumps(sorted(selection.read)).encode())
