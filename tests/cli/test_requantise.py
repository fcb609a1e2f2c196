"""Work on a GGUF that one already has: requantising, inspecting, verifying and editing it."""

import gc
import json
import shutil
import sys
import traceback

import gguf
import psutil
import pytest
import threadpoolctl
from gguf.scripts import gguf_new_metadata

import qtts
from qtts.families import find_model
from qtts.graphs.session import Session
from qtts.kernels.team import Team
from qtts.models import catalogue, checksums, installed
from qtts.models.convert import convert
from qtts.models.install import install
from qtts.models.origin import recorded_source
from qtts.weights.gguf_file import GGUFFile
from support.foreign import write_qts_ggufs, write_qwentts_pair
from support.piper import write_voice
from support.recordings import hum

slow = pytest.mark.slow


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def facts(command, *arguments):
    return json.loads(command("inspect", *arguments, "--json").out)


@pytest.fixture
def shared(hub, pocket_model, tmp_path):
    """The main file of a model that came from another machine."""
    main = find_model(shutil.copytree(pocket_model(), tmp_path / "shared"))[1]
    (main.parent / "LICENSE").write_text("Share it.")
    checksums.write(main)
    return main


@pytest.fixture
def few_frames(monkeypatch):
    monkeypatch.setattr("qtts.families.qwen3.calibration._FRAMES", 6)


@pytest.fixture
def rename(monkeypatch):
    def run(main):
        edited = main.with_name("edited")
        name = "A name that is long enough to change the size of the file, for all its padding"
        monkeypatch.setattr(sys, "argv", ["", str(main), str(edited), "--general-name", name, "--force"])
        monkeypatch.setattr("logging.basicConfig", lambda **_: None)
        gguf_new_metadata.main()
        edited.replace(main)

    return run


@pytest.mark.parametrize(
    ("family", "quant", "calibration"),
    [
        ("pocket", "q8_0", False),
        pytest.param("qwen", "mixed", False, marks=slow),
        pytest.param("kyutai", "q6_k", False, marks=slow),
        pytest.param("pocket", "q4_0", True, marks=slow),
    ],
)
def test_a_lossless_model_gives_what_its_checkpoint_gives(family, quant, calibration, request, tmp_path, caplog):
    checkpoint = request.getfixturevalue(f"{family}_checkpoint")()
    exact = convert(checkpoint, tmp_path / "exact", "f32")
    convert(checkpoint, tmp_path / "direct", quant, calibration=calibration)
    main = convert(exact.parent, tmp_path / "again", quant, calibration=calibration)
    assert contents(main.parent) == contents(tmp_path / "direct") and "already rounded" not in caplog.text
    assert recorded_source(main) == str(checkpoint.resolve())


def test_the_own_folder_loses_nothing_and_a_lossy_source_is_told(command, shared):
    before = contents(shared.parent)
    small = convert(shared.parent, shared.parent, "q4_0", calibration=False)
    for source, quant in ((shared, "f32"), (small, "f32"), (small, "q4_0")):
        assert "would be lost" in command("convert", source, shared.parent, "--quant", quant).err
    assert before.items() < contents(shared.parent).items()
    done = command("convert", small, shared.parent.with_name("wider"))
    assert done.err.count("already rounded to q4_0") == 1
    found = facts(command, shared.parent.with_name("wider"), "--tensors")
    assert found["requantised_from"] == "q4_0" and found["voices"] == facts(command, shared)["voices"]
    assert (shared.parent.with_name("wider") / "LICENSE").exists()


def test_inspect_gives_numbers(command, shared):
    found, tensors = facts(command, shared, "--tensors"), gguf.GGUFReader(shared).tensors
    assert found["file_size"] == shared.stat().st_size and found["clones"] is True
    assert found["parameters"] == sum(each.n_elements for each in tensors)
    assert found["tensors"]["types"] == {"F32": len(tensors)} and isinstance(found["backbone"]["layers"], int)
    listed = [(each["name"], each["shape"], each["bytes"]) for each in found["tensors"]["list"]]
    assert listed == [(each.name, list(each.data.shape), each.n_bytes) for each in tensors]


@slow
def test_calibration_keys_go_with_the_rounding_that_they_describe(command, shared, tmp_path):
    small = convert(shared, tmp_path / "small", "q4_0")
    assert facts(command, small)["held_out_q8_0"]["latent_snr_db"] > 10
    assert convert(small, tmp_path / "same", "q4_0").read_bytes() == small.read_bytes()
    assert b"qtts.calibration" not in convert(small, tmp_path / "other", "q5_0", calibration=False).read_bytes()
    assert json.loads(command("verify", small, "--json").out)["source"] == str(shared.parent)


@slow
def test_another_engines_pair_gets_an_int8_vocoder_and_keeps_it(hub, qwen_checkpoint, few_frames, tmp_path):
    pair = write_qwentts_pair(qwen_checkpoint(), tmp_path / "pair", "Q4_K_M")
    before = contents(pair)
    convert(pair, pair, "q8_0")
    assert before.items() < contents(pair).items()
    main = convert(pair / "qwen-talker-tiny-Q4_K_M.gguf", tmp_path / "out", "f16", vocoder="int8")
    with qtts.load(convert(main, tmp_path / "again")) as model:
        assert model.info.weight_type == "q8_0, int8 vocoder" and len(model.speak("Hi.", max_frames=2).samples)
    assert not convert(main, tmp_path / "float", vocoder="f32").with_suffix(".int8-vocoder").exists()


