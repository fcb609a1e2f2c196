"""A converted folder names its licence and source, says nothing of this machine, and shows any damage."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import gguf
import psutil
import pytest
import yaml

import qtts
from qtts.files.hub import Source
from qtts.models import checksums
from qtts.models.convert import convert
from qtts.models.origin import recorded_source
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.provenance import general_keys
from support.hub import serving

CARD = "\ufeff---\r\nlicense: apache-2.0\r\nbase_model:\r\n- maker/base\r\n- /home/secret/base\r\n---\r\n# Model\r\n"


def general(path):
    fields = gguf.GGUFReader(path).fields
    return {key.removeprefix("general."): each.contents() for key, each in fields.items() if key.startswith("general.")}


def require_private(folder, tmp_path):
    for path in folder.iterdir():
        assert not [word for word in ("secret", tmp_path.name, "127.0.0.1") if word.encode() in path.read_bytes()], path


@pytest.fixture(scope="module")
def converted(qwen_checkpoint, tmp_path_factory):
    return convert(qwen_checkpoint(), tmp_path_factory.mktemp("shared"))


@pytest.fixture
def main(converted, tmp_path):
    return shutil.copytree(converted.parent, tmp_path / "moved") / converted.name


@pytest.mark.parametrize("family", ["qwen", "pocket", "kyutai"])
def test_each_family_has_the_standard_keys_and_no_local_path(family, request, tmp_path):
    made = request.getfixturevalue(f"{family}_checkpoint")()
    source = folder = shutil.copytree(made if made.is_dir() else made.parent, tmp_path / "secret")
    (folder / "README.md").write_bytes(CARD.encode())
    extra = {"run": {"folder": str(folder), "data": [r"C:\secret\clips"]}}
    if family == "pocket":
        source = folder / made.name
        settings = yaml.safe_load(made.read_bytes()) | extra | {"user": "secret"}
        settings |= {"weights_path": str(folder / "model.safetensors"), "replace_characters": {"&": "and/or"}}
        source.write_text(yaml.safe_dump(settings))
    else:
        (folder / "config.json").write_text(json.dumps(json.loads((made / "config.json").read_bytes()) | extra))
    main = convert(source, tmp_path / "out")
    keys = general(main)
    assert keys["name"] and (keys["license"], keys["file_type"], keys["quantization_version"]) == ("apache-2.0", 7, 2)
    assert (keys["base_model.count"], keys["base_model.0.repo_url"]) == (1, "https://huggingface.co/maker/base")
    assert family != "pocket" or b"and/or" in main.read_bytes()
    require_private(main.parent, tmp_path)
    assert checksums.verify(main) and recorded_source(main) == str(source.resolve())


@pytest.mark.slow
def test_calibrating_keeps_the_keys_and_adds_no_local_path(qwen_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("qtts.families.qwen3.calibration._FRAMES", 6)
    main = convert(shutil.copytree(qwen_checkpoint(), tmp_path / "secret"), tmp_path / "out", "q4_0", vocoder="int8")
    require_private(main.parent, tmp_path)
    assert general(main)["file_type"] == 2 and checksums.verify(main)
    assert main.with_suffix(".int8-vocoder").name in checksums.listed(main)
    main.with_suffix(".int8-vocoder").unlink()  # the way back to a float vocoder
    assert checksums.verify(main)


@pytest.mark.slow
def test_a_hub_source_is_named_and_its_mirror_is_not(qwen_checkpoint, tmp_path, monkeypatch):
    with serving(monkeypatch) as hub:
        hub.publish("someone/tuned", "v2", qwen_checkpoint())
        main = convert("someone/tuned@v2", tmp_path / "out", "f32")
    keys = general(main)
    assert keys["source.url"] == "https://huggingface.co/someone/tuned/tree/v2" and keys["file_type"] == 0
    assert "license" not in keys and "quantization_version" not in keys
    require_private(main.parent, tmp_path)


@pytest.mark.parametrize(
    ("card", "stated", "expected"),
    [
        ("# No settings", None, []),
        ("---\nlicense: unknown\n---", None, []),
        ("---\nlicense: [\n---", None, []),
        ("---\nlicense: [mit, cc0-1.0]\n---", None, ["mit AND cc0-1.0"]),
        ("---\nlicense: other\nlicense_name: own\nlicense_link: /srv/LICENSE\n---", None, ["other", "own"]),
        ("---\nlicense: mit\n---", "CC-BY-4.0; voices vary", ["CC-BY-4.0", "CC-BY-4.0; voices vary"]),
    ],
)
def test_the_licence(card, stated, expected, tmp_path):
    (tmp_path / "README.md").write_text(card)
    source = Source(tmp_path)
    source.licence = stated
    assert [value for key, value in general_keys(source, "f32").items() if "license" in key] == expected


def test_a_local_source_is_known_only_on_its_machine(main, qwen_checkpoint, tmp_path, monkeypatch):
    assert recorded_source(main) == str(qwen_checkpoint().resolve())
    monkeypatch.setenv("QTTS_HOME", str(tmp_path / "elsewhere"))
    assert recorded_source(main) is None
    main.with_suffix(".source").write_text('{"format_version": 1, "source": "/an/earlier/record"}')
    assert recorded_source(main) == "/an/earlier/record"


def test_each_of_two_models_lists_its_own_files(main, qwen_checkpoint):
    other = convert(qwen_checkpoint(), main.parent, "f32")
    written = main.with_suffix(".sha256").read_bytes()
    checksums.write(main)
    assert main.with_suffix(".sha256").read_bytes() == written
    assert set(checksums.listed(main)) ^ set(checksums.listed(other)) == {main.name, other.name}
    assert f"{hashlib.sha256(main.read_bytes()).hexdigest()}  {main.name}\n".encode() in written
    assert checksums.verify(main.parent)
    if shutil.which("sha256sum"):
        subprocess.run(["sha256sum", "-c", main.with_suffix(".sha256").name], cwd=main.parent, check=True)
    other.unlink()
    assert checksums.verify(main.parent)


@pytest.mark.parametrize("pattern", ["*talker*.gguf", "*tokenizer*.gguf", "vocoder.onnx"])
def test_a_flipped_bit_or_a_missing_file_is_named(main, pattern):
    path = next(main.parent.glob(pattern))
    data = path.read_bytes()
    for at in (0, len(data) // 2):
        path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        for model in (main, main.parent):
            with pytest.raises(qtts.ModelError, match=rf"{path.name} is damaged.*Copy the model again"):
                checksums.verify(model)
    path.unlink()
    with pytest.raises(qtts.ModelError, match=rf"{path.name} is missing|lacks the model file"):
        checksums.verify(main.parent)


def test_the_list_may_be_absent_or_resaved_but_not_damaged(main):
    path = main.with_suffix(".sha256")
    lines = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + lines.replace(b"\n", b"\r\n").replace(b"  ", b" *"))
    assert checksums.verify(main)
    for damaged in (b"", lines[1:], lines + b"0" * 64 + b"  ../outside\n"):
        path.write_bytes(damaged)
        with pytest.raises(qtts.ModelError, match=r"sha256 is damaged"):
            checksums.verify(main)
    path.unlink()
    assert checksums.verify(main) is False and checksums.verify(main.parent) is False


@pytest.mark.parametrize("error", [KeyboardInterrupt, pytest.param(OSError, marks=pytest.mark.slow)])
def test_an_interrupted_run_closes_its_files_to_remove_them(qwen_checkpoint, tmp_path, monkeypatch, error):
    def interrupt(recipe, file):
        again = GGUFFile(file.path)
        raise error(str(again.path))

    def like_windows(folder, remove=shutil.rmtree, **options):
        if not any(Path(file.path).is_relative_to(folder) for file in psutil.Process().open_files()):
            remove(folder, **options)

    monkeypatch.setattr("qtts.graphs.stored.Recipe.save_beside", interrupt)
    monkeypatch.setattr(shutil, "rmtree", like_windows)
    with pytest.raises((KeyboardInterrupt, qtts.OutputError)):
        convert(qwen_checkpoint(), tmp_path / "out")
    assert not list(tmp_path.iterdir())
