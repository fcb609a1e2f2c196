"""Finding all the sound in a file. A decoder stops in silence at a wrong size, or where another file was joined on.

So every byte is accounted for: it is in a part that a decoder reads to its end, or in a tag, or it is padding.
Decoders pass over damage in silence too, so that is refused here.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from qtts.audio import mpeg

LONGEST_GAP = 0.25  # seconds that a recording may lack
_BEGINNING = re.compile(
    rb"R(?:IFF|IFX|F64)....WAVE|fLaC[\0\x80]\0\0\x22|OggS\0\x02\0{8}|FORM....AIF[FC]|caff\0\x01\0\0"
    rb"|ftyp(?<=\0\0\0.ftyp)|\x1a\x45\xdf\xa3.{1,48}?\x42\x82"  # MP4, and Matroska or WebM
    rb"|ID3[\x02-\x04]\0.[\0-\x7f]{4}|APETAGEX|\xff[\xe2-\xe5\xf0-\xf5\xf8-\xfd][\x0c-\xef]",  # tags, and MPEG frames
    re.DOTALL,
)
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_WAV_TAG = re.compile(rb"LIST|id3 |ID3 ")
_MATROSKA_SEGMENT, _MATROSKA_CLUSTER, _MATROSKA_BLOCK = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75", b"\xa3"
_MATROSKA_ELEMENT = re.compile(  # the name of a section or of what a cluster holds, and the first byte of its size
    rb"([\x10-\x1f]...|[\xa0\xa3\xa7\xab\xbf\xe7\xec]|\x58\x54)[^\0]", re.DOTALL
)
_BLOCK_HEADER = re.compile(rb"[\x81-\xfe]..[\0-\x0f\x80-\x8f]|.{,3}\Z", re.DOTALL)  # its track, time and flags
_OGG_HEADER, _OGG_LAST_PAGE = 27, 4  # bytes, and a flag
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_WAV_OF_MPEG = 0x50, 0x55  # format tags
_FEW_FRAMES, _MANY_FRAMES = 3, 12  # in a row, that make a stream: between parts, and inside what may be other sound
_MOST_FRAMES = 1 << 17  # counted at a time; more than the longest recording has
_MOST_STRAY = 4096  # bytes between parts that may be neither sound nor a tag
_TAIL = 1 << 16  # bytes of a WAV with a wrong size that are searched for its tags
_ID3V1_LENGTH, _APE_HEADER = 128, 32
_Order = Literal["little", "big"]


class DamageError(Exception):
    """Bytes that were once sound are not any more."""


class Part(NamedTuple):
    """A file of its own."""

    data: bytes
    # FFmpeg's name for the format, or None if libsndfile reads it. FFmpeg is never left to guess: it would follow a
    # playlist to other files and to URLs.
    demuxer: str | None = None


def _next_beginning(data: bytes, position: int, frames: int = _MANY_FRAMES) -> int:
    """Where the next file or tag begins, or else the end."""
    while found := _BEGINNING.search(data, position):
        start = found.start() - 4 if found[0] == b"ftyp" else found.start()
        if start >= position and (data[start] != 0xFF or len(mpeg.frame_ends(data, start, frames)) == frames):
            return start
        position = found.start() + 1
    return len(data)


def _sound_end(data: bytes, position: int) -> int:
    """Where sound of no stated length ends."""
    end = max(position, _before_ape_tag(data, _next_beginning(data, position)))
    has_id3v1 = end - position >= _ID3V1_LENGTH and data.startswith(b"TAG", end - _ID3V1_LENGTH)
    return end - _ID3V1_LENGTH if has_id3v1 else end


def id3_length(header: bytes) -> int:
    """The length of the ID3v2 tag that these ten bytes begin."""
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:10])))
    has_footer = header[5] & 0x10
    return size + (20 if has_footer else 10)


def _ape_tag(data: bytes, position: int) -> tuple[int, int]:
    """The start and end of the APE tag whose header or footer is here."""
    size, flags = (int.from_bytes(data[position + at : position + at + 4], "little") for at in (12, 20))
    is_header, after = flags & 1 << 29, position + _APE_HEADER
    return (position, after + size) if is_header else (max(0, after - size), after)


def _before_ape_tag(data: bytes, position: int) -> int:
    """An APE tag may have only a footer, so it is found by its end."""
    return _ape_tag(data, position)[0] if data.startswith(b"APETAGEX", position) else position


def _chunk_end(data: bytes, position: int, order: _Order) -> int | None:
    """Where the WAV chunk that begins here ends, if there is a whole one."""
    size = int.from_bytes(data[position + 4 : position + 8], order)
    is_chunk = _CHUNK_NAME.match(data, position) and not _BEGINNING.match(data, position)
    return position + 8 + size + size % 2 if is_chunk and position + 8 + size <= len(data) else None


def _wav(data: bytes, start: int) -> tuple[Part | None, int]:
    """A pipe or an interrupted recorder leaves the sizes as it first wrote them, so they are put right."""
    order: _Order = "big" if data.startswith(b"RIFX", start) else "little"
    chunks, position = {}, start + 12  # where the contents of each begin
    while not data.startswith(b"data", position):
        if (following := _chunk_end(data, position, order)) is None:
            end = _sound_end(data, position)
            return Part(data[start:end]), end  # the decoder says what is wrong
        chunks[data[position : position + 4]], position = position + 8, following
    first = position + 8
    if (at := chunks.get(b"fmt ")) and int.from_bytes(data[at : at + 2], order) in _WAV_OF_MPEG:
        return None, first  # its frames are found as those of any MP3 are
    at, width = (chunks[b"ds64"] + 8, 8) if b"ds64" in chunks else (first - 4, 4)  # RF64 keeps its sizes apart
    end = first + int.from_bytes(data[at : at + width], order)
    after = end + (end - first) % 2
    if end > len(data) or not (_samples_end_at(data, end, order) or _samples_end_at(data, after, order)):
        end = _sound_end(data, first)
        tags = (found.start() for found in _WAV_TAG.finditer(data, max(first, end - _TAIL), end))
        end = after = next((at for at in tags if _chunk_end(data, at, order)), end)
    elif _samples_end_at(data, end, order):
        after = end  # not every writer pads
    while following := _chunk_end(data, after, order):
        after = following
    riff = (b"RIFX" if order == "big" else b"RIFF") + max(0, end - start - 8).to_bytes(4, order)
    header = riff + data[start + 8 : position + 4] + max(0, end - first).to_bytes(4, order)
    return Part(header + memoryview(data)[first:end]), after


def _samples_end_at(data: bytes, position: int, order: _Order) -> bool:
    following = data[position : position + 64]
    if len(following) < 8 or following.startswith(b"TAG") or _WAV_TAG.match(following):
        return True
    return _next_beginning(following, 0) == 0 or _chunk_end(data, position, order) is not None


def _flac(data: bytes, start: int) -> tuple[Part, int]:
    """Its stated length is taken out, since the decoder would stop there."""
    end = _sound_end(data, start + 4)
    header = bytearray(data[start : start + 26].ljust(26, b"\0"))
    header[21:] = header[21] & 0xF0, 0, 0, 0, 0
    return Part(bytes(header) + memoryview(data)[start + 26 : end]), end


def _ogg_page_end(data: bytes, start: int) -> int:
    sizes = start + _OGG_HEADER
    segments = int.from_bytes(data[sizes - 1 : sizes])
    return sizes + segments + sum(data[sizes : sizes + segments])


def _is_whole_ogg_page(page: bytes) -> bool:
    """Ogg's checksum is zlib's with the bits in the other order, and not inverted at either end."""
    turned = page.translate(_REVERSED_BITS)
    checksum = zlib.crc32(turned[:22] + bytes(4) + turned[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
    return page.startswith(b"OggS") and checksum.to_bytes(4) == turned[22:26]


def _ogg_end(data: bytes, start: int) -> int:
    position = start
    while data.startswith(b"OggS\0\x02", position):  # a first page for each of the tracks that play together
        position = _ogg_page_end(data, position)
    end, is_finished = _sound_end(data, position), False
    while position + _OGG_HEADER <= end and (data.startswith(b"OggS", position) or not is_finished):
        following = _ogg_page_end(data, position)
        if following > end and data.rfind(b"OggS", position, end) == position:
            return end  # it was cut off in its last page
        if not _is_whole_ogg_page(data[position:following]):
            raise DamageError
        position, is_finished = following, bool(data[position + 5] & _OGG_LAST_PAGE)
    return min(position, end)


def _mp4_end(data: bytes, start: int) -> int:
    position = start
    while _CHUNK_NAME.match(data, position + 4) and (position == start or not data.startswith(b"ftyp", position + 4)):
        size = int.from_bytes(data[position : position + 4])
        if size == 1:
            size = int.from_bytes(data[position + 8 : position + 16])
        if not 8 <= size <= len(data) - position:  # it has no stated size, or was cut off, or is no box
            return _sound_end(data, max(position, start + 8))
        position += size
    return position


def _matroska_end(data: bytes, start: int) -> int:
    """Damage is told by the bytes and not by the times, which jump when a browser records on a busy machine."""
    sound = max(data.find(_MATROSKA_CLUSTER, start), start + 4)  # what comes before may hold the header of a FLAC
    position, end, is_all_here = start, _sound_end(data, sound), False
    while found := _MATROSKA_ELEMENT.match(data, position, end):
        name, at = found[1], found.end(1)
        width = 9 - data[at].bit_length()  # the first bit that is set says how many bytes the size takes
        size = int.from_bytes(data[at : at + width]) % (1 << 7 * width)
        position = at + width
        if name == _MATROSKA_BLOCK and position < end and not _BLOCK_HEADER.match(data, position, end):
            raise DamageError  # FFmpeg would skip the rest of the cluster
        if name == _MATROSKA_SEGMENT and 0 < size < (1 << 7 * width) - 1:  # a recorder leaves it unstated
            end, is_all_here = min(end, position + size), position + size <= end
        if name not in (_MATROSKA_SEGMENT, _MATROSKA_CLUSTER):
            position += size
        if position > end and (is_all_here or data.find(_MATROSKA_CLUSTER, at, end) >= 0):
            raise DamageError  # noise that looks like a block that was cut off
    if end - position > len(_MATROSKA_CLUSTER):  # more than a name that was cut off
        raise DamageError
    return end


def _mpeg(data: bytes, start: int) -> tuple[Part, int]:
    ends = mpeg.frame_ends(data, start, _MOST_FRAMES)
    if _next_beginning(data, ends[-2] + 1, _FEW_FRAMES) < ends[-1]:
        ends.pop()  # the last frame was cut off, and the next file begins within it
    stream = data[start : ends[-1]]
    if mpeg.is_aac(stream):
        return Part(stream, "aac"), ends[-1]
    stream, needs_ffmpeg = mpeg.whole_mp3(stream, len(ends))
    return Part(stream, "mp3" if needs_ffmpeg else None), ends[-1]


def _part_at(data: bytes, start: int) -> tuple[Part | None, int]:
    """The part that begins here, or None for a tag, and where it ends."""
    head, demuxer = data[start : start + 12], None
    if head[4:8] == b"ftyp":
        demuxer, end = "mov", _mp4_end(data, start)
    elif head.startswith(b"ID3"):
        return None, start + id3_length(head)
    elif head.startswith(b"APETAGEX"):
        return None, _ape_tag(data, start)[1]
    elif head.endswith(b"WAVE"):
        return _wav(data, start)
    elif head.startswith(b"\xff"):
        return _mpeg(data, start)
    elif head.startswith(b"fLaC"):
        return _flac(data, start)
    elif head.startswith(b"OggS"):
        end = _ogg_end(data, start)
    elif head.startswith(b"\x1a"):
        demuxer, end = "matroska", _matroska_end(data, start)
    else:
        end = _sound_end(data, start + 4)
    return Part(data[start:end], demuxer), end


def parts_of(data: bytes) -> Iterator[Part]:
    """Most files are one part. A stretch of no known format is a part too, for libsndfile to read or refuse."""
    previous, position, lost = 0, 0, 0.0
    while position < len(data):
        start = _next_beginning(data, position, _FEW_FRAMES)
        lost += mpeg.seconds_lost(data, previous, position, start)
        if lost > LONGEST_GAP:
            raise DamageError
        stray = data[position : _before_ape_tag(data, start)]
        if len(stray) - stray.count(0) > _MOST_STRAY or len(stray) == len(data):
            previous, position = position, _sound_end(data, position + 1)
            yield Part(data[previous:position])
        elif start < len(data):
            previous = start
            part, position = _part_at(data, start)
            if part:
                yield part
        else:
            return
