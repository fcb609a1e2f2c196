"""A model's one GGUF file: weights, settings, tokenizer and preset voices."""

import base64
import json
from pathlib import Path
from typing import Any

from qtts.families.pocket.config import ARCHITECTURE, Config
from qtts.families.pocket.variants import GATED, LICENCES, OPEN, TEXT_HEADS
from qtts.text.tokenizer import Tokenizer, stored_tokenizer
from qtts.weights.gguf_file import GGUFFile

PRESET = "voice."  # the start of a preset's tensor name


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
        """Known only for official weights: others of the same name and shape were trained to other heads."""
        origin, backbone = self.gguf.fields.text("general.source.repo_url", ""), self.config.backbone
        heads = TEXT_HEADS.get(self.name, ()) if origin.endswith((f"/{GATED}", f"/{OPEN}")) else ()
        return heads if all(layer < backbone.layers and head < backbone.heads for layer, head in heads) else ()

    def tokenizer(self) -> Tokenizer:
        return stored_tokenizer(self._keys)

    def describe(self) -> dict[str, Any]:
        config, backbone = self.config, self.config.backbone
        return {
            "name": self.name,
            "backbone": f"{backbone.layers} layers of width {backbone.width}",
            "flow": f"{config.flow}, {config.flow_blocks} blocks of width {config.flow_width}",
            "clones": "yes" if self.clones else "no",
            "voices": list(self.licences),
            "voice licences": self.licences,
            "languages": self.languages,
        }
