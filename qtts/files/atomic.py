"""Writing files so that they appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from qtts.errors import Error, OutputError, one_line
from qtts.files import hashes, ownership
from qtts.machine import cache_folder

_LONGEST_NAME = 255


def _partial(target: Path, writer: str) -> Path:
    """The name is shortened, so that a target with the longest possible name can have a temporary file too."""
    return target.with_name(f".{target.name[:50]}.{writer}.partial")


def _remove_abandoned(target: Path, notes: Path, tag: str) -> None:
    """Delete what killed processes left of earlier attempts at this file."""
    for note in notes.glob(f"{tag}.*"):
        writer = note.suffix.removeprefix(".")
        pid = writer.partition("-")[0]
        if pid.isdecimal() and not psutil.pid_exists(int(pid)):
            ownership.discard(_partial(target, writer))
            ownership.discard(note)


@contextlib.contextmanager
def _temporary(target: Path, mode: int) -> Iterator[Path]:
    """A path beside `target`, whose file is removed after the block.

    Meanwhile an empty note in the cache names the writer. If that is killed, the next writer of this target finds
    what it left through the note, and need not list the target's folder, which may be huge.
    """
    writer = f"{os.getpid()}-{secrets.token_hex(3)}"
    tag = hashes.of_name(target, 16)
    notes = cache_folder() / "writing"
    partial, note = _partial(target, writer), notes / f"{tag}.{writer}"
    try:
        with contextlib.suppress(OSError):  # saving must work without a cache
            notes.mkdir(parents=True, exist_ok=True)
            note.touch()
            _remove_abandoned(target, notes, tag)
        partial.touch(mode)
        yield partial
    finally:
        ownership.discard(partial)
        ownership.discard(note)


@contextlib.contextmanager
def replacing(target: Path, *, private: bool = False) -> Iterator[Path]:
    """A temporary path to write to. It becomes `target` if the block ends well, and is removed otherwise.

    Only its owner can read a `private` file, from its first byte on. Any other keeps the mode of the one it replaces.
    """
    if os.path.isdir(target):  # noqa: PTH112  (Path's tests raise on a name that is too long or out of reach)
        raise OutputError(f"Cannot write {target}: it is a folder. Give a file name.")
    if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113
        raise OutputError(f"Cannot write {target}: it is not a regular file. Give a file name.")
    if len(target.name) > _LONGEST_NAME:  # Windows would say so only at the end
        raise OutputError(f"Cannot write {target}: the file name is too long. Give a shorter one.")
    ownership.require_unprotected(target)
    real = Path(os.path.realpath(target))
    try:
        with _temporary(real, 0o600 if private else 0o666) as partial:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            if real.exists() and not private:
                shutil.copymode(real, partial)
            partial.replace(real)
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise OutputError(
            f"Cannot write {target}: {one_line(error)}. Check that the folder exists, is writable and has room."
        ) from error


class _OnlyTrying(Exception):
    """Leaves a file's block before it replaces anything."""


def try_writing(target: Path) -> None:
    """Raise now what writing this file would raise later."""
    with contextlib.suppress(_OnlyTrying), replacing(target):
        raise _OnlyTrying


def write_bytes(target: Path, data: bytes, *, private: bool = False) -> None:
    with replacing(target, private=private) as partial:
        partial.write_bytes(data)


def make_folder(folder: Path, *, private: bool = False) -> None:
    try:
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"Cannot create the folder {folder}: {one_line(error)}. Choose another, or set QTTS_HOME to a writable one."
        ) from error


def require_room(folder: Path, size: int, purpose: str) -> None:
    existing = next(parent for parent in (folder.absolute(), *folder.absolute().parents) if parent.exists())
    free = shutil.disk_usage(existing).free
    if free < size:
        raise OutputError(
            f"{purpose} needs {size / 1e9:.2f} GB in {folder}, and {free / 1e9:.2f} GB is free. "
            "Free some space, or use a folder on a larger disk (QTTS_HOME moves the catalogue's)."
        )
