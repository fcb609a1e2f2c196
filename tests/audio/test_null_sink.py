"""Playing through the real PortAudio, ALSA and PulseAudio."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest

from support.null_sink import RATE, null_sink

pytestmark = pytest.mark.slow
SENTENCES = (2.0, 0.12, 1.0)  # seconds
LEVEL = 0.25
# Each sentence is a steady level, which any gap would cut in two. The waits are longer than the device's buffer.
PLAY = f"""
import time
import numpy as np
from qtts.audio.playback import speaker

with speaker(24000) as write:
    for number, seconds in enumerate({SENTENCES}):
        time.sleep(0.7 if number else 0)
        for at, chunk in enumerate(np.split(np.full(round(seconds * 24000), {LEVEL}, np.float32), 4), 1):
            write(chunk, last=at == 4)
            time.sleep(0.1 if seconds == 2 else 0)  # as when the scheduler passes us over
"""


@contextlib.contextmanager
def busy_cores():
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spinner.kill)
        yield


def test_every_sentence_is_heard_whole_while_all_cores_are_busy():
    with null_sink() as sink:
        with sink.record() as recording, busy_cores():
            played = subprocess.run([sys.executable, "-c", PLAY], env=sink.env, capture_output=True, timeout=60)
        samples = recording.samples
    assert (played.returncode, played.stderr) == (0, b"")
    edges = np.flatnonzero(np.diff(samples > LEVEL / 2, prepend=False, append=False))
    assert list((edges[1::2] - edges[::2]) / RATE) == pytest.approx(SENTENCES, abs=0.001)
