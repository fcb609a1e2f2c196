"""Putting a converted model into a folder that may hold other models and the user's own files."""

import contextlib
import filecmp
import logging
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import psutil

from qtts.errors import OutputError, one_line
from qtts.families import find_model, is_model
from qtts.files import atomic, ownership
from qtts.models import checksums
from qtts.models.model_files import NAMED_AFTER_MAIN
from qtts.weights.gguf_file import close_scratch, scratch_folder

log = logging.getLogger("qtts")
_STAGING = ".converting-"
_MOVING = ".moving-in"


@contextlib.contextmanager
def staging_in(out: Path) -> Iterator[Path]:
    """A hidden folder in `out`, which loading never looks into. A failure leaves `out` as it was."""
    was_there = out.exists()
    staging = out / f"{_STAGING}{os.getpid()}-{secrets.token_hex(3)}"
    try:
        for earlier in out.glob(f"{_STAGING}*"):
            owner = earlier.name.split("-")[1]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                ownership.discard(earlier)
        with scratch_folder(staging):
            staging.mkdir(parents=True)
            yield staging
    except OSError as error:
        raise OutputError(
            f"Cannot write the model to {out}: {one_line(error)}. Give a folder that is writable and has room."
        ) from error
    finally:
        if not was_there:
            ownership.delete_if_empty(out)


def _is_copy(path: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(path, other, shallow=False)


def require_free(out: Path, names: list[str]) -> set[str]:
    """Refuse if a model of these files, the main one first, would replace any that qtts did not write.

    Returns the checksums of what qtts did write there.
    """
    main = out / names[0]
    deleted = (path.with_suffix(".gguf") for path in out.glob(f"[!.]*{checksums.SUFFIX}"))  # their parts may be left
    noted = checksums.noted({main, *deleted, *filter(is_model, out.glob("[!.]*"))})
    for note in out.glob(f".*{_MOVING}"):
        noted.update(note.read_text("ascii", "replace").split())
    for path in (*(out / name for name in names), *map(main.with_suffix, NAMED_AFTER_MAIN)):
        ownership.require_ours(path, noted)
        ownership.require_unprotected(path)
    return noted


def move_in(staging: Path, out: Path) -> Path:
    """Move a staged model into `out`. Its main file follows the files that it needs, so is never seen without them."""
    main = find_model(staging)[1]
    parts = [path for path in staging.iterdir() if path != main]
    others = [path.name for path in sorted(out.glob("[!.]*")) if path.name != main.name and is_model(path)]
    own = [main.with_suffix(suffix) for suffix in NAMED_AFTER_MAIN]
    shared = [path for path in parts if others and path not in own and (out / path.name).exists()]
    written = [path for path in parts if not (path in shared and _is_copy(path, out / path.name))]
    noted = require_free(out, [path.name for path in (main, *written)])  # again, since converting takes minutes
    if clash := next((path for path in shared if path in written), None):
        raise OutputError(f"{out} holds {others[0]}, which uses another {clash.name}. Convert into a new folder.")
    close_scratch(staging)
    target, note = out / main.name, out / f".{main.stem}{_MOVING}"
    # For a moment there is no list of checksums. After a kill, this note proves the files to be ours.
    atomic.write_bytes(note, "\n".join(noted | checksums.noted([main])).encode())
    if target.exists():
        log.warning("Replacing %s.", target)
        if not all(path in own or path in shared or _is_copy(path, out / path.name) for path in parts):
            ownership.delete_if_ours(target, noted)  # so that it is never seen with another model's parts
    for path in own:
        ownership.delete_if_ours(out / path.name, noted)
    # Until the main file is replaced, the new checksums would call the earlier one damaged.
    for path in sorted((*parts, main), key=lambda path: path.suffix == checksums.SUFFIX):
        if path not in shared:
            path.replace(out / path.name)
    ownership.discard(note)
    if others:
        log.warning("%s also holds %s, so name the file to load this model: %s", out, ", ".join(others), target)
    return target
