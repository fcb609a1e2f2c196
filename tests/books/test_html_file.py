import pytest

from qtts.books.document import Metadata
from qtts.books.read.html import read_html
from qtts.books.structure.chapters import document_of
from qtts.errors import TextError


def outline(markup):
    chapters = document_of(read_html(markup.encode(), "it", None)).chapters
    return [(each.title, "|".join(block.text for block in each.spoken(False)), each.skipped) for each in chapters]


@pytest.mark.parametrize(
    ("headings", "titles"),
    [
        ("1:Tides. 2:Salt. 3:Ebb. 3:Flow. 2:Sand. 2:Surf.", ["Tides", "Salt", "Sand", "Surf"]),
        ("1:Tides 2:by_Me 4:New_edition 2:Salt. 2:Sand.", ["Tides", "Salt", "Sand"]),
        ("1:Part_I 2:Salt. 2:Sand. 1:Part_II 2:Surf.", ["Part I: Salt", "Sand", "Part II: Surf"]),
        ("2:Chapter_1 3:Salt. 2:Chapter_2 2:Sand.", ["Chapter 1: Salt", "Chapter 2: Sand"]),
        ("2:Preface. 3:Chapter_1. 3:Chapter_2.", ["Preface", "Chapter 1", "Chapter 2"]),
        ("2:I 3:Salt. 2:II 3:Sand.", ["I: Salt", "II: Sand"]),
        ("4:Salt. 4:Sand.", ["Salt", "Sand"]),
    ],
)
def test_the_level_of_chapters(headings, titles):
    """A full stop stands for a paragraph."""
    parts = [each.replace("_", " ").split(":") for each in headings.split()]
    markup = "".join(f"<h{n}>{text.rstrip('.')}</h{n}>" + "<p>Waves broke.</p>" * text.count(".") for n, text in parts)
    assert [title for title, _, _ in outline(markup)] == titles


def test_tag_soup():
    markup = "<HEAD><TITLE>T</TITLE><META charset=utf-8><H2>Salt</H3><P class=footnote><I>No<P>A<H2><A NAME=b>Sand<P>B"
    assert outline(markup) == [("Salt", "Salt|A", None), ("Sand", "Sand|B", None)]


def test_contents_are_known_by_their_links():
    names = ["Salt", "Sand", "Surf"]
    story = "".join(f'<h2 id="{name}">{name}</h2><p>A</p>' for name in names)
    links = [f'<a href="#{name}">{name}</a>' for name in names]
    assert outline(f"<h2>Contents</h2><p>{'<p>'.join(links)}<p>For Ida.{story}")[:2] == [
        ("Contents", "Contents|Salt|Sand|Surf", "contents"),
        ("", "For Ida.", None),
    ]
    prose = "".join(f"<p>If you have little time and care only for the coast, then turn at once to {x}." for x in links)
    assert [skipped for _, _, skipped in outline(prose + story)] == [None] * 4


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("<p>“é”".encode(), None),
        ('<meta charset="utf-8"><p>“é”'.encode("utf-16"), None),
        ('<!-- <meta charset=koi8-r> --><meta charset="utf-16"><p>“é”'.encode(), None),
        (b'<meta http-equiv=Content-Type content="text/html; charset=ISO-8859-1"><p>\x93\xe9\x94', None),
        (b'<meta charset="utf-8"><p>\x93\xe9\x94', "cp1252"),
    ],
)
def test_encodings(data, encoding):
    assert read_html(data, "it", encoding).blocks[0].text == "“é”"


def test_an_encoding_that_is_not_declared_is_asked_for():
    with pytest.raises(TextError, match="--encoding"):
        read_html(b"<p>Caf\xe9 au lait", "it", None)


@pytest.mark.parametrize(
    ("head", "metadata"),
    [
        ('<title>Salt,\nby Sea</title><meta name="Author" content="Me">', Metadata("Salt, by Sea", "Me")),
        ("<title>The Project Gutenberg eBook of Salt, by Me</title>", Metadata("Salt", "Me")),
        ("<svg><title>A logo</title></svg>", Metadata()),
    ],
)
def test_metadata(head, metadata):
    assert read_html(f"{head}<p>A".encode(), "it", None).metadata == metadata
