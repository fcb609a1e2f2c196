"""Finding the files of a model, and saying what they hold."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import ModelError, OptionError
from qtts.families.qwen3.config import ARCHITECTURE, CODEC_ARCHITECTURE, Config, VocoderConfig
from qtts.files.gguf_file import GGUFFile, architecture_of
from qtts.graphs.stored import Recipe
from qtts.options import LoadOptions

CODEC_FILE = "qwen-tokenizer-12hz-F32.gguf"


def is_talker(path: Path) -> bool:
    return architecture_of(path) == ARCHITECTURE


def open_codec(talker: Path, given: Path | None) -> GGUFFile:
    """The codec that was named, or else the most exact one beside the talker."""
    if given is None or given.is_dir():
        folder = given or talker.parent
        beside = [path for path in sorted(folder.glob("[!.]*.gguf")) if architecture_of(path) == CODEC_ARCHITECTURE]
        if not beside:
            raise ModelError(
                f"There is no codec in {folder}. Put a qwen-tokenizer-12hz GGUF beside {talker.name}, "
                "or name one with the codec option."
            )
        given = max(beside, key=lambda path: path.stat().st_size)
    codec = GGUFFile(given)
    if codec.architecture != CODEC_ARCHITECTURE:
        raise ModelError(f"{given} is not a Qwen3-TTS codec. Give the qwen-tokenizer-12hz GGUF as the codec.")
    return codec


def require_matching_codec(config: Config, vocoder: VocoderConfig, path: Path) -> None:
    if vocoder.books != config.groups or vocoder.book_size != config.predictor.vocabulary:
        raise ModelError(
            f"The codec {path} has {vocoder.books} codebooks of {vocoder.book_size}, but the talker writes "
            f"{config.groups} of {config.predictor.vocabulary}. Use the codec that came with the talker."
        )
    if config.talker.vocabulary < vocoder.book_size or config.codec_ids["eos"] < vocoder.book_size:
        raise ModelError(f"The talker's ids overlap the codes of {path}. Use the codec that came with the talker.")


def vocoder_recipe(codec: GGUFFile) -> Recipe:
    return Recipe("qtts.families.qwen3.vocoder_graph", "vocoder", True, "tok_dec.", (VocoderConfig.read(codec.fields),))


@dataclass(frozen=True)
class ModelFiles:
    talker: GGUFFile  # with our tensor names and keys, whatever the dialect
    config: Config
    codec: GGUFFile | None  # the qts engine's folders have none
    open_vocoder: Callable[[], Any]


def open_model(path: Path, options: LoadOptions) -> ModelFiles:
    from qtts.families.qwen3.vocoder import Vocoder

    talker = GGUFFile(path)
    config = Config.read(talker.fields)
    if "vocoder_context" in options.given:
        raise OptionError("vocoder_context does not apply: this model's vocoder keeps its whole state. Leave it out.")
    codec = open_codec(path, options.codec)
    require_matching_codec(config, VocoderConfig.read(codec.fields), codec.path)
    return ModelFiles(talker, config, codec, lambda: Vocoder(codec, options))


def describe(path: Path) -> dict[str, Any]:
    config = Config.read(GGUFFile(path).fields)
    stacks = {"talker": config.talker, "predictor": config.predictor}
    return {
        "mode": config.mode,
        "size": config.size,
        **{name: f"{stack.layers} layers of width {stack.width}" for name, stack in stacks.items()},
        "voices": sorted(config.speakers),
        "languages": config.selectable_languages,
    }
