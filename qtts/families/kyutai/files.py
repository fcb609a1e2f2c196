"""A model's one GGUF file: weights, Mimi, settings, tokenizer and preset voices."""

import base64
import json
from pathlib import Path
from typing import Any

from qtts.families.base import Fact
from qtts.families.kyutai.config import ARCHITECTURE, Config
from qtts.families.kyutai.voices import PRESETS, licence_of
from qtts.files.fields import Fields
from qtts.weights.gguf_file import GGUFFile

PRESET = "voice."  # the start of a preset's tensor name. It holds an embedding, or for a prefix the recording


def model_keys(settings: Fields, codec: Fields, tokenizer: bytes, official_presets: bool) -> dict[str, Any]:
    keys: dict[str, Any] = {"config": json.dumps(settings.values), "mimi": json.dumps(codec.values)}
    keys |= {"tokenizer": base64.b64encode(tokenizer).decode(), "official_presets": official_presets}
    return {f"{ARCHITECTURE}.{key}": value for key, value in keys.items()}


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.gguf = GGUFFile(path)
        self.keys = keys = self.gguf.fields.under(ARCHITECTURE)
        self.config = Config.read(keys.json("config"), keys.json("mimi"))
        self.languages = ["english", "french"] if self.config.voice_width else ["english"]
        names = [name.removeprefix(PRESET) for name in self.gguf.tensors if name.startswith(PRESET)]
        known = PRESETS if keys.flag("official_presets") else {}
        self.licences = {name: licence_of(known.get(name, "")) for name in names}

    def describe(self) -> dict[str, Any]:
        config = self.config
        stacks = {"backbone": config.backbone, "depformer": config.depformer}
        return {
            "name": config.signature,
            **{name: Fact.of_layers(stack.layers, stack.width) for name, stack in stacks.items()},
            "codebooks": len(config.delays),
            "clones": not config.voice_width,
            "voices": list(self.licences),
            "voice licences": self.licences,
            "languages": self.languages,
        }
