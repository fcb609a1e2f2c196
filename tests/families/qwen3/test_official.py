"""Agreement with the official package on generated weights: as recorded, and live in the slow tests."""

import itertools

import numpy as np
import pytest

import qtts
from qtts.models.convert import convert
from support.outside import real_configs
from support.qwen import begin, decibels, edited, finish
from support.qwen_cases import CLONED, DRAW_SEED, GREEDY, RECORDED, SAMPLE_STEP, SAMPLED, SMALL, TEXTS, official_results
from support.recordings import hum

LEAST_DECIBELS = 70


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(RECORDED))


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.slow)])
def official(request, recorded, qwen_checkpoint, tmp_path_factory):
    """The results, and the step between the samples that they hold."""
    if request.param == "recorded":
        return recorded, SAMPLE_STEP
    try:
        vocabulary = real_configs() / "qwen-tokenizer"
    except pytest.skip.Exception:
        vocabulary = None
    return official_results(qwen_checkpoint, tmp_path_factory.mktemp("oracle"), vocabulary), 1


def speak(model, case):
    with qtts.load(model, kv_cache="f32") as tts:
        return tts.speak(case.text, raw=True, temperature=0, max_frames=case.frames, **case.options)


@pytest.mark.parametrize("name", GREEDY)
def test_greedy_codes_and_samples_are_the_official_ones(name, official, qwen_model):
    case, (results, step) = GREEDY[name], official
    speech = speak(qwen_model(case.variant, **case.checkpoint), case)
    np.testing.assert_array_equal(speech.segments[0].codes, results[f"{name}/codes"])
    assert decibels(speech.samples[::step], results[f"{name}/samples"]) > LEAST_DECIBELS


@pytest.mark.parametrize("name", CLONED)
def test_cloning_is_the_official_one(name, official, qwen_model):
    case, (results, step) = CLONED[name], official
    with qtts.load(qwen_model(case.variant), kv_cache="f32") as tts:
        voice = tts.clone(hum(*case.recording), case.transcript, sample_rate=case.recording[1], raw=True)
        speech = tts.speak(case.text, voice=voice, raw=True, temperature=0, max_frames=case.frames, **case.options)
        tokens = len(tts._runtime.synthesizer.tokenizer.encode(case.text))
    assert decibels(voice.embedding, results[f"{name}/embedding"]) > 80
    codes = speech.segments[0].codes
    if case.transcript:
        np.testing.assert_array_equal(voice.codes, results[f"{name}/reference"])
        assert len(np.unique(voice.codes[:, 0])) > 3 and (tokens > len(voice.codes)) == name.endswith("longer")
        codes = np.concatenate([voice.codes, codes])
    np.testing.assert_array_equal(codes, results[f"{name}/codes"])
    assert decibels(speech.samples[::step], results[f"{name}/samples"]) > LEAST_DECIBELS


@pytest.mark.parametrize("name", SAMPLED)
def test_the_same_random_numbers_draw_the_official_codes(name, official, qwen_model):
    case = SAMPLED[name]
    with qtts.load(qwen_model(case.variant), kv_cache="f32") as tts:
        [codes] = finish(tts, [begin(tts, case.text, DRAW_SEED, **case.options)], case.frames)
    np.testing.assert_array_equal(codes, official[0][f"{name}/codes"])


@pytest.mark.parametrize("vocabulary", ["generated", "real"])
def test_token_ids_are_the_official_ones(vocabulary, official, qwen_model):
    options = {"vocabulary": real_configs() / "qwen-tokenizer"} if vocabulary == "real" else {}
    with qtts.load(qwen_model(SMALL, **options)) as tts:
        for index, text in enumerate(TEXTS):
            assert (
                tts._runtime.synthesizer.tokenizer.encode(text) == official[0][f"{vocabulary}-ids/{index}"].tolist()
            ), text


def test_the_cases_exercise_what_they_are_named_for(recorded):
    codes = {name: recorded[f"{name}/codes"] for name in GREEDY}
    for one, other in itertools.combinations(set(codes) - {"ends-by-itself"}, 2):
        frames = min(len(codes[one]), len(codes[other]))
        assert not np.array_equal(codes[one][:frames], codes[other][:frames]), (one, other)
    assert 2 <= len(codes["ends-by-itself"]) < GREEDY["ends-by-itself"].frames
    assert len(codes["small-preset"]) > 72
    samples = recorded["small-preset/samples"]
    assert samples.std() > 0.05 and np.mean(np.abs(samples) == 1) < 0.001


def test_a_wrong_rotation_in_the_talker_would_be_noticed(recorded, qwen_checkpoint, tmp_path):
    def edit(config):
        config["talker_config"]["rope_theta"] *= 1.1

    model = convert(edited(qwen_checkpoint(), tmp_path / "wrong", edit, "config.json"), tmp_path / "model", "f32")
    codes = speak(model, GREEDY["small-preset"]).segments[0].codes
    assert not np.array_equal(codes, recorded["small-preset/codes"])


def test_a_vocoder_window_that_is_one_frame_off_would_be_noticed(recorded, qwen_checkpoint, tmp_path):
    def edit(config):
        config["decoder_config"]["sliding_window"] += 1

    checkpoint = edited(qwen_checkpoint(), tmp_path / "wrong", edit, "speech_tokenizer/config.json")
    speech = speak(convert(checkpoint, tmp_path / "model", "f32"), GREEDY["small-preset"])
    np.testing.assert_array_equal(speech.segments[0].codes, recorded["small-preset/codes"])
    assert decibels(speech.samples[::SAMPLE_STEP], recorded["small-preset/samples"]) < LEAST_DECIBELS
