"""A model's one GGUF file: weights, settings, tokenizer and preset voices."""

import base64
import json
from pathlib import Path
from typing import Any

from qtts.errors import ModelError
from qtts.families.base import HOW_TO_CONVERT, MMPROJ_KIND, Fact
from qtts.families.pocket.config import ARCHITECTURE, Config
from qtts.families.pocket.layout import entries
from qtts.families.pocket.variants import GATED, LICENCES, OPEN, TEXT_HEADS
from qtts.text.tokenizer import Tokenizer, stored_tokenizer
from qtts.weights.conversion import Role, roles_of
from qtts.weights.gguf_file import GGUFFile, architecture_of

PRESET = "voice."  # the start of a preset's tensor name


def _engine_of(path: Path) -> str | None:
    """The other engine that this Pocket TTS file was made for. CrispASR's have our architecture's name."""
    architecture = architecture_of(path)
    if architecture == ARCHITECTURE:
        return "CrispASR" if any(key.startswith("pocket_tts.") for key in GGUFFile(path).fields.values) else None
    is_mmproj = architecture == "clip" and GGUFFile(path).fields.text(MMPROJ_KIND, "") == "pockettts_gen"
    return "llama.cpp" if is_mmproj or architecture == "pockettts" else None


def recognises(path: Path) -> bool:
    if architecture_of(path) != ARCHITECTURE:
        return False
    try:
        return _engine_of(path) is None
    except ModelError:  # a damaged one, as loading it will say
        return True


def explain(path: Path) -> str | None:
    engine = _engine_of(path)
    return engine and f"is Pocket TTS made for {engine}, whose files qtts cannot run. {HOW_TO_CONVERT}"


def model_keys(name: str, settings: Any, tokenizer: bytes, language: str | None, clones: bool) -> dict[str, Any]:
    keys = {"config": json.dumps(settings, default=str), "tokenizer": base64.b64encode(tokenizer).decode()}
    own = {**keys, "clones": clones} | ({"language": language} if language else {})
    return {"general.name": name} | {f"{ARCHITECTURE}.{key}": value for key, value in own.items()}


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.gguf = GGUFFile(path)
        self._keys = keys = self.gguf.fields.under(ARCHITECTURE)
        self.config = Config.read(keys.json("config"))
        self.name, self.clones = self.gguf.fields.text("general.name"), keys.flag("clones")
        self.languages = [keys.text("language")] if "language" in keys else []
        presets = sorted(name.removeprefix(PRESET) for name in self.gguf.tensors if name.startswith(PRESET))
        self.licences = {name: LICENCES.get(name, "unknown") for name in presets}

    def text_heads(self) -> tuple[tuple[int, int], ...]:
        """The heads that follow the text are known only for official weights, whatever name and shape others have."""
        origin, backbone = self.gguf.fields.text("general.source.repo_url", ""), self.config.backbone
        heads = TEXT_HEADS.get(self.name, ()) if origin.endswith((f"/{GATED}", f"/{OPEN}")) else ()
        return heads if all(layer < backbone.layers and head < backbone.heads for layer, head in heads) else ()

    def tokenizer(self) -> Tokenizer:
        return stored_tokenizer(self._keys)

    def tensor_roles(self) -> dict[str, Role]:
        return roles_of(entries(self.config)) | {PRESET + name: "state" for name in self.licences}

    def describe(self) -> dict[str, Any]:
        config, backbone = self.config, self.config.backbone
        return {
            "name": self.name,
            "backbone": Fact.of_layers(backbone.layers, backbone.width),
            "flow": Fact.of(
                "{kind}, {blocks} blocks of width {width}",
                kind=config.flow,
                blocks=config.flow_blocks,
                width=config.flow_width,
            ),
            "clones": self.clones,
            "voices": list(self.licences),
            "voice licences": self.licences,
            "languages": self.languages,
        }
