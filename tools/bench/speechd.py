"""The desktop's voice against the library: `python -m qtts.tools.bench.speechd -m MODEL`.

It needs speech-dispatcher, pulseaudio and parec. It starts servers of its own, and listens at their null sink.
"""

import argparse
import contextlib
import os
import shlex
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

import qtts
from qtts.errors import Error
from qtts.terminal import Parser, print_table, run
from qtts.tools.bench.measure import choose_subject

_TEXT = "Meanwhile we were all alone on a narrow lane, and nobody knew where we were going."
_LOUD = 0.005


def _wait(is_true: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not is_true():
        if time.monotonic() > deadline:
            raise Error("speech-dispatcher or PulseAudio does not answer. Check that both are installed.")
        time.sleep(0.005)


def _listen(recording: IO[bytes], heard: list[float]) -> None:
    while block := recording.read(4 * 80):
        if np.abs(np.frombuffer(block, "<f4")).max() > _LOUD:
            heard.append(time.perf_counter())


@contextlib.contextmanager
def _desktop(model: Path, heard: list[float]) -> Iterator[Callable[[str], float]]:
    """Gives a function that sends a command, and says when. The time of each sound is added to `heard`."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as held:
        folder = Path(scratch)
        sound, speech, launcher = folder / "pulse" / "native", folder / "speech", folder / "sd_qtts"
        env = os.environ | {"XDG_CONFIG_HOME": scratch, "XDG_RUNTIME_DIR": scratch, "PULSE_SERVER": f"unix:{sound}"}

        def start(*command: str | Path, **options: Any) -> "subprocess.Popen[bytes]":
            process = held.enter_context(subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, **options))
            held.callback(process.terminate)
            return process

        module = shlex.join([sys.executable, "-P", "-m", "qtts", "speechd", "-m", str(model)])
        launcher.write_text(f"#!/bin/sh\nexec {module}\n")
        launcher.chmod(0o755)
        (folder / "speech-dispatcher").mkdir()
        config = f'AddModule "qtts" "{launcher}" "qtts.conf"\nAudioOutputMethod "pulse"\nDefaultVolume 100\n'
        (folder / "speech-dispatcher" / "speechd.conf").write_text(config)
        sink = "module-null-sink norewinds=1"
        start("pulseaudio", "-n", "--exit-idle-time=-1", "-L", sink, "-L", "module-native-protocol-unix")
        _wait(sound.exists)
        form = "--format=float32le", "--rate=16000", "--channels=1", "--latency-msec=5"
        recorder = start("parec", "-d", "null.monitor", *form, stdout=subprocess.PIPE)
        listener = threading.Thread(target=_listen, args=(recorder.stdout, heard))
        listener.start()
        held.callback(listener.join)
        held.callback(recorder.terminate)
        start("speech-dispatcher", "-s", "-t", "0", "-S", speech, stdout=subprocess.DEVNULL)
        client = held.enter_context(socket.socket(socket.AF_UNIX))
        _wait(lambda: client.connect_ex(str(speech)) == 0)

        def send(command: str) -> float:
            now = time.perf_counter()
            client.sendall(f"{command}\r\n".encode())
            client.recv(4096)
            return now

        yield send


def _library_first_sound(model: qtts.Model) -> float:
    start, began = time.perf_counter(), 0.0
    for chunk in model.stream(_TEXT):
        began = began or time.perf_counter() - start
        if len(loud := np.flatnonzero(np.abs(chunk.samples) > _LOUD)):
            return began + chunk.start + float(loud[0]) / chunk.sample_rate
    raise Error("The model made no sound. Use another.")


def _measure(arguments: argparse.Namespace) -> None:
    path, times = choose_subject(arguments.model, None).path, defaultdict(list)
    heard: list[float] = []
    with qtts.load(path) as model, _desktop(path, heard) as send:
        for _ in range(arguments.rounds + 1):
            for name, command in {"stop": "CANCEL self", "pause": "PAUSE self"}.items():
                times["first sound, library"].append(_library_first_sound(model))
                time.sleep(0.5)
                heard.clear()
                send("SPEAK")
                asked = send(f"{_TEXT}\r\n.")
                _wait(lambda: heard)
                times["first sound, at the sink"].append(heard[0] - asked)
                time.sleep(0.7)
                asked = send(command)
                time.sleep(0.7)
                times[f"last sound after {name}"].append(heard[-1] - asked)
                if name == "pause":
                    send("RESUME self")
                    time.sleep(0.1)
                    send("CANCEL self")
                    time.sleep(1)
    warm = {name: each[len(each) // (arguments.rounds + 1) :] for name, each in times.items()}
    rows = [[name, f"{1000 * statistics.median(each):.0f}", f"{1000 * max(each):.0f}"] for name, each in warm.items()]
    print_table([["ms", "median", "most"], *rows])


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="python -m qtts.tools.bench.speechd", description=__doc__)
    parser.add_argument("-m", "--model", help="a name or a path; one that is not installed gets generated weights")
    parser.add_argument("--rounds", type=int, choices=range(1, 101), default=7, metavar="N", help="default: 7")
    parser.set_defaults(run=_measure)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
