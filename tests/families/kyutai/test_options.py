"""Streamed text, batches, weight types and refusals, on generated weights."""

import functools
import threading
import time

import numpy as np
import pytest

import qtts
from qtts.families.kyutai import synthesizer
from qtts.families.kyutai.model import Depformer, embedder
from support.kyutai import LARGE, SMALL
from support.kyutai_cases import SEED
from support.qwen import decibels
from support.recordings import hum

TEXT = "So it is: a night train (the last) left at ten.\n\nWho knew? [pause:0.3] Not I."
SHORT = "So it is a train"


@pytest.fixture(scope="module")
def loaded(kyutai_model):
    return functools.cache(lambda name=LARGE, quant="f32": qtts.load(kyutai_model(name, quant, seed=SEED)))


def codes(speech):
    return [segment.codes.tolist() for segment in speech.segments]


def assert_same(speech, expected):
    assert codes(speech) == codes(expected)
    assert [each.words for each in speech.segments] == [each.words for each in expected.segments]
    assert decibels(speech.samples, expected.samples) > 90


@pytest.mark.parametrize(("name", "voice"), [(LARGE, "alba"), (LARGE, ["alba", "marius"]), (SMALL, "marius")])
@pytest.mark.parametrize(("size", "longest_wait"), [(1, 0), (3, 0.01), (11, 0.06)])
@pytest.mark.slow
def test_the_timing_of_the_pieces_changes_nothing(loaded, name, voice, size, longest_wait):
    def pieces():
        random = np.random.default_rng(size)
        for start in range(0, len(TEXT), size):
            time.sleep(random.random() * longest_wait)
            yield TEXT[start : start + size]

    assert_same(*(loaded(name).speak(text, voice=voice, seed=3) for text in (pieces(), TEXT)))


@pytest.mark.parametrize("name", [LARGE, SMALL])
def test_speech_starts_before_the_sentence_ends(loaded, name):
    heard, was_in_time = threading.Event(), []

    def pieces():
        yield "the night train left the station and nobody on board had a ticket for "
        was_in_time.append(heard.wait(20))
        yield "it."

    words = []
    for chunk in loaded(name).stream(pieces(), seed=0):
        words += [word.text for word in chunk.words]
        if len(chunk.samples):
            heard.set()
    assert was_in_time == [True] and len(words) == 15 and words[-1] == "it."


MIXED = {
    LARGE: [
        {},
        {"voice": "marius"},
        {"cfg_alpha": 3.5},
        {"codebooks": 8},
        {"codebooks": 1},
        {"voice": ["alba", "marius"]},
        {"padding_bonus": 20},
        {"temperature": 2},
        {"top_k": 2},
        {"top_p": 0.3},
    ],
    SMALL: [{}, {"voice": "marius"}, {"cfg_alpha": 1}, {"cfg_alpha": 3}, {"cfg_alpha": 0}, {"temperature": 0}],
}


@pytest.mark.parametrize("quant", ["f32", "q8_0"])
@pytest.mark.parametrize("name", MIXED)
@pytest.mark.slow
def test_a_mixed_batch_equals_its_rows_alone_and_each_option_counts(loaded, name, quant):
    tts, items = loaded(name, quant), [{"text": SHORT, "seed": 1} | options for options in MIXED[name]]
    together = tts.speak_batch(items)
    for item, speech in zip(items, together, strict=True):
        assert_same(speech, tts.speak(**item))
    assert len({str(codes(speech)) for speech in together}) == len(items)


def test_max_frames_cuts_the_speech_short(loaded):
    whole, cut = (loaded().speak(SHORT, seed=1, max_frames=most).segments[0] for most in (None, 5))
    assert (whole.finish, cut.finish) == ("end", "limit")
    np.testing.assert_array_equal(cut.codes, whole.codes[:5])


