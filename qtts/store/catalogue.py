"""Models by name: finding one, and installing and removing those of the catalogue."""

import contextlib
import difflib
import logging
import os
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from qtts.errors import Error, ModelError, import_extra
from qtts.families import families, find_model
from qtts.files import atomic, ownership
from qtts.files.hub import HubRefusal, HubSource, exclusively
from qtts.store import folders
from qtts.store.folders import Installed as Installed
from qtts.store.listing import CatalogueEntry as CatalogueEntry
from qtts.store.listing import collection_of
from qtts.store.listing import entries as entries
from qtts.store.listing import lookup as lookup
from qtts.store.listing import piper_name_for as piper_name_for

log = logging.getLogger("qtts")
_CALIBRATION_BYTES_PER_WEIGHT = 6  # a low estimate from before the download; converting checks again


def default_name() -> str:
    return next(iter(entries()))


def first_name(suits: Callable[[CatalogueEntry], object]) -> str:
    """The preferred model of a kind that the catalogue is known to have."""
    return next(name for name, entry in entries().items() if suits(entry))


def _suggestion(name: str) -> str:
    others = [each for each in folders.names() if each not in entries()]
    close = difflib.get_close_matches(name.lower(), [*entries(), *others], n=1, cutoff=0.7)
    guess = f"Did you mean {close[0]}? " if close else ""
    return f"{guess}The catalogue has: {', '.join(entries())}." + (f" You have: {', '.join(others)}." if others else "")


def find_entry(name: str, *, asks_hub: bool = False) -> CatalogueEntry:
    """`asks_hub` lets an error suggest from all the voices of a collection."""
    if entry := lookup(name):
        return entry
    if collection := collection_of(name):
        raise collection.unknown(name, collection.published() if asks_hub else None)
    raise ModelError(f"There is no model named {name!r}. {_suggestion(name)}")


def installation(name: str) -> Installed | None:
    entry = lookup(name)
    return folders.read(name, entry.family, entry.clones) if entry else folders.read(name)


def names() -> list[str]:
    """The catalogue's in its order, and then those of the other folders in the alphabet's."""
    return list(dict.fromkeys([*entries(), *folders.names()]))


def installed() -> dict[str, Installed]:
    """By name. One whose record is refused is left out, and `examine` says why."""
    found = {}
    for name in names():
        with contextlib.suppress(ModelError):
            if present := installation(name):
                found[name] = present
    return found


def examine(name: str) -> dict[str, Any]:
    """What an installed model holds, with a `problem` if it cannot speak here. Empty if it is not installed."""
    try:
        present = installation(name)
        return describe(present.folder) if present else {}
    except Error as error:
        return {"problem": str(error)}


def is_name(model: str) -> bool:
    """Whether this means a model of the catalogue or an installed one, and not a path."""
    return lookup(model) is not None or unicodedata.normalize("NFC", model) in folders.names()


def _locate_name(name: str) -> Path:
    folder = folders.folder_for(name)
    if os.path.exists(name) and Path(name).resolve() != folder.resolve():  # noqa: PTH110
        kind = "catalogue's" if lookup(name) else "installed"
        log.warning("%s means the %s model. For the one in this folder, write ./%s", name, kind, name)
    if installation(name) is None:
        install(name)
    return folder


def locate(model: str | os.PathLike[str]) -> Path:
    """The folder of a named model, which is fetched if it is missing, or else a path that exists."""
    if not isinstance(model, str | os.PathLike) or model == "":
        raise ModelError(f"A model is a name or a path, not {model!r:.60}. {_suggestion('')}")
    if isinstance(model, str) and is_name(model):
        return _locate_name(model)
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises for an unknown user)
    if os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
        return path
    if isinstance(model, str) and collection_of(model):
        find_entry(model, asks_hub=True)
    if isinstance(model, str) and model.count("/") == 1 and not os.path.exists(path.parent):  # noqa: PTH110
        raise ModelError(f"There is no file or folder {model}. If it is a hub id, run: qtts convert {model} OUT")
    raise ModelError(f"There is no model, file or folder named {str(model)!r}. {_suggestion(str(model))}")


