"""The work file: a signature, then checksummed records, only ever appended. See docs/contributing/formats.md."""

import contextlib
import dataclasses
import json
import os
import shutil
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, get_args

import numpy as np

from qtts.audio.encoding import FORMATS, to_int16
from qtts.books.work import records
from qtts.books.work.records import AUDIO, JOB, LOST, SEGMENT, TIMELINE
from qtts.errors import Error, OutputError, one_line
from qtts.files import atomic, ownership
from qtts.speech import Finish, Samples, Segment, Word

_MAGIC = b"qtts resume\n"
_FIRST_SIGNATURE, _SIGNATURE, *_LATER_SIGNATURES = (_MAGIC + struct.pack("<I", version) for version in (1, 3, 4, 5, 6))
_BLOCK = 1 << 18  # samples
_INSIDE = ".qtts.resume"
RESTART = "add --restart to discard it and start again"


@dataclasses.dataclass(frozen=True, slots=True)
class Clip:
    """A finished segment in the work file. Its audio and its words stay on the disk."""

    number: int  # counted through the file
    key: str | None  # what it says, and in which voice; None in version 1
    retakes: int
    text: str
    offset: int  # of its first record
    start: float  # as it was recorded
    samples: int  # of speech
    is_whole: bool = True  # or else its audio is damaged


class Mark(NamedTuple):
    """Where a clip lies in an output that was written."""

    clip: int
    chapter: int
    start: float
    end: float


def _beside(output: Path) -> Path:
    return output.with_name(output.name + ".resume")


def spool_path(output: Path) -> Path:
    """A work file lies beside the output, but inside a folder that has no writable parent, such as a drive's top."""
    is_inside = os.path.isdir(output) and (os.path.exists(output / _INSIDE) or not os.access(output.parent, os.W_OK))  # noqa: PTH110, PTH112
    return output / _INSIDE if is_inside else _beside(output)


def owners(output: Path) -> list[Path]:
    """The outputs whose work may serve this one: itself, or else the same name in another format or as a folder."""
    base = output.with_suffix("") if output.suffix.lower()[1:] in FORMATS else output
    others = [base.with_name(base.name + suffix) for suffix in ("", *(f".{kind}" for kind in FORMATS))]
    found = [each for each in (output, *others) if os.path.exists(spool_path(each))]  # noqa: PTH110  (long names)
    return [output] if output in found else found


def shifted(segment: Segment, seconds: float) -> Segment:
    """Move a segment and its words in time. Times are rounded, so that they do not depend on where a run began."""

    def move(timed: Any) -> Any:
        return dataclasses.replace(timed, start=round(timed.start + seconds, 7), end=round(timed.end + seconds, 7))

    return dataclasses.replace(move(segment), words=[move(word) for word in segment.words], codes=None)


def _parsed_segment(fields: dict[str, Any]) -> tuple[Segment, str | None, int]:
    key, retakes = fields.pop("key", None), fields.pop("retakes", 0)
    fields.setdefault("written", fields["text"])  # version 1 has none
    fields["words"] = [Word(**{"written": word["text"], **word}) for word in fields["words"]]
    segment = Segment(**fields)
    timed: list[Segment | Word] = [segment, *segment.words]
    fits = all(abs(each.start) < 1e9 and abs(each.end) < 1e9 for each in timed)
    fits &= all(isinstance(each.text, str) and isinstance(each.written, str) for each in timed)
    fits &= all(isinstance(count, int) and count >= 0 for count in (retakes, segment.retries))
    if not (fits and isinstance(key, str | None) and segment.finish in get_args(Finish)):
        raise ValueError("it is not a segment")
    return segment, key, retakes


