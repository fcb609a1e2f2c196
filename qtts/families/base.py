"""All that the rest of qtts knows about a model family.

A `Family` finds, converts and loads models. A loaded one is a `Synthesizer`, which does the work, with a `Description`
of what it is.
"""

import contextlib
import hashlib
import pkgutil
import re
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from qtts.audio.reading import Recording
from qtts.errors import ModelError, VoiceError
from qtts.files.hub import Source
from qtts.files.voice_file import Contents
from qtts.options import LoadOptions, Option
from qtts.speech import ModelInfo, Samples
from qtts.text.plan import Script, TextRules

if TYPE_CHECKING:  # the gguf library is slow to import
    from qtts.graphs.stored import Recipe
    from qtts.weights.conversion import Conversion, Role
    from qtts.weights.gguf_file import GGUFFile, TensorInfo

LONGEST_REFERENCE = 30.0  # seconds
NON_COMMERCIAL = "CC-BY-NC-4.0 (no commercial use)"
# A model's optional files take its main file's name, with these suffixes.
SOURCE_SUFFIX, INT8_SUFFIX = ".source", ".int8-vocoder"
HOW_TO_CONVERT = "See `qtts models`, or make a model from its original checkpoint with `qtts convert`."
IS_A_CODEC = "is a codec, which cannot speak alone. Load the talker file that goes with it."
MMPROJ_KIND = "clip.gen.audio.projector_type"  # the key by which an mmproj of llama.cpp names its model
_SELDOM_READ = re.compile(r"text_embd|token_embd|_enc\.|^voice\.")  # text tables, encoders and presets
PreparedVoice = TypeVar("PreparedVoice")  # whatever a family works out once for a voice
Settings = TypeVar("Settings")  # and for a call's options
# Given the names of a matrix's tensors, a function to be shown the inputs of its products, if they are wanted.
Watch = Callable[[tuple[str, ...]], Callable[[NDArray[np.float32]], None] | None]


class Fact(str):
    """A text for people, which keeps the values that it is made of for programs."""

    __slots__ = ("values",)
    values: dict[str, Any]

    @classmethod
    def of(cls, template: str, **values: Any) -> "Fact":
        fact = cls(template.format(**values))
        fact.values = values
        return fact

    @classmethod
    def of_layers(cls, layers: int, width: int) -> "Fact":
        return cls.of("{layers} layers of width {width}", layers=layers, width=width)


class StageClock:
    """Adds up the seconds of each stage, under the name of its field in `Timings`."""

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


@dataclass
class Trace:
    """What a generation predicted and chose at each step. With `given` it must choose those: teacher forcing."""

    given: Sequence[NDArray[Any]] = ()
    choices: list[NDArray[Any]] = field(default_factory=list)
    predictions: defaultdict[str, list[NDArray[Any]]] = field(default_factory=lambda: defaultdict(list))  # by stage
    allowed: dict[str, list[int]] = field(default_factory=dict)  # of a stage's logits, if not all can be drawn

    @property
    def next_given(self) -> NDArray[Any] | None:
        return self.given[len(self.choices)] if len(self.choices) < len(self.given) else None

    def record(self, choice: NDArray[Any], **predictions: NDArray[Any]) -> None:
        self.choices.append(choice.copy())
        for stage, values in predictions.items():
            self.predictions[stage].append(values.copy())


class Aligner:
    """Times a segment's words while it is decoded, for a model whose times are not known before."""

    def __init__(self, said: Sequence[str]) -> None:
        self.said = said  # all its words
        self.words: list[tuple[str, int]] | None = None  # like a generation's, but with first samples

    def hear(self, samples: Samples) -> None:
        """Take the segment's next samples, on the thread that decoded them."""


class Generation:
    """One attempt at one segment. Families add their state: everything that changes belongs here."""

    def __init__(self, frame_budget: int, frame_limit: int) -> None:
        self.frames: list[NDArray[Any]] = []  # `Synthesizer.step` appends
        self.ended = False
        self.lead_in: list[NDArray[Any]] = []  # frames before those, which are decoded and not heard
        self.words: list[tuple[str, int]] | None = None  # with first frames, if known; "" ends the one before
        self.aligner: Aligner | None = None  # if they are known only with the sound
        self.overran = False  # it ended, but only because a part of it was cut
        self.error: Exception | None = None  # fails this segment's stream, and no other
        self.frame_budget = frame_budget  # more than this text can need
        self.frame_limit = frame_limit  # where the official package gives up
        self.trace: Trace | None = None

    @property
    def prefilling(self) -> bool:
        """Whether its next step reads a prompt, and so costs more than a frame."""
        return False

    @property
    def starved(self) -> bool:
        """Whether it must wait for more of its script."""
        return False

    @property
    def given(self) -> NDArray[Any] | None:
        """What its next choice must be, under teacher forcing."""
        return self.trace.next_given if self.trace else None


