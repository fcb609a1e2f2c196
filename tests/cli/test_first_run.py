"""Which model a first run takes. The machines are described, not measured."""

import logging
import types

import pytest
import soundfile

import qtts
from qtts.families import families
from qtts.files.hub import HubRefusal
from qtts.models import catalogue, choose, installed
from qtts.models.costs import Machine
from qtts.models.install import install
from qtts.models.preview import honours
from qtts.models.probe import measure_machine  # the real one, since this runs before any fixture
from support.recordings import hum

DESKTOP, PI_5, PI_4, TINY = Machine(8, 50, 50), Machine(4, 15, 13), Machine(4, 4, 5), Machine(1, 1, 1.5)


@pytest.fixture
def first_run(hub, monkeypatch, caplog):
    """Gives the model that is chosen. Nothing is downloaded, and the hub refuses the families in `refused`."""
    caplog.set_level(logging.INFO, "qtts")

    def run(machine, gigabytes=8, refused=(), **options):
        def locate(name):
            if installed.find_entry(name).family in refused:
                raise HubRefusal("Check the name.", "HTTP 403")

        monkeypatch.setattr("qtts.models.probe.measure_machine", lambda: machine)
        monkeypatch.setattr("qtts.models.first_run.memory_capacity", lambda: gigabytes * 2**30)
        monkeypatch.setattr("qtts.models.first_run.locate", locate)
        return choose.default_model(**options)

    return run


@pytest.mark.parametrize(
    ("machine", "options", "model"),
    [
        (DESKTOP, {}, "qwen3-0.6b"),
        (DESKTOP, {"gigabytes": 2}, "pocket"),
        (DESKTOP, {"language": "ja"}, "qwen3-0.6b"),
        (DESKTOP, {"language": "Dutch"}, "pocket-dutch"),
        (DESKTOP, {"instruct": "Whisper."}, "qwen3-1.7b"),
        (DESKTOP, {"flow_steps": 2}, "pocket"),
        (DESKTOP, {"cfg_alpha": 2.0}, "kyutai-1.6b"),
        (DESKTOP, {"refused": ["qwen3"], "language": "de-AT"}, "pocket-german"),
        (PI_5, {}, "pocket"),
        (PI_4, {}, "pocket"),
        (PI_4, {"language": "fr"}, "pocket-french"),
        (PI_4, {"refused": ["pocket"]}, "piper-ljspeech"),
        (PI_4, {"voice": "ryan"}, "qwen3-0.6b"),
        (TINY, {}, "pocket-7m"),
    ],
)
def test_the_best_model_that_honours_the_options_and_reads_aloud(first_run, machine, options, model):
    assert first_run(machine, **options) == model


@pytest.mark.parametrize(("machine", "language", "start"), [(DESKTOP, "pl", "pl_PL"), (PI_4, "ru", "ru_RU")])
def test_piper_has_the_other_languages(first_run, machine, language, start):
    assert first_run(machine, language=language).startswith(f"piper:{start}-")


def test_it_says_which_and_why_and_how_to_get_the_larger(first_run, caplog):
    first_run(PI_5)
    assert caplog.messages == [
        "Choosing pocket, since qwen3-0.6b would not keep up here (about 1.7 s for each second of speech). "
        "`qtts pull qwen3-0.6b` gets that one all the same, and `qtts models` lists the others."
    ]


def test_a_refusal_is_one_short_line_that_blames_no_name(first_run, caplog):
    first_run(DESKTOP, refused=["qwen3", "pocket"])
    assert "The hub refused qwen3-0.6b (HTTP 403)." in caplog.messages and "name" not in caplog.text
    assert caplog.text.count("The hub refused") == 2 and "Choosing piper-ljspeech" in caplog.messages[-1]


