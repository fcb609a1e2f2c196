"""Installing and removing models: those of the catalogue, and any other under a name of the user's choice."""

import contextlib
import dataclasses
import logging
import os
import re
import shutil
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gguf import GGML_QUANT_SIZES

from qtts.errors import ModelError, OptionError, OutputError, import_extra, one_line, printable
from qtts.families import families, find_model
from qtts.families.base import Family
from qtts.files import atomic, ownership
from qtts.files.hub import ADDRESS, REPOSITORY, HubRefusal, HubSource, Source, exclusively
from qtts.models import catalogue, checksums, installed, llama_files, model_files, requantise, swap
from qtts.models.catalogue import CatalogueEntry
from qtts.models.convert import check_family, convert_source, find_source, plan_asked
from qtts.models.installed import Installed
from qtts.options import ConvertOptions, LoadOptions
from qtts.weights.conversion import SMALL_QUANTS
from qtts.weights.gguf_file import GGUFFile, close_scratch, scratch_folder
from qtts.weights.gguf_writer import QUANTS

log = logging.getLogger("qtts")
_NAME = re.compile(r"\w([\w.-]{0,58}\w)?")
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[\d¹²³])(\..*)?", re.IGNORECASE)  # Windows keeps these names
_CALIBRATION_BYTES_PER_WEIGHT = 6  # a low estimate from before the download; converting checks again


def _check_name(name: str) -> None:
    if catalogue.lookup(name):
        return
    if catalogue.collection_of(name):
        installed.find_entry(name)
    if not _NAME.fullmatch(name) or _DEVICE.fullmatch(name) or name.lower().endswith((".gguf", ".onnx")):
        raise OptionError(
            f"{name[:80]!r} cannot name a model. Use up to 60 letters and digits, with . _ or - between them, "
            "and neither a file's suffix nor a device of Windows, such as NUL."
        )
    for other in (*catalogue.entries(), *(path.name for path in catalogue.models_folder().glob("[!.]*"))):
        if other != name and other.casefold() == name.casefold():
            raise OptionError(f"{name} differs from {other} only in case. Use that name, or quite another.")


def _check_entry(entry: CatalogueEntry, options: ConvertOptions) -> None:
    options.written_quant()  # which checks it
    check_family(families()[entry.family], options)
    if entry.extra:
        import_extra(entry.extra, entry.extra, entry.name)


def _require_room(entry: CatalogueEntry, source: HubSource, options: ConvertOptions) -> None:
    values, size = GGML_QUANT_SIZES[QUANTS.get(options.written_quant(), QUANTS["q8_0"])]  # mixed is a little smaller
    converted = entry.fixed_bytes + entry.parameters * size // values
    if options.calibrates and options.quant in SMALL_QUANTS:
        converted += _CALIBRATION_BYTES_PER_WEIGHT * entry.parameters
    download = max(0, entry.download_bytes - source.bytes_held())
    models, downloads, purpose = entry.folder.parent, source.folder.parent, f"Installing {entry.name}"
    if models.stat().st_dev == downloads.stat().st_dev:
        atomic.require_room(models, converted + download, purpose)
    else:
        atomic.require_room(models, converted, purpose)
        atomic.require_room(downloads, download, purpose)


@contextlib.contextmanager
def _naming_close_voices(entry: CatalogueEntry) -> Iterator[None]:
    """If a download fails because a collection has no such voice, say so and suggest others."""
    try:
        yield
    except (HubRefusal, ModelError) as error:
        collection = catalogue.collection_of(entry.name)
        voices = collection.published() if collection else None
        if collection and voices and entry.name.removeprefix(collection.prefix) not in voices:
            raise collection.unknown(entry.name, voices) from error
        raise


def _summary(main: Path) -> dict[str, Any]:
    """What a record says of a model that models.toml does not describe."""
    facts = installed.describe(main)
    languages, voices = facts.get("languages", []), len(facts.get("voices", []))
    clones = facts["clones"]
    spoken = facts.get("region") or (f"{len(languages)} languages" if len(languages) > 2 else " and ".join(languages))
    parts = [spoken, f"{voices} voice{'s' * (voices > 1)}" if voices else "", "clones" if clones else ""]
    is_gguf = main.suffix.lower() == ".gguf"
    licence = GGUFFile(main).fields.text("general.license", "") if is_gguf else facts.get("licence", "")
    texts = {"summary": ", ".join(filter(None, parts)), "licence": licence}
    return {"clones": clones} | {key: printable(text, 200) for key, text in texts.items() if text}


