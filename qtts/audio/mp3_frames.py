"""Counting the frames of an MP3.

libsndfile reads only as far as the Xing header says or, without one, as it guesses from the first frame's size.
So each stream in the file is handed to it alone, with a true count, and without the tags that it would complain of.
"""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from qtts.audio.parts import id3_length

_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}  # MPEG-1, 2 and 2.5
_LOW_KILOBITS = 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160
_KILOBITS = {  # by whether it is MPEG-1, and the layer
    (True, 1): tuple(range(32, 449, 32)),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): _LOW_KILOBITS,
    (False, 3): _LOW_KILOBITS,
}
_TAG_OR_FRAME = re.compile(rb"ID3[\x02-\x04]\0.[\0-\x7f]{4}|\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff][\0-\xef]", re.DOTALL)
_CONVINCING = 3  # frames in a row; other data may look like one or two
_MOST_FRAMES = 1 << 17  # counted at a time; more than the longest recording has
_FREE_LENGTHS = 48, 3456  # bytes in a frame of the free format, whose header states no bitrate
_LARGEST_RESERVOIR = 511  # bytes that a frame may keep in those before it
_MOST_STRAY = 4096  # bytes between streams that may be neither sound nor a tag
_HAS_FRAMES, _HAS_BYTES, _HAS_ALL = 1, 2, 15  # flags of a Xing header
_DELAY_AT = 141  # bytes into a Xing header with all its fields
_LONGEST_DELAY = 2304  # samples. Cutters state more, and the decoder then skips frames that later ones need


class StrayData(ValueError):
    """A stretch of the file would be left out."""


class _Frame(NamedTuple):
    length: int  # in the free format, only the padding
    is_free: bool
    layer: int
    rate: int
    is_mono: bool
    xing_at: int  # where a Xing header would stand in it

    def goes_with(self, other: "_Frame") -> bool:
        """All but the length is the same throughout a stream."""
        return self[1:] == other[1:]


