"""Encoding audio as it is made, for a client that is already listening."""

import io
from fractions import Fraction
from typing import Any

import numpy as np
import soxr

from qtts.audio.writing import to_int16, wav_header
from qtts.errors import import_extra
from qtts.speech import Samples

MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)  # what all of these can hold
# The container and its options, the codec, and bits a second.
_CODECS: dict[str, tuple[str, dict[str, str], str, int]] = {
    "mp3": ("mp3", {"id3v2_version": "0"}, "libmp3lame", 64_000),
    "opus": ("ogg", {"page_duration": "20000"}, "libopus", 48_000),
    "aac": ("adts", {}, "aac", 64_000),
    "flac": ("flac", {"metadata_header_padding": "0"}, "flac", 0),
}
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


class Resampler:
    def __init__(self, rate: int, wanted: int) -> None:
        self._stream = soxr.ResampleStream(rate, wanted, 1) if rate != wanted else None

    def __call__(self, samples: Samples, *, last: bool = False) -> Samples:
        return self._stream.resample_chunk(samples, last) if self._stream else samples


class _Pipe:
    """Written to, and never sought in, so that a container goes back over nothing."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self.parts.append(bytes(data))
        return len(data)


class Encoder:
    """Mono audio in one of MEDIA_TYPES. `pcm` is bare 16-bit samples. Each call gives the bytes that are ready."""

    def __init__(self, kind: str, rate: int, wanted_rate: int | None = None, target: io.BytesIO | None = None) -> None:
        wanted = wanted_rate or rate
        if kind in _CODECS and wanted not in (_OPUS_RATES if kind == "opus" else RATES):
            wanted = 24000 if wanted < 24000 else 48000
        self.rate, self._resample, self._pipe, self._position = wanted, Resampler(rate, wanted), _Pipe(), 0
        self._container: Any = None
        if kind == "wav":
            self._pipe.write(wav_header(wanted))
        elif kind != "pcm":
            container, options, codec, bits = _CODECS[kind]
            self._av = import_extra("av", "media", f"Streaming {kind}")
            self._container = self._av.open(target or self._pipe, "w", container, {**options, "flush_packets": "1"})
            self._stream = self._container.add_stream(codec, wanted, layout="mono")
            self._stream.codec_context.bit_rate = min(bits, 4 * wanted)
            self._container.start_encoding()

    def encode(self, samples: Samples, *, last: bool = False) -> bytes:
        values = to_int16(self._resample(samples, last=last))
        if self._container is None:
            self._pipe.write(values.tobytes())
        elif len(values):
            frame = self._av.AudioFrame.from_ndarray(values[None], format="s16", layout="mono")
            frame.sample_rate, frame.pts, frame.time_base = self.rate, self._position, Fraction(1, self.rate)
            self._position += len(values)
            self._container.mux(self._stream.encode(frame))
        if last and self._container is not None:
            self._container.mux(self._stream.encode(None))
            self._container.close()
        ready, self._pipe.parts = b"".join(self._pipe.parts), []
        return ready

    def finish(self) -> bytes:
        return self.encode(np.zeros(0, np.float32), last=True)


def encode_whole(kind: str, samples: Samples, rate: int, wanted_rate: int | None = None) -> bytes:
    """A file whose header knows its length."""
    if kind in _CODECS:
        target = io.BytesIO()
        Encoder(kind, rate, wanted_rate, target).encode(samples, last=True)
        return target.getvalue()
    data = Encoder("pcm", rate, wanted_rate).encode(samples, last=True)
    return wav_header(wanted_rate or rate, len(data) // 2) + data if kind == "wav" else data
