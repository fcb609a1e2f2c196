"""Verse: a line break is heard as a short pause, inside the segment that holds the sentence."""

import itertools
import statistics

import regex

_HAS_PAUSE = regex.compile(r"(?:[\p{Terminal_Punctuation}…—–]|--)[\p{Pe}\p{Pf}\"'_*]*$")
_LINE_NUMBER = regex.compile(r"(?<=\S) {3,}\d{0,3}[05]$")
_HARD_BREAK = regex.compile(r"(?:  |\\|<br ?/?>)[\r\n]*$")
# A list, a table, a heading, a field, code, or a word that is broken in two.
_NOT_VERSE = regex.compile(
    r"^(?:[-*+•‣◦▪⁃] |\w{1,3}[.)] (?<!(?:Mrs?|Dr|St|No|Oh)\. )|\W*$)|[|={}<>#$@\\/`\t\x00]|\w\(|\w_\w|\S {4,}\S|\w-$"
    r"|\[(?:pause|voice)|(?:^| )--?\w+-"
)
_FIELD = regex.compile(r"^[\w*' ]{1,25}:\** \S")
_CAPITAL = regex.compile(r"^\W*_?\p{Lu}")
_DIGIT = regex.compile(r"\d")
_LONGEST_LINE, _NARROW = 90, 50  # characters; prose is seldom wrapped as narrowly as the second
_SLACK = 8  # people, and some programs, wrap a little before they must


def with_line_pauses(stanza: str) -> str:
    """A comma ends each line that has no mark of its own, since that is the pause which every model knows."""
    *lines, last = [line.strip() for line in stanza.strip().split("\n")]
    return " ".join([*(line if _HAS_PAUSE.search(line) else f"{line}," for line in lines if line), last])


def wrap_width(lines: list[str]) -> int:
    """The length at which a text's prose is wrapped, or 0 if it shows none."""
    pairs = itertools.pairwise(line.rstrip() for line in lines)
    widths = [len(line) for line, below in pairs if 40 < len(line) < 130 and below[:1].islower()]
    return int(statistics.median(widths)) if widths else 0


def _words_of(line: str) -> str:
    line = _HARD_BREAK.sub("", line).strip().lstrip(">\ufeff ")
    return _LINE_NUMBER.sub("", line)


def _share(pattern: regex.Pattern[str], texts: list[str]) -> float:
    return sum(bool(pattern.search(text)) for text in texts) / len(texts)


def _is_ragged(lines: list[str], width: int) -> bool:
    """Whether the next word would mostly have fitted."""
    fits = [len(line) + len(below.split()[0]) + _SLACK < width for line, below in itertools.pairwise(lines)]
    return sum(fits) * 2 >= len(fits)


def _looks_like_verse(lines: list[str], width: int, is_indented: bool) -> bool:
    words, longest = " ".join(lines).split(), max(map(len, lines))
    is_like_list = (
        len(words) < 3 * len(lines)
        or _share(_FIELD, lines) > 1 / 3
        or _share(_CAPITAL, words) > 0.6
        or not _share(_HAS_PAUSE, lines[lines[0].endswith(":") :])
    )
    if is_like_list or _share(_DIGIT, lines):
        return False
    if _share(_CAPITAL, lines) < 0.8:
        return is_indented and len(lines) > 3 and longest <= _NARROW and _is_ragged(lines, longest)
    if len(lines) > 5 or (len(lines) > 3 and longest <= _NARROW):  # too many capitals for chance
        return True
    return (is_indented or len(lines) > 2) and _is_ragged(lines, max(width, longest, 60))


def as_verse(paragraph: list[str], width: int) -> str | None:
    """The paragraph with its pauses, if it is surely verse and lacks any. `width` is the text's `wrap_width`."""
    if len(paragraph) < 2 or any(len(line) > 2 * _LONGEST_LINE for line in paragraph):
        return None
    lines = [_words_of(line) for line in paragraph]
    if max(map(len, lines)) > _LONGEST_LINE or _share(_NOT_VERSE, lines):
        return None
    numbered = _share(_LINE_NUMBER, [line.rstrip() for line in paragraph])
    is_sung = _share(_CAPITAL, lines) > 0.5 and len(" ".join(lines).split()) > 2 * len(lines)
    if numbered and is_sung and numbered <= 1 / 5 + 1 / len(lines):  # an editor numbers every fifth or tenth line
        return with_line_pauses("\n".join(lines))
    if _share(_HAS_PAUSE, lines[:-1]) == 1:
        return None
    is_broken = _share(_HARD_BREAK, paragraph[:-1]) == 1 and (is_sung or max(map(len, lines)) <= _NARROW)
    is_indented = all(line.startswith(("  ", "\t", ">")) for line in paragraph)
    return with_line_pauses("\n".join(lines)) if is_broken or _looks_like_verse(lines, width, is_indented) else None
