"""Models that need no converting: which one of a folder or repository is meant, and which files go with it."""

import collections
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath, PurePosixPath

from qtts.errors import ModelError, OptionError
from qtts.families import families, find_model, is_model, translator_of
from qtts.families.base import INT8_SUFFIX, IS_A_CODEC, SOURCE_SUFFIX, Family
from qtts.files.hub import HubSource, Source
from qtts.models import checksums
from qtts.options import DEFAULT_QUANT
from qtts.weights.conversion import Conversion
from qtts.weights.gguf_file import GGUFFile, architecture_of

log = logging.getLogger("qtts")
_QUANT = re.compile(r"[-._](b?f16|f32|mixed|i?q\d[-_][0-9a-z]{1,3}(?:_[a-z]{1,2})?)$", re.IGNORECASE)
_PART = re.compile(r"tokenizer|codec|code.predictor|vocoder|mmproj", re.IGNORECASE)
_CODEC = re.compile(r"(tokenizer|codec)[-_.]", re.IGNORECASE)
MOST_EXACT_FIRST = ("f32", "bf16", "f16", "q8_0")
NAMED_AFTER_MAIN = (SOURCE_SUFFIX, INT8_SUFFIX, checksums.SUFFIX)  # the suffixes of a main file's own companions
_NOTICES = ("MODEL_CARD", "LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE")
_MOST_SHOWN = 12


def named_quant(name: str) -> str | None:
    found = _QUANT.search(PurePath(name).stem)
    return found[1].lower().replace("-", "_") if found else None


def renamed_for(main: Path, quant: str) -> str:
    """The name of a model's main file in another weight type."""
    return f"{_QUANT.sub('', main.stem)}-{quant.upper()}.gguf" if main.suffix.lower() == ".gguf" else main.name


def plan_conversion(source: Source, entry: str | None, quant: str) -> tuple[Family, Conversion]:
    for family in families().values():
        if conversion := family.plan_conversion(source, quant, entry):
            return family, conversion
    if not isinstance(source, HubSource):
        path = source.folder / (entry or "")
        if any(file.suffix.lower() == ".gguf" for file in (path, *path.glob("[!.]*"))):
            find_model(path)  # which says what is there instead
    raise ModelError(
        f"{f'{source}/{entry}' if entry else source} is not a checkpoint that qtts knows. Give the whole folder of "
        "one, as it is on the hub, Pocket TTS's YAML file, or a converted model on this machine. "
        "Of a Piper voice, give the .onnx file that has its .onnx.json beside it."
    )


def prepare_ready(source: Source, main: str) -> None:
    """An .onnx model is not converted, but planning checks it before any download, and fetches what it needs."""
    if main.lower().endswith(".onnx"):
        plan_conversion(source, main, "f32")


def model_of(name: str) -> str:
    """A file's name without its weight type and suffix."""
    return _QUANT.sub("", str(PurePosixPath(name).with_suffix("")))


def is_mmproj(name: str) -> bool:
    return name.lower().endswith(".gguf") and "mmproj" in PurePosixPath(name).name.lower()


def is_checkpoint(names: Sequence[str]) -> bool:
    return "config.json" in names and any(name.endswith(".safetensors") and "/" not in name for name in names)


def address_in(source: Source) -> Callable[[str], str]:
    """A function that gives a file of this source as a user would name it."""
    if not isinstance(source, HubSource):
        return lambda name: str(source.folder / name)
    pinned = "" if source.revision == "main" else f"@{source.revision}"
    return lambda name: f"hf://{source}/{name}{pinned}"


def quant_of(main: Path) -> str:
    """A model's weight type: the one in its file's name, or else that of most of its weights."""
    if main.suffix.lower() != ".gguf":
        return "f32"
    if named := named_quant(main.name):
        return named
    weights: collections.Counter[str] = collections.Counter()
    for tensor in GGUFFile(main).tensors.values():
        weights[tensor.type.name.lower()] += tensor.size
    return max(weights, key=weights.__getitem__, default="f32")


def require_quant(main: Path, quant: str | None) -> None:
    if quant not in (None, held := quant_of(main)):
        raise OptionError(f"{main.name} is {held}, and is installed as it is. Leave out --quant, or give a checkpoint.")


def choose(names: Sequence[str], quant: str | None, where: str, address: Callable[[str], str]) -> str:
    """The one main file of this weight type. `address` says how a user names a file."""
    if len(names) == 1 and named_quant(names[0]) is None:
        return names[0]
    suited = [name for name in names if named_quant(name) == (quant or DEFAULT_QUANT)]
    types = sorted(set(filter(None, map(named_quant, names))))
    if quant and types and not suited:
        raise OptionError(f"{where} has no model in {quant}. Give --quant one of: {', '.join(types)}.")
    models = set(map(model_of, names))
    suited = suited or list(names)
    # Another model is no stand-in, though it may be the only one of this type.
    if len(models) == len(suited) == 1:
        if len(names) > 1 and quant is None:
            log.info("Taking %s. --quant chooses among: %s.", suited[0], ", ".join(types))
        return suited[0]
    if len(models) == 1 and len(suited) == len(types):
        raise OptionError(f"{where} has this model in several types. Give --quant one of: {', '.join(types)}.")
    if quant and len(suited) == 1:
        return suited[0]
    choices = suited if len(suited) > 1 else names
    shown = ", ".join(choices[:_MOST_SHOWN]) + (" and more" if len(choices) > _MOST_SHOWN else "")
    raise ModelError(f"{where} holds several models: {shown}. Name one, as in {address(choices[0])}")


