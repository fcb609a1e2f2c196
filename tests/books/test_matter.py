from dataclasses import replace

import pytest

from qtts.books.document import Block, Link, Metadata, Parsed
from qtts.books.read.text import read_text
from qtts.books.structure.chapters import document_of
from support.documents import readings

STORY = "# One\n\nThe ferry left at dawn."
HEADER, LICENCE = "Project Gutenberg's header", "Project Gutenberg's licence"


def outline(parsed):
    return [("|".join(block.text for block in each.blocks), each.skipped) for each in document_of(parsed).chapters]


def skipped_in(text):
    return [skipped for _, skipped in outline(read_text(text))]


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("*** START OF THE PROJECT GUTENBERG EBOOK FERRY ***", "*** END OF THE PROJECT GUTENBERG EBOOK FERRY ***"),
        ("***START OF THIS PROJECT GUTENBERG EBOOK THE\nFERRY***", "End of Project Gutenberg's Ferry"),
        (r"\*\*\* START OF THE PROJECT GUTENBERG EBOOK 1 \*\*\*", r"\*\*\* END OF THE PROJECT GUTENBERG EBOOK 1"),
        ("***\xa0START OF THE\xa0PROJECT GUTENBERG EBOOK ***", "***\xa0END OF THE PROJECT GUTENBERG EBOOK ***"),
        ("*END*THE SMALL PRINT! FOR ALL*END*", "End of the Project Gutenberg Etext of Ferry"),
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_gutenberg_s_wrapping_is_split_off(start, end, ending):
    text = (
        f"Title: The\n   Ferry\n\nAuthor: A Cook\n\n{start}\n\nProduced by a\nvolunteer\n\nIt left.\n\n{end}\n\nTerms."
    )
    text = f"A cover.\n\n{text}\n\n{STORY}".replace("left.\n", "left.[Footnote: Note.]\n").replace("\n", ending)
    parsed = read_text(text)
    marked = document_of(parsed)
    assert [each.skipped for each in marked.chapters] == [HEADER, "credits", None, LICENCE]
    said = [[block.text for block in marked.chapters[2].spoken(notes)] for notes in (False, True)]
    assert said == [["It left."], ["It left.", "Note."]]
    assert [block.text for each in marked.chapters for block in each.blocks] == [block.text for block in parsed.blocks]
    assert marked.metadata == Metadata("The Ferry", "A Cook")
    assert document_of(Parsed(parsed.blocks, Metadata("Own"))).metadata == Metadata("Own", "A Cook")


@pytest.mark.parametrize(
    ("title", "text", "skipped"),
    [
        ("Table of Contents", "One\n\nTwo", "contents"),
        ("目　次", "一\n\n二", "contents"),
        ("Inhaltsverzeichnis", "Eins 1\nZwei 9", "contents"),
        ("INDEX.", "Cook, the, 3, 17.\n\nFerry, 1, 4-9.", "index"),
        ("List of Illustrations", "The ferry\n\nThe cook", "list of illustrations"),
        ("Copyright", "Copyright 2020 by the author. All rights reserved.", "copyright"),
        ("Colophon", "This book was set in a plain typeface.", "colophon"),
        ("References", "[1] A. Cook. Ferries. Tides, 3(2):1-9, 2019.\n\n[2] B. Cook. Galleys. 2020.", "references"),
        ("References", "A reference is another name for a value, and it has been so since 1985.", None),
        ("Index", "An index is a tree.", None),
        ("Contents", "The contents of the box were gone, and so was the cook.", None),
        ("Copyright", "Authors have rights, which they may license to a publisher.", None),
        ("Imprint", "His boot had left its mark in the mud.", None),
        ("Contents of the Cook's Pocket", "A key", None),
    ],
)
def test_a_title_and_its_text_decide(title, text, skipped):
    assert skipped_in(f"# {title}\n\n{text}\n\n{STORY}") == [skipped, None]


@pytest.mark.parametrize(
    "text",
    [
        "# Index\n\nCook, 3",
        "Terms.\n\n*** START OF THE PROJECT GUTENBERG EBOOK FERRY ***\n",
        "Produced by steam, it hissed.\n\nThen it stopped.",
    ],
)
def test_what_is_left_alone(text):
    assert skipped_in(text) == [None]


def test_what_the_file_calls_it_outranks_its_title():
    index = [Block("heading", "Index", 1, role="non-linear"), Block("paragraph", "Cook, 3", role="non-linear")]
    assert [skipped for _, skipped in outline(Parsed(index + read_text(STORY).blocks))] == ["non-linear", None]


