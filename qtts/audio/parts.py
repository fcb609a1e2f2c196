"""Finding the files in one that was joined from several. A decoder stops after the first, and says nothing."""

import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

# How a file of each kind begins: the pattern, and how far into the file it stands.
_BEGINNINGS = {
    "wav": (re.compile(rb"WAVE(?<=(?:RIFF|RIFX|RF64)....WAVE)", re.DOTALL), 8),
    "flac": (re.compile(rb"fLaC[\0\x80]\0\0\x22"), 0),
    "ogg": (re.compile(rb"OggS\0\x02\0{8}"), 0),
    "mov": (re.compile(rb"ftyp(?<=\0\0\0.ftyp)(?:M4[ABV] |mp4.|iso.|3g..|qt  |dash)", re.DOTALL), 4),
    "matroska": (re.compile(rb"\x1a\x45\xdf\xa3.{1,48}?\x42\x82", re.DOTALL), 0),
}
_STEP, _OVERLAP = 1 << 20, 64  # bytes
_FARTHEST = 1 << 30  # bytes that are searched, so that a huge file is still refused quickly


class Part(io.RawIOBase):
    """A stretch of a file as a file of its own, with no copy made. `head` stands in place of its first bytes."""

    def __init__(self, file: "BinaryIO | Part", start: int, end: int, head: bytes = b"") -> None:
        self._file, self._start, self._head = file, start, head
        self.size, self._position = end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def at(self, position: int, count: int) -> bytes:
        """Fewer bytes at the end."""
        if (count := min(count, self.size - position)) <= 0:
            return b""
        head = self._head[position : position + count]
        self._file.seek(self._start + position + len(head))
        return head + (self._file.read(count - len(head)) or b"")

    def readinto(self, buffer: Any) -> int:
        data = self.at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def id3_length(head: bytes) -> int:
    """Of the ID3v2 tag that these ten bytes begin, or 0."""
    if not head.startswith(b"ID3") or len(head) < 10:
        return 0
    size = 0
    for byte in head[6:10]:  # seven bits in each
        size = (size << 7) + byte
    has_footer = head[5] & 0x10
    return size + (20 if has_footer else 10)


def _beginnings(file: Part, kind: str) -> Iterator[int]:
    pattern, depth = _BEGINNINGS[kind]
    for step in range(0, min(file.size, _FARTHEST), _STEP):
        for found in pattern.finditer(file.at(step, _STEP + _OVERLAP)):
            if depth <= found.start() < _STEP + depth:
                yield step + found.start() - depth


def _ogg_page_end(file: Part, start: int) -> int:
    segments = int.from_bytes(file.at(start + 26, 1))
    return start + 27 + segments + sum(file.at(start + 27, segments))


def joined_parts(file: Part, kind: str | None) -> Iterator[Part]:
    """Most files are one part."""
    start = latest = 0
    for found in _beginnings(file, kind) if kind in _BEGINNINGS else ():
        is_alongside = kind == "ogg" and found == _ogg_page_end(file, latest)  # tracks that play at the same time
        if found and not is_alongside:
            yield Part(file, start, found)
            start = found
        latest = found
    yield Part(file, start, file.size)
