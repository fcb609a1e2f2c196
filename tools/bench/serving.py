"""A real server under load: `python -m qtts.tools.bench.serving clients`, or `soak`."""

import argparse
import contextlib
import json
import logging
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from qtts.errors import Error, import_extra
from qtts.options import LoadOptions
from qtts.terminal import Parser, UsageError, run
from qtts.tools.bench.commits import Commit
from qtts.tools.bench.measure import Engine, Subject, choose_subject, figures, heading
from qtts.tools.bench.peers import choose_peer
from qtts.tools.bench.scenarios import START_UP, check_counts, scenarios

log = logging.getLogger("qtts")
_FRAME_SECONDS, _FRAME_BYTES = 0.08, 3840
_SOAK_CLIENTS, _SOAK_ROUND = 4, 100
_SETTLING_SECONDS = 0.5  # for the server to notice the last clients that left


@contextlib.contextmanager
def _server(subject: Subject, commit: Commit | None = None) -> Iterator[tuple[psutil.Process, int, int]]:
    """Run a server, and give its process, its port and its Wyoming port."""
    command = [sys.executable, "-P", "-m", "qtts", "serve", "-m", str(subject.path), "--port=0", "--wyoming-port=0"]
    environment = commit.environment if commit else os.environ
    keyless = {name: value for name, value in environment.items() if name != "QTTS_API_KEY"}
    with tempfile.TemporaryDirectory() as scratch, (notices := Path(scratch, "log")).open("wb") as stderr:
        process = subprocess.Popen(command, stderr=stderr, env=keyless)
        try:
            while len(ports := re.findall(r"://127\.0\.0\.1:(\d+)\s", notices.read_text(errors="replace"))) < 2:
                if process.poll() is not None:
                    raise Error(f"The server did not start. {notices.read_text(errors='replace')[-300:]}")
                time.sleep(0.1)
            yield psutil.Process(process.pid), int(ports[1]), int(ports[0])
        finally:
            process.terminate()
            process.wait()


def _together(port: int, clients: int, text: str, frames: int) -> dict[str, float]:
    from qtts.tools.bench.traffic import post

    def listen(seed: int) -> float:
        fields = {"input": text, "seed": seed, "max_new_tokens": frames, "response_format": "pcm"}
        with post(port, "/v1/audio/speech", fields) as response:
            first, arrival = response.read(2), time.perf_counter() - start
            if (got := len(first + response.read()) / _FRAME_BYTES) != frames:
                raise Error(f"A client got {got:g} frames, not {frames}. Use fewer --frames.")
        return arrival

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        slowest = max(pool.map(listen, range(clients)))
    return {"audio_per_s": clients * frames * _FRAME_SECONDS / (time.perf_counter() - start), "first_audio_s": slowest}


def _weights_note(subject: Subject) -> str:
    return ", generated weights" if subject.generated else ""


def _clients(arguments: argparse.Namespace) -> None:
    check_counts(arguments)
    if arguments.clients < 1:
        raise UsageError("--clients must be 1 or more.")
    peer, subject = choose_peer("qwen3-0.6b", "q8_0")
    (scenario,) = scenarios(["sentence"], arguments.frames)
    (start_up,) = scenarios(["sentence"], min(START_UP.frames, arguments.frames))
    commit = Commit.unpack(arguments.commit) if arguments.commit else None
    title = f"as many of qtts at {commit.name}" if commit else f"one stream of {peer.title}"

    def serve(commit: Commit | None) -> dict[str, float]:
        with _server(subject, commit) as (_, port, _):
            _together(port, arguments.clients, start_up.text, start_up.frames)
            return _together(port, arguments.clients, scenario.text, scenario.frames)

    def rival() -> float:
        if commit:
            return serve(commit)["audio_per_s"]
        (job,) = peer.jobs(subject, LoadOptions.parse({}), Path()).values()
        return 1 / figures(Engine(peer.python(), job, quiet=True).ask([start_up, scenario]))["rtf"]

    runs = []
    for number in range(1, arguments.runs + 1):
        log.info("Run %d of %d.", number, arguments.runs)
        runs.append({**serve(None), "peer_audio_per_s": rival()})
    result = {**heading(subject), "clients": arguments.clients, "frames": arguments.frames, "runs": runs}
    lines = [f"{subject.name} at q8_0{_weights_note(subject)}. Seconds of audio a second:"]
    for kind, choose in (("best", max), ("median", statistics.median)):
        total, theirs = (choose([each[name] for each in runs]) for name in ("audio_per_s", "peer_audio_per_s"))
        result[kind] = {"audio_per_s": total, "peer_audio_per_s": theirs, "ratio": total / theirs}
        lines.append(
            f"{kind:6}  {arguments.clients} clients {total:.3f}, {title} {theirs:.3f}, ratio {total / theirs:.2f}"
        )
    print(json.dumps(result, indent=2) if arguments.json else "\n".join(lines))


def _soak(arguments: argparse.Namespace) -> None:
    from qtts.tools.bench.traffic import active_utterances, mixed_request

    if arguments.requests < 1:
        raise UsageError("--requests must be 1 or more.")
    subject = choose_subject("pocket-2m", "q8_0")
    rounds: list[dict[str, Any]] = []
    kinds: Counter[str] = Counter()
    with _server(subject) as (process, port, wyoming_port), ThreadPoolExecutor(_SOAK_CLIENTS) as pool:
        for start in range(0, arguments.requests, _SOAK_ROUND):
            numbers = range(start, min(start + _SOAK_ROUND, arguments.requests))
            kinds.update(pool.map(lambda number: mixed_request(number, port, wyoming_port), numbers))
            time.sleep(_SETTLING_SECONDS)
            found = {
                "requests": numbers.stop,
                "rss_mb": round(process.memory_info().rss / 1e6, 1),
                "threads": process.num_threads(),
                "open_files": process.num_handles() if sys.platform == "win32" else process.num_fds(),
                "utterances": active_utterances(port),
            }
            rounds.append(found)
            log.info("%s", ", ".join(f"{name} {value}" for name, value in found.items()))
    if arguments.json:
        print(json.dumps({**heading(subject), "requests": kinds, "rounds": rounds}, indent=2))
        return
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    print(f"{subject.name}{_weights_note(subject)}: {counts}")
    for name in ("rss_mb", "threads", "open_files", "utterances"):
        print(f"{name:10}", *(f"{each[name]:7}" for each in rounds))


def _parser() -> argparse.ArgumentParser:
    import_extra("websockets", "server", "This benchmark")
    parser = Parser(prog="python -m qtts.tools.bench.serving", description="Put a real server under load.")
    modes = parser.add_subparsers(title="modes", metavar="MODE", required=True)
    clients = modes.add_parser("clients", help="concurrent clients on qwen3-0.6b, beside one stream of qwentts.cpp")
    soak = modes.add_parser("soak", help="good and failing requests on pocket-2m, watching memory, threads and files")
    counts = ((clients, "--clients", 4), (clients, "--frames", 100), (clients, "--runs", 3), (soak, "--requests", 1000))
    for mode, flag, default in counts:
        mode.add_argument(flag, type=int, default=default, metavar="N", help="default: %(default)s")
    clients.add_argument("--commit", metavar="REV", help="compare with this commit of qtts instead; run it in a clone")
    for mode, work in ((clients, _clients), (soak, _soak)):
        mode.add_argument("--json", action="store_true", help="print the figures as JSON")
        mode.set_defaults(run=work)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
