"""The audio formats, and encoding audio as it is made."""

import contextlib
import io
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, Literal

import numpy as np
import soxr

from qtts.audio import Samples
from qtts.audio.mpeg import AAC_FRAME
from qtts.audio.tagging import Tags, container_options, start_tagged
from qtts.errors import import_extra

FormatName = Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "ogg", "m4a", "m4b"]
RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)  # what MP3, AAC and Vorbis all hold
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
_UNKNOWN_SIZE = 0xFFFFFFFF


@dataclass(frozen=True)
class Codec:
    """How FFmpeg writes a format."""

    container: str
    name: str
    bit_rate: int
    options: Mapping[str, str] = field(default_factory=dict)  # the container's
    live_options: Mapping[str, str] = field(default_factory=dict)  # and those that trade size for a shorter wait
    encoder_options: Mapping[str, str] = field(default_factory=dict)
    quick_options: Mapping[str, str] = field(default_factory=dict)  # and those for hours of audio
    metadata: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Format:
    """A file is written by libsndfile if it can be, since that needs no extra. It cannot stream, and FFmpeg can."""

    media_type: str | None  # None if the server does not offer it
    rates: Sequence[int] | None  # None for any
    libsndfile: tuple[str, str] | None = None  # its format and subtype
    ffmpeg: Codec | None = None


_MP3 = Codec("mp3", "libmp3lame", 64_000, {"id3v2_version": "0"}, quick_options={"compression_level": "7"})
_OPUS = Codec(
    "ogg", "libopus", 48_000, live_options={"page_duration": "20000"}, quick_options={"compression_level": "5"}
)
# At this bit rate FFmpeg's default coder strays further from the waveform, by an amount that differs between systems.
_AAC = Codec("adts", "aac", 64_000, encoder_options={"aac_coder": "fast"})
_M4A = replace(_AAC, container="mp4", options={"brand": "M4A "})
# The media type makes Apple's players file it with the audiobooks.
_M4B = replace(_M4A, options={"brand": "M4B "}, metadata={"media_type": "2"})

# A format's name is also its suffix. `pcm` is bare 16-bit little-endian samples.
FORMATS = {
    "mp3": Format("audio/mpeg", RATES, ("MP3", "MPEG_LAYER_III"), _MP3),
    "opus": Format("audio/ogg", _OPUS_RATES, ffmpeg=_OPUS),
    "aac": Format("audio/aac", RATES, ffmpeg=_AAC),
    "flac": Format("audio/flac", None, ("FLAC", "PCM_16"), Codec("flac", "flac", 0, {"metadata_header_padding": "0"})),
    "wav": Format("audio/wav", None, ("WAV", "PCM_16")),
    "pcm": Format("audio/pcm", None),
    "ogg": Format(None, RATES, ("OGG", "VORBIS")),
    "m4a": Format(None, RATES, ffmpeg=_M4A),
    "m4b": Format(None, RATES, ffmpeg=_M4B),
}
MEDIA_TYPES = {name: each.media_type for name, each in FORMATS.items() if each.media_type}


def require_ffmpeg(kind: str) -> ModuleType:
    return import_extra("av", "media", f"Writing {kind}")


def fitting_rate(kind: str, rate: int) -> int:
    """`rate` if the format can hold it, and otherwise one that every format can."""
    rates = FORMATS[kind].rates
    if rates is None or rate in rates:
        return rate
    return 24000 if rate < 24000 else 48000


def to_int16(samples: Samples) -> np.ndarray:
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2")


def wav_header(sample_rate: int, samples: int | None = None) -> bytes:
    """The header of a 16-bit mono WAV. With no length, players read to the end of the stream."""
    data_size = _UNKNOWN_SIZE if samples is None else 2 * samples
    riff_size = _UNKNOWN_SIZE if samples is None else 36 + data_size
    integer_pcm, channels, sample_bytes = 1, 1, 2
    layout = struct.pack("<HHIIHH", integer_pcm, channels, sample_rate, sample_bytes * sample_rate, sample_bytes, 16)
    riff = struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE")
    return riff + struct.pack("<4sI", b"fmt ", len(layout)) + layout + struct.pack("<4sI", b"data", data_size)


class Resampler:
    """Changes the sample rate of audio that comes in chunks, of which it holds back up to 70 ms.

    A `last` call gives that too. Audio may still follow it, and stays in step with what came before.
    """

    def __init__(self, rate: int, wanted: int) -> None:
        self._stream = soxr.ResampleStream(rate, wanted, 1) if rate != wanted else None
        self._ratio = Fraction(wanted, rate)
        self._taken = self._made = self._given = 0
        self._lead = 0  # silence that starts the filter again at an instant where both rates have a sample

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        if self._stream is None:
            return samples
        made = self._stream.resample_chunk(np.pad(np.asarray(samples, np.float32), (self._lead, 0)), last)
        new: Samples = made[self._given - self._made :]
        self._taken += len(samples)
        self._made += len(made)
        self._given += len(new)
        self._lead = self._taken % self._ratio.denominator if last else 0
        if last:
            self._stream.clear()
            self._made = int((self._taken - self._lead) * self._ratio)
        return new


class _Pipe:
    """A file that is written to and never sought in, so that a container goes back over nothing."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def read_all(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _File:
    """A file for FFmpeg, which keeps its first error for later. PyAV prints or loses those raised inside a callback."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._position = 0
        self.error: OSError | None = None

    def write(self, data: bytes) -> int:
        try:
            self._file.seek(self._position)
            self._file.write(data)
        except OSError as error:
            self.error = self.error or error
        self._position += len(data)
        return len(data)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:  # FFmpeg asks for the size this way, and does without
            return -1
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


