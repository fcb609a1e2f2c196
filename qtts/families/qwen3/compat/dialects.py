"""Telling apart the projects whose GGUF files all call themselves qwen3-tts."""

import enum
import re
from pathlib import Path

from qtts.families.base import HOW_TO_CONVERT, IS_A_CODEC, MMPROJ_KIND
from qtts.families.qwen3.config import ARCHITECTURE, CODEC_ARCHITECTURE
from qtts.weights.gguf_file import GGUFFile, architecture_of

SPLIT_TALKER = re.compile(r"(?P<model>.+)-talker-(?P<quant>[^-]+)\.gguf")
_SPLIT_PART = re.compile(r".+-(code-predictor-[^-]+|tokenizer)\.gguf")
_OUR_KEY = f"{ARCHITECTURE}.talker.block_count"


class Dialect(enum.Enum):
    TALKER = enum.auto()  # qwentts.cpp's, which is ours too
    CODEC = enum.auto()  # likewise
    QTS = enum.auto()  # the qts engine's single file, or its split talker
    QTS_PART = enum.auto()
    PREDICT_WOO = enum.auto()
    LLAMA = enum.auto()  # llama.cpp's backbone or mmproj
    CRISP_ASR = enum.auto()
    UNKNOWN = enum.auto()


def dialect_of(path: Path) -> Dialect | None:
    """Whose Qwen3-TTS file this is, or None if it is something else."""
    architecture = architecture_of(path)
    if architecture == "clip":
        return Dialect.LLAMA if GGUFFile(path).fields.text(MMPROJ_KIND, "") == "qwen3tts_gen" else None
    if not re.match(r"qwen3[-_]?tts", architecture):
        return None
    if architecture == ARCHITECTURE:
        with path.open("rb") as start:  # the key comes early, which saves parsing the vocabulary
            if _OUR_KEY.encode() in start.read(4096):
                return Dialect.TALKER
    file = GGUFFile(path)
    keys = file.fields.under(architecture)
    if architecture == ARCHITECTURE and _OUR_KEY in file.fields:
        return Dialect.TALKER
    if architecture == "qwen3tts" and "token_embd.weight" in file.tensors:
        return Dialect.LLAMA
    if architecture == "qwen3tts_tokenizer" or (architecture == "qwen3tts" and "tts_model_type" in keys):
        return Dialect.CRISP_ASR
    if architecture == CODEC_ARCHITECTURE and "num_codebooks" in keys:
        return Dialect.PREDICT_WOO
    if architecture == CODEC_ARCHITECTURE and any(name.startswith("tok_dec.") for name in file.tensors):
        return Dialect.CODEC
    if "talker.text_embd.weight" not in file.tensors:
        return Dialect.QTS_PART if _SPLIT_PART.fullmatch(path.name) else Dialect.UNKNOWN
    if SPLIT_TALKER.fullmatch(path.name) and architecture.startswith(ARCHITECTURE):
        return Dialect.QTS
    if architecture != ARCHITECTURE or "block_count" not in keys:
        return Dialect.UNKNOWN
    if "model_type" in keys or any(name.startswith("spk_enc.") for name in file.tensors):
        return Dialect.PREDICT_WOO
    return Dialect.QTS


def explain(path: Path) -> str | None:
    """Why this Qwen3-TTS file cannot be loaded, or None if it is not one."""
    explanations: dict[Dialect | None, str] = {
        Dialect.CODEC: IS_A_CODEC,
        Dialect.QTS_PART: "is one part of a split model of the qts engine. Load the -talker- file that goes with it.",
        Dialect.PREDICT_WOO: (
            f"seems to be made for predict-woo's qwen3-tts.cpp, whose files qtts cannot run. {HOW_TO_CONVERT}"
        ),
        Dialect.LLAMA: (
            "is one of llama.cpp's two files for Qwen3-TTS, which must be converted first. "
            "With the backbone and its mmproj in one folder, run: qtts pull FOLDER --as NAME"
        ),
        Dialect.CRISP_ASR: f"is Qwen3-TTS made for CrispASR, whose files qtts cannot run. {HOW_TO_CONVERT}",
        Dialect.UNKNOWN: (
            "seems to be Qwen3-TTS in the layout of another engine. "
            f"qtts opens those of qwentts.cpp, llama.cpp and the qts engine. {HOW_TO_CONVERT}"
        ),
    }
    return explanations.get(dialect_of(path))
