"""Taking footnotes out of plain text and markdown."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qtts.books.lines import LITERAL, Lines

_DEFINITION = re.compile(r"\ufeff? {0,3}\[(\^[^\s\[\]]{1,80})\]:")
_BRACKET = re.compile(r"(?i)(?<![\\`])\[(?P<note>(?:Footnote|Fu(?:ß|ss)note|Voetnoot) ?(?P<label>[\w*†-]{0,8}):)?|\]")
_MARK = re.compile(r"(?<![\\`])\[(\^[^\s\[\]]{1,80}|[\w*†-]{1,8})\]")
_HEADING = re.compile(r"(?i)[#*_ ]*(?:foot)?notes?[*_:. ]*")
_LONGEST = 20_000  # characters; the bracket that closes a longer note is more likely a stray one


class _Note(NamedTuple):
    start: int
    end: int
    label: str
    text: str


def _definitions(lines: Lines, offsets: list[int]) -> Iterator[_Note]:
    for at in lines.filled():
        if lines[at] != LITERAL and (found := _DEFINITION.match(lines.raw[at])):
            end = at + 1
            for later in lines.filled(end):
                is_indented, is_wrapped = lines.raw[later].startswith(("    ", "\t")), later == end
                if not is_indented and (not is_wrapped or lines[later].startswith(("#", "[^", LITERAL, "---"))):
                    break
                end = later + 1
            text = "\n".join(each.strip() for each in [lines.raw[at][found.end() :], *lines.raw[at + 1 : end]])
            yield _Note(offsets[at], offsets[end], found[1], text.strip())


def _bracketed(text: str) -> Iterator[_Note]:
    opened: list[re.Match[str]] = []
    for found in _BRACKET.finditer(text):
        if found[0] != "]":
            opened.append(found)
        elif opened and (start := opened.pop())["note"] and found.end() - start.start() < _LONGEST:
            yield _Note(start.start(), found.end(), start["label"], text[start.end() : found.start()].strip())


def take_notes(lines: Lines) -> tuple[list[str], dict[int, list[str]]]:
    """Each line without notes and their marks, and the notes by the number of the line that cites them."""
    text, offsets = "".join(lines.raw), [0, *itertools.accumulate(map(len, lines.raw))]

    def line_at(offset: int) -> int:
        return bisect.bisect_right(offsets, offset) - 1

    notes: list[_Note] = []
    for note in sorted([*_definitions(lines, offsets), *_bracketed(text)]):
        if lines[line_at(note.start)] != LITERAL and (not notes or note.start >= notes[-1].end):
            notes.append(note)
    if not notes:
        return lines.raw, {}
    marks = defaultdict(list)
    for found in _MARK.finditer(text):
        inside = bisect.bisect_right(notes, found.start(), key=lambda note: note.start) - 1
        if lines[line_at(found.start())] != LITERAL and (inside < 0 or found.start() >= notes[inside].end):
            marks[found[1]].append(found.span())
    cuts, cited, since = [], [], dict[str, int]()
    for note in notes:  # a book may count its notes anew in each chapter
        spans = marks[note.label]
        at = bisect.bisect_left(spans, (since.get(note.label, 0), 0))
        cuts += [(note.start, note.end), *spans[at : at + 1]]
        cited.append((spans[at][0] if at < len(spans) else note.start, note.text))
        since[note.label] = note.end
    kept = _without(text, offsets, sorted(set(cuts)))
    if not any(map(str.strip, kept)):
        return lines.raw, {}
    for at in lines.filled():  # a heading that has lost all that stood under it
        if _HEADING.fullmatch(lines[at][:40]) and (below := next(lines.filled(at + 1), 0)) and not kept[below].strip():
            following = next((each for each in range(below, len(kept)) if kept[each].strip()), None)
            if following is None or lines[following].startswith("#") or "foot" in lines[at].lower():
                kept[at] = ""
    by_line = defaultdict(list)
    for offset, words in sorted(cited):
        by_line[line_at(offset)].append(words)
    return kept, by_line


def _without(text: str, offsets: list[int], cuts: list[tuple[int, int]]) -> list[str]:
    parts: list[list[str]] = [[] for _ in offsets[1:]]
    start = 0
    for end, following in [*cuts, (len(text), 0)]:
        while start < end:
            at = bisect.bisect_right(offsets, start) - 1
            parts[at].append(text[start : min(end, offsets[at + 1])])
            start = min(end, offsets[at + 1])
        start = following
    return ["".join(each) for each in parts]