@dataclasses.dataclass(frozen=True)
class _Installer:
    """Puts a model together in a hidden folder, from any source, and then gives it its name."""

    name: str
    new: Path
    options: ConvertOptions
    downloads: contextlib.ExitStack  # they are kept until the model is in its place

    def finish(self, record: dict[str, Any], *, is_named: bool = False) -> None:
        installed.write_record(self.new, record)
        close_scratch(self.new)
        swap.put(catalogue.folder_for(self.name), self.new, is_named=is_named)

    def from_catalogue(self, entry: CatalogueEntry, *, takes_lesser: bool = True) -> None:
        options = dataclasses.replace(self.options, quant=self.options.quant or entry.quant)
        self._require_family(families()[entry.family])
        _check_entry(entry, options)
        source = entry.source()
        source.takes_lesser = takes_lesser
        self._hold(source)
        _require_room(entry, source, options)
        size = entry.download_bytes / 1e9
        log.info("Getting %s from %s (%.2f GB; licence: %s).", entry.name, source, size, entry.licence)
        with _naming_close_voices(entry):
            convert_source(source, entry.entry, self.new, options)

    def from_any(self, source: str) -> None:
        """Install from a path, a model's name or a place on the hub."""
        path = Path(os.path.expanduser(source))  # noqa: PTH111  (Path's raises for an unknown user)
        if os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
            main = model_files.local_main(path, self.options.quant)
            return self._from_disk(main) if main else self._from_checkpoint(str(path))
        entry = catalogue.lookup(source)
        present = installed.find(source) if installed.is_name(source) else None
        if present and (present.is_own or not entry or not self.options.changed()):
            return self._from_disk(find_model(present.folder)[1])
        if entry or catalogue.collection_of(source):
            return self.from_catalogue(installed.find_entry(source, asks_hub=True))
        # A mistyped path must not be sent to the hub.
        is_path = os.path.isdir(path.parent) or path.suffix.lower() in (".gguf", ".onnx")  # noqa: PTH112
        if not ADDRESS.fullmatch(source) and (is_path or not REPOSITORY.fullmatch(source)):
            raise ModelError(f"There is no file or folder {source}. Check the path, or give a hub id: OWNER/NAME.")
        return self._from_hub(source)

    def _from_disk(self, main: Path) -> None:
        if self.options.keep:
            raise OptionError(f"--keep keeps a download, and {main} is copied and stays where it is. Leave it out.")
        self._require_family(find_model(main)[0])
        held = model_files.quant_of(main)
        if self.options.quant not in (None, held) or self.options.vocoder:
            options = dataclasses.replace(self.options, quant=self.options.quant or held)
            convert_source(Source(main.parent), main.name, self.new, options)
            return
        self._refuse_converting(main)
        model_files.prepare_ready(Source(main.parent), main.name)
        log.info("Copying %s.", main)
        if not self._copy(model_files.local_files(main), str(main.parent)):
            log.info("%s carries no checksums, so damage from before this copy cannot be told.", main.name)

    def _from_hub(self, address: str) -> None:
        source, main = find_source(address)
        if not isinstance(source, HubSource) or (main and not main.lower().endswith((".gguf", ".onnx"))):
            return self._from_checkpoint(address)
        names = source.names()
        if llama_files.find_parts(source, main, self.options.quant):
            return self._from_checkpoint(address)
        main = main or model_files.hub_main(source, names, self.options.quant)
        if main is None:
            return self._from_checkpoint(address)
        self._refuse_converting(source)
        self._hold(source)
        log.info("Getting %s from %s.", main, source)
        self._copy(model_files.hub_files(source, names, main, self.options.quant), str(source))
        return None

    def _from_checkpoint(self, address: str) -> None:
        source, entry = find_source(address)
        self._hold(source)
        if catalogue.lookup(self.name):  # now, since converting may take minutes
            converted = requantise.find_converted(source, entry)
            self._require_family(plan_asked(source, entry, converted, self.options)[0])
        convert_source(source, entry, self.new, self.options, address)

    def _hold(self, source: Source) -> None:
        self.downloads.enter_context(source.in_use(keep=self.options.keep))

    def _refuse_converting(self, source: object) -> None:
        if flags := self.options.converting_flags():
            raise OptionError(f"{source} is converted already, so {flags[0]} does not apply. Leave it out.")

    def _require_family(self, family: Family) -> None:
        entry = catalogue.lookup(self.name)
        if entry and entry.family != family.name:
            raise ModelError(
                f"{self.name} is the catalogue's name for a {entry.family} model, and this is a {family.name} one. "
                "Choose another name."
            )

    def _copy(self, files: dict[str, Path], origin: str) -> bool:
        """Copy a model, whose main file is listed first, and check the copy. Returns whether it had checksums."""
        new, files = self.new, {name: path for name, path in files.items() if name != installed.RECORD}
        main = new / next(iter(files))
        atomic.require_room(new, sum(path.stat().st_size for path in files.values()), f"Installing {self.name}")
        atomic.make_folder(new)
        for name, path in files.items():
            try:
                shutil.copyfile(path, new / name)
                with (new / name).open("rb+") as written:
                    os.fsync(written.fileno())  # a board is often unplugged, not shut down
            except OSError as error:
                message = f"Cannot copy {path} to {new.parent}: {one_line(error)}. Check both disks."
                raise OutputError(message) from error
        try:
            was_checked = checksums.verify(main)
            family = find_model(main)[0]
            self._require_family(family)
            family.weight_bytes(main, None)  # which opens every part
            if main.suffix.lower() == ".onnx":  # nothing short of loading reads it
                family.load(main, LoadOptions.parse({}))
        except ModelError as error:
            raise ModelError(str(error).replace(str(new), origin)) from error
        if not was_checked:
            checksums.write(main)
        return was_checked


