"""A PDF as blocks: lines -> passages -> paragraphs, each joined across whatever the layout put inside it."""

import bisect
import itertools
import re
import statistics
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from types import ModuleType
from typing import IO, Any, NamedTuple

import regex

from qtts.books.document import Block, Kind, Link, Metadata, OutlineEntry, Parsed
from qtts.books.read.elements import superscript
from qtts.books.read.pdf_lines import (
    CITED,
    LOWERED,
    MOST_LINES,
    RAISED,
    Line,
    page_lines,
    take_footnotes,
    without_running_heads,
)
from qtts.books.structure.vocabulary import ends_sentence, label_of
from qtts.errors import TextError, import_extra, one_line
from qtts.text.clean.typography import HYPHENS, mend_word
from qtts.text.lookahead import Lookahead
from qtts.text.unspaced import IDEOGRAPHS, WIDE

_MOST_PAGES, _MOST_CHARACTERS, _DEEPEST_OUTLINE = 10_000, 20_000_000, 6
_LOCK = threading.Lock()  # PDFium must not run in two threads at once, even on different files
_ABOVE_ALL = 1e6  # the height of a bookmark that names only a page
_FURNITURE = "page furniture"
_JUNK = re.compile(
    r"""(?ix) \W* | (?:untitled|unknown|unbenannt|sans\ titre|title|document|presentation|author|anonymous|user|owner
    | admin(?:istrator)?|none|null|unspecified|python-docx|microsoft\ office\ user|windows\ user)[\W\d]*(?:document)?
    | \((?:anonymous|unspecified)\) | microsoft\ \w+\ -\ .* | [a-z]:\\.* | /.*/.*
    | .*\.(?:pdf|docx?|odt|rtf|txt|dvi|tex|ps|indd|qx[dp]|html?|md|pages|fm)"""
)
_BOLD = re.compile(r"(?i:bold|black|heavy|demi|-medi)|(?:CM|SF)(?:SS)?BX|[.-]B[dI]?(?![a-z])|TB$")
_NAMELESS = re.compile(r"Adv(?!.*[.-]I)|T{1,2}\d|F\d")  # the names of such fonts do not tell their weight
_WORD = re.compile(r"\w+(?:-\w+)*")
_TWO_WIDE = regex.compile(f"[{WIDE}]{{2}}")
_WORD_IN_A_RUN = re.compile(rf"[^\W\d]{{2,}}[,.;]? |[\u0900-\u0fff{IDEOGRAPHS}]{{2}}")  # the range is India to Tibet
_SUPERSCRIPT = re.compile(rf"{RAISED}([^{LOWERED}]*){LOWERED}")
_CITATION = re.compile(rf"{CITED}(\d+){CITED}")
_LEADER = re.compile(r"(?: ?\.){4,} ?")
_ENTRY_END = re.compile(r"(?:\. ?\. ?|…)(?:\d{1,4}|[ivxlc]{1,8})$")
_SECTION_NUMBER = re.compile(r"(?:(?:\d\d?|[A-H](?=\.))(?P<parts>(?:\.\d\d?)*)\.?|(?P<roman>[IVX]+)\.) (?=[^\W\d])")
_CAPTION = re.compile(
    r"""(?x) (?i:fig(?:ure|ura)? | tab(?:le|leau|elle|el+a|la)? | abb(?:ildung)? | scheme | algorithm | рис | [图図表])
    \.?\ ?(?:[A-Z]?\d+(?:[.-]\d+)?|[IVX]+) (?: \ ?[.:|—–](?!\d) | $ | \ (?![a-z(]) )"""
)
_NOTICE = re.compile(
    r"""(?ix) © | \(c\)\ ?\d{4} | \bcopyright\b.{0,20}\d{4} | all\ rights\ reserved | permission\ to\ (?:make|copy)
    | creative\ commons | licensed\ use | downloaded\ (?:from|on) | \bdoi\b | \bis[sb]n\b | corresponding\ author
    | \be-?mail\b.{0,20}: | \breceived\b.{0,20}\d{4} | ^proceedings\ of"""
)


