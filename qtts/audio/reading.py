"""Reading a recording from a file, bytes or an array, as mono samples that are fit to clone from."""

import io
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Protocol, runtime_checkable

import numpy as np
import soxr

from qtts.audio import Samples
from qtts.audio.channels import Cancellation, mono
from qtts.audio.containers import LONGEST_GAP, DamageError, parts_of
from qtts.audio.mpeg import frame_ends
from qtts.errors import Error, VoiceError, import_extra, one_line

LONGEST = 600  # seconds, at up to 48 kHz
_MOST_SAMPLES = LONGEST * 48_000
_LOWEST_RATE, _HIGHEST_RATE = 4_000, 384_000
_MOST_CHANNELS = 64  # of an array, where it tells the channels from the samples
_LARGEST_FILE = 512 << 20  # bytes. Ten minutes of stereo floats take 230 MB
_BLOCK = 1 << 18  # values
_SILENCE = 1e-3  # -60 dB
_OVERSHOOT = 2  # a lossy decoder passes full scale, but not this far
_FORMATS = "WAV, FLAC, Ogg, MP3, m4a, aac or webm"
_SHORTEN = "Cut out 10 to 20 s of speech."
_Blocks = Iterable[tuple[np.ndarray, int]]  # [samples, channels], and the rate
_Parts = Iterable[_Blocks]  # several, if files were joined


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
    """Read a path, a file's bytes, an array with its `sample_rate`, a `(samples, rate)` pair or a `Speech`."""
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
        return _read_file(bytes(source), name)
    if is_pair:
        source, sample_rate = source
    return _gather(lambda: [_array_blocks(source, sample_rate)], name)


def _read_path(path: Path) -> Recording:
    try:
        status = path.stat()
        is_file = stat.S_ISREG(status.st_mode)
        data = path.read_bytes() if is_file and status.st_size <= _LARGEST_FILE else None
    except (OSError, ValueError) as error:
        raise VoiceError(f"Cannot read {path}: {one_line(error)}. Check the path and its permissions.") from error
    if not is_file:
        raise VoiceError(f"Cannot read {path}: it is not a regular file. Give a {_FORMATS} file.")
    if data is None:
        raise VoiceError(f"Cannot use {path}: it is over {_LARGEST_FILE >> 20} MiB. {_SHORTEN}")
    return _read_file(data, str(path))


def _read_file(data: bytes, name: str) -> Recording:
    try:
        return _read_sound(data, name)
    except DamageError as error:
        raise _not_audio(name, "some of its sound is missing") from error


def _read_sound(data: bytes, name: str) -> Recording:
    import soundfile

    try:
        return _gather(lambda: _decode(data, name), name)
    except VoiceError as error:
        if not (b"OggS" in data and isinstance(error.__cause__, soundfile.LibsndfileError)):
            raise
    # libsndfile refuses Opus whose times are not exact, as FFmpeg leaves them when it cuts, joins or converts.
    return _gather(lambda: _decode(data, name, ogg_demuxer="ogg"), name)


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


def _not_audio(name: str, cause: str) -> VoiceError:
    return VoiceError(
        f"Cannot read {name}: it is not audio, or a part of it is damaged or of another kind ({cause}). "
        f"Save it again as {_FORMATS}."
    )


def _decode(data: bytes, name: str, ogg_demuxer: str | None = None) -> _Parts:
    part = None
    for part in parts_of(data):
        demuxer = ogg_demuxer if part.data.startswith(b"OggS") else part.demuxer
        yield _media_blocks(part.data, demuxer, name) if demuxer else _soundfile_blocks(part.data, name)
    if part is None:
        raise _not_audio(name, "no sound was found")


def open_forwards(file: Path | BinaryIO) -> Any:
    """A `SoundFile` that does not seek after each read, which disturbs MP3 and fails on a FLAC from a pipe."""
    import soundfile

    class Forwards(soundfile.SoundFile):  # type: ignore[misc]
        def seekable(self) -> bool:
            return False

    return Forwards(file)


class _Bytes(io.BytesIO):
    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """A damaged header may send libsndfile to before the start, and an error here would only be printed."""
        return super().seek(max(0, offset) if whence == io.SEEK_SET else offset, whence)


