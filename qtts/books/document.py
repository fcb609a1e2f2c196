"""The one model of a document: file -> blocks -> chapters -> segments.

A reader gives a `Parsed`, which holds only what its format states. `structure` works out the rest, for every format
alike, and gives a `Document`.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["heading", "paragraph", "verse", "item", "row", "code", "caption", "note", "rule", "unread"]
DIVISIONS = ("", "part", "chapter")  # the roles of a block that are not skipped
LONGEST_TITLE = 200  # characters


def plain_title(text: str) -> str:
    """Put a title on one line, no longer than a player can show."""
    visible = re.sub("[\xad\u200b\u2060\ufeff]", "", text)
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", visible).split())
    return text if len(text) <= LONGEST_TITLE else f"{text[: LONGEST_TITLE - 1]}…"


@dataclass(frozen=True, slots=True)
class Link:
    """A link, or the mark of a note."""

    target: str  # an anchor of some block, if it leads anywhere
    label: str
    is_mark: bool = False  # it looks like a note's mark, and so its label is not in the block's text


@dataclass(slots=True)
class Block:
    """A heading, a paragraph, a stanza or the like.

    Its text is literal: the reader has taken out the markup, and nothing scans for that again. A newline is a line
    break of the source, and a list item starts with its number, if it has one. The only marks that it may hold are the
    planner's own, for a pause or a voice that the user asked for. Only an "unread" block has been through no reader: it
    is an argument or a raw text, as it was given.
    """

    kind: Kind
    text: str
    level: int = 0  # of a heading, from 1
    language: str = ""  # a BCP 47 tag, if it states one of its own
    page: int = 0  # its place in the source: a PDF's page, or an EPUB's file
    role: str = ""  # what the source calls it: a "part" or "chapter" that starts here, or skipped matter ("index")
    group: int = 0  # is shared by the blocks of one element that may be a note
    anchors: tuple[str, ...] = ()  # the names by which links and the outline lead here
    links: tuple[Link, ...] = ()


@dataclass(frozen=True)
class OutlineEntry:
    """An entry of a table of contents that the file states, as a PDF's bookmarks or an EPUB's navigation do."""

    title: str
    target: str
    children: tuple["OutlineEntry", ...] = ()


@dataclass(frozen=True)
class Metadata:
    title: str = ""
    author: str = ""
    cover: bytes = field(default=b"", repr=False)  # the contents of a picture file
    language: str = ""  # a BCP 47 tag, if the file declares one


@dataclass(frozen=True)
class Parsed:
    blocks: list[Block]  # all of its text, in reading order
    metadata: Metadata = Metadata()
    outlines: tuple[tuple[OutlineEntry, ...], ...] = ()  # the one to trust most comes first
    landmarks: tuple[Link, ...] = ()  # each label is a role, which holds from its target on
    is_markup: bool = False  # as in HTML, EPUB and DOCX: no newline is a mere wrap, and each page is a file


@dataclass(frozen=True)
class Chapter:
    title: str  # empty if the book gives none
    blocks: list[Block]  # with its heading, and with each note after the paragraph that cites it
    skipped: str | None = None  # what it is, such as "contents", if a narrator would not read it

    def spoken(self, footnotes: bool) -> list[Block]:
        is_all = footnotes or self.skipped == "notes"
        return [block for block in self.blocks if is_all or block.kind != "note"]


@dataclass(frozen=True)
class Document:
    chapters: list[Chapter]  # all of its text, in reading order
    metadata: Metadata = Metadata()