@contextlib.contextmanager
def _installing(name: str, options: ConvertOptions) -> Iterator[_Installer]:
    folder = catalogue.folder_for(name)
    with exclusively(folder, name), contextlib.ExitStack() as downloads:
        swap.recover(folder)
        new = swap.staging_for(folder)
        with scratch_folder(new):
            yield _Installer(name, new, options, downloads)


def install_as(source: str, name: str, *, replace: bool = False, **options: Any) -> Path:
    """Install a model's folder or file, a checkpoint, or a hub repository. Returns its new folder."""
    name = unicodedata.normalize("NFC", name)
    _check_name(name)
    if not source:
        raise ModelError("The source is empty. Give a file, a folder or a hub id.")
    folder = catalogue.folder_for(name)
    with _installing(name, ConvertOptions(**options)) as installer:
        if folder.exists() and not replace:
            raise ModelError(f"There is already a model named {name}. Add --replace, or choose another name.")
        installer.from_any(source)
        family, main = find_model(installer.new)
        record = {"own": True, "family": family.name, "quant": model_files.quant_of(main), "revision": ""}
        installer.finish(record | _summary(main), is_named=True)
    return folder


def _with_earlier_choices(options: ConvertOptions, entry: CatalogueEntry, present: Installed | None) -> ConvertOptions:
    """Fill in the options that were not given with those that the model was installed with."""
    quant, calibration = options.quant or entry.quant, options.calibrates
    if present and options.quant is None:
        quant = present.quant
        if options.calibration is None:
            calibration = present.calibration
    if present and present.int8_snr is not None and options.vocoder is None:
        options = dataclasses.replace(options, vocoder="int8", vocoder_snr=present.int8_snr)
    return dataclasses.replace(options, quant=quant, calibration=calibration and quant in SMALL_QUANTS)


def install(name: str, quant: str | None = None, **options: Any) -> Path:
    """Install a model of the catalogue, change its weight type, or get its gated weights. Returns its folder."""
    asked = ConvertOptions(quant, **options)
    present = installed.find(name) if installed.is_name(name) else None
    if present and (present.is_own or not catalogue.lookup(name)):
        if asked.changed():
            remedy = f"Install it again with: qtts pull SOURCE --as {name} --replace"
            raise ModelError(f"{name} came from a source of your own, so there is nothing to convert. {remedy}")
        return present.folder
    entry = installed.find_entry(name, asks_hub=True)
    _check_entry(entry, asked)
    with _installing(entry.name, asked) as installer:
        _update(entry, installer)
    return entry.folder


def _update(entry: CatalogueEntry, installer: _Installer) -> None:
    present = installed.find(entry.name)
    if present and present.is_own:  # it came while this process waited
        return
    options = _with_earlier_choices(installer.options, entry, present)
    record: dict[str, Any] = {name: getattr(options, name) for name in ("quant", "int8_snr", "calibration")}
    record["revision"] = entry.revision
    is_current = present is not None and all(getattr(present, name) == value for name, value in record.items())
    if present and is_current and present.clones == entry.clones:
        return
    if entry.folder.exists() and not present:
        log.warning("The files of %s are incomplete, so it is installed again.", entry.name)
    # Open weights neither replace gated ones nor are fetched a second time.
    takes_lesser = not (present and (is_current or present.clones))
    try:
        dataclasses.replace(installer, options=options).from_catalogue(entry, takes_lesser=takes_lesser)
    except HubRefusal as error:
        if not is_current:
            raise
        log.warning("%s still cannot clone. %s", entry.name, error)
        return
    record["clones"] = entry.clones and installed.describe(installer.new)["clones"]
    if entry.name not in catalogue.entries():
        record |= {"licence": entry.card} | _summary(find_model(installer.new)[1])
    installer.finish(record)


def remove(name: str) -> None:
    """Delete a model, what was derived from it, and any download of it."""
    entry = catalogue.lookup(name) if installed.is_name(name) else installed.find_entry(name)
    folder = catalogue.folder_for(name)
    new, downloads = swap.beside(folder, "new"), [entry.source().folder] if entry else []
    if not any(os.path.lexists(path) for path in (folder, new, swap.beside(folder, "old"), *downloads)):
        raise ModelError(f"{name} is not installed. See `qtts models` for what is.")
    with exclusively(folder, name), entry.source().in_use(keep=False) if entry else contextlib.nullcontext():
        ownership.discard(new)
        swap.put(folder, None, is_named=True)
