"""Where each kept segment lies in the output, and the audio of each chapter."""

import functools
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qtts.audio import timestamp
from qtts.audio.loudness import measure
from qtts.books.selection import CHAPTER_SECONDS
from qtts.books.work.planning import Planned
from qtts.books.work.spool import Clip, Mark, Spool, shifted
from qtts.books.write.tracks import Track
from qtts.errors import OptionError
from qtts.speech import Samples, Segment
from qtts.text.planner import PARAGRAPH_SECONDS

_TIME = re.compile(r"(?:(\d{1,9})@)?((?:\d{1,9}:){0,2}\d{1,9}(?:\.\d{1,20})?)")
_MEASURED_CLIPS = 100  # of each voice, for its level


def clock(seconds: float) -> str:
    """Write a time, rounded up so that a segment's start, given back as a retake, lies within the segment."""
    tenths = math.ceil(round(seconds * 10, 6))
    return timestamp(100 * tenths).removeprefix("0").removesuffix("00")


@dataclass(frozen=True)
class Moment:
    """A time in the whole output, or in one chapter."""

    given: str
    chapter: int | None
    seconds: float

    @classmethod
    def parse(cls, given: str | float) -> "Moment":
        if not (found := _TIME.fullmatch(str(given).strip())):
            raise OptionError(f"retake takes a time such as 1:23:45, or 3@12:05 for chapter 3, not {given!r:.60}.")
        seconds = functools.reduce(lambda total, part: total * 60 + float(part), found[2].split(":"), 0.0)
        return cls(found[0], int(found[1]) if found[1] else None, seconds)

    def find(self, marks: Sequence[Mark]) -> Mark:
        """A pause belongs to the segment before it."""
        marks = [mark for mark in marks if self.chapter in (None, mark.chapter)]
        if not marks:
            raise OptionError(f"Cannot retake {self.given}: that chapter was not in the output. See --list-chapters.")
        start = marks[0].start
        if start + self.seconds > marks[-1].end + 1:
            what = "the output" if self.chapter is None else "that chapter"
            raise OptionError(f"Cannot retake {self.given}: {what} ends at {clock(marks[-1].end - start)}.")
        return [mark for mark in marks if mark.start <= start + self.seconds][-1]


@dataclass(frozen=True, slots=True)
class Placed:
    """A clip's place in the output, in samples."""

    planned: Planned
    clip: Clip
    offset: int  # of the pause before it
    before: int
    after: int

    @property
    def start(self) -> int:
        return self.offset + self.before

    @property
    def length(self) -> int:
        return self.before + self.clip.samples + self.after


class Timeline:
    def __init__(self, spool: Spool, plan: Sequence[Planned], clips: Sequence[Clip], threads: int = 1) -> None:
        self._spool, self.rate, self.threads = spool, spool.rate, threads
        self._gains: dict[str | None, float] = {}
        self.placed: list[Placed] = []
        offset = 0
        for at, (planned, clip) in enumerate(zip(plan, clips, strict=True)):
            before, after = planned.before, planned.after
            if not at and planned.index:  # the gap after a chapter that is not read
                before = max(0.0, before - PARAGRAPH_SECONDS)
            if at + 1 < len(plan) and plan[at + 1].chapter != planned.chapter:
                after = max(after, CHAPTER_SECONDS - plan[at + 1].before)
            self.placed.append(Placed(planned, clip, offset, round(before * self.rate), round(after * self.rate)))
            offset += self.placed[-1].length
        self.seconds = offset / self.rate

    def align_chapters(self, frame: int) -> None:
        """Lengthen the pause after each chapter, so that the next starts at a multiple of `frame` samples."""
        offset = 0
        for at, each in enumerate(self.placed):
            is_end = at + 1 < len(self.placed) and self.placed[at + 1].planned.chapter != each.planned.chapter
            extra = -(offset + each.length) % frame if is_end else 0
            self.placed[at] = replace(each, offset=offset, after=each.after + extra)
            offset += self.placed[at].length
        self.seconds = offset / self.rate

    def segment(self, placed: Placed) -> Segment:
        """Give a segment with its times in the output, and as it is written now: `5` and `five` share a clip."""
        segment = shifted(self._spool.segment(placed.clip), placed.start / self.rate)
        return replace(segment, written=placed.planned.written)

    def marks(self) -> list[Mark]:
        """Note where each clip lies. The first of each chapter starts where its track does."""
        marks: list[Mark] = []
        for each in self.placed:
            start = each.start if marks and marks[-1].chapter == each.planned.chapter else each.offset
            end = each.offset + each.length
            marks.append(Mark(each.clip.number, each.planned.chapter, start / self.rate, end / self.rate))
        return marks

    def level_voices(self) -> None:
        """Bring each voice down to the quietest, since one gain for the whole book would leave them apart."""
        by_voice: dict[str | None, list[Clip]] = {}
        for each in self.placed:
            by_voice.setdefault(each.planned.spoken.voice, []).append(each.clip)
        if len(by_voice) > 1:
            levels = {
                voice: level
                for voice, clips in by_voice.items()
                if (level := measure(map(self._spool.audio, clips[:_MEASURED_CLIPS]), self.rate)) is not None
            }
            self._gains = {voice: 10 ** ((min(levels.values()) - level) / 20) for voice, level in levels.items()}

    def tracks(self, titles: Mapping[int, str]) -> list[Track]:
        tracks = []
        for number, group in itertools.groupby(self.placed, lambda each: each.planned.chapter):
            placed = list(group)
            samples = sum(each.length for each in placed)
            audio = functools.partial(self._audio, placed)
            tracks.append(Track(number, titles[number], samples, audio, placed[-1].after))
        return tracks

    def _audio(self, placed: Sequence[Placed]) -> Iterator[Samples]:
        for each in placed:
            yield from self._silence(each.before)
            yield self._spool.audio(each.clip) * np.float32(self._gains.get(each.planned.spoken.voice, 1))
            yield from self._silence(each.after)

    def _silence(self, samples: int) -> Iterator[Samples]:
        """Give silence a second at a time, so that a long pause needs no memory."""
        for start in range(0, samples, self.rate):
            yield np.zeros(min(self.rate, samples - start), np.float32)
