"""llama.cpp keeps a model as a backbone and an mmproj. This finds the two that are meant, in a folder or repository."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from qtts.errors import DownloadError, ModelError
from qtts.families import find_model, translator_of
from qtts.families.base import Family
from qtts.files.hub import HubSource, Source
from qtts.models.model_files import MOST_EXACT_FIRST, address_in, choose, is_mmproj, model_of, named_quant
from qtts.options import QUANTS
from qtts.weights.conversion import Conversion
from qtts.weights.gguf_file import architecture_of


def _parts(source: Source) -> tuple[list[str], list[str]]:
    """The backbones and the mmprojs. On the hub they are judged by name, so that nothing needless is downloaded."""
    if isinstance(source, HubSource):
        names = [name for name in source.names() if name.lower().endswith(".gguf")]
        mmprojs = list(filter(is_mmproj, names))
    else:
        names = [path.name for path in sorted(source.folder.glob("[!.]*")) if translator_of(path)]
        mmprojs = [name for name in names if architecture_of(source.folder / name) == "clip"]
    return [name for name in names if name not in mmprojs], mmprojs


def _going_with(name: str, others: Sequence[str]) -> list[str]:
    """Those that are named after the same model, if any are."""

    def key(each: str) -> str:
        return re.sub(r"mmproj|[\W_]", "", PurePosixPath(model_of(each)).name.lower())

    alike = [each for each in others if key(each) == key(name)] or list(others)
    return [each for each in alike if PurePosixPath(each).parent == PurePosixPath(name).parent] or alike


def _best(names: Sequence[str], *preferred: str | None) -> str:
    """Of a preferred type, or else of the most exact. Below 8 bits, the names of the types sort by their bits."""
    by_type = {named_quant(name) or "": name for name in names}
    return by_type[next((kind for kind in (*preferred, *MOST_EXACT_FIRST) if kind in by_type), max(by_type))]


def _backbone(source: Source, names: Sequence[str], quant: str | None) -> str:
    if len(names) == 1:
        return names[0]
    if quant in QUANTS and quant not in map(named_quant, names):  # then it is converted to that
        if len(set(map(model_of, names))) == 1:
            return _best(names)
        quant = None
    return choose(names, quant, str(source), address_in(source))


def _mmproj(source: Source, backbone: str, names: Sequence[str], quant: str | None) -> str:
    if not (names := _going_with(backbone, names)):
        raise ModelError(
            f"{source} has no whole mmproj file, which {backbone} needs. Download that into the same folder."
        )
    if len(set(map(model_of, names))) > 1:
        raise ModelError(
            f"{source} holds several mmproj files, and none is named after {backbone}. Name the right one."
        )
    own = named_quant(backbone)
    if quant not in (None, own):
        return _best(names)
    return _best(names, own, *(() if own in (None, *MOST_EXACT_FIRST) else ("q8_0",)))


def _family(path: Path) -> Family:
    if family := translator_of(path):
        return family
    find_model(path)  # which says what else it is
    raise ModelError(f"{path.name} is no part of a model of llama.cpp. Name the model's own file.")


def plan_pair(source: Source, entry: str | None, quant: str | None) -> tuple[Family, Conversion] | None:
    """`entry` may name either file. `quant` chooses among the types that are there, or else is converted to."""
    if entry and not entry.lower().endswith(".gguf"):
        return None
    try:
        backbones, mmprojs = _parts(source)
    except DownloadError:
        return None
    if entry not in (None, *backbones, *mmprojs) or not (mmprojs or (backbones and not isinstance(source, HubSource))):
        return None
    if entry in mmprojs:
        backbones, mmprojs = _going_with(entry, backbones), [entry]
    if not backbones:
        raise ModelError(
            f"{source} has no whole backbone, which {mmprojs[0]} needs. Download that into the same folder."
        )
    backbone = entry if entry in backbones else _backbone(source, backbones, quant)
    mmproj = source.file(_mmproj(source, backbone, mmprojs, quant))
    _family(mmproj)  # before the larger download
    main = source.file(backbone)
    family = _family(main)
    return (family, family.translation.plan(source, main, mmproj, quant)) if family.translation else None
