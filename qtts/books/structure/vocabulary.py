"""What a heading's words say about its place in a book."""

import functools
import re
import tomllib
import unicodedata
from importlib import resources
from typing import Literal, NamedTuple

import regex

from qtts.books.document import LONGEST_TITLE, plain_title
from qtts.text.clean.marks import PAUSE, VOICE

_DATA = tomllib.loads(resources.files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
_WORDS = {name: f"(?:{'|'.join(words.split()).replace('_', ' ')})" for name, words in _DATA["words"].items()}
_STEMS = {stem: int(value) for value, stems in _DATA["numbers"].items() for stem in stems.split()}
_DIGITS = dict(zip("〇○零一二三四五六七八九两兩", [0, 0, *range(10), 2, 2], strict=True))
_UNITS = {"十": 10, "百": 100, "千": 1000}

ROMAN = r"(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,4})(?<=[IVXLC])"
_EASTERN = rf"[\d{''.join([*_DIGITS, *_UNITS])}]{{1,8}}"
_DIVISION = rf"(?:(?P<chapter>{_WORDS['chapter']})|(?P<part>{_WORDS['part']}))"
_FORMS = (
    rf"(?i){_DIVISION}\s+(?:the\s+)?(?:(?P<number>\d{{1,4}}|{ROMAN})\b(?![.,]\d)|(?P<words>))",
    rf"(?i)(?:the )?(?P<number>\d{{1,3}}\.|{ROMAN}\.|[^\W\d]+(?:[ -][^\W\d]+){{0,2}}?)\s+{_DIVISION}\b",
    rf"(?:{_WORDS['extra']}\s*)?(?:[第제]\s*|(?=\d+[章장화]|{_EASTERN}章))(?P<number>{_EASTERN})\s*"
    rf"(?:(?P<chapter>{_WORDS['eastern_chapter']})|(?P<part>{_WORDS['eastern_part']}))(?!\w)",
    rf"(?i)(?P<name>{_WORDS['name']}(?=\s*(?:$|[.:：—–]|-[- ])|\u3000)|{_WORDS['extra']}\b)",
    rf"(?:[-—–] ?|(?P<noun>[A-Z]{{4,12}} ))?(?P<number>\d{{1,3}}|{ROMAN}|[一二三四五六七八九十]{{1,3}})"
    r"(?:\.?$| ?[-—–]$|[.:、](?!\d)|(?=\s+[^a-z\d]{4,}$|\s\s|\u3000|\s?[—–]|\s?--))",
)
_CUES = re.compile(f"{PAUSE}[^{PAUSE}]*{PAUSE}|{VOICE}[^{VOICE}]*{VOICE}|[\xad\u200b\u2060\ufeff]")
_SENTENCE_END = re.compile(r"""[.!?…。！？]["'”’»«)\]」』*_]*$""")


class Label(NamedTuple):
    """The start of a heading that numbers or names a chapter."""

    kind: Literal["chapter", "part", "numeral", "name"]
    number: int | None
    title: str  # what follows the number
    is_set_off: bool  # whether a mark stands between the two


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Most texts need few of the patterns, and a short one should not wait for the rest."""
    return re.compile(pattern)


@functools.cache
def _number_words() -> regex.Pattern[str]:
    stem = rf"(?P<stem>{'|'.join(sorted(_STEMS, key=len, reverse=True))}){_WORDS['ending']}?"
    return regex.compile(rf"(?i)(?:{_WORDS['last']}|{stem}(?:{_WORDS['joiner']}?{stem}){{0,3}})\b")


def _sum_of(words: regex.Match[str]) -> int | None:
    values = [_STEMS.get(stem.lower(), 0) for stem in words.captures("stem")]
    return sum(values[1:] if values[:2] == [1, 100] else values) or None


def _value(number: str) -> int:
    if number.isascii() and number.isalpha():
        from qtts.text.spelling.roman import roman_value

        return roman_value(number.upper())
    total = digits = 0
    for each in number:
        if each in _UNITS:
            total, digits = total + (digits or 1) * _UNITS[each], 0
        else:
            digits = digits * 10 + unicodedata.decimal(each, _DIGITS.get(each, 0))
    return total + digits


def label_of(text: str) -> Label | None:
    """Find the label that starts a heading. Only the start is judged, so "Chapter 3 shows" has one too."""
    for form in _FORMS:
        if not (found := _compiled(form).match(text[:LONGEST_TITLE])):
            continue
        parts, end = found.groupdict(), found.end()
        written = (parts.get("number") or "").rstrip(".")
        if parts.get("name"):
            number = None
        elif _compiled(f"(?i){_EASTERN}|{ROMAN}").fullmatch(written):
            number = _value(written)
        elif words := _number_words().fullmatch(written) if written else _number_words().match(text, end):
            number, end = _sum_of(words), end if written else words.end()
        else:
            continue
        kinds: tuple[Literal["chapter", "part", "name"], ...] = ("chapter", "part", "name")
        kind = next((each for each in kinds if parts.get(each)), None)
        rest = text[end:].lstrip()
        title = rest.lstrip(".:：、—–- \t\u3000\xa0")
        return Label(kind or "numeral", number, title, not kind or title != rest)
    return None


def number_of(title: str) -> int:
    """Give the number in a title's label, or 0 if it has none."""
    return (label.number or 0) if (label := label_of(title)) else 0


def is_a(kind: str, title: str) -> bool:
    """Whether a title is labelled as a "chapter" or a "part"."""
    return (label := label_of(title)) is not None and label.kind == kind


def is_word(name: str, text: str) -> bool:
    """Whether the text is just one of the vocabulary's words of that name."""
    return len(text) < 40 and bool(_compiled(rf"(?i)\W*{_WORDS[name]}\W*").fullmatch(text))


def is_credit(text: str) -> bool:
    return bool(_compiled(rf"(?i){_WORDS['credit']}\b").match(text))


@functools.cache
def _matter_titles() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile("|".join(each.split()).replace("_", ""))) for kind, each in _DATA["matter"].items()]


def matter_of(title: str) -> str:
    """What a chapter with just this title usually is, such as "contents"."""
    if len(title) > 50:
        return ""
    title = re.sub(r"^[IVX]+\.\s", "", title)
    letters = "".join(title.lower().split()).strip("#*_.:：【】").lstrip("0123456789.")
    return next((kind for kind, pattern in _matter_titles() if pattern.fullmatch(letters)), "")


def ends_sentence(text: str) -> bool:
    return bool(_SENTENCE_END.search(text[-8:]))


def without_cues(text: str) -> str:
    return _CUES.sub("", text).strip()


def plain(text: str) -> str:
    return plain_title(without_cues(text))


def joined(first: str, second: str) -> str:
    if not first or not second or second.startswith((f"{first}:", f"{first} ")) or first == second:
        return second or first
    between = " — " if ": " in first else ": " if first[-1].isalnum() else " "
    return plain(first + between + second)


def key_of(title: str) -> str:
    """Reduce a title to a key that is the same for each of its spellings."""
    return re.sub(r"[\W_]+", "", title).casefold()


def is_book_title(heading: str, book_title: str) -> bool:
    """Whether a heading is the book's title. It may lack the subtitle, or have a few more letters."""
    shorter, longer = sorted((key_of(heading), key_of(book_title)), key=len)
    return shorter == longer or (len(shorter) > 10 and shorter in longer and not label_of(heading))
