"""The work file: a signature, then checksummed records that are only ever appended. See docs/books.md."""

import contextlib
import dataclasses
import json
import logging
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import numpy as np
from filelock import FileLock, Timeout

from qtts.audio.encoding import FORMATS, to_int16
from qtts.errors import OutputError, one_line
from qtts.speech import Finish, Samples, Segment, Word

log = logging.getLogger("qtts")
_MAGIC = b"qtts resume\n"
_SIGNATURES = [_MAGIC + struct.pack("<I", version) for version in (1, 2, 3)]
_SIGNATURE = _SIGNATURES[-1]
_RECORD = struct.Struct("<cII")  # kind, length, CRC-32 of the kind and the payload
_JOB, _AUDIO, _SEGMENT, _TIMELINE = b"J", b"A", b"S", b"T"
_BLOCK, _LONGEST_RECORD = 1 << 18, 1 << 26  # samples; bytes
RESTART = "add --restart to discard it and start again"


@dataclasses.dataclass(frozen=True, slots=True)
class Clip:
    """A finished segment in the work file. Its audio and its words stay on the disk."""

    number: int  # counted through the file
    key: str | None  # what it says, and in which voice; None before version 3
    retakes: int
    text: str
    offset: int  # of its first record
    lead: int  # samples of pause before its speech, which only the earlier versions stored
    samples: int  # of speech


class Mark(NamedTuple):
    """Where a clip lies in an output that was written."""

    clip: int
    chapter: int
    start: float
    end: float


def spool_path(output: Path) -> Path:
    return output.with_name(output.name + ".resume")


def owners(output: Path) -> list[Path]:
    """The outputs whose work may serve this one: itself, or else the same name in another format or as a folder."""
    base = output.with_suffix("") if output.suffix.lower()[1:] in FORMATS else output
    others = [base.with_name(base.name + suffix) for suffix in ("", *(f".{kind}" for kind in FORMATS))]
    found = [each for each in (output, *others) if os.path.exists(spool_path(each))]  # noqa: PTH110  (long names)
    return [output] if output in found else found


def shifted(segment: Segment, seconds: float) -> Segment:
    """Rounded, so that times do not depend on where a run began."""

    def move(timed: Any) -> Any:
        return dataclasses.replace(timed, start=round(timed.start + seconds, 7), end=round(timed.end + seconds, 7))

    return dataclasses.replace(move(segment), words=[move(word) for word in segment.words], codes=None)


def _parsed_segment(fields: dict[str, Any]) -> tuple[Segment, str | None, int]:
    key, retakes = fields.pop("key", None), fields.pop("retakes", 0)
    fields["words"] = [Word(**word) for word in fields["words"]]
    segment = Segment(**fields)
    timed: list[Segment | Word] = [segment, *segment.words]
    fits = all(abs(each.start) < 1e9 and abs(each.end) < 1e9 for each in timed)
    fits &= all(isinstance(each.text, str) and isinstance(each.written, str) for each in timed)
    fits &= all(isinstance(count, int) and count >= 0 for count in (retakes, segment.retries))
    if not (fits and isinstance(key, str | None) and segment.finish in get_args(Finish)):
        raise ValueError("it is not a segment")
    return segment, key, retakes


def _parsed(kind: bytes, payload: bytes) -> Any:
    """Raises ValueError for a record that qtts would not write."""
    if kind == _AUDIO:
        return np.frombuffer(payload, "<i2")
    try:
        fields = {**json.loads(payload)}
        if kind == _SEGMENT:
            return _parsed_segment(fields)
        if kind == _TIMELINE:
            marks = [Mark(int(clip), int(chapter), *map(float, times)) for clip, chapter, *times in fields["marks"]]
            return str(fields["output"]), marks
    except (LookupError, TypeError, OverflowError, RecursionError) as error:
        raise ValueError("its fields are wrong") from error
    if kind != _JOB:
        raise ValueError("its kind is unknown")
    return fields


