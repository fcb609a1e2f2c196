"""The list of voices that can speak, against what the loaded models take."""

import pytest

import qtts
from qtts.models import catalogue, installed
from qtts.models.install import install_as
from qtts.models.usable import UsableVoice, usable_voices
from qtts.voices import store
from support.memos import talk, write_encoded
from support.piper import write_voice


def test_piper_voices_are_listed_and_an_unusable_model_is_passed_over(command, hub, tmp_path):
    pytest.importorskip("piper")
    assert "No installed model" in command("voice", "list").out
    install_as(str(write_voice(tmp_path, "en_US-ann-low")), "one")
    install_as(str(write_voice(tmp_path, "en_GB-pair-low", ["bo", "cy"])), "two")
    install_as("one", "broken")
    (catalogue.folder_for("broken") / installed.RECORD).write_text("[]")
    pairs = [("ann", "one"), ("bo", "two"), ("cy", "two")]
    assert usable_voices() == [UsableVoice(name, model, ("english",), False) for name, model in pairs]
    done = command("voice", "list")
    assert [line.split() for line in done.out.splitlines()[1:4]] == [[n, "preset", m, "english"] for n, m in pairs]
    assert "No voice is stored" not in done.out and "Passing over broken" in done.err and hub.requests == 0


def test_a_stored_voice_is_listed_with_the_models_that_take_it(command, qwen_model, pocket_model, tmp_path):
    models = {"base": qwen_model("0.6B-Base"), "custom": qwen_model(), "small": pocket_model()}
    for name, folder in models.items():
        install_as(str(folder), name)
    memo = write_encoded(tmp_path, "16.wav", talk(0.3, 1.2, 0.3))
    for name in "Take 1.5", "ryan", "Alba":
        command("voice", "add", name, memo)
    for name in "base", "small":
        assert command("voice", "add", f"for-{name}", memo, "-m", name, "--no-keep-recording").status == 0
    store.add("misfit", qtts.Voice([1.0] * 3))
    (store.folder() / "bad.voice").write_bytes(b"junk")
    assert {(each.name, each.model) for each in usable_voices() if each.is_stored} == {
        *((name, model) for name in ("Take 1.5", "ryan", "Alba") for model in ("base", "small")),
        ("for-base", "base"),
        ("for-small", "small"),
    }
    presets = {(each.name, each.model) for each in usable_voices() if not each.is_stored}
    assert ("ryan", "custom") in presets and ("alba", "small") not in presets
    assert command("voice", "list").err.count("bad.voice") == 1
