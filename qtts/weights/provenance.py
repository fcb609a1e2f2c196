"""What a converted file says of its origin: GGUF's standard keys, and nothing about the machine that made it."""

import logging
import re
from collections.abc import Mapping
from typing import Any

from gguf import GGML_QUANT_VERSION, LlamaFileType

from qtts.errors import DownloadError, ModelError
from qtts.files.hub import REPOSITORY, HubRefusal, HubSource, Source
from qtts.files.sniff import read_small
from qtts.weights.conversion import MIXED
from qtts.weights.gguf_file import WEIGHTS_KEY, GGUFFile

log = logging.getLogger("qtts")
_HUB = "https://huggingface.co"  # never a mirror's address, which may be private
_FLOAT_TYPES = {"f32": LlamaFileType.ALL_F32, "f16": LlamaFileType.MOSTLY_F16, "bf16": LlamaFileType.MOSTLY_BF16}
_BLOCK_TYPES = {
    "q8_0": LlamaFileType.MOSTLY_Q8_0,
    "q6_k": LlamaFileType.MOSTLY_Q6_K,
    "q5_0": LlamaFileType.MOSTLY_Q5_0,
    "q4_0": LlamaFileType.MOSTLY_Q4_0,
    MIXED: LlamaFileType.MOSTLY_Q8_0,
}
_OF_ROUNDING = ("general.quantization_version", "general.quantized_by", "qtts.calibration.", "quantize.")
_FRONT_MATTER = re.compile(r"\s*---[ \t\r]*\n(.*?)\n---", re.DOTALL)
_PATH = re.compile(r"[\\/]\w|\w[\\/]")


def without_paths(settings: Any) -> Any:
    """A config without the settings that name a file, a folder or an address."""

    def is_path(value: object) -> bool:
        return isinstance(value, str) and bool(_PATH.search(value))

    if isinstance(settings, Mapping):
        kept = (key for key in settings if not ("_path" in str(key) or is_path(key) or is_path(settings[key])))
        return {key: without_paths(settings[key]) for key in kept}
    if isinstance(settings, list):
        return [without_paths(value) for value in settings if not is_path(value)]
    return settings


def _card(source: Source) -> dict[str, Any]:
    """The settings at the top of a model card. A model converts without them."""
    import yaml

    try:
        path = source.find("README.md")
        found = path and _FRONT_MATTER.match(read_small(path, "a model card").decode("utf-8-sig", "replace"))
        card = yaml.load(found[1], yaml.BaseLoader) if found else None  # this loader makes only text, lists and dicts
    except HubRefusal:
        return {}
    except (DownloadError, ModelError, yaml.YAMLError, RecursionError):
        log.warning("Cannot read README.md of %s, so the licence that it may name is not recorded.", source)
        return {}
    return card if isinstance(card, dict) else {}


def _texts(card: Mapping[str, Any], key: str, form: str | re.Pattern[str]) -> list[str]:
    """A setting is one value or a list. Training tools also put local paths there, which `form` keeps out."""
    value = card.get(key)
    values = value if isinstance(value, list) else [value]
    return [each for each in values if isinstance(each, str) and re.fullmatch(form, each)]


def _licence_keys(card: Mapping[str, Any], stated: str | None) -> dict[str, str]:
    identifiers = [each for each in _texts(card, "license", r"[\w.+ -]+") if each.lower() not in ("unknown", "null")]
    keys = {
        "license": " AND ".join(identifiers),
        "license.name": ", ".join(_texts(card, "license_name", r"[^\\/]+")),
        "license.link": next(iter(_texts(card, "license_link", r"https?://[^\s@]+")), ""),
    }
    if stated:  # an SPDX identifier, perhaps with a remark after a semicolon
        keys |= {"license": stated.partition(";")[0], "license.name": stated}
    return {key: value for key, value in keys.items() if value}


def _type_keys(quant: str) -> dict[str, int]:
    if quant in _BLOCK_TYPES:
        return {"file_type": int(_BLOCK_TYPES[quant]), "quantization_version": GGML_QUANT_VERSION}
    return {"file_type": int(_FLOAT_TYPES[quant])} if quant in _FLOAT_TYPES else {}


def carried_keys(file: GGUFFile, quant: str) -> dict[str, Any]:
    """A file's keys, for a copy of it in another weight type."""
    keys: dict[str, Any] = {}
    own = {f"general.{key}": value for key, value in _type_keys(quant).items()}
    for key, value in file.typed_keys().items():
        if key == "general.file_type":
            keys |= own
        elif not key.startswith(_OF_ROUNDING):
            keys[key] = value
    return keys | own | {WEIGHTS_KEY: ""}


def general_keys(source: Source, quant: str, weights: Source | None = None) -> dict[str, Any]:
    """The `general` keys of a model's main file. `weights` is where those lie, if not in `source` itself."""
    weights = weights or source
    card = _card(weights)
    keys: dict[str, Any] = {"type": "model", **_licence_keys(card, source.licence), **_type_keys(quant)}
    if isinstance(weights, HubSource):
        home = f"{_HUB}/{weights.repository}"
        keys |= {"source.repo_url": home, "source.url": f"{home}/tree/{weights.revision}"}
    parents = [each.partition("@")[0] for each in _texts(card, "base_model", REPOSITORY)]
    if parents:
        keys["base_model.count"] = len(parents)
    for index, parent in enumerate(parents):
        organization, name = parent.split("/")
        facts = {"name": name, "organization": organization, "repo_url": f"{_HUB}/{parent}"}
        keys |= {f"base_model.{index}.{key}": value for key, value in facts.items()}
    return {f"general.{key}": value for key, value in keys.items()} | {WEIGHTS_KEY: ""}
