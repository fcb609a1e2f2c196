"""Writing audio to a path, a file object, a pipe or memory."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

import numpy as np

from qtts.audio import Samples, Write, blocks_of
from qtts.audio.encoding import FORMATS, Encoder, Resampler, fitting_rate, require_ffmpeg, to_int16
from qtts.audio.reading import open_forwards
from qtts.audio.tagging import Tags, nest_id3_contents, require_recent_ffmpeg
from qtts.errors import MissingExtraError, OptionError, OutputError, one_line
from qtts.files import atomic
from qtts.options import Option

SUFFIXES = ", ".join(f".{name}" for name in FORMATS)
_FORMAT = Option("format", str, "the audio format", choices=tuple(FORMATS))
SAMPLE_RATE = Option("sample_rate", int, "samples a second", 8000, 192_000)
_BLOCK = 1 << 15  # samples; libsndfile's Vorbis encoder overflows the stack on a long write
_LONGEST_WAV = (2**32 - 64) // 2  # samples


class Writable(Protocol):
    """A binary file, or anything else with its `write`."""

    def write(self, data: bytes, /) -> object: ...


def _suffix(name: str | os.PathLike[str]) -> str:
    return Path(name).suffix.lower().removeprefix(".")


def check_suffix(path: Path) -> str:
    """The format that this name asks for. Raises if there is none, or if it needs an extra that is missing."""
    kind = _suffix(path)
    if kind not in FORMATS:
        raise OutputError(f"Cannot tell the audio format of {path}. End its name with one of: {SUFFIXES}.")
    if FORMATS[kind].ffmpeg and not FORMATS[kind].libsndfile:
        require_ffmpeg(kind)
    if kind == "m4b":
        require_recent_ffmpeg("Writing m4b")
    return kind


def holds_marks(kind: str) -> bool:
    """Whether a file can have chapter marks and a cover. FFmpeg writes those, so an MP3 needs the extra for them."""
    if kind not in ("m4b", "m4a", "mp3", "opus"):
        return False
    try:
        require_recent_ffmpeg("Writing tags")
    except MissingExtraError:
        return False
    return True


def holds_tags(kind: str) -> bool:
    return kind in ("flac", "ogg") or holds_marks(kind)


def _output_rate(kind: str, rate: int, wanted_rate: int | None) -> int:
    if wanted_rate is None:
        return fitting_rate(kind, rate)
    checked: int = SAMPLE_RATE.check(wanted_rate)
    rates = FORMATS[kind].rates
    if rates and checked not in rates:
        raise OptionError(f"{kind} cannot hold a sample_rate of {checked}. Use one of: {', '.join(map(str, rates))}.")
    return checked


@contextlib.contextmanager
def _libsndfile_writer(
    target: Path | BinaryIO,
    container: str,
    subtype: str,
    rate: int,
    output_rate: int,
    name: str,
    tags: Tags | None = None,
) -> Iterator[Write]:
    import soundfile

    resample = Resampler(rate, output_rate)
    try:
        with soundfile.SoundFile(target, "w", output_rate, 1, subtype, format=container) as file:
            for key, text in tags.texts().items() if tags else ():
                setattr(file, "tracknumber" if key == "track" else key, text)

            def write(samples: Samples, *, last: bool = False) -> None:
                samples = resample(samples, last=last)
                if container == "WAV" and file.frames + len(samples) > _LONGEST_WAV:
                    raise OutputError(f"{name} would pass the 4 GB that WAV allows. Use .flac or .mp3.")
                for block in blocks_of(samples, _BLOCK):
                    file.write(to_int16(block) if subtype == "PCM_16" else np.clip(block, -1, 1))

            yield write
            write(np.zeros(0, np.float32), last=True)
            written = file.frames
        # libsndfile does not report a failure to write what its encoders held back until the end.
        if isinstance(target, Path) and container != "WAV" and written and _samples_in(target) < written:
            raise OutputError(f"Cannot write {name}: its end is missing. Check that the disk has room.")
    except soundfile.SoundFileError as error:
        raise OutputError(f"Cannot write {name}: {one_line(error)}. Check that the disk has room.") from error


def _samples_in(path: Path) -> int:
    count = 0
    with open_forwards(path) as file:
        while block := len(file.read(_BLOCK, "int16")):
            count += block
    return count


@contextlib.contextmanager
def _encoder_writer(file: BinaryIO, kind: str, rate: int, output_rate: int) -> Iterator[Write]:
    with contextlib.closing(Encoder(kind, rate, output_rate, file)) as encoder:

        def write(samples: Samples) -> None:
            for block in blocks_of(samples, _BLOCK):
                file.write(encoder.encode(block))

        yield write
        file.write(encoder.finish())


@contextlib.contextmanager
def tagged_encoder(path: Path, kind: str, rate: int, output_rate: int, name: str, tags: Tags) -> Iterator[Encoder]:
    av = require_ffmpeg(kind)
    try:
        with contextlib.closing(Encoder(kind, rate, output_rate, path, tags)) as encoder:
            yield encoder
            encoder.finish()
    except av.FFmpegError as error:
        raise OutputError(f"Cannot write {name}: {one_line(error)}. Check that the disk has room.") from error
    if kind == "mp3":
        nest_id3_contents(path, len(tags.marks))


@contextlib.contextmanager
def audio_writer(
    path: Path, name: str, kind: str, rate: int, wanted_rate: int | None = None, tags: Tags | None = None
) -> Iterator[Write]:
    """Writes straight to `path`, which errors call `name`. The format takes as much of `tags` as it holds."""
    output_rate = _output_rate(kind, rate, wanted_rate)
    if kind == "m4b" or (tags and holds_marks(kind)):
        with tagged_encoder(path, kind, rate, output_rate, name, tags or Tags()) as encoder:

            def encode(samples: Samples) -> None:
                for block in blocks_of(samples, _BLOCK):
                    encoder.encode(block)

            yield encode
    elif layout := FORMATS[kind].libsndfile:
        held = tags if tags and holds_tags(kind) else None
        with _libsndfile_writer(path, *layout, rate, output_rate, name, held) as write:
            yield write
    else:
        with path.open("wb") as file, _encoder_writer(file, kind, rate, output_rate) as write:
            yield write


@contextlib.contextmanager
def audio_file(path: Path, rate: int, kind: str | None = None, wanted_rate: int | None = None) -> Iterator[Write]:
    """The file appears, whole, when the block ends well. Its format is `kind`, or else that of its suffix."""
    kind = check_suffix(path) if kind is None else _FORMAT.check(kind)
    with atomic.replacing(path) as partial, audio_writer(partial, str(path), kind, rate, wanted_rate) as write:
        yield write


def audio_bytes(samples: Samples, rate: int, kind: str, wanted_rate: int | None = None) -> bytes:
    """Give the bytes that `audio_file` would write."""
    kind, file = _FORMAT.check(kind), io.BytesIO()
    output_rate = _output_rate(kind, rate, wanted_rate)
    if layout := FORMATS[kind].libsndfile:
        writer = _libsndfile_writer(file, *layout, rate, output_rate, "the audio")
    else:
        writer = _encoder_writer(file, kind, rate, output_rate)
    with writer as write:
        write(samples)
    return file.getvalue()


def save_audio(
    target: str | os.PathLike[str] | Writable, samples: Samples, rate: int, kind: str | None, wanted_rate: int | None
) -> None:
    if isinstance(target, str | os.PathLike):
        with audio_file(Path(target), rate, kind, wanted_rate) as write:
            write(samples)
        return
    if not hasattr(target, "write"):
        raise OutputError(f"Cannot save to this {type(target).__name__}. Give a path or a binary file object.")
    if kind is None:
        suffix = _suffix(str(getattr(target, "name", "")))
        kind = suffix if suffix in FORMATS else "wav"
    # Encoded in memory, because a header is completed last and the caller's file may be unable to seek.
    data = audio_bytes(samples, rate, kind, wanted_rate)
    try:
        _write_all(target, data)
    except (OSError, TypeError, ValueError) as error:
        raise OutputError(
            f"Cannot write to the file object: {one_line(error)}. Check that it is open with mode 'wb' and has room."
        ) from error


def _write_all(file: Writable, data: bytes) -> None:
    if isinstance(file, io.RawIOBase):  # without a buffer, one call may write only a part
        rest = memoryview(data)
        while rest:
            count = file.write(rest)
            if not count:
                raise BlockingIOError("it takes no more without blocking")
            rest = rest[count:]
        return
    file.write(data)
    if hasattr(file, "flush"):
        file.flush()


@contextlib.contextmanager
def wav_stream(target: BinaryIO, sample_rate: int) -> Iterator[Write]:
    """Write WAV to a pipe. The header goes with the first audio, so that an early failure writes nothing."""
    encoder = Encoder("wav", sample_rate)
    yield lambda samples: _write_all(target, encoder.encode(samples))
    _write_all(target, encoder.finish())  # the header, if there was no audio