class Decoder(ABC):
    """Turns one segment's frames into samples, in order and on one thread at a time."""

    @abstractmethod
    def decode(self, frames: NDArray[Any]) -> Samples: ...

    @abstractmethod
    def abort(self) -> None:
        """Ask a `decode` on another thread to give up."""


def weights_key(telltale: NDArray[np.float32]) -> str:
    """Identify weights by a tensor that training changes and quantising does not. Files store it: never change it."""
    return hashlib.sha256(telltale.astype("<f4").tobytes()).hexdigest()[:16]


@dataclass(frozen=True)
class VoiceModel:
    """Which weights a voice belongs to."""

    key: str
    name: str = field(compare=False)

    @classmethod
    def of(cls, label: str, telltale: NDArray[np.float32]) -> "VoiceModel":
        key = weights_key(telltale)
        return cls(key, f"{label} (weights {key[:6]})")


@dataclass(frozen=True, kw_only=True)
class Description:
    """What a loaded model is. It holds no weights, so it outlives the model's `close`."""

    info: ModelInfo
    sample_rate: int
    frame_samples: int | None  # None if frames vary in length
    codebooks: int = 0  # codes in a frame; 0 if frames are not codes
    languages: Sequence[str] = ()

    options: Sequence[Option] = ()  # that it honours, beyond the common ones
    refused_options: Sequence[Option] = ()  # that it refuses itself, to name a model that takes them
    choices: Mapping[str, Sequence[float]] = field(default_factory=dict)  # for options that take some values only

    presets: Sequence[str] = ()
    default_preset: str | None = None
    preset_licences: Mapping[str, str] = field(default_factory=dict)  # of those that do not share the model's
    voice_model: VoiceModel | None = None
    takes_voices: bool = False  # other than its presets; then its synthesizer has `cloning`
    why_no_encoder: str | None = None  # if it takes such voices but cannot make one from a recording
    voice_suffix: str | None = None  # added to a recording's name, it names the embedding for this very model
    longest_reference: float = LONGEST_REFERENCE
    most_speakers: int = 1

    first_chunk: int = 1  # the fewest frames that decode faster than they play
    chunk_frames: int = 4  # the usual number to decode at a time
    batch_chunk_frames: int | None = None  # a larger one, if that is quicker when nobody waits for the next chunk
    max_batch: int = 16
    always_ends: bool = False  # then it needs no guards
    bytes_per_frame: int = 0  # of weights that one frame reads
    codec_file: Path | None = None  # the one that was loaded, if the codec has a file of its own

    def takes(self, option: str) -> bool:
        return any(each.name == option for each in self.options)

    @property
    def why_no_voices(self) -> str | None:
        if self.takes_voices:
            return None
        presets = f", or a preset: {', '.join(self.presets)}" if self.presets else ""
        return f"This model cannot take a cloned voice. Use one that clones, such as qwen3-0.6b-base{presets}."

    @property
    def why_no_cloning(self) -> str | None:
        return self.why_no_voices or self.why_no_encoder


class Cloning(ABC, Generic[PreparedVoice]):
    """The part of a model that takes voices other than its presets. It may be used on any thread."""

    @abstractmethod
    def encode(self, recording: Recording, transcript: str | None) -> dict[str, NDArray[Any]]:
        """Make a voice's tensors from a recording. It is never called if the description says why it cannot."""

    def check(self, voice: Contents) -> None:
        """Refuse, with no work, a voice whose tensors are of another kind than this model takes."""

    @abstractmethod
    def prepare(self, voice: Contents) -> PreparedVoice:
        """Check a voice's tensors, and do once what all its segments need."""

    def dialogue(self, speakers: Sequence[PreparedVoice]) -> PreparedVoice:
        """Make one voice from several, for a model whose `most_speakers` is over 1."""
        raise VoiceError("This model takes one voice. Give one.")

    def find(self, name: str) -> Path | None:
        """Find the file of a voice that goes by a name of the family's own."""
        return None


