"""Timing engines in processes of their own, so that start-up and peak memory are theirs alone."""

import dataclasses
import json
import logging
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qtts.errors import Error, ModelError, OptionError
from qtts.machine import usable_cores
from qtts.models import catalogue, installed
from qtts.models.locate import locate_installed
from qtts.options import check_quant
from qtts.tools import generated
from qtts.tools.bench.commits import Commit
from qtts.tools.bench.scenarios import START_UP, Scenario

log = logging.getLogger("qtts")
Figures = dict[str, float]
_HIGHER_IS_BETTER = {"gb_per_s", "audio_s", "frames"}
_STAGES = ("talker", "code_predictor", "vocoder", "post_processing", "overlapped")


@dataclass(frozen=True)
class Subject:
    name: str
    path: Path
    generated: bool


def choose_subject(model: str | None, quant: str | None) -> Subject:
    """The model itself if it is here, or else generated weights of its shapes."""
    name = catalogue.default_name() if model is None else model
    quant = None if quant is None else check_quant(quant)
    if name not in catalogue.entries():
        if quant:
            raise OptionError("--quant applies to a name from the catalogue. A model at a path is timed as it is.")
        return Subject(name, locate_installed(name), generated=False)
    present = installed.models().get(name)
    if present and quant in (None, present.quant):
        return Subject(name, present.folder, generated=False)
    quant = quant or catalogue.entries()[name].quant
    path = generated.generated_model(name, quant)
    log.info("%s is not installed at %s, so this times generated weights of the same shapes.", name, quant)
    return Subject(name, path, generated=True)


@dataclass(frozen=True)
class Engine:
    python: str
    job: dict[str, Any]
    quiet: bool = False  # its stderr is shown only if it fails
    slow: bool = False  # it gets no process just to warm caches, and starts up on one frame
    commit: Commit | None = None  # of qtts, to run in the place of this one

    @classmethod
    def ours(cls, subject: Subject, options: dict[str, Any], speech: dict[str, Any] | None = None) -> "Engine":
        job = {"engine": "qtts", "model": str(subject.path), "options": options, "speech": speech or {}}
        return cls(sys.executable, job)

    def ask(self, scenarios: Sequence[Scenario]) -> dict[str, Any]:
        """Speak these in one new process."""
        job = json.dumps({**self.job, "scenarios": [dataclasses.asdict(each) for each in scenarios]})
        folder = self.commit.package / "tools" / "bench" if self.commit else Path(__file__).parent
        command = [self.python, "-P", str(folder / "worker.py")]
        environment = self.commit.environment if self.commit else None
        spawned_at, stderr = time.time(), subprocess.PIPE if self.quiet else None
        done = subprocess.run(
            command, input=job.encode(), stdout=subprocess.PIPE, stderr=stderr, env=environment, check=False
        )
        if done.returncode or not done.stdout:
            last = b"".join((done.stderr or b"").splitlines()[-1:]).decode(errors="replace")
            raise Error(
                f"The process of {self.job['engine']} ended with status {done.returncode}. "
                f"{last or 'If the system killed it, free some memory.'}"
            )
        answer = json.loads(done.stdout)
        if "error" in answer:
            raise ModelError(answer["error"])
        return {**answer, "spawned_at": spawned_at}


def _first_audio(run: dict[str, Any]) -> float:
    for arrival, seconds, is_speech in run["chunks"]:
        if seconds and is_speech:
            return arrival
    raise ModelError("The model gave no audio, so there is nothing to time. Check it with `qtts speak`.")


def _silences(run: dict[str, Any]) -> list[float]:
    """Return the silence before each chunk, for a listener who starts to play at the first."""
    silences, heard_until = [], run["chunks"][0][0]
    for arrival, seconds, _ in run["chunks"]:
        silences.append(max(0.0, arrival - heard_until) if seconds else 0.0)
        heard_until += silences[-1] + seconds
    return silences


def _gaps(run: dict[str, Any]) -> list[float]:
    return [silence for silence in _silences(run) if silence]


