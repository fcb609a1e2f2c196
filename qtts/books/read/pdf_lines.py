"""The lines of type on a PDF's pages, parted from what is in their margins: line numbers, running heads, footnotes."""

import ctypes
import itertools
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from qtts.books.structure.vocabulary import ends_sentence, label_of
from qtts.text.clean.typography import plain_characters

RAISED, LOWERED = "\x01", "\x02"  # around a superscript
CITED = "\x03"  # around the number that qtts gives a note
MOST_LINES = 500  # no page of prose has so many
_LINE_END_HYPHENS = (0x02, 0xFFFE)  # as PDFium gives them
# TeX's older fonts set an accent as a character of its own, before its letter.
_ACCENTS = {"´": "\u0301", "¨": "\u0308", "ˆ": "\u0302", "˜": "\u0303", "ˇ": "\u030c", "¸": "\u0327"}
_ACCENTED = re.compile(f"([{''.join(_ACCENTS)}])([aeiouyncAEIOUYNC])")
_PAGE_NUMBER = re.compile(
    r"(?:(?i:page|seite|p[aá]gina|p\.) )?[-–—\[(| ]*(?:\d{1,6}(?: ?(?:/|of) ?\d+)?|[ivxl]{1,6})[-–—\])| ]*"
)
_NOTE_START = re.compile(rf"{RAISED}([^{LOWERED}]{{1,4}}){LOWERED}|\[?(\d{{1,3}}(?!\d)|[*∗†‡§]{{1,2}}(?!\*))[.)\]]?")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
_RAISED_DIGITS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(eq=False, slots=True)
class Line:
    """A line, or a word of one. Lengths are in points, and `y` is the baseline's height."""

    page: int
    left: float
    right: float
    y: float
    size: float
    angle: int
    font: str  # its name; empty if a line mixes several
    text: str = ""
    has_cells: bool = False  # wide gaps part its words
    is_justified: bool = False

    @property
    def width(self) -> float:
        return self.right - self.left

    def shares_column(self, other: "Line") -> bool:
        return self.page == other.page and self.left < other.right and other.left < self.right

    def is_under(self, other: "Line") -> bool:
        return self.y < other.y and self.shares_column(other)


def _character(code: int) -> str:
    if code in _LINE_END_HYPHENS:
        return "-"
    return chr(code) if 0x20 <= code < 0x110000 and code != 0xFFFD and not 0xE000 <= code < 0xF900 else ""


