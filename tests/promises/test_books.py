"""Books that an earlier version interrupted still finish. See make_books.py."""

import json
import re
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import soundfile

from qtts.books.document import Block, Parsed
from qtts.books.work.spool import Spool
from qtts.cli import main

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

    def run(output, *flags, stop_at=None):
        """The exit status, and the text of the segments that were added."""
        add_segment, added = Spool.add_segment, []

        def add(spool, segment, *rest):
            if len(added) == stop_at:
                raise KeyboardInterrupt
            added.append(segment.text)
            return add_segment(spool, segment, *rest)

        arguments = [str(models / word) if word.startswith("./") else word for word in commands[output].split()]
        with monkeypatch.context() as patch:
            patch.setattr(Spool, "add_segment", add)
            return main([*arguments, "-o", output, "--subtitles", "a.srt", *flags]), added

    return run


def stop_after(output, done):
    """Cuts the resume file as a kill would have. Gives the text and the audio of what stays."""
    path, texts, audio = Path(f"{output}.resume"), [], []
    data, at = path.read_bytes(), 16
    while at < len(data):
        kind, length, _ = struct.unpack_from("<cII", data, at)
        payload, at = data[at + 9 : at + 9 + length], at + 9 + length
        if kind == b"A":
            audio.append(np.frombuffer(payload, "<i2") / 32767)
        elif kind == b"S" and len(texts := [*texts, json.loads(payload)["text"]]) == done:
            path.write_bytes(data[:at])
            return texts, np.concatenate(audio)
    pytest.fail("the file has fewer segments")


def check(speak, output, done, goes_on=""):
    texts, audio = stop_after(output, done)
    status, first = speak(output, "--no-keep-work", stop_at=1)
    assert status == 0 or Path(f"{output}.resume").read_bytes().startswith(b"qtts resume\n\3")
    status, second = speak(output, "--no-keep-work") if status else (status, [])
    assert status == 0 and " ".join(first + second).startswith(goes_on)
    expected = (IN_EPUB if output == "epub.wav" else IN_TEXT).split()
    assert LANDMARKS.findall(" ".join(texts + first + second)) == expected
    assert LANDMARKS.findall(Path("a.srt").read_text("utf-8")) == expected
    written, kept = soundfile.read(output, dtype="int16")[0].tobytes(), np.round(audio * 32767).astype("<i2").tobytes()
    # Version 1 left out the thief's line, which now comes between two of its segments.
    parts = kept.split(bytes(2 * 12000)) if "Ring" in " ".join(texts) else [kept]
    at = 0
    for part in parts:
        at = written.index(part, at) + len(part)
    assert written.startswith(parts[0]) and not Path(f"{output}.resume").exists()
    assert "baker" in Path("a.srt").read_text("utf-8") or output == "epub.wav"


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


def test_a_changed_book_keeps_the_old_segments_that_it_still_has(speak):
    Path("book.txt").write_text(Path("book.txt").read_text("utf-8").replace("home", "away"), "utf-8")
    with zipfile.ZipFile("book.epub") as book:
        members = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile("book.epub", "w") as book:
        for name, data in members.items():
            book.writestr(name, data.replace(b"home", b"away"))
    for output, expected in (("spelt.wav", IN_TEXT), ("epub.wav", IN_EPUB)):
        status, added = speak(output)
        assert status == 0 and added[-1].endswith("away.") and not any("All is well." in text for text in added)
        assert LANDMARKS.findall(Path("a.srt").read_text("utf-8")) == expected.split()[:-1]


def test_the_report_gives_the_time_of_a_join_that_repeats_words(speak, capsys):
    stop_after("spelt.wav", 15)
    assert speak("spelt.wav")[0] == 0
    assert re.search(r"at 0:00:0\d\.\d follows what an earlier version spoke.*five five five", capsys.readouterr().err)


def test_an_old_segment_can_be_retaken(speak):
    texts, audio = stop_after("epub.wav", 7)
    assert speak("epub.wav", "--keep-work")[0] == 0
    assert speak("epub.wav", "--retake", "0") == (0, texts[:1])
    new = soundfile.read("epub.wav", dtype="int16")[0][: len(audio)] / 32767
    assert not np.array_equal(new[:1920], audio[:1920]) and np.array_equal(new[1920:], audio[1920:])


def test_a_later_version_may_read_the_same_epub_differently(speak, monkeypatch):
    stop_after("epub.wav", 7)
    assert speak("epub.wav", stop_at=1)[0] == 130
    later = "Harbour. Anna left in 1871 and sailed north for many cold weeks, so Ben brought bread. Cora brought cheese"
    document = Parsed([Block("paragraph", f"{later}; all is well; all is well, at home.")])
    monkeypatch.setattr("qtts.books.read.epub.read_epub", lambda *_: document)
    status, added = speak("epub.wav")
    # The segment that was added since is kept by its content, which this book no longer has.
    assert (status, " ".join(added)) == (
        0,
        "so Ben brought bread. Cora brought cheese; all is well; all is well, at home.",
    )
