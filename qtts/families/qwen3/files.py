"""Finding the files of a model, and saying what they hold."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OptionError
from qtts.families.qwen3 import int8_file, qts_folder
from qtts.families.qwen3.config import Config, VocoderConfig
from qtts.families.qwen3.dialects import Dialect, dialect_of
from qtts.files.gguf_file import GGUFFile, GGUFView
from qtts.graphs.stored import Recipe
from qtts.options import LoadOptions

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
    if vocoder.books != config.groups or vocoder.book_size != config.predictor.vocabulary:
        raise ModelError(
            f"The codec {path} has {vocoder.books} codebooks of {vocoder.book_size}, but the talker writes "
            f"{config.groups} of {config.predictor.vocabulary}. Use the codec that came with the talker."
        )
    if config.talker.vocabulary < vocoder.book_size or config.codec_ids["eos"] < vocoder.book_size:
        raise ModelError(f"The talker's ids overlap the codes of {path}. Use the codec that came with the talker.")


def vocoder_recipe(codec: GGUFFile, int8: GGUFFile | None = None) -> Recipe:
    module, config = "qtts.families.qwen3.vocoder_graph", VocoderConfig.read(codec.fields)
    if int8 is None:
        return Recipe(module, "vocoder", True, "tok_dec.", (config,))
    arguments = config, int8.path.resolve(), int8.header_digest(), int8_file.takes_signed_weights()
    return Recipe(module, "int8_vocoder", True, "tok_dec.", arguments)


@dataclass(frozen=True)
class ModelFiles:
    talker: GGUFFile  # with our tensor names and keys, whatever the dialect
    config: Config
    codec: GGUFFile | None  # the qts engine's folders have none
    open_vocoder: Callable[[], Any]


def _open_talker(path: Path) -> GGUFFile:
    return qts_folder.open_talker(path) if dialect_of(path) is Dialect.QTS else GGUFFile(path)


def _with_stateless_vocoder(talker: GGUFFile, config: Config, options: LoadOptions) -> ModelFiles:
    from qtts.families.qwen3.stateless_vocoder import StatelessVocoder

    path = options.codec or talker.path.with_name(qts_folder.VOCODER_FILE)
    if not path.is_file():
        raise ModelError(
            f"The vocoder {path} is missing. Put it there, or name a qwen-tokenizer-12hz GGUF with the codec option."
        )
    if config.codec_ids["eos"] < config.predictor.vocabulary:
        raise ModelError(f"In {talker.path}, the special ids overlap the codes. Download the model again.")
    return ModelFiles(talker, config, None, lambda: StatelessVocoder(path, config.groups, options))


def open_model(path: Path, options: LoadOptions) -> ModelFiles:
    from qtts.families.qwen3.vocoder import Vocoder

    talker = _open_talker(path)
    config = Config.read(talker.fields)
    if isinstance(talker, GGUFView) and (options.codec is None or options.codec.suffix.lower() == ".onnx"):
        return _with_stateless_vocoder(talker, config, options)
    if "vocoder_context" in options.given:
        raise OptionError("vocoder_context does not apply: this model's vocoder keeps its whole state. Leave it out.")
    codec = open_codec(path, options.codec)
    require_matching_codec(config, VocoderConfig.read(codec.fields), codec.path)
    int8 = int8_file.for_codec(path, codec)
    return ModelFiles(talker, config, codec, lambda: Vocoder(codec, options, int8))


def describe(path: Path) -> dict[str, Any]:
    config = Config.read(_open_talker(path).fields)
    stacks = {"talker": config.talker, "predictor": config.predictor}
    return {
        "mode": config.mode,
        "size": config.size,
        **{name: f"{stack.layers} layers of width {stack.width}" for name, stack in stacks.items()},
        "vocoder": int8_file.summary(int8_file.beside(path)),
        "voices": sorted(config.speakers),
        "languages": config.selectable_languages,
    }
