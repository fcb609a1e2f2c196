"""Installing a model from any source under a name of the user's choice."""

import contextlib
import dataclasses
import gc
import logging
import os
import re
import shutil
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from qtts.errors import ModelError, OptionError, OutputError, one_line
from qtts.families import families, find_model
from qtts.families.base import Family
from qtts.files import atomic, ownership
from qtts.files.conversion import SMALL_QUANTS
from qtts.files.hub import ADDRESS, REPOSITORY, HubSource, Source, exclusively
from qtts.options import LoadOptions
from qtts.store import catalogue, checksums, folders, ready
from qtts.store.convert import check_quant, check_vocoder, convert, convert_source, find_source, plan, prepare_ready
from qtts.store.listing import collection_of

log = logging.getLogger("qtts")
_NAME = re.compile(r"\w([\w.-]{0,58}\w)?")
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³])(\..*)?", re.IGNORECASE)  # Windows keeps these names


@dataclass(frozen=True)
class Flags:
    quant: str | None = None
    keep: bool = False
    vocoder: str | None = None
    vocoder_snr: float | None = None
    calibration: bool = True

    def refuse_converting(self, source: object) -> None:
        given = {"--vocoder": self.vocoder is not None, "--vocoder-snr": self.vocoder_snr is not None}
        given["--no-calibration"] = not self.calibration
        if flag := next(filter(given.get, given), None):
            raise OptionError(f"{source} is converted already, so {flag} does not apply. Leave it out.")


def _check_name(name: str) -> None:
    if catalogue.lookup(name):
        return
    if collection_of(name):
        catalogue.find_entry(name)
    if not _NAME.fullmatch(name) or _DEVICE.fullmatch(name) or name.lower().endswith((".gguf", ".onnx")):
        raise OptionError(
            f"{name[:80]!r} cannot name a model. Use up to 60 letters and digits, with . _ or - between them, "
            "and neither a file's suffix nor a device of Windows, such as NUL."
        )
    for other in (*catalogue.entries(), *(path.name for path in folders.models_folder().glob("[!.]*"))):
        if other != name and other.casefold() == name.casefold():
            raise OptionError(f"{name} differs from {other} only in case. Use that name, or quite another.")


def _require_family(name: str, family: Family) -> None:
    entry = catalogue.lookup(name)
    if entry and entry.family != family.name:
        raise ModelError(
            f"{name} is the catalogue's name for a {entry.family} model, and this is a {family.name} one. "
            "Choose another name."
        )


def _copy(files: dict[str, Path], origin: str, name: str, new: Path) -> bool:
    """The main file comes first. The copy is what gets checked. Returns whether it carried checksums."""
    files = {each: path for each, path in files.items() if each != folders.RECORD}
    main = new / next(iter(files))
    atomic.require_room(new, sum(path.stat().st_size for path in files.values()), f"Installing {name}")
    atomic.make_folder(new)
    for each, path in files.items():
        try:
            shutil.copyfile(path, new / each)
            with (new / each).open("rb+") as written:
                os.fsync(written.fileno())  # a board is often unplugged, not shut down
        except OSError as error:
            raise OutputError(f"Cannot copy {path} to {new.parent}: {one_line(error)}. Check both disks.") from error
    try:
        was_checked = checksums.verify(main)
        family = find_model(main)[0]
        _require_family(name, family)
        family.weight_bytes(main, None)  # which opens every part
        if main.suffix.lower() == ".onnx":  # nothing short of loading reads it
            family.load(main, LoadOptions.parse({}))
    except ModelError as error:
        raise ModelError(str(error).replace(str(new), origin)) from error
    if not was_checked:
        checksums.write(main)
    return was_checked


def _from_disk(main: Path, name: str, new: Path, flags: Flags) -> None:
    flags.refuse_converting(main)
    if flags.keep:
        raise OptionError(f"--keep keeps a download, and {main} is copied and stays where it is. Leave it out.")
    ready.require_quant(main, flags.quant)
    _require_family(name, find_model(main)[0])
    prepare_ready(Source(main.parent), main.name)
    log.info("Copying %s.", main)
    if not _copy(ready.local_files(main), str(main.parent), name, new):
        log.info("%s carries no checksums, so damage from before this copy cannot be told.", main.name)


