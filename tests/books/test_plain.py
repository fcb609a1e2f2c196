import pytest

from qtts.books.document import Chapter, Document, Metadata
from qtts.books.plain import read_plain

PROSE = """The ferry left at dawn with nobody aboard but the cook, who had
fallen asleep in the galley and did not wake until the far bank was
close enough to smell.
"""


def book(*headings):
    return "".join(f"{heading}\n\n{PROSE}\n" for heading in headings)


def titles(text):
    return [(each.title, each.skipped) if each.skipped else each.title for each in read_plain(text).chapters]


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        f"\ufeff\n{PROSE}\n{PROSE}".replace("\n", "\r\n"),
        book("Chapter 3 shows how it works.", "Chapter 4, which follows, does not.", "Chapter 4.2 Results"),
        "It is all explained at some length, with figures, in\nChapter 3. Then we go on\nto the rest.\n",
        book("Part of the crew", "Book one room for us", "Introduction"),
        "1. Buy milk\n\n2. Call the bank\n\n3. Walk home\n",
        "Buy some fresh milk\nCall the old bank\nWalk the dog home\nWater all the plants\n",
        "- Buy some fresh milk\n- Call the old bank\n- Walk the dog home\n- Then go to bed.\n",
        "Contents:\n\nTwo bolts\nThree nuts\n",
        "".join(f"{PROSE}and so the\n\n{page}\n\n" for page in (1, 2, 3)) + PROSE,
        "```\n# one\n\nChapter 1\n\n[^1]: no note\n\n# two\n```\n",
        f"<think>\n{book('# One', '# Two')}</think>\nYes.",
        f"Well.\n\n<!--\n{book('# One', '# Two')}-->\n",
        "    for each in range(3):\n        print(each)\n    print(done)\n",
        "| The first row here\n| The second row\n| The third row.\n",
        "    The ferry left at dawn with nobody aboard but\n    the cook, who had fallen asleep in the galley\n"
        "    and did not wake until the far bank was close\n    enough to smell.\n",
        "---\nNote: this is no front matter\n\n---\nNor is this.\n",
        "Write `[Footnote 1: so]` for a note.\n",
        "A list [Footnote 1: that never closes.\n",
    ],
)
def test_an_ordinary_text_is_unchanged(text):
    assert read_plain(text) == Document([Chapter("", text)])


