"""What an element is, by its `epub:type`, its `role` or its class."""

import re
from xml.etree.ElementTree import Element

from qtts.books.tree import roles

# What a narrator skips, by its name in EPUB's vocabularies.
MATTER = {"toc": "contents", "toc-brief": "contents", "loi": "list of illustrations", "lot": "list of tables"}
MATTER |= {"imprint": "imprint", "colophon": "colophon", "copyright-page": "copyright page", "index": "index"}
MATTER |= dict.fromkeys(["notes", "footnotes", "endnotes", "rearnotes"], "notes")
_GUTENBERG = {"pg-header": "Project Gutenberg's header", "pg-footer": "Project Gutenberg's licence"}
_DIVISIONS = {"part": "part", "volume": "part", "division": "part", "chapter": "chapter"}
_NOTES = {"footnote", "endnote", "rearnote"}
_MAYBE_NOTE = re.compile(r"(?i)(?:^|\s)(?:(?:foot|end)[_-]?note\w*|foot|fn|note)(?:\s|$)")
_VERSE_ROLES = {"z3998:verse", "z3998:poem", "z3998:song", "z3998:hymn", "z3998:lyrics"}
_VERSE_NAME = re.compile(r"(?i)(?:^|[\s_-])(?:poem|poetry|verse|stanza|line-?group|lg|line-?block)(?![a-z])")
_LINE_NAME = re.compile(r"(?i)(?:^|\s)(?:(?:verse|poem|poetry)?[_-]?line\d*|l|i\d+)(?:\s|$)")


def _classes(element: Element) -> list[str]:
    return element.get("class", "").lower().split()


def matter_of(element: Element) -> str | None:
    by_role = next((MATTER[role] for role in roles(element) if role in MATTER), None)
    by_class = "notes" if {"footnotes", "endnotes"}.intersection(_classes(element)) else None
    return by_role or _GUTENBERG.get(element.get("id", "")) or by_class


def division_of(element: Element) -> str:
    return next((_DIVISIONS[role] for role in roles(element) if role in _DIVISIONS), "")


def is_note(element: Element, is_block: bool) -> bool:
    if element.tag in ("a", "sup"):
        return False
    return bool(_NOTES.intersection(roles(element))) or (is_block and "footnote" in _classes(element))


def may_be_note(element: Element) -> bool:
    """It is one if something cites it. Books give these names to tips and warnings too."""
    return (
        "note" in roles(element) or element.tag in ("aside", "li") or bool(_MAYBE_NOTE.search(element.get("class", "")))
    )


def is_verse(element: Element) -> bool:
    return bool(_VERSE_ROLES.intersection(roles(element)) or _VERSE_NAME.search(element.get("class", "")))


def is_line(element: Element) -> bool:
    return bool(_LINE_NAME.search(element.get("class", "")))


def starts_stanza(element: Element) -> bool:
    return any("stanza" in name or "first" in name for name in _classes(element))
