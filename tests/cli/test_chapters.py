"""The command's side of books: choosing, listing and reading several files."""

import re
from pathlib import Path

import pytest

from qtts.books.document import Block, Chapter, Document

BOOK = """The Project Gutenberg eBook of A Harbour

Title: A Harbour

*** START OF THE PROJECT GUTENBERG EBOOK A HARBOUR ***

CHAPTER I.

Anna came down to the harbour before it was light.

CHAPTER II.

Ben had been waiting there for most of the night.

*** END OF THE PROJECT GUTENBERG EBOOK A HARBOUR ***

Here follows a long licence.
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("book.txt").write_text(BOOK)


def test_the_list_has_each_chapter_with_its_length_and_whether_it_is_read(command, hub):
    rows = [re.split("  +", line) for line in command("speak", "-f", "book.txt", "--list-chapters").out.splitlines()]
    assert [(row[0], row[2][:3]) for row in rows[1:-1]] == [("1", "no:"), ("2", "yes"), ("3", "yes"), ("4", "no:")]
    assert rows[2][1:] == ["0:00:04", "yes", "CHAPTER I."] and hub.requests == 0


def test_what_is_skipped_is_named_and_can_be_read(command):
    usual, everything, one = (
        command("speak", "-f", "book.txt", "--dry-run", *flags) for flags in ([], ["--read-all"], ["--chapters=3-"])
    )
    assert "Gutenberg" not in usual.out and "licence" not in usual.out and "Anna" in usual.out
    assert re.findall(r"Skipping chapter (\d)", usual.err) == ["1", "4"]
    assert usual.out in everything.out and "Gutenberg" in everything.out and not everything.err
    assert everything.out.endswith(one.out) and "Ben" in one.out and "Anna" not in one.out


def test_a_chapters_roman_numeral_is_a_number_and_an_initial_is_not(command):
    titles = ["I", "II. The Harbour", "IV", "V. The Storm", "C. Darwin", "I Am Here"]
    Path("book.md").write_text("".join(f"## {title}\n\nWords.\n\n" for title in titles))
    lines = command("speak", "-f", "book.md", "--dry-run", "--spell-numbers").out.splitlines()
    assert lines[::2] == ["one", "two: The Harbour", "four", "five: The Storm", "C. Darwin", "I Am Here"]


def test_a_book_that_is_all_front_matter_is_read(command, monkeypatch):
    document = Document([Chapter("", [Block("paragraph", "Printed by the harbour press.")], skipped="imprint")])
    monkeypatch.setattr("qtts.books.structure.chapters.document_of", lambda text: document)
    assert command("speak", "-f", "book.txt", "--dry-run").out == "Printed by the harbour press.\n"


def test_several_files_are_read_in_order(command):
    Path("b.txt").write_text("This one is given first.")
    Path("a.html").write_text("<html><head><title>T</title></head><body><p>And this one second.</p>")
    flags = "speak", "-f", "b.txt", "-f", "a.html", "-f", "-"
    lines = command(*flags, "--dry-run", stdin=b"Then the pipe.").out.splitlines()
    assert lines == ["This one is given first.", "And this one second.", "Then the pipe."]
    assert re.findall(r"yes +(.*)", command(*flags[:5], "--list-chapters").out) == ["b", "T"]


@pytest.mark.parametrize("text", ["book.txt", "missing.epub", "missing.pdf", "notes/Missing.DOCX"])
def test_a_file_name_in_place_of_a_text_is_questioned(command, text):
    done = command("speak", text, "--dry-run")
    assert done.status == 2 and f"Did you mean -f {text}?" in done.err
    assert command("speak", f"{text} ", "--dry-run").out == f"{text}\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--loudness=-16"], "--loudness is for a whole text that is spoken into a file"),
        (["--keep-work", "-o", "-"], "--keep-work is for"),
        (["--chapters=5", "-o", "a.m4b"], "no chapter 5"),
        (["--cover=book.txt", "-o", "a.m4b"], "cover"),
        (["--retake=noon", "-o", "a.m4b"], "1:23:45"),
        (["--subtitles=a.srt", "-o", "a/"], "one audio file"),
        (["-o", ""], "audio format"),
        (["-o", "nowhere/a.m4b"], "folder exists"),
    ],
)
def test_a_slip_costs_no_download(command, hub, flags, message):
    done = command("speak", "-f", "book.txt", *flags)
    assert done.status and message in done.err
    assert (hub.requests, list(Path().iterdir())) == (0, [Path("book.txt")])
