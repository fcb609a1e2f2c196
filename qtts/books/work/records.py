"""Checksummed records, and reading on past damage to them."""

import mmap
import os
import re
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

JOB, AUDIO, SEGMENT, TIMELINE, LOST = b"J", b"A", b"S", b"T", b"?"
_HEADER = struct.Struct("<cII")  # kind, length, CRC-32 of the kind and the payload
_LONGEST = 1 << 24
_LIKELY_HEADER = re.compile(rb"(?s)[JAST]...\0....")
# What a change to one byte does to a CRC-32. The top byte of the effect tells the change.
_EFFECTS = [zlib.crc32(bytes([change])) ^ zlib.crc32(b"\0") for change in range(256)]
_CHANGES = {effect >> 24: change for change, effect in enumerate(_EFFECTS)}


def packed(kind: bytes, payload: bytes) -> bytes:
    return _HEADER.pack(kind, len(payload), zlib.crc32(kind + payload)) + payload


def intact(file: BinaryIO, offset: int) -> tuple[bytes, bytes] | None:
    file.seek(offset)
    if len(header := file.read(_HEADER.size)) < _HEADER.size:
        return None
    kind, length, checksum = _HEADER.unpack(header)
    payload = file.read(min(length, _LONGEST))
    return (kind, payload) if len(payload) == length and zlib.crc32(kind + payload) == checksum else None


def _next_intact(file: BinaryIO, offset: int) -> int:
    """Find the offset of the next intact record, or the end of the file if there is none."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        file.seek(0, os.SEEK_END)  # on Windows, mapping moves the file's position without its buffer knowing
        while found := _LIKELY_HEADER.search(data, offset + 1):
            offset = found.start()
            end = found.end() + _HEADER.unpack(found[0])[1]
            if end <= len(data) and data[end : end + 1] in b"JAST" and intact(file, offset):
                return offset
        return len(data)


def _mended(record: bytes) -> tuple[bytes, bytes] | None:
    """A JSON record in which one byte is wrong. Audio can be made again, but the job and the times cannot."""
    payload = record[_HEADER.size :]
    if not (payload.startswith(b'{"') or payload.endswith(b"}")):
        return None
    kind, length, checksum = _HEADER.unpack_from(record)
    for each in (JOB, SEGMENT, TIMELINE):
        if (checksum ^ zlib.crc32(each + payload)).to_bytes(4).count(0) >= 3:  # the wrong byte is in the header
            return each, payload
    if kind == AUDIO or length != len(payload):
        return None
    effect = checksum ^ zlib.crc32(kind + payload)
    for at in reversed(range(length)):  # run the CRC backwards, to the byte whose change explains it
        change = _CHANGES[effect >> 24]
        if effect == _EFFECTS[change]:
            mended = payload[:at] + bytes([payload[at] ^ change]) + payload[at + 1 :]
            if mended.isascii():
                return kind, mended
        effect = (effect ^ _EFFECTS[change]) << 8 | change
    return None


def read(file: BinaryIO, offset: int) -> Iterator[tuple[bytes, bytes, int]]:
    """The kind, the payload and the end of each. A stretch that cannot be read is one record of the kind LOST."""
    size = file.seek(0, os.SEEK_END)
    while offset < size:
        if record := intact(file, offset):
            end = file.tell()
        else:
            end = _next_intact(file, offset)
            file.seek(offset)
            record = _mended(file.read(min(end - offset, _LONGEST))) or (LOST, b"")
        yield *record, end
        offset = end
