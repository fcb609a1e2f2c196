"""Agreement with the official package on generated weights: as recorded, and live in the slow tests."""

import functools

import numpy as np
import pytest

import qtts
from qtts.tools.generated import convert_checkpoint
from qtts.tools.generated.kyutai import write_checkpoint
from support.kyutai import LARGE, SMALL, tiny
from support.kyutai_cases import CASES, NARROW, RECORDED, SAMPLE_STEP, Case, official_results
from support.outside import oracle_python, run_oracle
from support.qwen import decibels

LEAST_DECIBELS = 70


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(RECORDED))


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.slow)])
def official(request, recorded, kyutai_checkpoint, tmp_path_factory):
    """The results, and the step between the samples that they hold."""
    if request.param == "recorded":
        return recorded, SAMPLE_STEP
    return official_results(kyutai_checkpoint, tmp_path_factory.mktemp("oracle")), 1


def speak(tts, case, voices):
    return tts.speak(case.text, voice=voices, raw=True, temperature=0, **case.options)


@pytest.fixture(scope="module")
def spoken(kyutai_checkpoint, kyutai_model, tmp_path_factory):
    loaded = functools.lru_cache(1)(lambda folder: qtts.load(folder, kv_cache="f32"))  # neighbours share a model

    def speech(case, **mistake):
        changes = case.build | mistake
        voices = case.voices(kyutai_checkpoint(case.model, **changes), tmp_path_factory.mktemp("voice"))
        return speak(loaded(kyutai_model(case.model, **changes)), case, voices)

    return speech


def check(speech, name, results, step):
    (segment,) = speech.segments
    np.testing.assert_array_equal(segment.codes, results[f"{name}/codes"])
    assert [word.text for word in segment.words] == list(results[f"{name}/words"])
    assert [word.start for word in segment.words] == pytest.approx(results[f"{name}/starts"], abs=1e-9)
    assert not any(word.estimated for word in segment.words)
    print(f"{name}: {(measured := decibels(speech.samples[::step], results[f'{name}/samples'])):.1f} dB")
    assert measured > LEAST_DECIBELS


@pytest.mark.parametrize("name", CASES)
def test_tokens_word_times_and_samples_are_the_official_ones(name, official, spoken):
    check(spoken(CASES[name]), name, *official)


@pytest.mark.slow
def test_the_published_mimi_is_the_official_one(tmp_path):
    """With no config of the codec in the checkpoint, each side goes by its own. The text head is full-size too."""
    oracle_python()
    case, checkpoint = Case(SMALL, text="It is so"), tmp_path / "checkpoint"
    write_checkpoint(checkpoint, tiny(SMALL, card=2048, text_card=8000, text_card_out=None)[0])
    results = run_oracle("kyutai", {"published": case.for_oracle(checkpoint, tmp_path)}, tmp_path)
    convert_checkpoint("kyutai", checkpoint, tmp_path / "model", "f32")
    with qtts.load(tmp_path / "model", kv_cache="f32") as tts:
        check(speak(tts, case, case.voices(checkpoint, tmp_path)), "published", results, 1)


@pytest.mark.parametrize("model", [LARGE, SMALL])
def test_the_text_head_really_chooses_when_words_start(model, recorded):
    asked, put_off, _ = sum(recorded[f"{name}/choices"] for name, case in CASES.items() if case.model == model)
    assert asked >= 5 and put_off >= 5


def test_the_cases_exercise_what_they_are_named_for(recorded):
    assert len(recorded["long/codes"]) > tiny()[0]["context"] == 500
    assert recorded["long/choices"].all()  # a word is also forced on the model
    assert list(recorded["marked/words"]) == ["It's", "at", "3", "15", "so", "on"]
    assert recorded["slower/starts"][7] > recorded["long/starts"][7]
    assert [recorded[f"{name}/codes"].shape[1] for name in ("plain", "dialogue", "guided")] == [32, 8, 16]
    assert (recorded["guided/codes"][:10] != recorded["unguided/codes"][:10]).mean() > 0.5
    assert all(recorded[f"{name}/samples"].std() > 0.01 for name in CASES)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("split-narrow", {"context": NARROW["context"] + 1}),
        ("plain", {"fuser": {"cross_attention_pos_emb_scale": 1.05}}),
    ],
)
def test_a_small_mistake_in_the_backbone_would_be_noticed(name, mistake, recorded, spoken):
    assert not np.array_equal(spoken(CASES[name], **mistake).segments[0].codes, recorded[f"{name}/codes"])


def test_a_small_mistake_in_mimi_would_be_noticed(recorded, spoken):
    speech = spoken(CASES["long"], mimi={"transformer": {"context": 251}})
    assert 10 < decibels(speech.samples[::SAMPLE_STEP], recorded["long/samples"]) < LEAST_DECIBELS
