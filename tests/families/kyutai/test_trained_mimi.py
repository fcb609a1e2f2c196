"""Real speech through Mimi with its trained weights. Only the model that shares its checkpoint is generated."""

import itertools

import numpy as np
import pytest
import soundfile
import soxr

import qtts
from qtts.families.kyutai.codec import Codec
from qtts.families.kyutai.files import ModelFile
from qtts.models.convert import convert
from qtts.options import LoadOptions
from qtts.tools.generated.kyutai import published_config, write_checkpoint
from qtts.tools.intelligibility import SENTENCES
from support import mimi
from support.kyutai import LARGE, SMALL, tiny
from support.outside import oracle_python, run_oracle
from support.qwen import decibels
from support.whisper import transcribe, word_error_rate

pytestmark = pytest.mark.slow
TEXT, RATE, FRAME = " ".join(SENTENCES[:4]), 24000, 1920
WINDOW_FRAMES, OPENING_FRAMES, LEAST_DECIBELS = 125, 25, 70


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """The small model's, because only it keeps the encoder, but with all the codebooks of the large one."""
    oracle_python()  # skips before anything is downloaded
    large, folder = published_config(LARGE), tmp_path_factory.mktemp("checkpoint")
    keys = "card", "n_q", "dep_q", "delays", "depformer_weights_per_step_schedule"
    write_checkpoint(folder, tiny(SMALL, **{key: large[key] for key in keys})[0])
    mimi.write_for_moshi(mimi.download(), folder / large["mimi_name"])
    return folder


@pytest.fixture(scope="module")
def codec(checkpoint, tmp_path_factory):
    path = convert(checkpoint, tmp_path_factory.mktemp("converted") / "model")
    return Codec(ModelFile(path), LoadOptions.parse({"threads": 1}))


@pytest.fixture(scope="module")
def speech(checkpoint, piper_model):
    with qtts.load(piper_model) as tts:
        spoken = tts.speak(TEXT, seed=1)
    samples = soxr.resample(spoken.samples, spoken.sample_rate, RATE)
    return np.pad(samples, (0, -len(samples) % FRAME))


@pytest.fixture(scope="module")
def official(checkpoint, speech, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    np.save(folder / "speech.npy", speech)
    weights = checkpoint / published_config(SMALL)["mimi_name"]
    paths = {"weights": weights, "downloaded": mimi.download(), "samples": folder / "speech.npy"}
    case = {key: str(path) for key, path in paths.items()} | {"opening": OPENING_FRAMES}
    return run_oracle("mimi", case, folder)


@pytest.fixture(scope="module")
def codes(codec, speech):
    return codec.encode(speech)


@pytest.fixture(scope="module")
def decoded(codec, codes):
    """In uneven chunks, as a live stream's are."""
    decoder, ends = codec.decoder(), itertools.accumulate(itertools.cycle([1, 2, 5, 1, 16]))
    chunks = np.split(codes, list(itertools.takewhile(lambda end: end < len(codes), ends)))
    return np.concatenate([decoder.decode(chunk) for chunk in chunks])


def test_the_renamed_weights_are_the_published_ones(official):
    """A mistake in renaming would reach qtts and moshi alike, so transformers reads the file as it came."""
    np.testing.assert_array_equal(official["codes"][:OPENING_FRAMES], official["opening"])


def test_the_codes_are_the_official_ones(codes, official):
    print(f"{codes.shape} codes")
    assert len(codes) > WINDOW_FRAMES  # so that attention has had to forget
    np.testing.assert_array_equal(codes, official["codes"])


def test_the_streamed_samples_are_the_official_ones(decoded, official):
    print(f"{(measured := decibels(decoded, official['samples'])):.1f} dB")
    assert measured > LEAST_DECIBELS


def test_whisper_recovers_the_words(speech, decoded, tmp_path):
    """It mishears a few in Piper's own speech, so the codec answers for the difference."""
    paths = [tmp_path / "before.wav", tmp_path / "after.wav"]
    for path, samples in zip(paths, (speech, decoded), strict=True):
        soundfile.write(path, samples, RATE)
    before, after = transcribe(paths)
    print(f"Said:   {TEXT}\nBefore: {before}\nAfter:  {after}")
    assert word_error_rate(TEXT, before) < 0.1
    assert word_error_rate(before, after) < 0.05
