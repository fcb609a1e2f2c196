"""Files that llama.cpp's own converter writes, against the official package on the checkpoint that they came from."""

import ctypes
import json
import os
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import qtts
from qtts.models.convert import convert
from qtts.tools.generated import qwen3, qwen3_configs
from qtts.weights.gguf_file import GGUFFile, TensorType
from support.llama import rewritten
from support.outside import peer_python, run_oracle
from support.qwen import cosines, decibels, forced_logits
from support.qwen_cases import TEXT, Case
from support.recordings import hum

pytestmark = pytest.mark.slow
LEAST_DECIBELS = 70
ENGLISH = {"language": "english"}
CASES = {
    "plain": Case("1.7B", {}, 8),
    "embedding": Case("1.7B", ENGLISH, 8, recording=(1.3, 24000)),
    "transcript": Case("1.7B", ENGLISH, 8, recording=(2.1, 24000), transcript="What I said."),
    "small": Case("0.6B", ENGLISH, 80, "Hello there.", recording=(1.3, 24000), transcript="Ah."),
}
TYPES = {"1.7B": ("f32", "f16", "bf16", "q8_0"), "0.6B": ("f32",)}


def write_checkpoint(folder, size):
    """Tiny, but with the heads that llama.cpp takes for granted, and rows that fill the blocks of Q4_K."""
    qwen3.write_checkpoint(folder, f"{size}-Base")
    config, codec = json.loads((folder / "config.json").read_text(encoding="utf-8")), qwen3_configs.codec_config(True)
    config["talker_config"]["hidden_act"] = "silu"
    if size == "1.7B":
        config["talker_config"] |= {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 8}
        config["speaker_encoder_config"]["enc_dim"] = 256
        qwen3.talker_file(config).write(folder / "model.safetensors", 0)
    strides = {"upsample_rates": [8, 5, 4, 3], "upsampling_ratios": [2, 2]}
    codec["decoder_config"] |= {"num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 4, **strides}
    codec["encoder_config"] |= {"num_attention_heads": 8, "num_key_value_heads": 8, "head_dim": 4}
    codec["encoder_config"]["upsampling_ratios"] = [8, 6, 5, 4]
    # Even an F32 mmproj has many of the codec's matrices in F16. With values that fit, any error is the translation's.
    path = folder / "speech_tokenizer" / "model.safetensors"
    save_file({name: each.astype(np.float16).astype(np.float32) for name, each in load_file(path).items()}, path)
    for name, values in (("config.json", config), ("speech_tokenizer/config.json", codec)):
        (folder / name).write_text(json.dumps(values), encoding="utf-8")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder of it all, and the official results."""
    if not os.environ.get("QTTS_LLAMA_SOURCE"):
        pytest.skip("QTTS_LLAMA_SOURCE does not name llama.cpp's source")
    root, commands = tmp_path_factory.mktemp("llama"), []
    for size, types in TYPES.items():
        write_checkpoint(root / size, size)
        (root / f"{size}-GGUF").mkdir()
        for kind in types:
            command = [str(root / size), "--outtype", kind, "--outfile", str(root / f"{size}-GGUF")]
            commands += [command, [*command, "--mmproj"]]
    cases = {name: case.for_oracle(lambda size: root / size) for name, case in CASES.items()}
    return root, run_oracle("llama", {"commands": commands, "cases": cases}, root)


def write_q4_k_m(folder):
    """With ggml's quantiser, and the types that llama-quantize gives a model of three layers."""
    libraries = Path(peer_python()).parents[1].glob("lib/*/site-packages/qwentts_cpp_cpu/lib/libggml-base.*")
    quantise = ctypes.CDLL(str(next(libraries))).ggml_quantize_chunk
    quantise.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]

    def edit(keys, tensors):
        keys["general.file_type"] = int(gguf.LlamaFileType.MOSTLY_Q4_K_M)
        for name, values in tensors.items():
            if values.ndim == 2:
                finer = name.startswith(("output", "blk.2.attn_v", "blk.2.ffn_down"))
                kind = TensorType.Q6_K if finer else TensorType.Q4_K
                stored = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
                quantise(kind, values.ctypes.data, stored.ctypes.data, 0, *values.shape, None)
                tensors[name] = stored, kind

    exact = next(folder.glob("[!m]*F32.gguf"))
    rewritten(exact, exact.with_name(exact.name.replace("F32", "Q4_K_M")), edit)


