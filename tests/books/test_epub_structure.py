"""An EPUB's chapters, skipped matter, notes, verse and metadata."""

import base64
import io
import zipfile

import pytest

from qtts.books.document import Metadata
from qtts.books.read.epub import read_epub
from qtts.books.structure.chapters import document_of
from qtts.errors import TextError
from support.epub import book, whole_text
from support.links import try_link

PNG = b"\x89PNG and so on"
LONG = "The tide came in. " * 50


def chapters(*pages, **parts):
    return document_of(read_epub(book(pages, **parts), "it")).chapters


def text_of(chapter, footnotes=False):
    return "\n\n".join(block.text for block in chapter.spoken(footnotes))


def both_texts(found):
    return [(each.title, text_of(each), text_of(each, True), each.skipped) for each in found]


def outline(*pages, **parts):
    return [(each.title, text_of(each).replace("\n\n", "|"), each.skipped) for each in chapters(*pages, **parts)]


def titles(*pages, **parts):
    return [each.title for each in chapters(*pages, **parts)]


@pytest.mark.parametrize("table", ["nav", "ncx"])
def test_chapters_start_at_anchors_and_span_files(table):
    pages = ["<p>For Ida.</p>", '<p>A</p><p>B<a name="é"></a></p><p>C</p>', "<p>D</p>", "<img/>", "<p>E</p>"]
    entries = [("One\n <i>a</i>", "1.xhtml"), ("Two", "./1.XHTML#%C3%A9"), ("Three", "3.xhtml")]
    assert outline(*pages, **{table: entries}) == [
        ("", "For Ida.", None),
        ("One a", "A|B", None),
        ("Two", "C|D", None),
        ("Three", "E", None),
    ]


def test_a_part_joins_its_first_chapter_and_sections_stay_in_theirs():
    first = f'<h2>I</h2><p>{LONG}</p><h3 id="s">Ebb</h3><p>B</p>'
    pages = ["<h1>Part One</h1><p>A motto.</p>", first, "<p>C</p>", "<h1>Part Two</h1>", "<p>D</p>", "<p>E</p>"]
    nav = [
        ("Part One", "0.xhtml", ("I", "1.xhtml", ("Ebb", "1.xhtml#s")), ("II", "2.xhtml")),
        ("Part Two", "3.xhtml", ("I", "4.xhtml"), ("Home", "5.xhtml")),
    ]
    found = chapters(*pages, nav=nav)
    assert [each.title for each in found] == ["Part One: I", "II", "Part Two: I", "Home"]
    assert text_of(found[0]).startswith("Part One\n\nA motto.\n\n1\n\n") and text_of(found[0]).endswith("Ebb\n\nB")


def test_a_part_in_a_flat_list_joins_too_unless_it_has_much_to_say():
    nav = [("Book I", "0.xhtml"), ("Salt", "1.xhtml"), ("Book II", "2.xhtml"), ("Sand", "3.xhtml")]
    assert titles("<p>Book I</p>", "A", LONG, "B", nav=nav) == ["Book I: Salt", "Book II", "Sand"]


@pytest.mark.parametrize(
    "nav",
    [(), [("X", "gone.xhtml"), ("Y", "lost.xhtml")], [("X", "0.xhtml#no"), ("Y", "0.xhtml#nor")], [("X", "0.xhtml")]],
)
def test_broken_navigation_falls_back_on_the_ncx_and_then_on_headings(nav):
    page = '<h2>Salt</h2><p>A</p><h2 id="b">Sand</h2><p>B</p>'
    assert titles(page, nav=nav, ncx=[("1", "0.xhtml"), ("2", "0.xhtml#b")]) == ["1", "2"]
    assert titles(page, nav=nav) == ["Salt", "Sand"]


def test_navigation_that_lists_only_where_the_story_starts_gives_way_to_headings():
    story = "".join(f"<h2>{name}</h2><p>{LONG * 60}</p>" for name in ("Salt", "Sand"))
    assert titles("<p>A</p>", story, nav=[("Title", "0.xhtml"), ("Start", "1.xhtml")]) == ["Title", "Salt", "Sand"]


def test_a_subtitle_and_the_sections_of_a_licence_are_not_chapters():
    page = '<h1>Tides</h1><h4 id="a">Revised</h4><nav epub:type="toc" id="b">Salt</nav><p id="c">A</p>'
    page += '<div id="pg-footer"><p>End</p><h2 id="d">Licence</h2></div>'
    nav = [(title, f"0.xhtml#{name}") for title, name in zip("TRCSL", ["", *"abcd"], strict=True)]
    assert [each[:2] for each in outline(page, nav=nav)] == [
        ("T", "Tides|Revised"),
        ("C", "Salt"),
        ("S", "A"),
        ("L", "End|Licence"),
    ]


def test_with_no_headings_each_file_is_a_chapter():
    assert outline("A", "B", files={"nav.xhtml": b"\xff\0\xff"}) == [("", "A", None), ("", "B", None)]


