"""What this machine can do, and how near each stage of Qwen3-TTS comes: `python -m qtts.tools.bench.limits`."""

import contextlib
import functools
import statistics
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np

import qtts
from qtts.families.base import StageClock
from qtts.families.compiled import start_team
from qtts.families.tuning import layers, seconds_in_turns
from qtts.kernels import read_probe
from qtts.kernels.team import Team
from qtts.kernels.tiles import Format
from qtts.machine import memory_capacity
from qtts.model import runtime_of
from qtts.models.costs import COSTS, Machine
from qtts.models.probe import SQUARE, multiplying
from qtts.terminal import Parser, print_table, run
from qtts.tools.bench.measure import choose_subject

Works = dict[Any, Callable[[], object]]
_PROBE_BYTES, _PROBE_RUNS = 480 << 20, (1, 2, 4, 8, 12)
_FORMATS = {"q8_0": Format.Q8, "q6_k": Format.Q6, "q4_0": Format.Q4}
_EARLY, _LATE, _ROUNDS = 100, 2000, 15


def _seconds(works: Works, rounds: int) -> dict[Any, float]:
    return {name: statistics.median(each) for name, each in seconds_in_turns(works, 0, rounds).items()}


class _Memory:
    """A probe of how fast some threads can read, with whichever number of runs suits the CPU."""

    def __init__(self, threads: int = 1, pool: Executor | None = None) -> None:
        # An odd count keeps the runs in different sets of the CPU's cache.
        pieces = min(_PROBE_BYTES, memory_capacity() // 8) // (4 * 24 * read_probe.PIECE * threads) | 1
        data = np.ones((threads, 24, pieces, read_probe.PIECE), np.int32)
        self._bytes, each = data.nbytes, pool.map if pool else map

        def read(runs: int) -> list[int]:
            return list(each(read_probe.read, data.reshape(threads, runs, -1, read_probe.PIECE)))

        self.works: Works = {runs: functools.partial(read, runs) for runs in _PROBE_RUNS}
        read(1)  # which compiles it

    def bytes_per_second(self, seconds: Mapping[Any, float]) -> float:
        return self._bytes / min(seconds[runs] for runs in _PROBE_RUNS)


def bandwidth(threads: int) -> float:
    with ThreadPoolExecutor(threads) as pool:
        memory = _Memory(threads, pool)
        return memory.bytes_per_second(_seconds(memory.works, 5))


def probe_machine(cores: int) -> Machine:
    """While one stream speaks, half of the cores read weights and the rest decode."""
    seconds = _seconds({"multiply": multiplying()}, _ROUNDS)["multiply"]
    return Machine(cores, bandwidth(cores - cores // 2) / 1e9, SQUARE**3 / seconds / 1e9)


def stage_limits(name: str, facts: Mapping[str, Any], sentence: Mapping[str, float], machine: Machine) -> list[Any]:
    """For each stage of a timed sentence: its ms a frame, and the least that the probes allow."""
    threads, stages = facts["threads"], []
    if "gb_per_s" in sentence:
        read = facts["bytes_per_frame"]
        least = 1000 * read / bandwidth(threads)
        stages.append(("Generation", read / sentence["gb_per_s"] / 1e6, least, f"memory, read by {threads} threads"))
    if name in COSTS and "vocoder_ms_per_frame" in sentence:
        cores = facts["vocoder_threads"]
        least = COSTS[name].vocoder_macs / (cores * machine.gmac_per_s * 1e6)
        stages.append(("Vocoder", sentence["vocoder_ms_per_frame"], least, f"arithmetic on {cores} of them"))
    return [dict(zip(("stage", "ms_per_frame", "limit_ms", "set_by"), each, strict=True)) for each in stages]


def product_rows(team: Team, rounds: int = _ROUNDS) -> list[list[str]]:
    """The products of one stream, at each weight type, beside the probe."""
    memory, programs = _Memory(), {name: layers(kind, total=_PROBE_BYTES) for name, kind in _FORMATS.items()}

    def multiply(name: str) -> None:
        for program in programs[name]:
            team.run(program, 1)

    seconds = _seconds(memory.works | {name: functools.partial(multiply, name) for name in programs}, rounds)
    limit = memory.bytes_per_second(seconds)
    rates = {name: sum(program.weight_bytes for program in each) / seconds[name] for name, each in programs.items()}
    rows = [[name, f"{rate / 1e9:.1f}", f"{rate / limit:.0%}"] for name, rate in rates.items()]
    return [["Products on one core", "GB/s", f"of the probe's {limit / 1e9:.1f}"], *rows]


def _talker_at(synthesizer: Any, position: int) -> tuple[Callable[[], None], int]:
    """A pass with this many positions behind it, and the bytes that they take."""
    runner = synthesizer.model.talker
    cache, row = runner.new_cache(), np.ones((1, runner.model.width), np.float32)
    cache.reserve(position + 1)
    cache.data[:, :, :, :position] = 32

    def one_pass() -> None:
        cache.length = position
        runner.run(row, [cache])

    return one_pass, cache.data[:, :, :, :position].nbytes


def stage_rows(model: qtts.Model, rounds: int = _ROUNDS) -> list[list[str]]:
    synthesizer: Any = runtime_of(model).synthesizer
    preset, clock = synthesizer.description.default_preset, StageClock()
    voice, random = synthesizer.preset(preset) if preset else None, np.random.default_rng(0)
    generation = synthesizer.begin("Hello.", voice, synthesizer.settings({}), random, clock)
    while not generation.frames:
        synthesizer.step([generation], clock)
    decoder, codes = synthesizer.decoder(None), np.stack(generation.frames[:1] * synthesizer.description.chunk_frames)
    memory = _Memory()
    (early, early_bytes), (late, late_bytes) = (_talker_at(synthesizer, position) for position in (_EARLY, _LATE))
    works = memory.works | {"frame": lambda: synthesizer.step([generation], clock), "early": early, "late": late}
    with synthesizer.lend(model.info.threads):
        seconds = _seconds(works | {"multiply": multiplying(), "vocoder": lambda: decoder.decode(codes)}, rounds)
    reading, arithmetic = memory.bytes_per_second(seconds), SQUARE**3 / seconds["multiply"]
    stages = {
        "Talker and predictor": (seconds["frame"], synthesizer.description.bytes_per_frame / reading),
        f"More at frame {_LATE} than at {_EARLY}": (
            seconds["late"] - seconds["early"],
            (late_bytes - early_bytes) / reading,
        ),
        "Vocoder": (seconds["vocoder"] / len(codes), COSTS["qwen3-0.6b"].vocoder_macs / arithmetic),
    }
    heading = ["One core, ms per frame", "measured", f"at {reading / 1e9:.0f} GB/s or {arithmetic / 1e9:.0f} G MAC/s"]
    return [heading, *([name, *(f"{1000 * each:.1f}" for each in times)] for name, times in stages.items())]


def _report(arguments: object) -> None:
    with contextlib.closing(start_team(1)) as team:
        print_table(product_rows(team))
    print()
    with qtts.load(choose_subject("qwen3-0.6b", "q8_0").path, vocoder_threads=1) as model:
        print_table(stage_rows(model))


def _parser() -> Parser:
    parser = Parser(prog="python -m qtts.tools.bench.limits", description="Time each stage beside its limit.")
    parser.set_defaults(run=_report)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