class _Bookmark(NamedTuple):
    page: int
    x: float
    y: float
    level: int
    title: str


class _Style(NamedTuple):
    """How a heading is set. The greater style is the more prominent."""

    size: int
    is_capitals: bool
    is_bold: bool
    height: int  # 0 for "2", -1 for "2.1"


@dataclass(eq=False)
class _Passage:
    """Lines that are set as one."""

    lines: list[Line]
    is_bold: bool = False
    kind: Kind = "paragraph"
    role: str = ""
    level: int = 0

    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @property
    def is_prose(self) -> bool:
        """A label, a formula or a row of a table has few words in a run."""
        last, runs = self.lines[-1], [line for line in self.lines if not line.has_cells]
        if not last.has_cells and _is_ended(last) and re.search(r"[^\W\d]{2}", last.text):
            return True
        if re.search(r"(?: [a-z]{2,}){7}|^[a-z]+(?: [a-z]+)*[:,]$", self.text):  # in a cell, or before a formula
            return True
        words = (len(_WORD_IN_A_RUN.findall(line.text)) for line in runs)
        return max(words, default=0) > 3 or sum(line.is_justified for line in runs) > 1

    @property
    def size(self) -> float:
        return statistics.median_low(line.size for line in self.lines)

    @property
    def style(self) -> _Style:
        number = _SECTION_NUMBER.match(self.text)
        height = -(number["parts"] or "").count(".") if number else 0
        return _Style(round(self.size), self.text.isupper(), self.is_bold, height)


def _is_ended(line: Line) -> bool:
    return ends_sentence(_CITATION.sub("", _SUPERSCRIPT.sub("", line.text)).rstrip())


