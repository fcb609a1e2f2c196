"""qwentts.cpp reads the files that we write. It builds the codec at its published size only."""

import json
import subprocess

import numpy as np
import pytest

import qtts
from support.outside import ROOT, peer_python
from support.qwen import cosines, decibels, forced_logits

pytestmark = pytest.mark.slow
TEXT = "Hello there, world."


def peer_speaks(python, model, folder, **request):
    script, result = ROOT / "tests" / "support" / "qwen_peer.py", folder / "result.npz"
    done = subprocess.run([python, script, model, json.dumps(request), result], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return np.load(result)


@pytest.mark.parametrize(
    ("variant", "voice", "instruct"),
    [("0.6B-CustomVoice", "ryan", None), ("1.7B-VoiceDesign", None, "A calm voice."), ("1.7B-Base", None, None)],
)
def test_it_agrees_at_f32(variant, voice, instruct, qwen_model, tmp_path):
    python, model = peer_python(), qwen_model(variant, tiny_codec=False)
    peer = peer_speaks(python, model, tmp_path, text=TEXT, speaker=voice, instruct=instruct, max_new_tokens=8)
    with qtts.load(model, kv_cache="f32") as tts:
        speech = tts.speak(
            TEXT, raw=True, temperature=0, max_frames=8, language="english", voice=voice, instruct=instruct
        )
    np.testing.assert_array_equal(speech.segments[0].codes, peer["codes"])
    assert decibels(speech.samples, peer["samples"]) > 40  # its convolutions run in float16


@pytest.mark.parametrize("quant", ["f16", "bf16", "q8_0", "q4_0"])
def test_it_reads_the_other_weight_types(quant, qwen_model, tmp_path):
    python, model = peer_python(), qwen_model(quant=quant, tiny_codec=False)
    peer = peer_speaks(python, model, tmp_path, text=TEXT, speaker="ryan", lang="auto", max_new_tokens=2)
    assert peer["samples"].shape == (2 * 1920,) and peer["samples"].std() > 0.01
    with qtts.load(model, kv_cache="f32") as tts:
        logits, _ = forced_logits(tts, TEXT, peer["codes"].astype(int))
    assert cosines(logits[0], peer["logits"].ravel()) > 0.999
