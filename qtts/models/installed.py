"""The models that are installed: their names, their records, and what they hold."""

import contextlib
import difflib
import json
import logging
import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qtts.errors import Error, ModelError, one_line, printable
from qtts.families import find_model, is_model
from qtts.families.base import INT8_SUFFIX
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.models.catalogue import CatalogueEntry, collection_of, entries, folder_for, lookup, models_folder

log = logging.getLogger("qtts")
RECORD, _FORMAT_VERSION = "installed.json", 1
MAINS = (".gguf", ".onnx")
WEIGHTS = (*MAINS, INT8_SUFFIX)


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


def _may_have_record(folder: Path) -> bool:
    try:
        (folder / RECORD).lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _folder_names() -> list[str]:
    """The name of every model whose folder has a record, whether or not that can be read."""
    try:
        found = [path.name for path in models_folder().iterdir() if _may_have_record(path)]
    except OSError:
        return []
    return sorted(unicodedata.normalize("NFC", name).replace("@", ":") for name in found if not name.startswith("."))


def parse_record(data: bytes, folder: Path, family: str, clones: bool) -> Installed | None:
    """Read an installed model's record. None if a newer qtts wrote it."""
    record = Fields(json.loads(data), folder / RECORD)
    if record.integer("format_version") > _FORMAT_VERSION:
        return None
    files = record.section("files")
    lost_int8 = any(file.endswith(INT8_SUFFIX) and not (folder / file).exists() for file in files.values)
    return Installed(
        folder=folder,
        quant=printable(record.text("quant")),
        revision=record.text("revision"),
        clones=record.flag("clones", clones),
        int8_snr=None if lost_int8 else record.number("int8_snr", None),
        calibration=record.flag("calibration", False),
        is_own=record.flag("own", False),
        family=record.text("family", family),
        summary=printable(record.text("summary", "")) or None,
        licence=printable(record.text("licence", "")) or None,
        sizes={file: files.integer(file, least=0, most=1 << 62) for file in files.values},
    )


def _is_sound_gguf(path: Path) -> bool:
    from qtts.weights.gguf_file import GGUFFile

    try:
        return bool(GGUFFile(path).tensors)
    except ModelError:
        return False


def _is_whole(found: Installed) -> bool:
    """Weights must not be cut. A config or a GGUF's metadata may be edited, and any other file deleted too."""
    for file, size in found.sizes.items():
        path = found.folder / file
        try:
            now = path.stat().st_size
        except FileNotFoundError:
            if path.suffix.lower() in (*MAINS, ".json"):
                return False
        else:
            is_needed = path.suffix.lower() in WEIGHTS or (path.suffix == ".json" and not now)
            if now != size and is_needed and not _is_sound_gguf(path):
                return False
    return True


def _read(name: str, family: str = "", clones: bool = False) -> Installed | None:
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
        found = parse_record((folder / RECORD).read_bytes(), folder, family, clones)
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
    models = [] if is_whole else list(filter(is_model, folder.glob("*.gguf")))
    if len(models) == 1 and models[0].name not in found.sizes:  # an edited copy has taken the main file's place
        lost = ", ".join(file for file in found.sizes if not (folder / file).exists())
        raise ModelError(f"{folder} lacks {lost}. To use {models[0].name} instead, give it that name, {remove}")
    if not is_whole and (found.is_own or not family):
        raise ModelError(
            f"The files of {name} are incomplete. Install it again with: qtts pull SOURCE --as {name} --replace"
        )
    return found if is_whole else None


def write_record(folder: Path, facts: dict[str, Any]) -> None:
    files = {path.name: path.stat().st_size for path in folder.iterdir()}
    record = {"format_version": _FORMAT_VERSION, **facts, "files": files}
    atomic.write_bytes(folder / RECORD, json.dumps(record, indent=2).encode())


def suggestion(name: str) -> str:
    others = [each for each in _folder_names() if each not in entries()]
    close = difflib.get_close_matches(name.lower(), [*entries(), *others], n=1, cutoff=0.7)
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}The catalogue has: {', '.join(entries())}." + (f" You have: {', '.join(others)}." if others else "")


def find_entry(name: str, *, asks_hub: bool = False) -> CatalogueEntry:
    """`asks_hub` lets an error suggest from all the voices of a collection."""
    if entry := lookup(name):
        return entry
    if collection := collection_of(name):
        raise collection.unknown(name, collection.published() if asks_hub else None)
    raise ModelError(f"There is no model named {name!r}. {suggestion(name)}")


def find(name: str) -> Installed | None:
    entry = lookup(name)
    return _read(name, entry.family, entry.clones) if entry else _read(name)


def names() -> list[str]:
    """The catalogue's names in order of preference, and then the other installed models' in alphabetical order."""
    return list(dict.fromkeys([*entries(), *_folder_names()]))


def models() -> dict[str, Installed]:
    """The installed models by name. One whose record is refused is left out, and `examine` says why."""
    found = {}
    for name in names():
        with contextlib.suppress(ModelError):
            if present := find(name):
                found[name] = present
    return found


def examine(name: str) -> dict[str, Any]:
    """What an installed model holds, with a `problem` if it cannot speak here. Empty if it is not installed."""
    try:
        present = find(name)
        return describe(present.folder) if present else {}
    except Error as error:
        return {"problem": str(error)}


def is_name(model: str) -> bool:
    """Whether this means a model of the catalogue or an installed one, and not a path."""
    return lookup(model) is not None or unicodedata.normalize("NFC", model) in _folder_names()


def describe(path: Path) -> dict[str, Any]:
    """What the model in a folder or file holds, without loading it."""
    family, file = find_model(path)
    return family.describe(file)


def usable(candidates: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The models that are installed and can speak here, with what they hold. Each is opened when it is reached."""
    for name in candidates:
        facts = examine(name)
        if "problem" in facts:
            log.warning("Passing over %s. %s", name, facts["problem"])
        elif facts:
            yield name, facts
