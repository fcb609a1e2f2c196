"""Replacing an installed model's folder whole, so that neither a kill nor an upgrade loses a file of the user's."""

import contextlib
import filecmp
import itertools
import logging
import os
from pathlib import Path

from qtts.errors import ModelError, OutputError, one_line
from qtts.families import is_model
from qtts.files import cache, hashes, ownership
from qtts.models import checksums
from qtts.models.installed import MAINS, RECORD, WEIGHTS, parse_record

log = logging.getLogger("qtts")


def beside(folder: Path, purpose: str) -> Path:
    return folder.with_name(f".{folder.name}.{purpose}")


def staging_for(folder: Path) -> Path:
    """Where to put the model together, so that a kill at any point leaves no half of one."""
    ownership.discard(beside(folder, "new"))
    return beside(folder, "new")


def _written_in(folder: Path) -> tuple[dict[str, int], dict[str, str]]:
    """The sizes and the checksums of what qtts wrote, by name, as far as they can still be read."""
    sizes: dict[str, int] = {}
    digests: dict[str, str] = {}
    with contextlib.suppress(OSError, ModelError, ValueError, AttributeError, RecursionError):
        found = parse_record((folder / RECORD).read_bytes(), folder, "", False)
        sizes = found.sizes if found else {}
    for path, kind in itertools.product(folder.glob(f"*{checksums.SUFFIX}"), MAINS):
        with contextlib.suppress(ModelError):
            if (path.name in sizes or not sizes) and (listed := checksums.listed(path.with_suffix(kind))):
                digests |= listed | {path.name: hashes.of_file(path)}
    return sizes, {name: digest for name, digest in digests.items() if name in sizes or not sizes}


def _is_untouched(path: Path, size: int | None, digest: str | None) -> bool:
    if digest:
        return ownership.is_ours(path, [digest])
    # The first release noted only sizes, and wrote its record last.
    return path.lstat().st_size == size and path.lstat().st_mtime <= path.with_name(RECORD).stat().st_mtime


def _clear_old(folder: Path, *, is_named: bool = False) -> None:
    """Delete the model that was in this folder, and keep the user's files.

    They go into the new model's folder, and so does an edit of a config that the new model has unchanged.
    What has no place there is set aside. Edits go with a model that the user named for deletion.
    """
    old = beside(folder, "old")
    if old.is_symlink():  # the user moved the model elsewhere; those files are theirs
        ownership.discard(old)
    if not old.is_dir():
        return
    places = (folder.with_name(f"{folder.name}+kept-{number}") for number in itertools.count(1))
    aside = next(place for place in places if not os.path.lexists(place))
    try:
        sizes, digests = _written_in(old)
        # The proofs go last, so that this can be taken up again after a kill.
        files = sorted(set(old.iterdir()) - {old / RECORD}, key=lambda path: path.suffix == checksums.SUFFIX)
        models = set(filter(is_model, files))
        for path in files:
            size, digest, successor = sizes.get(path.name), digests.get(path.name), folder / path.name
            was_written = (size is not None or digest is not None) and not path.is_dir()
            is_copy = successor.is_file() and path.is_file() and filecmp.cmp(path, successor, shallow=False)
            may_be_edit = digest is None and path.suffix == ".json"  # a number can change, and the size stay
            if is_copy or (was_written and (is_named or (_is_untouched(path, size, digest) and not may_be_edit))):
                ownership.delete_named(path)
                continue
            if was_written:
                is_config = path.suffix.lower() not in WEIGHTS and path.is_file() and path.stat().st_size > 0
                fits = is_config and successor.is_file() and _is_untouched(successor, size, digest)
            else:
                fits = folder.is_dir() and not os.path.lexists(successor) and path not in models
            if not fits:
                aside.mkdir(exist_ok=True)
                log.warning("%s may be your own work, so it is kept in %s.", path.name, aside)
            path.replace(successor if fits else aside / path.name)
        ownership.discard(old / RECORD)
        ownership.delete_if_empty(old)
    except (OSError, OutputError) as error:
        log.warning("Some of the earlier files stay in %s: %s", old, one_line(error))


def put(folder: Path, new: Path | None, *, is_named: bool = False) -> None:
    """Put `new`, or nothing, in the place of the model's folder. `is_named`: the user asked for that model to go."""
    old = beside(folder, "old")
    _clear_old(folder)
    try:
        if os.path.lexists(folder):
            folder.rename(old)
        if new:
            new.rename(folder)
    except OSError as error:
        with contextlib.suppress(OSError):
            old.rename(folder)
        raise OutputError(
            f"Cannot change {folder}: {one_line(error)}. Close any program that uses the model, then try again."
        ) from error
    _clear_old(folder, is_named=is_named)
    cache.prune()


def recover(folder: Path) -> None:
    """A kill in a swap leaves the earlier model under another name. It returns if the new one had not arrived."""
    if beside(folder, "new").exists() and not folder.exists():
        with contextlib.suppress(OSError):
            beside(folder, "old").rename(folder)
    else:
        _clear_old(folder)
