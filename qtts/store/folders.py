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

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())


def models_folder() -> Path:
    return data_folder() / "models"


def folder_for(name: str) -> Path:
    """Windows allows no colon in a folder's name."""
    return models_folder() / unicodedata.normalize("NFC", name).replace(":", "@")


def names() -> list[str]:
    """Of every folder that has a record, whether or not its model is whole."""
    try:
        found = [path.name for path in models_folder().iterdir() if os.path.isfile(path / RECORD)]  # noqa: PTH113
    except OSError:
        return []
    return sorted(unicodedata.normalize("NFC", name).replace("@", ":") for name in found if not name.startswith("."))


def is_own(name: str) -> bool:
    """Whether it came by `pull --as`, even if its files are no longer whole."""
    try:
        return json.loads((folder_for(name) / RECORD).read_bytes())["own"] is True
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def read(name: str, family: str = "", clones: bool = False) -> Installed | None:
    """None unless the record is there and so is each file that it lists, at its full size.

    `family` and `clones` stand in where an older record lacks them.
    """
    folder = folder_for(name)
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format_version"] > _FORMAT_VERSION:
            raise ModelError(f"A newer qtts installed {name}. Upgrade qtts, or run: qtts remove {name}")
        if all((folder / file).stat().st_size == size for file, size in record["files"].items()):
            return Installed(
                folder=folder,
                quant=str(record["quant"]),
                revision=str(record["revision"]),
                clones=record.get("clones", clones),
                int8_snr=record.get("int8_snr"),
                calibration=record.get("calibration", False),
                is_own=record.get("own") is True,
                family=str(record.get("family", family)),
                **{key: str(record[key]) for key in ("summary", "licence") if record.get(key)},
            )
    except PermissionError as error:
        raise ModelError(f"Cannot read {folder}: {one_line(error)}. Check its permissions.") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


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
        if folder.exists():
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
