"""piper:VOICE, with generated voices on a hub on loopback."""

import json
import re
import unicodedata

import huggingface_hub.constants  # noqa: F401  (it reads HF_ENDPOINT once, which must not be while a test sets it)
import numpy as np
import pytest

import qtts
from qtts.cli.serve import _named
from qtts.models import catalogue, installed
from qtts.models.install import install
from qtts.models.locate import locate
from support.hub import empty_home
from support.piper import level_of, write_voice

(COLLECTION,) = catalogue.collections()
CROWD, ACCENTED, POLISH = "en_GB-crowd-medium", "pt_PT-joão-x_low", "pl_PL-ala_2-low"


@pytest.fixture
def published(hub, tmp_path):
    pytest.importorskip("piper")
    root = tmp_path / "published"
    write_voice(root, CROWD, ["Ann", "p225", "17"], "CC BY 4.0")
    write_voice(root, ACCENTED, licence=None, language="Portuguese")
    write_voice(root, POLISH, licence="See URL", language="Polish")
    (root / "voices.json").write_text(json.dumps(dict.fromkeys([CROWD, ACCENTED, POLISH], 0)))
    hub.publish(COLLECTION.repository, COLLECTION.revision, root)
    return root


def test_a_voice_is_pulled_shown_and_removed(command, hub, published):
    name = f"piper:{CROWD}"
    assert f"qtts pull {name}" in command("inspect", name).err and hub.requests == 0
    assert command("speak", "Hi 2.", "--dry-run", "-m", name).out.strip() == "Hi two." and hub.requests == 0
    pulled = command("pull", name).out
    for shown in (pulled, command("inspect", name).out):
        assert all(fact in shown for fact in ("en_GB", "ann, p225, 17", "CC BY 4.0"))
    assert re.search(rf"{name} +f32, .* en_GB, 3 voices +CC BY 4.0", command("models").out)
    assert re.search(r"p225 +CC BY 4.0", command("voice", "list", "-m", name).out)
    assert "as it was published" in command("verify", name).out
    assert ":" not in installed.models()[name].folder.name
    assert command("remove", name).status == 0 and not installed.models()


def test_speakers_are_chosen_and_switched(published):
    with qtts.load(f"piper:{CROWD}") as model:
        speech = model.speak("Hi. [voice:17] Hi. [voice:ANN] Hi.", voice="p225", language="en-GB")
        assert model.voice_licences["ann"] == "CC BY 4.0"
    middles = [int((each.start + each.end) / 2 * speech.sample_rate) for each in speech.segments]
    assert speech.samples[middles].tolist() == [level_of(1), level_of(2), level_of(0)]


def test_an_accent_may_be_typed_either_way(command, published):
    name = f"piper:{ACCENTED}"
    assert "piper-voices/tree/main/pt/pt_PT/joão/x_low" in command("pull", unicodedata.normalize("NFD", name)).out
    assert list(installed.models()) == [name]
    assert command("speak", "Hi.", "-o", "-", "--language", "pt_PT").status == 0


def test_a_language_is_known_by_name_code_and_region(published):
    with qtts.load(f"piper:{POLISH}") as model:
        assert model.voice_licences == {"ala_2": "see https://example.org/data"}
        for language in ("pl", "pl_PL", "pl-pl", "Polish"):
            assert len(model.speak("Hi.", language=language).samples)
        with pytest.raises(qtts.OptionError, match="does not speak"):
            model.speak("Hi.", language="en_GB")


@pytest.mark.parametrize("wrong", ["en_GB-crowd-high", "en_gb-Crowd-medium", "crowd", "en", f"{CROWD}.onnx"])
def test_a_wrong_name_gets_the_close_ones(command, published, wrong):
    assert f"Did you mean piper:{CROWD}?" in command("pull", f"piper:{wrong}").err
    assert not installed.models()


def test_a_name_is_no_path(command, hub):
    assert "Names look like" in command("remove", "piper:en_US-../../x-low").err and hub.requests == 0


@pytest.mark.parametrize(
    ("language", "start"),
    [
        ("English", "en_US"),
        ("en-GB", "en_GB"),
        ("en_AU", "en_US"),
        ("pt_PT", "pt_PT"),
        ("pt-br", "pt_BR"),
        ("deu", "de_DE"),
        ("Polish", "pl_PL"),
        ("zh-Hans-CN", "zh_CN"),
    ],
)
def test_a_language_has_a_default_voice(language, start):
    assert installed.find_entry(catalogue.piper_name_for(language)).name.startswith(f"piper:{start}-")
    assert catalogue.piper_name_for("klingon") is None


