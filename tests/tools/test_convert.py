import shutil
import types
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.files import hashes
from qtts.machine import cache_folder
from qtts.models.convert import convert
from qtts.models.origin import recorded_source
from qtts.weights.gguf_file import GGUFFile
from support.hub import serving


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_hub_id_gives_the_same_model_as_its_folder(qwen_checkpoint, tmp_path, monkeypatch):
    local = convert(str(qwen_checkpoint()), tmp_path / "local")
    with serving(monkeypatch) as hub:
        hub.publish("someone/tuned", "v2", qwen_checkpoint())
        remote = convert("someone/tuned@v2", tmp_path / "remote")
    assert recorded_source(remote) == "someone/tuned@v2"
    ours, theirs = (GGUFFile(path) for path in (local, remote))
    assert dict(ours.fields.values) == {
        key: value for key, value in theirs.fields.values.items() if ".source." not in key
    }
    assert list(ours.tensors) == list(theirs.tensors)
    assert all(np.array_equal(ours.read(ours.info(name)), theirs.read(theirs.info(name))) for name in ours.tensors)
    local_parts, remote_parts = (
        {name: data for name, data in contents(main.parent).items() if not name.startswith(main.stem)}
        for main in (local, remote)
    )
    assert len(local_parts) == 2 and local_parts == remote_parts
    assert not list(cache_folder().glob("downloads/someone*"))


def test_an_entry_file_is_a_source(tmp_path):
    (tmp_path / "voice.onnx").write_bytes(b"graph")
    (tmp_path / "voice.onnx.json").write_bytes(b"{}")
    convert(str(tmp_path / "voice.onnx"), tmp_path / "out", "f32")
    files = contents(tmp_path / "out")
    assert files.pop("voice.sha256") and files == {"voice.onnx": b"graph", "voice.onnx.json": b"{}"}


def test_a_second_model_in_the_folder_is_announced(qwen_checkpoint, tmp_path, caplog):
    first = convert(qwen_checkpoint(), tmp_path, "q8_0")
    assert not caplog.text
    convert(qwen_checkpoint(), tmp_path, "q8_0")
    assert "Replacing" in caplog.text
    second = convert(qwen_checkpoint(), tmp_path, "f32")
    assert f"also holds {first.name}" in caplog.text and first.exists() and second.exists()


def test_the_codec_of_another_model_is_not_replaced(qwen_checkpoint, tmp_path):
    convert(qwen_checkpoint(), tmp_path, "q8_0")
    before = contents(tmp_path)
    with pytest.raises(qtts.OutputError, match="new folder"):
        convert(qwen_checkpoint(seed=77), tmp_path, "f32")
    assert contents(tmp_path) == before


def test_an_interrupted_run_leaves_nothing(qwen_checkpoint, tmp_path, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("qtts.graphs.stored.Recipe.save_beside", interrupt)
    with pytest.raises(KeyboardInterrupt):
        convert(qwen_checkpoint(), tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_found_before_writing(qwen_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=100))
    with pytest.raises(qtts.OutputError, match="is free"):
        convert(qwen_checkpoint(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_named(qwen_checkpoint, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(qtts.OptionError, match="q8_0"):
        convert(qwen_checkpoint(), tmp_path / "out", "q3")
    with pytest.raises(qtts.ModelError, match="no checkpoint at"):
        convert(str(tmp_path / "missing"), tmp_path / "out")
    with pytest.raises(qtts.ModelError, match="not a checkpoint"):
        convert(tmp_path, tmp_path / "out")
    with pytest.raises(qtts.OutputError, match="Give a folder"):
        convert(qwen_checkpoint(), tmp_path / "file")


TALKER = "qwen-talker-0.6b-customvoice-Q8_0"


@pytest.mark.parametrize(
    "name",
    ["vocoder.onnx", "qwen-tokenizer-12hz-F32.gguf"]
    + [TALKER + suffix for suffix in (".gguf", ".sha256", ".source", ".int8-vocoder")],
)
def test_somebodys_file_stays_and_no_weights_are_fetched(qwen_checkpoint, tmp_path, monkeypatch, name):
    (tmp_path / name).write_bytes(b"mine")
    (tmp_path / "vocoder.sha256").write_text(f"{hashes.of_file(tmp_path / name)}  vocoder.onnx\n")
    before = contents(tmp_path)
    with serving(monkeypatch) as hub:
        hub.publish("other/tuned", "main", qwen_checkpoint())
        with pytest.raises(qtts.OutputError, match=f"{name}: the file of that name"):
            convert("other/tuned", tmp_path)
        assert not hub.starts_of("model.safetensors")
    assert contents(tmp_path) == before


@pytest.fixture
def voice(tmp_path):
    for name in ("voice.onnx", "voice.onnx.json", "MODEL_CARD"):
        (tmp_path / name).write_bytes(b"{}")
    return tmp_path / "voice.onnx"


@pytest.mark.parametrize("name", ["voice.onnx.json", "MODEL_CARD"])
def test_an_edit_of_an_earlier_output_stays(voice, tmp_path, name):
    out = convert(voice, tmp_path / "out", "f32").parent
    (out / name).write_bytes(b"{ }")
    with pytest.raises(qtts.OutputError, match="edited"):
        convert(voice, out, "f32")
    assert (out / name).read_bytes() == b"{ }"


def test_a_conversion_that_stopped_while_moving_in_can_be_repeated(voice, tmp_path, monkeypatch):
    def stop_at_the_list(path, target, replace=Path.replace):
        if target == out / "voice.sha256":
            raise KeyboardInterrupt
        return replace(path, target)

    out = tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_the_list)
        convert(voice, out, "f32")
    voice.write_bytes(b"newer")
    assert convert(voice, out, "f32").read_bytes() == b"newer" and len(contents(out)) == 4
