"""Whole conversions of tiny generated models."""

import logging
import shutil
import types

import numpy as np
import pytest

import qtts
from qtts.calibration import converting, record, statistics
from qtts.calibration.script import write_script
from qtts.cli import main
from qtts.families.measuring import loaded, measure
from qtts.models import catalogue
from qtts.models.convert import convert
from qtts.models.install import install
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.rounding import GRIDS, Compensation
from support.hub import empty_home, serving
from support.qwen import edited, plant_spike

slow = pytest.mark.slow


def small_tensors(path):
    file = GGUFFile(path)
    return {name: file.read(each).tobytes() for name, each in file.tensors.items() if each.type in GRIDS}


def kept(path):
    return GGUFFile(path).fields.text("qtts.calibration.kept", None)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def calibrated(qwen_checkpoint, tmp_path_factory):
    return convert(qwen_checkpoint(), tmp_path_factory.mktemp("calibrated"), "q4_0")


@slow
def test_every_small_tensor_is_rounded_anew_and_inspect_says_so(calibrated, qwen_checkpoint, tmp_path, capsys):
    assert main(["convert", str(qwen_checkpoint()), str(tmp_path), "--quant", "q4_0", "--no-calibration"]) == 0
    plain, ours = small_tensors(tmp_path / calibrated.name), small_tensors(calibrated)
    assert plain.keys() == ours.keys() and not any(plain[name] == ours[name] for name in plain)
    assert contents(tmp_path).keys() == contents(calibrated.parent).keys()
    capsys.readouterr()
    assert main(["inspect", str(tmp_path)]) == 0 and "not calibrated" in capsys.readouterr().out
    assert main(["inspect", str(calibrated)]) == 0
    said = capsys.readouterr().out
    assert "calibrated on 384 frames" in said and "held out, q8_0" in said and said.count("predictor KL") == 3


@slow
def test_no_calibration_is_plain_rounding(qwen_checkpoint, qwen_model, tmp_path):
    path = convert(qwen_checkpoint(), tmp_path, "q4_0", calibration=False)
    assert path.read_bytes() == (qwen_model(quant="q4_0") / path.name).read_bytes()


@slow
def test_the_same_file_comes_twice(calibrated, qwen_checkpoint, tmp_path, caplog):
    caplog.set_level(logging.INFO, "qtts")
    assert convert(qwen_checkpoint(), tmp_path, "q4_0").read_bytes() == calibrated.read_bytes()
    assert "Held out, q8_0: talker KL" in caplog.text and "top-1" in caplog.text


@slow
@pytest.mark.parametrize("spiked", [False, True])
def test_verify_finds_it_closer_than_plain_rounding(spiked, qwen_checkpoint, tmp_path):
    source = edited(qwen_checkpoint(), tmp_path / "spiked", plant_spike) if spiked else qwen_checkpoint()
    exact, plain = (convert(source, tmp_path / quant, quant, calibration=False) for quant in ("f32", "q4_0"))
    ours = convert(source, tmp_path / "ours", "q4_0")
    assert kept(ours) == record.CALIBRATED
    found, before = (measure(path, exact)["kv_cache"]["f32"] for path in (ours, plain))
    assert found["talker_kl"] < 0.8 * before["talker_kl"] and found["predictor_kl"] < 0.8 * before["predictor_kl"]


@slow
def test_plain_rounding_is_kept_if_calibration_does_worse(qwen_checkpoint, qwen_model, tmp_path, monkeypatch):
    honest = Compensation.round
    monkeypatch.setattr(Compensation, "round", lambda self, values: honest(self, values * 1.2))
    path = convert(qwen_checkpoint(), tmp_path, "q4_0")
    assert kept(path) == record.NEAREST and "did no better" in record.facts(GGUFFile(path))["rounding"]
    assert small_tensors(path) == small_tensors(qwen_model(quant="q4_0") / path.name)


@slow
def test_the_statistics_hold_prompts_and_every_pass_of_the_predictor(qwen_checkpoint, tmp_path, monkeypatch):
    counts, honest = {}, statistics.Statistics.moments

    def noting(self, name):
        counts[name] = honest(self, name).count
        return honest(self, name)

    monkeypatch.setattr(statistics.Statistics, "moments", noting)
    frames = GGUFFile(convert(qwen_checkpoint(), tmp_path, "q5_0")).fields.integer("qtts.calibration.frames")
    assert counts["code_pred.blk.0.ffn_down.weight"] == 16 * counts["code_pred.lm_head.14.weight"] == 16 * frames
    assert counts["talker.blk.0.attn_q.weight"] > frames + 48 * 10


