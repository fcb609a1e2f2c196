"""From a YAML config, and the files that it names, to one GGUF."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from qtts.errors import ModelError
from qtts.families.pocket.config import ARCHITECTURE, Config
from qtts.families.pocket.files import PRESET, model_keys
from qtts.families.pocket.layout import entries
from qtts.families.pocket.variants import DEFAULTS, GATED, HOW_TO_CLONE, LICENCES, OPEN, PRESET_REVISION, variant_config
from qtts.families.pocket.voice_formats import state_tensors
from qtts.files import atomic
from qtts.files.fields import Fields
from qtts.files.hub import HubRefusal, Source
from qtts.files.sniff import read_small, unreadable
from qtts.text.decoding import decode_text
from qtts.text.tokenizer import count_tokens
from qtts.weights.checkpoint import Checkpoint
from qtts.weights.conversion import Conversion, MainFile, plan_tensors, stored_type
from qtts.weights.gguf_file import TensorInfo
from qtts.weights.gguf_writer import Pending, write_gguf
from qtts.weights.provenance import general_keys, without_paths

log = logging.getLogger("qtts")
VARIANT = "pocket:"  # an entry that names an official config instead of a file
_TRAINING_NAMES = {
    "condition_provider.conditioners.transcript_in_segment.embed.weight": "conditioner.embed.weight",
    "condition_provider.conditioners.speaker_wavs.output_proj.weight": "speaker_proj_weight",
    "fuser.padding_value": "bos_before_voice",
}
_TRAINING_ONLY = re.compile(r"quantizer\.(vq\.|logvar_)|_codebook|wavlm_")
_OFFICIAL = re.compile(rf"hf://(?:{GATED}|{OPEN})/(?P<folder>languages/[^/]+)/model\.safetensors(@\w+)?")
_OPEN_WEIGHTS = "weights_path_without_voice_cloning"
_FULLEST = "english_2m_2026-10"  # it states every setting of the networks but weights_path and Mimi's max_period
_SETTINGS = {
    *("flow_lm", "mimi", "weights_path", _OPEN_WEIGHTS, "default_temperature", "default_eos_threshold"),
    *("model_recommended_frames_after_eos", "replace_characters", "remove_semicolons", "capitalize_first_letter"),
    *("pad_with_spaces_for_short_inputs", "append_terminal_punctuation"),
}


def read_yaml(path: Path) -> Fields:
    import yaml

    try:
        text = decode_text(read_small(path, "YAML"), str(path))
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)) and text.count("*") > 20:
            raise ValueError("it has over 20 aliases")  # each can multiply its size
        values = yaml.safe_load(text)
        json.dumps(values, default=str)  # it is stored as JSON
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise unreadable(path, "YAML", error) from error
    if not isinstance(values, dict):
        raise unreadable(path, "as a Pocket TTS config", "it must hold a mapping")
    if "flow_lm" in values and (unknown := [str(key)[:60] for key in values if key not in _SETTINGS]):
        log.warning("Ignoring settings in %s that qtts does not know: %s.", path, ", ".join(unknown[:10]))
    return Fields(values, path)


def _require_known(fields: Fields, known: Mapping[str, Any]) -> None:
    """A setting of the networks that qtts does not know may change the sound. The official package refuses it too."""
    fields.require({str(key): None for key in fields.values if key not in (*known, "weights_path", "max_period")})
    for key, inner in known.items():
        if isinstance(inner, dict) and key in fields:
            _require_known(fields.section(key), inner)


def _bundle(source: Source, fields: Fields) -> str:
    """The reference of the weights that can be had: the gated ones, or else the open ones."""
    reference = fields.text("weights_path")
    if _OPEN_WEIGHTS not in fields:
        return reference
    try:
        return reference if source.find_referenced(reference) or not source.takes_lesser else fields.text(_OPEN_WEIGHTS)
    except HubRefusal:  # not a lost connection: that download should resume
        if not source.takes_lesser:
            raise
        return fields.text(_OPEN_WEIGHTS)


def _backbone_name(name: str) -> str | None:
    if re.match(r"flow\.w_s_t\.|num_ema_updates$|condition_provider\..*learnt_padding$", name):
        return None
    return "flow_lm." + _TRAINING_NAMES.get(name, name).replace("in_proj_weight", "in_proj.weight")


def _mimi_name(name: str) -> str | None:
    """Training wraps each convolution once more."""
    if _TRAINING_ONLY.search(name):
        return None
    name = re.sub(r"\.(conv|convtr)\.\1\.", r".\1.", name.removeprefix("model."))
    return "mimi." + name.replace("in_proj_weight", "in_proj.weight")


def _mimi(path: Path) -> Checkpoint:
    checkpoint = Checkpoint(path)
    if any(name.startswith("mimi.") for name in checkpoint.shapes):
        return checkpoint.renamed(lambda name: name if name.startswith("mimi.") else None)
    return checkpoint.without_weight_norm().renamed(_mimi_name)


def _checkpoint(source: Source, fields: Fields) -> tuple[Checkpoint, str]:
    """Open the weights, and give the backbone's reference too. Mimi may have a file of its own."""
    reference, mimi = (fields.section(part).text("weights_path", None) for part in ("flow_lm", "mimi"))
    if reference and "weights_path" not in fields:
        mimi = fields.section("mimi").text("weights_path")
        checkpoint = Checkpoint(source.referenced(reference)).renamed(_backbone_name)
    else:
        reference = _bundle(source, fields)
        checkpoint = Checkpoint(source.referenced(reference))
        checkpoint.renamed(lambda name: None if mimi and name.startswith("mimi.") else name)
    if mimi:
        checkpoint.include(_mimi(source.referenced(mimi)))
    return checkpoint, reference


