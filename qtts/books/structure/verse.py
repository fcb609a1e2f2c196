"""Verse: a line break is heard as a short pause, inside the segment that holds the sentence."""

import itertools
import statistics

import regex

from qtts.books.document import Block

_HAS_PAUSE = regex.compile(r"(?:[\p{Terminal_Punctuation}…—–\x03]|--)[\p{Pe}\p{Pf}\"'_*]*$")
_LINE_NUMBER = regex.compile(r"(?<=\S) {3,}\d{0,3}[05]$")
_CODE = regex.compile(r"[{}=<>|\\]|\*\*\*|\w\(|\w-$")  # or a rule, or a word that a line's end broke
# A list, a table, a field, a command, or a cue.
_NOT_VERSE = regex.compile(
    r"^(?:[-*+•‣◦▪⁃] |\w{1,3}[.)] (?<!(?:Mrs?|Dr|St|No|Oh)\. )|\W*$)|[#$@/`\t\x03\x04]|\w_\w|\S {4,}\S|(?:^| )--?\w+-"
)
_FIELD = regex.compile(r"^[\w' ]{1,25}: \S")
_CAPITAL = regex.compile(r"^\W*_?\p{Lu}")
_DIGIT = regex.compile(r"\d")
_LONGEST_LINE, _NARROW = 90, 50  # characters; prose is seldom wrapped as narrowly as the second
_SLACK = 8  # people, and some programs, wrap a little before they must


def _wrap_width(blocks: list[Block]) -> int:
    """The length at which a text's prose is wrapped, or 0 if it shows none."""
    pairs = (pair for block in blocks for pair in itertools.pairwise(block.text.split("\n")))
    widths = [len(line) for line, below in pairs if 40 < len(line) < 130 and below[:1].islower()]
    return int(statistics.median(widths)) if widths else 0


def _share(pattern: regex.Pattern[str], texts: list[str]) -> float:
    return sum(bool(pattern.search(text)) for text in texts) / len(texts)


def _is_ragged(lines: list[str], width: int) -> bool:
    """Whether the next word would mostly have fitted."""
    fits = [len(line) + len(below.split()[0]) + _SLACK < width for line, below in itertools.pairwise(lines)]
    return sum(fits) * 2 >= len(fits)


def _is_broken_as_verse(lines: list[str]) -> bool:
    """Whether lines are verse, given that their breaks are meant, though perhaps only to fit a page."""
    lower = sum(line.lstrip("\"'“‘(")[:1].islower() for line in lines[1:])
    longest = max(map(len, lines))
    is_narrow = len(lines) > 2 and longest <= 45
    return longest <= 120 and not _share(_CODE, lines) and (lower * 3 < len(lines) - 1 or is_narrow)


def _is_wrapped_as_verse(sources: list[str], lines: list[str], width: int) -> bool:
    """Whether lines are verse, given that they may be those of any paragraph. Doubt means prose."""
    longest, capitals = max(map(len, lines)), _share(_CAPITAL, lines)
    if longest > _LONGEST_LINE or _share(_NOT_VERSE, lines) or _share(_CODE, lines):
        return False
    words = " ".join(lines).split()
    is_sung = capitals > 0.5 and len(words) > 2 * len(lines)
    has_hard_breaks = all(source.endswith("  ") for source in sources[:-1])
    is_numbered = any(_LINE_NUMBER.search(source.rstrip()) for source in sources)
    if (is_numbered and is_sung) or (has_hard_breaks and (is_sung or longest <= _NARROW)):
        return True
    is_indented = all(source.startswith(("  ", "\t")) for source in sources)
    if capitals < 0.8:
        has_shape = is_indented and len(lines) > 3 and longest <= _NARROW and _is_ragged(lines, longest)
    elif len(lines) > 5 or (len(lines) > 3 and longest <= _NARROW):  # too many capitals for chance
        has_shape = True
    else:
        has_shape = (is_indented or len(lines) > 2) and _is_ragged(lines, max(width, longest, 60))
    return has_shape and not (
        len(words) < 3 * len(lines)
        or _share(_FIELD, lines) > 1 / 3
        or _share(_CAPITAL, words) > 0.6
        or _share(_DIGIT, lines)
        or not _share(_HAS_PAUSE, lines[lines[0].endswith(":") :])
    )


def _without_line_numbers(lines: list[str]) -> list[str]:
    """An editor numbers every fifth or tenth line, unlike the figures of a table."""
    bare = [_LINE_NUMBER.sub("", line) for line in lines]
    return bare if sum(a != b for a, b in zip(lines, bare, strict=True)) <= 1 + len(lines) / 5 else lines


def mark_verse(blocks: list[Block], is_markup: bool) -> None:
    """A comma ends each line that has no mark of its own, since that is the pause which every model knows."""
    width = _wrap_width(blocks)
    for block in blocks:
        if "\n" not in block.text or block.kind in ("heading", "code") or not block.text.strip():
            continue
        sources = [line for line in block.text.split("\n") if line.strip()]
        lines = _without_line_numbers([line.strip() for line in sources])
        if block.kind == "verse" or (is_markup and _is_broken_as_verse(lines)):
            is_verse = True
        else:
            is_verse = block.kind == "paragraph" and not is_markup and _is_wrapped_as_verse(sources, lines, width)
        if is_verse:
            paused = [each if _HAS_PAUSE.search(each) else f"{each}," for each in lines[:-1]]
            block.text = " ".join([*paused, lines[-1]])
            block.kind = "verse" if block.kind == "paragraph" else block.kind
