"""Things derived from a model file. Each is keyed by its inputs, written atomically and safe to delete."""

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from qtts.errors import OutputError
from qtts.files import atomic
from qtts.files.places import cache_folder

log = logging.getLogger("qtts")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:16]


def code_digest(*sources: str) -> str:
    """A key that changes with these source files."""
    return digest(*(Path(source).read_bytes() for source in sources))


def _folder_for(source: Path) -> Path:
    return cache_folder() / "models" / digest(str(source.resolve()))


def prune() -> None:
    """Drop what was derived from files that are gone."""
    for note in (cache_folder() / "models").glob("*/source"):
        with contextlib.suppress(OSError, ValueError):
            if not Path(os.fsdecode(note.read_bytes())).exists():
                for derived_file in set(note.parent.iterdir()) - {note}:  # on Windows one may still be mapped
                    derived_file.unlink()
                shutil.rmtree(note.parent)


def derived(
    source: Path, kind: str, key: object, write: Callable[[Path], object], valid: Callable[[Path], bool]
) -> Path | None:
    """The cached file of this kind for `source`, written first if need be. None if the cache cannot be written."""
    status, folder = source.stat(), _folder_for(source)
    path = folder / f"{kind}.{digest(status.st_size, status.st_mtime_ns, status.st_ino, key)}"
    if os.access(path, os.R_OK) and valid(path):
        return path
    try:
        prune()
        atomic.make_folder(folder)
        atomic.write_bytes(folder / "source", os.fsencode(source.resolve()))
        for outdated in folder.glob(f"{kind}.*"):
            if outdated != path:
                with contextlib.suppress(OSError):
                    outdated.unlink()
        with atomic.replacing(path) as partial:
            write(partial)
    except OutputError as error:
        log.warning("%s Going on without a cache, so each start is slower.", error)
        return None
    return path


def kernel_folder() -> Path | None:
    folder = cache_folder() / "kernels"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None
