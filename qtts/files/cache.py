"""Things derived from a model file. Each is keyed by its inputs, written atomically and safe to delete."""

import contextlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

from qtts.errors import OutputError
from qtts.files import atomic, hashes, ownership
from qtts.machine import cache_folder

log = logging.getLogger("qtts")


def _folder_for(source: Path) -> Path:
    return cache_folder() / "models" / hashes.of_values(str(source.resolve()))


def _stamp(source: Path) -> object:
    try:
        status = source.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def prune() -> None:
    """Drop what was derived from files that are gone."""
    for note in (cache_folder() / "models").glob("*/source"):
        with contextlib.suppress(OSError, ValueError):
            source = os.fsdecode(note.read_bytes())
            is_ours = note.parent.name == hashes.of_values(source)
            if is_ours and not Path(source).exists():
                for derived_file in set(note.parent.iterdir()) - {note}:
                    ownership.discard(derived_file)
                if list(note.parent.iterdir()) == [note]:  # on Windows one may still be mapped
                    ownership.discard(note.parent)


def _note_source(note: Path, source: Path) -> None:
    try:
        atomic.write_bytes(note, os.fsencode(source.resolve()))
    except OutputError:
        if not note.is_file():  # Windows cannot replace it while another thread reads it, and it says the same
            raise


def derived(
    source: Path, kind: str, key: object, write: Callable[[Path], object], valid: Callable[[Path], bool]
) -> Path | None:
    """The cached file of this kind for `source`, written first if need be. None if the cache cannot be written.

    If `write` reads an open `GGUFFile`, `key` must hold its `stamp()`: by now `source` may name another file, or none.
    """
    folder = _folder_for(source)
    path = folder / f"{kind}.{hashes.of_values(_stamp(source), key)}"
    checksum = folder / f"checksum-{kind}"
    with contextlib.suppress(OSError):
        if checksum.read_bytes() == hashes.quick_checksum(path) and valid(path):
            return path
    try:
        prune()
        atomic.make_folder(folder)
        _note_source(folder / "source", source)
        for outdated in folder.glob(f"{kind}.*"):
            if outdated != path:
                ownership.discard(outdated)
        with atomic.replacing(path) as partial:
            write(partial)
            atomic.write_bytes(checksum, hashes.quick_checksum(partial))
    except OutputError as error:
        log.warning("%s Going on without a cache, so each start is slower.", error)
        return None
    return path


def kernel_folder() -> Path | None:
    folder = cache_folder() / "kernels"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
