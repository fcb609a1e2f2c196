"""Making paragraphs of a PDF's lines, as markdown in which none of the book's own text passes for markup."""

import itertools
import re
import statistics
from collections import Counter

from qtts.books import marks
from qtts.books.contents import has_page_number
from qtts.books.labels import label_of
from qtts.books.lines import ends_sentence
from qtts.books.pdf_margins import CITED
from qtts.books.pdf_pages import LOWERED, RAISED, Line
from qtts.books.prose import Block
from qtts.text.lookahead import Lookahead
from qtts.text.typography import HYPHENS, mend_word

_WORD = re.compile(r"\w+(?:-\w+)*")
_UNSPACED = re.compile(r"[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]{2}")
_SUPERSCRIPT = re.compile(rf"{RAISED}([^{LOWERED}]*){LOWERED}")
# Beyond what `Block` escapes, these mean something to the reader of plain text.
_STRUCTURE = re.compile(
    r"(?im)^(?:#|[`~](?=[`~]{2})|\$(?=\$))|(?<!\\)\[(?=pause|voice|footnote|fu(?:ß|ss)note|voetnoot)"
)
_LEADER = re.compile(r"(?: ?\.){4,} ?")


def _with_superscripts(text: str) -> str:
    return _SUPERSCRIPT.sub(
        lambda found: marks.superscript(text[max(found.start() - 40, 0) : found.start()], found[1]) or "", text
    )


class Layout:
    """What is usual in one book: its lines' length and spacing, and how it spells its words."""

    def __init__(self, lines: list[Line], body: float) -> None:
        widths = sorted(line.right - line.left for line in lines if line.size == body)
        self._width = widths[len(widths) * 4 // 5] if widths else 0
        steps = [(a.y - b.y) / b.size for a, b in itertools.pairwise(lines) if a.size == b.size and b.text[0].islower()]
        self._leading = statistics.median([step for step in steps if 0.8 < step < 3] or [1.2])
        self._words = Counter(word for line in lines for word in _WORD.findall(line.text.lower()))
        for above, below in itertools.pairwise(lines):  # the halves of a broken word are no words
            if above.text[-1] in HYPHENS:
                self._words.subtract(_WORD.findall(above.text.lower())[-1:] + _WORD.findall(below.text.lower())[:1])
        self._words = +self._words
        self._body = body

    def _is_short(self, line: Line, below: Line) -> bool:
        """Whether the next word would have fitted."""
        word = 1 if _UNSPACED.match(below.text) else len(below.text.partition(" ")[0])
        indent = min(max(line.left - below.left, 0), 4 * line.size)
        return line.right - line.left + indent + (word * 0.5 + 2) * line.size < self._width

    def starts_paragraph(self, above: Line, line: Line) -> bool:
        if above.text[-1] in HYPHENS and line.text[0].islower():
            return False
        if abs(above.size - line.size) > 0.12 * line.size and not line.text[0].islower():
            return True
        is_ended = ends_sentence(_SUPERSCRIPT.sub("", above.text).rstrip(f"{CITED}0123456789") or "-")
        is_short, goes_on = self._is_short(above, line), line.text[0].islower()
        if above.page != line.page or line.y > above.y + line.size:  # a new page or column
            is_heading = bool(label_of(line.text)) and line.right - line.left < 0.7 * self._width
            is_indented = self._width - 4 * line.size < line.right - line.left < self._width - 0.8 * line.size
            return not goes_on and (is_short or (is_ended and (is_heading or is_indented)))
        if above.y - line.y > (self._leading + 0.25) * line.size:
            return is_ended or is_short or not goes_on
        if line.text[0] in "•◦▪‣" or not re.search(r"\w", line.text):
            return True
        is_indented = 0.7 * line.size < line.left - above.left < 5 * line.size
        is_full = line.right - line.left > 0.85 * self._width
        return is_ended and not goes_on and (is_indented or (is_short and is_full))

    def _joined(self, text: str, line: Line, below: Line) -> str:
        """The text of a line, with what parts it from the next."""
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
        is_entry = has_page_number(text) or (text[-1].isdigit() and has_page_number(below.text))
        if is_entry or (self._is_short(line, below) and line.size < 1.15 * self._body):
            return text + "\n"
        return text if _UNSPACED.match(text[-1:] + below.text[:1]) else text + " "

    def markdown(self, paragraph: list[Line]) -> str:
        lines = [line for line in paragraph if line.text]
        texts = [self._joined(a.text, a, b) for a, b in itertools.pairwise(lines)] + [each.text for each in lines[-1:]]
        text = _LEADER.sub("... ", _with_superscripts("".join(texts)))
        text = "\n".join(Block(text=line).markdown for line in text.split("\n"))  # verse is judged later
        return re.sub(rf"{CITED}(\d+){CITED}", r"[^\1]", _STRUCTURE.sub(r"\\\g<0>", text))
