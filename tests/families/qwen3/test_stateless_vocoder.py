"""The qts engine's vocoder, which keeps no state."""

import shutil

import numpy as np
import onnx
import pytest

import qtts
from qtts.families import find_model
from qtts.families.qwen3.compat.stateless_vocoder import FADE_SAMPLES, StatelessVocoder
from qtts.families.qwen3.files import open_codec
from qtts.families.qwen3.vocoder import Vocoder
from qtts.options import LoadOptions
from support.foreign import qts_vocoder
from support.qwen import decibels

CODES = np.random.default_rng(0).integers(0, 2048, (48, 16), np.int32)
VOCODER = "qwen3-tts-vocoder.onnx"


@pytest.fixture(scope="module")
def exact(qwen_model):
    path = find_model(qwen_model())[1]
    return Vocoder(open_codec(path, None), LoadOptions.parse({})).decoder().decode(CODES)


def stateless(path, context):
    return StatelessVocoder(path, 16, LoadOptions.parse({"vocoder_context": context}))


def in_chunks(decoder, codes=CODES, size=8):
    return np.concatenate([decoder.decode(codes[start : start + size]) for start in range(0, len(codes), size)])


def test_more_context_comes_closer_to_the_exact_vocoder(vocoder_file, exact):
    ratios = [decibels(in_chunks(stateless(vocoder_file, context).decoder()), exact) for context in (1, 3, 10, 48)]
    assert ratios == sorted(ratios) and ratios[0] < 40 and ratios[-1] > 90


def test_a_seam_continues_the_chunk_before_it(vocoder_file, exact):
    vocoder, seam = stateless(vocoder_file, 1), 8 * 1920
    faded = in_chunks(vocoder.decoder(), CODES[:16])[seam:]
    cold = vocoder.decoder().decode(CODES[7:16])
    step = exact[seam - 1] - cold[1919]
    assert abs(step) > 1e-4 and faded[0] - cold[1920] == pytest.approx(step, abs=1e-5)
    np.testing.assert_array_equal(faded[FADE_SAMPLES:], cold[1920 + FADE_SAMPLES :])


def test_priming_is_left_context_and_can_be_shared(vocoder_file, exact):
    vocoder = stateless(vocoder_file, 48)
    primed = vocoder.prime(CODES[:20])
    for _ in range(2):
        assert decibels(in_chunks(vocoder.decoder(primed), CODES[20:]), exact[20 * 1920 :]) > 90


def test_the_trim_fault_costs_only_the_first_samples(qwen_model, exact, tmp_path):
    onnx.save(qts_vocoder(qwen_model(), 555), tmp_path / VOCODER)
    samples = in_chunks(stateless(tmp_path / VOCODER, 48).decoder())
    assert not samples[:555].any() and decibels(samples[555:], exact[555:]) > 90
    onnx.save(qts_vocoder(qwen_model(), 7), tmp_path / VOCODER)
    with pytest.raises(qtts.ModelError, match="1920 samples a frame"):
        stateless(tmp_path / VOCODER, 48)


@pytest.mark.parametrize("place", ["inside", "parent", "absolute"])
def test_the_graph_reads_only_its_own_folder(place, vocoder_file, tmp_path):
    path = tmp_path / "model" / VOCODER
    path.parent.mkdir()
    onnx.save(onnx.load(vocoder_file), path, save_as_external_data=True, location="weights")
    shutil.copy(path.with_name("weights"), tmp_path)
    graph = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in graph.graph.initializer for entry in tensor.external_data):
        if entry.key == "location":
            entry.value = {"inside": "weights", "parent": "../weights", "absolute": str(tmp_path / "weights")}[place]
    path.write_bytes(graph.SerializeToString())
    if place == "inside":
        assert len(stateless(path, 1).decoder().decode(CODES[:1])) == 1920
    else:
        with pytest.raises(qtts.ModelError, match="cannot load"):
            stateless(path, 1)
