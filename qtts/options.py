"""Every option, declared once in a TypedDict.

Editors and type checkers read the TypedDicts. The `Option` tables are derived from them, and give the checks at run
time, the command's flags and the lists in docstrings.
"""

import difflib
import inspect
import math
import numbers
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Protocol,
    TypedDict,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
)

import numpy as np

from qtts.errors import OptionError
from qtts.machine import default_threads

_Function = TypeVar("_Function", bound=Callable[..., Any])
QUANTS = ("f32", "f16", "bf16", "q8_0", "q6_k", "q5_0", "q4_0", "mixed")
DEFAULT_QUANT, _DEFAULT_SNR = "q8_0", 30.0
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
        if not self._accepts(value):
            raise OptionError(f"{self.name} must be {self._wanted()}, not {value!r:.60}.")
        return self.kind(value) if self.kind in (int, float) else value

    def _accepts(self, value: Any) -> bool:
        if self.choices:
            return isinstance(value, str) and value in self.choices
        if self.kind not in (int, float):
            return isinstance(value, self.kind)
        is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
        if not is_number or isinstance(value, bool):
            return False
        return self.least <= value <= self.most and abs(value) != math.inf

    def _wanted(self) -> str:
        if self.choices:
            return " or ".join(self.choices)
        noun = {bool: "True or False", int: "a whole number", float: "a number"}.get(self.kind, "text")
        if self.least == -math.inf:
            return noun
        if self.most == math.inf:
            return f"{noun} from {self.least} up"
        return f"{noun} from {self.least} to {self.most}"


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


class _Help(NamedTuple):
    """What an option's type does not say: its meaning, and for a number its range."""

    text: str
    least: float = -math.inf
    most: float = math.inf


class _Voice(Protocol):
    """A `qtts.Voice`, which this module lies below and so cannot import."""

    def with_embedding(self, embedding: Any) -> Any: ...


# None means the default, for every option.
Integer = int | np.integer[Any] | None
Number = float | np.floating[Any] | np.integer[Any] | None
OneVoice = str | os.PathLike[str] | bytes | _Voice
Provider = str | tuple[str, Mapping[str, Any]]


class LoadKeywords(TypedDict, total=False):
    """What `qtts.load` takes."""

    threads: Annotated[Integer, _Help("cores to use in all (default: as many as pay)", 1, 256)]
    vocoder_threads: Annotated[Integer, _Help("how many of them one vocoder call takes (default: half)", 1, 256)]
    kv_cache: Annotated[str | None, _Help("f16 (default), f32, or q8, also called turboquant")]
    chunk_frames: Annotated[Integer, _Help("most frames decoded at a time; 0 decodes after generation", 0, 256)]
    voice_cache: Annotated[Integer, _Help("prepared voices to keep (default: 4)", 0, 4096)]
    vocoder_context: Annotated[Integer, _Help("frames of left context for a vocoder that has no state", 1, 600)]
    providers: Annotated[str | Sequence[Provider] | None, _Help("an ONNX Runtime provider for the vocoder, or several")]
    codec: Annotated[str | os.PathLike[str] | None, _Help("the codec file, when it does not lie beside the model")]


class _CommonKeywords(TypedDict, total=False):
    """Every model takes these."""

    voice: Annotated[
        OneVoice | Sequence[OneVoice] | None,
        _Help("a preset, a stored name, a voice file or a recording; two for a dialogue"),
    ]
    voice_start: Annotated[Number, _Help("seconds to skip of the recording that is given as the voice", 0, 86400)]
    quote_voice: Annotated[OneVoice | None, _Help("a second voice, for what stands in quotation marks")]
    language: Annotated[str | None, _Help("a name or ISO code (default: auto)")]
    seed: Annotated[Integer, _Help("makes the result repeatable", 0, 2**64 - 1)]
    speed: Annotated[Number, _Help("0.25 to 4; the pitch stays", 0.25, 4)]
    volume: Annotated[Number, _Help("a factor from 0 to 4 (default: 1); peaks are limited, and never clip", 0, 4)]
    latency: Annotated[
        Literal["smooth", "lowest"] | None,
        _Help("smooth (default) holds a sentence until it can play without a break; lowest gives each chunk at once"),
    ]
    retries: Annotated[
        Integer, _Help("how often to redo a segment that does not end (default: 2, or 0 when live)", 0, 100)
    ]
    segment_chars: Annotated[Integer, _Help("the longest segment, in characters (default: the family's)", 20, 5000)]
    spell_numbers: Annotated[bool | None, _Help("turn digits into words (default: for models that need it)")]
    skip_code: Annotated[bool | None, _Help("leave out code blocks; code within a sentence is still read")]
    replace: Annotated[Mapping[str, str] | None, _Help("words, and what to say for them")]
    raw: Annotated[bool | None, _Help("give the text to the model as it is, in one piece, with no guards")]


