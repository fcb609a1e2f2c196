import sys

import pytest

from qtts.books.document import Metadata
from qtts.books.read import pdf
from qtts.books.read.pdf import read_pdf
from qtts.books.structure.chapters import document_of
from qtts.errors import MissingExtraError, TextError

FULL = "The ferry left at dawn with nobody aboard but the cook and"
FONTS = "/F 4 0 R /B << /Type /Font /Subtype /Type1 /BaseFont /Courier-Bold >>"


def line(y, text, size=10, x=72, font="F"):
    """`^1^` is a superscript."""
    parts = [
        f"/{font} {size * 0.6 if at % 2 else size} Tf {4 * (at % 2)} Ts ({each}) Tj"
        for at, each in enumerate(text.split("^"))
    ]
    return f"BT {x} {y} Td {' '.join(parts)} ET\n"


def lines(y, *texts, size=10, x=72):
    return "".join(line(y - 1.2 * size * at, text, size, x) for at, text in enumerate(texts))


def made(pages, outline=(), info="", trailer=""):
    """`outline` has a title, a page and a view for each entry."""
    first_entry = 6 + 2 * len(pages)
    kids = " ".join(f"{6 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /Outlines 3 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} /MediaBox [0 0 900 792] >>",
        f"<< /First {first_entry} 0 R >>" if outline else "<< >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Courier /Encoding << /Differences [1 /fi] >> >>",
        f"<< {info} >>",
    ]
    for page in pages:
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /Resources << /Font << {FONTS} >> >> /Contents {len(objects) + 2} 0 R >>"
        )
        objects.append(f"<< /Length {len(page)} >>\nstream\n{page}\nendstream")
    for at, (title, page, view) in enumerate(outline, 1):
        following = f"/Next {first_entry + at} 0 R" if at < len(outline) else ""
        objects.append(f"<< /Title ({title}) /Parent 3 0 R /Dest [{6 + 2 * page} 0 R {view}] {following} >>")
    text, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{each}\nendobj\n"
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R /Info 5 0 R {trailer} >>\nstartxref\n{len(text)}\n%%EOF\n"
    return (text + table + end).encode("latin-1")


def chapters(*arguments):
    return document_of(read_pdf(made(*arguments), "book.pdf")).chapters


def texts(chapter, footnotes=False):
    return [block.text for block in chapter.spoken(footnotes)]


def blocks(*arguments):
    return [(each.role or each.kind, each.text) for each in read_pdf(made(*arguments), "book.pdf").blocks]


def test_a_paragraph_runs_on_past_heads_numbers_and_watermarks():
    bodies = [
        (f"{FULL} a parrot.", f"{FULL} an extra-"),
        (f"ordinary {FULL}", f"{FULL} a well-"),
        (f"known {FULL}", "a \x01sh."),
    ]
    watermark = "BT /F 40 Tf 0.7 0.7 -0.7 0.7 200 300 Tm (DRAFT) Tj ET\n"
    pages = [
        line(750, "The Ferry") + lines(700, *body) + watermark + line(50, f"Page {at} of 9")
        for at, body in enumerate(bodies, 7)
    ]
    [chapter] = chapters(pages)
    assert texts(chapter) == [f"{FULL} a parrot. {FULL} an extraordinary {FULL} {FULL} a well-known {FULL} a fish."]


@pytest.mark.parametrize(
    ("first", "second", "elsewhere", "expected"),
    [
        ("privi", "leges", "", "privileges"),
        ("to", "day", "to-day", "to-day"),
        ("sick", "room", "sick in a room", "sick-room"),
        ("well-look", "ing", "looking", "well-looking"),
        ("pre", "and post-war", "", "pre- and post-war"),
    ],
)
def test_a_broken_word_is_spelt_as_the_book_spells_it(first, second, elsewhere, expected):
    [chapter] = chapters([lines(700, f"{FULL} {first}-", f"{second} {elsewhere}")])
    assert texts(chapter) == [f"{FULL} {expected} {elsewhere}".strip()]


def test_indents_spaces_and_columns():
    left = lines(700, FULL, "a cat.") + line(676, FULL, x=90) + line(664, "a dog.") + line(640, FULL)
    [chapter] = chapters([left + lines(700, "a hen.", x=480)])
    assert texts(chapter) == [f"{FULL} a {each}." for each in ("cat", "dog", "hen")]


def test_short_lines_are_verse_only_if_they_look_it():
    verse = ["The ferry crossed the grey", "And empty bay;", "The cook slept on and on", "Until the day."]
    [chapter] = chapters([lines(700, FULL, FULL, "a cat.") + lines(600, *verse) + lines(500, "make", "make install")])
    assert [" ".join(texts(chapter)[1].split()), *texts(chapter)[2:]] == [
        "The ferry crossed the grey, And empty bay; The cook slept on and on, Until the day.",
        "make\nmake install",
    ]


