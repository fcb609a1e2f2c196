"""A model or voice that cannot be used here affects only itself. With generated voices and a hub on loopback."""

import importlib.machinery
import io
import json
import os
import shutil
import socket
import sys
import tarfile
import types
from pathlib import Path

import pytest

import qtts
from qtts.models import catalogue, choose, installed
from qtts.models.install import install, install_as, remove
from qtts.voices import store
from support.links import link_or_skip
from support.piper import level_of, write_voice

pytest.importorskip("piper")
(COLLECTION,) = catalogue.collections()
FIRST, SPEAK = "piper-ljspeech", ("speak", "Hi.", "-o", "-")


def place(name, tmp_path, **settings):
    """Installed without any check, as by another release or on another machine."""
    voice = write_voice(tmp_path / catalogue.folder_for(name).name, "en_US-ann-low", **settings)
    folder = shutil.copytree(voice.parent, catalogue.folder_for(name))
    installed.write_record(folder, {"quant": "f32", "revision": COLLECTION.revision, "own": not catalogue.lookup(name)})
    return folder


def publish(hub, tmp_path, voice, **settings):
    file = write_voice(tmp_path / "published", voice, **settings)
    for revision in (COLLECTION.revision, "main"):
        hub.publish(COLLECTION.repository, revision, tmp_path / "published")
    return file


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def rewritten(**changes):
    return lambda record: record.write_text(json.dumps(json.loads(record.read_text()) | changes))


RECORDS = {
    "newer": (lambda record: record.write_text('{"format_version": 2}'), "A newer qtts"),
    "cut": (lambda record: record.write_bytes(record.read_bytes()[:30]), "is damaged"),
    "list": (lambda record: record.write_text("[]"), "is damaged"),
    "field": (rewritten(own="yes"), "is damaged"),
    "sizes": (rewritten(files={"MODEL_CARD": "large"}), "is damaged"),
    "unreadable": (lambda record: (record.unlink(), record.mkdir()), "Cannot read"),
    "incomplete": (rewritten(own=True, files={"lost.onnx": 1}), "incomplete"),
}


@pytest.mark.parametrize("name", [FIRST, "mine"])
@pytest.mark.parametrize("fault", RECORDS)
def test_a_bad_record_refuses_its_own_model_alone(command, hub, tmp_path, name, fault):
    (spoil, cause), folder = RECORDS[fault], place(name, tmp_path)
    place("sound", tmp_path)
    spoil(folder / installed.RECORD)
    before = contents(folder)
    listed = {each["name"]: each for each in json.loads(command("models", "--json").out)}
    assert cause in listed[name]["problem"] and listed["sound"]["default"] and not listed["sound"]["problem"]
    assert choose.default_model() == choose.default_model(voice="ann") == "sound"
    for use in (qtts.load, install, lambda name: install_as(name, "copy")):
        with pytest.raises(qtts.ModelError, match=cause):
            use(name)
    assert contents(folder) == before and hub.requests == 0
    remove(name)
    assert not folder.exists()


def test_the_command_speaks_with_another_and_says_why(command, tmp_path):
    rewritten(format_version=2)(place(FIRST, tmp_path) / installed.RECORD)
    place("sound", tmp_path)
    done = command(*SPEAK)
    assert done.status == 0 and done.data and f"A newer qtts installed {FIRST}" in done.err
    assert f"{FIRST} is unusable. A newer qtts" in command("models").out


def test_a_first_run_fetches_around_a_refused_model(hub, tmp_path):
    rewritten(format_version=2)(place("qwen3-0.6b", tmp_path) / installed.RECORD)
    assert choose.likely_model() == "pocket" and choose.likely_model(voice="ryan") == "qwen3-1.7b"


def test_a_folder_that_lost_its_record_is_not_replaced(hub, tmp_path):
    (place(FIRST, tmp_path) / installed.RECORD).unlink()
    with pytest.raises(qtts.ModelError, match=installed.RECORD):
        qtts.load(FIRST)
    assert hub.requests == 0


def test_links_to_an_absent_disk_are_explained_and_kept(command, tmp_path):
    place("sound", tmp_path)
    store.add("here", qtts.Voice([1.0] * 8))
    link_or_skip(catalogue.folder_for(FIRST), tmp_path / "absent")
    link_or_skip(store.folder() / "away.voice", tmp_path / "absent")
    assert f"{FIRST} is unusable. Cannot read" in command("models").out
    done = command("voice", "list")
    assert "here" in done.out and "unreadable" in done.out and "Cannot read the voice" in done.err
    with pytest.raises(store.NameTaken):
        store.add("away", store.find("here"))
    assert command("remove", FIRST).status == 0 and not os.path.lexists(catalogue.folder_for(FIRST))


