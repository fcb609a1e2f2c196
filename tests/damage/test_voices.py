"""Damaged voice files of each format, loaded and then spoken with."""

import json

import numpy as np
import pytest
from safetensors.numpy import load, save

import qtts
from support.damage import changed_bytes, changed_values, survives
from support.recordings import hum


def changed_tensors(data, random):
    tensors = load(data)
    name = random.choice(sorted(tensors))
    old = tensors[name]
    if name == "qtts.voice":
        facts = changed_values(json.loads(old.tobytes()), random)
        return save(tensors | {name: np.frombuffer(json.dumps(facts).encode(), np.uint8)})
    shaped = [old[None], old[:0], old[..., :0], old[..., :1], old.T, old.ravel(), old.ravel()[0], old[0]]
    typed = [old.astype(kind) for kind in (np.int64, np.uint8, np.float16, np.float64, bool)]
    scaled = [old * factor for factor in (np.int32(-1), np.int32(1 << 20), np.float32(1e30), np.float32("nan"))]
    return save(tensors | {name: np.array(random.choice(shaped + typed + scaled), order="C")})


def damage_voice(tts, path):
    data = path.read_bytes()

    def speak():
        samples = tts.speak("Hi.", voice=qtts.Voice.load(path), raw=True, seed=0, max_frames=1).samples
        assert np.isfinite(samples).all()

    def attempt(random):
        if path.suffix in (".voice", ".safetensors") and random.random() < 0.7:
            with np.errstate(all="ignore"):
                path.write_bytes(changed_tensors(data, random))
        else:
            start = random.choice([200, len(data)])
            path.write_bytes(changed_bytes(data[:start], random) + data[start:])
        speak()

    speak()
    survives(12, attempt)


@pytest.fixture(scope="module")
def qwen(qwen_model):
    with qtts.load(qwen_model("0.6B-Base"), threads=1) as tts:
        yield tts, tts.clone(hum(1.1), "Hm.", sample_rate=24000, raw=True)


@pytest.mark.parametrize("suffix", [".voice", ".pb", ".spk", ".rvq"])
def test_a_qwen_voice(qwen, suffix, tmp_path):
    tts, voice = qwen
    voice.save(path := tmp_path / f"me{suffix}")
    damage_voice(tts, path)


@pytest.mark.parametrize("suffix", [".voice", ".safetensors"])
@pytest.mark.parametrize("family", ["pocket", "kyutai"])
def test_a_pocket_or_kyutai_voice(family, suffix, request, tmp_path):
    made = request.getfixturevalue(f"{family}_checkpoint")()
    source, path = min((made if made.is_dir() else made.parent).glob("*/alba*.safetensors")), tmp_path / f"me{suffix}"
    path.write_bytes(qtts.Voice.load(source).to_bytes() if suffix == ".voice" else source.read_bytes())
    with qtts.load(request.getfixturevalue(f"{family}_model")(), threads=1) as tts:
        damage_voice(tts, path)
