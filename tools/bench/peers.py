"""qtts beside qwentts.cpp from PyPI, on the same files in the same run: `python -m qtts.tools.bench.peers`."""

import argparse
import json
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from qtts.cli import flags
from qtts.cli.bench import add_bench_flags, check_counts
from qtts.cli.running import Parser, run
from qtts.errors import Error, ModelError
from qtts.families import find_model
from qtts.families.qwen3.files import open_codec
from qtts.files.hub import exclusively
from qtts.files.places import cache_folder
from qtts.options import LoadOptions
from qtts.tools.bench.measure import Engine, Subject, choose_subject, heading, measure
from qtts.tools.bench.report import print_comparison
from qtts.tools.bench.scenarios import Scenario, scenarios

log = logging.getLogger("qtts")
_REQUIREMENT = "realtimetts-qwen-native-cpu==0.4.2"
_NOTE = "Both read the same files. With an F32 codec the peer is somewhat slower, and loads later, than with its own."


def peer_python() -> str:
    """QTTS_PEER_PYTHON, or a virtual environment in the cache, made on first use."""
    if named := os.environ.get("QTTS_PEER_PYTHON"):
        return named
    folder = cache_folder() / "peers" / _REQUIREMENT.replace("==", "-")
    python, finished = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"), folder / "finished"
    with exclusively(folder, "the peer's environment"):
        if not (finished.exists() and python.exists()):
            log.info("Installing %s into %s.", _REQUIREMENT, folder)
            shutil.rmtree(folder, ignore_errors=True)
            # psutil is how the worker reads its peak memory on Windows.
            install = [str(python), "-m", "pip", "install", "--quiet", "--only-binary=:all:", _REQUIREMENT, "psutil"]
            for command in ([sys.executable, "-m", "venv", str(folder)], install):
                done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
                if done.returncode:
                    reason = " ".join((done.stdout + done.stderr).split())[-300:]
                    raise Error(f"Cannot install the peer: {reason} Set QTTS_PEER_PYTHON to a Python that has it.")
            finished.touch()
    return str(python)


def _peer(subject: Subject, options: LoadOptions) -> Engine:
    family, talker = find_model(subject.path)
    if family.name != "qwen3":
        raise ModelError(f"The peer runs only Qwen3-TTS, not {subject.name}. Use a model such as qwen3-0.6b.")
    voices = family.describe(talker)["voices"]
    job = {
        "engine": "peer",
        "talker": str(talker),
        "codec": str(open_codec(talker, options.codec).path),
        "threads": options.threads,
        "speaker": "ryan" if "ryan" in voices else next(iter(voices), None),
    }
    return Engine(peer_python(), job, quiet=True)


def _ratios(ours: dict[str, Any], peer: dict[str, Any]) -> dict[str, Any]:
    """Above 1, qtts is ahead."""
    names = [name for name in peer["best"] if name in ours["best"] and name not in ("audio_s", "gaps", "gaps_ms")]
    return {kind: {name: peer[kind][name] / ours[kind][name] for name in names} for kind in ("best", "median")}


def compare(subject: Subject, options: dict[str, Any], chosen: Sequence[Scenario], runs: int) -> dict[str, Any]:
    engines = {"qtts": Engine.ours(subject, options), "peer": _peer(subject, LoadOptions.parse(options))}
    results = measure(engines, chosen, runs)
    ours, peer = results["qtts"]["scenarios"], results["peer"]["scenarios"]
    ratios = {name: _ratios(ours[name], peer[name]) for name in ours}
    return {**heading(subject), **results, "ratios": ratios, "note": _NOTE}


def _compare(arguments: argparse.Namespace) -> None:
    check_counts(arguments)
    options = flags.load_options(arguments)
    subject = choose_subject(arguments.model, arguments.quant)
    result = compare(subject, options, scenarios(arguments.scenario, arguments.frames), arguments.runs)
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_comparison(result)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="python -m qtts.tools.bench.peers", description="Time qtts beside qwentts.cpp from PyPI.")
    add_bench_flags(parser)
    parser.set_defaults(run=_compare)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