class _ModelKeywords(TypedDict, total=False):
    """A model takes those of these that it lists."""

    transcript: Annotated[str | None, _Help("the words of the recording that is given as the voice")]
    instruct: Annotated[str | None, _Help("how to speak, or for VoiceDesign who speaks")]
    temperature: Annotated[Number, _Help("0 is greedy", 0, 100)]
    top_k: Annotated[Integer, _Help("sample from this many tokens; 0 for all", 0, 1 << 20)]
    top_p: Annotated[Number, _Help("sample from this much of the probability", 0, 1)]
    repetition_penalty: Annotated[Number, _Help("above 1 discourages repeats", 0.01, 100)]
    max_frames: Annotated[Integer, _Help("cut a segment at this many 80 ms frames", 1, 1 << 20)]


class _FamilyKeywords(TypedDict, total=False):
    """Each of these belongs to one family, which picks it by name."""

    predictor_temperature: Annotated[Number, _Help("Qwen3-TTS: the code predictor's own temperature", 0, 100)]
    predictor_top_k: Annotated[Integer, _Help("Qwen3-TTS: the code predictor's own top-k", 0, 1 << 20)]
    predictor_top_p: Annotated[Number, _Help("Qwen3-TTS: the code predictor's own top-p", 0, 1)]
    noise_clamp: Annotated[Number, _Help("Pocket TTS: draw noise only within this bound", 0, 100)]
    eos_threshold: Annotated[Number, _Help("Pocket TTS: the end logit at which speech ends")]
    frames_after_eos: Annotated[Integer, _Help("Pocket TTS: frames from the one that ends speech on", 0, 1000)]
    flow_steps: Annotated[Integer, _Help("Pocket TTS: steps of the flow head for each frame", 1, 256)]
    cfg_alpha: Annotated[Number, _Help("Kyutai: the strength of guidance (default: 2)", 0, 20)]
    codebooks: Annotated[Integer, _Help("Kyutai 1.6B: fewer is faster and rougher", 1, 64)]
    padding_bonus: Annotated[Number, _Help("Kyutai: above 0 the model leaves longer between words", -100, 100)]


class SpeechOptions(_CommonKeywords, _ModelKeywords, _FamilyKeywords, total=False):
    """The keywords of `Model.speak`, as a type for options that are kept in a dict. `help(tts.speak)` lists them.

    >>> calm: qtts.SpeechOptions = {"voice": "ryan", "temperature": 0.5}
    >>> speech = tts.speak("Hello there.", **calm)
    """


def _option(name: str, hint: Any, about: _Help) -> Option:
    first, *others = [each for each in get_args(hint) or [hint] if each is not type(None)]
    if get_origin(first) is Literal:
        return Option(name, str, about.text, choices=get_args(first))
    is_plain = first in (int, float, bool) or (first is str and not others)
    return Option(name, first if is_plain else object, about.text, about.least, about.most)


def _table(declaration: type) -> dict[str, Option]:
    annotations = get_type_hints(declaration, include_extras=True)
    return {name: _option(name, *get_args(annotation)) for name, annotation in annotations.items()}


LOAD_OPTIONS = _table(LoadKeywords)
COMMON_OPTIONS = _table(_CommonKeywords)
MODEL_OPTIONS = _table(_ModelKeywords)
FAMILY_OPTIONS = _table(_FamilyKeywords)


