"""What an element of HTML is, by its tag, names and text: a note or its mark, verse, a page number, a power."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from qtts.books.read.mathml import grouped
from qtts.books.read.tree import BLOCKS, Style, roles, text_of

# What a narrator skips, by its name in EPUB's vocabularies.
MATTER = {"toc": "contents", "toc-brief": "contents", "loi": "list of illustrations", "lot": "list of tables"}
MATTER |= {"imprint": "imprint", "colophon": "colophon", "copyright-page": "copyright page", "index": "index"}
MATTER |= dict.fromkeys(["notes", "footnotes", "endnotes", "rearnotes"], "notes")
_GUTENBERG = {"pg-header": "Project Gutenberg's header", "pg-footer": "Project Gutenberg's licence"}
_NOTES = {"footnote", "endnote", "rearnote"}
_MAYBE_NOTE = re.compile(r"(?i)(?:^|\s)(?:(?:foot|end)[_-]?note\w*|foot|fn|note)(?:\s|$)")
_VERSE_ROLES = {"z3998:verse", "z3998:poem", "z3998:song", "z3998:hymn", "z3998:lyrics"}
_VERSE_NAME = re.compile(r"(?i)(?:^|[\s_-])(?:poem|poetry|verse|stanza|line-?group|lg|line-?block)(?![a-z])")
_LINE_NAME = re.compile(r"(?i)(?:^|\s)(?:(?:verse|poem|poetry)?[_-]?line\d*|l|i\d+)(?:\s|$)")
_LONGEST_LINE = 120  # characters of verse
_LINE_NUMBER = re.compile(r"(?<!\s)[^\S\n]{3,}(\d{1,5})[^\S\n]*(?=\n)")

_LONGEST = 40  # characters; a label on more than this is a slip, and what it holds is read
_PAGE_NAME = re.compile(r"(?i)(?:^|[\s_-])(?:(?:page|pg|line)[_-]?(?:num(?:ber)?|no|break|marker)|lnum|folio)(?:\s|$)")
_PAGE_ID = re.compile(r"(?i)(?:page|pg)[_-]?(?:\d+|[ivxlc]+)")
_PAGE = re.compile(r"(?i)\W*(?:(?:page|pg|p|seite|s|pág(?:ina)?|pag(?:ina)?|blz)\b\W*)?(?:\d+[a-z]?|[ivxlc]+)\W*")
_NOTE_NAME = re.compile(r"(?i)(?:foot|end)[_-]?note|note[_-]?ref|\bfn")
_ONE_MARK = r"(?>(?:(?:note|fn|n|注)\.? ?)?\d+(?:\.\d+)?[a-z]?|[ivxlc]+|[a-z])"
_MARKS = re.compile(rf"(?i)\W*{_ONE_MARK}(?:[\s,;–\[\]()-]+{_ONE_MARK})*\W*|\W+")
_SET_OFF = re.compile(r"\[.*\]|[*†‡§¶↩↑\ufe0e\ufe0f]+")
_NUMBER = re.compile(r"\(?\d{1,4}\)?")
_ORDINAL = re.compile(r"(?i)st|nd|rd|th|d|e|er|re|ère|[eè]me|nde?|de|ste|te|(?:e|er|re|[eè]me|o|a)s|[ºª°]")
_UNIT = re.compile(r"(?:\d ?|/)(?:[kcdmµ]?m|ft|in|yd|mi|s)$")

_LIST_TYPES = {"decimal": "1", "lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A"}
_LIST_TYPES |= {"lower-roman": "i", "upper-roman": "I", "none": "", "disc": "", "circle": "", "square": ""}
_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


def classes(element: Element) -> list[str]:
    return element.get("class", "").lower().split()


def matter_of(element: Element) -> str:
    by_role = next((MATTER[role] for role in roles(element) if role in MATTER), "")
    by_class = "notes" if {"footnotes", "endnotes"}.intersection(classes(element)) else ""
    return by_role or _GUTENBERG.get(element.get("id", "")) or by_class


def is_note(element: Element, is_block: bool) -> bool:
    if element.tag in ("a", "sup"):
        return False
    return bool(_NOTES.intersection(roles(element))) or (is_block and "footnote" in classes(element))


def may_be_note(element: Element) -> bool:
    """Whether an element is a note if something cites it. Books give these names to tips and warnings too."""
    return (
        "note" in roles(element) or element.tag in ("aside", "li") or bool(_MAYBE_NOTE.search(element.get("class", "")))
    )


def is_verse(element: Element) -> bool:
    return bool(_VERSE_ROLES.intersection(roles(element)) or _VERSE_NAME.search(element.get("class", "")))


def _is_line(element: Element) -> bool:
    return bool(_LINE_NAME.search(element.get("class", "")))


def is_one_line(element: Element, styles: dict[Element, Style], in_verse: bool) -> bool:
    """Whether an element is a line of verse, and not a stanza or prose."""

    def is_drawn_as_block(each: Element) -> bool:
        return styles.get(each, {}).get("display") == "block"

    if element.tag == "span":
        return in_verse and (_is_line(element) or is_drawn_as_block(element))
    if element.tag not in ("p", "div") or not (in_verse or _is_line(element) or is_verse(element)):
        return False
    _, *inner = element.iter()
    if inner and inner[-1].tag == "br" and not (inner[-1].tail or "").strip():
        inner.pop()
    has_lines = any(each.tag in BLOCKS or each.tag == "br" or _is_line(each) for each in inner)
    return not has_lines and sum(map(is_drawn_as_block, inner)) < 2 and len(text_of(element)) <= _LONGEST_LINE


def drop_line_numbers(preformatted: Element) -> None:
    """Line numbers stand apart at the end of every fifth or tenth line, unlike the figures of a table."""
    text = "".join(preformatted.itertext())
    numbers = [int(each) for each in _LINE_NUMBER.findall(text)]
    lines = sum(bool(line.strip()) for line in text.split("\n"))
    is_counting = all(number % 5 == 0 for number in numbers) and numbers == sorted(set(numbers))
    if is_counting and len(numbers) * 4 <= lines:
        for each in preformatted.iter():
            each.text = _LINE_NUMBER.sub("", each.text or "")
            if each is not preformatted:
                each.tail = _LINE_NUMBER.sub("", each.tail or "")


def _integer(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r"\s*[+-]?\d{1,9}\s*", text) else default


def _counter(number: int, list_type: str) -> str:
    """Write an item's number as HTML does for `<ol type>`."""
    text = ""
    if list_type in ("a", "A") and number > 0:
        while number:
            number, letter = divmod(number - 1, 26)
            text = chr(ord("a") + letter) + text
    elif list_type in ("i", "I") and 0 < number < 4000:
        for letters, value in _ROMAN.items():
            times, number = divmod(number, value)
            text += letters * times
    return (text.upper() if list_type.isupper() else text) or str(number)


