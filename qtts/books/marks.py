"""The small print within a line: page numbers, note marks and superscripts."""

import re
from xml.etree.ElementTree import Element

from qtts.books.mathml import grouped
from qtts.books.tree import roles, text_of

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


def is_page_number(element: Element) -> bool:
    """Or a line number, in verse."""
    is_labelled = "pagebreak" in roles(element)
    has_id = element.tag in ("a", "span") and _PAGE_ID.fullmatch(element.get("id", ""))
    if not (is_labelled or has_id or _PAGE_NAME.search(element.get("class", ""))):
        return False
    text = text_of(element)
    is_label = is_labelled and len(text.split()) < 3
    return len(text) <= _LONGEST and bool(is_label or _PAGE.fullmatch(text))


def is_note_mark(element: Element, is_raised: bool) -> bool:
    """A link to a note or back from one. `is_raised` is whether it, or all that it holds, is a superscript."""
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
    """It may be a note's mark, or lead to a page or a chapter."""
    return element.tag == "a" and "#" in element.get("href", "") and bool(_NUMBER.fullmatch(text_of(element)))


def is_backlink(element: Element) -> bool:
    return bool({"backlink", "referrer"}.intersection(roles(element))) or text_of(element)[:1] in ("↩", "↑")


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
