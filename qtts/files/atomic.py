"""Writing files so that they appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil

from qtts.errors import Error, OutputError, one_line

_SUFFIX = ".partial"


def _prefix(target: Path) -> str:
    """Shortened, so that a target with the longest possible name can have a temporary file too."""
    return f".{target.name[:50]}."


def _remove_abandoned(target: Path) -> None:
    """Delete what killed processes left of earlier attempts at this file."""
    for sibling in target.parent.iterdir():
        if sibling.name.startswith(_prefix(target)) and sibling.suffix == _SUFFIX:
            owner = sibling.name.split(".")[-2].partition("-")[0]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                sibling.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A temporary path to write to. It becomes `target` if the block ends well, and is removed otherwise."""
    if os.path.isdir(target):  # noqa: PTH112  (Path's tests raise on a name that is too long or out of reach)
        raise OutputError(f"Cannot write {target}: it is a folder. Give a file name.")
    if os.path.exists(target) and not os.path.isfile(target):  # noqa: PTH110, PTH113
        raise OutputError(f"Cannot write {target}: it is not a regular file. Give a file name.")
    real = Path(os.path.realpath(target))
    partial = real.with_name(f"{_prefix(real)}{os.getpid()}-{secrets.token_hex(3)}{_SUFFIX}")
    try:
        with contextlib.suppress(OSError):
            _remove_abandoned(real)
        partial.touch()
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if real.exists():
            shutil.copymode(real, partial)
        partial.replace(real)
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise OutputError(
            f"Cannot write {target}: {one_line(error)}. Check that the folder exists, is writable and has room."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_bytes(target: Path, data: bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(data)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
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
