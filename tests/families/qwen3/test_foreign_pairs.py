"""qwentts.cpp's published pairs, and the GGUF files that are refused."""

import numpy as np
import pytest

import qtts
from qtts.families.qwen3.tokenizer import restore_merges
from qtts.kernels.tiles import Format
from qtts.weights.gguf_file import GGUFFile
from support.foreign import read_json, write, write_qwentts_pair
from support.qwen import cosines, decibels, forced_logits

pytestmark = pytest.mark.slow

TEXT = "The quick brown fox jumps over the lazy dog."
CODES = np.random.default_rng(0).integers(0, 2048, (12, 16), np.int32)
ROW = np.ones((2, 32), np.float32)


@pytest.fixture(scope="module")
def wide(qwen_checkpoint):
    """Changes that give every matrix the 256 columns of a K-quant block."""
    predictor = read_json(qwen_checkpoint() / "config.json")["talker_config"]["code_predictor_config"]
    sizes = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2}
    sizes["head_dim"] = 64
    return {"talker_changes": sizes | {"text_hidden_size": 256, "code_predictor_config": predictor | sizes}}


def outputs(model):
    with qtts.load(model, kv_cache="f32") as tts:
        return forced_logits(tts, TEXT, CODES), tts._runtime.synthesizer.vocoder.decoder().decode(CODES)


@pytest.mark.parametrize("variant", ["0.6B-CustomVoice", "1.7B-Base"])
def test_an_f32_pair_speaks_as_our_conversion_does(variant, qwen_checkpoint, qwen_model, tmp_path):
    spoken = []
    for model in (write_qwentts_pair(qwen_checkpoint(variant), tmp_path / "pair", "F32"), qwen_model(variant)):
        with qtts.load(model) as tts:
            spoken.append(tts.speak(TEXT, raw=True, seed=1, max_frames=6, language="german"))
    np.testing.assert_array_equal(spoken[0].segments[0].codes, spoken[1].segments[0].codes)
    assert decibels(spoken[0].samples, spoken[1].samples) > 90


@pytest.mark.parametrize(
    ("variant", "kernel", "cosine"),
    [("BF16", Format.BF16, 0.9999), ("Q8_0", Format.Q8, 0.999), ("Q4_K_M", Format.Q4_OFFSET, 0.95)],
)
def test_a_smaller_pair_loses_only_its_rounding(variant, kernel, cosine, wide, qwen_checkpoint, qwen_model, tmp_path):
    pair = write_qwentts_pair(qwen_checkpoint(**wide), tmp_path / "pair", variant)
    rounded = write_qwentts_pair(qwen_checkpoint(**wide), tmp_path / "rounded", variant, widen=True)
    codec = GGUFFile(next(pair.glob("qwen-tokenizer-*")))
    assert variant.removesuffix("_M") in {tensor.type.name for tensor in codec.tensors.values()}
    assert len(codec.tensors["tok_dec.dec.6.conv.weight"].shape) == 2
    with qtts.load(pair) as tts:
        assert {head.format for head in tts._runtime.synthesizer.weights.heads} == {kernel}
    (logits, samples), (rounded_logits, rounded_samples) = outputs(pair), outputs(rounded)
    assert all(cosines(*stage).min() > 0.999 for stage in zip(logits, rounded_logits, strict=True))
    assert decibels(samples, rounded_samples) > 90
    assert all(cosines(*stage).mean() > cosine for stage in zip(logits, outputs(qwen_model(**wide))[0], strict=True))


def test_merges_that_were_taken_for_comments_come_back():
    merges = ["i n", "# #", "Ġ #", "## ##", "# in", "in in", "## #"]
    vocabulary = {token: index for index, token in enumerate([*"#inĠ", *(each.replace(" ", "") for each in merges)])}
    assert restore_merges([merge for merge in merges if merge[0] != "#"], vocabulary) == merges


def test_a_stateful_vocoder_takes_no_context(qwen_model):
    with pytest.raises(qtts.OptionError, match="vocoder_context does not apply"):
        qtts.load(qwen_model(), vocoder_context=10)


@pytest.mark.parametrize(
    ("architecture", "keys", "tensors", "message"),
    [
        ("qwen3-tts", ["block_count"], ["talker.text_embd.weight", "spk_enc.fc.weight"], "predict-woo.*qtts convert"),
        ("qwen3-tts", ["block_count", "model_type"], ["talker.text_embd.weight"], "predict-woo"),
        ("qwen3-tts-tokenizer", ["num_codebooks"], ["tok_dec.pre_conv.weight"], "predict-woo"),
        ("qwen3-tts-tokenizer", [], ["tok_dec.pre_conv.weight"], "is a codec.*Load the talker"),
        ("qwen3-tts", ["block_count"], ["token_embd.weight"], "another engine.*qtts convert"),
        ("qwen3tts", ["block_count"], ["token_embd.weight"], "llama.cpp's two files.*qtts pull FOLDER"),
        ("qwen3tts", ["tts_model_type"], ["talker.token_embd.weight"], "Qwen3-TTS made for CrispASR"),
        ("qwen3tts_tokenizer", [], ["codec.dec.pre_conv_w"], "Qwen3-TTS made for CrispASR"),
        ("llama", ["block_count"], ["token_embd.weight"], "'llama'.*language model.*qtts models"),
    ],
)
def test_another_gguf_is_refused_for_what_it_is(architecture, keys, tensors, message, tmp_path):
    keys = {f"{architecture}.{key}": 1 for key in keys}
    path = write(tmp_path / "model.gguf", architecture, keys, dict.fromkeys(tensors, ROW))
    for given in (path, tmp_path):
        with pytest.raises(qtts.ModelError, match=message):
            qtts.load(given)
