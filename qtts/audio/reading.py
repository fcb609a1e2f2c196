"""Reading a recording from a file, bytes or an array, as mono samples that are fit to clone from."""

import io
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np
import soxr

from qtts.audio import Samples
from qtts.errors import Error, VoiceError, import_extra, one_line

LONGEST = 600  # seconds, at up to 48 kHz
_MOST_SAMPLES = LONGEST * 48_000
_LOWEST_RATE, _HIGHEST_RATE = 4_000, 384_000
_MOST_CHANNELS = 64  # of an array, where it tells the channels from the samples
_BLOCK = 1 << 18  # values
_SILENCE = 1e-3  # -60 dB
_OVERSHOOT = 2  # a lossy decoder passes full scale, but not this far
_FORMATS = "WAV, FLAC, Ogg, MP3, m4a, aac or webm"
_Blocks = Iterable[tuple[np.ndarray, int]]  # [samples, channels], and the rate


@runtime_checkable
class _Audio(Protocol):
    """A `Speech` or a `Recording`."""

    samples: Samples
    sample_rate: int


@dataclass(frozen=True, eq=False)
class Recording:
    samples: Samples = field(repr=False)
    sample_rate: int
    name: str  # for messages

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def at(self, rate: int) -> Samples:
        return self.samples if rate == self.sample_rate else soxr.resample(self.samples, self.sample_rate, rate, "HQ")

    def after(self, start: float) -> Samples:
        """What is left once this many seconds are skipped."""
        if start > self.seconds - 1:
            raise VoiceError(f"{self.name} lasts {self.seconds:.1f} s. Start at least a second earlier.")
        return self.samples[round(start * self.sample_rate) :]

    def to_flac(self) -> bytes:
        import soundfile

        levels = np.clip(np.round(self.samples * 2.0**23), -(2**23), 2**23 - 1).astype(np.int32)
        target = io.BytesIO()
        soundfile.write(target, levels << 8, self.sample_rate, "PCM_24", format="FLAC")
        return target.getvalue()


def read_recording(source: Any, sample_rate: int | None = None) -> Recording:
    """From a path, a file's bytes, an array with its `sample_rate`, a `(samples, rate)` pair or a `Speech`."""
    if isinstance(source, _Audio):
        source = source.samples, source.sample_rate
    is_pair = isinstance(source, tuple) and len(source) == 2 and np.isscalar(source[1])
    is_file = isinstance(source, str | os.PathLike | bytes | bytearray | memoryview)
    if sample_rate is not None and (is_pair or is_file):
        raise VoiceError("sample_rate is for a bare array, and this recording states its own. Leave it out.")
    if isinstance(source, str | os.PathLike):
        return _read_path(Path(os.path.expanduser(source)))  # noqa: PTH111  (Path's raises for an unknown user)
    name = "the recording"
    if is_file:
        return _gather(_decode(io.BytesIO(source), name), name)
    if is_pair:
        source, sample_rate = source
    return _gather(_array_blocks(source, sample_rate), name)


def _read_path(path: Path) -> Recording:
    try:
        if stat.S_ISREG(path.stat().st_mode):
            with path.open("rb") as file:
                return _gather(_decode(file, str(path)), str(path))
    except (OSError, ValueError) as error:
        if isinstance(error, Error):
            raise
        raise VoiceError(f"Cannot read {path}: {one_line(error)}. Check the path and its permissions.") from error
    raise VoiceError(f"Cannot read {path}: it is not a regular file. Give a {_FORMATS} file.")


def _array_blocks(values: Any, rate: Any) -> _Blocks:
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2):
        raise VoiceError(
            "A recording is a path, the bytes of an audio file, or an array of numbers with one or two axes, "
            f"not this {type(values).__name__}."
        )
    if rate is None:
        raise VoiceError("An array does not say how fast it plays. Give its sample_rate.")
    if not isinstance(rate, int | float | np.integer | np.floating) or not float(rate).is_integer():
        raise VoiceError(f"sample_rate must be a whole number of samples a second, not {rate!r:.60}.")
    if array.ndim == 1:
        array = array[:, None]
    elif array.shape[0] < array.shape[1]:  # the longer axis is time
        array = array.T
    if array.shape[1] > _MOST_CHANNELS:
        raise VoiceError(f"The array has {array.shape[1]} channels. Give samples, in at most {_MOST_CHANNELS}.")
    if array.dtype.kind == "i" and array.itemsize == 8 and array.size:  # Python's integers do not say their depth
        if array.min() < -(2**15) or array.max() >= 2**15:
            raise VoiceError("64-bit integers do not say what full scale is. Give int16, int32, or floats up to 1.")
        array = array.astype(np.int16)
    length = len(array) if array.size else 0
    return ((array[start : start + _BLOCK], int(rate)) for start in range(0, length, _BLOCK))


