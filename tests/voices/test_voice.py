"""Voices with tiny Qwen3-TTS Base models on generated weights."""

import json

import numpy as np
import pytest
import safetensors.numpy
import soundfile

import qtts
from qtts.families.qwen3 import encoders
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.weights.gguf_writer import Pending, write_gguf
from support.qwen import decibels
from support.recordings import hum

BASE = "0.6B-Base"


@pytest.fixture(scope="module")
def tts(qwen_model):
    with qtts.load(qwen_model(BASE)) as model:
        yield model


@pytest.fixture(scope="module")
def memo(tmp_path_factory):
    path = tmp_path_factory.mktemp("memo") / "me.wav"
    soundfile.write(path, hum(), 24000)
    return path


@pytest.fixture(scope="module")
def voice(tts, memo):
    return tts.clone(memo, "What I said.")


@pytest.fixture
def encodings(monkeypatch):
    calls, real = [], encoders.speaker_embedding
    monkeypatch.setattr(encoders, "speaker_embedding", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def codes(tts, voice, **options):
    return tts.speak("Hello there.", voice=voice, seed=1, max_frames=4, **options).segments[0].codes


def test_every_way_to_give_a_voice(tts, memo, voice, tmp_path):
    voice.save(tmp_path / "me.voice")
    assert (tmp_path / "me.voice").stat().st_size < 4000
    expected, data = codes(tts, voice), voice.to_bytes()
    for given in (tmp_path / "me.voice", str(tmp_path / "me.voice"), data, qtts.Voice.load(data)):
        assert np.array_equal(codes(tts, given), expected)
    for given in (memo, memo.read_bytes()):
        assert np.array_equal(codes(tts, given, transcript="What I said."), expected)
    assert not np.array_equal(codes(tts, voice, transcript="Other words."), expected)
    bare = codes(tts, qtts.Voice(voice.embedding.tolist()))
    assert np.array_equal(bare, codes(tts, memo)) and not np.array_equal(bare, expected)


def test_another_embedding(tts, voice):
    other = voice.with_embedding(-voice.embedding)
    assert np.array_equal(other.embedding, -voice.embedding) and np.array_equal(other.codes, voice.codes)
    assert not np.array_equal(codes(tts, other), codes(tts, voice))
    with pytest.raises(ValueError, match="read-only"):
        voice.embedding[0] = 1
    for bad in ([1.0], [np.nan] * len(voice.embedding), "me.voice", []):
        with pytest.raises(qtts.VoiceError):
            voice.with_embedding(bad)
    with pytest.raises(qtts.VoiceError, match="has 3"):
        codes(tts, qtts.Voice([1, 2, 3]))


def test_a_voice_knows_its_model(tts, memo, voice, qwen_model):
    with qtts.load(qwen_model(BASE, "q8_0"), threads=1) as quantised:
        assert len(codes(quantised, voice)) == 4
        again = quantised.clone(memo, "What I said.")
    assert again.to_bytes() == voice.to_bytes()  # whatever the weight type and thread count
    kept = qtts.Voice.load(tts.clone(memo, "What I said.", keep_recording=True).to_bytes())
    with qtts.load(qwen_model(BASE, seed=1)) as other:
        with pytest.raises(qtts.VoiceError, match=r"fits Qwen3-TTS 0\.6b base .* kept no recording"):
            codes(other, voice)
        assert np.array_equal(codes(other, kept), codes(other, other.clone(kept.recording, "What I said.")))


def test_a_model_that_cannot_clone_names_one_that_can(qwen_model, memo, voice):
    with qtts.load(qwen_model()) as presets:
        for attempt in (lambda: presets.clone(memo), lambda: codes(presets, voice), lambda: codes(presets, memo)):
            with pytest.raises(qtts.VoiceError, match=r"qwen3-0\.6b-base"):
                attempt()
        with pytest.raises(qtts.OptionError, match="transcript"):
            codes(presets, "ryan", transcript="Words.")


@pytest.mark.parametrize(("slots", "expected"), [(None, 3), (2, 4), (0, 5)])
def test_the_cache_is_bounded(qwen_model, tmp_path, encodings, slots, expected):
    for seed in range(3):
        soundfile.write(tmp_path / f"{seed}.wav", hum(seed=seed), 24000)
    with qtts.load(qwen_model(BASE), voice_cache=slots) as tts:
        timings = [tts.speak("Hi.", voice=tmp_path / f"{n}.wav", max_frames=1).timings for n in (0, 0, 1, 2, 0)]
    assert len(encodings) == expected == sum(each.speaker_encoding > 0 for each in timings)


def test_a_changed_recording_is_encoded_again(tts, tmp_path):
    results = []
    for seed in range(2):
        soundfile.write(tmp_path / "me.wav", hum(2 + seed, seed=seed), 24000)
        results.append(codes(tts, tmp_path / "me.wav", transcript="Words."))
    assert not np.array_equal(*results)


def rewritten(voice, change):
    tensors = safetensors.numpy.load(voice.to_bytes())
    facts = json.loads(tensors["qtts.voice"].tobytes())
    change(tensors, facts)
    return safetensors.numpy.save(tensors | {"qtts.voice": np.frombuffer(json.dumps(facts).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tensors, facts: facts.update(format_version=2), "newer qtts"),
        (lambda tensors, facts: facts.update(transcript=7), "damaged"),
        (lambda tensors, facts: facts.update(transcript=None), "transcript"),
        (lambda tensors, facts: tensors.update(codes=tensors["codes"] + 2048), "codes below"),
        (lambda tensors, facts: tensors.update(codes=tensors["codes"][:, :3].copy()), "16 codes"),
        (lambda tensors, facts: tensors.update(embedding=tensors["embedding"] * np.nan), "not finite"),
    ],
)
def test_a_damaged_voice(tts, voice, change, message):
    with pytest.raises(qtts.VoiceError, match=message):
        codes(tts, rewritten(voice, change))


def test_a_cut_off_voice_file_is_named(tts, voice, tmp_path):
    for size in (0, 5, 100, len(voice.to_bytes()) - 1):
        (tmp_path / "cut.voice").write_bytes(voice.to_bytes()[:size])
        with pytest.raises(qtts.VoiceError, match=r"cut\.voice"):
            codes(tts, tmp_path / "cut.voice")


def test_cloning_from_files_whose_convolutions_are_float16(qwen_model, memo, voice, tmp_path):
    """qwentts.cpp's quantised pairs are like this."""
    for path in qwen_model(BASE).glob("*.gguf"):
        file = GGUFFile(path)
        tensors = [
            Pending(
                TensorInfo(name, info.shape, TensorType.F16 if len(info.shape) == 3 else TensorType.F32),
                lambda name=name, file=file: [file.floats(name)],
            )
            for name, info in file.tensors.items()
        ]
        keys = {key: value for key, value in file.fields.values.items() if key != "general.architecture"}
        write_gguf(tmp_path / path.name, file.architecture, keys, tensors)
    with qtts.load(tmp_path) as tts:
        rounded = tts.clone(memo, "What I said.")
        assert len(codes(tts, voice)) == 4
    assert decibels(rounded.embedding, voice.embedding) > 40
    assert np.mean(rounded.codes[:, 0] == voice.codes[:, 0]) > 0.8