def _soundfile_blocks(data: bytes, name: str) -> _Blocks:
    import soundfile

    if data.startswith(b"\xff") and not frame_ends(data, 0, 1):  # libsndfile might read only some of it
        raise _not_audio(name, "it is MPEG audio of the free format or of layer I")
    try:
        with open_forwards(_Bytes(data)) as sound:
            unread = sound.frames
            while len(block := sound.read(_BLOCK // sound.channels, "float32", always_2d=True)):
                unread -= len(block)
                yield block, sound.samplerate
            if sound.format == "OGG" and LONGEST_GAP < unread / sound.samplerate < LONGEST:  # unknown is stated as vast
                raise DamageError
    except soundfile.LibsndfileError as error:
        raise _not_audio(name, error.error_string.rstrip(".")) from error


def _media_blocks(data: bytes, container: str, name: str) -> _Blocks:
    purpose = f"Reading {name}, an MP3 that was cut or damaged," if container == "mp3" else f"Reading {name}"
    av = import_extra("av", "media", purpose)
    closed = {"protocol_whitelist": "none", "format_whitelist": container}
    # Before 19, PyAV refuses a tag that is not UTF-8 unless told otherwise. From 19 it has no such option.
    tags = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with av.open(io.BytesIO(data), "r", format=container, container_options=closed, **tags) as media:
            if not media.streams.audio:
                raise _not_audio(name, "it has no sound track")
            for frame in media.decode(media.streams.best("audio")):
                values = frame.to_ndarray()
                yield values.T if frame.format.is_planar else values.reshape(frame.samples, -1), frame.sample_rate
    except (av.FFmpegError, ValueError, OSError) as error:
        if isinstance(error, Error):
            raise
        raise _not_audio(name, one_line(error)) from error


def _runs(parts: _Parts) -> Iterator[tuple[int, int, _Blocks]]:
    """The stretches that have one rate and one number of channels."""
    for part in parts:
        for (rate, channels), blocks in itertools.groupby(part, lambda each: (each[1], each[0].shape[1])):
            yield rate, channels, blocks


def _mix(parts: _Parts, name: str, chosen: dict[int, int]) -> tuple[list[Recording], dict[int, int]]:
    """Each run in mono, and the channel to use of those whose channels cancel. `chosen` is that from an earlier call.

    It counts what arrives, since a header may lie about the length.
    """
    runs: list[Recording] = []
    to_choose, earlier, highest = {}, 0.0, 0
    for number, (rate, channels, blocks) in enumerate(_runs(parts)):
        if not _LOWEST_RATE <= rate <= _HIGHEST_RATE:
            raise VoiceError(
                f"Cannot use {name}: its sample rate is {rate} Hz. Use one from {_LOWEST_RATE} to {_HIGHEST_RATE}."
            )
        highest = max(highest, rate)
        pieces, count, cancellation = [], 0, Cancellation(channels)
        for block, _ in blocks:
            count += len(block)
            if earlier + count / rate > (most := min(LONGEST, _MOST_SAMPLES / highest)):
                raise VoiceError(f"Cannot use {name}: it is longer than {int(most)} s. {_SHORTEN}")
            cancellation.add(block)
            pieces.append(mono(block[:, [chosen[number]]] if number in chosen else block))
        runs.append(Recording(np.concatenate(pieces), rate, name))
        earlier += count / rate
        if (channel := cancellation.channel_to_use()) is not None:
            to_choose[number] = channel
    return runs, to_choose


def _gather(decode: Callable[[], _Parts], name: str) -> Recording:
    runs, chosen = _mix(decode(), name, {})
    if chosen:  # rare, so it is decoded again rather than held with all its channels
        runs.clear()
        runs, _ = _mix(decode(), name, chosen)
    if sum(run.seconds for run in runs) < 1:
        raise VoiceError(f"Cannot use {name}: it is under a second long. Record 5 to 20 s of speech.")
    rate = max(run.sample_rate for run in runs)
    runs = [Recording(run.at(rate), rate, name) for run in runs]
    samples = np.concatenate([run.samples for run in runs])
    low, high = float(samples.min()), float(samples.max())
    if not np.isfinite(high - low):
        raise VoiceError(f"Cannot use {name}: some samples are NaN or infinite. Export it again.")
    if high - low < 2 * _SILENCE:
        raise VoiceError(f"Cannot use {name}: it is silent. Check the microphone, and record again.")
    if (peak := max(high, -low)) > _OVERSHOOT:  # floats on an integer scale
        samples /= peak
    return Recording(np.clip(samples, -1, 1, out=samples), rate, name)