def _words(raw: ModuleType, text: Any, page: int) -> list[Line]:
    """Find a page's words, each with the space after it. A change of baseline starts a word too."""
    words: list[Line] = []
    ends: list[int] = []
    x, y, matrix, box = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX(), raw.FS_RECTF()
    font, last, axis = ctypes.create_string_buffer(128), 0j, 1 + 0j
    is_new_word = True
    for at in range(raw.FPDFText_CountChars(text)):
        if (code := raw.FPDFText_GetUnicode(text, at)) in (0x09, 0x0A, 0x0D, 0x20, 0xA0):
            is_new_word = True
            if words and code not in (0x0A, 0x0D):
                words[-1].text += " "
            continue
        raw.FPDFText_GetCharOrigin(text, at, x, y)
        place = complex(x.value, y.value)
        if is_new_word or abs(((place - last) / axis).imag) > 0.1 * words[-1].size:
            raw.FPDFText_GetMatrix(text, at, matrix)
            raw.FPDFText_GetFontInfo(text, at, font, len(font), None)
            size = round(abs(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d), 1) or 1.0
            angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 10) * 10
            axis = complex(math.cos(math.radians(angle)), math.sin(math.radians(angle)))
            start = place / axis
            if is_new_word and words and abs(start.imag - words[-1].y) <= 0.1 * size:
                words[-1].text += " "
            name = re.sub(r"^[A-Z]{6}\+|\+\w\w$", "", font.value.decode("latin-1"))  # without the tags of a subset
            words.append(Line(page, start.real, start.real, start.imag, size, angle, name))
            ends.append(at)
        words[-1].text += _character(code)
        ends[-1], last, is_new_word = at, place, False
    for word, end in zip(words, ends, strict=True):
        raw.FPDFText_GetLooseCharBox(text, end, box)
        cos, sin = math.cos(math.radians(word.angle)), math.sin(math.radians(word.angle))
        word.right = max(box.left * cos, box.right * cos) + max(box.bottom * sin, box.top * sin)
        word.text = plain_characters(word.text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore"))
    return words


def _rows(words: list[Line]) -> list[list[Line]]:
    rows: list[list[Line]] = []
    for word in words:
        last = rows[-1][-1] if rows else None
        if last and last.angle == word.angle and word.left > last.right - 2 * last.size:
            is_drop_cap = len(rows[-1]) == 1 and len(last.text.strip("“\"‘' ")) == 1 and last.size > 1.8 * word.size
            if is_drop_cap:
                last.right, last.size, last.y = word.left, word.size, word.y
            if any(abs(word.y - each.y) < 0.7 * max(word.size, each.size) for each in (last, rows[-1][0])):
                rows[-1].append(word)
                continue
        rows.append([word])
    return rows


def _line_numbers(rows: list[list[Line]]) -> set[Line]:
    """Numbers that count evenly down a margin. Unlike those of a list, they take no notice of sentences."""
    columns = defaultdict[float, list[Line]](list)
    for word in (word for row in rows for word in {row[0], row[-1]} if re.fullmatch(r"\d{1,5} *", word.text)):
        columns[word.left // 30].append(word)
        columns[(word.left + 15) // 30 + 0.5].append(word)
    found = set[Line]()
    for column in (set(each) for each in columns.values() if len(each) > 2):
        ordered = sorted(column, key=lambda word: -word.y)
        [(step, count)] = Counter(int(b.text) - int(a.text) for a, b in itertools.pairwise(ordered)).most_common(1)
        rest = [words for row in rows if (words := [word for word in row if word not in column])]
        across = sum(row[0].left < ordered[1].right and ordered[1].left < row[-1].right for row in rest)
        is_prose = sum(row[0].text[:1].islower() and len(row) > 4 for row in rest) > 0.25 * len(rest)
        is_count = (step == 1 and count > 3 and is_prose) or (step in (5, 10) and len(rest) > count * step)
        if is_count and count > 0.6 * len(column) and across <= 0.1 * len(rest):
            found |= column
    return found


def _line(words: list[Line]) -> Line:
    sizes = Counter[float]()
    for word in words:
        sizes[word.size] += len(word.text.strip())
    largest = max(words, key=lambda word: (len(word.text.strip()) > 1, word.size))
    size = max(sizes, key=lambda size: (sizes[size] * 4 > sizes.total(), size == largest.size, sizes[size]))
    main = max((word for word in words if word.size == size), key=lambda word: len(word.text))
    gaps = [0.0] + [(b.left - a.right) / size for a, b in itertools.pairwise(words)]
    text = ""
    for word, gap in zip(words, gaps, strict=True):
        part = word.text.replace("\0", "")
        if word.size < 0.9 * largest.size and word.y > largest.y + 0.15 * largest.size and part.strip():
            part = f"{RAISED}{part.strip()}{LOWERED}{' ' * part.endswith(' ')}"
        text += " " * (gap > 0.18) + part
    text = re.sub(f"{LOWERED}( ?){RAISED}", r"\1", " ".join(text.split())).replace("c¸", "ç")
    text = unicodedata.normalize("NFC", _ACCENTED.sub(lambda found: found[2] + _ACCENTS[found[1]], text))
    is_uniform = sum(len(word.text.strip()) for word in words if word.font == main.font) > 0.8 * sizes.total()
    font, has_cells = main.font if is_uniform else "", max(gaps[2:], default=0) > 2  # a list's number may stand off
    return replace(main, left=words[0].left, right=words[-1].right, text=text, font=font, has_cells=has_cells)


def page_lines(raw: ModuleType, text: Any, page: int) -> list[Line]:
    """Find a page's lines, in the order of drawing. `raw` is PDFium's interface, and `text` its page of characters."""
    words, angles = _words(raw, text, page), Counter[int]()
    for word in words:
        angles[word.angle] += len(word.text)
    # What runs across the text is a watermark, a stamp in the margin or the label of an axis.
    upright = max(angles, key=angles.__getitem__, default=0)
    words = [word for word in words if word.angle == upright]
    numbers = _line_numbers(_rows(words))
    lines = [line for line in map(_line, _rows([word for word in words if word not in numbers])) if line.text]
    threes = zip(lines, lines[1:], lines[2:], strict=False)
    margins = {round(b.right) for a, b, c in threes if abs(a.right - b.right) + abs(b.right - c.right) < 1}
    for line in lines:
        is_at_margin = not margins.isdisjoint(round(line.right) + off for off in (-1, 0, 1))
        line.is_justified = is_at_margin and line.width > 14 * line.size and not line.has_cells
    return lines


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
    numbers = re.findall(r"(?<!\d)\d{1,6}(?!\d)", line.text[:300])
    if not line.text.startswith(RAISED) and not (label and label.kind != "numeral" and len(numbers) == 1):
        found |= {(height, re.sub(r"[\d ]+", "", line.text), int(number) - line.page) for number in numbers}
    return found


def _offsets(line: Line) -> set[tuple[int, int]]:
    """How far a number at either end of the line is from the page's."""
    label, words = label_of(line.text), line.text.split()
    if (label and label.kind != "numeral" and not label.title) or ends_sentence(line.text):
        return set()
    ends = (word for word in (words[0], words[-1]) if word.isdecimal() and len(word) < 7)
    return {(round(line.y / 3), int(word) - line.page) for word in ends}


def without_running_heads(pages: list[list[Line]], body: float) -> list[list[Line]]:
    """`body` is the size of the text's type."""
    edges = {line for page in pages for line in _edges(page, body)}
    counts = Counter(pattern for line in edges for pattern in _patterns(line))
    feet = [min((line.y for line in page), default=0) for page in pages]
    least = 2 if len(pages) < 6 else 3
    running = set()
    for line in edges:
        is_large = line.size > 1.15 * body
        if max(map(counts.__getitem__, _patterns(line))) >= (max(least, 0.4 * len(pages)) if is_large else least):
            is_rare = counts[round(line.y / 3), line.text] * 3 < len(pages)
            is_like_text = is_rare and line.size == body and ends_sentence(line.text)
            if not is_like_text or re.search(r"^\d+ | \d+\b", line.text):
                running.add(line)
        elif not is_large and _PAGE_NUMBER.fullmatch(line.text) and line.y == feet[line.page]:
            running.add(line)
    # A head that names a short section may never repeat, but it stands where the others do.
    everywhere = Counter((round(line.y), line.size) for page in pages for line in page)
    known = Counter((round(line.y), line.size) for line in running)
    offsets = Counter(offset for line in edges for offset in _offsets(line))
    for line in edges:
        place = round(line.y), line.size
        is_numbered = any(offsets[offset] >= max(3, 0.3 * len(pages)) for offset in _offsets(line))
        is_heading = line.size > 1.15 * body and line.text[0].isdigit()
        if (is_numbered and not is_heading) or known[place] >= max(least, 0.6 * everywhere[place]):
            running.add(line)
    # A first page may have its number over a notice, and so higher than the others have.
    usual = {offset for (_, offset), count in offsets.items() if count >= max(3, 0.3 * len(pages))}
    for line in itertools.chain(*pages):
        is_page_number = re.fullmatch(r"\d{1,6}", line.text) and int(line.text) - line.page in usual
        if is_page_number and line.y < feet[line.page] + 40:
            running.add(line)
    kept = [[line for line in page if line not in running] for page in pages]
    return kept if any(kept) else pages


def _cite(lines: list[Line], mark: str, number: int) -> bool:
    """Put the note's number in place of its mark, if the text has that mark."""
    raised = mark.translate(_RAISED_DIGITS)
    for written in (f"{RAISED}{mark}{LOWERED}", f"[{mark}]", *([] if raised.isalpha() else [raised])):
        for line in lines:
            if written in line.text[1:]:
                line.text = line.text[0] + line.text[1:].replace(written, f"{CITED}{number}{CITED}", 1)
                return True
    return False


def _continues_note(last: Line, line: Line) -> bool:
    is_under = last.shares_column(line) and -1 < last.y - line.y < 2 * line.size
    is_carried_over = line.page - last.page < 2 and not ends_sentence(last.text) and line.text[0].islower()
    return abs(line.size - last.size) < 0.5 and not line.has_cells and (is_under or is_carried_over)


def take_footnotes(pages: list[list[Line]], body: float) -> list[tuple[str, list[Line]]]:
    """Remove the notes in smaller type at the foot of each column that its page cites. Each comes with its mark."""
    notes: list[tuple[str, list[Line]]] = []
    for page in pages:
        text = [line for line in page if line.size > 0.95 * body]
        if not text or len(page) > MOST_LINES:
            continue
        taken = set[Line]()
        for line in page:
            if line.size > 0.95 * body or any(each.is_under(line) for each in text):
                continue
            start = _NOTE_START.match(line.text[:8].translate(_DIGITS)) if re.search(r"[^\W\d]", line.text) else None
            above = (each for each in page if each.y > line.y and each not in taken)
            if start and not line.has_cells and _cite([*above, *text], start[1] or start[2], len(notes)):
                line.text = line.text[start.end() :].strip()
                notes.append((start[1] or start[2], [line]))
            elif notes and _continues_note(notes[-1][1][-1], line):
                notes[-1][1].append(line)
            else:
                continue
            taken.add(line)
        page[:] = [line for line in page if line not in taken]
    return notes