def test_a_served_voice_is_named_after_itself(hub, tmp_path):
    voice = write_voice(tmp_path, CROWD)
    assert [_named(str(path))[0] for path in (voice, voice.parent)] == [CROWD, CROWD]
    assert _named(f"piper:{CROWD}") == (f"piper:{CROWD}",) * 2
    assert _named(f"hall=piper:{CROWD}") == ("hall", f"piper:{CROWD}")


@pytest.mark.slow
def test_the_real_repository(monkeypatch, tmp_path, qtts_home):
    pytest.importorskip("piper")
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    voices = COLLECTION.published()
    defaults = " ".join(COLLECTION.defaults.values()).split()
    assert len(voices) == 191 and all(catalogue.lookup(f"piper:{voice}") for voice in voices)
    assert set(defaults) <= set(voices)
    regions, covered = ({voice.partition("-")[0] for voice in each} for each in (voices, defaults))
    assert regions - covered == {"sr_RS"}  # whose only voice seems to be trained on Sorbian
    for voice in ("en_US-john-medium", "en_GB-cori-high"):
        with qtts.load(f"piper:{voice}") as model:
            speech = model.speak("The ferry leaves at noon.", language=voice[:5], seed=1)
        assert 1 < speech.segments[0].end < 3 and np.abs(speech.samples).max() > 0.1
        assert installed.models()[f"piper:{voice}"].summary == f"{voice[:5]}, 1 voice"


def slow_down(folder):
    """Returns the user's files: an edited config, and two of their own."""
    config = next(folder.glob("*.onnx.json"))
    config.write_text(json.dumps(json.loads(config.read_bytes()) | {"inference": {"length_scale": 1.75}}))
    (folder / "notes.txt").write_text("mine")
    (folder / ".takes").mkdir()
    (folder / ".takes" / "one.wav").write_text("mine")
    return {name: (folder / name).read_bytes() for name in (config.name, "notes.txt", ".takes/one.wav")}


def holds(folder, files):
    return all((folder / name).read_bytes() == data for name, data in files.items())


@pytest.mark.parametrize("flags", [(), ("--as", "mine")])
def test_an_edited_config_is_used_and_removing_leaves_other_files(command, hub, published, flags):
    command("pull", f"piper:{CROWD}", *flags)
    ((name, present),) = installed.models().items()
    files, requests = slow_down(present.folder), hub.requests
    next(present.folder.glob("*.sha256")).unlink()
    assert command("pull", name).status == 0 and hub.requests == requests and holds(locate(name), files)
    assert "+kept-1" in command("remove", name).err and not present.folder.exists()
    (kept,) = present.folder.parent.glob("*+kept-*")
    assert sorted(path.name for path in kept.iterdir()) == [".takes", "notes.txt"]


@pytest.mark.parametrize("has_checksums", [True, False])
def test_a_repair_keeps_edits_and_other_files(published, has_checksums):
    folder = locate(f"piper:{CROWD}")
    if not has_checksums:
        (folder / f"{CROWD}.sha256").unlink()
    files, weights = slow_down(folder), folder / f"{CROWD}.onnx"
    whole = weights.read_bytes()
    weights.write_bytes(b"tuned")
    locate(f"piper:{CROWD}")
    assert holds(folder, files) and weights.read_bytes() == whole
    assert [path.read_bytes() for path in folder.parent.glob("*+kept-1/*")] == [b"tuned"]


@pytest.mark.parametrize("has_checksums", [True, False])
def test_an_update_sets_aside_only_an_edit_that_no_longer_fits(hub, published, has_checksums):
    folder = locate(f"piper:{CROWD}")
    files, record = slow_down(folder), folder / "installed.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"revision": "earlier"}))
    if not has_checksums:
        (folder / f"{CROWD}.sha256").unlink()
    write_voice(published / "newer", CROWD, ["Ann", "Bo"], "CC0")
    hub.publish(COLLECTION.repository, COLLECTION.revision, published / "newer")
    install(f"piper:{CROWD}")
    edit = files.pop(f"{CROWD}.onnx.json")
    assert holds(folder, files) and installed.describe(folder)["voices"] == ["ann", "bo"]
    assert [path.read_bytes() for path in folder.parent.glob("*+kept-1/*")] == [edit]


def test_replacing_takes_the_edit_and_no_other_file(command, published):
    command("pull", f"piper:{CROWD}", "--as", "mine")
    files = slow_down(folder := locate("mine"))
    assert command("pull", f"piper:{POLISH}", "--as", "mine", "--replace").status == 0
    del files[f"{CROWD}.onnx.json"]
    assert holds(folder, files) and not list(folder.parent.glob(f"*/{CROWD}*"))
