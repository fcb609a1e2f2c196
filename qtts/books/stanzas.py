"""Finding lines of verse in markup, and telling them from prose that was only broken to fit a page."""

import re
from xml.etree.ElementTree import Element

from qtts.books import semantics
from qtts.books.styles import Style
from qtts.books.tree import BLOCKS, text_of
from qtts.books.verse import with_line_pauses

_LONGEST_LINE = 120  # characters
_SHORT_LINE = 45  # prose is wrapped wider than this
_LINE_NUMBER = re.compile(r"(?<!\s)[^\S\n]{3,}(\d{1,5})[^\S\n]*(?=\n)")
_NOT_VERSE = re.compile(r"[{}=<>|\\]|\*\*\*|\w\(|\w-\n")  # code, a rule, or a word that a line's end broke


def is_one_line(element: Element, styles: dict[Element, Style], in_verse: bool) -> bool:
    """Whether an element is a line of verse, and not a stanza or prose."""

    def is_drawn_as_block(each: Element) -> bool:
        return styles.get(each, {}).get("display") == "block"

    if element.tag == "span":
        return in_verse and (semantics.is_line(element) or is_drawn_as_block(element))
    if element.tag not in ("p", "div") or not (in_verse or semantics.is_line(element) or semantics.is_verse(element)):
        return False
    _, *inner = element.iter()
    if inner and inner[-1].tag == "br" and not (inner[-1].tail or "").strip():
        inner.pop()
    has_lines = any(each.tag in BLOCKS or each.tag == "br" or semantics.is_line(each) for each in inner)
    return not has_lines and sum(map(is_drawn_as_block, inner)) < 2 and len(text_of(element)) <= _LONGEST_LINE


def _looks_like_verse(stanza: str) -> bool:
    lines = stanza.split("\n")
    if len(lines) < 2 or max(map(len, lines)) > _LONGEST_LINE or _NOT_VERSE.search(stanza):
        return False
    lower = sum(line.lstrip("\"'“‘(")[:1].islower() for line in lines[1:])
    return lower * 3 < len(lines) - 1 or (len(lines) > 2 and max(map(len, lines)) <= _SHORT_LINE)


def with_pauses(text: str, is_verse: bool) -> str:
    """`is_verse` is whether the book says so."""
    stanzas = text.split("\n\n")
    return "\n\n".join(with_line_pauses(each) if is_verse or _looks_like_verse(each) else each for each in stanzas)


def drop_line_numbers(preformatted: Element) -> None:
    """They stand apart at the end of every fifth or tenth line, unlike the figures of a table."""
    text = "".join(preformatted.itertext())
    numbers = [int(each) for each in _LINE_NUMBER.findall(text)]
    lines = sum(bool(line.strip()) for line in text.split("\n"))
    is_counting = all(number % 5 == 0 for number in numbers) and numbers == sorted(set(numbers))
    if is_counting and len(numbers) * 4 <= lines:
        for each in preformatted.iter():
            each.text = _LINE_NUMBER.sub("", each.text or "")
            if each is not preformatted:
                each.tail = _LINE_NUMBER.sub("", each.tail or "")
