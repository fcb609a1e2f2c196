"""The model families. Each is a folder here with a `FAMILY` in its `__init__`."""

import functools
import importlib
from pathlib import Path

from qtts.errors import ModelError
from qtts.families.base import Family

_MODEL_SUFFIXES = (".gguf", ".onnx")


@functools.cache
def families() -> dict[str, Family]:
    folders = sorted(path.parent.name for path in Path(__file__).parent.glob("*/__init__.py"))
    found = (importlib.import_module(f"{__name__}.{folder}").FAMILY for folder in folders)
    return {family.name: family for family in found}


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
        from qtts.families.strangers import explain

        raise explain(files)
    raise ModelError(f"{path} holds no model. Make one with `qtts convert`, or see `qtts models`.")
