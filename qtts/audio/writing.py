"""Writing audio as it arrives, to a file or a pipe."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from qtts.errors import OutputError, one_line
from qtts.files import atomic
from qtts.speech import Samples

Write = Callable[[Samples], None]
_FORMATS = {
    ".wav": ("WAV", "PCM_16"),
    ".flac": ("FLAC", "PCM_16"),
    ".ogg": ("OGG", "VORBIS"),
    ".mp3": ("MP3", "MPEG_LAYER_III"),
}
_BLOCK = 1 << 15  # libsndfile's Vorbis encoder overflows the stack on a long write
_LONGEST_WAV = (2**32 - 64) // 2  # samples
_UNKNOWN_SIZE = 0xFFFFFFFF


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise OutputError(f"Cannot tell the audio format of {path}. End its name with one of: {', '.join(_FORMATS)}.")


def to_int16(samples: Samples) -> np.ndarray:
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2")


def wav_header(sample_rate: int, samples: int | None = None) -> bytes:
    """For 16-bit mono. With no length, players read to the end of the stream."""
    sizes = (_UNKNOWN_SIZE, _UNKNOWN_SIZE) if samples is None else (36 + 2 * samples, 2 * samples)
    layout = 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16
    return struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", sizes[0], b"WAVE", b"fmt ", *layout, b"data", sizes[1])


@contextlib.contextmanager
def wav_stream(target: BinaryIO, sample_rate: int) -> Iterator[Write]:
    header = [wav_header(sample_rate)]  # sent with the first audio, so that an early failure writes nothing

    def write(samples: Samples) -> None:
        target.write((header.pop() if header else b"") + to_int16(samples).tobytes())
        target.flush()

    yield write


def _samples_in(path: Path) -> int:
    import soundfile

    with soundfile.SoundFile(path) as file:
        return sum(iter(lambda: len(file.read(_BLOCK, "int16")), 0))


@contextlib.contextmanager
def audio_file(path: Path, sample_rate: int) -> Iterator[Write]:
    """The file appears, whole, when the block ends well."""
    import soundfile

    check_suffix(path)
    container, encoding = _FORMATS[path.suffix.lower()]
    with atomic.replacing(path) as partial:
        try:
            with soundfile.SoundFile(partial, "w", sample_rate, 1, encoding, format=container) as file:

                def write(samples: Samples) -> None:
                    if container == "WAV" and file.frames + len(samples) > _LONGEST_WAV:
                        raise OutputError(f"{path} would pass the 4 GB that WAV allows. Use .flac or .mp3.")
                    for start in range(0, len(samples), _BLOCK):
                        block = samples[start : start + _BLOCK]
                        file.write(to_int16(block) if encoding == "PCM_16" else np.clip(block, -1, 1))

                yield write
                written = file.frames
            # libsndfile does not report a failure to write what its encoders held back until the end.
            if container != "WAV" and written and _samples_in(partial) < written:
                raise OutputError(f"Cannot write {path}: its end is missing. Check that the disk has room.")
        except soundfile.SoundFileError as error:
            raise OutputError(f"Cannot write {path}: {one_line(error)}. Check that the disk has room.") from error
