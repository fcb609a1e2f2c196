import pytest

from qtts.books.document import Chapter, Document, Metadata
from qtts.books.matter import mark_skipped

STORY = Chapter("One", "One\n\nThe ferry left at dawn.")
HEADER, LICENCE = "Project Gutenberg's header", "Project Gutenberg's licence"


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
    text = text.replace("\n", ending)
    chapters = [Chapter("Cover", "A cover."), Chapter("", text, text.replace("left.", "left. Note.")), STORY]
    marked = mark_skipped(Document(chapters))
    assert [each.skipped for each in marked.chapters] == [HEADER, HEADER, "credits", None, LICENCE, LICENCE]
    assert [marked.chapters[3].spoken(notes).strip() for notes in (False, True)] == ["It left.", "It left. Note."]
    assert "".join(each.text for each in marked.chapters[1:-1]) == text
    assert marked.metadata == Metadata("The Ferry", "A Cook")
    assert mark_skipped(Document(chapters, Metadata("Own"))).metadata == Metadata("Own", "A Cook")
    assert mark_skipped(marked) == marked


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
        ("Index", "An index is a tree.", None),
        ("Contents", "The contents of the box were gone, and so was the cook.", None),
        ("Copyright", "Authors have rights, which they may license to a publisher.", None),
        ("Imprint", "His boot had left its mark in the mud.", None),
        ("Contents of the Cook's Pocket", "A key", None),
    ],
)
def test_a_title_and_its_text_decide(title, text, skipped):
    marked = mark_skipped(Document([Chapter(title, f"{title}\n\n{text}"), STORY]))
    assert [each.skipped for each in marked.chapters] == [skipped, None]


@pytest.mark.parametrize(
    "chapters",
    [
        [Chapter("Index", "Index\n\nCook, 3")],
        [Chapter("", "Terms.\n\n*** START OF THE PROJECT GUTENBERG EBOOK FERRY ***\n")],
        [Chapter("Index", "Index\n\nCook, 3", skipped="non-linear"), STORY],
        [Chapter("", "Produced by steam, it hissed.\n\nThen it stopped.")],
    ],
)
def test_what_is_left_alone(chapters):
    assert mark_skipped(Document(chapters)).chapters == chapters
