"""From a hub checkpoint to qwentts.cpp's GGUF pair and our vocoder graph."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qtts.errors import ModelError
from qtts.families.qwen3.config import ARCHITECTURE, CODEC_ARCHITECTURE, Config, VocoderConfig
from qtts.families.qwen3.files import CODEC_FILE, require_matching_codec
from qtts.families.qwen3.keys import codec_keys, talker_keys, tokenizer_keys
from qtts.families.qwen3.layout import codec_entries, talker_entries
from qtts.families.qwen3.tokenizer import ADDED, NORMAL, UNUSED
from qtts.families.qwen3.vocoder import vocoder_recipe
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.files.hub import Source
from qtts.files.sniff import read_json, read_small, unreadable
from qtts.weights.checkpoint import Checkpoint
from qtts.weights.conversion import Conversion, MainFile, plan_tensors
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.gguf_writer import Pending, write_gguf
from qtts.weights.provenance import general_keys


def _fields(path: Path) -> Fields:
    return Fields(read_json(path), path)


def _checkpoint(source: Source, folder: str = "") -> Checkpoint:
    index = None if source.find(f"{folder}model.safetensors") else source.find(f"{folder}model.safetensors.index.json")
    if index is None:
        return Checkpoint(source.file(f"{folder}model.safetensors"))
    shards = _fields(index).section("weight_map")
    names = sorted({shards.text(tensor) for tensor in shards.values}) or ["model.safetensors"]
    return Checkpoint(*(source.file(folder + name) for name in names))


def _merges(path: Path) -> list[str]:
    try:
        lines = [line.rstrip("\r") for line in read_small(path, "merges").decode("utf-8-sig").split("\n")]
    except UnicodeDecodeError as error:
        raise unreadable(path, "UTF-8", error) from error
    # Only a first line can be a comment: 96 real merges begin with "#".
    if lines[0].startswith("#version"):
        del lines[0]
    return [line for line in lines if line]


def _tokenizer(source: Source) -> tuple[Fields, list[str], Fields]:
    """The vocabulary, the merges, and the added tokens by id. Transformers 5 saves them in tokenizer.json alone."""
    settings = _fields(source.file("tokenizer_config.json"))
    if "added_tokens_decoder" in settings or (path := source.find("tokenizer.json")) is None:
        vocabulary, merges_path = _fields(source.file("vocab.json")), source.file("merges.txt")
        return vocabulary, _merges(merges_path), settings.section("added_tokens_decoder", {})
    whole = _fields(path)
    model = whole.section("model")
    try:
        merges = [each if isinstance(each, str) else " ".join(each) for each in model.values["merges"]]
        added = {str(each["id"]): each for each in whole.values["added_tokens"]}
    except (KeyError, TypeError) as error:
        raise unreadable(path, "as a tokenizer", "it must list its merges and added tokens") from error
    return model.section("vocab"), merges, Fields(added, path, label="added_tokens.")


def _tokenizer_keys(source: Source, rows: int) -> dict[str, Any]:
    vocabulary, merges, added = _tokenizer(source)
    entries = {vocabulary.integer(token, least=0, most=rows - 1): (token, NORMAL) for token in vocabulary.values}
    for merge in merges:
        parts = merge.split(" ")
        if len(parts) != 2 or not all(part in vocabulary for part in (*parts, "".join(parts))):
            raise ModelError(
                f"The tokenizer's merges hold {merge[:40]!r}, which does not join two tokens of {vocabulary.path}. "
                "Download the model again."
            )
    for number in added.values:
        if not number.isdecimal() or len(number) > 9 or int(number) >= rows:
            raise added.invalid(number, f"under an id below {rows}")
        entries[int(number)] = added.section(number).text("content"), ADDED
    listed = [entries.get(index, (f"<|unused-{index}|>", UNUSED)) for index in range(max(entries, default=0) + 1)]
    return tokenizer_keys([token for token, _ in listed], [kind for _, kind in listed], merges)


def _talker_file(config: Config, quant: str) -> str:
    size = re.sub(r"[^\w.]", "", config.size_label)
    return f"qwen-talker-{size}-{config.mode.replace('_', '')}-{quant.upper()}.gguf"


def plan(source: Source, quant: str, entry: str | None = None) -> Conversion | None:
    config_path = None if entry else source.find("config.json")
    if config_path is None or "talker_config" not in (json := _fields(config_path)):
        return None
    if source.find("speech_tokenizer/config.json") is None:
        raise ModelError(
            f"{source} lacks speech_tokenizer/config.json. Copy that folder from the model it was tuned from."
        )
    codec_json = _fields(source.file("speech_tokenizer/config.json"))
    generation_path = source.find("generation_config.json")
    generation = _fields(generation_path) if generation_path else Fields({}, config_path)
    codec_metadata = codec_keys(codec_json)
    codec_fields = Fields(codec_metadata, codec_json.path)
    # Checked before the weights are downloaded.
    config = Config.read(Fields(talker_keys(json, generation, False), config_path))
    require_matching_codec(config, VocoderConfig.read(codec_fields), codec_json.path)
    source.check_outputs([_talker_file(config, quant), CODEC_FILE, "vocoder.onnx"])
    tokenizer = _tokenizer_keys(source, config.text_vocabulary)

    checkpoint = _checkpoint(source)
    # Official fine-tunes keep the speaker encoder's config and drop its tensors.
    has_encoder = any(name.startswith("speaker_encoder.") for name in checkpoint.shapes)
    metadata = talker_keys(json, generation, has_encoder)
    talker = plan_tensors(checkpoint, list(talker_entries(Fields(metadata, config_path))), quant)
    codec = plan_tensors(_checkpoint(source, "speech_tokenizer/"), list(codec_entries(codec_fields)), "f32")
    # The codec says nothing of its source, so that it stays the same file for every model that shares it.
    keys = general_keys(source, quant) | metadata | tokenizer
    return pair_conversion(keys, talker, codec_metadata, codec, quant)


def pair_conversion(
    keys: dict[str, Any],
    talker: list[Pending],
    codec_metadata: dict[str, Any],
    codec: list[Pending],
    quant: str,
    source_type: str | None = None,
) -> Conversion:
    name = _talker_file(Config.read(Fields(keys, Path())), quant)

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        with atomic.replacing(folder / name) as talker_path:
            write_gguf(talker_path, ARCHITECTURE, keys, talker, advance)
            with atomic.replacing(folder / CODEC_FILE) as codec_path:
                write_gguf(codec_path, CODEC_ARCHITECTURE, codec_metadata, codec, advance)
            codec_file = GGUFFile(folder / CODEC_FILE)
            vocoder_recipe(codec_file).save_beside(codec_file)

    return Conversion.of(MainFile(ARCHITECTURE, keys, talker), write, codec, source_type)
