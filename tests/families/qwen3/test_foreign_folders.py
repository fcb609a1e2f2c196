"""The qts engine's model folders, and their vocoder that keeps no state."""

import json
import shutil

import numpy as np
import onnx
import pytest

import qtts
from qtts.families import find_model
from qtts.families.qwen3.compat.qts_folder import open_talker
from qtts.families.qwen3.compat.stateless_vocoder import FADE_SAMPLES, StatelessVocoder
from qtts.families.qwen3.files import describe, open_codec
from qtts.families.qwen3.vocoder import Vocoder
from qtts.options import LoadOptions
from support.foreign import qts_vocoder, read_json, write_qts_ggufs
from support.qwen import cosines, decibels, forced_logits

TEXT = "The quick brown fox jumps over the lazy dog."
CODES = np.random.default_rng(0).integers(0, 2048, (48, 16), np.int32)
VOCODER, SPLIT = "qwen3-tts-vocoder.onnx", "qwen3-tts-1.7b-customvoice"


@pytest.fixture(scope="module")
def vocoder_file(qwen_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("vocoder") / VOCODER
    onnx.save(qts_vocoder(qwen_model()), path)
    return path


@pytest.fixture(scope="module")
def exact(qwen_model):
    path = find_model(qwen_model())[1]
    return Vocoder(open_codec(path, None), LoadOptions.parse({})).decoder().decode(CODES)


@pytest.fixture
def folder(qwen_checkpoint, vocoder_file, tmp_path):
    def make(variant="0.6B-CustomVoice", name="qwen3-tts-0.6b", **options):
        shutil.copy(vocoder_file, tmp_path)
        return write_qts_ggufs(qwen_checkpoint(variant), tmp_path, name, **options)

    return make


def stateless(path, context):
    return StatelessVocoder(path, 16, LoadOptions.parse({"vocoder_context": context}))


def in_chunks(decoder, codes=CODES, size=8):
    return np.concatenate([decoder.decode(codes[start : start + size]) for start in range(0, len(codes), size)])


def logits(model):
    with qtts.load(model, kv_cache="f32") as tts:
        return forced_logits(tts, TEXT, CODES[:6])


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


def test_more_context_comes_closer_to_the_exact_vocoder(vocoder_file, exact):
    ratios = [decibels(in_chunks(stateless(vocoder_file, context).decoder()), exact) for context in (1, 3, 10, 48)]
    assert ratios == sorted(ratios) and ratios[0] < 40 and ratios[-1] > 90


def test_a_seam_continues_the_chunk_before_it(vocoder_file, exact):
    vocoder, seam = stateless(vocoder_file, 1), 8 * 1920
    faded = in_chunks(vocoder.decoder(), CODES[:16])[seam:]
    cold = vocoder.decoder().decode(CODES[7:16])
    step = exact[seam - 1] - cold[1919]
    assert abs(step) > 1e-4 and faded[0] - cold[1920] == pytest.approx(step, abs=1e-5)
    np.testing.assert_array_equal(faded[FADE_SAMPLES:], cold[1920 + FADE_SAMPLES :])


def test_priming_is_left_context_and_can_be_shared(vocoder_file, exact):
    vocoder = stateless(vocoder_file, 48)
    primed = vocoder.prime(CODES[:20])
    for _ in range(2):
        assert decibels(in_chunks(vocoder.decoder(primed), CODES[20:]), exact[20 * 1920 :]) > 90


def test_the_trim_fault_costs_only_the_first_samples(qwen_model, exact, tmp_path):
    onnx.save(qts_vocoder(qwen_model(), 555), tmp_path / VOCODER)
    samples = in_chunks(stateless(tmp_path / VOCODER, 48).decoder())
    assert not samples[:555].any() and decibels(samples[555:], exact[555:]) > 90
    onnx.save(qts_vocoder(qwen_model(), 7), tmp_path / VOCODER)
    with pytest.raises(qtts.ModelError, match="1920 samples a frame"):
        stateless(tmp_path / VOCODER, 48)


@pytest.mark.parametrize("place", ["inside", "parent", "absolute"])
def test_the_graph_reads_only_its_own_folder(place, vocoder_file, tmp_path):
    path = tmp_path / "model" / VOCODER
    path.parent.mkdir()
    onnx.save(onnx.load(vocoder_file), path, save_as_external_data=True, location="weights")
    shutil.copy(path.with_name("weights"), tmp_path)
    graph = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"inside": "weights", "parent": "../weights", "absolute": str(tmp_path / "weights")}[place]
    path.write_bytes(graph.SerializeToString())
    if place == "inside":
        assert len(stateless(path, 1).decoder().decode(CODES[:1])) == 1920
    else:
        with pytest.raises(qtts.ModelError, match="cannot load"):
            stateless(path, 1)
