"""MP3, MP2 and AAC files, which are bare rows of frames: nothing but each frame's header says where they end."""

from typing import NamedTuple, cast

AAC_FRAME = 1024  # samples
_RATES = {3: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}  # MPEG-1, 2 and 2.5
_AAC_RATES = 96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350
_MPEG1_KILOBITS = {  # by layer
    2: (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    3: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
}
_MPEG2_KILOBITS = 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160
_HEADER = 7  # bytes, at most
_AVERAGED_FRAMES = 100  # for a bitrate that varies
_HAS_FRAMES, _HAS_BYTES, _HAS_ALL = 1, 2, 15  # flags of a Xing header
_DELAY_AT = 141  # bytes into a Xing header with all its fields
_LONGEST_DELAY = 2304  # samples. Cutters state more, and libsndfile then skips frames that later ones need


class _Frame(NamedTuple):
    length: int
    seconds: float
    layout: tuple[int, ...]  # the same throughout a stream
    xing_at: int | None  # where a Xing header would stand in it, which only an MP3 has


def is_aac(data: bytes) -> bool:
    return data[1] & 0xF6 == 0xF0


def _frame(data: bytes, start: int) -> _Frame | None:
    header = data[start : start + _HEADER]
    if len(header) < _HEADER or header[0] != 0xFF or header[1] < 0xE0:
        return None
    if is_aac(header):
        length, rate_index = int.from_bytes(header[3:6]) >> 5 & 0x1FFF, header[2] >> 2 & 15
        if length <= _HEADER or rate_index >= len(_AAC_RATES):
            return None
        return _Frame(length, AAC_FRAME / _AAC_RATES[rate_index], (header[1], header[2], header[3] >> 6), None)
    version, layer = header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bitrate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if version not in _RATES or layer not in (2, 3) or bitrate_index in (0, 15) or rate_index == 3:
        return None
    is_mono, rate = header[3] >> 6 == 3, _RATES[version][rate_index]
    if version == 3:
        kilobits, samples, side_information = _MPEG1_KILOBITS[layer], 1152, 17 if is_mono else 32
    else:
        kilobits, samples, side_information = _MPEG2_KILOBITS, 1152 if layer == 2 else 576, 9 if is_mono else 17
    length = samples * 1000 * kilobits[bitrate_index - 1] // 8 // rate + padding
    return _Frame(length, samples / rate, (layer, rate, is_mono), 4 + side_information if layer == 3 else None)


def _is_xing(data: bytes, start: int, frame: _Frame) -> bool:
    return frame.xing_at is not None and data.startswith((b"Xing", b"Info"), start + frame.xing_at)


def frame_ends(data: bytes, start: int, most: int) -> list[int]:
    """Where each of the whole frames that follow each other from `start` ends, until another stream begins."""
    ends: list[int] = []
    first = _frame(data, start)
    while first and len(ends) < most and (frame := _frame(data, start)) and frame.layout == first.layout:
        if start + frame.length > len(data) or (ends and _is_xing(data, start, frame)):
            break
        start += frame.length
        ends.append(start)
    return ends


def _xing_fields(data: bytes, start: int) -> list[int]:
    """The flags, frames and bytes that the Xing header at `start` states."""
    return [int.from_bytes(data[start + at : start + at + 4]) for at in (4, 8, 12)]


def _is_true(xing: bytes, frames: int, size: int) -> bool:
    flags, stated_frames, stated_size = _xing_fields(xing, 0)
    if flags == _HAS_ALL and int.from_bytes(xing[_DELAY_AT : _DELAY_AT + 2]) >> 4 > _LONGEST_DELAY:
        return False
    if flags & _HAS_BYTES and abs(stated_size - size) > size / 200:
        return False
    return bool(flags & _HAS_FRAMES) and stated_frames == frames


def _was_cut(sound: bytes, first: _Frame) -> bool:
    """Whether the first frame draws on bytes before it. libsndfile would print errors about those."""
    side_information = sound[4:6] if sound[1] & 1 else sound[6:8]  # after the checksum, if there is one
    is_mpeg1 = sound[1] & 0x08
    return first.xing_at is not None and int.from_bytes(side_information) >> (7 if is_mpeg1 else 8) > 0


def seconds_lost(data: bytes, previous: int, start: int, end: int) -> float:
    """How much sound the stray bytes from `start` to `end` once held. The part before them begins at `previous`."""
    if start == end or data.startswith(b"TAG", start):
        return 0
    before, after = _frame(data, previous), _frame(data, end)
    if after and not _is_xing(data, end, after) and (before or _was_cut(data[end : end + 8], after)):
        return (end - start) * _seconds_per_byte(data, end, after)  # the stream goes on
    if before and before.xing_at and _is_xing(data, previous, before):
        _, _, stated_size = _xing_fields(data, previous + before.xing_at)
        stated_end = previous + stated_size
        if start < stated_end <= end:
            return (stated_end - start) * _seconds_per_byte(data, previous, before)
    return 0


def _seconds_per_byte(data: bytes, start: int, first: _Frame) -> float:
    ends = frame_ends(data, start, _AVERAGED_FRAMES) or [start + first.length]
    return len(ends) * first.seconds / (ends[-1] - start)


def _empty_frame(like: bytes, bitrate_index: int) -> bytes:
    """A frame like the one that these bytes begin with, but with no checksum, padding or sound."""
    header = bytes([like[0], like[1] | 1, bitrate_index << 4 | like[2] & 0x0C, like[3]])
    return header.ljust(cast(_Frame, _frame(header + bytes(_HEADER), 0)).length, b"\0")


def whole_mp3(stream: bytes, frames: int) -> tuple[bytes, bool]:
    """A stream of this many frames in a form that is read to its end, and whether that takes FFmpeg.

    libsndfile reads only as far as the Xing header says or, without one, as it guesses from the first frame's size.
    """
    first = cast(_Frame, _frame(stream, 0))
    has_xing = _is_xing(stream, 0, first)
    sound = stream[first.length :] if has_xing else stream
    if _was_cut(sound, first):
        return sound, True
    if has_xing and _is_true(stream[first.xing_at : first.length], frames - 1, len(stream)):
        return stream, False  # the header is kept, since it says what the encoder added at each end
    if first.xing_at is None:  # a guess from a frame of the lowest bitrate is never too short
        return _empty_frame(sound, 1) + sound, False
    xing = b"Xing" + _HAS_FRAMES.to_bytes(4) + (frames - has_xing).to_bytes(4)
    frame = _empty_frame(sound, 9)  # any bitrate that leaves room
    return frame[: first.xing_at] + xing + frame[first.xing_at + len(xing) :] + sound, False
