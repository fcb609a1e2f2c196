"""From the hub's layout to one GGUF."""

import logging
from collections.abc import Callable
from pathlib import Path

from qtts.audio.reading import read_recording
from qtts.audio.reference import prepare_reference
from qtts.errors import ModelError
from qtts.families.kyutai.config import ARCHITECTURE, MIMI, Config, require_convertible
from qtts.families.kyutai.files import PRESET, model_keys
from qtts.families.kyutai.layout import mimi_entries, mimi_name, model_entries
from qtts.families.kyutai.voice_formats import KEY, read_embedding
from qtts.families.kyutai.voices import PREFIX_SECONDS, PRESETS, REPOSITORY, file_for
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.files.hub import HubRefusal, HubSource, Source
from qtts.files.sniff import read_json, read_small
from qtts.text.tokenizer import count_tokens
from qtts.weights.checkpoint import Checkpoint
from qtts.weights.conversion import Conversion, MainFile, plan_tensors
from qtts.weights.gguf_file import TensorInfo, TensorType
from qtts.weights.gguf_writer import Pending, write_gguf
from qtts.weights.provenance import general_keys, without_paths

log = logging.getLogger("qtts")


def _preset_files(source: Source, config: Config) -> dict[str, Path]:
    """A model from the hub gets some of the hub's voices; a folder, those in its `voices` folder."""
    if not isinstance(source, HubSource):
        paths = (source.folder / "voices").glob("*.safetensors" if config.voice_width else "*.wav")
        return {path.name.partition(".")[0].lower()[:48]: path for path in sorted(paths)}
    try:
        voices = source.other(REPOSITORY, None)
        return {name: path for name, where in PRESETS.items() if (path := voices.find(file_for(where, config)))}
    except HubRefusal as error:
        log.warning("The model will have no preset voices. %s", error)
        return {}


def _preset(name: str, path: Path, config: Config) -> Pending:
    if config.voice_width:
        values = read_embedding(read_small(path, "a voice"), path).tensors[KEY]
        if values.shape[1] != config.voice_width:
            raise ModelError(f"{path} is not a voice for this model. Remove it, and convert again.")
    else:
        reference = prepare_reference(read_recording(path), has_transcript=False, longest=PREFIX_SECONDS)
        values = reference.at(config.sample_rate)
    return Pending(TensorInfo(PRESET + name, values.shape, TensorType.F32), lambda: [values])


def plan(source: Source, quant: str, entry: str | None = None) -> Conversion | None:
    path = None if entry else source.find("config.json")
    if path is None or "tts_config" not in (fields := Fields(read_json(path), path)):
        return None
    codec_path = source.file(fields.text("mimi_config_name")) if "mimi_config_name" in fields else None
    codec = Fields(read_json(codec_path), codec_path) if codec_path else Fields(MIMI, path)
    config = Config.read(fields, codec)
    require_convertible(fields, codec)
    name = "".join(filter(str.isalnum, config.signature.partition("@")[0]))[:40]
    file_name = f"kyutai-tts-{name}-{quant.upper()}.gguf"
    source.check_outputs([file_name])
    tokenizer_path = source.file(fields.text("tokenizer_name"))
    tokenizer = read_small(tokenizer_path, "a tokenizer")
    if (size := count_tokens(tokenizer, tokenizer_path)) > config.text_count:
        raise ModelError(f"{tokenizer_path} has {size} tokens, but {path} says {config.text_count}. Use its own.")
    model = Checkpoint(source.file(fields.text("moshi_name")))
    model.renamed(lambda name: name.replace("in_proj.weight", "in_proj_weight"))
    stacked = not any(".in_projs." in name for name in model.shapes)
    tensors = plan_tensors(model, list(model_entries(config, stacked=stacked)), quant)
    mimi = Checkpoint(source.file(fields.text("mimi_name"))).renamed(mimi_name)
    tensors += plan_tensors(mimi, list(mimi_entries(config)), "f32")
    tensors += [_preset(name, file, config) for name, file in _preset_files(source, config).items()]
    stored, stored_codec = (Fields(without_paths(each.values), each.path) for each in (fields, codec))
    keys = {"general.name": f"kyutai-tts-{name}"} | general_keys(source, quant)
    keys |= model_keys(stored, stored_codec, tokenizer, isinstance(source, HubSource))

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        with atomic.replacing(folder / file_name) as partial:
            write_gguf(partial, ARCHITECTURE, keys, tensors, advance)

    return Conversion.of(MainFile(ARCHITECTURE, keys, tensors), write)