@pytest.mark.parametrize(
    ("attribute", "skipped"),
    [
        ('epub:type="frontmatter toc"', "contents"),
        ('role="doc-index"', "index"),
        ('epub:type="imprint"', "imprint"),
        ('epub:type="colophon"', "colophon"),
        ('epub:type="copyright-page"', "copyright page"),
        ('epub:type="loi"', "list of illustrations"),
        ('id="pg-header"', "Project Gutenberg's header"),
        ('id="pg-footer"', "Project Gutenberg's licence"),
    ],
)
def test_matter_inside_a_file_is_a_skipped_chapter(attribute, skipped):
    page = f"<h2>Salt</h2><p>A</p><section {attribute}><p>B</p></section><p>C</p>"
    assert outline(page) == [("Salt", "Salt|A", None), ("", "B", skipped), ("Salt", "C", None)]


@pytest.mark.parametrize("role", ["dedication", "epigraph", "preface", "titlepage"])
def test_what_a_narrator_reads(role):
    assert outline(f'<section epub:type="{role}">A</section>') == [("", "A", None)]


def test_the_contents_keep_their_text():
    page = '<h1>Contents</h1><nav epub:type="toc"><ol><li>Salt</li></ol></nav><nav epub:type="page-list">7</nav>'
    assert outline(page, "A") == [("Contents", "Contents|Salt", "contents"), ("", "A", None)]


def test_a_landmark_ends_before_the_story():
    guide = '<guide><reference type="toc" href="0.xhtml"/><reference type="copyright-page" href="1.xhtml"/></guide>'
    nav = '<nav epub:type="landmarks"><a epub:type="index" href="3.xhtml">I</a></nav>'
    pages = [f"<p>Salt</p><p>{LONG}</p>", "<img/>", "B", "Ebb, 7"]
    found = chapters(*pages, package=guide, files={"nav.xhtml": nav})
    assert [(text_of(each)[:4], each.skipped) for each in found] == [
        ("Salt", "contents"),
        ("The ", None),
        ("B", None),
        ("Ebb,", "index"),
    ]


def test_non_linear_items_are_skipped_unless_all_are():
    assert [each.skipped for each in chapters("A", "B", "C", non_linear=[1])] == [None, "non-linear", None]
    assert [each.skipped for each in chapters("A", "B", non_linear=[0, 1])] == [None, None]


@pytest.mark.parametrize(
    ("mark", "note", "said"),
    [
        ('<a epub:type="noteref" href="#n">1</a>', '<aside epub:type="footnote" id="n">Wet.</aside>', "Wet."),
        ('<a href="#n"><sup>1</sup></a>', '<aside id="n"><p>Wet.</p><p>Very.</p></aside>', "Wet.\n\nVery."),
        ('<a id="r"></a><a href="#n">[1]</a>', '<p><a id="n"></a><a href="#r">[1]</a> Wet.</p>', "1 Wet."),
        ('<a id="r" href="#n">1</a>', '<p id="n">1 (<a href="#r">return</a>) Wet.</p>', "1 Wet."),
        ('<sup><a href="#n">1</a></sup>', '<p id="n">1. Wet.</p>', "1. Wet."),
        ('<a href="#n">*</a>', '<p class="footnote" id="n">Wet.</p><p class="footnote">Very.</p>', "Wet.\n\nVery."),
    ],
)
def test_a_footnote_follows_the_paragraph_that_cites_it(mark, note, said):
    found = chapters(f"<p>It rained.{mark}</p><p>It cleared.</p>{note}<p>Night fell.</p>")
    rest = "It cleared.\n\nNight fell."
    assert both_texts(found) == [("", f"It rained.\n\n{rest}", f"It rained.\n\n{said}\n\n{rest}", None)]


@pytest.mark.parametrize("link", ['<a href="#n">2</a>', '<a href="#n">[7]</a>', '<a href="#n">below</a>'])
def test_a_cross_reference_makes_no_note(link):
    (found,) = chapters(f'<p>See {link}.</p><p id="n">2 ships sank.</p>')
    assert text_of(found).endswith("2 ships sank.") and text_of(found, True) == text_of(found)


def test_endnotes_in_another_file():
    story = '<p>A<a epub:type="noteref" href="1.xhtml#a">1</a></p><p>B<a epub:type="noteref" href="1.xhtml#a">1</a></p>'
    cited = '<li id="a" epub:type="endnote"><p>Wet. <a epub:type="backlink" href="0.xhtml">↩</a></p></li>'
    notes = '<section epub:type="endnotes"><h2>Notes</h2><ol>{}</ol></section>'
    assert both_texts(chapters(story, notes.format(cited))) == [("", "A\n\nB", "A\n\n1. Wet.\n\nB", None)]
    with_stray = chapters(story, notes.format(f'{cited}<li id="b" epub:type="endnote">Dry.</li>'))
    assert both_texts(with_stray)[1] == ("Notes", "Notes\n\n2. Dry.", "Notes\n\n2. Dry.", "notes")


