"""What only a real process shows."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import qtts
from support.whisper import transcribe, word_error_rate

QTTS = [sys.executable, "-m", "qtts"]


def imports_of(*arguments):
    """What the command prints, and the modules that it imports."""
    command = [sys.executable, "-X", "importtime", *QTTS[1:], *arguments]
    done = subprocess.run(command, capture_output=True, check=True)
    return done.stdout, {line.split(b"|")[-1].strip().decode(errors="replace") for line in done.stderr.splitlines()}


@pytest.mark.parametrize("arguments", [["--help"], ["speak", "--help"], ["--version"], ["models"]])
def test_light_commands_load_no_engine(arguments):
    printed, imported = imports_of(*arguments)
    assert b"qtts" in printed and "qtts.cli" in imported
    assert not imported & {"numba", "onnxruntime"}


def test_speaking_imports_nothing_slow_that_it_does_not_use(pocket_model, tmp_path):
    folder, voice = pocket_model(), tmp_path / "voice.safetensors"
    with qtts.load(folder) as model:  # which also fills the caches
        model.clone(np.sin(np.arange(72_000) / 20) / 2, sample_rate=24_000, raw=True).save(voice)
    printed, imported = imports_of("speak", "Hello.", "-m", folder, "--voice", voice, "--max-frames", "2", "-o", "-")
    assert printed.startswith(b"RIFF") and "numba" in imported
    assert not imported & {"ml_dtypes", "onnx", "asyncio", "filelock", "huggingface_hub", "soundfile", "av"}
    assert not imported & {"qtts.server", "qtts.tools"}


@pytest.fixture
def speaking(qwen_model):
    """A process that is well into a long stream."""
    command = [*QTTS, "speak", "Hello.", "-m", qwen_model(), "-o", "-", "--raw", "--max-frames", "2000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(4) == b"RIFF"
        yield process
        process.kill()


def complaints(stderr):
    return [line for line in stderr.decode().splitlines() if "compil" not in line.lower()]


def test_a_closed_pipe_is_quiet(speaking):
    speaking.stdout.close()
    assert (speaking.wait(60), complaints(speaking.stderr.read())) == (141, [])


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_is_quiet(speaking):
    speaking.send_signal(signal.SIGINT)
    _, stderr = speaking.communicate(timeout=60)
    assert (speaking.returncode, complaints(stderr)) == (130, [])


def test_word_error_rate_counts_each_kind_of_error():
    assert word_error_rate("It's one, two.", "its One two") == 0
    assert word_error_rate("a b c d e f", "x a b y d e") == 3 / 6


SENTENCE = "Yesterday the train was late, so we walked along the river."
OVER_THIRTY_SECONDS = (
    "My brother keeps a small garden behind his house. In the spring he plants beans and potatoes. "
    "Every evening he carries water from the kitchen. Last summer a storm broke the fence, and the sheep came in. "
    "They ate almost everything before anyone noticed. He was angry for a week, but then he began to laugh about it. "
    "Now there is a stone wall with a heavy wooden gate. The children like to sit on it after school. "
    "When the weather turns cold, we all meet there to make a fire. Nobody wants to go home until the stars come out."
)


@pytest.mark.slow
def test_real_speech_is_understood(piper_model, tmp_path, monkeypatch):
    monkeypatch.setenv("QTTS_HOME", str(piper_model.parents[1]))
    files = {tmp_path / "short.wav": SENTENCE, tmp_path / "long.mp3": OVER_THIRTY_SECONDS}
    for file, text in files.items():
        subprocess.run([*QTTS, "speak", text, "-m", "piper-ljspeech", "--seed", "1", "-o", file], check=True)
    short, long = transcribe(files)
    assert word_error_rate(SENTENCE, short) == 0, short
    assert word_error_rate(OVER_THIRTY_SECONDS, long) < 0.05, long
    assert soundfile.info(tmp_path / "long.mp3").duration > 30
