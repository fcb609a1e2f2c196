"""The work for one output: which segments its file already holds, and making the others."""

import contextlib
import itertools
import logging
import secrets
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qtts.books.selection import Selection
from qtts.books.work.importer import imported
from qtts.books.work.job import KEEP, changes, describe_job, keys
from qtts.books.work.planning import Planned
from qtts.books.work.spool import RESTART, Spool, open_spool, owners
from qtts.books.write.timeline import Moment, Timeline
from qtts.errors import OptionError, OutputError
from qtts.languages import AUTO, only_language
from qtts.model import Model, runtime_of
from qtts.text.plan import Item

Planner = Callable[[int], Iterator[Planned]]  # gives the segments of the chapters up to this one, or of all for 0

log = logging.getLogger("qtts")
_BAR = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"
_LOG_INTERVAL = 30  # seconds between updates when stderr is no terminal
_RETAKE_STRIDE = 1 << 32  # takes a segment's index past those of all others, to a random stream of its own


class Work:
    def __init__(self, model: Model, options: Mapping[str, Any], spool: Spool, plan: Planner, read: Selection) -> None:
        """Changes nothing in the file. Only kept work needs the whole plan now, to see what is left of it."""
        self._model, self._options, self.spool, self._is_chosen = model, options, spool, read.is_chosen
        self._job = {"--seed": spool.job.get("--seed", secrets.randbits(32)), **describe_job(model, options)}
        if only_language(model.languages) and spool.job:  # then it changes no sound, so it stays as it was
            self._job["--language"] = spool.job.get("--language", AUTO)
        self.conflicts = changes(spool.job, self._job) if spool.job else []
        if any(clip.key is None for clip in spool.clips):
            whole = iter(imported(spool, list(plan(0)), read, self._job, model))
        else:
            whole = plan(max(read.read))
        segments, to_key = itertools.tee(whole)
        keyed = zip(keys(to_key, self._job, model), segments, strict=True)
        self._unplanned = ((key, each) for key, each in keyed if each.chapter in read.read)
        wanted = dict(self._unplanned) if spool.clips else {}
        self._plan, self._keys, self._earlier = list(wanted.values()), list(wanted), spool.done
        self._characters = sum(len(block.text) for number in read.read for block in read.blocks(number))
        self._clips = {clip.key: clip for clip in spool.clips}  # a retake follows, and so wins
        # The number of the take, for each segment that is in the file and must be spoken again.
        self._retakes = {key: clip.retakes for key, clip in self._clips.items() if key in wanted and not clip.is_whole}
        self._damaged = len(self._retakes)
        self.reused = sum(key in self._clips for key in self._keys)
        self.is_mostly_kept = 2 * self.reused > len(self._keys)
        self._keep: bool | None = None

    def retake(self, moment: Moment, output: str) -> None:
        """The time is one in the output as it was last written, whatever has changed since."""
        if not (timelines := self.spool.timelines):
            raise OptionError(
                f"Cannot retake {moment.given}: no finished work is kept. Make it with --keep-work first."
            )
        if not (marks := timelines.get(output, list(timelines.values())[-1])):
            raise OutputError(f"{self.spool.path} is damaged. Run this once without --retake.")
        if (number := moment.find(marks).clip) < 0:
            log.warning("The segment at %s was damaged, so it is spoken again anyway.", moment.given)
            return
        clip = self.spool.clips[number]
        key = clip.key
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
        if self._damaged:
            log.warning("%s is damaged in %d of its segments, which are spoken again.", self.spool.path, self._damaged)
        if is_unknown := bool(self.spool.done and not self.spool.job):
            log.warning("%s no longer says how it was made. If the options have changed, %s.", self.spool.path, RESTART)
        self._keep = keep
        self._job[KEEP] = bool(self.spool.job.get(KEEP, is_unknown)) if keep is None else keep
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
        if self._earlier and not missing:
            return
        total = sum(len(self._plan[at].spoken.text) for at in missing) if missing else self._characters
        indices: deque[int] = deque()
        waiting: deque[str] = deque()

        def items() -> Iterator[Item]:
            for at in itertools.chain(missing, self._plan_further()):
                indices.append(self._plan[at].index + self._retakes.get(self._keys[at], 0) * _RETAKE_STRIDE)
                waiting.append(self._keys[at])
                yield from self._plan[at].items

        bar = {
            "desc": label,
            "total": total,
            "bar_format": _BAR,
            "mininterval": 0.1 if sys.stderr and sys.stderr.isatty() else _LOG_INTERVAL,
            "smoothing": 0,  # segments end in bursts
            "disable": not log.isEnabledFor(logging.INFO),
        }
        options = {**self._options, "seed": self._job["--seed"]}
        places = (indices.popleft() for _ in itertools.count())
        with runtime_of(self._model).planned_stream(items(), places, **options) as stream, tqdm(**bar) as progress:
            for chunk in stream:
                self.spool.add_audio(chunk.samples)
                if chunk.segment:
                    key = waiting.popleft()
                    self._clips[key] = self.spool.add_segment(chunk.segment, key, self._retakes.get(key, 0))
                    progress.update(min(len(chunk.segment.text), total - progress.n))
            progress.update(total - progress.n)  # the written text's length was only near that of the spoken

    def _plan_further(self) -> Iterator[int]:
        """The places of the segments that are planned as the speech goes on."""
        for key, segment in self._unplanned:
            self._keys.append(key)
            self._plan.append(segment)
            yield len(self._plan) - 1

    def _announce(self, missing: Sequence[int]) -> None:
        total, seed = len(self._plan), self._job["--seed"]
        kept = total - len(missing)
        if missing and missing[0] == kept > 0 and not self._retakes:
            log.info("Resuming after segment %d of %d, with seed %s.", kept, total, seed)
        elif self._earlier:
            source = f"{self.spool.path} has {'the others' if kept else 'none of them in this form'}"
            log.info("Speaking %d of %d segments, with seed %s. %s.", len(missing), total, seed, source)

    def timeline(self) -> Timeline:
        return Timeline(self.spool, self._plan, [self._clips[key] for key in self._keys], self._model.info.threads)

    def finish(self, output: str, timeline: Timeline, *, has_report: bool) -> None:
        """What the report names can be retaken, so the work stays for it."""
        is_spare = has_report and self._keep is None and not self.spool.is_kept
        if is_spare or self.spool.is_kept:
            self.spool.is_kept = True
            self.spool.add_timeline(output, timeline.marks(), is_spare=is_spare)
            log.info(
                "The work stays in %s, for --retake and other changes. --no-keep-work deletes it.", self.spool.path
            )


@contextlib.contextmanager
def open_work(
    model: Model,
    options: Mapping[str, Any],
    output: Path,
    plan: Planner,
    read: Selection,
    *,
    restart: bool,
    is_retake: bool,
) -> Iterator[Work]:
    for owner in [] if restart else [each for each in owners(output) if each != output]:
        with contextlib.ExitStack() as stack:
            try:
                spool = stack.enter_context(open_spool(owner, model.sample_rate))
            except OutputError:
                continue  # it is in use, or is no work file
            spool.is_kept = True
            work = Work(model, options, spool, plan, read)
            if work.reused and not work.conflicts:
                yield work
                return
            if work.reused:
                log.info("Not using %s, since this has changed: %s.", spool.path, ", ".join(work.conflicts))
    with open_spool(output, model.sample_rate, restart=restart) as spool:
        work = Work(model, options, spool, plan, read)
        if work.conflicts and spool.is_spare and not is_retake:  # nobody asked to keep it, and its output was written
            spool.forget()
            work = Work(model, options, spool, plan, read)
        yield work