def locate_installed(model: str) -> Path:
    """Like `locate`, but fetches nothing."""
    if collection_of(model) and not os.path.exists(model):  # noqa: PTH110
        find_entry(model)
    if lookup(model) and installation(model) is None:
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
    present = installation(name) if is_name(name) else None
    if present and (present.is_own or not lookup(name)):
        remedy = f"Install it again with: qtts pull SOURCE --as {name} --replace"
        if (quant, keep, vocoder, vocoder_snr, calibration) != (None, False, None, None, True):
            raise ModelError(f"{name} came from a source of your own, so there is nothing to convert. {remedy}")
        return folders.folder_for(name)
    entry = find_entry(name, asks_hub=True)
    with naming_close_voices(entry):
        _install(entry, quant, vocoder, vocoder_snr, keep=keep, calibration=calibration)
    return entry.folder


@contextlib.contextmanager
def naming_close_voices(entry: CatalogueEntry) -> Iterator[None]:
    """If a download fails because a collection has no such voice, say so and suggest others."""
    try:
        yield
    except (HubRefusal, ModelError) as error:
        collection = collection_of(entry.name)
        voices = collection.published() if collection else None
        if collection and voices and entry.name.removeprefix(collection.prefix) not in voices:
            raise collection.unknown(entry.name, voices) from error
        raise


def check_request(entry: CatalogueEntry, quant: str | None, int8_snr: float | None) -> None:
    from qtts.store.convert import check_family

    check_family(families()[entry.family], quant, int8_snr)
    if entry.extra:
        import_extra(entry.extra, entry.extra, entry.name)


def _install(
    entry: CatalogueEntry,
    quant: str | None,
    vocoder: str | None = None,
    vocoder_snr: float | None = None,
    *,
    keep: bool,
    calibration: bool = True,
) -> None:
    from qtts.files.conversion import SMALL_QUANTS
    from qtts.store.convert import check_quant, check_vocoder

    quant = None if quant is None else check_quant(quant)
    int8_snr = check_vocoder(vocoder, vocoder_snr)
    check_request(entry, quant, int8_snr)
    source = entry.source()
    with exclusively(entry.folder, entry.name):
        folders.recover(entry.folder)
        present = installation(entry.name)
        if present and present.is_own:  # it came while this process waited
            return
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

    new = folders.staging_for(entry.folder)
    with source.in_use(keep=keep):
        announce(entry, source, quant, calibration)
        convert_source(source, entry.entry, new, quant, int8_snr, calibration=calibration)
        record = {"quant": quant, "revision": entry.revision, "int8_snr": int8_snr, "calibration": calibration}
        record["clones"] = entry.clones and describe(new).get("clones") != "no"
        if entry.name not in entries():
            record |= {"licence": entry.card} | summarise(find_model(new)[1])
        folders.write_record(new, record)
        folders.swap(entry.folder, new)


def summarise(main: Path) -> dict[str, Any]:
    """What a record says of a model that models.toml does not describe."""
    from qtts.files.gguf_file import GGUFFile

    facts = describe(main)
    languages, voices = facts.get("languages", []), len(facts.get("voices", []))
    clones = facts.get("clones") == "yes" or facts.get("mode") == "base"
    spoken = facts.get("region") or (f"{len(languages)} languages" if len(languages) > 2 else " and ".join(languages))
    parts = [spoken, f"{voices} voice{'s' * (voices > 1)}" if voices else "", "clones" if clones else ""]
    is_gguf = main.suffix.lower() == ".gguf"
    licence = GGUFFile(main).fields.text("general.license", "") if is_gguf else facts.get("licence", "")
    texts = {"summary": ", ".join(filter(None, parts)), "licence": licence}
    return {"clones": clones} | {
        key: "".join(filter(str.isprintable, text[:200])) for key, text in texts.items() if text
    }


def announce(entry: CatalogueEntry, source: HubSource, quant: str, calibration: bool) -> None:
    """Check the disk, and say what is about to be downloaded."""
    _require_room(entry, source, quant, calibration)
    log.info(
        "Getting %s from %s (%.2f GB; licence: %s).", entry.name, source, entry.download_bytes / 1e9, entry.licence
    )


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
    entry = lookup(name) if is_name(name) else find_entry(name)
    folder = folders.folder_for(name)
    new, downloads = folders.beside(folder, "new"), [entry.source().folder] if entry else []
    if not any(os.path.lexists(path) for path in (folder, new, folders.beside(folder, "old"), *downloads)):
        raise ModelError(f"{name} is not installed. See `qtts models` for what is.")
    with exclusively(folder, name), entry.source().in_use(keep=False) if entry else contextlib.nullcontext():
        ownership.discard(new)
        folders.swap(folder, None, is_named=True)
