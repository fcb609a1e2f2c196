"""What `qtts speak` and `speak_book` may replace, on a scripted family whose segments are tones."""

import json
import shutil
import sys
import tracemalloc
from pathlib import Path

import pytest

import qtts
from qtts.cli import main
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from qtts.voices import store
from support.faults import contents
from support.scripted import Scripted

ANNA = (
    "# One\n\nAnna came down to the harbour.\n\n# Two\n\nShe waited for the boat.\n\n"
    "# Three\n\nIt never came in at all.\n"
)
GIF = b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
BEN = "# One\n\nBen say9 climbed the hill.\n\n# Two\n\nHe say9 saw nothing there.\n"
FOLDER = "-o", "out/", "--chapter-format", "wav"


def scripted(file=None):
    return qtts.Model(Scripted(sample_rate=8000), LoadOptions.parse({"threads": 2}), TextRules(), file)


@pytest.fixture
def speak(command, tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("book.txt").write_text(ANNA)
    loads = []
    monkeypatch.setattr("qtts.cli.speak._load", lambda *_: loads.append(1) or scripted())

    def run(*arguments, refused=None, stdin=b""):
        """A refusal must come before the model is loaded, and change no file."""
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        loads.clear()
        done = command("speak", *arguments, stdin=stdin)
        assert done.status == bool(refused), done.err
        if refused:
            assert refused in done.err and not loads
            assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        return done.err

    return run


def chapters():
    return contents(Path("out"))


@pytest.mark.parametrize("way", ["b.txt", "book.txt", "other/book.txt", "pipe", "argument"])
def test_another_books_chapters_stay(speak, way):
    def give(text, name, **expected):
        if way in ("pipe", "argument"):
            return speak(*FOLDER, *[text] * (way == "argument"), stdin=text.encode(), **expected)
        Path(name).write_text(text)
        return speak(*FOLDER, "-f", name, **expected)

    Path("other").mkdir()
    give(ANNA, "book.txt")
    give(ANNA, "book.txt")
    first = chapters()
    give(BEN, way, refused="another book")
    give(BEN.replace("One", "Up").replace("Two", "Down"), way)
    assert first.items() < chapters().items() and len(chapters()) == 5


def test_an_edited_or_moved_source_updates_its_chapters_and_a_changed_copy_does_not(speak):
    speak("-f", "book.txt", *FOLDER)
    Path("book.txt").write_text(edited := ANNA.replace("Two", "Noon").replace("Anna", "Cora"))
    speak("-f", "book.txt", *FOLDER)
    assert sorted(chapters()) == ["001 One.wav", "002 Noon.wav", "003 Three.wav"]
    Path("new.txt").write_text(edited.replace("Three", "Night").replace("Cora", "Dora"))
    speak("-f", "new.txt", *FOLDER, refused="another book")
    Path("book.txt").unlink()
    speak("-f", "new.txt", *FOLDER)
    assert sorted(chapters()) == ["001 One.wav", "002 Noon.wav", "003 Night.wav"]


@pytest.mark.parametrize("title", ["", "Harbour"])
def test_a_list_that_names_no_source_serves_only_the_book_that_it_fits(speak, title):
    tags = ["--title", title] if title else ["--keep-work"]
    flags = "-f", "book.txt", "-o", "out/", "--chapter-format", "flac", *tags
    speak(*flags)
    listing, before = Path("out/.qtts-chapters.json"), chapters()
    entries = json.loads(listing.read_text())["files"]
    listing.write_text(json.dumps([{key: each[key] for key in each if key != "source"} for each in entries]))
    Path("b.txt").write_text(BEN.replace("One", "Up") if title else BEN + "\nThat was all.")
    with scripted() as model, pytest.raises(qtts.OutputError, match="another book"):
        qtts.speak_book(model, "b.txt", "out/", chapter_format="flac", title=title or None)
    assert chapters() == before
    speak(*flags)


def test_an_edited_chapter_stays_and_the_others_are_written(speak):
    speak("-f", "book.txt", *FOLDER, "--seed", 1)
    expected = chapters() | {"002 Two.wav": b"edited"}
    Path("out/002 Two.wav").write_bytes(b"edited")
    for _ in range(2):
        Path("out/003 Three.wav").unlink()
        assert speak("-f", "book.txt", *FOLDER, "--seed", 1).count("002 Two.wav has been edited") == 1
        assert chapters() == expected


def test_a_part_removes_no_chapter_that_it_does_not_write(speak):
    speak("-f", "book.txt", *FOLDER)
    before = chapters()
    Path("book.txt").write_text("# Preface\n\nA few words.\n\n" + ANNA)
    speak("-f", "book.txt", *FOLDER, "--chapters", 1)
    assert before.items() < chapters().items()


@pytest.mark.parametrize("flag", ["-f", "--voice", "--quote-voice", "--replace", "--cover", "--codec", "-m"])
def test_no_output_is_an_input(speak, flag):
    Path("me.m4a").write_bytes(GIF if flag == "--cover" else b"a=b")
    Path("link.srt").hardlink_to("me.m4a")
    text = [] if flag == "-f" else ["Hello."]
    for outputs in (["-o", "me.m4a"], ["-o", "me.m4a", "--keep-work"], ["-o", "a.m4a", "--subtitles", "link.srt"]):
        speak(*text, flag, "me.m4a", *outputs, refused="an input too")


def test_nor_is_a_chapter_a_stored_voice_or_redirected_text(speak, monkeypatch, capsysbinary):
    speak("-f", "book.txt", *FOLDER)
    speak("-f", "book.txt", *FOLDER, "--voice", "out/002 Two.wav", refused="an input too")
    speak("-f", "book.txt", *FOLDER[:3], "flac", "--voice", "out/002 Two.wav", refused="an input too")
    shutil.copy("book.txt", "me.wav")
    with Path("me.wav").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["speak", "-o", "me.wav"]) == 1 and b"an input too" in capsysbinary.readouterr().err
    store.folder().mkdir(parents=True, exist_ok=True)
    (store.folder() / "me.voice").hardlink_to("me.wav")
    speak("[voice:me] Hello.", "-o", "me.wav", refused="an input too")


