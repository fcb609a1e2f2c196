"""Every option, once: its checks for the library and its flag for the command."""

import difflib
import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import OptionError
from qtts.machine import usable_cores

_KV_NAMES = {"f16": "f16", "f32": "f32", "q8": "q8", "q8_0": "q8", "turbo": "q8", "turboquant": "q8"}


@dataclass(frozen=True)
class Option:
    name: str
    kind: type  # int, float, bool, str, or object for one that its user checks
    help: str
    least: float = -math.inf
    most: float = math.inf
    choices: tuple[str, ...] = ()

    def check(self, value: Any) -> Any:
        if self.choices and not (isinstance(value, str) and value in self.choices):
            raise OptionError(f"{self.name} must be {' or '.join(self.choices)}, not {value!r:.60}.")
        if self.kind not in (int, float):
            if not isinstance(value, self.kind):
                wanted = "True or False" if self.kind is bool else "text"
                raise OptionError(f"{self.name} must be {wanted}, not {value!r:.60}.")
            return value
        is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
        if not is_number or isinstance(value, bool) or not self.least <= value <= self.most or abs(value) == math.inf:
            wanted = "a whole number" if self.kind is int else "a number"
            if self.least > -math.inf:
                wanted += f" from {self.least} " + (f"to {self.most}" if self.most < math.inf else "up")
            raise OptionError(f"{self.name} must be {wanted}, not {value!r:.60}.")
        return self.kind(value)


def _by_name(*options: Option) -> dict[str, Option]:
    return {option.name: option for option in options}


LOAD_OPTIONS = _by_name(
    Option("threads", int, "cores to use in all (default: those this process may use)", 1, 256),
    Option("vocoder_threads", int, "how many of them one vocoder call takes (default: half)", 1, 256),
    Option("kv_cache", str, "f16 (default), f32, or q8, also called turboquant"),
    Option("chunk_frames", int, "most frames decoded at a time; 0 decodes after generation", 0, 256),
    Option("voice_cache", int, "prepared voices to keep (default: 4)", 0, 4096),
    Option("vocoder_context", int, "frames of left context for a vocoder that has no state", 1, 600),
    Option("providers", object, "an ONNX Runtime provider for the vocoder; may be repeated"),
    Option("codec", object, "the codec file, when it does not lie beside the model"),
)

# Every model takes these.
COMMON_OPTIONS = _by_name(
    Option("voice", object, "a preset, a stored name, a voice file or a recording; two for a dialogue"),
    Option("voice_start", float, "seconds to skip of the recording that is given as the voice", 0, 86400),
    Option("language", str, "a name or ISO code (default: auto)"),
    Option("seed", int, "makes the result repeatable", 0, 2**64 - 1),
    Option("speed", float, "0.25 to 4; the pitch stays", 0.25, 4),
    Option(
        "latency",
        str,
        "smooth (default) holds a sentence until it can play without a break; lowest gives each chunk at once",
        choices=("smooth", "lowest"),
    ),
    Option("retries", int, "how often to redo a segment that does not end (default: 2, or 0 when live)", 0, 100),
    Option("segment_chars", int, "the longest segment, in characters (default: the family's)", 20, 5000),
    Option("spell_numbers", bool, "turn digits into words (default: for models that need it)"),
    Option("replace", object, "words, and what to say for them"),
    Option("raw", bool, "give the text to the model as it is, in one piece, with no guards"),
)

# A model takes those of these that it lists, and its family's own.
MODEL_OPTIONS = _by_name(
    Option("transcript", str, "the words of the recording that is given as the voice"),
    Option("instruct", str, "how to speak, or for VoiceDesign who speaks"),
    Option("temperature", float, "0 is greedy", 0, 100),
    Option("top_k", int, "sample from this many tokens; 0 for all", 0, 1 << 20),
    Option("top_p", float, "sample from this much of the probability", 0, 1),
    Option("repetition_penalty", float, "above 1 discourages repeats", 0.01, 100),
    Option("max_frames", int, "cut a segment at this many 80 ms frames", 1, 1 << 20),
)


def check_options(given: Mapping[str, Any], known: Iterable[Option], owner: str) -> dict[str, Any]:
    """The options that were set, checked. None means the default."""
    options = {option.name: option for option in known}
    for name, value in given.items():
        if name not in options and (value is not None or name not in MODEL_OPTIONS):
            close = difflib.get_close_matches(str(name), options, n=1, cutoff=0.8)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise OptionError(f"{owner} has no option {name!r}. {hint}It takes: {', '.join(options)}.")
    return {name: options[name].check(value) for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class LoadOptions:
    threads: int
    vocoder_threads: int
    given: frozenset[str]
    kv_cache: str = "f16"
    chunk_frames: int | None = None
    voice_cache: int = 4
    vocoder_context: int | None = None
    providers: Sequence[Any] | None = None
    codec: Path | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "LoadOptions":
        values = check_options(options, LOAD_OPTIONS.values(), "load")
        given = frozenset(values)
        threads = values.setdefault("threads", max(usable_cores(), values.get("vocoder_threads", 1)))
        overlapped = values.get("chunk_frames") != 0
        if values.setdefault("vocoder_threads", max(1, threads // 2) if overlapped else threads) > threads:
            raise OptionError(f"vocoder_threads is a share of threads, so it can be at most {threads}. Raise threads.")
        if "kv_cache" in values:
            if values["kv_cache"].lower() not in _KV_NAMES:
                raise OptionError(f"There is no kv_cache {values['kv_cache']!r}. Use one of: {', '.join(_KV_NAMES)}.")
            values["kv_cache"] = _KV_NAMES[values["kv_cache"].lower()]
        if isinstance(providers := values.get("providers"), str):
            values["providers"] = [providers]
        elif providers is not None and not (
            isinstance(providers, list | tuple) and all(each and isinstance(each, str | tuple) for each in providers)
        ):
            raise OptionError("providers must be a list of ONNX Runtime providers, such as ['CPUExecutionProvider'].")
        if "codec" in values:
            if not isinstance(values["codec"], str | os.PathLike):
                raise OptionError("codec must be the path of a codec file.")
            values["codec"] = Path(values["codec"]).expanduser().absolute()
        return cls(given=given, **values)

    def refuse(self, owner: str, *names: str) -> None:
        for name in self.given.intersection(names):
            raise OptionError(f"{name} does not apply to {owner}. Leave it out, or use a model such as qwen3-0.6b.")