def test_unlabelled_endnotes_of_several_paragraphs():
    story = '<p>A<a id="r1" href="1.xhtml#n1">[1]</a></p><p>B<a id="r2" href="1.xhtml#n2">[2]</a></p>'
    notes = "".join(f'<p><a id="n{n}" href="0.xhtml#r{n}">[{n}]</a> Wet.</p><p>Very.</p>' for n in (1, 2))
    found = chapters(story, f"<h2>Remarks</h2>{notes}")
    assert both_texts(found) == [("", "A\n\nB", "A\n\n1 Wet.\n\nVery.\n\nB\n\n2 Wet.\n\nVery.", None)]


def test_a_tip_is_not_a_footnote():
    assert text_of(chapters('<p>A</p><div class="note" role="note">Mind the step.</div>')[0]) == "A\n\nMind the step."


STANZA = '<div class="linegroup"><div>Gulls rise<span class="lnum">10</span></div><div>over the bay.</div></div>'
SPANS = '<p><span>Gulls rise</span>\n<br/>\n<span class="i1">over the bay.</span></p>'


@pytest.mark.parametrize(
    "xhtml",
    [
        STANZA * 2,
        f'<blockquote epub:type="z3998:verse">{SPANS * 2}</blockquote>',
        f'<style>span{{display:block}} br{{display:none}}</style><div class="poem">{SPANS * 2}</div>',
        '<div class="stanza"><span class="i0">Gulls rise<br/></span><span class="i2">over the bay.<br/></span></div>'
        * 2,
        '<p class="line">Gulls rise</p><p class="line">over the bay.</p><p class="line">&nbsp;</p>' * 2,
        '<p class="poem">Gulls rise<br/>over the bay.<br/><br/>Gulls rise<br/>over the bay.</p>',
    ],
)
def test_a_stanza_is_one_paragraph_with_pauses(xhtml):
    assert whole_text(book([f"{xhtml}<p>So.</p>"])) == "Gulls rise, over the bay.\n\n" * 2 + "So."


@pytest.mark.parametrize(
    ("xhtml", "text"),
    [
        ("<p>Gulls rise<br/>Over the bay</p>", "Gulls rise, Over the bay"),
        ("<pre>Up\n<i>Down</i>      10\nIn\nOut</pre>", "Up, Down, In, Out"),
        ("<pre>Figs    10\nPears    15\n</pre>", "Figs 10, Pears 15"),
        ("<p>A line that was only<br/>wrapped.</p>", "A line that was only\nwrapped."),
    ],
)
def test_lines_that_are_not_labelled(xhtml, text):
    assert whole_text(book([xhtml])) == text


def test_the_title_and_the_authors():
    package = """<metadata><dc:title>Sea Tales</dc:title><dc:title id="t">Salt\n&amp; "Sand"</dc:title>
        <meta refines="#t" property="title-type">main</meta><dc:creator>First</dc:creator>
        <dc:creator opf:role="ill">Painter</dc:creator><dc:creator id="c">Translator</dc:creator>
        <meta refines="#c" property="role">trl</meta><dc:creator opf:role="aut">Second</dc:creator></metadata>"""
    assert read_epub(book(["A"], package=package), "it").metadata == Metadata('Salt & "Sand"', "First, Second")


@pytest.mark.parametrize(
    ("package", "cover"),
    [
        ('<item id="c" href="C.png" properties="cover-image"/>', PNG),
        ('<meta name="cover" content="c"/><item id="c" href="C.png"/>', PNG),
        ('<reference type="cover" href="0.xhtml"/>', PNG),
        ('<item id="c" href="c.svg" properties="cover-image"/>', PNG),
        ('<item id="c" href="gone.png" properties="cover-image"/>', b""),
        ('<item id="c" href="huge.png" properties="cover-image"/>', b""),
    ],
)
def test_the_cover(package, cover, monkeypatch):
    monkeypatch.setattr("qtts.books.read.epub._LARGEST_COVER", 200)
    drawing = b'<svg><image xlink:href="data:image/png;base64,%s"/></svg>' % base64.b64encode(PNG)
    data = book(['<img src="C.png"/>A'], package=package, files={"C.png": PNG, "c.svg": drawing, "huge.png": PNG * 20})
    assert read_epub(data, "it").metadata.cover == cover


def test_a_folder_is_read_like_its_archive_and_nothing_outside_it(tmp_path):
    folder, data = tmp_path / "book", book(["A", "B"], nav=[("One", "0.xhtml"), ("Two", "1.xhtml")])
    zipfile.ZipFile(io.BytesIO(data)).extractall(folder)
    assert read_epub(folder, "it") == read_epub(data, "it")
    (folder / "1.xhtml").rename(tmp_path / "1.xhtml")
    try_link(folder / "1.xhtml", tmp_path / "1.xhtml")
    with pytest.raises(TextError, match=r"no 1\.xhtml"):
        read_epub(folder, "it")
    (folder / "book.opf").write_text('<item id="a" href="../1.xhtml"/><itemref idref="a"/>')
    with pytest.raises(TextError, match=r"no 1\.xhtml"):
        read_epub(folder, "it")
    with pytest.raises(TextError, match="not an EPUB"):
        read_epub(tmp_path, "it")
