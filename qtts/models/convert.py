"""From a checkpoint of any family, on the hub or on disk, or from a converted model, to a model folder."""

import contextlib
import dataclasses
import filecmp
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from qtts.errors import DownloadError, ModelError, OptionError, OutputError, one_line
from qtts.families import find_model, is_model
from qtts.families.base import INT8_SUFFIX, SOURCE_SUFFIX, Family
from qtts.files import atomic, ownership
from qtts.files.hub import ADDRESS, REPOSITORY, HubSource, Source
from qtts.machine import limited_cores
from qtts.models import checksums, installed, llama_files, model_files, requantise
from qtts.models.origin import note_hub_id, note_path, original_of
from qtts.options import ConvertOptions
from qtts.weights.conversion import MIXED, Conversion
from qtts.weights.gguf_file import close_scratch, scratch_folder

log = logging.getLogger("qtts")
_STAGING = ".converting-"
_MOVING = ".moving-in"
_OWN_SUFFIXES = (SOURCE_SUFFIX, INT8_SUFFIX, checksums.SUFFIX)


def check_family(family: Family, options: ConvertOptions) -> None:
    if options.quant == MIXED and not family.has_predictor:
        raise OptionError(
            f"A {family.name} model has no code predictor, so it cannot be mixed. Choose another --quant."
        )
    if options.int8_snr is not None and family.add_int8_vocoder is None:
        raise OptionError(f"A {family.name} model has no int8 vocoder. Leave out --vocoder.")


def convert(source: str | os.PathLike[str], out: Path, quant: str | None = None, **options: Any) -> Path:
    """Convert a folder, a file, an installed model, a hub id or an hf:// address. Returns the model's main file."""
    checked, (found, entry) = ConvertOptions(quant, **options), find_source(source)
    with found.in_use(keep=checked.keep):
        return convert_source(found, entry, Path(out), checked, str(source))


def find_source(source: str | os.PathLike[str]) -> tuple[Source, str | None]:
    path = Path(source)
    if path.is_dir():
        return Source(path), None
    if path.exists():
        return Source(path.parent), path.name
    if isinstance(source, str) and installed.is_name(source):
        if present := installed.find(source):
            return Source(present.folder), None
        raise ModelError(f"{source} is not installed. To get it in a weight type, run: qtts pull {source} --quant TYPE")
    named = REPOSITORY.fullmatch(source) or ADDRESS.fullmatch(source) if isinstance(source, str) else None
    if not named or (path.suffix.lower() in (".yaml", ".yml") and "name" not in named.groupdict()):
        raise ModelError(
            f"There is no checkpoint at {source}. Give a folder, a config, or a hub id such as OWNER/NAME."
        )
    return HubSource(named["id"], named["revision"]), named.groupdict().get("name")


