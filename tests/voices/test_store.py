import re
import sys
import time
import unicodedata

import numpy as np
import pytest

import qtts
from qtts.errors import VoiceError
from qtts.voices import store
from qtts.voices.voice import changed
from support.links import link_or_skip


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("QTTS_HOME", str(tmp_path / "home"))


def voice(value=1):
    return qtts.Voice(np.full(8, value, np.float32))


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("Me", "mE"),
        ("Zoë 2", "ZOE\u0308 2"),
        ("Straße", "STRASSE"),
        ("祖母", "祖母"),
        ("दादी", "दादी"),
        ("𠀀" * 50,) * 2,
    ],
)
def test_a_name_is_found_in_any_case_and_removed(name, spelling):
    store.add(name, voice(3))
    assert store.find(spelling).embedding[0] == 3 and len(store.names()) == 1
    store.remove(spelling)
    assert store.find(name) is None and store.names() == []


@pytest.mark.parametrize(
    "name",
    ["", ".", "..", "../x", "a/b", "a\\b", "/x", "c:x", "a.b", "a\0", "a\n", " a", "a ", "-a", "CON", "com¹", "a／b",
     "a" * 51, "\udcff", None],
)  # fmt: skip
def test_what_cannot_be_a_name_touches_nothing(tmp_path, name):
    assert store.find(name) is None
    with pytest.raises(VoiceError, match="cannot name a voice"):
        store.add(name, voice())
    with pytest.raises(VoiceError, match="no stored voice"):
        store.remove(name)
    assert not list(tmp_path.iterdir())


def test_a_voice_outside_the_folder_is_out_of_reach():
    store.add("me", voice())
    voice().save(outside := store.folder().parent / "x.voice")
    assert store.find("../x") is None
    link_or_skip(store.folder() / "link.voice", outside)
    store.add("link", voice(2), replace=True)
    assert qtts.Voice.load(outside).embedding[0] == 1


def test_replacing_must_be_asked_for():
    store.add("me", voice(1))
    with pytest.raises(VoiceError, match="already"):
        store.add("ME", voice(2))
    assert store.find("me").embedding[0] == 1
    store.add("ME", voice(2), replace=True)
    assert store.find("me").embedding[0] == 2


TYPED = ["Mum's voice", "My Voice", "Weiß", "Dr. Who?", 'Al "Big" (take 1.5)', "R&D: *new* <b>", "Zoë ❤️ 🎤", "A–Z…",
         "con.1", "a" * 49 + "!", "𠀀" * 49 + "!", "田中・太郎"]  # fmt: skip


@pytest.mark.parametrize("typed", TYPED)
def test_a_name_is_kept_as_typed_in_a_safe_file(typed):
    store.add(typed, voice())
    (name,), (path,) = store.names(), store.folder().glob("*.voice")
    assert store.display_name(name, store.find(name)) == typed
    assert path.stem == name and len(name) <= 50 and re.fullmatch(r"\w[\w -]*\w", name)
    for spelling in name, typed.upper(), unicodedata.normalize("NFD", typed), typed.replace("'", "’"):
        with pytest.raises(store.NameTaken):
            store.add(spelling, voice(2))
    store.remove(typed)
    assert not store.names()


def test_names_that_differ_in_punctuation_are_different_voices():
    names = ["Take 15", "Take 1.5", "Take 1,5", "Take 1 5", "C", "C#", "C++"]
    for number, name in enumerate(names):
        store.add(name, voice(number))
    assert [store.find(name).embedding[0] for name in names] == list(range(len(names)))


def test_a_copy_goes_by_its_own_name():
    store.add("Anna", voice())
    store.add("copy", store.find("anna"))
    (store.folder() / "anna.voice").rename(store.folder() / "moved.voice")
    assert [store.display_name(name, store.find(name)) for name in store.names()] == ["copy", "moved"]


def restorable(name="me"):
    return [qtts.Voice.load(each.path).embedding[0] for each in store.deleted().get(name, ())]


def files():
    return list(store.folder().rglob("*.voice"))


def test_no_replacing_removing_or_restoring_loses_a_voice():
    assert [store.add("Me", voice(value), replace=True) for value in (1, 2, 3)] == [False, True, True]
    assert restorable() == [2, 1]
    assert store.restore("ME", 2) and store.find("me").embedding[0] == 1 and restorable() == [3, 2]
    store.remove("me")
    assert store.names() == [] and restorable() == [1, 3, 2]
    for version in 0, -1, 4:
        with pytest.raises(VoiceError, match="no version"):
            store.restore("me", version)
    assert not store.restore("me") and store.display_name("me", store.find("me")) == "Me" and restorable() == [3, 2]


def test_uploading_all_day_keeps_the_original_and_few_copies(monkeypatch):
    monkeypatch.setattr(store, "MOST_VERSIONS", 4)
    store.add("me", voice(1))
    for when in range(4):
        store.add("me", changed(voice(2), notes={store.CREATED: str(when), "consent": "mine"}), replace=True)
    assert restorable() == [1]
    for _ in range(3):
        store.remove("me")
        store.add("me", voice(3))
    assert restorable() == [3, 2, 1] and len(files()) == 4
    for value in range(4, 9):
        store.add("me", voice(value), replace=True)
    assert restorable() == [7, 6, 2, 1] and len(files()) == 5


def test_a_deleted_voice_is_kept_for_thirty_days(monkeypatch):
    store.add("me", voice())
    store.remove("me")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 29.9 * 86400)
    store.add("other", voice())
    assert restorable() == [1]
    monkeypatch.setattr(time, "time", lambda: now + 30.1 * 86400)
    with pytest.raises(VoiceError, match="No deleted"):
        store.restore("me")
    store.add("third", voice())
    assert len(files()) == 2


def test_purging_takes_only_the_kept_copies_that_were_named():
    for name in "me", "me 2":
        store.add(name, voice(1))
        store.add(name, voice(2), replace=True)
    (notes := store.deleted()["me"][0].path.with_name("me.voice")).write_text("Put here by hand")
    assert store.purge("../x") == 0 and store.purge("ME") == 1 and list(store.deleted()) == ["me 2"]
    assert store.purge(None) == 1 and store.names() == ["me", "me 2"] and notes.exists()


def test_a_damaged_file_and_a_link_come_back_as_they_were():
    store.add("me", voice())
    (damaged := store.folder() / "bad.voice").write_bytes(b"junk")
    store.add("bad", voice(), replace=True)
    store.restore("bad")
    assert damaged.read_bytes() == b"junk"
    link_or_skip(link := store.folder() / "link.voice", store.folder() / "me.voice")
    store.add("link", voice(2), replace=True)
    store.restore("link")
    assert link.is_symlink() and restorable("link") == [2]
    store.remove("link")
    store.purge(None)
    assert store.find("me").embedding[0] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_voices_are_private_even_in_a_store_that_was_left_open(tmp_path):
    def modes(*paths):
        return {path.stat().st_mode & 0o777 for path in paths}

    for value in 1, 2:
        store.add("me", voice(value), replace=True)
    assert modes(*files()) == {0o600} and modes(store.folder(), store.folder() / "deleted") == {0o700}
    (stored := store.folder() / "me.voice").chmod(0o644)
    store.folder().chmod(0o755)
    assert store.find("me") and modes(stored) == {0o600} and modes(store.folder()) == {0o700}
    for name in "a.voice", "a.pb", "a.spk":
        voice().save(tmp_path / name)
        assert modes(tmp_path / name) == {0o600}