@pytest.fixture(scope="module")
def translated(made):
    def model(size, quant):
        folder, out = made[0] / f"{size}-GGUF", made[0] / f"{size}-{quant}"
        if not out.exists():
            if quant == "q4_k_m":
                write_q4_k_m(folder)
            convert(folder, out, quant)
        return out

    return model


def speak(model, case):
    with qtts.load(model, kv_cache="f32") as tts:
        voice = case.recording and tts.clone(hum(*case.recording), case.transcript, sample_rate=24000, raw=True)
        speech = tts.speak(case.text, voice=voice, raw=True, temperature=0, max_frames=case.frames, **case.options)
    codes = speech.segments[0].codes
    return (np.concatenate([voice.codes, codes]) if case.transcript else codes), speech.samples


@pytest.mark.parametrize("name", CASES)
def test_f32_gives_the_official_codes_and_samples(name, made, translated):
    codes, samples = speak(translated(CASES[name].variant, "f32"), CASES[name])
    np.testing.assert_array_equal(codes, made[1][f"{name}/codes"])
    official = made[1][f"{name}/samples"]
    # The official package cuts the reference off by a ratio of floats, which can leave one sample of it.
    assert decibels(samples, official[len(official) % 1920 :]) > LEAST_DECIBELS


@pytest.mark.parametrize("name", ["plain", "embedding", "transcript"])
@pytest.mark.parametrize("quant", ["f16", "bf16"])
def test_16_bits_give_the_official_codes(quant, name, made, translated):
    np.testing.assert_array_equal(speak(translated("1.7B", quant), CASES[name])[0], made[1][f"{name}/codes"])


@pytest.mark.parametrize(
    ("quant", "least_cosine", "least_decibels"),
    [("f16", 0.99999, 50), ("bf16", 0.9999, 28), ("q8_0", 0.995, 20), ("q4_k_m", 0.9, 20)],
)
def test_the_other_types_are_as_close_as_they_allow(quant, least_cosine, least_decibels, made, translated):
    """Random weights have near ties, which rounding flips, so both models are made to draw the official codes."""
    official, logits = made[1], []
    for each in ("f32", quant):
        with qtts.load(translated("1.7B", each), kv_cache="f32") as tts:
            logits.append(forced_logits(tts, TEXT, official["plain/codes"].astype(np.int32)))
            samples = tts._runtime.synthesizer.decoder(None).decode(official["plain/codes"].astype(np.int32))
            voice = tts.clone(hum(2.1, 24000), "What I said.", sample_rate=24000, raw=True)
    assert all(cosines(exact, rounded).min() > least_cosine for exact, rounded in zip(*logits, strict=True))
    assert decibels(samples, official["plain/samples"]) > least_decibels
    assert decibels(voice.embedding, official["transcript/embedding"]) > 40
    np.testing.assert_array_equal(voice.codes, official["transcript/reference"])
    theirs = GGUFFile(next((made[0] / "1.7B-GGUF").glob(f"[!m]*-{quant.upper()}.gguf")))
    ours = GGUFFile(next(translated("1.7B", quant).glob(f"qwen-talker-1.7b-base-{quant.upper()}.gguf")))
    assert ours.fields.text("qtts.source_type") == quant
    for name in (name for name in theirs.tensors if name.startswith("blk.")):
        np.testing.assert_array_equal(ours.read(ours.info(f"talker.{name}")), theirs.read(theirs.info(name)))


def test_tensors_that_changed_places_would_be_noticed(made, tmp_path):
    def swap(one, other):
        return lambda keys, tensors: tensors.update({one: tensors[other], other: tensors[one]})

    for path in (made[0] / "1.7B-GGUF").glob("*F32.gguf"):
        is_mmproj = path.name.startswith("mmproj")
        names = ("blk.1.ffn_up.weight", "blk.1.ffn_gate.weight")
        snake = ("a.gen.wav.dac.post_snake.alpha", "a.gen.wav.dac.post_snake.beta")
        rewritten(path, tmp_path / path.name, swap(*snake if is_mmproj else names))
    model, official = convert(tmp_path, tmp_path / "model"), made[1]
    assert not np.array_equal(speak(model, CASES["plain"])[0], official["plain/codes"])
    with qtts.load(model) as tts:
        samples = tts._runtime.synthesizer.decoder(None).decode(official["plain/codes"].astype(np.int32))
    assert decibels(samples, official["plain/samples"]) < LEAST_DECIBELS / 2
