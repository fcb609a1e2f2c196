"""Books that an earlier version interrupted still finish. See make_books.py."""

import json
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from qtts.books.spool import Spool
from qtts.cli import main
from qtts.speech import Segment

HERE = Path(__file__).parent
LANDMARKS = re.compile(r"\b(?:Anna|owed|shells|Ben|lived|well|Ring|today|trial|Cora|sailed|north|weeks|home)\b")
IN_TEXT = "Anna owed shells Ben lived" + " well" * 4 + " Ring today" * 3 + " trial Cora home"
IN_EPUB = "Anna sailed north weeks Ben Cora well well home"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with tarfile.open(HERE / "0.1.0.tar.xz") as archive:
        for entry in archive:
            if entry.name.startswith(("pocket/", "kyutai-small/")):
                (folder / entry.name).parent.mkdir(exist_ok=True)
                (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return folder


@pytest.fixture
def speak(models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(HERE / "books" / "format-1.tar.xz") as archive:
        for entry in archive:
            Path(entry.name).write_bytes(archive.extractfile(entry).read())
    commands = json.loads(Path("books.json").read_text())

    def run(output, stop_at=None):
        """The exit status, and the text of the segments that were added."""
        add_segment, added = Spool.add_segment, []

        def add(spool, segment, offset):
            if len(added) == stop_at:
                raise KeyboardInterrupt
            added.append(segment.text)
            add_segment(spool, segment, offset)

        arguments = [str(models / word) if word.startswith("./") else word for word in commands[output].split()]
        with monkeypatch.context() as patch:
            patch.setattr(Spool, "add_segment", add)
            return main([*arguments, "-o", output, "--subtitles", "a.srt"]), added

    return run


def stop_after(output, done):
    """Cuts the resume file as a kill would have. Gives the text and the audio of what stays."""
    path, texts, audio = Path(f"{output}.resume"), [], []
    with path.open("r+b") as file:
        for part in Spool(file, path).contents():
            if not isinstance(part, Segment):
                audio.append(part)
            elif len(texts := [*texts, part.text]) == done:
                file.truncate(file.tell())
                return texts, np.concatenate(audio)
    pytest.fail("the file has fewer segments")


def check(speak, output, done, goes_on=""):
    texts, audio = stop_after(output, done)
    status, first = speak(output, stop_at=1)
    assert status == 0 or Path(f"{output}.resume").read_bytes().startswith(b"qtts resume\n\2")
    status, second = speak(output) if status else (status, [])
    assert status == 0 and " ".join(first + second).startswith(goes_on)
    expected = (IN_EPUB if output == "epub.wav" else IN_TEXT).split()
    assert LANDMARKS.findall(" ".join(texts + first + second)) == expected
    assert LANDMARKS.findall(Path("a.srt").read_text("utf-8")) == expected
    is_kept = np.array_equal(soundfile.read(output, dtype="int16")[0][: len(audio)], np.round(audio * 32767))
    assert is_kept and not Path(f"{output}.resume").exists()


@pytest.mark.parametrize(
    ("output", "done", "goes_on"),
    [
        ("spelt.wav", 6, "hundred fifty-six million"),
        ("epub.wav", 4, "for many cold weeks."),
        ("words.wav", 4, "°C. All is well."),
    ],
)
def test_a_book_goes_on_where_it_stopped_and_survives_another_kill(speak, output, done, goes_on):
    check(speak, output, done, goes_on)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "done"),
    [
        (output, done + 1)
        for output, count in [("spelt.wav", 22), ("epub.wav", 10), ("words.wav", 10)]
        for done in range(count)
    ],
)
def test_every_stop(speak, output, done):
    check(speak, output, done)


def test_a_changed_book_is_refused_even_if_only_its_last_word_changed(speak, capsys):
    Path("book.txt").write_text(Path("book.txt").read_text("utf-8").replace("home", "away"), "utf-8")
    with zipfile.ZipFile("book.epub") as book:
        members = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile("book.epub", "w") as book:
        for name, data in members.items():
            book.writestr(name, data.replace(b"home", b"away"))
    for output in ("spelt.wav", "epub.wav"):
        kept = Path(f"{output}.resume").read_bytes()
        assert speak(output) == (1, []) and "has changed: the text." in capsys.readouterr().err
        assert Path(f"{output}.resume").read_bytes() == kept


def test_a_later_version_may_read_the_same_epub_differently(speak, monkeypatch):
    stop_after("epub.wav", 7)
    assert speak("epub.wav", stop_at=1)[0] == 130
    later = "Harbour. Anna left in 1871 and sailed north for many cold weeks, so Ben brought bread. Cora brought cheese"
    monkeypatch.setattr("qtts.cli.text_input.epub_text", lambda *_: f"{later}; all is well; all is well, at home.")
    status, added = speak("epub.wav")
    assert (status, " ".join(added)) == (0, "all is well; all is well, at home.")
