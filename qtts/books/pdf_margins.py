"""What stands above and below the text of a PDF's pages: running heads, page numbers and footnotes."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator

from qtts.books.labels import label_of
from qtts.books.lines import ends_sentence
from qtts.books.pdf_pages import LOWERED, RAISED, Line

_PAGE_NUMBER = re.compile(
    r"(?:(?i:page|seite|p[aá]gina|p\.) )?[-–—\[(| ]*(?:\d{1,4}(?: ?(?:/|of) ?\d+)?|[ivxl]{1,6})[-–—\])| ]*"
)
_NOTE_START = re.compile(rf"{RAISED}([^{LOWERED}]{{1,4}}){LOWERED}|\[?(\d{{1,3}}(?!\d)|[*∗†‡§]{{1,2}}(?!\*))[.)\]]?")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_RAISED_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
CITED = "\x03"  # around the number that qtts gives a note


def _edges(page: list[Line], body: float) -> Iterator[Line]:
    """The lines at the top and the bottom, in two rows at most, that a space parts from the rest."""
    for sign in (1, -1):
        ordered = sorted(page, key=lambda line: sign * line.y)
        rows = [at for at in range(1, len(ordered)) if abs(ordered[at].y - ordered[at - 1].y) > 2][:2]
        apart = [at for at in rows if abs(ordered[at].y - ordered[at - 1].y) > 1.6 * body]
        if apart or not rows or _PAGE_NUMBER.fullmatch(ordered[0].text):
            yield from ordered[: max(apart, default=1)]


def _patterns(line: Line) -> set[Hashable]:
    """What would be the same on other pages: its words, or its words around a number that follows the page's."""
    height, label = round(line.y / 3), label_of(line.text)
    found: set[Hashable] = {(height, line.text)}
    numbers = re.findall(r"(?<!\d)\d{1,4}(?!\d)", line.text[:300])
    if not line.text.startswith(RAISED) and not (label and label.kind != "numeral" and len(numbers) == 1):
        found |= {(height, re.sub(r"\d+", "", line.text), int(number) - line.page) for number in numbers}
    return found


def without_running_heads(pages: list[list[Line]], body: float) -> list[list[Line]]:
    """`body` is the size of the text's type."""
    edges = list({id(line): line for page in pages for line in _edges(page, body)}.values())
    counts = Counter(pattern for line in edges for pattern in _patterns(line))
    least = 2 if len(pages) < 6 else 3
    running = set()
    for line in edges:
        is_large, page = line.size > 1.15 * body, pages[line.page]
        if max(map(counts.__getitem__, _patterns(line))) >= (max(least, 0.4 * len(pages)) if is_large else least):
            is_sentence = (
                ends_sentence(line.text) and line.size == body and counts[round(line.y / 3), line.text] * 3 < len(pages)
            )
            if not is_sentence or re.search(r"^\d+ | \d+\b", line.text):
                running.add(id(line))
        elif not is_large and _PAGE_NUMBER.fullmatch(line.text) and line.y == min(each.y for each in page):
            running.add(id(line))
    # A head that names a short section may never repeat, but it stands where the others do.
    everywhere = Counter((round(line.y), line.size) for page in pages for line in page)
    known = Counter((round(line.y), line.size) for line in edges if id(line) in running)
    offsets = Counter(offset for line in edges for offset in _offsets(line))
    for line in edges:
        place = round(line.y), line.size
        is_numbered = any(offsets[offset] >= max(3, 0.3 * len(pages)) for offset in _offsets(line))
        if is_numbered or known[place] >= max(least, 0.6 * everywhere[place]):
            running.add(id(line))
    kept = [[line for line in page if id(line) not in running] for page in pages]
    return kept if any(kept) else pages


def _offsets(line: Line) -> set[tuple[int, int]]:
    """How far a number at either end of the line is from the page's."""
    label = label_of(line.text)
    if (
        label and label.kind != "numeral" and line.text.endswith(f" {label.number}") and not label.title
    ) or ends_sentence(line.text):
        return set()
    words = line.text.split()
    return {
        (round(line.y / 3), int(each) - line.page)
        for each in (words[0], words[-1])
        if each.isdecimal() and len(each) < 5
    }


def _cite(lines: list[Line], mark: str, number: int) -> bool:
    """Put the note's number in place of its mark, if the text has that mark."""
    raised = mark.translate(_RAISED_DIGITS)
    for written in (f"{RAISED}{mark}{LOWERED}", f"[{mark}]", *([] if raised.isalpha() else [raised])):
        for line in lines:
            if written in line.text[1:]:
                line.text = line.text[0] + line.text[1:].replace(written, f"{CITED}{number}{CITED}", 1)
                return True
    return False


def take_footnotes(pages: list[list[Line]], body: float) -> list[list[Line]]:
    """Remove the smaller type at the foot of each page or column, from the first note that its text cites."""
    notes: list[list[Line]] = []
    for page in pages:
        text = [line for line in page if line.size > 0.95 * body]
        if not text or len(page) > 500:  # no page of prose has so many lines
            continue
        is_open = bool(notes) and notes[-1][-1].page == page[0].page - 1 and not ends_sentence(notes[-1][-1].text)
        taken = set()
        for line in page:
            if line.size > 0.95 * body or any(
                a.y < line.y and a.left < line.right and line.left < a.right for a in text
            ):
                continue
            start = _NOTE_START.match(line.text[:8].translate(_DIGITS))
            if start and _cite(
                [each for each in page if each.y > line.y and id(each) not in taken] + text,
                start[1] or start[2],
                len(notes),
            ):
                line.text = line.text[start.end() :].strip()
                notes.append([line])
            elif is_open and abs(line.size - notes[-1][-1].size) < 0.5:
                notes[-1].append(line)
            else:
                continue
            is_open = True
            taken.add(id(line))
        page[:] = [line for line in page if id(line) not in taken]
    return notes