def _by_name(main: str, siblings: Sequence[str]) -> list[str]:
    """What is named after the main file, the other parts of a split model, and the licence."""
    model, is_split, _ = main.partition("-talker-")
    own = [PurePath(main).stem + suffix for suffix in NAMED_AFTER_MAIN]
    found = [name for name in siblings if name in (*own, f"{main}.json", *_NOTICES)]
    if is_split:
        predictors = [name for name in siblings if name.startswith(f"{model}-code-predictor-")]
        found += [name for name in predictors if named_quant(name) == named_quant(main)] or predictors[:1]
        found += [name for name in siblings if name == f"{model}-tokenizer.gguf"]
    vocoders = [
        name for name in siblings if name.endswith("-vocoder.onnx") and main.startswith(name.split("vocoder")[0])
    ]
    return [main, *found, *vocoders, *(name for name in siblings if vocoders and name == "config.json")]


def local_main(path: Path, quant: str | None) -> Path | None:
    """The main file that a file or folder means. None if it may have to be converted."""
    if not path.is_dir():
        return find_model(path)[1] if path.suffix.lower() in (".gguf", ".onnx") and not translator_of(path) else None
    files = sorted(path.glob("[!.]*"))
    if mains := [file.name for file in files if is_model(file)]:
        types = set(map(named_quant, mains))
        if quant and quant not in types and len(set(map(model_of, mains))) == 1:
            quant = next((each for each in MOST_EXACT_FIRST if each in types), None)  # to requantise
        return path / choose(mains, quant, str(path), address_in(Source(path)))
    if any(file.suffix.lower() in (".safetensors", ".yaml", ".yml") or translator_of(file) for file in files):
        return None
    if any(file.suffix == checksums.SUFFIX for file in files):
        checksums.verify(path)
    return find_model(path)[1]  # which says what is there instead


def local_files(main: Path) -> dict[str, Path]:
    """A model's files by name. Their folder may hold much else, as one of downloads does."""
    siblings = [path for path in sorted(main.parent.glob("[!.]*")) if path.is_file()]
    names = [*_by_name(main.name, [path.name for path in siblings]), *checksums.listed(main)]
    if main.suffix.lower() == ".gguf":
        family, kind = find_model(main)[0], architecture_of(main)
        related = [path for path in siblings if path.suffix == ".gguf" and _is_of(path, kind) and path != main]
        codecs = [path for path in related if family.explain(path) == IS_A_CODEC]
        if codecs and not any(path.name in names for path in codecs):
            names.append(max(codecs, key=lambda path: path.stat().st_size).name)  # as loading chooses
    return {name: main.parent / name for name in names if (main.parent / name).is_file()}


def _is_of(path: Path, architecture: str) -> bool:
    try:
        return architecture_of(path).startswith(architecture)
    except ModelError:  # some other download, which may be broken
        return False


def hub_main(source: HubSource, names: Sequence[str], quant: str | None) -> str | None:
    """A repository's main file, judged by names to spare a download. None if it may be a checkpoint."""
    if is_checkpoint(names):
        return None
    known = set(names)
    ggufs = [name for name in names if name.lower().endswith(".gguf") and not _PART.search(PurePath(name).name)]
    mains = ggufs + [name for name in names if name.endswith(".onnx") and f"{name}.json" in known]
    return choose(mains, quant, str(source), address_in(source)) if mains else None


def _codec_for(main: str, architecture: str, names: Sequence[str]) -> list[str]:
    """The nearest codec file: of the same weight type, as publishers pair them, or else the most exact."""
    path, order = PurePosixPath(main), (named_quant(main), *MOST_EXACT_FIRST)
    makers = [re.split(r"[^a-z]", each.lower())[0] for each in (path.name, architecture)]

    def rank(codec: PurePosixPath) -> tuple[bool, int]:
        quant = named_quant(codec.name)
        return codec.parent != path.parent, order.index(quant) if quant in order else len(order)

    codecs = [each for each in map(PurePosixPath, names) if each.suffix == ".gguf" and _CODEC.search(each.name)]
    codecs = [each for each in codecs if re.split(r"[^a-z]", each.name.lower())[0] in makers]  # not another family's
    return [str(min(codecs, key=rank))] if codecs else []


def hub_files(source: HubSource, names: Sequence[str], main: str, quant: str | None) -> dict[str, Path]:
    """Download a model, and give its files by their names without folders."""
    if main not in names:
        raise ModelError(f"{source} has no file {main}. Check the name, or give the repository alone.")
    folder, name = PurePosixPath(main).parent, PurePosixPath(main).name
    if named_quant(name) or name.lower().endswith(".onnx"):  # before the download, if its name tells
        require_quant(Path(name), quant)
    prepare_ready(source, main)
    siblings = [each.name for each in map(PurePosixPath, names) if each.parent == folder]
    files = {each: source.file(str(folder / each)) for each in _by_name(name, siblings)}
    require_quant(files[name], quant)
    if listing := files.get(PurePath(name).with_suffix(checksums.SUFFIX).name):
        wanted = [str(folder / each) for each in checksums.listed(listing.with_name(name)) if each not in files]
    elif name.lower().endswith(".gguf") and not any(each.endswith(".onnx") for each in files):
        find_model(files[name])  # another engine's file is refused before its codec is fetched
        wanted = _codec_for(main, architecture_of(files[name]), names)
    else:
        wanted = []
    return files | {PurePosixPath(each).name: source.file(each) for each in wanted}
