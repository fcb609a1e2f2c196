"""Finding the files of a model, and saying what they hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OptionError
from qtts.families.base import Fact, resident_bytes
from qtts.families.qwen3 import int8_file
from qtts.families.qwen3.compat import qts_folder
from qtts.families.qwen3.compat.dialects import Dialect, dialect_of
from qtts.families.qwen3.config import Config, VocoderConfig
from qtts.families.qwen3.layout import language_entries
from qtts.options import LoadOptions
from qtts.weights.conversion import Role, roles_of
from qtts.weights.gguf_file import GGUFFile, GGUFView

CODEC_FILE = "qwen-tokenizer-12hz-F32.gguf"


def is_talker(path: Path) -> bool:
    return dialect_of(path) in (Dialect.TALKER, Dialect.QTS)


def open_codec(talker: Path, given: Path | None) -> GGUFFile:
    """The codec that was named, or else the most exact one beside the talker."""
    if given is None or given.is_dir():
        folder = given or talker.parent
        beside = [path for path in sorted(folder.glob("[!.]*.gguf")) if dialect_of(path) is Dialect.CODEC]
        if not beside:
            raise ModelError(
                f"There is no codec in {folder}. Put a qwen-tokenizer-12hz GGUF beside {talker.name}, "
                "or name one with the codec option."
            )
        given = max(beside, key=lambda path: path.stat().st_size)
    if dialect_of(given) is not Dialect.CODEC:
        raise ModelError(f"{given} is not a Qwen3-TTS codec that qtts reads. Give the qwen-tokenizer-12hz GGUF.")
    return GGUFFile(given)


def require_matching_codec(config: Config, vocoder: VocoderConfig, path: Path) -> None:
    if vocoder.books != config.codebooks or vocoder.book_size != config.codebook_size:
        raise ModelError(
            f"The codec {path} has {vocoder.books} codebooks of {vocoder.book_size}, but the talker writes "
            f"{config.codebooks} of {config.codebook_size}. Use the codec that came with the talker."
        )
    if config.talker_vocabulary < vocoder.book_size or config.codec_ids["eos"] < vocoder.book_size:
        raise ModelError(f"The talker's ids overlap the codes of {path}. Use the codec that came with the talker.")


@dataclass(frozen=True)
class ModelFiles:
    talker: GGUFFile  # with our tensor names and keys, whatever the dialect
    config: Config
    codec: GGUFFile | Path  # a path is the ONNX vocoder of the qts engine's folders
    int8_vocoder: GGUFFile | None = None


def _open_talker(path: Path) -> GGUFFile:
    return qts_folder.open_talker(path) if dialect_of(path) is Dialect.QTS else GGUFFile(path)


def _onnx_vocoder(talker: GGUFFile, codec: Path | None) -> Path | None:
    if isinstance(talker, GGUFView) and (codec is None or codec.suffix.lower() == ".onnx"):
        return codec or talker.path.with_name(qts_folder.VOCODER_FILE)
    return None


def open_model(path: Path, options: LoadOptions) -> ModelFiles:
    talker = _open_talker(path)
    config = Config.read(talker.fields)
    if onnx := _onnx_vocoder(talker, options.codec):
        if not onnx.is_file():
            raise ModelError(
                f"The vocoder {onnx} is missing. "
                "Put it there, or name a qwen-tokenizer-12hz GGUF with the codec option."
            )
        if config.codec_ids["eos"] < config.codebook_size:
            raise ModelError(f"In {talker.path}, the special ids overlap the codes. Download the model again.")
        return ModelFiles(talker, config, onnx)
    if "vocoder_context" in options.given:
        raise OptionError("vocoder_context does not apply: this model's vocoder keeps its whole state. Leave it out.")
    codec = open_codec(path, options.codec)
    require_matching_codec(config, VocoderConfig.read(codec.fields), codec.path)
    return ModelFiles(talker, config, codec, int8_file.for_codec(path, codec))


def weight_bytes(path: Path, codec: Path | None) -> int:
    talker = _open_talker(path)
    if onnx := _onnx_vocoder(talker, codec):
        return resident_bytes(talker.tensors.values()) + onnx.stat().st_size
    values = sum(tensor.size for name, tensor in open_codec(path, codec).tensors.items() if name.startswith("tok_dec."))
    return resident_bytes(talker.tensors.values()) + values * (1 if int8_file.beside(path) else 4)


def tensor_roles(path: Path) -> dict[str, Role]:
    if dialect_of(path) is Dialect.QTS:
        raise ModelError(
            f"{path} is in the qts engine's layout, which qtts runs as it is and cannot requantise. "
            "Convert the model's original checkpoint instead."
        )
    talker = GGUFFile(path)
    open_codec(path, None)  # without which the result could not speak
    return roles_of(language_entries(Config.read(talker.fields)))


def describe(path: Path) -> dict[str, Any]:
    config = Config.read(_open_talker(path).fields)
    stacks = {"talker": config.talker, "predictor": config.predictor}
    return {
        "mode": config.mode,
        "size": config.size,
        **{name: Fact.of_layers(stack.layers, stack.width) for name, stack in stacks.items()},
        "vocoder": int8_file.summary(int8_file.beside(path)),
        "clones": config.mode == "base",
        "voices": sorted(config.speakers),
        "languages": config.selectable_languages,
    }
