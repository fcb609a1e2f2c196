"""`qtts pull SOURCE --as NAME`, with generated models and a hub on loopback."""

import json
import shutil
import socket
import types

import onnx
import pytest

import qtts
from qtts.families import find_model
from qtts.models import catalogue, checksums, installed
from qtts.models.install import install as install_listed
from qtts.models.install import install_as, remove
from qtts.models.locate import locate
from qtts.models.verify import _source_of
from support.foreign import qts_vocoder, write_qts_ggufs
from support.hub import empty_home
from support.piper import write_voice

QWEN, TALKER, CODEC = "qwen3-0.6b", "qwen-talker-0.6b-{}-{}.gguf", "qwen-tokenizer-12hz-{}.gguf"


def install(source, name="mine", replace=False, **flags):
    folder = install_as(str(source), name, replace=replace, **flags)
    return sorted(path.name for path in folder.iterdir() if path.suffix in (".gguf", ".onnx"))


def left_over():
    return [path.name for path in catalogue.models_folder().glob("*") if path.is_dir()]


def forbid_sockets(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("It looked up a host."))


@pytest.fixture
def stick(hub, qwen_model, tmp_path):
    folder = shutil.copytree(qwen_model(), tmp_path / "stick")
    checksums.write(next(folder.glob("*talker*.gguf")))
    return folder


@pytest.fixture
def shelf(hub, qwen_model):
    """A repository of ready files. Each has the same weights; only their names differ."""
    talker, codec = (next(qwen_model().glob(f"*{part}*.gguf")).read_bytes() for part in ("talker", "tokenizer"))
    files = hub.repositories["someone/ready", "main"] = {"README.md": b"Hello."}
    for quant in ("F32", "Q8_0", "Q4_K_M"):
        files |= {TALKER.format("customvoice", quant): talker, CODEC.format(quant): codec}
    return files


def test_a_folder_is_installed_listed_used_and_removed(command, stick, monkeypatch):
    forbid_sockets(monkeypatch)
    assert f"qtts pull {stick} --as NAME" in command("pull", stick).err
    assert "ryan" in command("pull", stick, "--as", "mine").out
    shutil.rmtree(stick)
    *others, mine = json.loads(command("models", "--json").out)
    assert [each["name"] for each in others] == list(catalogue.entries())
    assert [mine[key] for key in ("name", "family", "quant", "default")] == ["mine", "qwen3", "f32", True]
    assert "speak uses mine" in command("models").out and "qwen3" in command("inspect", "mine").out
    assert command("speak", "Hi.", "-o", "-", "--max-frames", 1, "--voice", "ryan").status == 0
    assert "--source" in command("verify", "mine").out
    assert "Did you mean mine?" in command("remove", "mime").err
    assert command("remove", "mine").status == 0 and not left_over()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["pocket", "kyutai"])
def test_a_moved_model_speaks_its_presets_offline(hub, family, request, monkeypatch, tmp_path, qtts_home):
    folder = request.getfixturevalue(f"{family}_model")()
    forbid_sockets(monkeypatch)
    install(folder)
    copied = catalogue.models_folder()
    shutil.move(copied, empty_home(monkeypatch, tmp_path / "other", qtts_home) / "models")
    with qtts.load("mine") as model:
        assert len(model.speak("Hi there.", voice=model.voices[-1], max_frames=2).samples)


@pytest.mark.slow
def test_a_gguf_brings_only_what_it_needs(hub, qwen_model, pocket_model, tmp_path):
    downloads = shutil.copytree(qwen_model(), tmp_path / "downloads", ignore=shutil.ignore_patterns("*.sha256"))
    pocket = shutil.copy(next(pocket_model().glob("*.gguf")), downloads)
    (downloads / "broken.gguf").write_bytes(b"GGUF")
    talker = next(downloads.glob("*talker*.gguf"))
    assert install(talker) == [talker.name, CODEC.format("F32")]
    assert len(install(pocket, "small")) == 1 and checksums.verify(locate("small"))
    with pytest.raises(qtts.ModelError, match="several models"):
        install(downloads, "third")
    (downloads / CODEC.format("F32")).unlink()
    with pytest.raises(qtts.ModelError, match=r"no codec in .*downloads"):
        install(talker, "third")


@pytest.mark.slow
def test_a_piper_voice_is_installed_from_its_file_or_the_hub(hub, tmp_path):
    pytest.importorskip("piper")
    voice = write_voice(tmp_path / "all", "en_GB-ann-low")
    hub.publish("someone/voice", "main", tmp_path / "all")
    entry = installed.find_entry("piper:en_GB-ann-low")
    hub.publish(entry.repository, entry.revision, tmp_path / "all")
    for source, name in ((voice, "a"), ("someone/voice", "b"), (entry.name, "c"), ("a", entry.name)):
        assert install(source, name) == [voice.name] and installed.models()[name].licence == "CC0"
    voice.write_bytes(b"not a graph")
    with pytest.raises(qtts.ModelError, match="ONNX"):
        install(voice, "a", replace=True)
    assert checksums.verify(locate("a"))