def test_the_outline_may_point_into_a_page():
    pages = [lines(700, "One", "It left.") + lines(400, "Two", "It sank."), lines(700, "It rose.", "Three", "It flew.")]
    found = chapters(pages, [("One", 0, "/Fit"), ("Second", 0, "/XYZ 72 412 0"), ("Three", 1, "/Fit")])
    assert [(each.title, " ".join(" ".join(texts(each)).split())) for each in found] == [
        ("One", "One It left."),
        ("Second", "Two It sank. It rose."),
        ("Three", "Three It flew."),
    ]


@pytest.mark.parametrize("size", [10, 18])
def test_chapter_lines_are_not_running_heads(size):
    pages = [line(720, f"Chapter {n}", size) + lines(680, FULL, f"{n} cats.") + line(50, str(n)) for n in (1, 2, 3)]
    expected = [(f"Chapter {n}", [f"Chapter {n}", f"{FULL} {n} cats."]) for n in (1, 2, 3)]
    assert [(each.title, texts(each)) for each in chapters(pages)] == expected


def test_a_footnote_may_go_on_to_the_next_page():
    first = lines(700, FULL, f"a cat,^1^ {FULL}") + lines(100, "^1^A note that", size=8)
    second = lines(700, "a dog.") + lines(670, FULL, "a hen.") + lines(100, "goes on.", size=8)
    [chapter] = chapters([first, second])
    paragraph = f"{FULL} a cat, {FULL} a dog."
    assert " ".join(texts(chapter)).split() == f"{paragraph} {FULL} a hen.".split()
    assert " ".join(texts(chapter, True)).split() == f"{paragraph} A note that goes on. {FULL} a hen.".split()


@pytest.mark.parametrize("small", ["12 copies were made.", "*** Sold out ***"])
def test_small_type_that_nothing_cites_is_text(small):
    [chapter] = chapters([lines(700, FULL, "a cat. ***") + line(100, small, 8)])
    assert small in texts(chapter)


@pytest.mark.parametrize("text", ["# one", "<think> two", "[pause:900] three", "[Footnote 1: four]", "```five"])
def test_text_is_not_markup(text):
    [chapter] = chapters([line(700, text) + line(600, "The end.")])
    assert (chapter.title, texts(chapter)) == ("", [text.replace("`", "‘"), "The end."])  # as the font has it


@pytest.mark.parametrize("x", [40, 450])
@pytest.mark.parametrize("drawn_first", [True, False])
def test_line_numbers_are_left_out(x, drawn_first):
    text = [FULL, *[FULL.lower()] * 7, "a cat."]
    numbers = [line(700 - 24 * at, str(at + 1), x=x) for at in range(9)]
    rows = [line(700 - 24 * at, each) for at, each in enumerate(text)]
    page = numbers + rows if drawn_first else map("".join, zip(numbers, rows, strict=True))
    assert blocks(["".join(page)]) == [("paragraph", " ".join(text))]


def test_a_list_keeps_its_numbers():
    page = "".join(line(700 - 24 * n, str(n), x=40) + line(700 - 24 * n, f"{FULL} me.") for n in range(1, 9))
    assert " ".join(text for _, text in blocks([page])) == " ".join(f"{n} {FULL} me." for n in range(1, 9))


NOTICE = "Permission to copy this work is granted. Copyright 2019 by the River Society."
CAPTION = "Figure 2: The ferry, as it was seen from the pier."
ASIDE = "Ferries of this kind were built until the war."


@pytest.mark.parametrize("rest", ["water ran down.", "Thames ran down."])
@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (line(100, NOTICE, 8), [("page furniture", NOTICE)]),
        (line(100, ASIDE, 8), [("paragraph", ASIDE)]),
        (line(100, CAPTION), [("caption", CAPTION)]),
        (
            line(300, "Depth", 7) + line(200, "0 10 20") + line(100, CAPTION, 9),
            [("page furniture", "Depth"), ("page furniture", "0 10 20"), ("caption", CAPTION)],
        ),
        (
            line(300, "Tides", 12, font="B") + line(100, CAPTION, 9),
            [("page furniture", "Tides"), ("caption", CAPTION)],
        ),
    ],
    ids=["notice", "small prose", "caption", "labels", "bold label"],
)
def test_nothing_interrupts_a_sentence(between, expected, rest):
    page = lines(700, FULL, FULL, FULL) + between + lines(700, rest, x=480)
    assert blocks([page]) == [("paragraph", f"{FULL} {FULL} {FULL} {rest}"), *expected]