def _listening(run: dict[str, Any]) -> Figures:
    gaps = _gaps(run)
    found = {"gaps": len(gaps), "gaps_ms": 1000 * sum(gaps), "waiting_s": run["chunks"][0][0] + sum(gaps)}
    if "ends_sentence" in run:
        after = zip(run["ends_sentence"], _silences(run)[1:], strict=False)
        found["stutters"] = sum(silence > 0 and not ended for ended, silence in after)
    if "file_seconds" in run:
        behind = max(0.0, run["file_seconds"] - sum(seconds for _, seconds, _ in run["chunks"]))
        found["fair_waiting_s"] = run["alone_seconds"] + behind
    return found


def figures(answer: dict[str, Any]) -> Figures:
    """Work out the figures of a process that started up and ran one scenario, less those that it cannot tell."""
    start_up, run = answer["runs"]
    audio = sum(seconds for _, seconds, is_speech in run["chunks"] if is_speech)
    found = {
        "first_audio_ms": 1000 * _first_audio(run),
        "rtf": run["seconds"] / audio,
        "start_to_first_audio_s": start_up["started_at"] + _first_audio(start_up) - answer["spawned_at"],
        "audio_s": audio,
    }
    if run.get("listener"):
        del found["rtf"]  # the listener set the pace
        found |= _listening(run)
    if run["peak_memory"]:
        found["peak_memory_gb"] = run["peak_memory"] / 1e9
    if frames := run.get("frames"):
        timings = run["timings"]
        found |= {"frames": frames, "prefill_ms": 1000 * (timings["tokenizing"] + timings["prefill"])}
        found |= {f"{stage}_ms_per_frame": 1000 * timings[stage] / frames for stage in _STAGES if timings[stage]}
        if run.get("segments", 1) > 1:
            generating = timings["prefill"] + timings["talker"] + timings["code_predictor"]
            found["generation_ms_per_frame"] = 1000 * generating / frames
        if run.get("segments", 1) == 1 and (read := answer["facts"]["bytes_per_frame"] * frames):
            found["gb_per_s"] = read / (timings["talker"] + timings["code_predictor"]) / 1e9
    return found


def best_of(summaries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Take each figure of an engine from the setting that suits it best."""
    return {kind: summarise([each[kind] for each in summaries])["best"] for kind in ("best", "median")}


def summarise(runs: Sequence[Figures]) -> dict[str, Any]:
    values = {name: [run[name] for run in runs if name in run] for name in runs[0]}
    return {
        "best": {name: (max if name in _HIGHER_IS_BETTER else min)(each) for name, each in values.items()},
        "median": {name: statistics.median(each) for name, each in values.items()},
        "runs": list(runs),
    }


def measure(engines: dict[str, Engine], scenarios: Sequence[Scenario], runs: int) -> dict[str, dict[str, Any]]:
    """Each engine's facts and figures. They take turns, so that a machine's drift falls on all alike."""
    frames = min(START_UP.frames, *(each.frames for each in scenarios))
    start_up = dataclasses.replace(START_UP, frames=frames, peer_frames=frames)
    log.info("Warming the caches.")
    results: dict[str, dict[str, Any]] = {name: {"scenarios": {}} for name in engines}
    for engine in engines.values():
        if not engine.slow:
            engine.ask([start_up])
    for scenario in scenarios:
        found: dict[str, list[Figures]] = {name: [] for name in engines}
        for number in range(1, runs + 1):
            log.info("Timing %s: run %d of %d.", scenario.name, number, runs)
            for name, engine in engines.items():
                answer = engine.ask(
                    [dataclasses.replace(start_up, peer_frames=1) if engine.slow else start_up, scenario]
                )
                results[name] |= answer["facts"]
                found[name].append(figures(answer))
        for name in engines:
            results[name]["scenarios"][scenario.name] = summarise(found[name])
    return results


def heading(subject: Subject) -> dict[str, Any]:
    machine = {"system": platform.system(), "architecture": platform.machine(), "cores": usable_cores()}
    return {"format_version": 1, "model": subject.name, "generated_weights": subject.generated, "machine": machine}
