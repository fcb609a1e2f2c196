"""Smaller weights and caches stay close to float32. Greedy runs part at the first near tie, so codes are forced."""

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

import qtts
from qtts.models.convert import convert
from support.qwen import PREDICTOR, SPIKED_GROUP, SPIKED_UNIT, cosines, edited, forced_logits, plant_spike

TEXT = "The quick brown fox jumps over the lazy dog."
CODES = np.random.default_rng(0).integers(0, 2048, (40, 16))
KV_TYPES = ["f32", "f16", "q8"]


def logits_of(model, kv_cache="f32"):
    with qtts.load(model, kv_cache=kv_cache) as tts:
        return forced_logits(tts, TEXT, CODES)


def assert_close(logits, exact, mean=0.999, worst=0.995):
    for stage, reference in zip(logits, exact, strict=True):
        assert not np.array_equal(stage, reference)
        agreement = cosines(stage, reference)
        assert agreement.mean() > mean and agreement.min() > worst
        assert np.linalg.norm(stage) == pytest.approx(np.linalg.norm(reference), rel=0.01)


@pytest.mark.parametrize("kv_cache", KV_TYPES)
@pytest.mark.parametrize("variant", ["0.6B-CustomVoice", "1.7B-Base"])
@pytest.mark.slow
def test_q8_0_logits_stay_close(variant, kv_cache, qwen_model):
    assert_close(logits_of(qwen_model(variant, "q8_0"), kv_cache), logits_of(qwen_model(variant)))


@pytest.mark.parametrize("quant", ["f16", "bf16"])
def test_half_floats_stay_closer(quant, qwen_model):
    assert_close(logits_of(qwen_model(quant=quant), "f16"), logits_of(qwen_model()), 0.99999, 0.9999)


def test_q4_0_loses_no_more_than_the_rounding_of_its_weights(qwen_checkpoint, qwen_model, tmp_path):
    def round_matrices(tensors):
        kind = gguf.GGMLQuantizationType.Q4_0
        for name, tensor in tensors.items():
            if tensor.ndim == 2 and "embedding" not in name:
                tensors[name] = gguf.dequantize(gguf.quantize(tensor.astype(np.float32), kind), kind)

    rounded = convert(edited(qwen_checkpoint(), tmp_path / "rounded", round_matrices), tmp_path / "model", "f32")
    assert_close(logits_of(qwen_model(quant="q4_0")), logits_of(rounded))


def test_forced_logits_are_those_that_generation_draws_from(qwen_model):
    with qtts.load(qwen_model("1.7B-Base")) as tts:
        codes = tts.speak(TEXT, raw=True, temperature=0, repetition_penalty=1, max_frames=5).segments[0].codes
        talker, predictor = forced_logits(tts, TEXT, codes)
    np.testing.assert_array_equal(np.column_stack([talker[:, :2048].argmax(-1), predictor.argmax(-1)]), codes)


@pytest.fixture(scope="module")
def spiked(qwen_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spiked")
    checkpoint = edited(qwen_checkpoint(), folder / "checkpoint", plant_spike)
    exact = logits_of(convert(checkpoint, folder / "f32", "f32"))
    # The spike is there if it swamps all else, so that this position's logits are those of its unit alone.
    tensors = {name: each.astype(np.float32) for name, each in load_file(checkpoint / "model.safetensors").items()}
    alone = tensors[f"{PREDICTOR}.layers.0.mlp.down_proj.weight"][:, SPIKED_UNIT] * tensors[f"{PREDICTOR}.norm.weight"]
    head = tensors[f"talker.code_predictor.lm_head.{SPIKED_GROUP}.weight"]
    assert cosines(exact[1][:, SPIKED_GROUP], head @ alone).min() > 0.9999
    return {quant: convert(checkpoint, folder / quant, quant) for quant in ("q8_0", "f16")}, exact


@pytest.mark.parametrize(("quant", "kv_cache"), [*(("q8_0", each) for each in KV_TYPES), ("f16", "f16")])
@pytest.mark.slow
def test_an_activation_beyond_float16_does_no_harm(quant, kv_cache, spiked):
    models, exact = spiked
    assert_close(logits_of(models[quant], kv_cache), exact)
