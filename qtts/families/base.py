"""All that the rest of qtts knows about a model family."""

import contextlib
import hashlib
import importlib.util
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import VoiceError
from qtts.options import LoadOptions, Option
from qtts.speech import ModelInfo, Samples
from qtts.text.plan import Script, TextRules

if TYPE_CHECKING:
    from qtts.audio.reading import Recording
    from qtts.files.conversion import Conversion
    from qtts.files.hub import Source
    from qtts.files.voice_file import Contents

LONGEST_REFERENCE = 30.0  # seconds
NON_COMMERCIAL = "CC-BY-NC-4.0 (no commercial use)"


class StageClock:
    """Seconds by the name of a field of `Timings`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def add(self, other: "StageClock") -> None:
        for stage, seconds in other.seconds.items():
            self.seconds[stage] += seconds

    @contextlib.contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start


class Generation:
    """One attempt at one segment. Families add their state: everything that changes belongs here."""

    def __init__(self, frame_budget: int, frame_limit: int) -> None:
        self.frames: list[NDArray[Any]] = []  # `Synthesizer.step` appends
        self.ended = False
        self.lead_in: list[NDArray[Any]] = []  # frames before those, which are decoded and not heard
        self.words: list[tuple[str, int]] | None = None  # with first frames, if known; "" ends the last
        self.overran = False  # it ended, but only because a part of it was cut
        self.error: Exception | None = None  # fails this segment's stream, and no other
        self.frame_budget = frame_budget  # more than this text can need
        self.frame_limit = frame_limit  # where the official package gives up

    @property
    def prefilling(self) -> bool:
        """Whether its next step reads a prompt, and so costs more than a frame."""
        return False

    @property
    def starved(self) -> bool:
        """Whether it must wait for more of its script."""
        return False


class Decoder(ABC):
    """Turns one segment's frames into samples, in order and on one thread at a time."""

    @abstractmethod
    def decode(self, frames: NDArray[Any]) -> Samples: ...

    @abstractmethod
    def abort(self) -> None:
        """Ask a `decode` on another thread to give up."""


@dataclass(frozen=True)
class VoiceModel:
    """Which weights a voice belongs to. The key is stored in voices, so the way that it is made must never change."""

    key: str
    name: str

    @classmethod
    def of(cls, label: str, telltale: NDArray[np.float32]) -> "VoiceModel":
        """`telltale` is a tensor that training changes and quantising does not."""
        key = hashlib.sha256(telltale.astype("<f4").tobytes()).hexdigest()[:16]
        return cls(key, f"{label} (weights {key[:6]})")


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a loaded model is. It holds no weights, so it outlives the model's `close`."""

    info: ModelInfo
    sample_rate: int
    frame_samples: int | None  # None if frames vary in length
    languages: Sequence[str]
    options: Sequence[Option]  # that it honours, beyond the common ones
    presets: Sequence[str] = ()
    preset_licences: Mapping[str, str] = field(default_factory=dict)  # of those that do not share the model's
    most_speakers: int = 1
    why_no_cloning: str | None = None
    choices: Mapping[str, Sequence[float]] = field(default_factory=dict)  # for options that take some values only
    voice_suffix: str | None = None  # what a recording's name is given to name its embedding for this very model
    bytes_per_frame: int = 0  # of weights that one frame reads

    def takes(self, option: str) -> bool:
        return any(each.name == option for each in self.options)


