"""Choosing by measurement, once for each machine, the settings that change the kernels' speed and never a result."""

import contextlib
import dataclasses
import itertools
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from qtts.errors import OutputError
from qtts.files import atomic
from qtts.kernels import jit
from qtts.kernels.config import Tuning
from qtts.kernels.cpu import CPU_NAME
from qtts.kernels.memory import allocate
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.team import Team
from qtts.kernels.tiles import Format, Matrix, tiled_bytes
from qtts.machine import THREADS_FILE, memory_capacity, usable_cores

Setting = TypeVar("Setting")
RUNS, AHEAD, ROWS_AT_ONCE = (1, 2, 3, 4, 6, 8), (512, 1024, 2048, 4096), (1, 2, 4)
_SECONDS = {"threads": 0.7, "reading": 1.2, "rows": 0.3}
_LEAST_TURNS, _WORTH_CHANGING = 3, 0.96
_LEAST_CPU_SHARE = 0.85  # of the time that the threads should have had; with less, something else was running
_RETRY_SECONDS = 3600
_LAYER = (4096, 1024), (1024, 2048), (6144, 1024), (1024, 3072)  # the products of a typical one
_WEIGHT_BYTES, _BATCH = 128 << 20, 8  # more than a core's caches hold, and little beside the compiler's memory


@dataclass(frozen=True)
class Choice:
    tuning: Tuning
    threads: int
    cores: int  # that there were to choose from
    retry_at: float | None = None  # set if nothing could be measured, so that these are only the defaults


class _Disturbed(Exception):
    """The machine is too busy, or too slow, for its times to mean anything."""


def layers(kind: Format, streams: int = 1, total: int = _WEIGHT_BYTES) -> list[Program]:
    """Nothing but products, on so many weights that each program finds its own gone from the CPU's cache."""
    size = sum(tiled_bytes(kind, *shape) for shape in _LAYER)
    programs = [Program(streams) for _ in range(max(1, min(total, memory_capacity() // 8) // size))]
    for program, (rows, columns) in itertools.product(programs, _LAYER):
        tiles = allocate((tiled_bytes(kind, rows, columns),), np.uint8)
        tiles[:] = 32
        linear(program, program.input(columns), Matrix(kind, rows, columns, tiles))
    return programs


def seconds_in_turns(
    works: Mapping[Setting, Callable[[], object]], seconds: float, least_turns: int = 1
) -> dict[Setting, list[float]]:
    """Time the works in turns, so that drift falls on all alike, for `seconds` and at least `least_turns`."""
    times: dict[Setting, list[float]] = {setting: [] for setting in works}
    deadline = time.perf_counter() + seconds
    for setting in itertools.cycle(works):
        if (start := time.perf_counter()) > deadline and len(times[setting]) >= least_turns:
            break
        works[setting]()
        times[setting].append(time.perf_counter() - start)
    return times


def quickest(times: Mapping[Setting, Sequence[float]], default: Setting) -> Setting:
    """The default, unless another is clearly quicker."""
    if min(map(len, times.values())) < _LEAST_TURNS:
        raise _Disturbed
    medians = {setting: float(np.median(each)) for setting, each in times.items()}
    best = min(medians, key=medians.__getitem__)
    return best if medians[best] < _WORTH_CHANGING * medians[default] else default


class _Trials:
    def __init__(self, team: Team) -> None:
        self._team, self._layers = team, itertools.cycle(layers(Format.Q8, _BATCH))
        self._thread_seconds = 0.0

    def work(self, threads: int, tuning: Tuning, *widths: int) -> Callable[[], None]:
        def run() -> None:
            start = time.perf_counter()
            self._team.tune(tuning)
            with self._team.lend(self._team.size - threads), self._team.awake():
                for width in widths:
                    self._team.run(next(self._layers), width)
            self._thread_seconds += threads * (time.perf_counter() - start)

        return run

    def choose(self, stage: str, works: Mapping[Setting, Callable[[], None]], default: Setting) -> Setting:
        start, self._thread_seconds = time.process_time(), 0.0
        times = seconds_in_turns(works, _SECONDS[stage], least_turns=0)
        if time.process_time() - start < _LEAST_CPU_SHARE * self._thread_seconds:
            raise _Disturbed
        return quickest(times, default)


def _thread_counts(cores: int) -> Iterator[int]:
    """A slow core may hold each step back by more than it adds. Fast and slow ones come in even numbers."""
    yield cores
    yield from sorted({2 * (cores * eighths // 16) for eighths in range(2, 8)} - {0}, reverse=True)


def measure(cores: int) -> Choice:
    """Time the settings on this machine, in under three seconds, and choose the quickest."""
    usual = Tuning()
    with contextlib.closing(Team(cores)) as team, contextlib.suppress(_Disturbed):
        trials = _Trials(team)
        works = {count: trials.work(count, usual, 1, _BATCH) for count in _thread_counts(cores)}
        threads = trials.choose("threads", works, cores)
        reading = threads - threads // 2  # while one stream speaks, the vocoder has the other cores
        tunings = [Tuning(runs, ahead) for runs in RUNS for ahead in AHEAD]
        best = trials.choose("reading", {each: trials.work(reading, each, 1) for each in tunings}, usual)
        tunings = [dataclasses.replace(best, rows_at_once=rows) for rows in ROWS_AT_ONCE]
        best = trials.choose("rows", {each: trials.work(reading, each, _BATCH) for each in tunings}, best)
        return Choice(best, threads, cores)
    return Choice(usual, cores, cores, retry_at=time.time() + _RETRY_SECONDS)


def _stored(path: Path, cores: int) -> Choice | None:
    with contextlib.suppress(OSError, ValueError, TypeError, LookupError):
        fields = json.loads(path.read_bytes())
        tuning = Tuning(**{name: int(value) for name, value in dict(fields["tuning"]).items()})
        choice = Choice(**fields | {"tuning": tuning})
        is_due = choice.retry_at is not None and not 0 < choice.retry_at - time.time() <= _RETRY_SECONDS
        if tuning.can_run and cores <= choice.cores and not is_due:
            return choice
    return None


def chosen(folder: Path | None, *, again: bool = False) -> Choice:
    """The choice that is kept in the kernels' folder, made first if need be. With no folder, the defaults."""
    cores = usable_cores()
    if folder is None:
        return Choice(Tuning(), cores, cores, retry_at=0)
    path = folder / f"{jit.cache_key()}-{CPU_NAME}.json"
    if not again and (choice := _stored(path, cores)):
        return choice
    choice = measure(cores)
    with contextlib.suppress(OutputError):
        atomic.write_bytes(folder / THREADS_FILE, f"{choice.threads} {cores}".encode())
        atomic.write_bytes(path, json.dumps(dataclasses.asdict(choice)).encode())
    return choice