@slow
def test_the_qts_engines_layout_is_refused(qwen_checkpoint, tmp_path):
    with pytest.raises(qtts.ModelError, match="cannot requantise"):
        convert(write_qts_ggufs(qwen_checkpoint(), tmp_path / "qts", "qwen3-tts-0.6b"), tmp_path / "out")


@slow
def test_an_installed_model_is_requantised_and_takes_its_voices(command, shared, tmp_path):
    with qtts.load(shared) as model:
        voice = model.clone((hum(1.2), 24000))
    assert command("pull", shared.parent, "--as", "mine", "--quant", "f16", "--threads", 1).status == 0
    assert command("pull", "mine", "--threads", 1).status == 0 and installed.find("mine").quant == "f16"
    assert "installed model's folder" in command("convert", "mine", installed.find("mine").folder).err
    assert command("pull", "mine", "--as", "mine", "--replace", "--quant", "q8_0").status == 0
    with qtts.load(convert("mine", tmp_path / "out", "q5_0", calibration=False)) as model:
        assert len(model.speak("Hi.", voice=voice, max_frames=2).samples)
    assert facts(command, tmp_path / "out")["requantised_from"] == "f16 and q8_0"


@slow
def test_threads_bound_the_work_and_leave_the_result(qwen_checkpoint, few_frames, tmp_path, monkeypatch):
    options = {"quant": "q4_0", "vocoder": "int8"}
    convert(qwen_checkpoint("0.6B-Base"), tmp_path / "all", **options)
    counts = set()

    def counting(start, at):
        def counted(*arguments, **keywords):
            pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
            counts.update([arguments[at], *(pool["num_threads"] for pool in pools)])
            start(*arguments, **keywords)

        return counted

    monkeypatch.setattr(Team, "__init__", counting(Team.__init__, 1))
    monkeypatch.setattr(Session, "__init__", counting(Session.__init__, 3))
    convert(qwen_checkpoint("0.6B-Base"), tmp_path / "one", **options, threads=1)
    assert counts == {1} and contents(tmp_path / "one") == contents(tmp_path / "all")


@slow
@pytest.mark.parametrize(
    "place", ["qtts.calibration.statistics.Moments.add", "qtts.families.qwen3.calibration.fidelity"]
)
def test_a_failure_lets_go_of_every_file_and_keeps_its_traceback(place, qwen_model, few_frames, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(place, interrupt)
    process = psutil.Process()
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt) as failure:
            convert(qwen_model(), tmp_path / "out", "q4_0", calibration="Moments" in place, vocoder="int8")
        held = [*process.open_files(), *getattr(process, "memory_maps", list)()]
    finally:
        gc.enable()
    assert not [each.path for each in held if str(tmp_path) in each.path] and not list(tmp_path.iterdir())
    assert traceback.extract_tb(failure.tb)[-1].name == "interrupt"


def test_a_received_copy_verifies_with_less_to_say(command, shared, tmp_path):
    done = command("verify", shared, "--json")
    assert done.status == 0 and json.loads(done.out)["checksums"] and "kv_cache" not in json.loads(done.out)
    assert command("verify", shared, "--source", tmp_path / "absent").status == 1
    shared.with_suffix(".source").write_text('{"format_version": 1, "source": "someone/private"}')
    done = command("verify", shared)
    assert done.status == 0 and "not measured" in done.out


def test_edited_metadata_is_told_from_damage(command, shared, rename):
    rename(shared)
    refused, edited = command("pull", shared.parent, "--as", "mine"), shared.read_bytes()
    assert "weights are intact" in refused.err and f"deleting {shared.with_suffix('.sha256')}" in refused.err
    at = next(iter(GGUFFile(shared).tensors.values())).offset
    shared.write_bytes(edited[:at] + bytes([edited[at] ^ 1]) + edited[at + 1 :])
    assert "is damaged:" in command("convert", shared, shared.parent / "out").err
    shared.write_bytes(edited)
    shared.with_suffix(".sha256").unlink()
    assert checksums.verify(convert(shared, shared.parent / "out"))


@slow
def test_an_edited_model_is_not_downloaded_over(command, hub, qwen_checkpoint, rename):
    entry = catalogue.entries()["qwen3-0.6b"]
    hub.publish(entry.repository, entry.revision, qwen_checkpoint())
    main = find_model(install(entry.name))[1]
    rename(main)
    edited, requests = main.read_bytes(), hub.requests
    assert command("pull", entry.name).status == 0 and "weights are intact" in command("verify", entry.name).err
    assert main.read_bytes() == edited
    main.rename(main.with_name("edited.gguf"))
    assert "give it that name" in command("pull", entry.name).err and hub.requests == requests


def test_a_piper_folder_is_copied(command, tmp_path):
    voice = write_voice(tmp_path / "all", "en_GB-ann-low")
    assert "cannot be quantised" in command("convert", voice.parent, tmp_path / "out", "--quant", "q8_0").err
    assert convert(voice.parent, tmp_path / "out").read_bytes() == voice.read_bytes()
    voice.with_suffix(".onnx.json").unlink()
    assert ".onnx.json beside it" in command("convert", voice.parent, tmp_path / "other").err


def test_a_copy_in_the_same_type_does_not_make_a_model_its_own_source(shared, tmp_path):
    copy = convert(shared, tmp_path / "copy", "f32")
    assert contents(copy.parent) == contents(shared.parent)
    assert recorded_source(shared) is recorded_source(copy) is None
