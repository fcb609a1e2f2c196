"""The file of the user's own defaults."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import qtts
from qtts.cli import _parser, settings, settings_file
from qtts.models.install import install_as
from qtts.voices import store
from support.memos import RATE, talk, write_encoded
from support.piper import write_voice

pytest.importorskip("piper")
SPEAK = "speak", "Hi.", "-o", "-"


def write(text, encoding="utf-8"):
    settings_file.path().write_bytes(text.encode(encoding))


@pytest.fixture
def models(hub, tmp_path):
    install_as(str(write_voice(tmp_path, "en_US-ann-low")), "first")
    install_as(str(write_voice(tmp_path, "en_GB-pair-low", ["bo", "cy"])), "pair")
    install_as(str(write_voice(tmp_path, "fr_FR-eve-low", espeak={"voice": "fr"})), "paris")


@pytest.fixture
def taken(command, monkeypatch):
    """What `qtts speak` gets from the file, beside these flags."""
    seen = []
    monkeypatch.setattr("qtts.cli.speak._speak", seen.append)

    def run(*flags):
        done = command("speak", *flags)
        assert done.status == 0, done.err
        return {name: getattr(seen[-1], name) for name in seen[-1].from_settings}

    return run


def test_it_speaks_as_the_flags_do_and_the_library_ignores_it(command, models):
    plain, flagged = command(*SPEAK).data, command(*SPEAK, "-m", "pair", "--voice", "cy", "--speed", 1.5).data
    with qtts.load("pair") as model:
        before = model.speak("Hi.").samples.tobytes()
        write("model = 'pair'\nvoice = 'cy'\nspeed = 1.5")
        assert model.speak("Hi.").samples.tobytes() == before
    assert command(*SPEAK).data == flagged != plain == command(*SPEAK, "--no-settings").data
    assert "ann" in command("voice", "list").out and command("remove").status == 2


def test_flags_win(taken):
    write("speed = 2\nskip-code = true\nreplace = ['a=b', 'c=d']\nsegment_chars = 50")
    assert taken() == {"speed": 2.0, "skip_code": True, "replace": ["a=b", "c=d"], "segment_chars": 50}
    assert taken("--speed", 1, "--no-skip-code", "--replace", "e=f") == {"segment_chars": 50}


def test_a_device_is_for_playing(taken):
    write("device = 3")
    assert taken() == {"device": 3} and taken("-o", "-") == {}


def test_a_slip_in_the_voice_is_not_passed_over(command, models):
    for text in "model = 'pair'\nvoice = 'cyy'", "voice = 'cyy'", "voice = 'gone.wav'":
        write(text)
        done = command(*SPEAK, "--language", "en")
        assert done.status == 1 and str(settings_file.path()) in done.err


def test_a_flag_that_was_not_given_can_be_told():
    commands = _parser()._subparsers._group_actions[0].choices
    keys = settings_file.flags_of(commands["speak"]).keys() - settings_file._OF_ONE_RUN
    for name in commands.keys() & settings._READERS:
        assert not [key for key in keys if commands[name].get_default(key) is not None]
    assert _parser().parse_args(["serve"]).from_settings == frozenset()


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ([], "footnotes volume"),
        (["-o", "a.wav"], "footnotes loudness keep_work"),
        (["-o", "a.wav", "--volume", 2], "footnotes keep_work"),
        (["-o", "out/"], "footnotes loudness keep_work chapter_format"),
    ],
)
def test_what_is_for_books_stays_out_of_other_runs(taken, flags, kept):
    write("footnotes = true\nloudness = -16\nkeep-work = true\nchapter-format = 'flac'\nvolume = 1.5")
    assert taken("-f", "book.txt", *flags).keys() == set(kept.split())
    assert taken(*flags).keys() == set(kept.split()) - {"footnotes", "keep_work"}


@pytest.mark.parametrize(
    ("text", "flags", "kept"),
    [
        ("model = 'pair'\nvoice = 'cy'", ["-m", "first"], ""),
        ("model = 'first'\nvoice = 'cy'", ["-m", "pair"], "voice"),
        ("model = 'pair'\nvoice = 'cy'", ["--voice", "bo"], "model"),
        ("model = 'pair'\nvoice = 'cy'\nlanguage = 'en'", ["--voice", "eve"], ""),
        ("model = 'pair'\nvoice = 'cy'", ["--language", "fr"], ""),
        ("model = 'pair'\nvoice = 'cy'", ["--language", "en"], "model voice"),
        ("voice = 'me'\nvoice-start = 1\nquote-voice = 'bo'", ["-m", "first"], ""),
        ("top-k = 5\ncfg-alpha = 2\ntemperature = 0.5", [], "temperature"),
        ("model = 'pocket'\nkv-cache = 'q8'\nvocoder-threads = 2", ["-m", "first", "--threads", 1], ""),
    ],
)
def test_what_does_not_suit_the_model_gives_way(command, models, tmp_path, request, text, flags, kept):
    store.add("me", qtts.Voice.from_recording(write_encoded(tmp_path, "16.wav", talk(0.3, 1.2, 0.3))))
    write(text)
    done = command(*SPEAK, *flags)
    assert done.status == 0 and done.data, done.err
    assert request.getfixturevalue("taken")(*flags).keys() == set(kept.split())


def test_paths_do_not_depend_on_the_working_folder(taken, monkeypatch, tmp_path):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    write("model = 'mine/a.onnx'\nvoice = '~/me.wav'\nquote-voice = 'ryan'\nreplace = ['words', 'a/b=c']")
    given, folder = taken(), settings_file.path().parent
    assert Path(given["model"]) == folder / "mine" / "a.onnx" and Path(*given["voice"]) == tmp_path / "me.wav"
    assert given["replace"] == [str(folder / "words"), "a/b=c"] and given["quote_voice"] == "ryan"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_notepad_saves_it(taken, encoding):
    write("speed = 1.2\r\nreplace = 'café=coffee'\r\n", encoding)
    assert taken() == {"speed": 1.2, "replace": ["café=coffee"]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sped = 1", "'sped'. Did you mean speed?"),
        ("[speak]\nspeed = 1", "in no [table]"),
        ("speed = 9", "speed must be a number from 0.25 to 4"),
        ("speed = [1]", "speed must be"),
        ("skip-code = 'no'", "true or false"),
        ("top-k = 1\ntop_k = 2", "twice"),
        ("voice = ryan", "line 1"),
        ('voice = "C:\\new.wav"', "single quotes"),
        ("output = 'a.wav'", "one run"),
        ("restart = true", "one run"),
        ("kv-cache = 'q8'", "Set model too"),
        ("model = 'frist'", "sets model"),
        ("model = 'pair'\nvoice = 'ann'", "voice.)"),
        ("replace = 'absent.txt'", "sets replace"),
    ],
)
def test_a_mistake_names_the_file(command, models, text, words):
    write(text)
    done = command(*SPEAK)
    assert done.status == 1 and words in done.err and str(settings_file.path()) in done.err


def test_other_errors_do_not_name_it(command):
    write("speed = 1.2\nmodel = 'pocket'")
    assert "settings.toml" not in command("speak", "").err


def test_a_broken_file_leaves_help_and_its_own_path(command, hub):
    write("???")
    assert command("settings").out.strip() == str(Path(os.environ["QTTS_HOME"], "settings.toml"))
    with pytest.raises(SystemExit, match="0"):
        command("speak", "--help")


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("speak --voice c", "cy"),
        ("speak --voice C", "cy"),
        ("voice remove c", "cal"),
        ("voice restore c", "cut"),
        ("remove f", "first"),
    ],
)
def test_a_shell_is_told_the_names(command, models, tmp_path, typed, told):
    assert "complete " in command("completion", "bash").out
    for name in "cal", "cut":
        store.add(name, qtts.Voice.from_recording(talk(0.3, 1.2, 0.3), sample_rate=RATE))
    store.remove("cut")
    line, answer = f"qtts {typed}", tmp_path / "answer"
    asking = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    environment = os.environ | asking | {"_ARGCOMPLETE_STDOUT_FILENAME": str(answer)}
    subprocess.run([sys.executable, "-m", "qtts"], env=environment, check=True)
    assert answer.read_text().split() == [told]


def test_a_word_of_the_file_need_not_be_in_the_text(command, models):
    write("replace = ['nginx=engine x', 'Hi=Hello']")
    done = command("speak", "Hi.", "--dry-run")
    assert (done.out.strip(), done.err) == ("Hello.", "")


def test_a_document_in_another_language_gets_a_model_for_it(command, models, tmp_path):
    (page := tmp_path / "page.html").write_text('<html lang="fr"><body><p>Il a 3 chats.</p></body></html>')
    write("model = 'pair'\nvoice = 'cy'\nlanguage = 'en'")
    done = command("speak", "-f", page, "-o", "-")
    assert done.data and done.data == command("speak", "-f", page, "-o", "-", "-m", "paris", "--no-settings").data
    assert "another speaks" in done.err
