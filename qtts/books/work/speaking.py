"""The work for one output: which segments its file already holds, and making the others."""

import contextlib
import logging
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qtts.books.reading import Book
from qtts.books.selection import Selection
from qtts.books.upgrade import is_same_book, old_segments, spliced
from qtts.books.work.job import KEEP, changes, describe_job, keys
from qtts.books.work.planning import Planned
from qtts.books.work.spool import RESTART, Spool, open_spool, owners
from qtts.books.write.timeline import Moment, Timeline
from qtts.errors import OptionError, OutputError
from qtts.model import Model, planned_stream

log = logging.getLogger("qtts")
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LOG_INTERVAL = 30  # seconds between updates when stderr is no terminal
_RETAKE_STRIDE = 1 << 32  # takes a segment's index past those of all others, to a random stream of its own


class Work:
    def __init__(
        self, model: Model, options: Mapping[str, Any], spool: Spool, book: Book, whole: list[Planned], read: Selection
    ) -> None:
        """Changes nothing in the file. `whole` is the plan of every chapter."""
        self._model, self._options, self.spool, self._is_chosen = model, options, spool, read.is_chosen
        self._job = {"--seed": spool.job.get("--seed", secrets.randbits(32)), **describe_job(model, options)}
        self.conflicts = changes(spool.job, self._job) if spool.done else []
        old, self._earlier = old_segments(spool), spool.done
        old_keys = keys(old, spool.old_job, model)
        self._keys_in_file = [clip.key or next(old_keys) for clip in spool.clips]
        inherited = len(old) if old and is_same_book(spool.old_job, self._job, book) else 0
        whole = spliced(old, whole) if inherited else whole
        # What an earlier version has read already stays, even if this one would skip it.
        wanted = [
            at for at, each in enumerate(whole) if each.chapter in read.read or (at < inherited and not read.is_chosen)
        ]
        all_keys = list(keys(whole, self._job, model))
        self._plan, self._keys = [whole[at] for at in wanted], [all_keys[at] for at in wanted]
        self._inherited = sum(at < inherited for at in wanted)
        self._clips = dict(zip(self._keys_in_file, spool.clips, strict=True))  # a retake follows, and so wins
        self._retakes: dict[str, int] = {}
        self.reused = sum(key in self._clips for key in self._keys)

    def retake(self, moment: Moment, output: str) -> None:
        """The time is one in the output as it was last written, whatever has changed since."""
        if not (timelines := self.spool.timelines):
            raise OptionError(
                f"Cannot retake {moment.given}: no finished work is kept. Make it with --keep-work first."
            )
        number = moment.find(timelines.get(output) or list(timelines.values())[-1]).clip
        if not 0 <= number < self._earlier:
            raise OutputError(f"{self.spool.path} is damaged. Run this once without --retake.")
        key, clip = self._keys_in_file[number], self.spool.clips[number]
        if key not in self._keys:
            log.warning(
                'The segment at %s is no longer read as it was, so it needs no retake: "%s"', moment.given, clip.text
            )
            return
        log.info('Retaking "%s"', clip.text)
        if self._clips[key] is clip:  # or else a run that was interrupted has made the new one
            self._retakes[key] = clip.retakes + 1

    def begin(self, keep: bool | None) -> None:
        if self.conflicts:
            raise OutputError(
                f"{self.spool.path} holds {self.spool.done} finished segments, but this has changed: "
                f"{', '.join(self.conflicts)}. Change it back to resume, or {RESTART}."
            )
        self._job[KEEP] = bool(self.spool.job.get(KEEP)) if keep is None else keep
        # Work that this run has no use for may be that of other chapters, or of another book.
        unused = len(self._clips) - self.reused
        has_other_work = unused > (0 if self._is_chosen else self.reused)
        self.spool.is_kept = self._job[KEEP] or (keep is None and has_other_work)
        self.spool.begin(self._job)

    def generate(self, label: str) -> None:
        """Speak the segments that the file lacks."""
        from tqdm import tqdm

        missing = [at for at, key in enumerate(self._keys) if key not in self._clips or key in self._retakes]
        self._announce(missing)
        if not missing:
            return
        items = (item for at in missing for item in self._plan[at].items)
        indices = (self._plan[at].index + self._retakes.get(self._keys[at], 0) * _RETAKE_STRIDE for at in missing)
        waiting = (self._keys[at] for at in missing)
        bar = {
            "desc": label,
            "total": sum(len(self._plan[at].spoken.text) for at in missing),
            "bar_format": _BAR,
            "mininterval": 0.1 if sys.stderr and sys.stderr.isatty() else _LOG_INTERVAL,
            "smoothing": 0,  # segments end in bursts
            "disable": not log.isEnabledFor(logging.INFO),
        }
        options = {**self._options, "seed": self._job["--seed"]}
        with planned_stream(self._model, items, indices, **options) as stream, tqdm(**bar) as progress:
            for chunk in stream:
                self.spool.add_audio(chunk.samples)
                if chunk.segment:
                    key = next(waiting)
                    self._clips[key] = self.spool.add_segment(chunk.segment, key, self._retakes.get(key, 0))
                    progress.update(len(chunk.segment.text))

    def _announce(self, missing: Sequence[int]) -> None:
        total, seed = len(self._plan), self._job["--seed"]
        kept = total - len(missing)
        if missing and missing[0] == kept > 0 and not self._retakes:
            log.info("Resuming after segment %d of %d, with seed %s.", kept, total, seed)
        elif self._earlier:
            source = f"{self.spool.path} has {'the others' if kept else 'none of them in this form'}"
            log.info("Speaking %d of %d segments, with seed %s. %s.", len(missing), total, seed, source)

    def timeline(self) -> Timeline:
        return Timeline(self.spool, self._plan, [self._clips[key] for key in self._keys], self._inherited)


@contextlib.contextmanager
def open_work(
    model: Model,
    options: Mapping[str, Any],
    output: Path,
    book: Book,
    whole: list[Planned],
    read: Selection,
    *,
    restart: bool,
) -> Iterator[Work]:
    for owner in [] if restart else [each for each in owners(output) if each != output]:
        with contextlib.ExitStack() as stack:
            try:
                spool = stack.enter_context(open_spool(owner, model.sample_rate))
            except OutputError:
                continue  # it is in use, or is no work file
            spool.is_kept = True
            work = Work(model, options, spool, book, whole, read)
            if work.reused and not work.conflicts:
                yield work
                return
            if work.reused:
                log.info("Not using %s, since this has changed: %s.", spool.path, ", ".join(work.conflicts))
    with open_spool(output, model.sample_rate, restart=restart) as spool:
        yield Work(model, options, spool, book, whole, read)
