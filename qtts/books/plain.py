"""Plain text and markdown as a book."""

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from qtts.books.chapter_lines import find_chapter_lines
from qtts.books.contents import find_contents
from qtts.books.document import Chapter, Document
from qtts.books.footnotes import take_notes
from qtts.books.labels import label_of
from qtts.books.lines import LITERAL, Lines, Start, ends_sentence
from qtts.books.markdown import find_headings, front_matter
from qtts.books.outline import Heading, chapter_headings
from qtts.books.verse import as_verse, wrap_width

_UNWRAPPED = 200  # characters; a longer line that ends a sentence is a paragraph, with or without a blank line after it


def _paragraphs(lines: Lines, span: range) -> Iterator[range]:
    """Each blank or literal line counts as one too."""
    start = span.start
    for at in span:
        is_whole = len(lines[at]) > _UNWRAPPED and ends_sentence(lines[at])
        if is_whole or at + 1 == span.stop or {lines[at], lines[at + 1]} & {"", LITERAL} or lines[at].startswith("#"):
            yield range(start, at + 1)
            start = at + 1


def _chapters(lines: Lines, starts: dict[int, Start]) -> Iterator[Chapter]:
    (kept, notes), width = take_notes(lines), wrap_width(lines.raw)
    for first, end in itertools.pairwise([*sorted(starts), len(lines)]):
        texts, noted = [], []
        for span in _paragraphs(lines, range(first, end)):
            text = "".join(paragraph := kept[span.start : span.stop])
            is_heading = span.start == first and starts[first].title
            if not is_heading and not starts[first].skipped and (stanza := as_verse(paragraph, width)):
                text = stanza + text[len(text.rstrip("\r\n")) :]
            texts.append(text)
            noted += [text, *(f"\n\n{note}\n\n" for at in span for note in notes.get(at, ()))]
        text, with_notes = "".join(texts), "".join(noted)
        if with_notes.strip():
            yield Chapter(starts[first].title, text, None if with_notes == text else with_notes, starts[first].skipped)


def divide(lines: Lines, headings: list[Heading], opening: int = 0) -> list[Chapter]:
    """Into chapters, at headings or else at chapter lines. The first `opening` lines are front matter."""
    contents = list(find_contents(lines))
    titles: dict[int, str] = {}
    for each in chapter_headings(headings, list(map(len, lines.raw))):
        if each.line not in titles or re.match(r"(?i)\w+ ?matter", titles[each.line]):
            titles[each.line] = each.title
    found = find_chapter_lines(lines, [span for span, _ in contents])
    if len(found) > len(headings):
        titles = {each.line: each.title for each in headings[:1] if each.line < min(found)} | found
    starts = {at: Start(title) for at, title in titles.items()}
    firsts = sorted({0, *titles})
    every_title = {each.line: each.title for each in headings}
    skips = [(span, Start(title, "contents")) for span, title in contents]
    for span, start in [(range(opening), Start("", "front matter")), *skips] if opening else skips:
        for at in span:
            starts.pop(at, None)
        starts[span.start] = start
        if (after := next(lines.filled(span.stop), None)) is not None:
            # A chapter that opens with a list of its own sections goes on after it.
            above = firsts[bisect.bisect_left(firsts, span.start) - 1]
            goes_on = above in titles and 0 < span.start - above < 5 and len(contents) > 1
            starts.setdefault(after, Start(titles[above] if goes_on else every_title.get(after, "")))
    if all(each.skipped for each in starts.values()) and (not starts or min(starts) <= next(lines.filled())):
        starts = {}
    return list(_chapters(lines, {0: starts.pop(next(lines.filled(), 0), Start(""))} | starts))


def read_plain(text: str) -> Document:
    """A text with no chapters, contents, notes or verse comes back unchanged, as one chapter."""
    lines = Lines(text)
    opening, metadata = front_matter(lines)
    lines.bare[:opening] = [LITERAL] * opening
    headings = find_headings(lines)
    if headings and not metadata.title and all(each.level > headings[0].level for each in headings[1:]):
        label = label_of(headings[0].title)
        if (headings[0].level == 1 or headings[0].line == next(lines.filled(opening))) and not (
            label and label.kind == "chapter"
        ):
            metadata = replace(metadata, title=headings[0].title)
    return Document(divide(lines, headings, opening) or [Chapter("", text)], metadata)
