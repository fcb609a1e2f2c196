"""The resume file: a signature, then checksummed records that are only ever appended. See docs/books.md."""

import contextlib
import dataclasses
import json
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock, Timeout

from qtts.audio.encoding import to_int16
from qtts.errors import OutputError, one_line
from qtts.speech import Samples, Segment, Word

log = logging.getLogger("qtts")
_MAGIC = b"qtts resume\n"
_SIGNATURES = [_MAGIC + struct.pack("<I", version) for version in (1, 2)]  # version 2 adds `written` to a segment
_SIGNATURE = _SIGNATURES[-1]
_RECORD = struct.Struct("<cII")  # kind, length, CRC-32 of the kind and the payload
_JOB, _AUDIO, _SEGMENT = b"J", b"A", b"S"
_BLOCK, _LONGEST_RECORD = 1 << 18, 1 << 26  # samples; bytes
RESTART = "add --restart to discard it and start again"


def spool_path(output: Path) -> Path:
    return output.with_name(output.name + ".resume")


def _shifted(segment: Segment, seconds: float) -> Segment:
    """Rounded, so that times do not depend on where a run began."""

    def move(timed: Any) -> Any:
        return dataclasses.replace(timed, start=round(timed.start + seconds, 7), end=round(timed.end + seconds, 7))

    return dataclasses.replace(move(segment), words=[move(word) for word in segment.words], codes=None)


def _parsed(kind: bytes, payload: bytes) -> Any:
    """A job, 16-bit samples or a segment. Raises ValueError for a record that qtts would not write."""
    if kind == _AUDIO:
        return np.frombuffer(payload, "<i2")
    try:
        fields = json.loads(payload)
        if kind == _JOB and isinstance(fields, dict):
            return fields
        segment = Segment(**fields | {"words": [Word(**word) for word in fields["words"]]})
        timed: list[Segment | Word] = [segment, *segment.words]
        fits = all(abs(each.start) < 1e9 and abs(each.end) < 1e9 for each in timed)
        fits &= all(isinstance(each.text, str) and isinstance(each.written, str) for each in timed)
    except (LookupError, TypeError, RecursionError) as error:
        raise ValueError("it is not a segment") from error
    if kind != _SEGMENT or not fits:
        raise ValueError("it is not a segment")
    return segment


class Spool:
    """Audio counts as done once the record of the segment that ends it is there."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self.path = file, path
        self.job: dict[str, Any] = {}
        self.texts: list[str] = []  # of the finished segments
        self.samples = 0
        self._kept = 0  # bytes, up to the last finished segment

    @property
    def done(self) -> int:
        return len(self.texts)

    def load(self) -> None:
        """Find what is done, changing nothing."""
        signature = self._file.read(len(_SIGNATURE))
        if not any(known.startswith(signature) for known in _SIGNATURES):
            what = "comes from another version of qtts" if signature.startswith(_MAGIC) else "is not a resume file"
            raise OutputError(f"{self.path} {what}. Move it away, or {RESTART}.")
        samples, job = 0, {}
        for kind, value in self._records():
            if kind == _JOB:
                job = value
            elif kind == _AUDIO:
                samples += len(value)
            else:
                self.job, self.samples, self._kept = job, samples, self._file.tell()
                self.texts.append(value.text)
        if self._file.read(1):
            log.warning("%s is damaged after segment %d, so the rest is spoken again.", self.path, self.done)

    def begin(self, job: dict[str, Any]) -> None:
        """Drop whatever follows the last finished segment, and get ready to append."""
        self._file.truncate(self._kept)
        self._file.seek(0)
        self._file.write(_SIGNATURE)  # an older qtts would take the records that follow for damage, and drop them
        self._file.seek(0, os.SEEK_END)
        if not self.done:
            self.update(job)

    def update(self, job: dict[str, Any]) -> None:
        """Describe the job, for the segments that follow."""
        self.job = job
        self._append(_JOB, json.dumps(job).encode())

    def add_audio(self, samples: Samples) -> None:
        for start in range(0, len(samples), _BLOCK):
            self._append(_AUDIO, to_int16(samples[start : start + _BLOCK]).tobytes())
        self.samples += len(samples)

    def add_segment(self, segment: Segment, offset: float) -> None:
        self._append(_SEGMENT, json.dumps(dataclasses.asdict(_shifted(segment, offset))).encode())
        self._file.flush()
        os.fsync(self._file.fileno())
        self.texts.append(segment.text)

    def contents(self) -> Iterator[Samples | Segment]:
        samples = 0
        for kind, value in self._records():
            if kind == _AUDIO:
                samples += len(value)
                yield value.astype(np.float32) / np.float32(32767)
            elif kind == _SEGMENT:
                yield value
        if samples != self.samples:
            raise OutputError(f"{self.path} changed while it was in use. Run the same command again.")

    def _append(self, kind: bytes, payload: bytes) -> None:
        self._file.write(_RECORD.pack(kind, len(payload), zlib.crc32(kind + payload)) + payload)

    def _records(self) -> Iterator[tuple[bytes, Any]]:
        """Up to the first that is cut short or damaged."""
        self._file.seek(len(_SIGNATURE))
        while len(header := self._file.read(_RECORD.size)) == _RECORD.size:
            kind, length, checksum = _RECORD.unpack(header)
            payload = self._file.read(min(length, _LONGEST_RECORD))
            if len(payload) != length or zlib.crc32(kind + payload) != checksum:
                return
            try:
                value = _parsed(kind, payload)
            except ValueError:
                return
            yield kind, value


@contextlib.contextmanager
def _locked(output: Path) -> Iterator[None]:
    path = output.with_name(f".{output.name}.lock")
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OutputError(f"Another qtts is writing {output}. Wait for it, or choose another name.") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            path.unlink()  # while it is held, so that it is never another's; on Windows the release does it
        lock.release()


@contextlib.contextmanager
def open_spool(output: Path, *, restart: bool = False) -> Iterator[Spool]:
    """The file goes when the block ends well, or when it has nothing worth keeping."""
    path, spool = spool_path(output), None
    with _locked(output):
        try:
            with path.open("w+b" if restart or not path.exists() else "r+b") as file:
                opened = Spool(file, path)
                opened.load()
                spool = opened
                yield spool
            path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(
                f"Cannot use {path}: {one_line(error)}. Check its permissions and the free space, then run this again."
            ) from error
        finally:
            if spool and not spool.done:
                path.unlink(missing_ok=True)
