"""Putting right the sizes in a WAV header, which a pipe or an interrupted recorder leaves as it first wrote them."""

import re
from typing import Literal

from qtts.audio.parts import Part

_Order = Literal["little", "big"]
_CHUNK_NAME = re.compile(rb"[ -~]{4}")
_TAGS = re.compile(rb"LIST|id3 |ID3[ \x02-\x04]|APETAGEX")
_ID3V1_LENGTH = 128
_MOST_CHUNKS = 1000
_TAIL = 1 << 16  # bytes that are searched for tags
_LONGEST_HEADER = 1 << 26  # bytes
_LARGEST = 2**32 - 1
_MPEG = 0x55  # a format tag


def _chunks(file: Part, order: _Order) -> dict[bytes, tuple[int, int]]:
    """Where the contents of each begin, and their stated size, as far as the samples."""
    chunks, position = {}, 12
    for _ in range(_MOST_CHUNKS):
        if b"data" in chunks or len(head := file.at(position, 8)) < 8:
            break
        size = int.from_bytes(head[4:], order)
        chunks[head[:4]] = position + 8, size
        position += 8 + size + size % 2
    return chunks


def _is_chunk(file: Part, position: int, order: _Order) -> bool:
    head = file.at(position, 8)
    return bool(_CHUNK_NAME.match(head)) and position + 8 + int.from_bytes(head[4:], order) <= file.size


def _samples_end_at(file: Part, position: int, order: _Order) -> bool:
    head, left = file.at(position, 8), file.size - position
    is_tag = _TAGS.match(head) or (head.startswith(b"TAG") and left == _ID3V1_LENGTH)
    return 0 <= left < 8 or bool(is_tag) or _is_chunk(file, position, order)


def _true_size(file: Part, start: int, stated: int, order: _Order) -> int:
    if any(_samples_end_at(file, start + stated + padding, order) for padding in {0, stated % 2}):
        return stated
    tail = max(start, file.size - _TAIL)
    tags = (tail + found.start() for found in _TAGS.finditer(file.at(tail, _TAIL)))
    return next((position for position in tags if _is_chunk(file, position, order)), file.size) - start


def mended_wav(file: Part) -> tuple[Part, bool]:
    """The file with true sizes. If it only wraps an MP3, then that, and True."""
    order: _Order = "big" if file.at(0, 4) == b"RIFX" else "little"
    chunks = _chunks(file, order)
    if b"data" not in chunks or b"fmt " not in chunks or chunks[b"data"][0] > _LONGEST_HEADER:
        return file, False  # the decoder says what is wrong
    start, stated = chunks[b"data"]
    if b"ds64" in chunks:  # RF64 keeps its sizes here
        stated = int.from_bytes(file.at(chunks[b"ds64"][0] + 8, 8), order)
    size = min(_true_size(file, start, stated, order), _LARGEST - start)
    if int.from_bytes(file.at(chunks[b"fmt "][0], 2), order) == _MPEG:
        return Part(file, start, start + size), True
    riff = (b"RIFX" if order == "big" else b"RIFF") + (start + size - 8).to_bytes(4, order)
    return Part(file, 0, start + size, riff + file.at(8, start - 12) + size.to_bytes(4, order)), False
