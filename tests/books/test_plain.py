import pytest

from qtts.books.document import Block, Metadata, Parsed
from qtts.books.read.text import read_text
from qtts.books.structure.chapters import document_of

PROSE = """The ferry left at dawn with nobody aboard but the cook, who had
fallen asleep in the galley and did not wake until the far bank was
close enough to smell.
"""


def read_plain(text):
    return document_of(read_text(text))


def words(blocks):
    return " ".join(" ".join(block.text for block in blocks).split())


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
    [chapter] = read_plain(text).chapters
    assert (chapter.title, chapter.blocks, chapter.skipped) == ("", read_text(text).blocks, None)


@pytest.mark.parametrize(
    "headings",
    [
        ["CHAPTER I.", "CHAPTER II."],
        ["Chapter 11: The Ferry", "Chapter 12: Who Was It?"],
        ["CHAPTER ONE", "CHAPTER TWENTY-ONE", "Chapter the Last"],
        ["THE FIRST ACT", "THE SECOND ACT", "THE THIRD ACT"],
        ["Chapitre un", "Chapitre deux", "Chapitre trois", "Chapitre quatre", "Chapitre cinq"],
        ["第一章 渡口", "第二章 夜雨", "番外 小猫", "番外 第1章 旧信"],
        ["XIII.", "XIV.", "XV.", "XVI.", "XVII."],
        ["1화. 소나기", "2화. 마당", "3화. 바람"],
        [
            "Capítulo I. De cómo el molinero salió de su casa una mañana y de lo que\nhalló en la balsa",
            "Capítulo II. Donde se cuenta el viaje que hizo la hija a la ciudad con\nsu tío el arriero",
            "Capítulo III. De la vuelta al molino",
        ],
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
    assert all(words(each.blocks).endswith(" ".join(PROSE.split())) for each in read_plain(text).chapters)


def test_a_part_joins_its_first_chapter():
    text = book("Prologue", "PART ONE", "Chapter 1", "PART TWO", "Chapter 1", "Epilogue")
    assert titles(text) == ["Prologue", "PART ONE: Chapter 1", "PART TWO: Chapter 1", "Epilogue"]


def test_the_clauses_of_a_licence_do_not_displace_chapters():
    parts = "".join(f"{name} PARTIE\n\n{book('I', 'II', 'III')}" for name in ("PREMIÈRE", "DEUXIÈME"))
    start, end = (f"*** {each} OF THIS PROJECT GUTENBERG EBOOK THE MILL ***\n\n" for each in ("START", "END"))
    assert titles(start + parts + end + book("1.A.", "1.B.")) == [
        ("", "Project Gutenberg's header"),
        *["PREMIÈRE PARTIE: I", "II", "III", "DEUXIÈME PARTIE: I", "II", "III"],
        ("", "Project Gutenberg's licence"),
    ]


def test_contents_at_the_back_do_not_displace_chapters():
    names = {"I": "Do moinho", "II": "Do inverno", "III": "A filha", "IV": "O gelo"}
    story = "".join(f"{number}\n\n{name}.\n\n" + f"{PROSE}\n" * 4 for number, name in names.items())
    contents = "INDICE\n\n    Capitulo " + "".join(f"{number:9}{name}\n" for number, name in names.items())
    assert titles(story + contents) == [
        *(f"{number}: {name}." for number, name in names.items()),
        ("INDICE", "contents"),
    ]


def test_a_stray_line_does_not_displace_a_series():
    numbers = [f"{number}." for number in range(1, 149)]
    assert titles(book(*numbers[:70], "Chapter 9", *numbers[70:])) == numbers


def test_the_sections_of_one_story_do_not_displace_the_stories():
    text = book("ADVENTURE I. THE FERRY", "I.", "II.", "III.", "ADVENTURE II. THE COOK") + f"{PROSE}\n" * 3
    text += book("III. THE BANK") + f"{PROSE}\n" * 3
    assert titles(text) == ["ADVENTURE I. THE FERRY", "ADVENTURE II. THE COOK", "III. THE BANK"]


def test_an_ordinary_line_is_no_chapter():
    text = "I. THE RIVER\n\nIt was wet.\n\nII. THE TOWN\n\nIt was dry.\n\nLetter Carriers\n\nThey came.\n\n"
    assert titles(f"{text}III. THE END\n\nIt ended.\n") == ["I. THE RIVER", "II. THE TOWN", "III. THE END"]


def test_a_list_of_acts_starts_none():
    text = "ACT I. A Flat.\n\nACT II. A Garden.\n\n" + book("FIRST ACT", "SECOND ACT")
    assert titles(text) == ["", "FIRST ACT", "SECOND ACT"]


@pytest.mark.parametrize(
    ("headings", "has_gap"),
    [
        (["Chapter 1", "Chapter 2", "Chapter 4", "Chapter 5"], True),
        (["I", "II", "IV", "V"], True),
        (["Neunzehntes Kapitel", "Zwanzigstes Kapitel", "Zweiundzwanzigstes Kapitel"], True),
        (["Chapter Nineteen", "Chapter the Twentieth", "Chapter Twenty-One"], False),
        (["第九十九章", "第一百章", "第一〇一章"], False),
    ],
)
def test_a_gap_in_the_numbers_is_named(headings, has_gap, caplog):
    assert titles(book(*headings)) == headings
    assert [f'gap after "{headings[1]}"' in message for message in caplog.messages] == [True] * has_gap


def test_a_numeral_that_heads_a_chapter_is_said_as_a_number():
    chapters = read_plain(book("# I", "# II. Salt", "# C. Darwin")).chapters
    assert [each.blocks[0].text for each in chapters] == ["1", "2: Salt", "C. Darwin"]
    assert [each.title for each in chapters] == ["I", "II. Salt", "C. Darwin"]


def test_a_title_has_no_cues():
    assert titles(book("[voice:ida]Chapter 1[pause:2]", "# Chapter 2 [pause]")) == ["Chapter 1", "Chapter 2"]


def test_a_circle_may_stand_for_zero(caplog):
    headings = ["第九回 渡口", "第一○回 夜雨", "第一一回 旧信"]
    blocks = [Block("paragraph", text) for each in headings for text in (each, "天亮了。")]
    assert [each.title for each in document_of(Parsed(blocks)).chapters] == headings
    assert not caplog.messages


@pytest.mark.parametrize(
    ("headings", "expected"),
    [
        (["ACT I", "SCENE I", "SCENE II", "ACT II", "SCENE I", "SCENE II"], ["ACT I", "ACT II"]),
        (["Chapter 1. Salt", "CHAPTER 1. SALT", "Chapter 2. Sand"], ["Chapter 1. Salt", "Chapter 2. Sand"]),
        (["Chapter 1", "Chapter 2", "VOL. V. TIDES", "VOL. VI. GULLS"], ["Chapter 1", "Chapter 2"]),
        (["I.", "II.\n\nConclusion."], ["I.", "II. Conclusion."]),
    ],
)
def test_scenes_summaries_and_advertisements_start_no_chapters(headings, expected):
    assert titles(book(*headings)) == expected


@pytest.mark.parametrize("names", [["THE FERRY", "THE COOK", "THE BANK"], ["The ferry", "The cook", "The bank"]])
def test_long_stories_need_neither_numbers_nor_contents(names):
    blocks = [Block("paragraph", text) for name in names for text in (name, PROSE * 40)]
    assert [each.title for each in document_of(Parsed(blocks)).chapters] == names
    assert titles(book(*names)) == [""]


def test_a_pdf_s_pages_are_not_chapters():
    blocks = [Block("paragraph", "It left.", page=page) for page in range(5)]
    assert [each.blocks for each in document_of(Parsed(blocks)).chapters] == [blocks]


def test_a_title_may_follow_its_number():
    text = book("CHAPTER I.\nThe Ferry", "CHAPTER II\n\nTHE COOK", "CHAPTER III\n\nHe woke.")
    assert titles(text) == ["CHAPTER I. The Ferry", "CHAPTER II: THE COOK", "CHAPTER III"]


def test_chapters_with_no_blank_lines():
    chapters = read_plain("第一章 渡船\n\u3000\u3000天亮了。\n第二章 厨子\n他醒了。\n第三章说的是船。\n").chapters
    assert [(each.title, [block.text.strip() for block in each.blocks]) for each in chapters] == [
        ("第一章 渡船", ["第一章 渡船", "天亮了。"]),
        ("第二章 厨子", ["第二章 厨子", "他醒了。\n第三章说的是船。"]),
    ]


@pytest.mark.parametrize("heading", ["CONTENTS", ""])
@pytest.mark.parametrize("entry", ["Chapter {}. Ferry\n", "Chapter {}. Ferry\n\n", "CHAPTER {} . . . . 7\n"])
def test_contents_are_not_chapters(heading, entry):
    chapters = [f"Chapter {number}. Ferry" for number in (1, 2, 3)]
    text = f"A Book\n\n{heading}\n\n{''.join(map(entry.format, (1, 2, 3)))}\nFor my aunt\n\n{book(*chapters)}"
    assert titles(text) == ["", (heading, "contents"), "", *chapters]
    assert words(read_plain(text).chapters[2].blocks) == "For my aunt"


def test_contents_end_before_a_bare_first_number():
    text = "Contents\n\nI The Ferry\nII The Cook\n\n" + book("I\n\nThe Ferry", "II\n\nThe Cook")
    assert titles(text) == [("Contents", "contents"), "I: The Ferry", "II: The Cook"]


def test_contents_may_summarise_their_chapters():
    summary = "Leaving home. -- The galley. -- A long sleep. -- The far bank.\n" * 8
    text = f"Contents\n\nThe Ferry\n\n{summary}\nThe Cook\n\n" + book("THE FERRY", "THE COOK")
    assert titles(text) == [("Contents", "contents"), "THE FERRY", "THE COOK"]


def test_a_link_back_to_the_contents_starts_none():
    blocks = [Block("paragraph", text) for text in ("[Contents]", "Chapter 1", "Salt", PROSE) * 2]
    assert not any(each.skipped for each in document_of(Parsed(blocks)).chapters)


def test_contents_name_chapters_that_have_no_numbers():
    text = "Contents\n\nThe Ferry\nThe Cook\n\n" + book("THE FERRY", "THE COOK")
    assert titles(text) == [("Contents", "contents"), "THE FERRY", "THE COOK"]


@pytest.mark.parametrize(
    ("headings", "expected", "title"),
    [
        (["# A", "## a", "# B"], ["A", "B"], ""),
        (["# *My* Book", "## [A](x) #", "### a", "## `b_c`"], ["My Book", "A", "b_c"], "My Book"),
        (["Book\n====", "A\n---", "B\n---"], ["Book", "A", "B"], "Book"),
        (["# Part I", "## A", "# Part II", "## B"], ["Part I: A", "Part II: B"], ""),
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
    assert words(chapter.spoken(False)) == "One two. Three."
    assert words(chapter.spoken(True)) == "One two. First note. More x. Three."


def test_notes_may_be_counted_anew_in_each_chapter():
    text = "".join(f"Chapter {n}\n\nSaid[1] so.\n\nEnd.\n\n[Footnote 1: Note {n}.]\n\n" for n in (1, 2))
    noted = [words(each.spoken(True)) for each in read_plain(text).chapters]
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
    [chapter] = read_plain(f"{PROSE}\n{stanza}\n\n{PROSE}").chapters
    assert [each.kind for each in chapter.blocks] == ["paragraph", "verse", "paragraph"]
    assert words(chapter.blocks[1:2]) == said