@pytest.mark.parametrize(
    "headings",
    [
        ["CHAPTER I.", "CHAPTER II."],
        ["Chapter 11: The Ferry", "Chapter 12: Who Was It?"],
        ["CHAPTER ONE", "CHAPTER TWENTY-ONE", "Chapter the Last"],
        ["Prologue", "PART ONE", "Chapter 1", "PART TWO", "Chapter 1", "Epilogue"],
        ["I. THE FERRY", "II. THE COOK"],
        ["I", "II", "III"],
        ["1.", "2."],
        ["Chapitre premier", "Chapitre II"],
        ["Erstes Kapitel", "2. Kapitel"],
        ["Capítulo primero", "Capitolo 2", "Hoofdstuk drie", "Глава четвёртая"],
        ["第一章 渡船", "第十二回　厨子", "第３話", "제4장"],
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_chapter_lines(headings, ending):
    text = "\ufeff" + book(*headings).replace("\n", ending)
    assert titles(text) == [" ".join(each.split()) for each in headings]
    assert "".join(each.text for each in read_plain(text).chapters) == text


def test_a_title_may_follow_its_number():
    text = book("CHAPTER I.\nThe Ferry", "CHAPTER II\n\nTHE COOK", "CHAPTER III\n\nHe woke.")
    assert titles(text) == ["CHAPTER I. The Ferry", "CHAPTER II: THE COOK", "CHAPTER III"]


def test_chapters_with_no_blank_lines():
    assert titles("第一章 渡船\n天亮了。\n第二章 厨子\n他醒了。\n第三章说的是船。\n") == ["第一章 渡船", "第二章 厨子"]


@pytest.mark.parametrize("heading", ["CONTENTS", ""])
@pytest.mark.parametrize("entry", ["Chapter {}. Ferry\n", "Chapter {}. Ferry\n\n", "CHAPTER {} . . . . 7\n"])
def test_contents_are_not_chapters(heading, entry):
    chapters = [f"Chapter {number}. Ferry" for number in (1, 2, 3)]
    text = f"A Book\n\n{heading}\n\n{''.join(map(entry.format, (1, 2, 3)))}\nFor my aunt\n\n{book(*chapters)}"
    assert titles(text) == ["", (heading, "contents"), "", *chapters]
    assert read_plain(text).chapters[2].text.strip() == "For my aunt"


def test_contents_name_chapters_that_have_no_numbers():
    text = "Contents\n\nThe Ferry\nThe Cook\n\n" + book("THE FERRY", "THE COOK")
    assert titles(text) == [("Contents", "contents"), "THE FERRY", "THE COOK"]


@pytest.mark.parametrize(
    ("headings", "expected", "title"),
    [
        (["# A", "## a", "# B"], ["A", "B"], ""),
        (["# *My* Book", "## [A](x) #", "### a", "## `b_c`"], ["My Book", "A", "b_c"], "My Book"),
        (["Book\n====", "A\n---", "B\n---"], ["Book", "A", "B"], "Book"),
        (["# Part I", "## A", "# Part II", "## B"], ["Part I", "A", "Part II", "B"], ""),
        (["# Book", "Chapter 1", "Chapter 2"], ["Book", "Chapter 1", "Chapter 2"], "Book"),
    ],
)
def test_markdown_headings(headings, expected, title):
    assert titles(book(*headings)) == expected
    assert read_plain(book(*headings)).metadata.title == title


def test_front_matter_and_linked_contents():
    text = "---\ntitle: 1984\nauthor: [A, {name: B}]\n---\n## Contents\n- [x](#a)\n- [y](#b)\n\n" + book("## A", "## B")
    assert titles(text) == [("", "front matter"), ("Contents", "contents"), "A", "B"]
    assert read_plain(text).metadata == Metadata("1984", "A, B")


@pytest.mark.parametrize(
    "text",
    [
        "One[^a] two.\n\nThree.\n\n## Footnotes\n\n[^a]: First\nnote.\n\n    More [x].\n",
        "One[A] two.\n\nThree.\n\n[Footnote A: First\nnote.\n\nMore [x].]\n",
        "One[Footnote: First note. More [x].] two.\n\nThree.\n",
    ],
)
def test_a_note_follows_the_paragraph_that_cites_it(text):
    [chapter] = read_plain(text).chapters
    assert " ".join(chapter.text.split()) == "One two. Three."
    assert " ".join(chapter.with_notes.split()) == "One two. First note. More [x]. Three."


def test_notes_may_be_counted_anew_in_each_chapter():
    text = "".join(f"Chapter {n}\n\nSaid[1] so.\n\nEnd.\n\n[Footnote 1: Note {n}.]\n\n" for n in (1, 2))
    noted = [" ".join(each.with_notes.split()) for each in read_plain(text).chapters]
    assert noted == [f"Chapter {n} Said so. Note {n}. End." for n in (1, 2)]


@pytest.mark.parametrize(
    "stanza",
    [
        "The ferry crossed the grey\nAnd empty bay;\nThe cook slept on and on\nUntil the day.",
        "  The ferry crossed the grey\n  And empty bay;      10\n  The cook slept on and on\n  Until the day.",
        "The ferry crossed the grey  \nAnd empty bay;\\\nThe cook slept on and on  \nUntil the day.",
        "> The ferry crossed the grey\r\n> And empty bay;\r\n> The cook slept on and on\r\n> Until the day.",
    ],
)
def test_verse(stanza):
    said = "The ferry crossed the grey, And empty bay; The cook slept on and on, Until the day."
    assert read_plain(f"{PROSE}\n{stanza}\n\n{PROSE}").chapters == [Chapter("", f"{PROSE}\n{said}\n\n{PROSE}")]
