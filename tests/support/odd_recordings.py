"""Recordings as recorders, pipes, cables and `cat` leave them. Each holds SPEECH, or holds it twice."""

import functools
import io
import struct

import av
import numpy as np
import soundfile
import soxr

from support.memos import RATE, talk

SPEECH = talk(0, 1.3, 0.9)  # loud and then quiet, so that the first frames of an MP3 are its largest
_HISS = np.random.default_rng(1).normal(0, 5e-4, len(SPEECH)).astype(np.float32)
_LIST = b"LIST\x12\0\0\0INFOISFT\x06\0\0\0qtts\0\0"
ID3V1 = b"TAG" + b"A memo".ljust(125, b"\0")


def saved(samples=SPEECH, kind="WAV", subtype=None, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(samples, RATE, rate), rate, subtype, format=kind, **options)
    return file.getvalue()


@functools.cache
def encoded(container, codec, rate=RATE, layout="mono", **options):
    file = io.BytesIO()
    with av.open(file, "w", container, options=options) as media:
        stream = media.add_stream(codec, rate=rate, layout=layout)
        if codec == "libmp3lame":
            stream.codec_context.qscale = True  # a variable rate
        frame = av.AudioFrame.from_ndarray(SPEECH[None], format="fltp", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        media.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def mp3(rate=RATE, layout="mono", xing=True):
    return encoded("mp3", "libmp3lame", rate, layout, write_xing=str(int(xing)), id3v2_version="0")


def id3(contents):
    return b"ID3\3\0\0" + bytes(len(contents) >> shift & 0x7F for shift in (21, 14, 7, 0)) + contents


def ape(contents, has_header=True):
    def edge(flags):
        return b"APETAGEX" + struct.pack("<4I8x", 2000, len(contents) + 32, 1, flags)

    return edge(0xA0000000) + contents + edge(0x80000000) if has_header else contents + edge(0)


def _with_xing(offset, value):
    data = mp3()
    at = data.index(b"Xing") + offset
    return data[:at] + value.to_bytes(4) + data[at + 4 :]


def _with_sizes(riff, data, wav=None, after=b""):
    wav = wav or saved()
    at = wav.index(b"data") + 4
    return wav[:4] + riff.to_bytes(4, "little") + wav[8:at] + data.to_bytes(4, "little") + wav[at + 4 :] + after


def _piped_rf64():
    wav = saved(kind="RF64")
    return wav[:20] + bytes(24) + wav[44:]


def free_format():
    data = saved(kind="MP3", bitrate_mode="CONSTANT", compression_level=0.5)
    length = data.index(data[:2], 4)  # at this rate no frame is padded
    frames = np.frombuffer(data, np.uint8).reshape(-1, length).copy()
    frames[:, 2] &= 0x0F
    return frames.tobytes()


def _channels(*channels):
    return saved(np.stack(channels, axis=1))


ONCE = {
    "mp3 with no Xing header": lambda: mp3(xing=False),
    "stereo MPEG-1 with no Xing header": lambda: id3(bytes(99)) + mp3(44100, "stereo", xing=False) + ID3V1,
    "mp3 that states too few frames": lambda: _with_xing(8, 50),
    "mp3 that states no frames": lambda: _with_xing(8, 0),
    "mp3 that states too many frames": lambda: _with_xing(8, 2**32 - 1),
    "mp3 that states a wrong size": lambda: _with_xing(12, 1000),
    "mp3 after padding and two tags": lambda: id3(b"a") + bytes(5000) + id3(b"b") + mp3(),
    "mp3 in a wav": lambda: encoded("wav", "libmp3lame"),
    "mp2": lambda: encoded("mp2", "mp2"),
    "wav with sizes of zero": lambda: _with_sizes(0, 0),
    "wav with the sizes of an empty one": lambda: _with_sizes(36, 0),
    "wav with the largest sizes": lambda: _with_sizes(2**32 - 1, 2**32 - 1),
    "wav with sizes too small": lambda: _with_sizes(50036, 50000),
    "wav with a small outer size": lambda: _with_sizes(8, 2 * len(SPEECH)),
    "wav with no sizes and a tag": lambda: _with_sizes(0, 0, after=_LIST),
    "wav with the largest sizes and a tag": lambda: _with_sizes(2**32 - 1, 2**32 - 1, after=_LIST),
    "24-bit wav with no sizes": lambda: _with_sizes(0, 0, saved(kind="WAVEX", subtype="PCM_24")),
    "float wav with no sizes": lambda: _with_sizes(0, 0, saved(subtype="FLOAT")),
    "big-endian wav with no sizes": lambda: _with_sizes(0, 0, saved(endian="BIG")),
    "rf64 with no sizes": _piped_rf64,
    "inverted": lambda: _channels(SPEECH, -SPEECH),
    "inverted with hiss": lambda: _channels(SPEECH, _HISS - SPEECH),
    "inverted and weaker": lambda: _channels(-0.6 * SPEECH, SPEECH),
    "inverted most of the time": lambda: _channels(SPEECH, SPEECH * np.where(np.arange(len(SPEECH)) < 9000, 0.9, -1)),
    "inverted in an mp3": lambda: saved(np.stack([SPEECH, -0.9 * SPEECH], axis=1), "MP3"),
    "inverted among four": lambda: _channels(_HISS, -0.9 * SPEECH, SPEECH, 0 * SPEECH),
    "one silent channel": lambda: _channels(0 * SPEECH, SPEECH),
}
TWICE = {
    "mp3s": lambda: mp3() * 2,
    "mp3s with and without Xing headers": lambda: mp3() + mp3(xing=False),
    "mp3s with tags": lambda: (id3(mp3()[:5000]) + mp3() + ID3V1) * 2,  # a tag's picture may look like frames
    "mp3s of two rates": lambda: mp3(16000, xing=False) + mp3(48000, xing=False),
    "mp3s in mono and stereo": lambda: mp3(xing=False) + mp3(layout="stereo", xing=False),
    "mp3s of which the first is cut off": lambda: mp3()[:-50] + id3(b"a") + mp3(),
    "mp3s of which one is inverted": lambda: mp3(layout="stereo") + ONCE["inverted in an mp3"](),
    "chained vorbis": lambda: saved(kind="OGG") + saved(np.stack([SPEECH] * 2, axis=1), "OGG", rate=44100),
    "chained opus": lambda: saved(kind="OGG", subtype="OPUS") * 2,
    "flacs": lambda: saved(kind="FLAC") + saved(kind="FLAC", rate=16000),
    "wavs": lambda: _with_sizes(0, 0) + saved(rate=48000),
}
TWICE_WITH_MEDIA = {
    "aacs": lambda: encoded("adts", "aac") + id3(b"a") + encoded("adts", "aac", 44100, "stereo"),
    "m4as": lambda: encoded("ipod", "aac") + encoded("ipod", "aac", 44100, "stereo"),
    "webms": lambda: encoded("webm", "libopus", 48000) + encoded("webm", "libopus", 48000, "stereo"),
}
KINDS = {
    "wav": saved,
    "streamed wav": lambda: _with_sizes(2**32 - 1, 2**32 - 1),
    "wav with no sizes": lambda: _with_sizes(0, 0),
    "aiff": lambda: saved(kind="AIFF"),
    "flac": lambda: saved(kind="FLAC"),
    "ogg": lambda: saved(kind="OGG"),
    "mp3": mp3,
    "bare mp3": lambda: mp3(xing=False),
    "aac": lambda: encoded("adts", "aac"),
    "m4a": lambda: encoded("ipod", "aac"),
    "webm": lambda: encoded("webm", "libopus"),
}
CASES = ONCE | TWICE | TWICE_WITH_MEDIA


def likeness(samples):
    """The cosine between SPEECH and the stretch of these samples that is most like it."""
    size = 1 << (len(samples) + len(SPEECH)).bit_length()
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(SPEECH, size).conj())
    return products.max() / np.linalg.norm(samples) / np.linalg.norm(SPEECH)
