import pytest

from qtts.books.document import Metadata
from qtts.books.read.html import read_html
from qtts.books.structure.chapters import document_of
from qtts.errors import TextError
from support.documents import readings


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


WINTER = "The mill stood still all winter, and nobody came near it but the daughter, who swept the floor each morning."
SPRING = "Spring came late that year, and the carts had to go round by the upper bridge, which added half a day."
HARVEST = (
    "By harvest the wheel was turning again, and the farmers queued in the lane from dawn until the lamps were lit."
)
MENU = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "News", "Sport", "Shop", "Help"))


@pytest.fixture
def read(tmp_path):
    def read(markup, *flags):
        (tmp_path / "a.html").write_text(markup, encoding="utf-8")
        return " ".join(readings(tmp_path / "a.html", *flags))

    return read


def test_what_a_page_declares_as_furniture_is_read_only_on_request(read):
    page = (
        '<header><a href="#m">Skip to content</a></header><div role="dialog">Cookies. <button>Accept</button></div>'
        '<main id="m"><h2>History<span class="mw-editsection"><a href="/w">edit</a></span></h2>'
        f'<p>{WINTER}</p></main><aside><a href="/a">Soups</a></aside><footer><a href="/p">Privacy</a></footer>'
    )
    assert read(page) == f"History {WINTER}"
    everything = f"Skip to content Cookies. Accept History edit {WINTER} Soups Privacy"
    assert sorted(read(page, "--read-all").split()) == sorted(everything.split())


def test_an_article_that_is_not_declared_is_found_with_its_lists(read):
    story = f"<h1>Mill</h1><p>{WINTER}</p><p>{SPRING}</p><ul><li>Rye, see <a href='/r'>grains</a></ul><p>{HARVEST}</p>"
    page = f'<ul class="menu">{MENU}</ul><div class="post">{story}</div><div class="footer">All rights reserved.</div>'
    assert read(page) == f"Mill {WINTER} {SPRING} Rye, see grains {HARVEST}"


@pytest.mark.parametrize("box", ["article", 'div class="post"', 'div class="comments"', "nav"])
@pytest.mark.parametrize("menu", ["", f"<nav>{MENU}</nav>"])
def test_a_book_keeps_all_of_its_prose(box, menu, read):
    texts = [" ".join([text] * 3) for text in (WINTER, SPRING, HARVEST)]
    parts = [f"<p>{text}</p>" for text in texts]
    boxes = parts if box in ("article", 'div class="post"') else ["".join(parts)]
    page = menu + "".join(f"<{box}>{each}</{box.split()[0]}>" for each in boxes)
    assert read(page) == " ".join(texts)


@pytest.mark.parametrize(
    ("ruby", "text"),
    [
        ('<img class="gaiji" src="a.png" alt=""/><rt>ほ</rt>', "ほ"),
        ("<rb><img/></rb><rp>(</rp><rt>ほ</rt><rp>)</rp>", "ほ"),
        ("遠<rt>とお</rt><img/><rt>ぼ</rt>", "遠ぼ"),
        ("<rb>遠</rb><rb>吠</rb><rt>とお</rt><rt>ぼ</rt>", "遠吠"),
        ("<rb>遠<rt>とお<rb>吠<rt>ぼ", "遠吠"),
    ],
)
def test_ruby_is_said_once(ruby, text, read):
    assert read(f"<p>犬が<ruby>{ruby}</ruby>えた。</p>") == f"犬が{text}えた。"


def test_a_letter_in_a_book_is_not_its_main_part(read):
    page = f"<section><header><h2>Winter</h2></header><p>{WINTER}</p><article><p>{SPRING}</p></article></section>"
    assert read(page) == f"Winter {WINTER} {SPRING}"


def test_declared_languages():
    parsed = read_html(b'<html lang="de"><p>Ja<blockquote lang="fr_CA"><p>Oui</blockquote><p lang="?">So', "it", None)
    assert [parsed.metadata.language, *(each.language for each in parsed.blocks)] == ["de", "de", "fr-CA", "de"]


@pytest.mark.parametrize(
    "markup",
    [
        "<p>A</p></body></html><p>B",
        "<p>A</p><iframe hidden></iframe><p>B",
        "<p>A</p><noframes><p>B</p></noframes>",
        "<head><meta charset=utf-8><main>A</main>B",
        "<p>A<embed hidden></p><p><source hidden>B",
        "<p>A</p>" + "<font><p>" * 2000 + "B",
        "<p>A</p><p class=footnote><font><p>B",
    ],
    ids=lambda markup: markup[:40],
)
def test_slips_lose_no_text(markup):
    blocks = read_html(markup.encode(), "it", None).blocks
    assert [(each.kind, each.text) for each in blocks] == [("paragraph", "A"), ("paragraph", "B")]


def test_nesting_that_would_take_long_is_refused(monkeypatch):
    monkeypatch.setattr("qtts.books.read.tree._MOST_SEARCHES", 1000)
    with pytest.raises(TextError, match="too deeply"):
        read_html(b"<b>" * 300 + b"</i>" * 300, "it", None)
