"""The models of models.toml: what there is, what is installed, and installing it."""

import contextlib
import difflib
import functools
import json
import logging
import os
import shutil
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OutputError, import_extra, one_line
from qtts.families import families, find_model
from qtts.files import atomic, cache
from qtts.files.hub import HubRefusal, HubSource, exclusively
from qtts.machine import cache_folder, data_folder

log = logging.getLogger("qtts")
_RECORD, _FORMAT_VERSION = "installed.json", 1
_CALIBRATION_BYTES_PER_WEIGHT = 6  # a low estimate from before the download; converting checks again


@dataclass(frozen=True)
class CatalogueEntry:
    """models.toml explains the fields."""

    name: str
    family: str
    summary: str
    repository: str
    revision: str
    licence: str
    quant: str
    download_bytes: int
    parameters: int
    fixed_bytes: int
    entry: str | None = None
    extra: str | None = None
    language: str | None = None
    clones: bool = False
    presets: str = ""
    designs: bool = False
    dialogue: bool = False
    voice_tensor: str | None = None
    frame_weights: float | None = None
    vocoder_macs: float | None = None
    costs_like: str | None = None

    @property
    def folder(self) -> Path:
        return data_folder() / "models" / self.name

    def source(self) -> HubSource:
        """Models that share a repository do not share a download, so that dropping one leaves the others'."""
        own = cache_folder() / "downloads" / f"{self.name}@{self.revision[:12]}"
        return HubSource(self.repository, self.revision, own if self.entry else None)


@dataclass(frozen=True)
class Installed:
    folder: Path
    quant: str
    revision: str
    clones: bool = False
    int8_snr: float | None = None  # what an int8 vocoder was asked to keep
    calibration: bool = False  # whether its small weights went through that

    @property
    def size(self) -> int:
        return sum(path.stat().st_size for path in self.folder.iterdir())


@functools.cache
def entries() -> dict[str, CatalogueEntry]:
    """By name, in order of preference."""
    package = Path(__file__).parents[1]
    path = package / "_data" / "models.toml"
    if not path.exists():  # an editable install
        path = package.parent / "models.toml"
    return {name: CatalogueEntry(name, **fields) for name, fields in tomllib.loads(path.read_text("utf-8")).items()}


def default_name() -> str:
    return next(iter(entries()))


def first_name(suits: Callable[[CatalogueEntry], object]) -> str:
    """The preferred model of a kind that the catalogue is known to have."""
    return next(name for name, entry in entries().items() if suits(entry))


def _suggestion(name: str) -> str:
    close = difflib.get_close_matches(name.lower(), entries(), n=1, cutoff=0.7)
    return (f"Did you mean {close[0]}? " if close else "") + f"The catalogue has: {', '.join(entries())}."


def find_entry(name: str) -> CatalogueEntry:
    if name not in entries():
        raise ModelError(f"There is no model named {name!r}. {_suggestion(name)}")
    return entries()[name]


def _installation(entry: CatalogueEntry) -> Installed | None:
    """None unless the record is there and so is each file that it lists, at its full size."""
    try:
        record = json.loads((entry.folder / _RECORD).read_bytes())
        if record["format_version"] > _FORMAT_VERSION:
            raise ModelError(f"A newer qtts installed {entry.name}. Upgrade qtts, or run: qtts remove {entry.name}")
        if all((entry.folder / name).stat().st_size == size for name, size in record["files"].items()):
            return Installed(
                folder=entry.folder,
                quant=str(record["quant"]),
                revision=str(record["revision"]),
                clones=record.get("clones", entry.clones),
                int8_snr=record.get("int8_snr"),
                calibration=record.get("calibration", False),
            )
    except PermissionError as error:
        raise ModelError(f"Cannot read {entry.folder}: {one_line(error)}. Check its permissions.") from error
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


def installed() -> dict[str, Installed]:
    """By name, in the catalogue's order."""
    return {name: found for name, entry in entries().items() if (found := _installation(entry))}


def locate(model: str | os.PathLike[str]) -> Path:
    """The folder of a catalogue model, which is fetched if it is missing, or else a path that exists."""
    if not isinstance(model, str | os.PathLike) or model == "":
        raise ModelError(f"A model is a name or a path, not {model!r:.60}. {_suggestion('')}")
    if isinstance(model, str) and model in entries():
        entry = entries()[model]
        if Path(model).exists() and Path(model).resolve() != entry.folder.resolve():
            log.warning("%s means the catalogue's model. For the one in this folder, write ./%s", model, model)
        if _installation(entry) is None:
            _install(entry, None, keep=False)
        return entry.folder
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises for an unknown user)
    if os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
        return path
    if isinstance(model, str) and model.count("/") == 1 and not os.path.exists(path.parent):  # noqa: PTH110
        raise ModelError(f"There is no file or folder {model}. If it is a hub id, run: qtts convert {model} OUT")
    raise ModelError(f"There is no model, file or folder named {str(model)!r}. {_suggestion(str(model))}")


def locate_installed(model: str) -> Path:
    """Like `locate`, but fetches nothing."""
    if model in entries() and model not in installed():
        raise ModelError(f"{model} is not installed. Run: qtts pull {model}")
    return locate(model)


def describe(path: Path) -> dict[str, Any]:
    """What the model in a folder or file holds, without loading it."""
    family, file = find_model(path)
    return family.describe(file)


def install(
    name: str,
    quant: str | None = None,
    keep: bool = False,
    vocoder: str | None = None,
    vocoder_snr: float | None = None,
    calibration: bool = True,
) -> Path:
    """Install a model, change its weight type, or get its gated weights. Returns its folder."""
    entry = find_entry(name)
    _install(entry, quant, vocoder, vocoder_snr, keep=keep, calibration=calibration)
    return entry.folder


