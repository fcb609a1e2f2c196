"""Options, batches, streaming and lossy settings, on generated weights."""

import math
import shutil
from statistics import NormalDist

import numpy as np
import pytest

import qtts
from qtts.models.convert import convert
from support.pocket_cases import ALWAYS, SENTENCES
from support.qwen import begin, decibels, finish
from support.recordings import hum

SHORT = {"raw": True, "seed": 1, "max_frames": 6}


@pytest.fixture(scope="module")
def tts(pocket_model):
    with qtts.load(pocket_model()) as model:
        yield model


@pytest.mark.parametrize("clamp", [0.3, 1.0, 100])
def test_clamped_noise_is_a_truncated_normal(tts, clamp):
    noise = np.sort(begin(tts, "Hi.", temperature=0.49, noise_clamp=clamp).noise(20000))
    cdf = NormalDist(0, 0.7).cdf
    expected = (np.array([cdf(each) for each in noise]) - cdf(-clamp)) / (cdf(clamp) - cdf(-clamp))
    assert np.abs(noise).max() < clamp
    assert np.abs(expected - np.linspace(0, 1, len(noise))).max() < 1.95 / math.sqrt(len(noise))  # Kolmogorov, 0.1%


def test_without_noise_the_seed_does_not_matter(tts):
    still = tts.speak("Hi.", **SHORT, temperature=0).samples
    for options in ({"temperature": 0}, {"noise_clamp": 0}, {"temperature": 0, "noise_clamp": 1}):
        assert decibels(tts.speak("Hi.", **SHORT | options | {"seed": 2}).samples, still) > 100
    assert decibels(tts.speak("Hi.", **SHORT).samples, still) < 20


def test_rows_of_a_batch_are_what_they_are_alone(tts):
    cloned = tts.clone(hum(1.5), sample_rate=24000)
    rows = [
        {"text": "One.", "seed": 1},
        {"text": "One.", "seed": 2, "voice": "jean", "flow_steps": 4, "frames_after_eos": 9},
        {"text": SENTENCES, "seed": 3, "voice": cloned, "flow_steps": 2, "noise_clamp": 0.5},
        {"text": "A fourth, with no noise.", "seed": 4, "temperature": 0},
    ]
    shared = {"raw": True, "eos_threshold": ALWAYS}
    for speech, row in zip(tts.speak_batch(rows, **shared), rows, strict=True):
        assert decibels(speech.samples, tts.speak(**row, **shared).samples) > 100
    together = finish(tts, [begin(tts, **row, **shared) for row in rows], 100)  # these surely share each step
    for latents, row in zip(together, rows, strict=True):
        np.testing.assert_array_equal(latents, finish(tts, [begin(tts, **row, **shared)], 100)[0])


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("loading", [{}, {"chunk_frames": 1, "threads": 1}, {"chunk_frames": 7}, {"chunk_frames": 0}])
def test_streaming_is_one_shot(tts, pocket_model, loading, raw):
    options = {"raw": raw, "seed": 3, "eos_threshold": ALWAYS, "frames_after_eos": 12}
    with qtts.load(pocket_model(), **loading) as other:
        chunks = [chunk.samples for chunk in other.stream(iter(SENTENCES), **options)]
    assert decibels(np.concatenate(chunks), tts.speak(SENTENCES, **options).samples) > 100


def test_a_segment_says_why_it_stopped(tts):
    def stop(**options):
        speech = tts.speak("Hi.", raw=True, **options)
        return speech.segments[0].finish, len(speech.samples) // 1920

    assert stop(eos_threshold=ALWAYS) == ("end", 11)
    assert stop(eos_threshold=ALWAYS, max_frames=11) == ("end", 11)
    assert stop(eos_threshold=ALWAYS, max_frames=4) == ("limit", 4)
    finish, cap = stop()
    assert finish == "limit" and stop(max_frames=cap + 5) == ("limit", cap + 5)


@pytest.mark.parametrize("variant", ["english", "english_7m_2026-10", "english_2m_2026-10"])
@pytest.mark.parametrize(("quant", "kv_cache", "least"), [("f32", "f16", 80), ("f32", "q8", 55), ("q8_0", "f16", 30)])
def test_lossy_settings_keep_the_first_latents_close(pocket_model, variant, quant, kv_cache, least):
    def latents(quant, kv_cache):
        with qtts.load(pocket_model(variant, quant), kv_cache=kv_cache) as tts:
            return finish(tts, [begin(tts, "Hello there.")], 8)[0][:, :-1]

    measured = decibels(latents(quant, kv_cache), latents("f32", "f32"))
    print(f"{variant} {quant} {kv_cache}: {measured:.1f} dB")
    assert least < measured < 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flow_steps": 0}, "flow_steps must be"),
        ({"noise_clamp": -1}, "noise_clamp must be"),
        ({"eos_threshold": math.nan}, "eos_threshold must be"),
        ({"frames_after_eos": 1.5}, "frames_after_eos must be"),
        ({"top_k": 5}, "no option 'top_k'.*noise_clamp"),
        ({"instruct": "Softly."}, "no option 'instruct'"),
    ],
)
def test_a_bad_option_is_named(tts, options, message):
    with pytest.raises(qtts.OptionError, match=message):
        tts.speak("Hi.", **options)


def test_a_model_that_names_its_language_refuses_another(pocket_checkpoint, tmp_path):
    config = shutil.copy(pocket_checkpoint(), tmp_path / "english.yaml")
    with qtts.load(convert(config, tmp_path / "model", "f32")) as tts:
        assert len(tts.speak("Hi.", language="en", **SHORT).samples)
        with pytest.raises(qtts.OptionError, match=r"(?i)english"):
            tts.speak("Hi.", language="french")


def test_what_a_model_cannot_honour_is_refused(pocket_model):
    with qtts.load(pocket_model("english_7m_2026-10")) as tts, pytest.raises(qtts.OptionError, match="takes one step"):
        tts.speak("Hi.", flow_steps=2)
    with pytest.raises(qtts.OptionError, match="vocoder_context does not apply"):
        qtts.load(pocket_model(), vocoder_context=4)
