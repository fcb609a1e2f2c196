"""A private PulseAudio whose only loudspeaker is a null sink, and a recorder of what is played on it."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

RATE = 48000
_PATIENCE = 20  # seconds


def _wait_until(is_true, process):
    deadline = time.monotonic() + _PATIENCE
    while not is_true():
        assert process.poll() is None and time.monotonic() < deadline, f"{process.args[0]} does not work"
        time.sleep(0.01)


@contextlib.contextmanager
def _running(command, **options):
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class Recording:
    path: Path
    rate: int = RATE

    @property
    def samples(self):
        """Mono float32: all that has been heard so far."""
        return np.fromfile(self.path, "<f4")

    @property
    def seconds(self):
        return self.path.stat().st_size / 4 / self.rate


@dataclass(frozen=True)
class Sink:
    home: Path  # also the runtime folder
    env: dict  # a whole environment, in which both ALSA's and PulseAudio's clients play here

    @contextlib.contextmanager
    def record(self):
        """The recording has begun on entering, and holds all that was played on leaving."""
        recording = Recording(self.home / f"recording-{time.monotonic_ns()}")
        command = ["parec", "-d", "null.monitor", "--format=float32le", f"--rate={RATE}", "--channels=1"]
        with (
            recording.path.open("wb") as file,
            _running([*command, "--latency-msec=10"], env=self.env, stdout=file) as recorder,
        ):
            _wait_until(lambda: recording.seconds, recorder)
            yield recording
            end = recording.seconds + 0.3
            _wait_until(lambda: recording.seconds > end, recorder)


@contextlib.contextmanager
def null_sink():
    if not all(map(shutil.which, ("pulseaudio", "parec"))):
        pytest.skip("needs pulseaudio and parec (on Debian: pulseaudio, pulseaudio-utils and libasound2-plugins)")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for a socket's name
        home = Path(folder)
        socket = home / "pulse" / "native"
        (home / ".asoundrc").write_text("pcm.!default { type pulse }\nctl.!default { type pulse }\n")
        env = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "PULSE_", "DBUS_"))}
        env |= {"HOME": folder, "XDG_RUNTIME_DIR": folder, "PULSE_SERVER": f"unix:{socket}"}
        sink = f"module-null-sink norewinds=1 format=float32le rate={RATE} channels=1"
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "-L", sink, "-L", "module-native-protocol-unix"]
        with _running([*command, "--disable-shm"], env=env, stderr=subprocess.DEVNULL) as server:
            _wait_until(socket.exists, server)
            yield Sink(home, env)