def lists_options(declaration: type) -> Callable[[_Function], _Function]:
    """A decorator that ends a function's docstring with the options of this TypedDict."""
    lines = ["Options (None means the default):"]
    for option in _table(declaration).values():
        lines += textwrap.wrap(f"{option.name}: {option.help}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8)

    def extend(function: _Function) -> _Function:
        function.__doc__ = inspect.cleandoc(function.__doc__ or "") + "\n\n" + "\n".join(lines)
        return function

    return extend


def check_options(given: Mapping[str, Any], known: Iterable[Option], owner: str) -> dict[str, Any]:
    """The options that were set, checked. None means the default, even for an option of another model."""
    options = {option.name: option for option in known}
    for name, value in given.items():
        is_of_some_model = name in MODEL_OPTIONS or name in FAMILY_OPTIONS
        if name in options or (value is None and is_of_some_model):
            continue
        close = difflib.get_close_matches(str(name), options, n=1, cutoff=0.8)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise OptionError(f"{owner} has no option {name!r}. {hint}It takes: {', '.join(options)}.")
    return {name: options[name].check(value) for name, value in given.items() if value is not None}


def _kv_cache_type(name: str) -> str:
    if name.lower() not in _KV_NAMES:
        raise OptionError(f"There is no kv_cache {name!r}. Use one of: {', '.join(_KV_NAMES)}.")
    return _KV_NAMES[name.lower()]


def _provider_list(providers: object) -> Sequence[Any]:
    if isinstance(providers, str):
        return [providers]
    if isinstance(providers, list | tuple) and all(each and isinstance(each, str | tuple) for each in providers):
        return providers
    raise OptionError("providers must be a list of ONNX Runtime providers, such as ['CPUExecutionProvider'].")


def _codec_path(codec: object) -> Path:
    if not isinstance(codec, str | os.PathLike):
        raise OptionError("codec must be the path of a codec file.")
    return Path(codec).expanduser().absolute()


@dataclass(frozen=True)
class LoadOptions:
    """The options of `qtts.load`, checked, with their defaults filled in."""

    threads: int
    vocoder_threads: int
    given: frozenset[str]  # the names that the caller set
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
        threads = values.setdefault("threads", max(default_threads(), values.get("vocoder_threads", 1)))
        overlapped = values.get("chunk_frames") != 0
        values.setdefault("vocoder_threads", max(1, threads // 2) if overlapped else threads)
        if values["vocoder_threads"] > threads:
            raise OptionError(f"vocoder_threads is a share of threads, so it can be at most {threads}. Raise threads.")
        for name, parse in (("kv_cache", _kv_cache_type), ("providers", _provider_list), ("codec", _codec_path)):
            if name in values:
                values[name] = parse(values[name])
        return cls(given=given, **values)

    def refuse(self, owner: str, *names: str) -> None:
        """Raise if the caller set one of these options, which `owner` cannot honour."""
        for name in names:
            if name in self.given:
                raise OptionError(f"{name} does not apply to {owner}. Leave it out, or use a model such as qwen3-0.6b.")


def check_quant(quant: str) -> str:
    if not isinstance(quant, str) or quant.lower() not in QUANTS:
        raise OptionError(f"There is no weight type {quant!r}. Use one of: {', '.join(QUANTS)}.")
    return quant.lower()


@dataclass(frozen=True)
class ConvertOptions:
    """The options of converting, and so of installing. Making one checks them."""

    quant: Annotated[
        str | None,
        _Help(
            "the weight type: f32 (lossless), f16, bf16, q8_0 (the default), q6_k, q5_0, q4_0, "
            "or mixed (Qwen3-TTS: a q8_0 talker, a q5_0 predictor)"
        ),
    ] = None
    calibration: Annotated[bool | None, _Help("without it, types under 8 bits come minutes sooner, less exact")] = None
    vocoder: Annotated[str | None, _Help("f32, or for Qwen3-TTS int8: faster, lossy, and calibrated now")] = None
    vocoder_snr: Annotated[
        Number, _Help("layers stay f32 if int8 would take the vocoder under this many dB (default: 30)", 0, 120)
    ] = None
    keep: Annotated[bool, _Help("keep the download, to convert it again later")] = False
    threads: Annotated[int | None, _Help("the most cores to use (default: all)", 1, 256)] = None

    def __post_init__(self) -> None:
        if self.quant == "":
            check_quant(self.quant)
        elif self.quant is not None:  # not checked yet: a published file may have a type that qtts does not write
            object.__setattr__(self, "quant", str(self.quant).lower())
        if self.threads is not None:
            CONVERT_OPTIONS["threads"].check(self.threads)
        if self.vocoder is not None and str(self.vocoder).lower() not in ("f32", "int8"):
            raise OptionError(f"There is no vocoder type {self.vocoder!r}. Use f32 or int8.")
        if self.int8_snr is None and self.vocoder_snr is not None:
            raise OptionError("--vocoder-snr applies only to an int8 vocoder. Add --vocoder int8, or leave it out.")

    def written_quant(self) -> str:
        """The weight type to convert to."""
        return check_quant(self.quant or DEFAULT_QUANT)

    @property
    def calibrates(self) -> bool:
        return self.calibration is not False

    @property
    def int8_snr(self) -> float | None:
        """The signal-to-noise ratio that an int8 vocoder must keep, or None for a float one."""
        if str(self.vocoder).lower() != "int8":
            return None
        return _DEFAULT_SNR if self.vocoder_snr is None else CONVERT_OPTIONS["vocoder_snr"].check(self.vocoder_snr)

    def changed(self) -> list[str]:
        """The names of the options that were given, apart from `threads`, which never changes the result."""
        given = [each.name for each in fields(self) if getattr(self, each.name) != each.default]
        return [name for name in given if name != "threads"]

    def converting_flags(self) -> list[str]:
        """The flags that were given and mean nothing for a model that is only copied."""
        names = [name for name in self.changed() if name not in ("quant", "keep")]
        return [flag_for(f"no_{name}" if getattr(self, name) is False else name) for name in names]


CONVERT_OPTIONS = _table(ConvertOptions)