def test_a_formula_stays_inside_its_sentence():
    page = lines(700, FULL, FULL) + line(650, "2 + 2 = 4", x=200) + lines(610, "and we all went home.")
    assert blocks([page]) == [("paragraph", text) for text in (f"{FULL} {FULL}", "2 + 2 = 4", "and we all went home.")]


def test_a_table_in_the_type_of_the_text_follows_the_sentence():
    table = lines(700, "boats that left at dawn", "boats that came back late", x=480) + line(660, CAPTION, x=480)
    page = lines(700, *[FULL] * 4) + table + lines(620, FULL.lower(), "a cat.", x=480)
    assert blocks([page]) == [
        ("paragraph", f"{FULL} {FULL} {FULL} {FULL} {FULL.lower()} a cat."),
        ("paragraph", "boats that left at dawn\nboats that came back late"),
        ("caption", CAPTION),
    ]


def test_a_quotation_stays_inside_its_sentence():
    page = lines(700, FULL, FULL, "a sign that said") + line(650, ASIDE, 8) + lines(620, "and no more.")
    assert [text for _, text in blocks([page])] == [f"{FULL} {FULL} a sign that said", ASIDE, "and no more."]


@pytest.mark.parametrize(("size", "font"), [(14, "F"), (10, "B")])
def test_headings_come_from_size_weight_and_numbers(size, font):
    titles = [("1 Introduction", 1), ("2 Methods", 1), ("2.1 Boats", 2), ("2.2 Cooks", 2), ("References", 1)]
    pages = [line(720, title, size, font=font) + lines(690, FULL, f"{title} it is.") for title, _ in titles]
    pages = [f"1 0 0 1 0 {-40 * at} cm {page}" for at, page in enumerate(pages)]
    found = read_pdf(made(pages), "book.pdf").blocks
    assert [(each.text, each.level) for each in found[::2]] == titles
    assert [each.text for each in found[1::2]] == [f"{FULL} {title} it is." for title, _ in titles]


def test_references_are_skipped():
    entries = ["[1] A. Marsh. Ice on mill ponds. 2011.", "[2] C. Okoye. Wheels and weirs. Fenland Press, 1998."]
    last = line(720, "References", 14) + line(690, entries[0], 9) + line(664, entries[1], 9)
    found = chapters([lines(700, FULL, FULL, FULL, "a cat."), last])
    assert [(bool(each.skipped), texts(each)) for each in found] == [
        (False, [f"{FULL} {FULL} {FULL} a cat."]),
        (True, ["References", *entries]),
    ]


def test_a_running_head_may_have_a_long_number_on_either_side():
    heads = [f"Gazette / Vol. 12 {n}" if n % 2 else f"{n} Gazette / Vol. 12" for n in range(47100, 47106)]
    rows = [f"{FULL} {animal}" for animal in ("ant", "bee", "cat", "dog", "eel", "fox")]
    pages = [line(750, head, 9) + lines(700, row, row) for head, row in zip(heads, rows, strict=True)]
    assert blocks(pages) == [("paragraph", " ".join(f"{row} {row}" for row in rows))]


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ("/Title (The Ferry) /Author (A Cook)", Metadata("The Ferry", "A Cook")),
        ("/Title (Microsoft Word - ferry2) /Author (Administrator)", Metadata()),
        ("/Title (ferry.dvi) /Author ( )", Metadata()),
    ],
)
def test_metadata(info, expected):
    assert read_pdf(made([line(700, FULL)], info=info), "book.pdf").metadata == expected


ENCRYPTED = f"/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}> >>"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (made(["0 0 99 99 re f"]), "holds no text.*OCR"),
        (made([line(50, f"Scanned, page {n}") for n in range(3)]), "holds almost no text"),
        (made([line(700, FULL)], trailer=ENCRYPTED), "is encrypted"),
        (made([line(700, FULL)])[:200], "is damaged"),
        (b"", "is damaged"),
    ],
    ids=["scan", "stamped scan", "encrypted", "cut off", "empty"],
)
def test_refusals(data, message):
    with pytest.raises(TextError, match=f"book.pdf {message}"):
        read_pdf(data, "book.pdf")


@pytest.mark.parametrize(("limit", "message"), [("_MOST_PAGES", "1 pages"), ("_MOST_CHARACTERS", "1 characters")])
def test_limits(limit, message, monkeypatch):
    monkeypatch.setattr(pdf, limit, 1)
    with pytest.raises(TextError, match=message):
        chapters([line(700, FULL)] * 2)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(MissingExtraError, match=r"\[pdf\]"):
        read_pdf(b"", "book.pdf")
