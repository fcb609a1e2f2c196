"""Finding a table of contents. Its entries have page numbers, are links, or come again as headings."""

import functools
import re

from qtts.books.document import LONGEST_TITLE
from qtts.books.structure.lines import Line
from qtts.books.structure.vocabulary import (
    ends_sentence,
    is_a,
    is_word,
    key_of,
    label_of,
    matter_of,
    number_of,
)

_PAGE = re.compile(r"(?:\. ?\. ?|…|\s\s|\t)(?:\d{1,4}|[ivxlc]{1,8})$")
_SUMMARY = re.compile(r"[.!?] ?(?:--|—) ?\w")  # topics with dashes between them
_MOST_BETWEEN, _LONGEST_SUMMARY = 300, 1500  # characters between two entries, and between two that count up


def has_page_number(text: str) -> bool:
    return bool(_PAGE.search(text[-14:]))


def title_keys(text: str) -> set[str]:
    """An entry shares one of these with its heading."""
    if len(text) > LONGEST_TITLE:
        return set()
    text = _PAGE.sub("", text)
    label = label_of(text)
    titles = [text, label.title if label else re.sub(r"^(?:[IVXLC]+|\d+) ", "", text)]
    if not label or label.title:  # a PDF may have only a space before the page number
        titles += [re.sub(r" \d{1,4}$", "", each) for each in titles]
    return set(map(key_of, titles)) - {""}


def _number_key(text: str) -> str:
    label = label_of(text) or label_of(re.sub(r"^([IVXLC]+) (?=[A-ZÀ-Þ])", r"\1. ", text))
    return f"{label.kind == 'part'} {label.number}" if label and label.number else ""


class _Finder:
    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._places = {name: at for at, line in enumerate(lines) if line.opens for name in line.block.anchors}

    @functools.cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        """The first and the last line that has each key, of those that could be headings."""
        spans: dict[str, tuple[int, int]] = {}
        for at, line in enumerate(self._lines):
            if not line.skipped and (line.opens or len(line.text) < 50):
                for key in self._keys(at):
                    spans[key] = spans.get(key, (at,))[0], at
        return spans

    def _keys(self, at: int) -> set[str]:
        return (title_keys(self._lines[at].text) | {_number_key(self._lines[at].text)}) - {""}

    def _is_link(self, at: int) -> bool:
        """Prose that points ahead to chapters says much more than their names, or has words around its links."""
        block = self._lines[at].block
        links, rest = [link for link in block.links[:500] if not link.is_mark], block.text
        for link in links:
            rest = rest.replace(link.label, "", 1)
        if len(rest) > 12 * len(links) + 8 or (ends_sentence(rest) and re.search(r"\w [a-z]{2}", rest)):
            return False
        targets = {self._places.get(link.target, -1) for link in links}
        names = [self._lines[each].text[:LONGEST_TITLE] for each in targets if each > at]
        return not block.level and 0 < len(block.text) <= sum(2 * len(name) + 30 for name in names)

    def _is_entry(self, at: int, first: int) -> bool:
        line = self._lines[at]
        is_at_the_back = first * 10 > len(self._lines) * 8
        spans = [self._spans.get(key, (at, at)) for key in self._keys(at)]
        comes_again = any(last > at or (is_at_the_back and earliest < first) for earliest, last in spans)
        is_linked = any(link.label == line.text for link in line.block.links[:500]) and not line.level
        return comes_again or has_page_number(line.text) or is_linked or self._is_link(at)

    def _starts_bare_list(self, at: int) -> bool:
        """Whether three links to chapters, or three numbered titles, follow one another here."""
        run = self._lines[at : at + 3]
        if len(run) < 3 or any(line.level or line.block.kind in ("code", "note") for line in run):
            return False
        if all(line.block.links and self._is_link(at + ahead) for ahead, line in enumerate(run)):
            targets = {self._places.get(link.target, 0) for line in run for link in line.block.links[:500]}
            return sum(self._lines[each].level > 0 or self._opens_page(each) for each in targets if each > at + 2) > 2
        if not run[0].opens or not all(label_of(line.text) for line in run):
            return False
        if all(is_a("chapter", line.text) for line in run[1:]):
            return True
        titles = [key_of(label.title) for line in run if (label := label_of(_PAGE.sub("", line.text)))]
        return at * 5 < len(self._lines) and all(self._spans.get(each, (0, 0))[1] > at + 2 for each in titles)

    def _opens_page(self, at: int) -> bool:
        return self._lines[at].block.page != self._lines[at - 1].block.page

    def _end(self, first: int) -> tuple[int, int]:
        """The line after the last entry, and how many entries there are."""
        lines, opening, seen = self._lines, set[str](), set[str]()
        end, count, between, due = first, 0, 0, 0
        for at in range(first, len(lines)):
            line, label = lines[at], label_of(lines[at].text)
            if line.skipped not in ("", "contents", "page furniture") or between > _LONGEST_SUMMARY:
                break
            keys = {_number_key(line.text)} - {""} or self._keys(at)  # titles may be alike
            if keys & seen and not has_page_number(line.text) and not self._is_link(at):
                # The book has begun, unless each part counts anew.
                following = range(at + 1, min(at + 4, len(lines)))
                is_over_prose = any(len(lines[n].text) > 55 and not self._is_entry(n, first) for n in following)
                if keys & opening or line.level or (is_over_prose and number_of(line.text) < 2):
                    break
            is_near = between <= _MOST_BETWEEN or (label is not None and label.number == due)
            may_start = line.opens or label or at == end or len(lines[at - 1].text) < 55
            if is_near and may_start and self._is_entry(at, first):
                end, count, between, opening = at + 1, count + 1, 0, opening or keys
                due = label.number + 1 if label and label.number else due
                seen |= keys
            elif line.level or is_word("end", line.text):
                break
            else:
                is_summary = len(line.text) < 100 and _SUMMARY.search(line.text)
                between += 10 if is_summary or not line.text else max(len(line.text), 30)
        while end > first and lines[end - 1].level:  # it is the first chapter's own
            end, count = end - 1, count - 1
        return end, count

    def mark(self) -> None:
        done = 0
        for at, line in enumerate(self._lines):
            if at < done or line.skipped or not (line.opens or len(line.text) < 30) or line.text[:1].islower():
                continue
            matter = matter_of(line.text) if line.block.kind != "code" else ""
            is_either = matter == "index" and "ndice" in line.text.lower()  # "Índice" also means contents
            has_heading = matter == "contents" or is_either
            if has_heading or self._starts_bare_list(at):
                end, count = self._end(at + has_heading)
                if count >= 2:
                    done = end
                    for each in self._lines[at:end]:
                        each.skipped = each.skipped or "contents"


def mark_contents(lines: list[Line]) -> None:
    _Finder(lines).mark()