def _media_container(head: bytes) -> str | None:
    """FFmpeg's name for it. FFmpeg is never left to guess: it would follow a playlist to other files and to URLs."""
    if head[4:8] == b"ftyp":
        return "mov"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    has_adts_sync_word = len(head) > 1 and head[0] == 0xFF and head[1] & 0xF6 == 0xF0
    return "aac" if has_adts_sync_word else None


def _head(file: BinaryIO) -> bytes:
    """The first bytes after any ID3 tag."""
    head = file.read(10)
    if head.startswith(b"ID3") and len(head) == 10:
        tag_size = 0
        for byte in head[6:]:  # seven bits in each
            tag_size = (tag_size << 7) + byte
        file.seek(10 + tag_size)
        head = file.read(10)
    file.seek(0)
    return head


def _not_audio(name: str, cause: str) -> VoiceError:
    return VoiceError(f"Cannot read {name}: it is not audio, or it is damaged ({cause}). Give a {_FORMATS} file.")


def _decode(file: BinaryIO, name: str) -> _Blocks:
    container = _media_container(_head(file))
    return _media_blocks(file, container, name) if container else _soundfile_blocks(file, name)


def _soundfile_blocks(file: BinaryIO, name: str) -> Iterator[tuple[np.ndarray, int]]:
    import soundfile

    class Forwards(soundfile.SoundFile):
        def seekable(self) -> bool:  # else each read ends with a seek, which disturbs MP3 and fails on piped FLAC
            return False

    class Nameless:  # soundfile takes a name that ends in .raw at its word
        read, seek, tell = file.read, file.seek, file.tell

    try:
        with Forwards(Nameless()) as sound:
            while len(block := sound.read(_BLOCK // sound.channels, "float32", always_2d=True)):
                yield block, sound.samplerate
    except soundfile.LibsndfileError as error:
        raise _not_audio(name, error.error_string.rstrip(".")) from error


def _media_blocks(file: BinaryIO, container: str, name: str) -> Iterator[tuple[np.ndarray, int]]:
    av = import_extra("av", "media", f"Reading {name}")
    closed = {"protocol_whitelist": "none", "format_whitelist": container}
    # Before 19, PyAV refuses a tag that is not UTF-8 unless told otherwise. From 19 it has no such option.
    tags = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(file, "r", format=container, container_options=closed, **tags) as media:
            if not media.streams.audio:
                raise _not_audio(name, "it has no sound track")
            for frame in media.decode(media.streams.audio[0]):
                values = frame.to_ndarray()
                yield values.T if frame.format.is_planar else values.reshape(frame.samples, -1), frame.sample_rate
    except (av.FFmpegError, ValueError, OSError) as error:
        if isinstance(error, Error):
            raise
        raise _not_audio(name, one_line(error)) from error


def _mono(block: np.ndarray) -> Samples:
    with np.errstate(all="ignore"):
        mean = block.mean(axis=1, dtype=np.float64)
        if block.dtype.kind != "f":
            mean /= 2.0 ** (8 * block.itemsize - 1)
        if block.dtype.kind == "u":  # unsigned samples are centred on half of their range
            mean -= 1
        return mean.astype(np.float32)


def _gather(blocks: _Blocks, name: str) -> Recording:
    """Counts what arrives, since a header may lie about the length."""
    parts: list[Samples] = []
    count = rate = 0
    for block, block_rate in blocks:
        if parts and block_rate != rate:
            raise VoiceError(f"Cannot use {name}: its sample rate changes midway. Save it again as WAV.")
        rate, count = block_rate, count + len(block)
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise VoiceError(
                f"Cannot use {name}: its sample rate is {rate} Hz. Use one from {_LOWEST_RATE} to {_HIGHEST_RATE}."
            )
        if count > (most := min(LONGEST * rate, _MOST_SAMPLES)):
            raise VoiceError(f"Cannot use {name}: it is longer than {most // rate} s. Cut out 10 to 20 s of speech.")
        parts.append(_mono(block))
    if not count or count < rate:
        raise VoiceError(f"Cannot use {name}: it is under a second long. Record 5 to 20 s of speech.")
    samples = np.concatenate(parts)
    low, high = float(samples.min()), float(samples.max())
    if not np.isfinite(high - low):
        raise VoiceError(f"Cannot use {name}: some samples are NaN or infinite. Export it again.")
    if high - low < 2 * _SILENCE:
        raise VoiceError(f"Cannot use {name}: it is silent. Check the microphone, and record again.")
    if (peak := max(high, -low)) > _OVERSHOOT:  # floats on an integer scale
        samples /= peak
    return Recording(np.clip(samples, -1, 1, out=samples), rate, name)
