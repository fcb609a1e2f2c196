"""The model families. Each is a folder here with a `FAMILY` in its `__init__`."""

import functools
import importlib
from pathlib import Path

from qtts.errors import ModelError
from qtts.families.base import HOW_TO_CONVERT, IS_A_CODEC, Family

_MODEL_SUFFIXES = (".gguf", ".onnx")


@functools.cache
def families() -> dict[str, Family]:
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__init__.py"))
    found = (importlib.import_module(f"{__name__}.{folder}").FAMILY for folder in folders)
    return {family.name: family for family in found}


def is_model(path: Path) -> bool:
    """Whether this is a model's main file."""
    try:
        return path.is_file() and any(family.recognises(path) for family in families().values())
    except ModelError:
        return False


def translator_of(path: Path) -> Family | None:
    """The family that converts this file of llama.cpp's."""
    try:
        if path.suffix.lower() != ".gguf" or not path.is_file():
            return None
        found = (each for each in families().values() if each.translation and each.translation.recognises(path))
        return next(found, None)
    except ModelError:
        return None


def _what_it_is(path: Path) -> str:
    """Finish a sentence that starts with the name of a file that no family runs."""
    from qtts.weights.gguf_file import GGUFFile, architecture_of

    if path.suffix.lower() != ".gguf":
        return "is not a model. Give a .gguf file, a Piper .onnx with its .onnx.json, or a folder."
    for family in families().values():
        if explanation := family.explain(path):
            return explanation
    architecture = architecture_of(path) or "unnamed"
    if architecture.endswith("tokenizer"):
        return IS_A_CODEC
    guess = " It seems to be a language model." if "token_embd.weight" in GGUFFile(path).tensors else ""
    return f"is a GGUF of the architecture {architecture[:60]!r}, which qtts does not run.{guess} {HOW_TO_CONVERT}"


def find_model(path: Path) -> tuple[Family, Path]:
    """The family and main file of the one model in a folder, or of a file."""
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
    except OSError as error:
        raise ModelError(f"Cannot read the folder {path}: {error.strerror}. Check its permissions.") from error
    if path.is_dir():
        files = [file for file in files if file.suffix.lower() in _MODEL_SUFFIXES and not file.name.startswith(".")]
    found = [(family, file) for file in files for family in families().values() if family.recognises(file)]
    if len(found) == 1:
        return found[0]
    if found:
        raise ModelError(f"{path} holds several models: {', '.join(file.name for _, file in found)}. Name one of them.")
    if any(path.glob("*.safetensors")) and not files:
        raise ModelError(f"{path} is a checkpoint, not a converted model. Run: qtts convert {path} OUT")
    if files:
        likeliest = min(files, key=lambda file: (file.suffix.lower() != ".gguf", "tokenizer" in file.name))
        raise ModelError(f"{likeliest} {_what_it_is(likeliest)}")
    raise ModelError(f"{path} holds no model. Make one with `qtts convert`, or see `qtts models`.")