def _beside(entry: CatalogueEntry, purpose: str) -> Path:
    return entry.folder.with_name(f".{entry.name}.{purpose}")


def _install(
    entry: CatalogueEntry,
    quant: str | None,
    vocoder: str | None = None,
    vocoder_snr: float | None = None,
    *,
    keep: bool,
    calibration: bool = True,
) -> None:
    """The folder is filled under another name and renamed, so a kill at any point leaves no half of a model."""
    from qtts.files.conversion import SMALL_QUANTS
    from qtts.store.convert import check_family, check_quant, check_vocoder

    quant = None if quant is None else check_quant(quant)
    int8_snr = check_vocoder(vocoder, vocoder_snr)
    check_family(families()[entry.family], quant, int8_snr)
    if entry.extra:
        import_extra(entry.extra, entry.extra, entry.name)
    source = entry.source()
    with exclusively(entry.folder, entry.name):
        _undo_half_a_swap(entry)
        present = _installation(entry)
        if present and vocoder is None:
            int8_snr = present.int8_snr
        if present and quant is None:  # what is not named stays as it was installed
            quant, calibration = present.quant, calibration and present.calibration
        quant = quant or entry.quant
        calibration = calibration and quant in SMALL_QUANTS
        wanted = quant, entry.revision, int8_snr, calibration
        is_current = present and (present.quant, present.revision, present.int8_snr, present.calibration) == wanted
        if present and is_current and present.clones == entry.clones:
            return
        # Open weights neither replace gated ones nor are fetched a second time.
        source.takes_lesser = not (present and (is_current or present.clones))
        if entry.folder.exists() and not present:
            log.warning("The files of %s are incomplete, so it is installed again.", entry.name)
        try:
            _fetch(entry, source, quant, int8_snr, keep=keep, calibration=calibration)
        except HubRefusal as error:
            if not is_current:
                raise
            log.warning("%s still cannot clone. %s", entry.name, error)


def _fetch(
    entry: CatalogueEntry, source: HubSource, quant: str, int8_snr: float | None, *, keep: bool, calibration: bool
) -> None:
    from qtts.store.convert import convert_source

    new = _beside(entry, "new")
    for leftover in (new, _beside(entry, "old")):
        shutil.rmtree(leftover, ignore_errors=True)
    with source.in_use(keep=keep):
        _require_room(entry, source, quant, calibration)
        size = entry.download_bytes / 1e9
        log.info("Getting %s from %s (%.2f GB; licence: %s).", entry.name, source, size, entry.licence)
        convert_source(source, entry.entry, new, quant, int8_snr, calibration=calibration)
        files = {path.name: path.stat().st_size for path in new.iterdir()}
        record = {"format_version": _FORMAT_VERSION, "quant": quant, "revision": entry.revision, "files": files}
        record |= {"int8_snr": int8_snr, "calibration": calibration}
        record["clones"] = entry.clones and describe(new).get("clones") != "no"
        atomic.write_bytes(new / _RECORD, json.dumps(record, indent=2).encode())
        _swap(entry, new)


def _swap(entry: CatalogueEntry, new: Path | None) -> None:
    """Put `new`, or nothing, in the place of the model's folder."""
    old = _beside(entry, "old")
    shutil.rmtree(old, ignore_errors=True)
    try:
        if entry.folder.exists():
            entry.folder.rename(old)
        if new:
            new.rename(entry.folder)
    except OSError as error:
        with contextlib.suppress(OSError):
            old.rename(entry.folder)
        raise OutputError(
            f"Cannot change {entry.folder}: {one_line(error)}. Close any program that uses the model, then try again."
        ) from error
    if old.is_symlink():  # the user moved the model elsewhere; those files are theirs
        old.unlink()
    shutil.rmtree(old, ignore_errors=True)
    cache.prune()


def _undo_half_a_swap(entry: CatalogueEntry) -> None:
    """A kill between the two renames leaves the earlier model whole, under another name."""
    if _beside(entry, "new").exists() and not entry.folder.exists():
        with contextlib.suppress(OSError):
            _beside(entry, "old").rename(entry.folder)


def _require_room(entry: CatalogueEntry, source: HubSource, quant: str, calibration: bool) -> None:
    from gguf import GGML_QUANT_SIZES

    from qtts.files.gguf_writer import QUANTS

    values, size = GGML_QUANT_SIZES[QUANTS.get(quant, QUANTS["q8_0"])]  # mixed is a little smaller
    converted = entry.fixed_bytes + entry.parameters * size // values
    if calibration:
        converted += _CALIBRATION_BYTES_PER_WEIGHT * entry.parameters
    download = max(0, entry.download_bytes - source.bytes_held())
    models, downloads, purpose = entry.folder.parent, source.folder.parent, f"Installing {entry.name}"
    if models.stat().st_dev == downloads.stat().st_dev:
        atomic.require_room(models, converted + download, purpose)
    else:
        atomic.require_room(models, converted, purpose)
        atomic.require_room(downloads, download, purpose)


def remove(name: str) -> None:
    """Delete a model, what was derived from it, and any download of it."""
    entry = find_entry(name)
    source, new = entry.source(), _beside(entry, "new")
    if not any(path.exists() for path in (entry.folder, new, _beside(entry, "old"), source.folder)):
        raise ModelError(f"{name} is not installed. See `qtts models` for what is.")
    with exclusively(entry.folder, name), source.in_use(keep=False):
        shutil.rmtree(new, ignore_errors=True)
        _swap(entry, None)