class Synthesizer(ABC):
    """A loaded model. `begin` and `step` are called on one thread; the rest on any."""

    info: ModelInfo
    sample_rate: int
    frame_samples: int | None = 1920  # None if frames vary in length
    codebooks = 0  # codes in a frame; 0 if frames are not codes
    voices: list[str]  # presets
    voice_licences: Mapping[str, str] = {}  # of presets that do not share the model's
    languages: list[str]
    options: list[Option]  # beyond the common ones
    first_chunk = 1  # the fewest frames that decode faster than they play
    chunk_frames = 4
    max_batch = 16
    always_ends = False  # then it needs no guards
    most_speakers = 1
    bytes_per_frame = 0  # weights that one frame reads
    voice_model: VoiceModel  # if it takes voices
    longest_reference = LONGEST_REFERENCE

    def takes(self, option: str) -> bool:
        return any(each.name == option for each in self.options)

    @property
    def description(self) -> Description:
        try:
            why = self.require_cloning()  # type: ignore[func-returns-value]
        except VoiceError as error:
            why = str(error)
        embeds = self.info.mode == "embeddings"
        table = self.config.conditions.get("cfg") if embeds else None  # type: ignore[attr-defined]
        return Description(
            info=self.info,
            sample_rate=self.sample_rate,
            frame_samples=self.frame_samples,
            languages=self.languages,
            options=[each for each in self.options if self.takes(each.name)],
            presets=self.voices,
            preset_licences=self.voice_licences,
            most_speakers=self.most_speakers,
            why_no_cloning=why,
            choices={"cfg_alpha": [float(each) for each in table.values]} if table else {},
            voice_suffix=f".{self.voice_model.key}.safetensors" if embeds else None,
            bytes_per_frame=self.bytes_per_frame,
        )

    @property
    def default_voice(self) -> str | None:
        return next(iter(self.voices), None)

    def find_voice(self, name: str) -> Path | None:
        """The file of a voice that goes by a name of the family's own."""
        return None

    def prepare_dialogue(self, speakers: Sequence[Any]) -> Any:
        """One prepared voice from up to `most_speakers`."""
        raise NotImplementedError

    def prepare_preset(self, name: str) -> Any:
        """Like `prepare_voice`, for one of `voices`."""
        return name

    def require_voices(self) -> None:
        """Fail unless the model can speak in a voice that is not a preset."""
        raise VoiceError(
            "This model cannot take a cloned voice. Use one that clones, such as qwen3-0.6b-base"
            + (f", or a preset: {', '.join(self.voices)}." if self.voices else ".")
        )

    def require_cloning(self) -> None:
        """Fail unless it can also make such a voice from a recording."""
        self.require_voices()

    def encode_voice(self, recording: "Recording", transcript: str | None) -> dict[str, NDArray[Any]]:
        """A voice's tensors. Called only if `require_cloning` passes."""
        raise NotImplementedError

    def prepare_voice(self, voice: "Contents") -> Any:
        """Check a voice's tensors, and do once what all its segments need. Called only if `require_voices` passes."""
        raise NotImplementedError

    @abstractmethod
    def prepare(self, options: Mapping[str, Any]) -> Any:
        """Whatever `begin` and `decoder` need to know of one call's checked options. Its voice is a prepared one."""

    @abstractmethod
    def begin(self, text: str, settings: Any, random: np.random.Generator, clock: StageClock) -> Generation: ...

    def begin_script(self, script: Script, settings: Any, random: np.random.Generator, clock: StageClock) -> Generation:
        """`begin`, for a family that takes text word by word."""
        raise NotImplementedError

    @abstractmethod
    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        """Take each a short way on: through a part of its prompt, or by one frame."""

    @abstractmethod
    def decoder(self, settings: Any) -> Decoder: ...

    def invents_speaker(self, settings: Any) -> bool:
        """Whether each segment gets a speaker of its own, because nothing in the settings fixes one."""
        return False

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        """Leave this many cores to a decoder for a while."""
        return contextlib.nullcontext()

    def close(self) -> None:  # noqa: B027  (most have nothing to stop)
        """Stop any threads."""


@dataclass(frozen=True)
class VoiceFormat:
    """Another engine's voice file. A family lists these as `FORMATS` in its module `voice_formats`."""

    suffix: str
    read: Callable[[bytes, Path | None], "Contents"]
    write: Callable[["Contents", Path], None] | None
    sniff: Callable[[bytes], bool] | None = None  # for bytes that have no name


@dataclass(frozen=True)
class Family:
    """A family's front door. It must be cheap to import, so its functions import what they need."""

    name: str
    options: tuple[Option, ...]  # its own
    recognises: Callable[[Path], bool]  # is this the main file of one of its models?
    load: Callable[[Path, LoadOptions], Synthesizer]
    describe: Callable[[Path], dict[str, Any]]
    # Plans the conversion of `entry` in a source, or returns None if that is not one of its checkpoints.
    plan_conversion: Callable[["Source", str, str | None], "Conversion | None"]
    text: TextRules = TextRules()  # noqa: RUF009  (frozen)
    has_predictor: bool = False  # layers that each frame reads many times, which `--quant mixed` shrinks

    def weight_bytes(self, main: Path, codec: Path | None) -> int:
        from qtts.families.footprint import weight_bytes

        return weight_bytes(self, main, codec)

    def is_published_voice(self, name: str) -> bool:
        return bool((voices := self.part("voices")) and voices.is_published_name(name))

    @property
    def verification(self) -> Any:
        return self.part("verification")

    @property
    def add_int8_vocoder(self) -> Any:
        return (found := self.part("calibration")) and found.add_int8_vocoder

    def voice_formats(self) -> Sequence[VoiceFormat]:
        return found.FORMATS if (found := self.part("voice_formats")) else ()

    def part(self, name: str) -> ModuleType | None:
        module = f"qtts.families.{self.name}.{name}"
        return importlib.import_module(module) if importlib.util.find_spec(module) else None
