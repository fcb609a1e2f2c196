"""Chapters that are headed by a Roman numeral. Out of its place in the book, a lone I, V or X is read as a letter."""

import re
from dataclasses import replace

from qtts.books.document import Chapter, Document

_NUMERAL = re.compile(r"[IVXLC]+(?=[.:]|$)")


def _in_digits(text: str, numeral: str, number: int) -> str:
    def say(found: re.Match[str]) -> str:
        return f"{found['marks']}{number}{':' if found['stop'] else ''}"  # `1.` would be a list item

    return re.sub(rf"\A(?P<marks>[\s#*_]*){numeral}(?:(?P<stop>[.:](?= +\S))|[.:]?(?=[ #*_]*$))", say, text, flags=re.M)


def _numbered(chapter: Chapter, numeral: str, number: int) -> Chapter:
    with_notes = chapter.with_notes and _in_digits(chapter.with_notes, numeral, number)
    return replace(chapter, text=_in_digits(chapter.text, numeral, number), with_notes=with_notes)


def with_spoken_numerals(document: Document) -> Document:
    """Only those that have a neighbour in the count, so that `C. Darwin` stays a name. Titles stay as they are."""
    from qtts.text.spelling.roman import roman_value

    numerals = {at: found[0] for at, each in enumerate(document.chapters) if (found := _NUMERAL.match(each.title))}
    numbers = set(map(roman_value, numerals.values()))
    chapters = list(document.chapters)
    for at, numeral in numerals.items():
        if {(number := roman_value(numeral)) - 1, number + 1} & numbers:
            chapters[at] = _numbered(chapters[at], numeral, number)
    return replace(document, chapters=chapters)
