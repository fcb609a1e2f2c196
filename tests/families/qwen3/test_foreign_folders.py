"""The qts engine's model folders."""

import json
import shutil

import numpy as np
import pytest

import qtts
from qtts.families import find_model
from qtts.families.qwen3.compat.qts_folder import open_talker
from qtts.families.qwen3.files import describe
from support.foreign import read_json, write_qts_ggufs
from support.qwen import cosines, decibels, forced_logits

TEXT = "The quick brown fox jumps over the lazy dog."
CODES = np.random.default_rng(0).integers(0, 2048, (6, 16), np.int32)
VOCODER, SPLIT = "qwen3-tts-vocoder.onnx", "qwen3-tts-1.7b-customvoice"


@pytest.fixture
def folder(qwen_checkpoint, vocoder_file, tmp_path):
    def make(variant="0.6B-CustomVoice", name="qwen3-tts-0.6b", **options):
        shutil.copy(vocoder_file, tmp_path)
        return write_qts_ggufs(qwen_checkpoint(variant), tmp_path, name, **options)

    return make


def logits(model):
    with qtts.load(model, kv_cache="f32") as tts:
        return forced_logits(tts, TEXT, CODES)


@pytest.mark.parametrize(
    ("variant", "options", "cosine"),
    [
        ("0.6B-CustomVoice", {}, 0.99999),
        ("0.6B-CustomVoice", {"name": "qwen3-tts-0.6b-customvoice", "config_json": False, "quant": "q8_0"}, 0.995),
        ("1.7B-Base", {"config_json": False}, 0.99999),
        ("1.7B-VoiceDesign", {"mode_keys": True, "config_json": False}, 0.99999),
        ("1.7B-CustomVoice", {"name": SPLIT, "split": True}, 0.99999),
    ],
)
def test_a_folder_is_the_model_that_we_convert(variant, options, cosine, folder, qwen_model):
    theirs, ours = folder(variant, **options), qwen_model(variant)
    assert describe(find_model(theirs)[1]) == describe(find_model(ours)[1])
    assert describe(find_model(theirs)[1])["clones"] is variant.endswith("Base")
    assert all(cosines(*stage).min() > cosine for stage in zip(logits(theirs), logits(ours), strict=True))


def test_it_speaks_and_a_codec_makes_it_exact(folder, qwen_model):
    theirs, spoken = folder(), []
    for options in ({"vocoder_context": 64}, {"vocoder_context": 2}, {"codec": qwen_model()}):
        with qtts.load(theirs, chunk_frames=4, **options) as tts:
            spoken.append(tts.speak(TEXT, raw=True, seed=1, max_frames=14).samples)
    assert len(spoken[0]) == 14 * 1920
    assert decibels(spoken[1], spoken[2]) < 60 < decibels(spoken[0], spoken[2])


def test_edits_of_the_config_and_of_a_part_take_effect(folder, qwen_checkpoint, tmp_path):
    theirs = folder("1.7B-CustomVoice", SPLIT, split=True)
    before, config = logits(theirs), read_json(theirs / "config.json")
    other = write_qts_ggufs(qwen_checkpoint("1.7B-CustomVoice", seed=1), tmp_path / "other", SPLIT, split=True)
    shutil.move(other / f"{SPLIT}-code-predictor-f16.gguf", theirs / f"{SPLIT}-code-predictor-f16.gguf")
    after = logits(theirs)
    shutil.copytree(theirs, tmp_path / "other" / "uncached", ignore=shutil.ignore_patterns("other"))
    np.testing.assert_array_equal(after[1], logits(tmp_path / "other" / "uncached")[1])
    assert not np.allclose(before[1], after[1])
    config["talker_config"]["spk_id"] = {"Mine": 3000}
    (theirs / "config.json").write_text(json.dumps(config))
    with qtts.load(theirs) as tts:
        assert tts.voices == ["mine"]


def test_a_config_of_transformers_5_is_read_and_another_design_is_refused(folder):
    theirs = folder()
    path, config = find_model(theirs)[1], read_json(theirs / "config.json")
    predictor = config["talker_config"]["code_predictor_config"]
    predictor["rope_parameters"] = {"rope_theta": predictor.pop("rope_theta") / 2}
    (theirs / "config.json").write_text(json.dumps(config))
    assert open_talker(path).fields.number("qwen3-tts.code_pred.rope.freq_base") == 500_000
    predictor["hidden_act"] = "relu"
    (theirs / "config.json").write_text(json.dumps(config))
    with pytest.raises(qtts.ModelError, match=r"code_predictor_config\.hidden_act"):
        qtts.load(theirs)


def test_what_is_missing_or_doubled_is_named(folder):
    theirs = folder("1.7B-CustomVoice", SPLIT, split=True)
    with pytest.raises(qtts.ModelError, match=r"one part of a split model.*-talker-"):
        qtts.load(theirs / f"{SPLIT}-tokenizer.gguf")
    for name in (VOCODER, f"{SPLIT}-tokenizer.gguf", f"{SPLIT}-code-predictor-f16.gguf"):
        (theirs / name).unlink()
        with pytest.raises(qtts.ModelError, match=name):
            qtts.load(theirs)
    folder("1.7B-CustomVoice", SPLIT, split=True, quant="q8_0")
    with pytest.raises(qtts.ModelError, match=f"several models: {SPLIT}-talker-f16.gguf, {SPLIT}-talker-q8_0.gguf\\."):
        qtts.load(theirs)
