"""Presets, clones and the official voice files, on generated weights."""

from unittest import mock

import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file, save

import qtts
from qtts.families.pocket.codec import voice_prompt
from support.qwen import decibels
from support.recordings import hum

LAYER = "transformer.layers.{}.self_attn/"


@pytest.fixture(scope="module")
def tts(pocket_model):
    with qtts.load(pocket_model()) as model:
        yield model


@pytest.fixture(scope="module")
def voice(tts):
    return tts.clone(hum(1.5), sample_rate=24000, raw=True)


@pytest.fixture
def exported(voice, tmp_path):
    voice.save(tmp_path / "me.safetensors")
    return load_file(tmp_path / "me.safetensors")


def speak(tts, voice):
    return tts.speak("Hi.", voice=voice, raw=True, seed=0, max_frames=3).samples


def test_a_preset_is_its_state_file(tts, pocket_checkpoint):
    folder = pocket_checkpoint().parent / "embeddings"
    assert decibels(speak(tts, None), speak(tts, folder / "alba.safetensors")) > 100
    assert decibels(speak(tts, "Jean"), speak(tts, folder / "jean.safetensors")) > 100
    assert decibels(speak(tts, "jean"), speak(tts, "alba")) < 40


@pytest.mark.parametrize("suffix", [".voice", ".safetensors"])
def test_a_saved_voice_speaks_the_same(tts, voice, suffix, tmp_path):
    voice.save(path := tmp_path / f"me{suffix}")
    assert qtts.Voice.load(path).model == voice.model
    assert decibels(speak(tts, path), speak(tts, voice)) > 100


@pytest.mark.parametrize("form", ["offset", "current_end"])
def test_what_lies_beyond_the_offset_is_ignored(tts, voice, exported, form):
    tensors = {}
    for prefix in map(LAYER.format, range(2)):
        cache, offset = exported[f"{prefix}cache"], exported[f"{prefix}offset"]
        tensors[f"{prefix}cache"] = np.concatenate([cache, np.full_like(cache, np.nan)], axis=2)
        tensors[prefix + form] = offset if form == "offset" else np.zeros(offset[0], np.float32)
    assert decibels(speak(tts, save(tensors)), speak(tts, voice)) > 100


def test_the_oldest_files_hold_the_backbones_input(tts, voice):
    prompt = voice_prompt(tts._runtime.synthesizer._file, hum(1.5), 24000)
    assert decibels(speak(tts, save({"audio_prompt": prompt[None]})), speak(tts, voice)) > 100
    with pytest.raises(qtts.VoiceError, match="another model's"):
        speak(tts, save({"audio_prompt": prompt[None, :, :64].copy()}))


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("cache", lambda cache: cache * np.nan),
        ("cache", lambda cache: cache[0]),
        ("cache", None),
        ("offset", lambda offset: offset + 1),
        ("offset", lambda offset: offset - 1),
        ("offset", lambda offset: offset * 0),
        ("offset", lambda offset: offset.repeat(2)),
        ("offset", None),
        ("pad", lambda pad: pad + 1),
    ],
)
def test_a_damaged_state_is_refused(tts, exported, key, change):
    tensor = exported.pop(LAYER.format(1) + key)
    with pytest.raises(qtts.VoiceError, match=r"not a whole Pocket TTS voice|made for another"):
        speak(tts, save(exported | ({LAYER.format(1) + key: change(tensor)} if change else {})))


def test_another_models_voice_is_refused(tts, voice, pocket_model, pocket_checkpoint, tmp_path):
    with pytest.raises(qtts.VoiceError, match="made for another"):
        speak(tts, pocket_checkpoint("english_2m_2026-10").parent / "embeddings" / "alba.safetensors")
    voice.save(tmp_path / "me.safetensors")
    with qtts.load(pocket_model(seed=1)) as other:
        with pytest.raises(qtts.VoiceError, match="clone the recording again"):
            speak(other, tmp_path / "me.safetensors")
        kept = tts.clone(hum(1.5), sample_rate=24000, raw=True, keep_recording=True)
        assert decibels(speak(other, kept), speak(other, other.clone(hum(1.5), sample_rate=24000, raw=True))) > 70


def test_a_voice_fits_its_model_at_any_precision(voice, pocket_model):
    with qtts.load(pocket_model(quant="q8_0"), kv_cache="q8") as other:
        assert decibels(speak(other, voice), speak(other, other.clone(hum(1.5), sample_rate=24000, raw=True))) > 25


def test_embeddings_and_transcripts_are_refused(tts, voice, tmp_path):
    with pytest.raises(qtts.VoiceError, match="cannot use a speaker embedding"):
        speak(tts, qtts.Voice(np.ones(1024)))
    with pytest.raises(qtts.VoiceError, match=r"Use \.voice"):
        qtts.Voice(np.ones(1024)).save(tmp_path / "me.safetensors")
    with pytest.raises(qtts.OptionError, match="Leave the transcript out"):
        tts.clone(hum(1.5), "What I said.", sample_rate=24000)
    with pytest.raises(qtts.OptionError, match="no option 'transcript'"):
        tts.speak("Hi.", voice=voice, transcript="What I said.")


def test_a_recording_whose_only_sound_is_its_last_samples_does_not_crash(tts):
    samples = np.concatenate([np.zeros(24000, np.float32), hum(0.01)])
    assert np.isfinite(speak(tts, tts.clone(samples, sample_rate=24000, raw=True))).all()


def test_presets_and_recordings_share_the_voice_cache(pocket_model, tmp_path):
    soundfile.write(path := tmp_path / "me.wav", hum(1.5), 24000)
    with qtts.load(pocket_model(), voice_cache=2) as tts:
        cloning = tts._runtime.synthesizer.cloning
        with mock.patch.object(cloning, "encode", wraps=cloning.encode) as encode:
            first = speak(tts, path)
            speak(tts, "alba")
            assert decibels(speak(tts, path), first) > 100 and encode.call_count == 1  # speaking left it unchanged
            for each in ("alba", "jean", path):
                speak(tts, each)
            assert encode.call_count == 2
