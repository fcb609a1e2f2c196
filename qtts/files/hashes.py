"""Hashes of files, names and values. Users' files and resumable downloads hold these, so none may change its value."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

_CHECKED_WHOLE = 1 << 24  # bytes


def of_name(name: str | Path, digits: int) -> str:
    """A tag that stands for a path or an address in a file's name."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:digits]


def of_values(*values: object) -> str:
    """A short key that changes with the `repr` of any value."""
    return hashlib.sha256(repr(values).encode(errors="backslashreplace")).hexdigest()[:16]


def of_code(*sources: str) -> str:
    """A short key that changes with these source files."""
    return of_values(*(Path(source).read_bytes() for source in sources))


def of_file(path: Path) -> str:
    """The whole file's SHA-256, as `sha256sum` prints it."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _blocks(path: Path, starts: Iterable[int], size: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        for start in starts:
            file.seek(start)
            yield file.read(size)


def fingerprint(path: Path) -> str:
    """Tells large files apart quickly, by size and evenly spread blocks. A move or a new download keeps it."""
    size, samples, block = path.stat().st_size, 64, 1 << 16
    starts = range(0, size, max(block, size // samples))
    return hashlib.sha256(b"".join([str(size).encode(), *_blocks(path, starts, block)])).hexdigest()


def quick_checksum(path: Path) -> bytes:
    """Notices damage at each start. It covers all of a small file, and samples a large one to its very end."""
    size, samples, block = path.stat().st_size, 256, 1 << 12
    if size <= _CHECKED_WHOLE:
        data = path.read_bytes()
    else:
        starts = (sample * (size - block) // (samples - 1) for sample in range(samples))
        data = b"".join(_blocks(path, starts, block))
    return f"{size} {zlib.crc32(data):08x}".encode()
