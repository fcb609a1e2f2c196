"""The lines of type on a PDF's page, with their places and sizes."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from qtts.text.typography import plain_characters

RAISED, LOWERED = "\x01", "\x02"  # around a superscript
_LINE_END_HYPHENS = (0x02, 0xFFFE)  # as PDFium gives them
# TeX's older fonts set an accent as a character of its own, before its letter.
_ACCENTS = {"´": "\u0301", "¨": "\u0308", "ˆ": "\u0302", "˜": "\u0303", "ˇ": "\u030c", "¸": "\u0327"}
_ACCENTED = re.compile(f"([{''.join(_ACCENTS)}])([aeiouyncAEIOUYNC])")


@dataclass
class Line:
    """Lengths are in points, and `y` is the baseline's height."""

    page: int
    left: float
    right: float
    y: float
    size: float
    angle: int = 0
    text: str = ""


@dataclass
class _Run:
    """Characters on one baseline."""

    place: Line
    characters: list[str] = field(default_factory=list)
    sizes: Counter[float] = field(default_factory=Counter)


def _character(code: int) -> str:
    if code in _LINE_END_HYPHENS:
        return "-"
    return chr(code) if 0x20 <= code < 0x110000 and code != 0xFFFD and not 0xE000 <= code < 0xF900 else ""


def _runs(raw: ModuleType, text: Any, count: int, page: int) -> list[_Run]:
    runs: list[_Run] = []
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), raw.FS_MATRIX()
    last_y, is_new_word, size, angle = math.inf, True, 0.0, 0
    for at in range(count):
        if (code := raw.FPDFText_GetUnicode(text, at)) in (0x09, 0x0A, 0x0D, 0x20, 0xA0):
            is_new_word = True
            if runs and code not in (0x0A, 0x0D):
                runs[-1].characters.append(" ")
            continue
        raw.FPDFText_GetCharOrigin(text, at, x, y)
        if is_new_word or y.value != last_y:
            raw.FPDFText_GetMatrix(text, at, matrix)
            size = round(abs(raw.FPDFText_GetFontSize(text, at)) * math.hypot(matrix.c, matrix.d), 1) or 1.0
            angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) / 10) * 10
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        along, up = x.value * cos + y.value * sin, y.value * cos - x.value * sin
        if not runs or abs(up - runs[-1].place.y) > 0.1 * size or angle != runs[-1].place.angle:
            runs.append(_Run(Line(page, along, along, up, size, angle)))
        elif is_new_word:
            runs[-1].characters.append(" ")
        runs[-1].characters.append(_character(code))
        runs[-1].sizes[size] += 1
        runs[-1].place.right, last_y, is_new_word = along + size / 2, y.value, False
    for run in runs:
        run.place.size = run.sizes.most_common(1)[0][0]
        run.place.text = "".join(run.characters).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return runs


def _line(parts: list[Line]) -> Line:
    main = max(parts, key=lambda part: (len(part.text.strip()) > 1, part.size, len(part.text)))
    pieces, right = [], parts[0].left
    for part in parts:
        words = plain_characters(part.text).replace("\0", "")
        if part.size < 0.9 * main.size and part.y > main.y + 0.15 * main.size and words.strip():
            words = f"{RAISED}{words.strip()}{LOWERED}{' ' * words.endswith(' ')}"
        pieces += [" " * (part.left - right > 0.45 * main.size), words]
        right = part.right
    text = _ACCENTED.sub(lambda found: found[2] + _ACCENTS[found[1]], " ".join("".join(pieces).split()))
    return Line(main.page, parts[0].left, right, main.y, main.size, main.angle, unicodedata.normalize("NFC", text))


def page_lines(raw: ModuleType, text: Any, count: int, page: int) -> list[Line]:
    """In the order that they are drawn. `raw` is PDFium's interface, and `text` its page of `count` characters."""
    groups: list[list[Line]] = []
    for part in (run.place for run in _runs(raw, text, count, page)):
        last = groups[-1][-1] if groups else None
        if last and last.angle == part.angle and part.left > last.right - 2 * last.size:
            is_drop_cap = len(groups[-1]) == 1 and len(last.text.strip("“\"‘' ")) == 1 and last.size > 1.8 * part.size
            if is_drop_cap or abs(part.y - last.y) < 0.7 * max(part.size, last.size):
                last.right = part.left if is_drop_cap else last.right
                groups[-1].append(part)
                continue
        groups.append([part])
    lines = [line for line in map(_line, groups) if line.text]
    angles = Counter[int]()
    for line in lines:
        angles[line.angle] += len(line.text)
    # What runs across the text is a watermark, a stamp in the margin or the label of an axis.
    return [line for line in lines if line.angle == angles.most_common(1)[0][0]]
