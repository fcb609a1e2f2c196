"""moshi-server's routes with the model that they were made for. Its generated weights make noise."""

import io
import shutil

import httpx
import msgpack
import numpy as np
import pytest
import soundfile
from safetensors.numpy import load_file

import qtts
from support.moshi_client import EOS, decoded, say, text, unpacked
from support.server import running

SUFFIX = ".1e68beda@240.safetensors"
TEXT = "Who is there?"


@pytest.fixture(scope="module")
def served(qtts_home, kyutai_model, kyutai_checkpoint, tmp_path_factory):
    """The first model is not the one that takes embeddings, nor is the first file the one that fits."""
    folder, voices = tmp_path_factory.mktemp("voices"), kyutai_checkpoint() / "voices"
    shutil.copy(voices / f"alba.wav{SUFFIX}", folder / "anna.wav.00000000@1.safetensors")
    shutil.copy(voices / f"marius.wav{SUFFIX}", folder / f"anna.wav{SUFFIX}")
    models = f"--model=small={kyutai_model('kyutai-0.75b')}", f"--model=large={kyutai_model()}"
    with running(*models, "--voice-dir", folder) as started:
        yield started


@pytest.fixture(scope="module")
def model(kyutai_model):
    with qtts.load(kyutai_model()) as loaded:
        yield loaded


def is_same(samples, speech):
    return samples.shape == speech.samples.shape and np.allclose(samples, speech.samples, atol=1e-4)


def test_an_embedding_chooses_its_model_and_words_have_its_times(served, model):
    frames = say(served, *map(text, TEXT.split()), EOS, voice="anna.wav", seed=1, cfg_alpha=3)
    speech = model.speak(TEXT, voice="marius", seed=1, cfg_alpha=3)
    assert is_same(decoded("PcmMessagePack", frames), speech)
    words = [(each["text"], each["start_s"], each["stop_s"]) for each in unpacked(frames) if each["type"] == "Text"]
    expected = [(word.text, round(word.start, 3), round(word.end, 3)) for word in speech.segments[0].words]
    assert words == expected


def test_a_voice_message_is_the_voice(served, model, kyutai_checkpoint):
    values = load_file(kyutai_checkpoint() / f"voices/marius.wav{SUFFIX}")["speaker_wavs"]
    voice = msgpack.packb({"type": "Voice", "embeddings": values.ravel().tolist(), "shape": values.shape})
    frames = say(served, voice, text(TEXT), EOS, seed=1, max_seq_len=5)
    assert is_same(decoded("PcmMessagePack", frames), model.speak(TEXT, voice="marius", seed=1, max_frames=5))


def test_voices_take_turns_and_unlearnt_guidance_is_dropped(served, model):
    body = {"text": [TEXT, "Me."], "voices": ["default", "anna.wav"], "seed": 1, "cfg_alpha": 1.7}
    response = httpx.post(f"{served.url}/api/tts", json=body, timeout=60)
    assert response.status_code == 200 and response.headers["X-Qtts-Dropped"] == "cfg_alpha"
    speech = model.speak(f"{TEXT}\n\nMe.", voice=["alba", "marius"], seed=1)
    assert is_same(soundfile.read(io.BytesIO(response.content))[0], speech)
