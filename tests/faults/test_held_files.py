"""A loaded model keeps its sound, whatever becomes of the names of its files."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.families import find_model
from qtts.graphs import stored
from qtts.models import checksums
from qtts.models.convert import convert
from support.recordings import hum

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Windows refuses to replace or delete an open file")
# The family, its variant, and whether it clones. Only a Qwen3-TTS without presets does.
MODELS = [
    ("qwen", "0.6B-Base", True),
    ("pocket", "english", True),
    ("kyutai", "kyutai-0.75b", True),
    pytest.param("qwen", "0.6B-CustomVoice", False, marks=pytest.mark.slow),
    pytest.param("kyutai", "kyutai-1.6b", False, marks=pytest.mark.slow),
]


def load(folder):
    return qtts.load(folder, threads=1, chunk_frames=0)


def sound(tts, clones):
    """Of a preset and a clone. On a model that has not spoken yet, each reads weights that loading did not."""
    voices = tts.voices[-1:]
    if clones:
        transcript = "Some words." if tts.info.family == "qwen3" else None
        voices.append(tts.clone((hum(1.2), 24000), transcript))
    speeches = [tts.speak("Hello there.", voice=voice, seed=1, raw=True, max_frames=2) for voice in voices]
    return np.concatenate([speech.samples for speech in speeches])


def rename_over(folder, other):
    for file in other.iterdir():
        shutil.copyfile(file, folder / "new")
        (folder / "new").replace(folder / file.name)


@pytest.fixture
def folder(home, tmp_path, monkeypatch):
    """A relative path."""
    monkeypatch.chdir(tmp_path)
    return Path("model")


@pytest.mark.parametrize("family, variant, clones", MODELS)
@pytest.mark.slow
def test_a_loaded_model_keeps_its_sound(family, variant, clones, request, folder, home, tmp_path):
    model, checkpoint = (request.getfixturevalue(f"{family}_{kind}") for kind in ("model", "checkpoint"))
    shutil.copytree(model(variant), folder)
    with load(folder) as tts:
        expected = sound(tts, clones)
    whole_path = folder.absolute()

    def convert_over():
        checksums.write(find_model(whole_path)[1])  # as an earlier conversion leaves it
        convert(checkpoint(variant, seed=1), whole_path, quant="f32")

    changes = [
        lambda: os.chdir(tmp_path.parent),
        lambda: shutil.rmtree(home / "cache" / "models"),
        lambda: rename_over(whole_path, model(variant, seed=1)),
        convert_over,
        lambda: shutil.rmtree(whole_path),
    ]
    loaded = [load(folder) for _ in changes]
    for change, tts in zip(changes, loaded, strict=True):
        change()
        with tts:
            np.testing.assert_array_equal(sound(tts, clones), expected)
        if change is convert_over:  # and the old model has left nothing in the cache that the new one would use
            with load(whole_path) as new, load(model(variant, seed=1)) as same:
                replaced = sound(new, clones)
                np.testing.assert_array_equal(replaced, sound(same, clones))
            assert not np.array_equal(replaced, expected)


@pytest.mark.parametrize("is_deleted", [False, True], ids=["replaced", "deleted"])
def test_a_file_may_go_just_as_onnx_runtime_opens_it(is_deleted, pocket_model, folder, monkeypatch):
    other, real_session = pocket_model(seed=1), stored.Session
    shutil.copytree(pocket_model(), folder)

    def late_session(*arguments, **options):
        shutil.rmtree(folder, ignore_errors=True)
        if not is_deleted:
            shutil.copytree(other, folder)
        return real_session(*arguments, **options)

    with load(folder) as first, load(folder) as second:
        expected = sound(first, clones=True)
        monkeypatch.setattr(stored, "Session", late_session)
        np.testing.assert_array_equal(sound(second, clones=True), expected)


def test_links_may_be_pointed_elsewhere(pocket_model, folder):
    (file,), (other,) = pocket_model().glob("*.gguf"), pocket_model(seed=1).glob("*.gguf")
    folder.mkdir()
    link = folder / "linked.gguf"
    link.symlink_to(file)
    with load(folder) as first, load(folder) as second:
        expected = sound(first, clones=True)
        link.unlink()
        link.symlink_to(other)
        np.testing.assert_array_equal(sound(second, clones=True), expected)


@pytest.mark.slow
def test_a_piper_voice_outlives_its_folder(piper_model, folder, tmp_path):
    shutil.copytree(piper_model, folder)
    with qtts.load(folder) as first, qtts.load(folder) as second:
        expected = first.speak("Hello there.", seed=1).samples
        shutil.rmtree(folder)
        os.chdir(tmp_path.parent)
        np.testing.assert_array_equal(second.speak("Hello there.", seed=1).samples, expected)
