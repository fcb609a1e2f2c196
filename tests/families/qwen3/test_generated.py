"""Generated checkpoints have the published shapes."""

import json
import shutil
import subprocess
import sys

import pytest
import soundfile
from safetensors import safe_open

import qtts
from qtts.families.qwen3.keys import codec_keys, talker_keys
from qtts.files.fields import Fields
from qtts.tools import generated
from qtts.tools.generated import qwen3
from qtts.tools.generated.qwen3_configs import GENERATION, codec_config, model_config
from qtts.tools.generated.qwen3_vocabulary import FULL_SIZE, generated_vocabulary
from support.hub import empty_home
from support.outside import real_configs

# Tensors and bytes of the files on the hub.
PUBLISHED = {
    "0.6B-Base": (478, 1_829_344_272),
    "0.6B-CustomVoice": (402, 1_811_626_576),
    "1.7B-Base": (480, 3_857_413_744),
    "1.7B-CustomVoice": (404, 3_833_402_552),
    "1.7B-VoiceDesign": (404, 3_833_402_552),
}
PUBLISHED_CODEC = 496, 682_293_092


@pytest.mark.parametrize("variant", qwen3.VARIANTS)
def test_the_layout_gives_the_published_file_size(variant):
    file = qwen3.talker_file(model_config(variant, False, FULL_SIZE))
    assert (len(file.tensors), file.size) == PUBLISHED[variant]


def test_the_codec_layout_gives_the_published_file_size():
    file = qwen3.codec_file(codec_config(False))
    assert (len(file.tensors), file.size) == PUBLISHED_CODEC


@pytest.mark.parametrize("variant", qwen3.VARIANTS)
def test_generated_configs_convert_as_the_published_ones_do(variant):
    folder = real_configs() / f"Qwen3-TTS-12Hz-{variant}"

    def keys(config, generation, codec):
        talker = talker_keys(Fields(config, folder), Fields(generation, folder), variant.endswith("Base"))
        return talker | codec_keys(Fields(codec, folder))

    names = "config.json", "generation_config.json", "speech_tokenizer/config.json"
    published = keys(*(json.loads((folder / name).read_text()) for name in names))
    assert keys(model_config(variant, False, FULL_SIZE), GENERATION, codec_config(False)) == published


def test_the_full_vocabulary_has_the_published_size():
    assert [len(part) for part in generated_vocabulary(FULL_SIZE)] == [151_643, 151_387]


def test_a_generated_model_is_made_once_and_its_checkpoint_dropped(monkeypatch, tmp_path, qtts_home):
    written = []

    def write_tiny(name, folder):
        written.append(folder)
        qwen3.write_checkpoint(folder, qwen3.NAMES[name])

    monkeypatch.setattr(qwen3, "write_stand_in", write_tiny)
    empty_home(monkeypatch, tmp_path, qtts_home)
    folder = generated.generated_model("qwen3-1.7b-base", "q8_0")
    assert generated.generated_model("qwen3-1.7b-base", "q8_0") == folder
    assert len(written) == 1 and not written[0].exists()
    with qtts.load(folder) as tts:
        assert tts.info.mode == "base"
    with pytest.raises(qtts.OptionError, match=r"qwen3-0\.6b"):
        generated.generated_model("qwen3-9b", "q8_0")


@pytest.fixture
def roomy_folder(tmp_path):
    """Emptied afterwards, since pytest keeps the folders of its last runs."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_a_full_size_checkpoint_is_converted_and_speaks(roomy_folder):
    checkpoint, model, wav = (roomy_folder / name for name in ("checkpoint", "model", "noise.wav"))
    qwen3.write_stand_in("qwen3-0.6b", checkpoint)
    for folder, published in ((".", PUBLISHED["0.6B-CustomVoice"]), ("speech_tokenizer", PUBLISHED_CODEC)):
        path = checkpoint / folder / "model.safetensors"
        assert (len(safe_open(path, "numpy").keys()), path.stat().st_size) == published
    text = "The quick brown fox jumps over the lazy dog, and then it rests beside the river."
    speak = ["speak", text, "-m", model, "-o", wav, "--raw", "--max-frames", "12"]
    for arguments in (["convert", checkpoint, model], speak):
        done = subprocess.run([sys.executable, "-m", "qtts", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    samples, rate = soundfile.read(wav)
    assert (len(samples), rate) == (12 * 1920, 24000)
    assert samples.std() > 0.05 and abs(samples).max() < 0.99
    with qtts.load(model) as tts:
        assert len(tts._runtime.synthesizer.tokenizer.encode(text)) < 2 * len(text.split())
