"""qwentts.cpp reads the files that we write."""

import dataclasses
import json
import subprocess

import numpy as np
import pytest

import qtts
from qtts.families.qwen3.files import CODEC_FILE
from qtts.models.convert import convert
from qtts.weights.gguf_file import GGUFFile, TensorType
from support.llama import write_pair
from support.outside import ROOT, peer_python
from support.qwen import cosines, decibels, forced_logits

pytestmark = pytest.mark.slow
TEXT = "Hello there, world."


@pytest.fixture(scope="module")
def codec(qwen_model):
    """At the published size, which qwentts.cpp assumes."""
    peer_python()
    return qwen_model(tiny_codec=False) / CODEC_FILE


def peer_speaks(model, codec, folder, **request):
    script, result = ROOT / "tests" / "support" / "qwen_peer.py", folder / "result.npz"
    command = [peer_python(), script, next(model.glob("qwen-talker-*.gguf")), codec, json.dumps(request), result]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return np.load(result)


@pytest.mark.parametrize(
    ("variant", "voice", "instruct"),
    [("0.6B-CustomVoice", "ryan", None), ("1.7B-VoiceDesign", None, "A calm voice."), ("1.7B-Base", None, None)],
)
def test_it_agrees_at_f32(variant, voice, instruct, codec, qwen_model, tmp_path):
    model = qwen_model(variant)
    peer = peer_speaks(model, codec, tmp_path, text=TEXT, speaker=voice, instruct=instruct, max_new_tokens=6)
    with qtts.load(model, kv_cache="f32", codec=codec) as tts:
        # It gives Base all its text up front too, where the official package and qtts feed a token with each frame.
        prompts = tts._runtime.synthesizer.prompts
        prompts._config = dataclasses.replace(prompts._config, mode="custom_voice")
        options = {"language": "english", "voice": voice, "instruct": instruct}
        # Unlike those two, it applies no penalty when it is greedy.
        speech = tts.speak(TEXT, raw=True, temperature=0, repetition_penalty=1, max_frames=6, **options)
    np.testing.assert_array_equal(speech.segments[0].codes, peer["codes"])
    assert decibels(speech.samples, peer["samples"]) > 40  # its convolutions run in float16


@pytest.mark.parametrize("quant", ["f16", "bf16", "q8_0", "q5_0", "q4_0", "mixed"])
def test_it_reads_the_other_weight_types(quant, codec, qwen_model, tmp_path):
    assert_it_reads(qwen_model(quant=quant), codec, tmp_path)


def test_it_reads_what_came_from_llama_cpp(codec, qwen_model, tmp_path):
    pair = write_pair(qwen_model("1.7B-CustomVoice"), tmp_path / "pair", "model", (["BF16"], ["BF16"]))
    assert_it_reads(convert(pair, tmp_path / "model").parent, codec, tmp_path)


def test_it_reads_calibrated_q6_k(codec, qwen_checkpoint, tmp_path):
    wide = {"hidden_size": 256, "intermediate_size": 512}  # narrower rows do not fill a super-block
    path = convert(qwen_checkpoint(talker_changes=wide), tmp_path / "model", "q6_k")
    assert GGUFFile(path).tensors["talker.blk.0.ffn_down.weight"].type == TensorType.Q6_K
    assert_it_reads(path.parent, codec, tmp_path)


def assert_it_reads(model, codec, tmp_path):
    peer = peer_speaks(model, codec, tmp_path, text=TEXT, speaker="ryan", lang="auto", max_new_tokens=2)
    assert peer["samples"].shape == (2 * 1920,) and peer["samples"].std() > 0.01
    with qtts.load(model, kv_cache="f32") as tts:
        logits, _ = forced_logits(tts, TEXT, peer["codes"].astype(int))
    assert cosines(logits[0], peer["logits"].ravel()) > 0.999