def test_the_library_spares_its_inputs_too(speak):
    for name in ("model.gguf", "codec.gguf", "me.voice"):
        Path(name).write_text(name)
    with scripted(Path("model.gguf")) as model:
        for name in ("book.txt", "model.gguf", "codec.gguf", "me.voice"):
            Path(f"{name}.wav").hardlink_to(name)
            with pytest.raises(qtts.OutputError, match="an input too"):
                qtts.speak_book(model, "book.txt", f"{name}.wav", voice="me.voice")


@pytest.mark.parametrize("name", ["a.wav", "a.srt", "out/002 Two.wav"])
def test_a_write_protected_output_is_refused(speak, name):
    flags = FOLDER if "/" in name else ("-o", "a.wav", "--subtitles", "a.srt")
    speak("-f", "book.txt", *flags)
    Path(name).chmod(0o444)
    speak("-f", "book.txt", *flags, refused="write-protected")


@pytest.mark.parametrize(
    "flags", ["-o b.m4b", "-o b.wav --keep-work", "-o - --subtitles b.srt", "-o b.flac --subtitles b.vtt"]
)
@pytest.mark.slow
def test_a_part_replaces_only_a_smaller_part(speak, flags):
    book = "-f", "book.txt", *flags.split()
    for chosen in ("2", "2", "1-2"):
        speak(*book, "--chapters", chosen)
    speak(*book, "--chapters", "2-3", refused="would be lost")
    speak(*book)
    speak(*book, "--chapters", "2", refused="would be lost")
    speak(*book, "--chapters", "1-")


@pytest.mark.parametrize(
    ("name", "head"),
    [("a.mp4", b"\0\0\0 ftyp"), ("a.zip", b"PK\3\4"), ("a.pdf", b"%PDF-"), ("a.html", b""), ("a.log", b"a" * 70_000)],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_large_file_that_is_no_document_is_not_read_whole(command, tmp_path, name, head):
    with (tmp_path / name).open("wb") as file:
        file.write(head)
        file.truncate(160 << 20)
    tracemalloc.start()
    try:
        done = command("speak", "-f", tmp_path / name, "--dry-run")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert done.status == 1 and name in done.err and peak < 100 << 20
