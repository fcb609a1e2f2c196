"""The folders of installed models: their names, their records, and replacing one whole."""

import contextlib
import json
import os
import shutil
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OutputError, one_line
from qtts.files import atomic, cache
from qtts.files.fields import Fields
from qtts.machine import data_folder

RECORD, _FORMAT_VERSION = "installed.json", 1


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
    return Installed(
        folder=folder,
        quant=_printable(record.text("quant")),
        revision=record.text("revision"),
        clones=record.flag("clones", clones),
        int8_snr=record.number("int8_snr", None),
        calibration=record.flag("calibration", False),
        is_own=record.flag("own", False),
        family=record.text("family", family),
        summary=_printable(record.text("summary", "")) or None,
        licence=_printable(record.text("licence", "")) or None,
        sizes={file: files.integer(file, least=0, most=1 << 62) for file in files.values},
    )


def _is_whole(found: Installed) -> bool:
    try:
        return all((found.folder / file).stat().st_size == size for file, size in found.sizes.items())
    except FileNotFoundError:
        return False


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
    for purpose in ("new", "old"):
        shutil.rmtree(beside(folder, purpose), ignore_errors=True)
    return beside(folder, "new")


def swap(folder: Path, new: Path | None) -> None:
    """Put `new`, or nothing, in the place of the model's folder."""
    old = beside(folder, "old")
    shutil.rmtree(old, ignore_errors=True)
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
    if old.is_symlink():  # the user moved the model elsewhere; those files are theirs
        old.unlink()
    shutil.rmtree(old, ignore_errors=True)
    cache.prune()


def undo_half_a_swap(folder: Path) -> None:
    """A kill between the two renames leaves the earlier model whole, under another name."""
    if beside(folder, "new").exists() and not folder.exists():
        with contextlib.suppress(OSError):
            beside(folder, "old").rename(folder)
