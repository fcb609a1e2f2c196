"""Piper voices: one small ONNX graph from phonemes to samples, for boards too small for the other families."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtts.errors import OptionError
from qtts.families.base import Family, Synthesizer
from qtts.options import LoadOptions

if TYPE_CHECKING:
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source


def config_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def _recognises(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and config_path(path).is_file()


def _load(path: Path, options: LoadOptions) -> Synthesizer:
    from qtts.families.piper.synthesizer import Piper

    return Piper(path, options)


def _describe(path: Path) -> dict[str, Any]:
    from qtts.families.piper.config import VoiceConfig

    config = VoiceConfig.read(path)
    return {"sample rate": config.sample_rate, "voices": list(config.speakers), "languages": [config.language]}


def _plan_conversion(source: "Source", quant: str, entry: str | None) -> "Conversion | None":
    """A voice is used as it is, so this is a copy."""
    import shutil

    from qtts.files import atomic
    from qtts.files.conversion import Conversion

    if not entry or not entry.endswith(".onnx"):
        return None
    if quant != "f32":
        raise OptionError("A Piper voice cannot be quantised. Use --quant f32, or load the .onnx file as it is.")
    files = [source.file(f"{entry}.json"), source.file(entry)]
    size = sum(file.stat().st_size for file in files)

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        for file in files:
            with atomic.replacing(folder / file.name) as partial:
                shutil.copyfile(file, partial)
        advance(size // 4)

    return Conversion(size // 4, size, write)


FAMILY = Family("piper", (), _recognises, _load, _describe, _plan_conversion)
