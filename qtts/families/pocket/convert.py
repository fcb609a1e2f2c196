"""From a YAML config, and the files that it names, to one GGUF."""

import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qtts.errors import ModelError
from qtts.families.pocket import ARCHITECTURE
from qtts.families.pocket.config import Config
from qtts.families.pocket.files import PRESET, model_keys
from qtts.families.pocket.layout import entries
from qtts.families.pocket.presets import DEFAULTS, HOW_TO_CLONE, LICENCES
from qtts.families.pocket.variants import OPEN, PRESET_REVISION, variant_config
from qtts.families.pocket.voice_formats import state_tensors
from qtts.files import atomic
from qtts.files.checkpoint import Checkpoint
from qtts.files.conversion import Conversion, plan_tensors
from qtts.files.fields import Fields
from qtts.files.gguf_file import TensorInfo, TensorType
from qtts.files.gguf_writer import Pending, write_gguf
from qtts.files.hub import HubRefusal, Source
from qtts.files.sniff import read_small, unreadable
from qtts.text.tokenizer import count_tokens

log = logging.getLogger("qtts")
VARIANT = "pocket:"  # an entry that names an official config instead of a file
_TRAINING_NAMES = {
    "condition_provider.conditioners.transcript_in_segment.embed.weight": "conditioner.embed.weight",
    "condition_provider.conditioners.speaker_wavs.output_proj.weight": "speaker_proj_weight",
    "fuser.padding_value": "bos_before_voice",
}


def _read_yaml(path: Path) -> Fields:
    import yaml

    try:
        text = read_small(path, "YAML")
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) and text.count(b"*") > 20:
            raise ValueError("it has over 20 aliases")  # each can multiply its size
        values = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise unreadable(path, "YAML", error) from error
    if not isinstance(values, dict):
        raise unreadable(path, "as a Pocket TTS config", "it must hold a mapping")
    return Fields(values, path)


def _bundle(source: Source, fields: Fields) -> tuple[Path, bool]:
    """The weights, and whether they are the ones that can clone."""
    try:
        return source.referenced(fields.text("weights_path")), True
    except ModelError as error:
        is_absent = isinstance(error, HubRefusal) or not fields.text("weights_path", "").startswith("hf://")
        if "weights_path_without_voice_cloning" not in fields or not is_absent:
            raise
        path = source.referenced(fields.text("weights_path_without_voice_cloning"))
        log.warning("Taking the open weights, which have the presets but cannot clone. To clone, %s.", HOW_TO_CLONE)
        return path, False


def _backbone_name(name: str) -> str | None:
    if re.match(r"flow\.w_s_t\.|num_ema_updates$|condition_provider\..*learnt_padding$", name):
        return None
    return "flow_lm." + _TRAINING_NAMES.get(name, name).replace("in_proj_weight", "in_proj.weight")


def _checkpoint(source: Source, fields: Fields) -> tuple[Checkpoint, bool]:
    """A config may name one file, or one for the backbone and one for Mimi."""
    backbone, mimi = (fields.section(part).text("weights_path", None) for part in ("flow_lm", "mimi"))
    if backbone and mimi and "weights_path" not in fields:
        checkpoint, clones = Checkpoint(source.referenced(backbone)).renamed(_backbone_name), True
    else:
        path, clones = _bundle(source, fields)
        checkpoint = Checkpoint(path).renamed(lambda name: None if mimi and name.startswith("mimi.") else name)
    if mimi:
        checkpoint.include(
            Checkpoint(source.referenced(mimi)).renamed(lambda name: name if name.startswith("mimi.") else None)
        )
    return checkpoint, clones


def _preset_files(source: Source, fields: Fields, weights: Path) -> Iterator[Path]:
    free = fields.text("weights_path_without_voice_cloning", "")
    if official := re.fullmatch(rf"(hf://{OPEN}/languages/[^/]+)/model\.safetensors(@\w+)?", free):
        for name in LICENCES:
            if path := source.find_referenced(f"{official[1]}/embeddings/{name}.safetensors@{PRESET_REVISION}"):
                yield path
    else:
        yield from sorted(weights.with_name("embeddings").glob("*.safetensors"))


def _preset(path: Path, config: Config, quant: str) -> Pending | None:
    def read() -> Any:
        return state_tensors(read_small(path, "a voice"), str(path)).get("state")

    state, stack = read(), config.backbone
    if state is None or state.shape != (stack.layers, 2, state.shape[2], stack.kv_heads, stack.head_dim):
        log.warning("Leaving out the voice %s, which was made for another model.", path.stem)
        return None
    kind = TensorType.F32 if quant == "f32" or np.abs(state).max() > 6e4 else TensorType.F16
    shape = stack.layers, 2, state.shape[2], stack.kv_heads * stack.head_dim
    return Pending(TensorInfo(PRESET + path.stem.lower()[:48], shape, kind), lambda: [read().reshape(-1, shape[-1])])


def plan(source: Source, quant: str, entry: str | None) -> Conversion | None:
    if entry and entry.startswith(VARIANT):
        name = entry.removeprefix(VARIANT)
        fields = Fields(variant_config(name), Path(name))
    elif entry and entry.lower().endswith((".yaml", ".yml")):
        name, fields = Path(entry).stem, _read_yaml(source.file(entry))
    else:
        return None
    config = Config.read(fields)
    tokenizer_path = source.referenced(fields.section("flow_lm").section("lookup_table").text("tokenizer_path"))
    tokenizer = read_small(tokenizer_path, "a tokenizer")
    if (size := count_tokens(tokenizer, tokenizer_path)) != config.tokens:
        raise ModelError(f"{tokenizer_path} has {size} tokens, but {fields.path} says {config.tokens}. Use its own.")
    checkpoint, clones = _checkpoint(source, fields)
    tensors = plan_tensors(checkpoint, list(entries(config)), quant)
    # The open weights have an encoder of zeros, which would give every recording the same voice.
    clones = clones and bool(checkpoint.floats("mimi.encoder.model.0.conv.weight").any())
    tensors = [each for each in tensors if clones or not each.info.name.startswith("tok_enc.")]
    tensors += filter(None, (_preset(path, config, quant) for path in _preset_files(source, fields, checkpoint.path)))
    words = re.split(r"[\W_]+", f"{name} {fields.text('weights_path', '')}".lower())
    language = next((word for word in words if word in DEFAULTS), None)
    keys = model_keys(
        name, {key: value for key, value in fields.values.items() if isinstance(key, str)}, tokenizer, language, clones
    )

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        with atomic.replacing(folder / f"pocket-tts-{name}-{quant.upper()}.gguf") as path:
            write_gguf(path, ARCHITECTURE, keys, tensors, advance)

    return Conversion.of(tensors, write)
