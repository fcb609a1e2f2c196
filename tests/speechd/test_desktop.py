"""Debian's speech-dispatcher, `spd-say` and its Python client, heard at a null sink."""

import contextlib
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

import qtts
from support.null_sink import null_sink
from support.server import eventually
from support.whisper import transcribe, word_error_rate, words

pytestmark = pytest.mark.slow
SYSTEM_PYTHON = "/usr/bin/python3"
SIGNS = "Salt & pepper rose 3.5% to $2.50."
CLIENT = """
import json, queue, time, speechd

client, events, seen = speechd.SSIPClient("test", autospawn=False), queue.Queue(), []

def wait_for(wanted):
    while not seen or seen[-1] != wanted:
        seen.append(events.get(timeout=20))

def note(kind, index_mark=None):
    events.put(index_mark or kind)

client.speak("Nobody should hear all of this very long sentence about elephants.", note)
wait_for("begin")
client.cancel()
wait_for("cancel")
client.set_data_mode(speechd.DataMode.SSML)
client.speak(
    '<speak>The kettle is <mark name="one"/>boiling. <break time="300ms"/><mark name="two"/>Please bring '
    '<sub alias="seven">VII</sub> cups <mark name="three"/>to the garden.</speak>',
    note,
)
wait_for("two")
client.pause()
wait_for("pause")
client.resume()
wait_for("end")
client.close()
print(json.dumps(seen))
"""


def energy(samples, rate):
    """Under 4 kHz, since the sound server's resampler dulls the highest sounds."""
    return np.square(soxr.resample(samples, rate, 8000), dtype=float).sum()


def test_the_desktop_speaks_through_qtts_and_keeps_what_it_had(piper_model, steady_piper_model, tmp_path):
    if not shutil.which("spd-say") or subprocess.run([SYSTEM_PYTHON, "-c", "import speechd"]).returncode:
        pytest.skip("needs Debian's speech-dispatcher, speech-dispatcher-espeak-ng and python3-speechd")
    with null_sink() as sink:
        env = sink.env | {"QTTS_HOME": str(piper_model.parents[1]), "LC_ALL": "C.UTF-8"}
        env["SPEECHD_CMD"] = "/bin/false"  # no client may start a server that outlives the test

        def run(*command):
            return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout

        @contextlib.contextmanager
        def dispatcher():
            socket = sink.home / "speech-dispatcher" / "speechd.sock"
            socket.unlink(missing_ok=True)
            with subprocess.Popen(["speech-dispatcher", "--run-single"], env=env) as server:
                try:
                    eventually(socket.exists)
                    yield set(run("spd-say", "--list-output-modules").splitlines())
                finally:
                    server.terminate()

        config = sink.home / ".config" / "speech-dispatcher" / "speechd.conf"
        run(sys.executable, "-m", "qtts", "speechd", "--install", "-m", steady_piper_model)
        config.write_text(config.read_text() + "DefaultRate -5\n")
        with dispatcher() as modules, sink.record() as recording:
            assert "ljspeech" in run("spd-say", "-L") and "German" in run("spd-say", "-o", "espeak-ng", "-L")
            run("spd-say", "--wait", "-l", "en", "-m", "some", "Good morning, the bread & butter is on the table.")
            run("spd-say", "--", "- Nobody should hear this list of elephants either.")  # as the manual's hotkeys do
            run("spd-say", "--cancel")
            events = json.loads(run(SYSTEM_PYTHON, "-c", CLIENT))
            with sink.record() as key:
                run("spd-say", "--wait", "--key", "control_delete")
            with sink.record() as character:
                run("spd-say", "--wait", "--character", "%")
        with dispatcher():
            with sink.record() as signs:
                run("spd-say", "--wait", "-l", "en-US", SIGNS)  # as Firefox does, it names the language
            with sink.record() as orca:  # for which the server names signs, in its own words
                run("spd-say", "--wait", "-l", "en-US", "--application-name", "Orca", "-m", "most", "in_side")
        # Whisper mishears a word or two alone, so these are compared with the library's own sound.
        with qtts.load(steady_piper_model) as tts:
            for said, name in (
                (key, "control delete"),
                (character, "percent sign"),
                (signs, SIGNS),
                (orca, "in line side"),
            ):
                speech = tts.speak(name, speed=3**-0.05)
                expected = energy(speech.samples, speech.sample_rate)
                assert energy(said.samples, said.rate) == pytest.approx(expected, rel=0.03), name
        soundfile.write(tmp_path / "heard.wav", recording.samples, recording.rate)
        run(sys.executable, "-m", "qtts", "speechd", "--uninstall")
        assert config.read_text().splitlines()[1:] == ["DefaultRate -5"]
        with dispatcher() as remaining:
            assert modules - remaining == {"qtts"} and remaining < modules and "espeak-ng" in remaining
    assert events == ["begin", "cancel", "begin", "one", "two", "pause", "resume", "two", "three", "end"]
    (heard,) = transcribe([tmp_path / "heard.wav"])
    text = "Good morning, the bread ampersand butter is on the table. The kettle is boiling. Please bring seven cups"
    assert word_error_rate(f"{text} to the garden. Control delete. Percent sign.", heard) <= 0.2, heard
    assert "elephants" not in words(heard), heard