def _from_hub(source: HubSource, main: str | None, name: str, new: Path, flags: Flags) -> bool:
    """False if it is not a repository of ready files."""
    if main and not main.lower().endswith((".gguf", ".onnx")):
        return False
    names = source.names()
    main = main or ready.hub_main(source, names, flags.quant)
    if main is None:
        return False
    flags.refuse_converting(source)
    with source.in_use(keep=flags.keep):
        log.info("Getting %s from %s.", main, source)
        files = ready.hub_files(source, names, main, flags.quant)
        _copy(files, str(source), name, new)
    return True


class _Planned(Exception):
    """Leaves a source's block early, which keeps its download for converting."""


def _from_checkpoint(source: str, name: str, new: Path, flags: Flags) -> None:
    quant, (found, entry) = (
        check_quant(ready.DEFAULT_QUANT if flags.quant is None else flags.quant),
        find_source(source),
    )
    if catalogue.lookup(name):  # now, since converting may take minutes
        with contextlib.suppress(_Planned), found.in_use(keep=flags.keep):
            _require_family(name, plan(found, entry, quant)[0])
            raise _Planned
    convert(source, new, **dataclasses.asdict(dataclasses.replace(flags, quant=quant)))


def _from_catalogue(entry: catalogue.CatalogueEntry, new: Path, flags: Flags) -> None:
    quant, int8_snr = (
        check_quant(entry.quant if flags.quant is None else flags.quant),
        check_vocoder(flags.vocoder, flags.vocoder_snr),
    )
    catalogue.check_request(entry, quant, int8_snr)
    source = entry.source()
    with catalogue.naming_close_voices(entry), source.in_use(keep=flags.keep):
        catalogue.announce(entry, source, quant, flags.calibration and quant in SMALL_QUANTS)
        convert_source(source, entry.entry, new, quant, int8_snr, calibration=flags.calibration)


def _fill(source: str, name: str, new: Path, flags: Flags) -> None:
    path = Path(os.path.expanduser(source))  # noqa: PTH111  (Path's raises for an unknown user)
    if not os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
        entry = catalogue.lookup(source)
        present = catalogue.installation(source) if catalogue.is_name(source) else None
        if present and (present.is_own or not entry or flags == Flags()):
            return _from_disk(find_model(present.folder)[1], name, new, flags)
        if entry or collection_of(source):
            entry = catalogue.find_entry(source, asks_hub=True)
            _require_family(name, families()[entry.family])
            return _from_catalogue(entry, new, flags)
        # A mistyped path must not be sent to the hub.
        is_path = os.path.isdir(path.parent) or path.suffix.lower() in (".gguf", ".onnx")  # noqa: PTH112
        if not ADDRESS.fullmatch(source) and (is_path or not REPOSITORY.fullmatch(source)):
            raise ModelError(f"There is no file or folder {source}. Check the path, or give a hub id: OWNER/NAME.")
    else:
        source = str(path)
        if main := ready.local_main(path, flags.quant):
            return _from_disk(main, name, new, flags)
    found, file = find_source(source)
    if not (isinstance(found, HubSource) and _from_hub(found, file, name, new, flags)):
        _from_checkpoint(source, name, new, flags)
    return None


def install_as(source: str, name: str, flags: Flags, *, replace: bool = False) -> Path:
    """Install a model's folder or file, a checkpoint, or a hub repository. Returns its new folder."""
    name = unicodedata.normalize("NFC", name)
    _check_name(name)
    if not source:
        raise ModelError("The source is empty. Give a file, a folder or a hub id.")
    flags = dataclasses.replace(flags, quant=flags.quant and flags.quant.lower())
    folder = folders.folder_for(name)
    with exclusively(folder, name):
        folders.recover(folder)
        if folder.exists() and not replace:
            raise ModelError(f"There is already a model named {name}. Add --replace, or choose another name.")
        new = folders.staging_for(folder)
        try:
            _fill(source, name, new, flags)
            family, main = find_model(new)
            record = {"own": True, "family": family.name, "quant": ready.quant_of(main), "revision": ""}
            folders.write_record(new, record | catalogue.summarise(main))
            gc.collect()  # Windows cannot rename a folder whose files are still mapped
            folders.swap(folder, new, is_named=True)
        finally:
            ownership.discard(new)
    return folder
