"""A PDF as a book."""

import bisect
import itertools
import math
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from types import ModuleType
from typing import IO, Any, NamedTuple

from qtts.books.document import Document, Metadata
from qtts.books.lines import Lines
from qtts.books.outline import Heading
from qtts.books.pdf_margins import take_footnotes, without_running_heads
from qtts.books.pdf_pages import Line, page_lines
from qtts.books.pdf_paragraphs import Layout
from qtts.books.plain import divide
from qtts.errors import TextError, import_extra, one_line

_MOST_PAGES, _MOST_CHARACTERS, _DEEPEST_OUTLINE = 10_000, 20_000_000, 6
_LOCK = threading.Lock()  # PDFium must not run in two threads at once, even on different files
_JUNK = re.compile(
    r"""(?ix) \W* | (?:untitled|unknown|unbenannt|sans\ titre|title|document|presentation|author|anonymous|user|owner
    | admin(?:istrator)?|none|null|unspecified|python-docx|microsoft\ office\ user|windows\ user)[\W\d]*(?:document)?
    | \((?:anonymous|unspecified)\) | microsoft\ \w+\ -\ .* | [a-z]:\\.* | /.*/.*
    | .*\.(?:pdf|docx?|odt|rtf|txt|dvi|tex|ps|indd|qx[dp]|html?|md|pages|fm)"""
)


class _Bookmark(NamedTuple):
    page: int
    x: float
    y: float
    level: int
    title: str


def _pages(pdfium: ModuleType, pdf: Any, origin: str) -> Iterator[list[Line]]:
    if len(pdf) > _MOST_PAGES:
        raise TextError(f"{origin} has over {_MOST_PAGES:,} pages. Split it into several files.")
    total = 0
    for number in range(len(pdf)):
        with closing(pdf[number]) as page, closing(page.get_textpage()) as text:
            if (total := total + text.count_chars()) > _MOST_CHARACTERS:
                raise TextError(f"{origin} has over {_MOST_CHARACTERS:,} characters. Split it into several files.")
            yield page_lines(pdfium.raw, text.raw, text.count_chars(), number)


def _bookmarks(raw: ModuleType, pdf: Any) -> Iterator[_Bookmark]:
    for entry in pdf.get_toc(max_depth=_DEEPEST_OUTLINE):
        if (target := entry.get_dest()) and (page := target.get_index()) is not None and page < len(pdf):
            mode, view = target.get_view()
            tops = {
                raw.PDFDEST_VIEW_XYZ: 1,
                raw.PDFDEST_VIEW_FITH: 0,
                raw.PDFDEST_VIEW_FITBH: 0,
                raw.PDFDEST_VIEW_FITR: 3,
            }
            y = view[tops[mode]] if mode in tops and tops[mode] < len(view) else 0
            x = view[0] if mode == raw.PDFDEST_VIEW_XYZ and view else 0
            yield _Bookmark(page, x, y or math.inf, entry.level, " ".join(entry.get_title().split()))


def _line_of(bookmark: _Bookmark, lines: list[Line]) -> int:
    """Programs point above a heading, at it or just below it, or only at its page, so its words count most."""
    first, end = (bisect.bisect_left(lines, bookmark.page + n, key=lambda line: line.page) for n in (0, 1))
    page, title = range(first, min(end, first + 500)), re.sub(r"[\W\d]", "", bookmark.title.casefold())
    below = [at for at in page if lines[at].y < bookmark.y + 2 and lines[at].right > bookmark.x]
    near = [at for at in page if bookmark.y - 40 < lines[at].y < bookmark.y + 40] if bookmark.y < math.inf else page
    named = [at for at in near if re.sub(r"[\W\d]", "", lines[at].text.casefold()) == title]
    at = min(named, key=lambda at: abs(lines[at].y - bookmark.y)) if named else below[0] if below else end
    is_under_label = named and at > first and re.fullmatch(r"(?:\w+ )?[\dIVXLC]+\.?", lines[at - 1].text)
    return at - bool(is_under_label)


def _field(pdf: Any, name: str) -> str:
    value = " ".join(pdf.get_metadata_value(name).replace("\0", "").split())
    return "" if _JUNK.fullmatch(value) else value


def _text(pages: list[list[Line]], bookmarks: list[_Bookmark]) -> tuple[str, list[Heading]]:
    sizes = Counter[float]()
    for line in (line for page in pages for line in page):
        sizes[line.size] += len(line.text)
    body = sizes.most_common(1)[0][0]
    pages = without_running_heads(pages, body)
    notes = take_footnotes(pages, body)
    lines = [line for page in pages for line in page]
    layout, places = Layout(lines, body), [(_line_of(each, lines), each) for each in bookmarks]
    firsts = {at for at in range(1, len(lines)) if layout.starts_paragraph(lines[at - 1], lines[at])}
    starts = sorted(firsts | {0, len(lines)} | {at for at, _ in places})
    paragraphs, numbers = [], {0: 0}  # where each first line is in the text
    for start, end in itertools.pairwise(starts):
        paragraphs.append(layout.markdown(lines[start:end]) + "\n\n")
        numbers[end] = numbers[start] + paragraphs[-1].count("\n")
    paragraphs += [f"[^{at}]: {' '.join(layout.markdown(note).split())}\n\n" for at, note in enumerate(notes)]
    headings = [Heading(numbers[at], each.level, each.title) for at, each in places if at < len(lines)]
    return "".join(paragraphs), sorted(headings, key=lambda heading: heading.line)


def read_pdf(data: bytes | IO[bytes], origin: str) -> Document:
    pdfium = import_extra("pypdfium2", "pdf", "Reading a PDF")
    try:
        with _LOCK, closing(pdfium.PdfDocument(data)) as pdf:
            pages, bookmarks = list(_pages(pdfium, pdf, origin)), list(_bookmarks(pdfium.raw, pdf))
            metadata = Metadata(_field(pdf, "Title"), _field(pdf, "Author"))
    except (pdfium.PdfiumError, UnicodeError) as error:
        if getattr(error, "err_code", None) in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise TextError(f"{origin} is encrypted. Open it with its password, and save a copy with none.") from error
        raise TextError(f"{origin} is damaged, or is not a PDF ({one_line(error)}). Get a new copy.") from error
    # A scan may carry a little real text, such as a library's cover sheet or a stamp on every page.
    worded = {words for page in pages if (words := re.sub(r"[\W\d]", "", "".join(line.text for line in page)))}
    bare = sum(len(page) < 3 for page in pages)
    if not worded or len(worded) * 10 < bare or (len(worded) == 1 and bare == len(pages) > 1):
        amount = "almost no" if worded else "no"
        raise TextError(f"{origin} holds {amount} text, so it may be a scan. Add its text with OCR, such as ocrmypdf.")
    text, headings = _text(pages, bookmarks)
    return Document(divide(Lines(text), headings), metadata)