class _Layout:
    """What is usual in one document: its type, its lines' length and spacing, and how it spells its words."""

    def __init__(self, lines: list[Line], body: float) -> None:
        self.body = body
        widths = sorted(line.width for line in lines if line.size == body)
        self.width = widths[len(widths) * 4 // 5] if widths else 0
        steps = [(a.y - b.y) / b.size for a, b in itertools.pairwise(lines) if a.size == b.size and b.text[0].islower()]
        self._leading = statistics.median([step for step in steps if 0.8 < step < 3] or [1.2])
        self._words = Counter(word for line in lines for word in _WORD.findall(line.text.lower()))
        for above, below in itertools.pairwise(lines):  # the halves of a broken word are no words
            if above.text[-1] in HYPHENS:
                self._words.subtract(_WORD.findall(above.text.lower())[-1:] + _WORD.findall(below.text.lower())[:1])
        self._words = +self._words
        self._font = statistics.mode([line.font for line in lines if line.size == body and line.font] or [""])

    def is_bold(self, line: Line) -> bool:
        return line.font != self._font and bool(_BOLD.search(line.font) or _NAMELESS.match(line.font))

    def is_body(self, size: float) -> bool:
        return abs(size - self.body) < 0.04 * self.body

    def is_short(self, line: Line, below: Line) -> bool:
        """Whether the next word would have fitted."""
        word = 1 if _TWO_WIDE.match(below.text) else len(below.text.partition(" ")[0])
        indent = min(max(line.left - below.left, 0), 4 * line.size)
        return not line.is_justified and line.width + indent + (word * 0.5 + 2) * line.size < self.width

    def starts_passage(self, above: Line, line: Line) -> bool:
        step, goes_on = (above.y - line.y) / line.size, line.text[0].islower()
        is_beside = line.left > above.right + 5 * line.size or above.left > line.right + 5 * line.size
        if above.page != line.page or not -1 < step < self._leading + 1.5 or is_beside:
            return True
        if above.text[-1] in HYPHENS and goes_on:
            return False
        is_apart = step > self._leading + 0.25
        if abs(above.size - line.size) > 0.07 * line.size and (is_apart or not goes_on):
            return True
        is_ended, is_short = _is_ended(above), self.is_short(above, line)
        if is_apart:
            return is_ended or is_short or not goes_on
        if line.text[0] in "•◦▪‣" or not re.search(r"\w", line.text):
            return True
        if is_short and self.is_bold(above) and self.is_bold(line) and above.text.isupper() and not line.text.isupper():
            return True
        if above.font != line.font and not goes_on and self.is_bold(above if is_short and not is_ended else line):
            return is_short or is_ended
        is_indented = 0.7 * line.size < line.left - above.left < 5 * line.size
        is_full = line.is_justified or line.width > 0.85 * self.width
        is_outdented = line.left < above.left - 0.7 * line.size and line.is_justified and not above.is_justified
        return is_ended and not goes_on and (is_indented or is_outdented or (is_short and is_full))

    def resumes(self, above: Line, passage: _Passage, is_next: bool) -> bool:
        """Whether the passage goes on with the paragraph that ends in `above`. `is_next` if nothing came between."""
        line = passage.lines[0]
        is_ended, is_short, goes_on = _is_ended(above), self.is_short(above, line), line.text[0].islower()
        if not (goes_on or above.is_justified or self.is_body(passage.size)):
            return False
        if line.is_under(above):
            return not (is_ended or is_short) and (goes_on or not is_next)
        if goes_on:
            return is_next or not is_ended
        is_heading = bool(label_of(line.text)) and line.width < 0.7 * self.width
        is_indented = self.width - 4 * line.size < line.width < self.width - 0.8 * line.size
        return not (is_short or (is_ended and (is_heading or is_indented or not is_next)))

    def _joined(self, line: Line, below: Line) -> str:
        """The text of a line, with what parts it from the next."""
        text = line.text
        if text[-1:] in HYPHENS and text[-2:-1].isalnum() and (second := _WORD.match(below.text)):
            first = _WORD.findall(text[-60:].lower())[-1]
            whole, compound = (self._words[first + mark + second[0].lower()] for mark in ("", "-"))
            if whole != compound:
                return text[:-1] + "-" * (compound > whole)
            stem, rest = first.rpartition("-")[2], second[0].lower()
            if stem != first and self._words[stem + rest]:  # as in "well-look-ing"
                return text[:-1]
            if all(len(word) > 3 and self._words[word] for word in (stem, rest)):
                return text
            reader = Lookahead(iter([f"\n{below.text}\n"]))
            return text[:-1] + mend_word(reader, text[-1], text[-60:-1]) + " " * (reader.peek() == "\n")
        is_entry = text[-1].isalnum() and any(_ENTRY_END.search(each[-14:]) for each in (text, below.text))
        if is_entry or (self.is_short(line, below) and line.size < 1.15 * self.body and line.y > below.y):
            return text + "\n"
        return text if _TWO_WIDE.match(text[-1:] + below.text[:1]) else text + " "

    def text(self, lines: list[Line]) -> str:
        lines = [line for line in lines if line.text]
        text = "".join([*itertools.starmap(self._joined, itertools.pairwise(lines)), *(end.text for end in lines[-1:])])
        said = _SUPERSCRIPT.sub(lambda up: superscript(text[max(up.start() - 40, 0) : up.start()], up[1]) or "", text)
        return _LEADER.sub("... ", _CITATION.sub("", said)).replace("  ", " ").strip()


def _kind(passage: _Passage, layout: _Layout) -> Kind:
    """Judge what a passage is by its own look, whatever stands around it."""
    text, line = passage.text, passage.lines[0]
    if _CAPTION.match(text):
        return "caption"
    is_title = len(passage.lines) < 4 and len(text) < 160 and re.search(rf"[^\W\d]{{3}}|[{IDEOGRAPHS}]", text)
    if not is_title or text[0].islower() or text[-1] in ",;" or _ENTRY_END.search(text[-14:]) or "=" in text:
        return "paragraph"
    is_numbered, is_large = _SECTION_NUMBER.match(text), line.size > 1.12 * layout.body
    is_sentence = re.search(r".{60}\.$" if is_numbered else r"[.:]$|\d{4}|.{100}", text)
    if line.size < 0.7 * layout.body or line.has_cells or (is_sentence and not (is_large or text.isupper())):
        return "paragraph"
    return "heading" if is_large or passage.is_bold or text.isupper() else "paragraph"


def _set_aside(between: list[_Passage], interrupts: bool) -> None:
    """Judge what stands between two passages of prose. Beside a caption, what is not prose is a figure or a table."""
    captioned = {each.lines[0].page for each in between if each.kind == "caption"}
    heads = set(itertools.takewhile(lambda each: each.kind == "heading", reversed(between)))
    for each in between:
        is_heading = each.kind == "heading" and not interrupts and (each in heads or _SECTION_NUMBER.match(each.text))
        if (interrupts or each.lines[0].page in captioned) and not (is_heading or each.level or each.kind == "caption"):
            each.kind = "paragraph"
            if not (each.role or each.is_prose or label_of(each.text)):
                each.role = _FURNITURE


def _is_set_otherwise(passage: _Passage, paragraph: _Passage) -> bool:
    """Whether it is ragged where the paragraph is justified."""
    first, full = passage.lines[0], [line for line in paragraph.lines[-3:] if line.is_justified]
    if len(full) < 2 or any(line.is_justified or abs(line.width - full[-1].width) < 5 for line in passage.lines):
        return False
    return len(passage.lines) > 1 or not (_is_ended(first) or first.text[0].islower() or first.text[-1] == ":")


def _paragraphs(passages: list[_Passage], layout: _Layout) -> list[_Passage]:
    """Join the parts of each paragraph, so that what stood between them follows it."""
    kept: list[_Passage] = []
    unfinished: dict[float, tuple[_Passage, int]] = {}  # by size of type: a paragraph, and where its last part was
    last_text = last_heading = last_caption = -1
    for at, passage in enumerate(passages):
        line = passage.lines[0]
        size = layout.body if layout.is_body(passage.size) else passage.size
        paragraph, end = unfinished.get(size, (None, -1))
        is_next = end == at - 1
        if passage.kind == "heading":
            last_heading = at
        elif passage.kind == "caption":  # what looked like a heading before it may be a label
            last_heading, last_caption = -1, at
        if passage.level:  # the outline leads here
            unfinished, paragraph = {}, None
        goes_on = is_next and line.text[0].islower()
        if passage.kind != "paragraph" or passage.role or not (goes_on or passage.is_prose):
            kept.append(passage)
            continue
        may_resume = last_heading < end or line.text[0].islower()
        if paragraph and not is_next and last_caption < end and line.is_under(paragraph.lines[-1]):
            may_resume = False  # a formula or a quotation is part of its sentence
        if paragraph and _is_set_otherwise(passage, paragraph):
            above, may_resume = paragraph.lines[-1], False
            if above.is_justified and not _is_ended(above) and line.page - above.page < 2 and last_heading < end:
                kept.append(passage)  # a table or a listing, after which the sentence will go on
                continue
        if paragraph and may_resume and layout.resumes(paragraph.lines[-1], passage, is_next):
            paragraph.lines += passage.lines
            _set_aside(passages[end + 1 : at], interrupts=True)
            unfinished = {each: entry for each, entry in unfinished.items() if entry[1] < end}
        else:
            paragraph = passage
            kept.append(passage)
            _set_aside(passages[last_text + 1 : at], interrupts=False)
        if size == layout.body:
            unfinished = {}
        unfinished[size], last_text = (paragraph, at), at
    _set_aside(passages[last_text + 1 :], interrupts=False)
    return kept


def _passages(lines: list[Line], layout: _Layout, targets: dict[Line, _Bookmark]) -> list[_Passage]:
    passages: list[_Passage] = []
    for line in lines:
        above = passages[-1].lines[-1] if passages else None
        is_under_label = above and _CAPTION.fullmatch(above.text) and 0 < above.y - line.y < 2 * line.size
        is_after_title = above and above in targets and _letters(above.text) == _letters(targets[above].title) != ""
        is_target = (line in targets or is_after_title) and not line.text[0].islower()
        if above and not is_target and (is_under_label or not layout.starts_passage(above, line)):
            passages[-1].lines.append(line)
        else:
            passages.append(_Passage([line]))
    for passage in passages:
        first = passage.lines[0]
        passage.is_bold = all(map(layout.is_bold, passage.lines))
        passage.kind = _kind(passage, layout)
        if first in targets and passage.kind != "caption" and not first.text[0].islower():
            passage.level = targets[first].level + 1
            if _letters(passage.text) == _letters(targets[first].title):
                passage.kind = "heading"
    return passages


def _mark_furniture(passages: list[_Passage], body: float) -> None:
    """Mark a publisher's notices, on the first page or on many, and the scraps of figures and formulas."""
    places = [(_letters(each.text), each.lines[0].y // 5) for each in passages]
    counts, often = Counter(places), max(3, 0.4 * passages[-1].lines[0].page)
    captioned = {each.lines[0].page for each in passages if each.kind == "caption"}
    for each, place in zip(passages, places, strict=True):
        if each.size < 0.95 * body and each.kind == "paragraph" and not each.level:
            page, is_brief = each.lines[0].page, len(each.text) < (800 if each.lines[0].y < 250 else 350)
            is_notice = (page == 0 or counts[place] >= often) and is_brief and _NOTICE.search(each.text)
            if is_notice or (page in captioned and not each.is_prose):
                each.role = _FURNITURE
    for has_words, group in itertools.groupby(
        passages, lambda each: bool(re.search(r"[^\W\d]{3}", each.text)) or each.is_prose
    ):
        if not has_words and len(scraps := list(group)) > 3:
            for each in scraps:
                each.role = _FURNITURE


def _rank_headings(passages: list[_Passage], body: float) -> None:
    """Give each its level. Capitals alone make none, and the styles of the title and the authors do not count."""
    headings = [each for each in passages if each.kind == "heading"]
    numbered = {each.style for each in headings if _SECTION_NUMBER.match(each.text)}
    later = {each.style for each in headings if each.lines[0].page > passages[0].lines[0].page}
    counts = Counter(each.style for each in headings)
    styles = {each for each in later or counts if each.is_bold or each.size > 1.12 * body} | numbered
    ranked = sorted(each for each in styles if counts[each] > 1)
    stated = {each.style: each.level for each in reversed(headings) if each.level}
    for each in headings:
        if each.level or each.style in styles:
            rank = 1 + len(ranked) - bisect.bisect_right(ranked, each.style)
            each.level = each.level or stated.get(each.style, rank)
        else:
            each.kind = "paragraph"


def _letters(text: str) -> str:
    return re.sub(r"[\W\d]", "", _SECTION_NUMBER.sub("", text, count=1).casefold())


def _line_of(bookmark: _Bookmark, lines: list[Line]) -> int:
    """Programs point above a heading, at it or just below it, or only at its page, so its words count most."""
    first, end = (bisect.bisect_left(lines, bookmark.page + n, key=lambda line: line.page) for n in (0, 1))
    page, title = range(first, min(end, first + MOST_LINES)), _letters(bookmark.title)
    below = [at for at in page if lines[at].y < bookmark.y + 2 and lines[at].right > bookmark.x]
    named = [
        at for at in page if title in (_letters("".join(each.text for each in lines[at : at + n])) for n in (1, 2))
    ]
    named = [at for at in named if title and _letters(lines[at].text)]
    if not named:
        return below[0] if below else end
    at = min(named, key=lambda at: abs(lines[at].y - bookmark.y))
    is_under_label = at > first and re.fullmatch(r"(?:\w+ )?[\dIVXLC]+\.?", lines[at - 1].text)
    return at - bool(is_under_label and lines[at - 1].y >= lines[at].y)


def _outline(places: list[tuple[_Bookmark, str]], level: int = 0) -> tuple[OutlineEntry, ...]:
    starts = [at for at, (bookmark, _) in enumerate(places) if at == 0 or bookmark.level <= level]
    return tuple(
        OutlineEntry(places[start][0].title, places[start][1], _outline(places[start + 1 : end], level + 1))
        for start, end in itertools.pairwise([*starts, len(places)])
    )


def _parsed(pages: list[list[Line]], bookmarks: list[_Bookmark], metadata: Metadata) -> Parsed:
    sizes = Counter[float]()
    for line in itertools.chain(*pages):
        sizes[line.size] += len(line.text)
    body = sizes.most_common(1)[0][0]
    pages = without_running_heads(pages, body)
    notes = take_footnotes(pages, body)
    lines = list(itertools.chain(*pages))
    places = [(each, at) for each in bookmarks if (at := _line_of(each, lines)) < len(lines)]
    anchors = {lines[at]: f"line {at}" for _, at in places}
    layout = _Layout(lines, body)
    passages = _passages(lines, layout, {lines[at]: each for each, at in reversed(places)})
    _mark_furniture(passages, body)
    passages = _paragraphs(passages, layout)
    _rank_headings(passages, body)
    blocks = []
    for each in passages:
        text, level = layout.text(each.lines), each.level if each.kind == "heading" else 0
        block = Block(each.kind, text.replace("\n", " ") if level else text, level, page=each.lines[0].page)
        block.role, block.anchors = each.role, tuple(anchors[line] for line in each.lines if line in anchors)
        block.links = tuple(Link(f"note {at}", notes[int(at)][0], is_mark=True) for at in _CITATION.findall(each.text))
        blocks.append(block)
    for at, (_, note) in enumerate(notes):
        blocks.append(Block("note", layout.text(note).replace("\n", " "), page=note[0].page, anchors=(f"note {at}",)))
    outline = _outline([(each, anchors[lines[at]]) for each, at in places])
    return Parsed(blocks, metadata, (outline,) if outline else ())


def _pages(pdfium: ModuleType, pdf: Any, origin: str) -> Iterator[list[Line]]:
    if len(pdf) > _MOST_PAGES:
        raise TextError(f"{origin} has over {_MOST_PAGES:,} pages. Split it into several files.")
    total = 0
    for number in range(len(pdf)):
        with closing(pdf[number]) as page, closing(page.get_textpage()) as text:
            if (total := total + text.count_chars()) > _MOST_CHARACTERS:
                raise TextError(f"{origin} has over {_MOST_CHARACTERS:,} characters. Split it into several files.")
            yield page_lines(pdfium.raw, text.raw, number)


def _bookmarks(raw: ModuleType, pdf: Any) -> Iterator[_Bookmark]:
    tops = {raw.PDFDEST_VIEW_XYZ: 1, raw.PDFDEST_VIEW_FITH: 0, raw.PDFDEST_VIEW_FITBH: 0, raw.PDFDEST_VIEW_FITR: 3}
    for entry in pdf.get_toc(max_depth=_DEEPEST_OUTLINE):
        if (target := entry.get_dest()) and (page := target.get_index()) is not None and page < len(pdf):
            mode, view = target.get_view()
            y = view[tops[mode]] if mode in tops and tops[mode] < len(view) else 0
            x = view[0] if mode == raw.PDFDEST_VIEW_XYZ and view else 0
            yield _Bookmark(page, x, y or _ABOVE_ALL, entry.level, " ".join(entry.get_title().split()))


def _field(pdf: Any, name: str) -> str:
    value = " ".join(pdf.get_metadata_value(name).replace("\0", "").split())
    return "" if _JUNK.fullmatch(value) else value


def read_pdf(file: bytes | IO[bytes], origin: str) -> Parsed:
    pdfium = import_extra("pypdfium2", "pdf", "Reading a PDF")
    try:
        with _LOCK, closing(pdfium.PdfDocument(file)) as pdf:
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
    return _parsed(pages, bookmarks, metadata)
