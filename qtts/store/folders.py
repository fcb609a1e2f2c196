"""The folders of installed models: their names, their records, and replacing one whole."""

import contextlib
import filecmp
import itertools
import json
import logging
import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OutputError, one_line
from qtts.families import is_model
from qtts.families.base import INT8_SUFFIX
from qtts.files import atomic, cache, ownership
from qtts.files.fields import Fields
from qtts.machine import data_folder
from qtts.store import checksums

log = logging.getLogger("qtts")
RECORD, _FORMAT_VERSION = "installed.json", 1
_MAINS = (".gguf", ".onnx")
_WEIGHTS = (*_MAINS, INT8_SUFFIX)


@dataclass(frozen=True)
class Installed:
    folder: Path
    quant: str
    revision: str
    clones: bool = False
    int8_snr: float | None = None  # what an int8 vocoder was asked to keep
    calibration: bool = False  # whether its small weights went through that
    is_own: bool = False  # it came by `pull --as`, so no download may replace it
    family: str = field(default="", compare=False)
    summary: str | None = None  # these two are None where models.toml has them
    licence: str | None = None
    sizes: dict[str, int] = field(default_factory=dict, compare=False)  # of its files, as they were installed

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir() if os.path.isfile(path))  # noqa: PTH113


def models_folder() -> Path:
    return data_folder() / "models"


def folder_for(name: str) -> Path:
    """Windows allows no colon in a folder's name."""
    return models_folder() / unicodedata.normalize("NFC", name).replace(":", "@")


def _may_have_record(folder: Path) -> bool:
    try:
        (folder / RECORD).lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def names() -> list[str]:
    """Of every folder that has a record, whether or not that can be read."""
    try:
        found = [path.name for path in models_folder().iterdir() if _may_have_record(path)]
    except OSError:
        return []
    return sorted(unicodedata.normalize("NFC", name).replace("@", ":") for name in found if not name.startswith("."))


def _printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))


def _parse(data: bytes, folder: Path, family: str, clones: bool) -> Installed | None:
    """None if a newer qtts wrote it."""
    record = Fields(json.loads(data), folder / RECORD)
    if record.integer("format_version") > _FORMAT_VERSION:
        return None
    files = record.section("files")
    lost_int8 = any(file.endswith(INT8_SUFFIX) and not (folder / file).exists() for file in files.values)
    return Installed(
        folder=folder,
        quant=_printable(record.text("quant")),
        revision=record.text("revision"),
        clones=record.flag("clones", clones),
        int8_snr=None if lost_int8 else record.number("int8_snr", None),
        calibration=record.flag("calibration", False),
        is_own=record.flag("own", False),
        family=record.text("family", family),
        summary=_printable(record.text("summary", "")) or None,
        licence=_printable(record.text("licence", "")) or None,
        sizes={file: files.integer(file, least=0, most=1 << 62) for file in files.values},
    )


def _is_whole(found: Installed) -> bool:
    """Weights must have their size. A config may be edited, and any other file deleted too."""
    for file, size in found.sizes.items():
        path = found.folder / file
        try:
            now = path.stat().st_size
        except FileNotFoundError:
            if path.suffix.lower() in (*_MAINS, ".json"):
                return False
        else:
            if now != size and (path.suffix.lower() in _WEIGHTS or (path.suffix == ".json" and not now)):
                return False
    return True


def read(name: str, family: str = "", clones: bool = False) -> Installed | None:
    """None if a download may take the folder: it holds nothing, or a model of the catalogue that lost a file.

    Whatever else cannot be used is an error, since it may be the only copy.
    `family` and `clones` are the catalogue's, and stand in where an older record lacks them.
    """
    folder, remove = folder_for(name), f"or run: qtts remove {name}"
    if not os.path.lexists(folder):
        return None
    try:
        if not any(folder.iterdir()):
            return None
        found = _parse((folder / RECORD).read_bytes(), folder, family, clones)
        is_whole = found and _is_whole(found)
    except OSError as error:
        if not os.path.lexists(folder):  # another process is replacing it
            return None
        cause = f"Cannot read {error.filename or folder}: {one_line(error)}"
        raise ModelError(f"{cause}. Check its disk and permissions, {remove}") from error
    except (ModelError, ValueError, AttributeError, RecursionError) as error:
        raise ModelError(f"{folder / RECORD} is damaged. Restore it, {remove}") from error
    if found is None:
        raise ModelError(f"A newer qtts installed {name}. Upgrade qtts, {remove}")
    if not is_whole and (found.is_own or not family):
        raise ModelError(
            f"The files of {name} are incomplete. Install it again with: qtts pull SOURCE --as {name} --replace"
        )
    return found if is_whole else None


def write_record(folder: Path, facts: dict[str, Any]) -> None:
    files = {path.name: path.stat().st_size for path in folder.iterdir()}
    record = {"format_version": _FORMAT_VERSION, **facts, "files": files}
    atomic.write_bytes(folder / RECORD, json.dumps(record, indent=2).encode())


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
        found = _parse((folder / RECORD).read_bytes(), folder, "", False)
        sizes = found.sizes if found else {}
    for path, kind in itertools.product(folder.glob(f"*{checksums.SUFFIX}"), _MAINS):
        with contextlib.suppress(ModelError):
            if (path.name in sizes or not sizes) and (listed := checksums.listed(path.with_suffix(kind))):
                digests |= listed | {path.name: ownership.sha256(path)}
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
                is_config = path.suffix.lower() not in _WEIGHTS and path.is_file() and path.stat().st_size > 0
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


def swap(folder: Path, new: Path | None, *, is_named: bool = False) -> None:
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