def _parsed(kind: bytes, payload: bytes) -> tuple[bytes, Any]:
    """A record that qtts would not write counts as lost."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, RecursionError):
        if kind == AUDIO:
            return kind, np.frombuffer(payload, "<i2")
        fields = {**json.loads(payload)}
        if kind == JOB:
            return kind, fields
        if kind == SEGMENT:
            return kind, _parsed_segment(fields)
        if kind == TIMELINE:
            marks = [Mark(int(clip), int(chapter), *map(float, times)) for clip, chapter, *times in fields["marks"]]
            offsets = [int(each) for each in fields.get("offsets", ())]
            return kind, (str(fields["output"]), marks, offsets, bool(fields.get("spare")))
    return LOST, None


def _signature(path: Path) -> bytes | None:
    """Give a work file's signature, or None for any other file. One wrong byte is damage, if an intact job follows."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        found = file.read(len(_SIGNATURE))
        wrong = min(sum(a != b for a, b in zip(found, each, strict=False)) for each in (_FIRST_SIGNATURE, _SIGNATURE))
        if not wrong or (wrong == 1 and found not in _LATER_SIGNATURES and records.intact(file, len(found))):
            return _SIGNATURE
    return found if found.startswith(_MAGIC) else None


def _delete(path: Path) -> None:
    if _signature(path):  # another file may have taken its name meanwhile
        ownership.delete_named(path)


class Spool:
    """Audio counts as done once the record of the segment that ends it is there."""

    def __init__(self, file: BinaryIO, path: Path, rate: int) -> None:
        self._file, self.path, self.rate = file, path, rate
        self._reading = threading.Lock()  # chapters are encoded side by side
        self.job: dict[str, Any] = {}
        self.first_job: dict[str, Any] = {}
        self.clips: list[Clip] = []
        self.timelines: dict[str, list[Mark]] = {}  # by the output's name, the latest last
        self.is_kept = False  # whether the file stays when all ends well
        self.is_spare = False  # whether it is finished work that stayed only for its report
        self._end = len(_SIGNATURE)  # of the last record that is worth keeping
        self._samples = 0  # since then

    @property
    def done(self) -> int:
        return len(self.clips)

    def load(self) -> None:
        """Find what is done, changing nothing."""
        offset, samples, is_after_damage = self._end, 0, False
        for kind, value, end in self._records(offset):
            if kind == AUDIO:
                samples += len(value)
                continue
            if kind == LOST:
                offset, samples, is_after_damage = end, 0, True
                continue
            self.is_spare = False
            if kind == JOB:
                self.job, self.first_job = value, self.first_job or value
            elif kind == TIMELINE:
                output, marks, offsets, self.is_spare = value
                self._note_timeline(output, self._renumbered(marks, offsets))
            else:
                segment, key, retakes = value
                length = max(0, round((segment.end - segment.start) * self.rate))
                is_whole = not is_after_damage or samples >= length
                offset = offset if is_whole else self._end
                speech = samples
                if not key:  # version 1 has pauses too
                    speech = min(samples, length) if is_whole else length
                self.clips.append(Clip(self.done, key, retakes, segment.text, offset, segment.start, speech, is_whole))
            self._end, offset, samples, is_after_damage = end, end, 0, False
        if not self.clips:
            self.job = {}

    def _renumbered(self, marks: list[Mark], offsets: list[int]) -> list[Mark]:
        """Damage may have swallowed clips since the marks were written. The number of such a clip is -1."""
        if len(offsets) != len(marks):
            return marks if all(0 <= mark.clip < self.done for mark in marks) else []
        numbers = {clip.offset: clip.number for clip in self.clips}
        return [mark._replace(clip=numbers.get(offset, -1)) for mark, offset in zip(marks, offsets, strict=True)]

    def forget(self) -> None:
        """The file itself is emptied by `begin`."""
        self.job, self.first_job, self.clips, self.timelines = {}, {}, [], {}

    def begin(self, job: dict[str, Any]) -> None:
        """Drop whatever was left unfinished, and describe the job for the segments that follow."""
        self._file.truncate(self._end if self.clips else 0)
        self._file.seek(0)
        self._file.write(_SIGNATURE)  # an older qtts would take the records that follow for damage, and drop them
        self._file.seek(0, os.SEEK_END)
        self.job = job
        self._commit(JOB, job)

    def add_audio(self, samples: Samples) -> None:
        for start in range(0, len(samples), _BLOCK):
            self._file.write(records.packed(AUDIO, to_int16(samples[start : start + _BLOCK]).tobytes()))
        self._samples += len(samples)

    def add_segment(self, segment: Segment, key: str, retakes: int = 0) -> Clip:
        """Finish a clip, which is made of the audio that was added since the last one."""
        offset, samples = self._end, self._samples
        self._commit(SEGMENT, dataclasses.asdict(shifted(segment, -segment.start)) | {"key": key, "retakes": retakes})
        self.clips.append(Clip(self.done, key, retakes, segment.text, offset, 0, samples))
        return self.clips[-1]

    def add_timeline(self, output: str, marks: list[Mark], *, is_spare: bool = False) -> None:
        self._file.seek(0, os.SEEK_END)
        offsets = [self.clips[mark.clip].offset for mark in marks]
        self._commit(TIMELINE, {"output": output, "marks": marks, "offsets": offsets, "spare": is_spare})
        self._note_timeline(output, marks)

    def audio(self, clip: Clip) -> Samples:
        with self._reading:
            return self._read(clip)[0]

    def segment(self, clip: Clip) -> Segment:
        """Read a clip's segment, with times from its own start."""
        with self._reading:
            segment = self._read(clip)[1]
        return shifted(segment, -segment.start)

    def _read(self, clip: Clip) -> tuple[Samples, Segment]:
        blocks = [np.zeros(0, np.int16)]
        for kind, value, _ in self._records(clip.offset):
            if kind == AUDIO:
                blocks.append(value)
            elif kind == SEGMENT and len(samples := np.concatenate(blocks)) >= clip.samples:
                return samples[len(samples) - clip.samples :].astype(np.float32) / np.float32(32767), value[0]
            else:
                break
        raise OutputError(f"{self.path} changed while it was in use. Run the same command again.")

    def _note_timeline(self, output: str, marks: list[Mark]) -> None:
        self.timelines.pop(output, None)
        self.timelines[output] = marks

    def _commit(self, kind: bytes, fields: dict[str, Any]) -> None:
        self._file.write(records.packed(kind, json.dumps(fields).encode()))
        self._file.flush()
        os.fsync(self._file.fileno())
        self._end, self._samples = self._file.tell(), 0

    def _records(self, offset: int) -> Iterator[tuple[bytes, Any, int]]:
        for kind, payload, end in records.read(self._file, offset):
            yield *_parsed(kind, payload), end


