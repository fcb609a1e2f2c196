"""Saying what a file seems to be when no family runs it."""

from pathlib import Path

from qtts.errors import ModelError
from qtts.families.qwen3.dialects import Dialect, dialect_of
from qtts.files.gguf_file import GGUFFile, architecture_of

_CONVERT = "See `qtts models`, or make a model from its original checkpoint with `qtts convert`."
_CODEC = "is a codec, which cannot speak alone. Load the talker file that goes with it."
_DIALECTS = {
    Dialect.CODEC: _CODEC,
    Dialect.QTS_PART: "is one part of a split model of the qts engine. Load the -talker- file that goes with it.",
    Dialect.PREDICT_WOO: f"seems to be made for predict-woo's qwen3-tts.cpp, whose files qtts cannot run. {_CONVERT}",
    Dialect.UNKNOWN: (
        "seems to be Qwen3-TTS in the layout of another engine, such as llama.cpp or CrispASR. "
        f"qtts opens those of qwentts.cpp and the qts engine. {_CONVERT}"
    ),
}


def _what(path: Path) -> str:
    if path.suffix.lower() != ".gguf":
        return "is not a model. Give a .gguf file, a Piper .onnx with its .onnx.json, or a folder."
    if (dialect := dialect_of(path)) in _DIALECTS:
        return _DIALECTS[dialect]
    architecture = architecture_of(path) or "unnamed"
    if architecture.endswith("tokenizer"):
        return _CODEC
    guess = " It seems to be a language model." if "token_embd.weight" in GGUFFile(path).tensors else ""
    return f"is a GGUF of the architecture {architecture[:60]!r}, which qtts does not run.{guess} {_CONVERT}"


def explain(files: list[Path]) -> ModelError:
    """Why the likeliest of these files is no model."""
    path = min(files, key=lambda file: (file.suffix.lower() != ".gguf", "tokenizer" in file.name))
    return ModelError(f"{path} {_what(path)}")
