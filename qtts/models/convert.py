"""From a checkpoint of any family, on the hub or on disk, or from a converted model, to a model folder."""

import dataclasses
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from qtts.errors import ModelError, OptionError
from qtts.families import find_model
from qtts.families.base import INT8_SUFFIX, Family
from qtts.files import atomic
from qtts.files.hub import ADDRESS, REPOSITORY, HubSource, Source
from qtts.machine import limited_cores
from qtts.models import installed, llama_files, model_files, origin, output_folder, requantise
from qtts.options import ConvertOptions
from qtts.weights.conversion import MIXED, Conversion

log = logging.getLogger("qtts")


def check_family(family: Family, options: ConvertOptions) -> None:
    if options.quant == MIXED and not family.has_predictor:
        raise OptionError(
            f"A {family.name} model has no code predictor, so it cannot be mixed. Choose another --quant."
        )
    if options.int8_snr is not None and family.add_int8_vocoder is None:
        raise OptionError(f"A {family.name} model has no int8 vocoder. Leave out --vocoder.")


def convert(source: str | os.PathLike[str], out: Path, quant: str | None = None, **options: Any) -> Path:
    """Convert a folder, a file, an installed model, a hub id or an hf:// address. Returns the model's main file."""
    checked = ConvertOptions(quant, **options)
    found, entry = find_source(source)
    with found.in_use(keep=checked.keep):
        return convert_source(found, entry, Path(out), checked, str(source))


def find_source(source: str | os.PathLike[str]) -> tuple[Source, str | None]:
    """The folder or repository that the user means, and the file in it if one was named."""
    path = Path(source)
    if path.is_dir():
        return Source(path), None
    if path.exists():
        return Source(path.parent), path.name
    if isinstance(source, str) and installed.is_name(source):
        if present := installed.find(source):
            return Source(present.folder), None
        raise ModelError(f"{source} is not installed. To get it in a weight type, run: qtts pull {source} --quant TYPE")
    if isinstance(source, str):
        if address := ADDRESS.fullmatch(source):
            return HubSource(address["id"], address["revision"]), address["name"]
        is_config = path.suffix.lower() in (".yaml", ".yml")  # a mistyped path must not be sent to the hub
        if not is_config and (repository := REPOSITORY.fullmatch(source)):
            return HubSource(repository["id"], repository["revision"]), None
    raise ModelError(f"There is no checkpoint at {source}. Give a folder, a config, or a hub id such as OWNER/NAME.")


def convert_source(
    source: Source, entry: str | None, out: Path, options: ConvertOptions, source_name: str | None = None
) -> Path:
    """Plan, write and move in a model. `source_name` is what the user called the source, kept for `qtts verify`."""
    # Staging is first, so that a bad folder fails before a download. The sums of BLAS change with its thread count.
    with output_folder.staging_in(out) as staging, limited_cores(options.threads), threadpool_limits(1, "blas"):
        converted = requantise.find_converted(source, entry)
        family, conversion = _checked_plan(source, entry, converted, out, options)
        main = _write(family, conversion, staging, options)
        if family.reference_quant is None:
            source_name = None
        elif converted:
            is_copy = conversion.main is None and options.int8_snr is None  # which must not be measured against itself
            source_name = origin.recorded_source(converted) if is_copy else origin.original_of(converted)
            if options.vocoder is None and converted.with_suffix(INT8_SUFFIX).exists():
                shutil.copyfile(converted.with_suffix(INT8_SUFFIX), main.with_suffix(INT8_SUFFIX))
        elif conversion.source_type:  # a source that was already rounded is nothing to measure against
            source_name = None
        elif source_name and not isinstance(source, HubSource):
            source_name = str(Path(source_name).resolve())
        origin.write_with_checksums(main, source_name)
        return output_folder.move_in(staging, out)


def _checked_plan(
    source: Source, entry: str | None, converted: Path | None, out: Path, options: ConvertOptions
) -> tuple[Family, Conversion]:
    """Plan, and refuse what would lose a file or not fit on the disk. `converted` is a model to requantise."""
    source.check_outputs = lambda names: output_folder.require_free(out, names)
    if str(converted or entry).lower().endswith(".onnx"):  # it is used as it is
        options = dataclasses.replace(options, quant=options.quant or "f32")
    family, conversion = plan_asked(source, entry, converted, options)
    if converted:
        quant = requantise.quant_for(converted, options)
        requantise.require_no_loss(converted, out, quant, conversion)
        output_folder.require_free(out, [model_files.renamed_for(converted, quant)])
    check_family(family, options)
    if conversion.source_type:
        log.warning(
            "%s was already rounded to %s, and no weight type brings back what that lost. "
            "The original checkpoint gives a more exact model.",
            converted or source,
            conversion.source_type,
        )
    copies = 1 if options.int8_snr is None else 2  # calibrating a vocoder loads the model, which repacks its weights
    atomic.require_room(out, copies * conversion.size, "The converted model")
    return family, conversion


def _write(family: Family, conversion: Conversion, folder: Path, options: ConvertOptions) -> Path:
    """Write the weights, calibrated where that applies. Returns the main file."""
    if options.calibrates and family.load_watched and conversion.main and conversion.main.small_tensors:
        from qtts.calibration.converting import write_calibrated

        write_calibrated(conversion, conversion.main, folder)
    else:
        write_with_progress(conversion, folder)
    add_int8_vocoder(folder, options.int8_snr)
    return find_model(folder)[1]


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


def plan_asked(
    source: Source, entry: str | None, converted: Path | None, options: ConvertOptions
) -> tuple[Family, Conversion]:
    """Like `plan`, but the source may be llama.cpp's files too. `converted` is what `find_converted` gave for it."""
    if converted:
        return requantise.plan(converted, requantise.quant_for(converted, options))
    if parts := llama_files.find_parts(source, entry, options.quant):
        return llama_files.plan_pair(source, entry, parts, options.quant)
    return model_files.plan_conversion(source, entry, options.written_quant())