@contextlib.contextmanager
def _locked(output: Path, work: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    path = work.with_name(f".{work.stem}.lock")
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OutputError(f"Another qtts is writing {output}. Wait for it, or choose another name.") from None
    try:
        yield
    finally:
        ownership.discard(path)  # while it is held, so that it is never another's; on Windows the release does it
        lock.release()


def _opened(output: Path, path: Path, restart: bool) -> BinaryIO:
    if os.path.lexists(path):
        if not (signature := _signature(path)):
            raise OutputError(f"{path} is not a resume file. Move it away, or choose another name for the output.")
        if restart:
            _delete(path)
        elif signature != _SIGNATURE:
            raise OutputError(f"{path} comes from another version of qtts. Move it away, or {RESTART}.")
    elif not restart and os.access(_beside(output), os.R_OK) and _signature(_beside(output)) == _SIGNATURE:
        with atomic.replacing(path, private=True) as partial:  # it lies where it can no longer be locked or deleted
            shutil.copyfile(_beside(output), partial)
    path.touch(0o600)
    with contextlib.suppress(OSError):  # some drives have no modes
        path.chmod(0o600)
    return path.open("r+b")


@contextlib.contextmanager
def open_spool(output: Path, rate: int, *, restart: bool = False) -> Iterator[Spool]:
    """The file goes when the block ends well, unless it is to be kept, or when it has nothing worth keeping."""
    path, is_over = spool_path(output), False
    try:
        with _locked(output, path), contextlib.ExitStack() as stack:
            stack.callback(lambda: _delete(path) if is_over else None)  # once it is closed
            spool = Spool(stack.enter_context(_opened(output, path, restart)), path, rate)
            spool.load()
            try:
                yield spool
                is_over = not spool.is_kept
            finally:
                is_over |= not spool.done
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise OutputError(
            f"Cannot use {path}: {one_line(error)}. Check its permissions and the free space, then run this again."
        ) from error
