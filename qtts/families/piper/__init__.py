"""Piper voices: one small ONNX graph from phonemes to samples, for boards too small for the other families."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from qtts.errors import DownloadError, Error, OptionError
from qtts.families.base import Family, deferred
from qtts.families.piper import phonemisers
from qtts.families.piper.config import CARD, VoiceConfig, config_path, licence
from qtts.files import atomic
from qtts.files.hub import HubSource, Source
from qtts.files.sniff import read_json
from qtts.text.plan import TextRules
from qtts.weights.conversion import Conversion


def _describe(path: Path) -> dict[str, Any]:
    config = VoiceConfig.read(path)
    facts = {
        "sample rate": config.sample_rate,
        "clones": False,
        "voices": list(config.speakers),
        "languages": [config.language],
    }
    try:
        phonemisers.require(config)
    except Error as error:
        facts["problem"] = str(error)
    return facts | {name: value for name, value in (("region", config.region), ("licence", licence(path))) if value}


def _plan_conversion(source: Source, quant: str, entry: str | None) -> Conversion | None:
    """A voice is used as it is, so this is a copy. One that cannot speak here costs only its config."""
    if not entry or not entry.lower().endswith(".onnx"):
        return None
    if quant != "f32":
        raise OptionError("A Piper voice cannot be quantised. Use --quant f32, or load the .onnx file as it is.")
    config = source.file(f"{entry}.json")
    if isinstance(source, HubSource) or read_json(config).get("phoneme_type") == "pinyin":  # a download lies ahead
        phonemisers.prepare(VoiceConfig.read(config.with_suffix("")))
    files = [config]
    with contextlib.suppress(DownloadError):  # a mirror or a cache may hold no cards
        files += filter(None, [source.find(str(PurePosixPath(entry).with_name(CARD)))])
    source.check_outputs([PurePosixPath(entry).name, *(file.name for file in files)])
    files.append(source.file(entry))
    size = sum(file.stat().st_size for file in files)

    def write(folder: Path, advance: Callable[[int], object]) -> None:
        for file in files:
            with atomic.replacing(folder / file.name) as partial:
                shutil.copyfile(file, partial)
        advance(size // 4)

    return Conversion(size // 4, size, write)


FAMILY = Family(
    name="piper",
    shared_options=("temperature",),
    # Its phonemiser reads digits, but not dates, units or money.
    text=TextRules(spell_numbers=True, spells_capitals=True),
    recognises=lambda path: path.suffix.lower() == ".onnx" and config_path(path).is_file(),
    describe=_describe,
    weight_bytes=lambda path, codec: path.stat().st_size,
    load=deferred("qtts.families.piper.model:Piper"),
    plan_conversion=_plan_conversion,
)