class Spool:
    """Audio counts as done once the record of the segment that ends it is there."""

    def __init__(self, file: BinaryIO, path: Path, rate: int) -> None:
        self._file, self.path, self.rate = file, path, rate
        self.job: dict[str, Any] = {}
        self.old_job: dict[str, Any] = {}  # of the clips that have no key
        self.clips: list[Clip] = []
        self.timelines: dict[str, list[Mark]] = {}  # by the output's name, the latest last
        self.is_kept = False  # whether the file stays when all ends well
        self._end = len(_SIGNATURE)  # of the last record that is worth keeping
        self._samples = 0  # since then

    @property
    def done(self) -> int:
        return len(self.clips)

    def load(self) -> None:
        """Find what is done, changing nothing."""
        signature = self._file.read(len(_SIGNATURE))
        if not any(known.startswith(signature) for known in _SIGNATURES):
            what = "comes from another version of qtts" if signature.startswith(_MAGIC) else "is not a resume file"
            raise OutputError(f"{self.path} {what}. Move it away, or {RESTART}.")
        job, position = {}, 0
        for kind, value in self._records(self._end):
            if kind == _AUDIO:
                self._samples += len(value)
                continue
            if kind == _JOB:
                job = value
            elif kind == _TIMELINE:
                self._note_timeline(*value)
            else:
                segment, key, retakes = value
                lead = 0
                if key is None:  # its times run on from the clips before it
                    lead = min(max(0, round(segment.start * self.rate) - position), self._samples)
                    self.old_job, position = job, position + self._samples
                self.clips.append(Clip(self.done, key, retakes, segment.text, self._end, lead, self._samples - lead))
            self.job, self._end, self._samples = job if self.clips else {}, self._file.tell(), 0
        if self._file.read(1):
            log.warning("%s is damaged after segment %d, so the rest is spoken again.", self.path, self.done)

    def begin(self, job: dict[str, Any]) -> None:
        """Drop whatever was left unfinished, and describe the job for the segments that follow."""
        self._file.truncate(self._end if self.clips else 0)
        self._file.seek(0)
        self._file.write(_SIGNATURE)  # an older qtts would take the records that follow for damage, and drop them
        self._file.seek(0, os.SEEK_END)
        self.job = job
        self._commit(_JOB, job)

    def add_audio(self, samples: Samples) -> None:
        for start in range(0, len(samples), _BLOCK):
            self._append(_AUDIO, to_int16(samples[start : start + _BLOCK]).tobytes())
        self._samples += len(samples)

    def add_segment(self, segment: Segment, key: str, retakes: int = 0) -> Clip:
        """It is made of the audio that was added since the last."""
        offset, samples = self._end, self._samples
        self._commit(_SEGMENT, dataclasses.asdict(shifted(segment, -segment.start)) | {"key": key, "retakes": retakes})
        self.clips.append(Clip(self.done, key, retakes, segment.text, offset, 0, samples))
        return self.clips[-1]

    def add_timeline(self, output: str, marks: list[Mark]) -> None:
        self._file.seek(0, os.SEEK_END)
        self._commit(_TIMELINE, {"output": output, "marks": marks})
        self._note_timeline(output, marks)

    def audio(self, clip: Clip) -> Samples:
        return self._read(clip)[0]

    def segment(self, clip: Clip) -> Segment:
        """With times from its own start."""
        segment = self._read(clip)[1]
        return shifted(segment, -segment.start)

    def _read(self, clip: Clip) -> tuple[Samples, Segment]:
        blocks = [np.zeros(0, np.int16)]
        for kind, value in self._records(clip.offset):
            if kind == _AUDIO:
                blocks.append(value)
            elif kind == _SEGMENT and len(samples := np.concatenate(blocks)[clip.lead :]) == clip.samples:
                return samples.astype(np.float32) / np.float32(32767), value[0]
            else:
                break
        raise OutputError(f"{self.path} changed while it was in use. Run the same command again.")

    def _note_timeline(self, output: str, marks: list[Mark]) -> None:
        self.timelines.pop(output, None)
        self.timelines[output] = marks

    def _append(self, kind: bytes, payload: bytes) -> None:
        self._file.write(_RECORD.pack(kind, len(payload), zlib.crc32(kind + payload)) + payload)

    def _commit(self, kind: bytes, fields: dict[str, Any]) -> None:
        self._append(kind, json.dumps(fields).encode())
        self._file.flush()
        os.fsync(self._file.fileno())
        self._end, self._samples = self._file.tell(), 0

    def _records(self, offset: int) -> Iterator[tuple[bytes, Any]]:
        """Up to the first that is cut short or damaged."""
        self._file.seek(offset)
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
def open_spool(output: Path, rate: int, *, restart: bool = False) -> Iterator[Spool]:
    """The file goes when the block ends well, unless it is to be kept, or when it has nothing worth keeping."""
    path, spool = spool_path(output), None
    with _locked(output):
        try:
            with path.open("w+b" if restart or not path.exists() else "r+b") as file:
                opened = Spool(file, path, rate)
                opened.load()
                spool = opened
                yield spool
            if not spool.is_kept:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(
                f"Cannot use {path}: {one_line(error)}. Check its permissions and the free space, then run this again."
            ) from error
        finally:
            if spool and not spool.done:
                path.unlink(missing_ok=True)
