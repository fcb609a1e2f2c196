"""What speaking gives back."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from qtts.audio import Samples as Samples
from qtts.audio import playback
from qtts.audio.encoding import FormatName, to_int16
from qtts.audio.writing import Writable, audio_bytes, save_audio

Finish = Literal["end", "limit", "silence", "cancelled"]
CUTS = {"limit": "reached its limit of frames", "silence": "fell silent", "cancelled": "was cancelled"}  # for messages


@dataclass(frozen=True)
class Word:
    """A word, and when it is spoken.

    Attributes:
        text: The word, as the model read it.
        start, end: Seconds from the start of the speech.
        estimated: True if the times are a guess from the text, and False if the model gave them.
        written: The word as it stood in the text. Where several spoken words stand for one written form, as `five
            dollars` does for `$5`, the first carries it and the others carry an empty string.
    """

    text: str
    start: float
    end: float
    estimated: bool
    written: str


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of text that the model read in one go.

    Attributes:
        text: What the model read.
        start, end: Seconds from the start of the speech.
        words: Its words, with their times.
        finish: Why it ended: `end` (the model finished), `limit` (it was cut at a number of frames), `silence` (it was
            cut after a long silence) or `cancelled`.
        codes: The codec's tokens, [frames, codebooks], or None for a model without any.
        written: Its text after clean-up, but before `replace` and the spelling of numbers.
        retries: How many attempts before this one ran on or fell silent.
    """

    text: str
    start: float
    end: float
    words: list[Word]
    finish: Finish
    codes: NDArray[np.int32] | None = field(repr=False)
    written: str
    retries: int = 0


@dataclass(frozen=True, eq=False)
class Chunk:
    """The next piece of a stream.

    Attributes:
        samples: Mono float32, with full scale at 1.
        sample_rate: Samples a second.
        start: Seconds from the start of the speech.
        segment_index: Which segment it belongs to, from 0. None in a pause.
        words: Those that start in this chunk.
        segment: The finished segment, on its last chunk. Otherwise None.
        text: Its segment's text, as far as that is known.
    """

    samples: Samples = field(repr=False)
    sample_rate: int
    start: float
    segment_index: int | None
    words: list[Word]
    segment: Segment | None
    text: str | None = None

    def to_bytes(self) -> bytes:
        """The samples as bare 16-bit little-endian PCM, which sockets and sound cards take.

        >>> pcm = b"".join(chunk.to_bytes() for chunk in tts.stream("Hello there.", sample_rate=16000))
        """
        return to_int16(self.samples).tobytes()


@dataclass(frozen=True)
class Heard:
    """How much of a speech has come out of the loudspeaker.

    Attributes:
        seconds: How far into the speech. Time spent waiting for it does not count.
        words: Those that had begun by then.
        text: Those words as they were written, to cut a conversation's history with.
    """

    seconds: float
    words: list[Word]
    text: str


class Playhead:
    """Follows the words of a speech as it is played. It is not public."""

    def __init__(self, on_word: Callable[[Word], object] | None = None, words: Iterable[Word] = ()) -> None:
        self.on_word, self.coming = on_word, deque(words)
        self.seconds = 0.0
        self.words: list[Word] = []

    def reach(self, seconds: float) -> None:
        self.seconds = max(self.seconds, seconds)
        while self.coming and seconds > 0 and self.coming[0].start <= seconds:
            self.words.append(self.coming.popleft())
            if self.on_word:
                self.on_word(self.words[-1])


@dataclass
class Timings:
    """Where the time went, in seconds. A stage that served several streams at once counts in full for each.

    Attributes:
        speaker_encoding: Preparing the voice.
        tokenizing: Turning text into tokens.
        prefill: Reading the prompt.
        talker: The backbone, frame by frame.
        code_predictor: The model that completes each frame after the backbone.
        vocoder: Turning frames into samples.
        post_processing: Changing the speed and the volume.
        overlapped: Generating and decoding at once.
        first_frame, first_audio: From the call until each existed.
        rtf: The real-time factor: seconds with any stage at work, for each second of audio. Pauses are not counted.
    """

    speaker_encoding: float = 0.0
    tokenizing: float = 0.0
    prefill: float = 0.0
    talker: float = 0.0
    code_predictor: float = 0.0
    vocoder: float = 0.0
    post_processing: float = 0.0
    overlapped: float = 0.0
    first_frame: float = 0.0
    first_audio: float = 0.0
    rtf: float = 0.0


@dataclass(frozen=True, eq=False)
class Speech:
    """All the audio of a text, from `Model.speak`.

    Attributes:
        samples: Mono float32, with full scale at 1.
        sample_rate: Samples a second.
        segments: The stretches of text that were read, with their times and words.
        seed: Give it as `seed` to get this speech again.
        timings: Where the time went.
    """

    samples: Samples = field(repr=False)
    sample_rate: int
    segments: list[Segment]
    seed: int
    timings: Timings

    def save(
        self,
        path: str | os.PathLike[str] | Writable,
        *,
        format: FormatName | None = None,
        sample_rate: int | None = None,
    ) -> None:
        """Write to a path, where the file appears whole or not at all, or to a binary file object, which stays open.

        `format` and `sample_rate` are as in `to_bytes`. By default the name's suffix gives the format, and a file
        object without such a name gets WAV.

        >>> speech.save("hello.wav")
        >>> with open("hello.bin", "wb") as file:
        ...     speech.save(file, format="flac", sample_rate=16000)
        """
        save_audio(path, self.samples, self.sample_rate, format, sample_rate)

    def to_bytes(self, format: FormatName = "wav", *, sample_rate: int | None = None) -> bytes:
        """The contents of an audio file.

        Args:
            format: `wav`, `flac`, `ogg` (Vorbis), `mp3` or `pcm` (bare 16-bit little-endian samples). With the `media`
                extra, also `opus`, `aac`, `m4a` or `m4b`.
            sample_rate: Resample to this. A rate that the format cannot hold is an error.

        >>> telephone = speech.to_bytes("pcm", sample_rate=8000)
        """
        return audio_bytes(self.samples, self.sample_rate, format, sample_rate)

    def play(self, *, device: playback.Device = None, on_word: Callable[[Word], object] | None = None) -> None:
        """Play, and return when the sound has ended. Needs the `play` extra.

        Args:
            device: An output device's number, or a part of its name. The error for a wrong one lists them.
            on_word: Called with each word as it is heard. The sound waits for it, so it must be quick.

        >>> speech.play(on_word=lambda word: print(word.written))
        """
        playhead = Playhead(on_word, (word for segment in self.segments for word in segment.words))
        with playback.speaker(self.sample_rate, device, on_heard=playhead.reach) as write:
            write(self.samples)


@dataclass(frozen=True)
class ModelInfo:
    """What was loaded, and how it runs.

    Attributes:
        family: Such as `qwen3`, `pocket`, `kyutai` or `piper`.
        mode: Which kind of model of that family it is.
        weight_type: How the weights are stored.
        kernel_path: The CPU instructions that qtts's kernels use, or None if the model does not run in them.
        onnx_provider: The ONNX Runtime provider that runs the vocoder.
        kv_cache: The type of the attention cache, or None if the model has none.
        threads: The cores in use.
    """

    family: str
    mode: str
    weight_type: str
    kernel_path: str | None
    onnx_provider: str
    kv_cache: str | None
    threads: int
