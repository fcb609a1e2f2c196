"""Planning to write a model that is converted already in another weight type."""

import collections
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from qtts.errors import OutputError
from qtts.families import find_model, is_model
from qtts.families.base import Family
from qtts.files import ownership
from qtts.files.hub import HubSource, Source
from qtts.models import checksums, installed, model_files
from qtts.options import QUANTS, ConvertOptions
from qtts.weights.conversion import EXACT, SOURCE_TYPE_KEY, Conversion, MainFile, Role, retyped
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.gguf_writer import copied, write_gguf
from qtts.weights.provenance import carried_keys

_LOSSLESS = ("f32", "bf16")  # the published checkpoints are BF16


def find_converted(source: Source, entry: str | None) -> Path | None:
    """The main file, if the source is a model on this machine. A checkpoint in the same folder comes first."""
    if isinstance(source, HubSource):
        return None
    if entry:
        return source.folder / entry if is_model(source.folder / entry) else None
    files = list(source.folder.glob("[!.]*"))
    needs_converting = any(file.suffix == ".safetensors" or model_files.is_mmproj(file.name) for file in files)
    if needs_converting or not any(map(is_model, files)):
        return None
    return model_files.local_main(source.folder, EXACT)


def _lossy_type(file: GGUFFile, roles: Mapping[str, Role]) -> str | None:
    """What its matrices were rounded to. The name is the better label, as in q4_k_m, but the tensors are the proof."""
    sizes: collections.Counter[str] = collections.Counter()
    for name, role in roles.items():
        if role not in ("float", "state") and (kind := file.info(name).type.name.lower()) not in _LOSSLESS:
            sizes[kind] += file.info(name).size
    if not sizes:
        return None
    named = model_files.quant_of(file.path)
    return named if named.startswith(("mixed", *sizes)) else sizes.most_common(1)[0][0]


def quant_for(main: Path, options: ConvertOptions) -> str:
    """A model may keep its own type, even one that qtts does not write."""
    held = model_files.quant_of(main)
    return held if options.quant == held else options.written_quant()


def plan(main: Path, quant: str) -> tuple[Family, Conversion]:
    checksums.verify(main)  # or else the result's own would vouch for damaged weights
    family = find_model(main)[0]
    if family.tensor_roles is None:
        return model_files.plan_conversion(Source(main.parent), main.name, quant)
    roles, file = family.tensor_roles(main), GGUFFile(main)
    lossy = _lossy_type(file, roles)
    names = file.tensors if quant in (*QUANTS, EXACT) else ()  # any other type is the file's own
    tensors = [retyped(file, name, roles.get(name, "float"), quant) for name in names]
    is_same = all(each.info.type == file.info(each.info.name).type for each in tensors)
    keys = file.typed_keys() if is_same else carried_keys(file, quant)
    if is_same:  # rounding again could only lose, and how it was rounded is still true
        tensors = [copied(info, file) for info in file.tensors.values()]
    files = model_files.local_files(main).values()
    others = [path for path in files if path != main and path.suffix not in model_files.NAMED_AFTER_MAIN]
    others = [path for path in others if path.name != installed.RECORD]

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        for path in others:
            shutil.copyfile(path, folder / path.name)
        write_gguf(folder / model_files.renamed_for(main, quant), file.architecture, keys, tensors, advance)

    values = sum(each.info.size for each in tensors)
    size = sum(each.info.nbytes for each in tensors) + sum(path.stat().st_size for path in others)
    if is_same:
        return family, Conversion(values, size, write)
    roundings = dict.fromkeys([*file.fields.text(SOURCE_TYPE_KEY, "").split(" and "), lossy])
    source_type = " and ".join(filter(None, roundings)) or None
    return family, Conversion(values, size, write, MainFile(file.architecture, keys, tensors), source_type)


def require_no_loss(main: Path, out: Path, quant: str, conversion: Conversion) -> None:
    """In the source's own folder, the result must replace neither it nor a more exact file."""
    if not ownership.is_same_file(main.parent, out):
        return
    if (out / installed.RECORD).exists():
        raise OutputError(
            f"{out} is an installed model's folder, which holds one model. Give another folder, "
            f"or run: qtts pull {out} --as NAME --quant {quant}"
        )
    target = out / model_files.renamed_for(main, quant)
    if ownership.is_same_file(target, main) or (conversion.source_type and target.exists()):
        raise OutputError(f"Cannot write {target}: the file of that name would be lost. Give another folder.")
