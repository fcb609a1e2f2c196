"""llama.cpp keeps a model as a backbone and an mmproj. This finds the two that are meant, in a folder or repository."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from qtts.errors import DownloadError, ModelError
from qtts.families import find_model, translator_of
from qtts.families.base import Family, Translation
from qtts.files.hub import HubSource, Source
from qtts.models import catalogue
from qtts.models.model_files import (
    MOST_EXACT_FIRST,
    address_in,
    choose,
    is_checkpoint,
    is_mmproj,
    model_of,
    named_quant,
)
from qtts.options import QUANTS
from qtts.weights.conversion import Conversion
from qtts.weights.gguf_file import architecture_of

_WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+")


class Parts(NamedTuple):
    """The names of llama.cpp's files in a source."""

    backbones: list[str]
    mmprojs: list[str]


def _names_in(source: Source) -> list[str]:
    if not isinstance(source, HubSource):
        return [path.name for path in sorted(source.folder.glob("[!.]*"))]
    if any(source.repository == entry.repository for entry in catalogue.entries().values()):
        return []  # these are known to be checkpoints, so the hub is not asked
    try:
        return source.names()
    except DownloadError:  # fetching it as a checkpoint will use what is cached, or say what is wrong
        return []


def find_parts(source: Source, entry: str | None, quant: str | None) -> Parts | None:
    """llama.cpp's files, or None if the source is of another kind. On the hub only their names are looked at."""
    if entry and not entry.lower().endswith(".gguf"):
        return None
    names = _names_in(source)
    if entry is None and is_checkpoint(names) and quant in (None, *QUANTS):  # that is the more exact
        return None
    if isinstance(source, HubSource):
        if any("-talker-" in name for name in names if entry in (None, name)):  # which needs no converting
            return None
        mmprojs = list(filter(is_mmproj, names))
        names = [name for name in names if name.lower().endswith(".gguf")] if mmprojs else []
    else:
        names = [name for name in names if translator_of(source.folder / name)]
        mmprojs = [name for name in names if architecture_of(source.folder / name) == "clip"]
    if not names or entry not in (None, *names):
        return None
    return Parts([name for name in names if name not in mmprojs], mmprojs)


def _going_with(name: str, others: Sequence[str]) -> list[str]:
    """The other files that are named after the same model as this one, or all of them if none is."""

    def key(each: str) -> list[str]:
        """Words in any order, since llama.cpp's converter orders those of its two files differently."""
        return sorted(_WORD.findall(PurePosixPath(model_of(each)).name.lower().replace("mmproj", "")))

    alike = [each for each in others if key(each) == key(name)] or list(others)
    return [each for each in alike if PurePosixPath(each).parent == PurePosixPath(name).parent] or alike


def _best(names: Sequence[str], *preferred: str | None) -> str:
    """The file of a preferred type, or else the most exact. Below 8 bits, the types' names sort by their bits."""
    by_type = {named_quant(name) or "": name for name in names}
    for kind in (*preferred, *MOST_EXACT_FIRST):
        if kind and kind in by_type:
            return by_type[kind]
    return by_type[max(by_type)]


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
            f"{source} holds several mmproj files, and none is named after {backbone}. "
            "Put the two that belong together in a folder of their own, and give that."
        )
    own = named_quant(backbone)
    if quant not in (None, own):
        return _best(names)
    is_small = own not in (None, *MOST_EXACT_FIRST)
    return _best(names, own, "q8_0" if is_small else None)


def _translation(path: Path) -> tuple[Family, Translation]:
    family = translator_of(path)
    if family and family.translation:
        return family, family.translation
    find_model(path)  # which says what else it is
    raise ModelError(f"{path.name} is no part of a model of llama.cpp. Name the model's own file.")


def plan_pair(source: Source, entry: str | None, parts: Parts, quant: str | None) -> tuple[Family, Conversion]:
    """`entry` may name either file. `quant` chooses among the types that are there, or else is converted to."""
    backbones, mmprojs = parts
    if entry in mmprojs:
        backbones, mmprojs = _going_with(entry, backbones), [entry]
    if not backbones:
        raise ModelError(
            f"{source} has no whole backbone, which {mmprojs[0]} needs. Download that into the same folder."
        )
    backbone = entry if entry in backbones else _backbone(source, backbones, quant)
    mmproj = source.file(_mmproj(source, backbone, mmprojs, quant))
    _translation(mmproj)  # a wrong one is refused before the larger download
    main = source.file(backbone)
    family, translation = _translation(main)
    return family, translation.plan(source, main, mmproj, quant)