def item_labels(ordered: Element, items: list[Element], styles: dict[Element, Style]) -> Iterator[tuple[Element, str]]:
    step = -1 if "reversed" in ordered.attrib else 1
    number = _integer(ordered.get("start"), 1 if step > 0 else len(items))
    for item in items:
        number, list_type = _integer(item.get("value"), number), "1"
        for element in (ordered, item):
            list_type = element.get("type", list_type)
            for word in styles.get(element, {}).get("list-style-type", "").split():
                list_type = _LIST_TYPES.get(word, list_type)
        if list_type:
            yield item, f"{_counter(number, list_type)}. "
        number += step


def is_page_number(element: Element) -> bool:
    """Whether an element is the number of a page, or of a line of verse."""
    is_labelled = "pagebreak" in roles(element)
    has_id = element.tag in ("a", "span") and _PAGE_ID.fullmatch(element.get("id", ""))
    if not (is_labelled or has_id or _PAGE_NAME.search(element.get("class", ""))):
        return False
    text = text_of(element)
    is_label = is_labelled and len(text.split()) < 3
    return len(text) <= _LONGEST and bool(is_label or _PAGE.fullmatch(text))


def is_note_mark(element: Element, is_raised: bool) -> bool:
    """Whether an element links to a note or back from one. `is_raised` if it, or what it holds, is a superscript."""
    labels = set(roles(element))
    is_labelled = bool(labels & {"noteref", "backlink", "referrer"})
    if not (is_labelled or is_raised or element.tag == "a"):
        return False
    text = text_of(element)
    if len(text) > _LONGEST or not (_MARKS.fullmatch(text) or "backlink" in labels):
        return False
    links = (link.get("href", "") for link in element.iter("a"))
    is_linked = any("#" in address or (address and ":" not in address) for address in links)
    is_named = bool(_NOTE_NAME.search(element.get("class", "")))
    is_set_off = bool(_SET_OFF.fullmatch(text))
    return is_labelled or (is_linked and (is_raised or is_named or is_set_off)) or (is_raised and is_named)


def is_number_link(element: Element) -> bool:
    """A link that is only a number may be a note's mark, or lead to a page or a chapter."""
    return element.tag == "a" and "#" in element.get("href", "") and bool(_NUMBER.fullmatch(text_of(element)))


def superscript(before: str, text: str) -> str | None:
    """What to add to the text `before` it: an ending, a power, or a word of its own. None for a note's mark."""
    last, word = before[-1:], re.split(r"[\W\d_]", before)[-1]
    is_numbers = re.fullmatch(r"\d+(?:[,–-] ?\d+)*", text)
    if before.strip() and _SET_OFF.fullmatch(text):
        return None
    if text in ("o", "a") and (re.search(r"\d\.?$", before) or word in ("n", "N")):
        return "º" if text == "o" else "ª"
    if not re.search(r"\w", text) or (last.isdigit() and _ORDINAL.fullmatch(text)):
        return text
    if text.isalpha() and word and (len(text) > 1 or word[0].isupper()) and word not in ("e", "x"):  # Mme, XIXe
        return "™" if text == "TM" else text
    if re.search(r"[$€£] ?\d+$", before) and re.fullmatch(r"\d\d", text):
        return f".{text}"
    if text in ("2", "3") and _UNIT.search(before):
        return "²" if text == "2" else "³"
    if is_numbers and (re.search(r"""[.,;:!?…"”’»]$""", before) or (len(word) > 3 and text not in ("2", "3"))):
        return None
    if last.isalnum() or last in (")", "]"):
        return f"^{grouped(text.replace('–', '−'))}"
    return f" {text}"


def is_numerator(element: Element, following: list[Element]) -> bool:
    """Whether a superscript is the top of a fraction, as in `<sup>3</sup>/<sub>4</sub>`."""
    tail = (element.tail or "").strip() or "".join(map(text_of, following))[:1]
    return tail.startswith("⁄") or (tail == "/" and any(each.tag == "sub" for each in following))