def _preset_files(source: Source, reference: str, weights: Path) -> list[Path]:
    """A preset fits only the weights that made it, so the official ones go with official weights alone."""
    if not (official := _OFFICIAL.fullmatch(reference)):
        return sorted(weights.with_name("embeddings").glob("[!.]*.safetensors"))
    address = f"hf://{OPEN}/{official['folder']}/embeddings/{{}}.safetensors@{PRESET_REVISION}"
    found = {name: source.find_referenced(address.format(name)) for name in LICENCES}
    if missing := [name for name, path in found.items() if path is None]:
        log.warning("The hub lacks these presets for this model, so they are left out: %s.", ", ".join(missing))
    return [path for path in found.values() if path]


def _preset(path: Path, config: Config, quant: str) -> Pending | None:
    def read() -> Any:
        return state_tensors(read_small(path, "a voice"), str(path)).get("state")

    state, stack = read(), config.backbone
    if state is None or state.shape != (stack.layers, 2, state.shape[2], stack.kv_heads, stack.head_dim):
        log.warning("Leaving out the voice %s, which was made for another model.", path.stem)
        return None
    shape = stack.layers, 2, state.shape[2], stack.kv_heads * stack.head_dim
    kind = stored_type("state", shape[-1], quant, [state])
    return Pending(TensorInfo(PRESET + path.stem.lower()[:48], shape, kind), lambda: [read().reshape(-1, shape[-1])])


def _shareable(settings: Mapping[Any, Any]) -> dict[Any, Any]:
    """A model may be shared, and should not say where its maker keeps files."""
    known = {key: value for key, value in settings.items() if key in _SETTINGS}
    # These are text to speak, in which a slash makes no path.
    replacements = {key: value for key, value in known.items() if key == "replace_characters"}
    return {**without_paths(known), **replacements}


def plan(source: Source, quant: str, entry: str | None) -> Conversion | None:
    if entry and entry.startswith(VARIANT):
        name = entry.removeprefix(VARIANT)
        fields = Fields(variant_config(name), Path(name))
    elif entry and entry.lower().endswith((".yaml", ".yml")):
        name, fields = Path(entry).stem, read_yaml(source.file(entry))
    else:
        return None
    config = Config.read(fields)
    for part in ("flow_lm", "mimi"):
        _require_known(fields.section(part), variant_config(_FULLEST)[part])
    file_name = f"pocket-tts-{name}-{quant.upper()}.gguf"
    source.check_outputs([file_name])
    tokenizer_path = source.referenced(fields.section("flow_lm").section("lookup_table").text("tokenizer_path"))
    tokenizer = read_small(tokenizer_path, "a tokenizer")
    if (size := count_tokens(tokenizer, tokenizer_path)) != config.tokens:
        raise ModelError(f"{tokenizer_path} has {size} tokens, but {fields.path} says {config.tokens}. Use its own.")
    checkpoint, reference = _checkpoint(source, fields)
    tensors = plan_tensors(checkpoint, list(entries(config)), quant)
    # The open weights have an encoder of zeros, which would give every recording the same voice.
    is_open = reference.startswith(f"hf://{OPEN}/") or reference != fields.text("weights_path", reference)
    clones = not is_open and bool(checkpoint.floats("mimi.encoder.model.0.conv.weight").any())
    tensors = [each for each in tensors if clones or not each.info.name.startswith("tok_enc.")]
    presets = (_preset(path, config, quant) for path in _preset_files(source, reference, checkpoint.path))
    tensors += {each.info.name: each for each in presets if each}.values()
    if not clones:
        log.warning("These are the open weights, which speak but cannot clone. To clone, %s.", HOW_TO_CLONE)
    # A folder on this machine may be called anything, so only the names of the config and of a repository count.
    words = re.split(r"[\W_]+", f"{name} {reference if reference.startswith('hf://') else ''}".lower())
    language = next((word for word in words if word in DEFAULTS), None)
    keys = general_keys(source, quant, source.holder_of(reference))
    keys |= model_keys(name, _shareable(fields.values), tokenizer, language, clones)

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        with atomic.replacing(folder / file_name) as path:
            write_gguf(path, ARCHITECTURE, keys, tensors, advance)

    return Conversion.of(MainFile(ARCHITECTURE, keys, tensors), write)