@functools.lru_cache(1024)
def _frame(header: bytes) -> _Frame | None:
    if len(header) < 4 or header[0] != 0xFF or header[1] < 0xE0:
        return None
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bitrate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version not in _RATES or layer == 4 or bitrate_index == 15 or rate_index == 3:
        return None
    is_mpeg1, is_mono, rate = version == 3, header[3] >> 6 == 3, _RATES[version][rate_index]
    bitrate = 1000 * (0, *_KILOBITS[is_mpeg1, layer])[bitrate_index]
    if layer == 1:
        length = 4 * (12 * bitrate // rate + padding)
    else:
        length = (144 if is_mpeg1 or layer == 2 else 72) * bitrate // rate + padding
    side_information = (17 if is_mono else 32) if is_mpeg1 else (9 if is_mono else 17)
    return _Frame(length, not bitrate, layer, rate, is_mono, 4 + side_information)


def is_mpeg(head: bytes) -> bool:
    return _frame(head[:4]) is not None


def _is_xing(data: bytes | bytearray, start: int, frame: _Frame) -> bool:
    return frame.layer == 3 and data.startswith((b"Xing", b"Info"), start + frame.xing_at)


def _free_length(data: bytes, start: int, first: _Frame) -> int:
    """Without padding. Only the distance to the next header tells it."""
    least, most = _FREE_LENGTHS
    position = start + least
    while (position := data.find(data[start : start + 2], position + 1, start + most)) >= 0:
        if (frame := _frame(data[position : position + 4])) and frame.is_free and frame.goes_with(first):
            return position - start - first.length
    return len(data)


def _frame_ends(data: bytes, start: int, most: int) -> list[int]:
    """Of the whole frames that follow each other from here, until another stream begins."""
    ends: list[int] = []
    if not (first := _frame(data[start : start + 4])):
        return ends
    unstated = _free_length(data, start, first) if first.is_free else 0
    while len(ends) < most and (frame := _frame(data[start : start + 4])) and frame.goes_with(first):
        end = start + frame.length + unstated
        if end > len(data) or (ends and _is_xing(data, start, frame)):
            break
        ends.append(start := end)
    return ends


def _next_tag_or_stream(data: bytes, position: int) -> int:
    while found := _TAG_OR_FRAME.search(data, position):
        if found[0].startswith(b"ID3") or len(_frame_ends(data, found.start(), _CONVINCING)) == _CONVINCING:
            return found.start()
        position = found.start() + 1
    return len(data)


def _empty_frame(like: bytearray, bitrate_index: int) -> bytearray:
    """Like the frame that these bytes begin with, but with no checksum and no padding."""
    header = bytes([like[0], like[1] | 1, bitrate_index << 4 | like[2] & 0x0C, like[3]])
    frame = _frame(header)
    return bytearray(header.ljust(frame.length if frame else 0, b"\0"))


def _silence_orphans(stream: bytearray, starts: list[int], first: _Frame) -> None:
    """A stream that was cut from a longer one begins with frames whose sound lay in the part that is gone."""
    reservoir, side_length = 0, first.xing_at - 4
    shift = 7 if first.rate in _RATES[3] else 8  # how far a frame reaches back takes 9 bits in MPEG-1, and else 8
    for start, end in itertools.pairwise(starts):
        side = start + (4 if stream[start + 1] & 1 else 6)  # after the checksum, if there is one
        reaches_back = int.from_bytes(stream[side : side + 2]) >> shift
        if reaches_back > reservoir:  # it still reaches back, or the decoder would forget what the next one needs
            stream[side : side + side_length] = (reservoir << shift).to_bytes(2).ljust(side_length, b"\0")
        if (reservoir := reservoir + end - side - side_length) >= _LARGEST_RESERVOIR:
            return


def _counted(stream: bytearray, starts: list[int], first: _Frame) -> bytearray:
    """`starts` are those of its frames, and then its end."""
    if first.layer != 3:  # these have no Xing header, but a guess from the smallest frame is never too short
        return _empty_frame(stream, 1) + stream
    at, has_xing = first.xing_at, _is_xing(stream, 0, first)
    starts = starts[1:] if has_xing else starts
    _silence_orphans(stream, starts, first)
    count = len(starts) - 1
    flags, stated = (int.from_bytes(stream[at + offset : at + offset + 4]) for offset in (4, 8))
    delay = int.from_bytes(stream[at + _DELAY_AT : at + _DELAY_AT + 2]) >> 4 if flags == _HAS_ALL else 0
    # A true header is kept, since it says what the encoder added at each end.
    if has_xing and flags & _HAS_FRAMES and stated == count and delay <= _LONGEST_DELAY:
        if flags & _HAS_BYTES:
            stream[at + 12 : at + 16] = len(stream).to_bytes(4)
        return stream
    xing = _empty_frame(stream, 9)  # any bitrate that leaves room
    xing[at : at + 12] = b"Xing" + _HAS_FRAMES.to_bytes(4) + count.to_bytes(4)
    stream[: starts[0]] = xing
    return stream


def mp3_streams(data: bytes) -> Iterator[bytearray]:
    """Each is a file that libsndfile reads to its end."""
    position, start = 0, _next_tag_or_stream(data, 0)
    while position < len(data):
        stray = data[position:start]
        if len(stray) - stray.count(0) > _MOST_STRAY and b"APETAGEX" not in stray:
            raise StrayData(f"{len(stray)} bytes of it are not MP3")
        if first := _frame(data[start : start + 4]):
            ends = _frame_ends(data, start, _MOST_FRAMES)
            following = _next_tag_or_stream(data, ends[-2] + 1)
            if following < ends[-1]:  # the last frame was cut off, and the next file begins within it
                ends.pop()
            starts = [0, *(end - start for end in ends)]
            yield _counted(bytearray(memoryview(data)[start : ends[-1]]), starts, first)
            position, start = ends[-1], following
        else:
            position = start + id3_length(data[start : start + 10])
            start = _next_tag_or_stream(data, position)
