"""The public interface, on tiny Qwen3-TTS checkpoints with generated weights."""

import asyncio
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.files.voice_file import Contents
from qtts.voices.voice import voice_from
from support.cloning import cloning_model
from support.server import eventually
from support.server_clients import recording

TEXT = "The tide turns at noon."


@pytest.fixture(scope="module")
def tts(qwen_model):
    with qtts.load(qwen_model(quant="q8_0")) as model:
        yield model


@pytest.fixture(scope="module")
def speech(tts):
    return tts.speak(TEXT, seed=1, max_frames=90)


def test_speech_describes_itself(tts, speech):
    (segment,) = speech.segments
    assert (speech.samples.dtype, speech.samples.shape, speech.sample_rate) == (np.float32, (90 * 1920,), 24000)
    assert (segment.text, segment.start, segment.end, segment.finish) == (TEXT, 0, 7.2, "limit")
    assert segment.codes.shape == (90, 16) and speech.seed == 1
    timings = dataclasses.asdict(speech.timings)
    assert all(timings[name] > 0 for name in ("tokenizing", "prefill", "talker", "code_predictor", "vocoder", "rtf"))
    assert 0 < timings["first_frame"] <= timings["first_audio"]
    assert (tts.info.family, tts.info.mode, tts.info.weight_type) == ("qwen3", "custom_voice", "q8_0")
    assert "ryan" in tts.voices and "english" in tts.languages


@pytest.mark.parametrize(
    "options",
    [{"chunk_frames": frames} for frames in (0, 1, 3, 25, 100)]
    + [{"threads": 1}, {"threads": 3, "vocoder_threads": 2}],
    ids=str,
)
def test_one_seed_gives_one_result(qwen_model, speech, options):
    with qtts.load(qwen_model(quant="q8_0"), **options) as tts:
        company = tts.stream("Something else shares the batch.", voice="serena", max_frames=40)
        stream = tts.stream([TEXT[:6], TEXT[6:]], seed=1, max_frames=90)
        assert stream.timings is None
        chunks = list(stream)
        assert list(company)[-1].segment.finish == "limit"
    assert stream.timings.rtf > 0
    assert np.array_equal(chunks[-1].segment.codes, speech.segments[0].codes)
    np.testing.assert_allclose(np.concatenate([chunk.samples for chunk in chunks]), speech.samples, atol=2e-5)


def test_a_drawn_seed_repeats_the_speech(tts):
    first, second = (tts.speak(TEXT, max_frames=5) for _ in range(2))
    assert not np.array_equal(first.samples, second.samples)
    assert np.array_equal(tts.speak(TEXT, max_frames=5, seed=first.seed).samples, first.samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temprature": 1}, "Did you mean temperature"),
        ({"temperature": -1}, "from 0 to 100"),
        ({"top_p": float("nan")}, "top_p must be"),
        ({"max_frames": 0}, "from 1"),
        ({"seed": 1.5}, "whole number"),
        ({"voice": "nobody"}, "ryan"),
        ({"language": "tlh"}, "english"),
        ({"instruct": "Whisper."}, "qwen3-1.7b"),
    ],
)
def test_a_bad_option_names_what_would_work(tts, options, message):
    with pytest.raises(qtts.OptionError, match=message):
        tts.stream(TEXT, **options)


@pytest.mark.parametrize("text", ["", " \n", None, b"bytes", [b"bytes"], [], "\ud800"], ids=ascii)
def test_bad_text(tts, text):
    with pytest.raises(qtts.TextError):
        tts.speak(text)


@pytest.mark.parametrize("name", ["TurboQuant", "turbo", "Q8_0", "q8"])
def test_names_of_the_q8_cache(qwen_model, name):
    with qtts.load(qwen_model(), kv_cache=name) as tts:
        assert tts.info.kv_cache == "q8"


@pytest.mark.parametrize(
    "options",
    [{"kv_cache": "q3"}, {"threads": 0}, {"threads": 1, "vocoder_threads": 2}, {"providers": ["Abacus"]}, {"gpu": 1}],
)
def test_a_bad_load_option(qwen_model, options):
    with pytest.raises(qtts.OptionError):
        qtts.load(qwen_model(), **options)


async def joined(stream):
    return np.concatenate([chunk.samples async for chunk in stream])


def test_astream_leaves_the_loop_free_while_it_encodes():
    async def run():
        stream = model.astream("say3", voice=recording())
        await asyncio.to_thread(eventually, lambda: family.encodings)
        assert family.encoded == 0
        family.may_encode.set()
        return await joined(stream), stream.timings

    with cloning_model() as (model, family):
        samples, timings = asyncio.run(run())
    assert len(samples) == 3 * family.frame_samples and timings.speaker_encoding > 0


@pytest.mark.parametrize("family", ["qwen", "pocket", "kyutai"])
def test_astream_raises_cheap_errors_at_the_call_and_speaks_as_stream_does(family, request):
    folder = request.getfixturevalue(f"{family}_model")(*["0.6B-Base"] * (family == "qwen"))
    with qtts.load(folder, threads=1) as model:
        voice = {"voice": recording() if model.can_clone else model.voices[-1]}
        languages = [{"language": "tlh"}] if model.languages else []  # a model that lists none takes any
        for wrong in ({"temprature": 1}, {"voice": "nobody"}, *languages):
            with pytest.raises(qtts.OptionError):
                model.astream(TEXT, **voice | wrong)
        with pytest.raises(qtts.TextError):
            model.astream(" ", **voice)
        options = {**voice, "seed": 1, "max_frames": 3}
        heard = asyncio.run(joined(model.astream(TEXT, live=False, **options)))
        assert np.array_equal(heard, model.speak(TEXT, **options).samples)


def test_astream_raises_a_bad_recording_at_iteration():
    with cloning_model() as (model, _):
        stream = model.astream("say3", voice=b"not a sound")
        with pytest.raises(qtts.VoiceError):
            asyncio.run(joined(stream))


def test_a_voice_waits_only_for_work_that_it_needs():
    with cloning_model() as (model, family):
        same = [model.astream("say3", voice=recording()) for _ in range(3)]
        eventually(lambda: family.encodings)
        saved = voice_from(Contents(tensors={"embedding": np.ones(4, np.float32), "codes": np.ones((2, 1), np.int32)}))
        for voice in ("second", qtts.Voice([1.0] * 4), saved):
            assert len(model.speak("say3", voice=voice).samples)
        assert family.encoded == 0
        family.may_encode.set()
        assert all(len(asyncio.run(joined(stream))) for stream in same)
        assert family.encodings == 1


def test_python_exits_only_once_an_encoder_has_returned():
    code = """
import threading
from qtts.voices import turns
from support.cloning import Cloning, model_of
from support.server import eventually
from support.server_clients import recording

class Slow(Cloning):
    def encode(self, *arguments):
        self.encodings += 1
        turns._exiting.wait()
        threading.Event().wait(0.3)
        print("returned", flush=True)
        return {"embedding": [1.0]}

model = model_of(family := Slow())
streams = [model.astream("say3", voice=recording(seed=seed)) for seed in range(3)]
eventually(lambda: family.encodings)
"""
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "returned\n", "")


def test_importing_loads_nothing_heavy():
    code = "import qtts, sys; print({'numba', 'onnxruntime', 'onnx', 'huggingface_hub'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
