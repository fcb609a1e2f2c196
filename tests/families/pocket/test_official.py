"""Agreement with the official package on generated weights: as recorded, and live in the slow tests."""

import functools
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.families.pocket.chunks import Chunker
from qtts.families.pocket.config import TextHabits
from qtts.families.pocket.variants import variant_config
from qtts.files.fields import Fields
from qtts.models.convert import convert
from qtts.text.tokenizer import open_tokenizer
from qtts.tools.generated.pocket import write_checkpoint
from support.outside import oracle_python, run_oracle
from support.pocket import merged
from support.pocket_cases import CASES, RECORDED, SAMPLE_STEP, SEED, official_results, three_ways
from support.pocket_texts import CHUNKED, HABITS, TEXTS, TOKENIZERS, checksum
from support.qwen import decibels

LEAST_DECIBELS = 70


@pytest.fixture(scope="module")
def recorded():
    return dict(np.load(RECORDED))


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.slow)])
def official(request, recorded, pocket_checkpoint, tmp_path_factory):
    """The results, and the step between the samples that they hold."""
    if request.param == "recorded":
        return recorded, SAMPLE_STEP
    return official_results(pocket_checkpoint, tmp_path_factory.mktemp("oracle")), 1


@pytest.fixture(scope="module")
def loaded():
    """Neighbouring cases share a model."""
    return functools.lru_cache(1)(lambda folder: qtts.load(folder, kv_cache="f32"))


def speak(tts, case, voice):
    return tts.speak(case.text, voice=voice, raw=True, seed=SEED, **case.options).samples


@pytest.mark.parametrize("name", CASES)
def test_samples_are_the_official_ones(name, official, loaded, pocket_checkpoint, pocket_model, tmp_path):
    case, (results, step) = CASES[name], official
    voice = case.voice(pocket_checkpoint(case.variant, **case.changes), tmp_path)
    samples = speak(loaded(pocket_model(case.variant, **case.changes)), case, voice)
    assert len(samples) == 1920 * results[f"{name}/frames"]
    print(f"{name}: {(measured := decibels(samples[::step], results[f'{name}/samples'])):.1f} dB")
    assert measured > LEAST_DECIBELS


@pytest.mark.slow
def test_samples_are_the_official_ones_at_full_size(tmp_path):
    oracle_python()
    cases, configs = {}, {}
    for variant in ("english", "english_7m_2026-10", "english_2m_2026-10"):
        cases |= three_ways(variant, variant, {}, {})
        configs[variant] = write_checkpoint(tmp_path / variant, variant_config(variant))
    asked = {name: case.for_oracle(configs[case.variant], tmp_path / name) for name, case in cases.items()}
    results = run_oracle("pocket", asked, tmp_path)
    for variant, config in configs.items():
        with qtts.load(convert(config, config.parent / "model", "f32"), kv_cache="f32") as tts:
            for name in (name for name in cases if cases[name].variant == variant):
                measured = decibels(speak(tts, cases[name], asked[name]["voice"]), results[f"{name}/samples"])
                print(f"{name}: {measured:.1f} dB")
                assert measured > LEAST_DECIBELS


def test_a_voice_that_the_package_exported_speaks_the_same(official, loaded, pocket_model):
    case, (results, step) = CASES["their-export"], official
    samples = speak(loaded(pocket_model(case.variant)), case, results["their-export/voice"].tobytes())
    assert decibels(samples[::step], results["their-export/samples"]) > LEAST_DECIBELS


def test_the_cases_exercise_what_they_are_named_for(recorded):
    frames = {name: int(recorded[f"{name}/frames"]) for name in CASES}
    ends = ("few-words", "more-words", "none-after", "seven-after", "recommended-after", "chunks")
    assert [frames[name] for name in ends] == [11, 9, 6, 13, 8, 9 + 9 + 11]
    assert 9 < frames["ends-by-itself"] < 60 and frames["cap"] == frames["cap-after-end"] > 25
    assert all(recorded[f"{name}/samples"].std() > 0.01 for name in CASES)


@pytest.mark.parametrize(
    ("name", "mistake"),
    [
        ("three-steps-noise", {"flow_lm": {"transformer": {"max_period": 10500}}}),
        ("three-steps-noise", {"mimi": {"transformer": {"context": 251}}}),
        ("three-steps-noise", {"default_temperature": 0.301}),
        ("2m-recording", {"mimi": {"transformer": {"context": 200}}}),  # the encoder's alone
        ("2m-noise", {"mimi": {"decoder_transformer": {"context": 51}}}),
    ],
)
def test_a_small_mistake_would_be_noticed(name, mistake, recorded, loaded, pocket_checkpoint, pocket_model, tmp_path):
    case = CASES[name]
    voice = case.voice(pocket_checkpoint(case.variant, **mistake), tmp_path)
    samples = speak(loaded(pocket_model(case.variant, **mistake)), case, voice)
    assert 10 < decibels(samples[::SAMPLE_STEP], recorded[f"{name}/samples"]) < LEAST_DECIBELS


@functools.cache
def tokenizer(name):
    return open_tokenizer(TOKENIZERS[name](), Path(name))


@pytest.mark.parametrize("name", TOKENIZERS)
def test_tokens_and_their_texts_are_the_official_ones(name, official):
    ours, results = tokenizer(name), official[0]
    for text, encoded, decoded in zip(TEXTS, results[f"{name}/ids"], results[f"{name}/texts"], strict=True):
        assert checksum(ids := ours.encode(text)) == encoded, text
        assert checksum([ours.decode(part) for part in (ids, ids[:3], ids[3:])]) == decoded, text


@pytest.mark.parametrize(("name", "kind"), CHUNKED)
def test_chunks_are_the_official_ones(name, kind, official):
    _, variant, ours, both = HABITS[name]
    habits = TextHabits.read(Fields(merged(variant_config(variant), ours | both), Path(name)))
    chunker, expected = Chunker(tokenizer(kind), habits), official[0][f"{name}-{kind}/chunks"]
    refused = expected == checksum(None)  # where the package fails on an empty chunk, we leave the chunk out
    assert refused.sum() < 10
    for text, wanted, is_refused in zip(TEXTS, expected, refused, strict=True):
        chunks = [[ids, 5 if is_short else 3] for ids, is_short in chunker.chunks(text)]
        assert is_refused or checksum(chunks) == wanted, text
