"""What this machine can do, and how near each stage of Qwen3-TTS comes: `python -m qtts.tools.bench.limits`."""

import functools
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import qtts
from qtts.families.base import StageClock
from qtts.families.compiled import start_team
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.tiles import Format, Matrix, tiled_bytes
from qtts.model import synthesizer_of
from qtts.store.advice import COSTS, Machine
from qtts.store.probe import SQUARE, multiplying
from qtts.terminal import Parser, print_table, run
from qtts.tools.bench.measure import choose_subject

_PROBE_ROWS, _PROBE_COLUMNS = 4096, 1024
_PROBE_MATRICES = 48  # 214 MB, which no cache holds
_EARLY, _LATE = 100, 2000


def _seconds(works: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median of each. They take turns, so that a machine's drift falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def _streaming(team: Any) -> tuple[Callable[[], None], int]:
    """Nothing but products, and the bytes that they read."""
    program = Program(1)
    x = program.input(_PROBE_COLUMNS)
    for _ in range(_PROBE_MATRICES):
        tiles = np.full(tiled_bytes(Format.Q8, _PROBE_ROWS, _PROBE_COLUMNS), 32, np.uint8)
        linear(program, x, Matrix(Format.Q8, _PROBE_ROWS, _PROBE_COLUMNS, tiles))
    return functools.partial(team.run, program, 1), program.weight_bytes


def probe_machine(cores: int) -> Machine:
    """While one stream speaks, half of the cores read weights and the rest decode."""
    team = start_team(cores - cores // 2)
    try:
        stream, size = _streaming(team)
        seconds = _seconds({"stream": stream, "multiply": multiplying()}, 15)
    finally:
        team.close()
    return Machine(cores, size / seconds["stream"] / 1e9, SQUARE**3 / seconds["multiply"] / 1e9)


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


def stage_rows(model: qtts.Model, rounds: int = 15) -> list[list[str]]:
    synthesizer: Any = synthesizer_of(model)
    preset, clock = synthesizer.description.default_preset, StageClock()
    voice, random = synthesizer.preset(preset) if preset else None, np.random.default_rng(0)
    generation = synthesizer.begin("Hello.", voice, synthesizer.settings({}), random, clock)
    while not generation.frames:
        synthesizer.step([generation], clock)
    decoder, codes = synthesizer.decoder(None), np.stack(generation.frames[:1] * synthesizer.description.chunk_frames)
    stream, streamed = _streaming(synthesizer.team)
    (early, early_bytes), (late, late_bytes) = (_talker_at(synthesizer, position) for position in (_EARLY, _LATE))
    works = {"stream": stream, "frame": lambda: synthesizer.step([generation], clock), "early": early, "late": late}
    with synthesizer.lend(model.info.threads):
        seconds = _seconds(works | {"multiply": multiplying(), "vocoder": lambda: decoder.decode(codes)}, rounds)
    bandwidth, arithmetic = streamed / seconds["stream"], SQUARE**3 / seconds["multiply"]
    stages = {
        "Talker and predictor": (seconds["frame"], synthesizer.description.bytes_per_frame / bandwidth),
        f"More at frame {_LATE} than at {_EARLY}": (
            seconds["late"] - seconds["early"],
            (late_bytes - early_bytes) / bandwidth,
        ),
        "Vocoder": (seconds["vocoder"] / len(codes), COSTS["qwen3-0.6b"].vocoder_macs / arithmetic),
    }
    heading = ["One core, ms per frame", "measured", f"at {bandwidth / 1e9:.0f} GB/s or {arithmetic / 1e9:.0f} G MAC/s"]
    return [heading, *([name, *(f"{1000 * each:.1f}" for each in times)] for name, times in stages.items())]


def _report(arguments: object) -> None:
    with qtts.load(choose_subject("qwen3-0.6b", "q8_0").path, vocoder_threads=1) as model:
        print_table(stage_rows(model))


def _parser() -> Parser:
    parser = Parser(prog="python -m qtts.tools.bench.limits", description="Time each stage beside its limit.")
    parser.set_defaults(run=_report)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
