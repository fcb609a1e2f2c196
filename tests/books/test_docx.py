import io

import pytest

from qtts.books.document import Metadata
from qtts.books.read.docx import read_docx
from qtts.errors import TextError
from support.damage import changed_bytes, survives, zipped
from support.documents import readings

NAMES = (
    'xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math"'
)
STYLES = '<docDefaults><rPrDefault><rPr><lang w:val="en-US"/></rPr></rPrDefault></docDefaults>' + "".join(
    f'<style w:type="paragraph" w:styleId="{name[0]}"><name w:val="{name}"/></style>' for name in ("heading 1", "toc 1")
)
STORY = (
    '<p><pPr><pStyle w:val="t"/></pPr><r><t>Salt 1</t></r></p><p><pPr><pStyle w:val="h"/></pPr><r><t>Salt</t></r></p>'
    '<p><r><t>It rained.</t></r><r><footnoteReference w:id="2"/></r></p><p><r><t>It cleared.</t></r></p>'
)


def parts(body):
    return {
        "word/document.xml": f"<document {NAMES}><body>{body}</body></document>",
        "word/styles.xml": f"<styles {NAMES}>{STYLES}</styles>",
        "word/footnotes.xml": f'<footnotes {NAMES}><footnote w:id="2"><p><r><t>Wet.</t></r></p></footnote></footnotes>',
        "docProps/core.xml": "<core><title>Tides</title><creator>Me</creator></core>",
    }


def read(files):
    return read_docx(io.BytesIO(zipped(files)), "it")


def test_the_command_reads_it(tmp_path):
    (tmp_path / "a.docx").write_bytes(zipped(parts(STORY)))
    assert readings(tmp_path / "a.docx") == ["Salt", "It rained.", "It cleared."]
    assert readings(tmp_path / "a.docx", "--footnotes") == ["Salt", "It rained.", "1. Wet.", "It cleared."]


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        ("<r><ruby><rt><r><t>いぬ</t></r></rt><rubyBase><r><t>犬</t></r></rubyBase></ruby><t>だ</t></r>", "犬だ"),
        ("<r><t>A</t></r><r><rPr><vanish/></rPr><t>no</t></r><del><r><delText>no</delText></r></del>", "A"),
        ('<r><t>A</t><br w:type="page"/><t>B</t><tab/><t>&lt;b></t></r>', "A\nB <b>"),
        (
            "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>",
            "1/2",
        ),
    ],
)
def test_what_is_read(runs, text):
    assert [block.text for block in read(parts(f"<p>{runs}</p>")).blocks] == [text]


@pytest.mark.parametrize(
    ("run", "language"),
    [("<t>Yes</t>", "en-US"), ('<rPr><lang w:val="de-DE"/></rPr><t>Ja</t>', "de-DE"), ("<t>はい</t>", "")],
)
def test_its_language_is_that_of_its_text(run, language):
    assert read(parts(f"<p><r>{run}</r></p>")).metadata == Metadata("Tides", "Me", language=language)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY a "b">]><a>&a;</a>', "entities"),
        (f"<a>{'a' * (2 << 20)}</a>", "over 1 MB"),
        (f"<a>{'<a/>' * 1001}</a>", "over 1,000 elements"),
        ("<a>" * 300 + "</a>" * 300, "damaged"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(document, message, monkeypatch):
    monkeypatch.setattr("qtts.books.read.epub.MOST_BYTES", 1 << 20)
    monkeypatch.setattr("qtts.books.read.docx.MOST_ELEMENTS", 1000)
    with pytest.raises(TextError, match=message):
        read(parts("") | {"word/document.xml": document})


def test_damage():
    def attempt(random):
        files = parts(STORY)
        name = random.choice(list(files))
        inside = zipped(files | {name: changed_bytes(files[name].encode(), random)})
        read_docx(io.BytesIO(random.choice([inside, changed_bytes(zipped(files), random)])), "it")

    survives(100, attempt)