class Synthesizer(ABC, Generic[PreparedVoice, Settings]):
    """What a loaded model does. `begin` and `step` are called on one thread; the rest on any."""

    description: Description
    cloning: Cloning[PreparedVoice] | None = None

    @abstractmethod
    def preset(self, name: str) -> PreparedVoice: ...

    @abstractmethod
    def settings(self, options: Mapping[str, Any]) -> Settings:
        """Refuse what this model cannot honour of a call's options, and keep what `begin` needs of them."""

    @abstractmethod
    def begin(
        self,
        text: str | Script,
        voice: PreparedVoice | None,
        settings: Settings,
        random: np.random.Generator,
        clock: StageClock,
    ) -> Generation:
        """Only a family that takes text word by word is given a script. With no voice, the model invents one."""

    @abstractmethod
    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        """Take each of its own generations a short way on: through a part of its prompt, or by one frame."""

    @abstractmethod
    def decoder(self, voice: PreparedVoice | None) -> Decoder: ...

    def lend(self, cores: int) -> contextlib.AbstractContextManager[None]:
        """Leave this many cores to a decoder for a while."""
        return contextlib.nullcontext()

    def close(self) -> None:
        """Stop any threads."""


@dataclass(frozen=True)
class VoiceFormat:
    """Another engine's voice file."""

    suffix: str
    read: Callable[[bytes, Path | None], Contents]
    write: Callable[[Contents, Path], None] | None
    sniff: Callable[[bytes], bool] | None = None  # for bytes that have no name


@dataclass(frozen=True)
class VocoderGraph:
    """What `qtts export` needs of a model."""

    file: "GGUFFile"  # with the weights
    recipe: "Recipe"
    sample_rate: int
    frame_samples: int
    input: str  # says what a frame is, and where one comes from
    metadata: Mapping[str, int] = field(default_factory=dict)  # that another engine looks for


@dataclass(frozen=True)
class Translation:
    """How llama.cpp's two files, a backbone and an mmproj, become a model."""

    recognises: Callable[[Path], bool]  # is this either of them?
    plan: Callable[[Source, Path, Path, str | None], "Conversion"]  # with no weight type, they keep their own


def closed_error() -> ModelError:
    return ModelError("This model was closed. Load it again.")


def not_finite(path: Path) -> ModelError:
    return ModelError(f"{path} gave NaN or infinite values. Its weights may be damaged: convert it again.")


def resident_bytes(tensors: Iterable["TensorInfo"]) -> int:
    """Add up the tensors that must stay in memory while the model speaks."""
    return sum(tensor.nbytes for tensor in tensors if not _SELDOM_READ.search(tensor.name))


def deferred(name: str) -> Callable[..., Any]:
    """Stand in for the function or class `module:name`, which is imported only when it is called."""
    return lambda *arguments: pkgutil.resolve_name(name)(*arguments)


@dataclass(frozen=True, kw_only=True)
class Family:
    """A family's front door. It must be cheap to import, so whatever needs a heavy library is `deferred`."""

    name: str
    options: tuple[Option, ...] = ()  # its own
    shared_options: tuple[str, ...] = ()  # the names of those in MODEL_OPTIONS that any of its models takes
    text: TextRules = TextRules()  # noqa: RUF009  (frozen)
    recognises: Callable[[Path], bool]  # is this the main file of one of its models?
    describe: Callable[[Path], dict[str, Any]]  # facts for `qtts inspect`, such as the bool "clones", without loading
    weight_bytes: Callable[[Path, Path | None], int]  # that stay in memory, given the main file and the codec option
    load: Callable[[Path, LoadOptions], Synthesizer[Any, Any]]
    # Takes a source, a weight type and an entry file. None if that is not one of its checkpoints.
    plan_conversion: Callable[[Source, str, str | None], "Conversion | None"]

    # The rest is optional.
    explain: Callable[[Path], str | None] = lambda path: None  # what a related file is that it cannot run
    translation: Translation | None = None
    voice_formats: Sequence[VoiceFormat] = ()  # other engines' voice files
    is_published_voice: Callable[[str], bool] = lambda name: False  # can `Cloning.find` fetch this name?
    has_predictor: bool = False  # layers that each frame reads many times, which `--quant mixed` shrinks
    reference_quant: str | None = None  # a weight type that loses nothing, if `qtts verify` covers the family
    tensor_roles: Callable[[Path], Mapping[str, "Role"]] | None = None  # of a main file, for requantising it
    load_watched: Callable[[Path, LoadOptions, Watch], Synthesizer[Any, Any]] | None = None  # for calibrating weights
    add_int8_vocoder: Callable[[Path, float], None] | None = None  # takes the main file and the least SNR
    vocoder_graph: Callable[[Path], VocoderGraph] | None = None  # given the main file, if the model is not ONNX already

    @property
    def option_names(self) -> list[str]:
        return [*self.shared_options, *(option.name for option in self.options)]