def convert_source(
    source: Source, entry: str | None, out: Path, options: ConvertOptions, origin: str | None = None
) -> Path:
    """`origin` is what the user called the source, which is noted for `qtts verify`."""
    # Staging is first, so that a bad folder fails before a download. The sums of BLAS change with its thread count.
    with (
        _staging(out) as staging,
        limited_cores(options.threads),
        threadpool_limits(1, "blas"),
    ):
        source.check_outputs = lambda names: _require_free(out, names)
        converted = requantise.find_converted(source, entry)
        is_ready = str(converted or entry).lower().endswith(".onnx")
        asked = dataclasses.replace(options, quant=options.quant or "f32") if is_ready else options
        family, conversion = plan_asked(source, entry, asked)
        if converted:
            quant = asked.written_quant()
            requantise.require_no_loss(converted, out, quant, conversion)
            source.check_outputs([model_files.renamed_for(converted, quant)])
        check_family(family, options)
        if conversion.source_type:
            log.warning(
                "%s was already rounded to %s, and no weight type brings back what that lost. "
                "The original checkpoint gives a more exact model.",
                converted or source,
                conversion.source_type,
            )
        # Calibrating loads the model, which repacks its weights.
        atomic.require_room(out, conversion.size * (1 if options.int8_snr is None else 2), "The converted model")
        if options.calibrates and family.load_watched and conversion.main and conversion.main.small_tensors:
            from qtts.calibration.converting import write_calibrated

            write_calibrated(conversion, conversion.main, staging)
        else:
            write_with_progress(conversion, staging)
        add_int8_vocoder(staging, options.int8_snr)
        main, is_hub_id = find_model(staging)[1], isinstance(source, HubSource)
        if converted and family.reference_quant:
            origin = original_of(converted)
            is_hub_id = not Path(origin).is_absolute()
            if options.vocoder is None and converted.with_suffix(INT8_SUFFIX).exists():
                shutil.copyfile(converted.with_suffix(INT8_SUFFIX), main.with_suffix(INT8_SUFFIX))
        is_translated = conversion.source_type and not converted  # then its source is nothing to measure against
        noted = origin if family.reference_quant and not is_translated else None
        if noted and is_hub_id:
            note_hub_id(main, noted)
        checksums.write(main)
        if noted and not is_hub_id:
            note_path(main, str(Path(noted).resolve()))
        return _move_in(staging, out)


def write_with_progress(conversion: Conversion, folder: Path) -> None:
    with tqdm(desc="Converting", total=conversion.values, unit=" weights", unit_scale=True, disable=None) as bar:
        conversion.write(folder, bar.update)


def add_int8_vocoder(folder: Path, int8_snr: float | None) -> None:
    if int8_snr is not None:
        family, main = find_model(folder)
        if family.add_int8_vocoder:
            family.add_int8_vocoder(main, int8_snr)


def plan(source: Source, entry: str | None, quant: str) -> tuple[Family, Conversion]:
    if converted := requantise.find_converted(source, entry):
        return requantise.plan(converted, quant)
    return model_files.plan_conversion(source, entry, quant)


def plan_asked(source: Source, entry: str | None, options: ConvertOptions) -> tuple[Family, Conversion]:
    """A checkpoint is the more exact, so llama.cpp's files come second. They have weight types of their own."""
    try:
        return plan(source, entry, options.written_quant())
    except (ModelError, OptionError) as error:
        if isinstance(error, DownloadError) or not (found := llama_files.plan_pair(source, entry, options.quant)):
            raise
        return found


@contextlib.contextmanager
def _staging(out: Path) -> Iterator[Path]:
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


def _require_free(out: Path, names: list[str]) -> set[str]:
    """Refuse if a model of these files, the main one first, would replace any that qtts did not write.

    Returns the checksums of what qtts did write there.
    """
    main = out / names[0]
    deleted = (path.with_suffix(".gguf") for path in out.glob(f"[!.]*{checksums.SUFFIX}"))  # their parts may be left
    noted = checksums.noted({main, *deleted, *filter(is_model, out.glob("[!.]*"))})
    for note in out.glob(f".*{_MOVING}"):
        noted.update(note.read_text("ascii", "replace").split())
    for path in (*(out / name for name in names), *map(main.with_suffix, _OWN_SUFFIXES)):
        ownership.require_ours(path, noted)
        ownership.require_unprotected(path)
    return noted


def _move_in(staging: Path, out: Path) -> Path:
    """The main file follows the files that it needs, so that it is never seen without them."""
    main = find_model(staging)[1]
    parts = [path for path in staging.iterdir() if path != main]
    others = [path.name for path in sorted(out.glob("[!.]*")) if path.name != main.name and is_model(path)]
    own = [main.with_suffix(suffix) for suffix in _OWN_SUFFIXES]
    shared = [path for path in parts if others and path not in own and (out / path.name).exists()]
    written = [path for path in parts if not (path in shared and _is_copy(path, out / path.name))]
    noted = _require_free(out, [path.name for path in (main, *written)])  # again, since converting takes minutes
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