def forced_logits(tts, tokens):
    """The depformer's logits for steps that are given these tokens, whatever it would choose."""
    model, steps = tts._runtime.synthesizer, len(tokens)
    voice, runner = model.preset("alba"), model.model.backbone
    inputs = embedder(model.weights, model.team)(tokens)
    depformer = Depformer(model.weights, model.config, model.team, steps, model.description.codebooks, 1)
    depformer.hidden[:] = runner.run(inputs, [runner.new_cache()] * steps, [voice.memory] * steps * bool(voice.memory))
    depformer.text[:], depformer.given[:] = tokens[:, :2], tokens[:, 2:]
    model.team.run(depformer.program, steps)
    return np.stack(depformer.logits, axis=1)


@pytest.mark.parametrize(("name", "books"), [(LARGE, 32), (SMALL, 16)])
def test_q8_0_stays_close_to_f32(loaded, name, books):
    """Rounding to int8 costs about 0.5% each time, and the way to the logits rounds some forty times."""
    tokens = np.random.default_rng(0).integers(0, 64, (24, 2 + books), np.int32)
    exact, rounded = (forced_logits(loaded(name, quant), tokens) for quant in ("f32", "q8_0"))
    print(f"{name}: {(error := np.linalg.norm(rounded - exact) / np.linalg.norm(exact)):.4f}")
    assert 1e-4 < error < 0.03


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        (SMALL, {"codebooks": 8}, qtts.OptionError, "all its codebooks only.*kyutai-1.6b"),
        (LARGE, {"codebooks": 33}, qtts.OptionError, "has 32 codebooks, not 33"),
        (LARGE, {"codebooks": 0}, qtts.OptionError, "codebooks"),
        (LARGE, {"cfg_alpha": 2.2}, qtts.OptionError, r"cfg_alpha.*1\.0, 1\.5, .*4\.0"),
        (SMALL, {"cfg_alpha": float("nan")}, qtts.OptionError, "cfg_alpha"),
        (SMALL, {"language": "french"}, qtts.OptionError, "english"),
        (LARGE, {"voice": ["alba", "marius", "alba"]}, qtts.VoiceError, "3 voices.*one or two"),
        (SMALL, {"voice": ["alba", "marius"]}, qtts.VoiceError, "2 voices.*kyutai-1.6b"),
        (LARGE, {"voice": "nobody"}, qtts.VoiceError, "alba, marius"),
    ],
)
def test_a_bad_option_names_cause_and_remedy(loaded, name, options, error, message):
    with pytest.raises(error, match=message):
        loaded(name).speak(SHORT, **options)


def test_the_model_without_a_voice_encoder_says_so(loaded, kyutai_checkpoint):
    with pytest.raises(qtts.VoiceError, match=r"encoder is not published.*kyutai-0\.75b"):
        loaded().speak(SHORT, voice=kyutai_checkpoint(SMALL, seed=SEED) / "voices" / "alba.wav")
    assert not loaded().can_clone and loaded(SMALL).can_clone


def test_a_voice_of_the_other_model_is_refused(loaded, kyutai_checkpoint):
    embedding, cloned = (
        next((kyutai_checkpoint(seed=SEED) / "voices").iterdir()),
        loaded(SMALL).clone(hum(4, 24000), sample_rate=24000),
    )
    for name, voice in ((SMALL, embedding), (LARGE, cloned)):
        with pytest.raises(qtts.VoiceError, match="This voice fits Kyutai TTS"):
            loaded(name).speak(SHORT, voice=voice)


def test_max_speakers_sets_the_room_for_voices(kyutai_model, monkeypatch):
    rows, real = [], synthesizer.cross_attention_cache
    monkeypatch.setattr(synthesizer, "cross_attention_cache", lambda *args: rows.append(len(args[-1])) or real(*args))
    with qtts.load(kyutai_model(tts_config={"max_speakers": 1})) as model:
        model.speak("So", voice="alba", max_frames=2, raw=True)
        with pytest.raises(qtts.VoiceError, match="2 voices"):
            model.speak("So", voice=["alba", "marius"])
    assert set(rows) == {125}  # one embedding's, where the published model has five times that
