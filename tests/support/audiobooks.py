"""Tracks for a book's files, and what FFmpeg's demuxers read back from those."""

import av
import numpy as np

from qtts.books.write.tracks import Track
from support.faults import contents
from support.recordings import hum

RATE = 24000
SOUND = hum(0.6) / 4
AWKWARD = 'a/b\\c "d"\n=;#\0 🙂'
CLEANED = 'a/b\\c "d" =;# 🙂'
MARKED = ["m4b", "m4a", "mp3", "opus"]


def track(number, title="", samples=SOUND):
    return Track(number, title, len(samples), lambda: iter(np.array_split(samples, 2)))


def picture(codec="png", pixels="rgb24"):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 33, 17, pixels, 1
    frame = av.VideoFrame.from_ndarray(np.full((17, 33, 3), 99, np.uint8), format="rgb24")
    return bytes([*encoder.encode(frame), *encoder.encode(None)][0])


def tags_of(path):
    with av.open(path) as media:
        return {key.lower(): value for key, value in (media.streams.audio[0].metadata | media.metadata).items()}


def marks_of(path):
    with av.open(path) as media:
        return [(each["metadata"]["title"], float(each["start"] * each["time_base"])) for each in media.chapters()]


def cover_of(path):
    with av.open(path) as media:
        assert media.streams.video[0].disposition & av.stream.Disposition.attached_pic
        return bytes(next(media.demux(video=0)))


def sound_of(path):
    with av.open(path) as media:
        frames = list(media.decode(audio=0))
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def names(folder):
    return sorted(contents(folder))