@pytest.mark.parametrize("heading", ["References", "## References"])
def test_prose_after_the_references_is_read(heading):
    source, prose = "Cook, A. (2019). Ferries. Tides, 3, 1-9.", "The ferry of 1920 was slower than we had thought. " * 3
    assert outline(read_text(f"It left.\n\n{heading}\n\n{source}\n\n{prose}")) == [
        ("It left.", None),
        (f"References|{source}", "references"),
        (prose.strip(), None),
    ]


def test_an_index_ends_before_the_notes():
    found = outline(read_text(f"{STORY}\n\n# Index\n\nCook, 3\n\nFOOTNOTES:\n\nSee Tides, 1902, p. 7"))
    assert found[1:] == [("Index|Cook, 3", "index"), ("FOOTNOTES:|See Tides, 1902, p. 7", None)]


@pytest.mark.parametrize("role", ["not the article", "page furniture"])
def test_scattered_matter_does_not_cut_its_chapter(role):
    blocks = [Block("paragraph", text, role=role * text.islower()) for text in "aBcDeF"]
    assert outline(Parsed(blocks)) == [("B|D|F", None), ("a|c|e", role)]


@pytest.mark.parametrize("sentence", ["{} is best read on deck, at dawn.", "Or see {}."])
def test_prose_that_links_to_later_sections_is_no_list_of_contents(sentence):
    names = ["Tides and their causes", "Winds of the open sea", "Ropes and their knots"]
    prose = [Block("paragraph", sentence.format(name), links=(Link(name, name),)) for name in names]
    links = [replace(block, text=name) for block, name in zip(prose, names, strict=True)]
    body = [
        block
        for name in names
        for block in (Block("heading", name, 1, anchors=(name,)), Block("paragraph", "The ferry left at dawn."))
    ]
    assert [skipped for _, skipped in outline(Parsed(prose + body, is_markup=True))] == [None] * 4
    assert [skipped for _, skipped in outline(Parsed(links + body, is_markup=True))] == ["contents", None, None, None]


@pytest.mark.parametrize("title", ["References", "VII. REFERENCES"])
@pytest.mark.parametrize(
    "entry",
    [
        "A Cook and A Mate. 2013. Feeding the crew of a small ferry through a long and stormy winter. Transactions of"
        " the Society for the Study of Galleys.",
        "Feeding the crew of a small ferry through a long and stormy winter. In Proceedings of the 2008 Conference on"
        " the Study of Galleys and Stores.",
    ],
)
def test_references_are_skipped_under_a_numeral_and_with_names_in_full(title, entry):
    assert skipped_in(f"{STORY}\n\n# {title}\n\n{entry}\n\n{entry}") == [None, "references"]


def test_a_volume_s_number_and_a_table_s_rows_start_no_chapters():
    prose = "The ferry left at dawn. " * 80
    texts = ["I.", prose, "PART ONE", "I.", prose, "II.", prose, "III.", prose]
    chapters = document_of(Parsed([Block("paragraph", text) for text in texts])).chapters
    assert [each.title for each in chapters] == ["", "PART ONE: I.", "II.", "III."]
    titles = ["I. Out", "II. Across", "III. Home"]
    blocks = [block for title in titles for block in (Block("heading", title, 2), Block("paragraph", prose))]
    blocks += [Block("heading", "TABLE", 2), Block("row", "I. Out. 5"), Block("row", "II. Across. 19")]
    assert [each.title for each in document_of(Parsed(blocks, is_markup=True)).chapters] == [*titles, "TABLE"]


@pytest.mark.parametrize(("text", "said"), [("第一○回到了。", "第一〇回到了。"), ("○到了。", "到了。")])
def test_a_circle_after_a_numeral_is_its_zero(tmp_path, text, said):
    (tmp_path / "it.txt").write_text(text, "utf-8")
    assert readings(tmp_path / "it.txt") == [said]


def test_a_roman_heading_may_be_wrapped_early_or_start_with_a_bracket():
    titles = ["I.--Out.", "II.--The promise of old\nWilliam.--Pride.", "III.--(Continued.) The bears.", "IV.--Home."]
    text = "".join(f"{title}\n\n{'The ferry left at dawn. ' * 80}\n\n" for title in titles)
    assert [each.title for each in document_of(read_text(text)).chapters] == [" ".join(t.split()) for t in titles]
