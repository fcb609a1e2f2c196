"""What speaking gives back."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.float32]
Finish = Literal["end", "limit", "silence", "cancelled"]


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    estimated: bool


@dataclass(frozen=True, eq=False)
class Segment:
    """A stretch of text that the model read in one go. Times are seconds from the start of the speech."""

    text: str
    start: float
    end: float
    words: list[Word]
    finish: Finish
    codes: NDArray[np.int32] | None = field(repr=False)  # [frames, codebooks]


@dataclass(frozen=True, eq=False)
class Chunk:
    samples: Samples = field(repr=False)
    sample_rate: int
    start: float
    segment_index: int | None  # None in a pause
    words: list[Word]  # those that start in this chunk
    segment: Segment | None  # on a segment's last chunk
    text: str | None = None  # its segment's, as far as that is known


@dataclass
class Timings:
    """Seconds. A stage that served several streams at once counts in full for each."""

    speaker_encoding: float = 0.0
    tokenizing: float = 0.0
    prefill: float = 0.0
    talker: float = 0.0
    code_predictor: float = 0.0
    vocoder: float = 0.0
    post_processing: float = 0.0
    overlapped: float = 0.0  # generating and decoding at once
    first_frame: float = 0.0
    first_audio: float = 0.0
    rtf: float = 0.0  # seconds with any stage at work, for each second of audio, pauses not counted


@dataclass(frozen=True, eq=False)
class Speech:
    samples: Samples = field(repr=False)
    sample_rate: int
    segments: list[Segment]
    seed: int
    timings: Timings

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write WAV, FLAC, Ogg or MP3, by the suffix. The file appears whole or not at all."""
        from qtts.audio.writing import audio_file

        with audio_file(Path(path), self.sample_rate) as write:
            write(self.samples)


@dataclass(frozen=True)
class ModelInfo:
    family: str
    mode: str
    weight_type: str
    kernel_path: str | None
    onnx_provider: str
    kv_cache: str | None
    threads: int