class Encoder:
    """Encodes mono audio as it arrives. Each call gives the bytes that are ready.

    With a `file`, FFmpeg's formats are written there instead, so that their header can be completed at the end.
    `tags` make it a book, which is encoded quickly. Give a book's file as a path, since FFmpeg reads an MP4 back.
    """

    def __init__(
        self,
        kind: str,
        rate: int,
        wanted_rate: int | None = None,
        file: BinaryIO | Path | None = None,
        tags: Tags | None = None,
    ) -> None:
        self.rate = fitting_rate(kind, wanted_rate or rate)
        self._resample = Resampler(rate, self.rate)
        self._pipe = _Pipe()
        self._path = str(file.absolute()) if isinstance(file, Path) else None
        self._file = None if file is None or isinstance(file, Path) else _File(file)
        self._position = 0  # samples encoded
        self._container: Any = None
        self._stream: Any = None
        if codec := FORMATS[kind].ffmpeg:
            self._av = require_ffmpeg(kind)
            self._open(codec, tags)
        elif kind == "wav":
            self._pipe.write(wav_header(self.rate))

    def _open(self, codec: Codec, tags: Tags | None) -> None:
        options = dict(codec.options)
        if tags is not None and self._path is not None:
            options |= container_options(codec.container, tags)
        if self._file is None and self._path is None:
            options |= {**codec.live_options, "flush_packets": "1"}
        self._container = self._av.open(self._path or self._file or self._pipe, "w", codec.container, options)
        self._container.metadata.update(codec.metadata)
        encoder_options = {**codec.encoder_options, **({} if tags is None else codec.quick_options)}
        self._stream = self._container.add_stream(codec.name, self.rate, encoder_options, layout="mono")
        self._stream.codec_context.bit_rate = min(codec.bit_rate, 4 * self.rate)
        if tags is None:
            self._container.start_encoding()
        else:
            start_tagged(self._container, tags)

    def encode(self, samples: Samples, *, last: bool = False) -> bytes:
        values = to_int16(self._resample(samples, last=last))
        if self._container is None:
            self._pipe.write(values.tobytes())
        elif len(values):
            frame = self._av.AudioFrame.from_ndarray(values[None], format="s16", layout="mono")
            frame.sample_rate = self.rate
            frame.pts, frame.time_base = self._position, Fraction(1, self.rate)
            self._position += len(values)
            self._container.mux(self._stream.encode(frame))
        if last and self._container is not None:
            self._container.mux(self._stream.encode(None))
            self._container.close()
        if self._file and self._file.error:
            raise self._file.error
        return self._pipe.read_all()

    def copy_aac(self, frames: Iterable[bytes], samples: int) -> None:
        """In place of `encode`, take all the frames of these many samples, as encoders like this one made them."""
        time_base = Fraction(1, self.rate)
        # The encoder puts one frame before the first sample.
        for position, frame in zip(range(-AAC_FRAME, samples, AAC_FRAME), frames, strict=True):
            packet = self._av.Packet(frame)
            packet.stream, packet.time_base, packet.is_keyframe = self._stream, time_base, True
            packet.pts, packet.dts, packet.duration = position, position, min(AAC_FRAME, samples - position)
            self._container.mux_one(packet)

    def finish(self) -> bytes:
        return self.encode(np.zeros(0, np.float32), last=True)

    def close(self) -> None:
        """Let go of the file and the codec, finished or not. Otherwise FFmpeg writes when it is collected."""
        if self._container is not None:
            with contextlib.suppress(self._av.FFmpegError):
                self._container.close()
            self._container = self._stream = None


class WholeEncoder:
    """What an `Encoder` would stream, but with a header that knows the length. Only the encoded bytes are held."""

    def __init__(self, kind: str, rate: int, wanted_rate: int | None = None) -> None:
        self._file, self._is_wav = io.BytesIO(), kind == "wav"
        self._encoder = Encoder(kind, rate, wanted_rate, self._file if FORMATS[kind].ffmpeg else None)
        self._header = len(wav_header(self._encoder.rate))

    def add(self, samples: Samples) -> None:
        self._file.write(self._encoder.encode(samples))

    def finish(self) -> bytes:
        self._file.write(self._encoder.finish())
        if self._is_wav:
            samples = (self._file.tell() - self._header) // 2
            self._file.seek(0)
            self._file.write(wav_header(self._encoder.rate, samples))
        return self._file.getvalue()

    def close(self) -> None:
        self._encoder.close()
        self._file.close()


def encode_whole(kind: str, samples: Samples, rate: int, wanted_rate: int | None = None) -> bytes:
    encoder = WholeEncoder(kind, rate, wanted_rate)
    encoder.add(samples)
    return encoder.finish()


def after_encoding(kind: str, samples: Samples, rate: int) -> Samples:
    """What a player would get from a book in this format, if FFmpeg writes it with loss."""
    codec = FORMATS[kind].ffmpeg
    if codec is None or not codec.bit_rate:
        return samples
    av, file = require_ffmpeg(kind), io.BytesIO()
    Encoder(kind, rate, None, file, Tags()).encode(samples, last=True)
    file.seek(0)
    with av.open(file, "r") as media:
        frames = list(media.decode(audio=0))
    decoded = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    return Resampler(frames[0].sample_rate, rate)(decoded, last=True)
