import contextlib
import io

import numpy as np
import pytest
import soundfile

import qtts
from qtts.audio.encoding import to_int16
from qtts.engine.costs import BatchWork
from qtts.engine.policy import Policy
from qtts.models import catalogue
from qtts.models.locate import locate
from qtts.options import COMMON_OPTIONS, Option
from support.loudspeaker import plug_in

pytestmark = pytest.mark.usefixtures("warm_cache")
TEXT = "Héllo there."


@pytest.fixture
def speak(command, qwen_model):
    return lambda *arguments, **options: command(
        "speak", "-m", qwen_model(), "--max-frames", 3, "--seed", 5, *arguments, **options
    )


@pytest.fixture(scope="module")
def expected(qwen_model):
    with qtts.load(qwen_model()) as model:
        return model.speak(TEXT, max_frames=3, seed=5).samples


def same(file, samples):
    heard = soundfile.read(file, dtype="int16")[0].astype(int)
    return len(heard) == len(samples) and np.abs(heard - to_int16(samples)).max() <= 1


def test_a_file_holds_what_the_library_speaks_and_a_cut_is_a_warning(speak, expected, tmp_path):
    done = speak(TEXT, "-o", tmp_path / "a.wav")
    assert (done.status, done.out) == (0, "")
    assert same(tmp_path / "a.wav", expected)
    assert "warning" in done.err and done.err.count(TEXT) == 1


def test_flags_reach_the_model(speak, qwen_model, expected, tmp_path):
    flags = "--voice", "vivian", "--language", "de", "--predictor-top-k", 2, "--raw", "--kv-cache", "Q8_0"
    assert speak(TEXT, "-o", tmp_path / "a.flac", *flags, "--providers", "CPUExecutionProvider").status == 0
    with qtts.load(qwen_model(), kv_cache="q8") as model:
        speech = model.speak(TEXT, max_frames=3, seed=5, voice="vivian", language="de", predictor_top_k=2, raw=True)
    assert same(tmp_path / "a.flac", speech.samples) and not same(tmp_path / "a.flac", expected)


def test_a_new_option_becomes_a_flag(command, monkeypatch, capsysbinary):
    monkeypatch.setitem(COMMON_OPTIONS, "breath_rate", Option("breath_rate", float, "up to 100%"))
    with pytest.raises(SystemExit):
        command("speak", "--help")
    assert b"--breath-rate X" in capsysbinary.readouterr().out


def test_stdin_to_stdout(speak, expected):
    assert same(io.BytesIO(speak("-o", "-", stdin=TEXT.encode()).data), expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_from_a_file(speak, expected, tmp_path, encoding):
    (tmp_path / "text").write_text(TEXT, encoding)
    assert same(io.BytesIO(speak("-f", tmp_path / "text", "-o", "-").data), expected)


def test_it_plays_when_there_is_no_output(speak, expected, monkeypatch):
    played = []

    def speaker(*arguments):
        return contextlib.nullcontext(lambda samples, last=False: played.append(samples))

    monkeypatch.setattr("qtts.audio.playback.speaker", speaker)
    assert speak(TEXT).status == 0
    np.testing.assert_allclose(np.concatenate(played), expected, atol=1e-4)


@pytest.mark.parametrize("device", ["1", "USB"])
def test_a_device_is_chosen_by_number_or_name(speak, monkeypatch, device):
    output = plug_in(monkeypatch)
    assert speak(TEXT, "--device", device).status == 0
    assert output.opened.rate == 48000 and output.opened.heard


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["Hi", "-o", "a.txt"], 1, ".wav"),
        (["Hi", "-o", "a.wav", "--device", "1"], 2, "--device is for playing"),
        (["Hi", "-o", "a.mp3", "--loudness", "-16", "--volume", "2"], 1, "loudness and volume"),
        (["Hi", "-o", "missing/a.wav"], 1, "folder exists"),
        (["Hi", "-o", "folder.wav"], 1, "is a folder"),
        ([" \n", "-o", "a.wav"], 1, "empty"),
        (["-o", "a.wav"], 1, "empty"),
        (["-f", "missing.txt", "-o", "a.wav"], 1, "Cannot read missing.txt"),
        (["-f", "latin.txt", "-o", "a.wav"], 1, "UTF-8"),
        (["Hi", "-o", "a.wav", "--top-p", "2"], 1, "from 0 to 1"),
        (["Hi", "-o", "a.wav", "--kv-cache", "f8"], 1, "turboquant"),
        (["Hi", "-o", "a.wav", "-m", "qwen"], 1, "qwen3-0.6b"),
        (["Hi", "-f", "latin.txt"], 2, "not both"),
        (["Hi", "--seed", "x"], 2, "--seed"),
        (["Hi", "--loud"], 2, "--loud"),
    ],
)
def test_a_slip_is_one_line_and_costs_no_download(command, hub, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder.wav").mkdir()
    (tmp_path / "latin.txt").write_text(TEXT, "latin-1")
    done = command("speak", *arguments)
    assert (done.status, done.out, done.err.count("\n"), hub.requests) == (status, "", 1, 0)
    assert message in done.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["folder.wav", "home", "latin.txt"]


@pytest.mark.parametrize(("failure", "status"), [(qtts.ModelError("It broke."), 1), (KeyboardInterrupt(), 130)])
def test_a_failure_halfway_keeps_the_old_output(speak, tmp_path, monkeypatch, failure, status):
    def fail(segment):
        raise failure

    monkeypatch.setattr("qtts.cli.speak.warn_if_cut", fail)
    (tmp_path / "a.wav").write_bytes(b"old")
    assert speak(TEXT, "-o", tmp_path / "a.wav").status == status
    assert [path.read_bytes() for path in tmp_path.glob("*a.wav*")] == [b"old"]


def test_an_installed_model_is_used_before_the_default_is_pulled(command, hub, qwen_checkpoint):
    entry = catalogue.entries()["qwen3-1.7b"]
    hub.publish(entry.repository, entry.revision, qwen_checkpoint("1.7B-CustomVoice"))
    locate(entry.name)
    hub.requests = 0
    assert command("speak", TEXT, "-o", "-", "--max-frames", 1, "--instruct", "Softly.").status == 0
    assert hub.requests == 0


@pytest.mark.parametrize(("decoding", "warnings"), [(0.5, 0), (3.0, 1)])
def test_a_listener_is_told_once_that_the_machine_cannot_keep_up(speak, monkeypatch, decoding, warnings):
    monkeypatch.setattr(Policy, "batch_work", lambda self: BatchWork(0.1, 0.1, decoding, takes_turns=False))
    done = speak("The first of two sentences is here. The second of two sentences is here.", "-o", "-")
    assert done.status == 0 and done.err.count("To keep up") == warnings