def test_the_only_model_that_suits_is_taken_with_a_warning_if_it_is_slow_but_not_if_it_cannot_load(first_run, caplog):
    assert first_run(PI_4, instruct="Whisper.") == "qwen3-1.7b" and "waits between sentences" in caplog.text
    with pytest.raises(qtts.ModelError, match=r"needs about 3.1 GB of memory, and this machine has 1.1 GB"):
        first_run(PI_4, gigabytes=1, instruct="Whisper.")


@pytest.mark.parametrize("options", [{"language": "tlh"}, {"instruct": "Whisper.", "language": "nl"}])
def test_options_that_no_model_honours_are_named(first_run, options):
    with pytest.raises(qtts.OptionError, match=r"No model .*--language (tlh|nl)"):
        first_run(DESKTOP, **options)


def test_an_installed_model_is_never_replaced_or_measured(command, hub, qwen_checkpoint, monkeypatch):
    entry = catalogue.entries()["qwen3-0.6b"]
    hub.publish(entry.repository, entry.revision, qwen_checkpoint())
    install(entry.name)
    monkeypatch.delattr("qtts.models.probe.measure_machine")
    assert [choose.default_model(**options) for options in ({}, {"language": "pl"})] == [entry.name] * 2


@pytest.mark.parametrize("model", [[], ["-m", "qwen3-0.6b-base"]])
@pytest.mark.parametrize(
    ("flag", "voice", "message"),
    [
        ("--voice", "voice.onnx", "-m voice.onnx"),
        ("--voice", "piper:en_US-john-medium", "-m piper:en_US-john-medium"),
        ("--voice", "notes.txt", "notes.txt"),
        ("--voice", "empty.voice", "empty.voice"),
        ("--voice", "missing.wav", "no file missing.wav"),
        ("--quote-voice", "notes.txt", "notes.txt"),
    ],
)
def test_a_wrong_voice_costs_no_download(command, hub, tmp_path, monkeypatch, model, flag, voice, message):
    monkeypatch.chdir(tmp_path)
    for name in ("voice.onnx", "notes.txt", "empty.voice"):
        (tmp_path / name).write_text("This is not a sound.")
    done = command("speak", "Hi.", "-o", "a.wav", flag, voice, *model)
    assert (done.status, hub.requests) == (1, 0) and message in done.err


@pytest.mark.parametrize(("voice", "message"), [("me.wav", "qwen3-0.6b-base"), ("ryna", "ryan")])
def test_a_voice_that_the_named_model_cannot_have_costs_no_download(
    command, hub, tmp_path, monkeypatch, voice, message
):
    monkeypatch.chdir(tmp_path)
    soundfile.write("me.wav", hum(), 24000)
    done = command("speak", "Hi.", "-o", "a.wav", "-m", "qwen3-0.6b", "--voice", voice)
    assert (done.status, hub.requests) == (1, 0) and message in done.err


@pytest.mark.parametrize(
    ("name", "fixture"), [("qwen3-0.6b", "qwen_model"), ("pocket", "pocket_model"), ("kyutai-1.6b", "kyutai_model")]
)
def test_the_catalogue_knows_the_options_that_a_model_will_take(name, fixture, request):
    entry = catalogue.entries()[name]
    known = {"instruct", "transcript", *(each for family in families().values() for each in family.option_names)}
    with qtts.load(request.getfixturevalue(fixture)()) as model:
        assert {each for each in known if honours(entry, {each: 1})} == known & set(model.options)


def test_the_probe_divides_its_work_by_the_clock(monkeypatch):
    monkeypatch.setattr("qtts.models.probe._SECONDS", 0)
    monkeypatch.setattr("qtts.models.probe._READ_BYTES", 1 << 20)
    ticks = iter(range(100))
    monkeypatch.setattr("qtts.models.probe.time", types.SimpleNamespace(perf_counter=lambda: next(ticks) / 1000))
    monkeypatch.setattr("qtts.models.probe.usable_cores", lambda: 4)
    machine = measure_machine()
    assert (machine.cores, machine.gb_per_s, machine.gmac_per_s) == pytest.approx((4, 2**20 / 1e6, 512**3 / 1e6))