@pytest.mark.parametrize(
    ("settings", "absent", "remedy"),
    [
        ({"phoneme_type": "of the future"}, "tltk", "--upgrade piper-tts"),
        ({"phoneme_type": "japanese"}, "pyopenjtalk", "piper-tts[ja]"),
        ({"phoneme_type": "thai"}, "tltk", "piper-tts[th]"),
        ({"phoneme_type": "pinyin"}, "g2pw", "piper-tts[zh]"),
        ({"phoneme_type": "espeak", "espeak": {"voice": "qq"}}, "tltk", "upgrade piper-tts"),
    ],
)
def test_a_missing_phonemiser_is_named_before_the_download(
    command, hub, tmp_path, monkeypatch, settings, absent, remedy
):
    monkeypatch.setitem(sys.modules, absent, None)
    entry = installed.find_entry(catalogue.piper_name_for("lt"))
    file = publish(hub, tmp_path, entry.name.removeprefix("piper:"), **settings)
    sources = entry.name, f"hf://{entry.repository}/{entry.entry}", file
    pulls = [("pull", source, "--as", "mine") for source in sources]
    for arguments in [(*SPEAK, "--language", "lt"), ("pull", entry.name), *pulls]:
        done = command(*arguments)
        assert done.status == 1 and remedy in done.err.splitlines()[-1] and "download the" not in done.err
    assert not hub.starts_of(entry.entry) and not installed.models()


def test_an_installed_voice_that_cannot_speak_is_no_default(command, tmp_path):
    name = catalogue.piper_name_for("lt")
    place(name, tmp_path, phoneme_type="of the future")
    assert choose.likely_model() == catalogue.default_name()
    with pytest.raises(qtts.ModelError, match="--upgrade piper-tts"):
        choose.default_model(language="lt")
    with pytest.raises(qtts.MissingExtraError, match="--upgrade piper-tts"):
        qtts.load(name)
    place("sound", tmp_path)
    assert choose.default_model() == choose.default_model(voice="ann") == "sound"
    assert "speak uses sound" in command("models").out


@pytest.fixture
def pinyin(hub, tmp_path, monkeypatch):
    """Piper's own phonemiser, with a tiny model and stand-ins for its packages. Gives the tokenizers that it opens."""
    chinese, opened = pytest.importorskip("piper.phonemize_chinese"), []

    class Tokenizer:
        @classmethod
        def from_pretrained(cls, source):
            opened.append(source if source == "on/hub" else (Path(source) / "vocab.txt").read_text())
            return cls()

        def save_pretrained(self, folder):
            (folder / "vocab.txt").write_text("saved")

    members = {"BertTokenizer": Tokenizer, "stream_to_sentences": list}
    for name in ("g2pw", "transformers", "sentence_stream"):
        module = types.SimpleNamespace(__spec__=importlib.machinery.ModuleSpec(name, None), **members)
        monkeypatch.setitem(sys.modules, name, module)
    files = {
        "config.py": "model_source = 'on/hub'",
        "POLYPHONIC_CHARS.txt": "行\tㄒㄧㄥ2",
        "MONOPHONIC_CHARS.txt": "你\tㄋㄧ3",
        "bopomofo_to_pinyin_wo_tune_dict.json": '{"ㄋㄧ": "ni"}',
        "char_bopomofo_dict.json": "{}",
        "bert-base-chinese_s2t_dict.txt": "你\t你",
    }
    with tarfile.open(tmp_path / "g2pw.tar.gz", "w:gz") as archive:
        archive.add(write_voice(tmp_path, "en_US-any-low"), "g2pw.onnx")
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    monkeypatch.setattr(chinese, "G2PW_URL", (tmp_path / "g2pw.tar.gz").as_uri())
    return opened


@pytest.mark.filterwarnings("ignore:Python 3.14 will:DeprecationWarning")  # of how piper-tts unpacks
def test_only_pulling_fetches_the_pinyin_model_and_not_to_the_working_folder(command, pinyin, tmp_path, monkeypatch):
    archive, name = tmp_path / "g2pw.tar.gz", "piper:zh_CN-ann-low"
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    place(name, tmp_path, phoneme_type="pinyin")
    with pytest.raises(qtts.ModelError, match="qtts pull NAME"):
        qtts.load(name)
    whole = archive.read_bytes()
    archive.write_bytes(whole[:-200])
    assert "Cannot get the pinyin" in command("pull", name).err
    archive.write_bytes(whole)
    assert command("pull", name).status == 0
    archive.unlink()
    pinyin.clear()
    with qtts.load(name) as model:
        assert len(model.speak("你").samples)
    assert pinyin == ["saved"] and not list(Path().iterdir())


@pytest.mark.parametrize(("stated", "number"), [(None, 0), (1, 1), (3, 3)])
def test_the_default_speaker_is_the_configs(hub, tmp_path, stated, number):
    voice = write_voice(tmp_path, "en_US-crowd-low", ["a", "b", "c"], num_speakers=4, default_speaker_id=stated)
    with qtts.load(voice) as model:
        speech = model.speak("Hi.")
    assert speech.samples[int(speech.segments[0].end / 2 * speech.sample_rate)] == level_of(number)