@slow
@pytest.mark.parametrize(
    ("family", "name", "quant"),
    [
        ("qwen", "0.6B-Base", "mixed"),
        ("qwen", "1.7B-VoiceDesign", "q5_0"),
        ("pocket", "english", "q4_0"),
        ("pocket", "english", "q6_k"),
        ("kyutai", "kyutai-1.6b", "q4_0"),
        ("kyutai", "kyutai-0.75b", "q5_0"),
    ],
)
def test_each_family_gains_and_speaks(family, name, quant, request, tmp_path):
    path = convert(request.getfixturevalue(f"{family}_checkpoint")(name), tmp_path, quant)
    assert kept(path) == record.CALIBRATED and not list(tmp_path.glob(".*"))
    with qtts.load(path) as tts:
        assert np.isfinite(tts.speak("Hello there.", max_frames=3, seed=1).samples).all()


@slow
def test_speech_that_ends_by_itself_is_followed_to_its_end(pocket_checkpoint, tmp_path):
    """This model ends as early as it may, with a last step that makes no frame."""
    source = pocket_checkpoint(default_eos_threshold=-100, model_recommended_frames_after_eos=0)
    path = convert(source, tmp_path, "q4_0")
    frames = GGUFFile(path).fields.integer("qtts.calibration.frames")
    assert 48 * 6 <= frames < 48 * 10  # a passage has 6, and a line of several is cut at 10


def script_of(folder):
    with loaded(folder, "f16") as model:
        return model.description, *write_script(model, reference_frames=12)


def test_the_script_covers_languages_presets_and_instructions(qwen_model):
    model, lines, held_out = script_of(qwen_model("1.7B-CustomVoice"))
    assert {line.speakers for line in lines} == {(name,) for name in model.presets}
    assert {line.options.get("language") for line in lines} == {*model.languages, None}
    assert {"instruct" in line.options for line in lines} == {True, False}
    assert not {line.text for line in lines} & {line.text for line in held_out}


@slow
def test_the_script_covers_clones_and_dialogue(qwen_model, kyutai_model):
    for lines in script_of(qwen_model("0.6B-Base"))[1:]:
        kinds = {tuple(speaker.tensors) for line in lines for speaker in line.speakers}
        assert kinds == {("embedding",), ("embedding", "codes")}
    assert {len(line.speakers) for line in script_of(kyutai_model())[1]} == {1, 2}


def test_a_small_disk_is_found_before_anything_is_written(qwen_checkpoint, qwen_model, tmp_path, monkeypatch):
    free = 2 * sum(map(len, contents(qwen_model(quant="q4_0")).values()))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=free))
    with pytest.raises(qtts.OutputError, match="no-calibration"):
        convert(qwen_checkpoint(), tmp_path, "q4_0")
    assert not list(tmp_path.iterdir())
    convert(qwen_checkpoint(), tmp_path, "q4_0", calibration=False)


@slow
def test_pulling_calibrates_once_and_an_interruption_loses_nothing(qwen_checkpoint, qtts_home, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    entry = catalogue.entries()["qwen3-0.6b"]
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with serving(monkeypatch) as hub:
        hub.publish(entry.repository, entry.revision, qwen_checkpoint())
        folder = install(entry.name, "q4_0", keep=True, calibration=False)
        before = contents(folder)
        with monkeypatch.context() as patch:
            patch.setattr(converting, "compare", interrupt)
            install(entry.name, keep=True)  # it stays as it was installed
            with pytest.raises(KeyboardInterrupt):
                install(entry.name, "q4_0", keep=True)
        assert contents(folder) == before and not list(folder.parent.glob(".*/*"))
        install(entry.name, "q4_0", keep=True)
        assert kept(next(folder.glob("*talker*.gguf"))) == record.CALIBRATED
        monkeypatch.setattr(converting, "compare", interrupt)
        install(entry.name, "q4_0", keep=True)
        install(entry.name, calibration=False)
        assert contents(folder) == before
