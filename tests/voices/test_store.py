import re
import unicodedata

import numpy as np
import pytest

import qtts
from qtts.errors import VoiceError
from qtts.voices import store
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