@pytest.mark.slow
def test_a_split_model_of_another_engine_comes_whole(hub, qwen_checkpoint, qwen_model, tmp_path):
    folder = tmp_path / "qts"
    write_qts_ggufs(qwen_checkpoint("1.7B-CustomVoice"), folder, "qwen3-tts-1.7b-customvoice", split=True)
    onnx.save(qts_vocoder(qwen_model()), folder / "qwen3-tts-vocoder.onnx")
    hub.publish("someone/split", "main", folder)
    parts = sorted(path.name for path in folder.iterdir() if path.suffix != ".json")
    assert install(folder) == install("someone/split", "fetched") == parts and len(parts) == 4
    with qtts.load("fetched") as model:
        assert len(model.speak("Hi.", max_frames=2).samples)


@pytest.mark.slow
def test_a_checkpoint_is_converted(hub, qwen_checkpoint):
    hub.publish("someone/tuned", "main", qwen_checkpoint())
    install(qwen_checkpoint(), "near", quant="F16")
    install("someone/tuned", QWEN)
    assert [(name, found.quant) for name, found in installed.models().items()] == [(QWEN, "q8_0"), ("near", "f16")]
    assert len(hub.starts_of("model.safetensors")) == 1
    entry = installed.find_entry(QWEN)
    hub.publish(entry.repository, entry.revision, qwen_checkpoint())
    remove(QWEN)
    assert _source_of(find_model(locate("near"))[1], None, None)[0].folder == qwen_checkpoint()
    assert install(QWEN, "large", quant="f32")[0] == TALKER.format("customvoice", "F32")
    assert installed.models()["large"].licence == entry.licence


@pytest.mark.parametrize(("quant", "taken"), [pytest.param(None, "Q8_0", marks=pytest.mark.slow), ("q4_k_m", "Q4_K_M")])
def test_a_repository_gives_only_the_pair_of_one_type(hub, shelf, quant, taken):
    pair = [TALKER.format("customvoice", taken), CODEC.format(taken)]
    assert install("someone/ready", quant=quant) == pair == [name for name, _ in hub.downloads]
    assert installed.models()["mine"].quant == taken.lower()


@pytest.mark.slow
def test_a_repository_of_several_models_needs_a_choice(hub, shelf):
    with pytest.raises(qtts.OptionError, match="f32, q4_k_m, q8_0"):
        install("someone/ready", quant="q5_0")
    base = TALKER.format("base", "BF16")
    shelf[base] = shelf[TALKER.format("base", "Q8_0")] = shelf[TALKER.format("customvoice", "F32")]
    with pytest.raises(qtts.ModelError, match=r"several models.*hf://someone/ready/qwen-talker-0.6b-base-Q8_0\.gguf"):
        install("someone/ready")
    with pytest.raises(qtts.OptionError, match="is bf16"):
        install(f"hf://someone/ready/{base}", quant="f32")
    assert not hub.downloads
    assert install(f"hf://someone/ready/{base}") == [base, CODEC.format("F32")]


def test_damage_is_found_and_the_earlier_model_stays(stick):
    install(stick)
    codec = stick / CODEC.format("F32")
    codec.write_bytes(codec.read_bytes()[:-64] + b"\1" * 64)
    with pytest.raises(qtts.ModelError, match="already a model named mine"):
        install(stick)
    with pytest.raises(qtts.ModelError) as failure:
        install(stick, replace=True)
    assert f"{codec} is damaged" in str(failure.value)
    assert left_over() == ["mine"] and checksums.verify(locate("mine"))


@pytest.mark.slow
def test_a_full_disk_is_told_before_copying(stick, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    with pytest.raises(qtts.OutputError, match="Installing mine needs"):
        install(stick)
    assert not left_over()


@pytest.mark.slow
def test_a_catalogue_name_is_never_downloaded_over(command, hub, stick, pocket_checkpoint):
    for source, name in ((stick, "pocket"), (pocket_checkpoint(), QWEN)):
        with pytest.raises(qtts.ModelError, match="catalogue's name for"):
            install(source, name)
    install(stick, QWEN)
    assert install_listed(QWEN) == locate(QWEN)
    assert "--replace" in command("pull", QWEN, "--quant", "q4_0").err
    (locate(QWEN) / CODEC.format("F32")).unlink()
    assert "incomplete" in command("speak", "Hi.", "-o", "-", "-m", QWEN).err and hub.requests == 0
    assert command("remove", QWEN).status == 0 and not left_over()


@pytest.mark.parametrize("flags", [{"keep": True}, {"vocoder_snr": 0.0}, {"calibration": False}])
def test_a_flag_that_does_not_apply_is_refused(stick, flags):
    with pytest.raises(qtts.OptionError, match=next(iter(flags)).replace("_", "-")):
        install(stick, **flags)


def test_a_bad_name_or_source_is_refused(hub, stick):
    install(stick)
    unsafe = "", "a/b", "..", ".a", "a.", "a b", "a:b", "a=b", "nul", "COM1.x", "a.gguf", "a" * 61
    for name in (*unsafe, "Mine", "POCKET"):
        with pytest.raises(qtts.OptionError, match=r"cannot name a model|only in case"):
            install(stick, name, replace=True)
    for source in (stick / "absent", "models/absent.gguf", "absent"):
        with pytest.raises(qtts.ModelError, match="no file or folder"):
            install(source, "other")
    assert left_over() == ["mine"] and hub.requests == 0
