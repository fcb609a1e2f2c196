"""Gathering a document's text into paragraphs, such that nothing runs together and nothing passes for markdown."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import regex

from qtts.books.stanzas import with_pauses

LINE_END = "\v"  # it ends a line, but makes no empty one beside a `<br>`

# Where a space is due, as patterns for the two characters that would meet. Some scripts have no spaces.
_LETTER = r"[\p{L}\p{N}--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}]"
BETWEEN_WORDS = regex.compile(rf"(?V1)[{_LETTER}.,;:!?…)\]”»%][{_LETTER}(“«$€£√−]")
NOT_IN_A_WORD = regex.compile(r"[\p{N}.,;:!?][\p{L}\p{N}]|\p{L}\p{N}|\p{Ll}\p{Lu}")
BETWEEN_LIKE = regex.compile(r"\p{N}\p{N}|\p{L}\p{L}")
BETWEEN_NUMBERS = regex.compile(r"\p{N}\p{N}")

_MARKUP = regex.compile(
    r"""(?mx) \\(?=[<\\]) | &(?=\#?\w+;) | <(?=[^\s\d=]) | \[(?=\^|/?(?i:think)) | ^\[(?=[^\]\n]*\]:) | (?<=\])[(\[]
    | ^[>+](?=\ ?\d) | ^[`~](?=[`~]{2}.*\w)"""
)


@dataclass(frozen=True)
class Citation:
    place: str
    label: str
    is_mark: bool  # it looks like a note's mark, and not like any link


@dataclass(slots=True)
class Block:
    """A heading, a paragraph or a stanza."""

    kind: Literal["paragraph", "verse"] = "paragraph"  # verse if the book says so
    text: str = ""
    level: int = 0  # a heading's
    is_note: bool = False
    group: int = 0  # shared by the blocks of an element that may be one note
    matter: str | None = None  # what it is part of, if a narrator skips that
    division: str = ""  # "part" or "chapter", if the book says that one starts here
    file: str = ""
    page: int = 0  # its file's place in the spine
    anchors: list[str] = field(default_factory=list)  # the places that lead here
    links: list[str] = field(default_factory=list)
    citations: list[Citation] = field(default_factory=list)

    @property
    def markdown(self) -> str:
        """With a backslash before whatever the clean-up would take for markup, and lose words by."""
        return _MARKUP.sub(r"\\\g<0>", with_pauses(self.text, self.kind == "verse"))


def _space(run: re.Match[str]) -> str:
    return "\n" * min(run[0].count("\n"), 2) or ("\n" if LINE_END in run[0] else " ")


class Prose:
    def __init__(self, context: Block) -> None:
        self.blocks: list[Block] = []
        self.context = context  # what the elements that are open make of a block
        self.found = Block()  # the anchors and links of this paragraph so far
        self.before = ""  # the end of this paragraph so far
        self.label = ""  # a list item's number, which waits for the item's first words
        self._parts: list[str] = []
        self._separator = ""
        self._gap: regex.Pattern[str] | None = None
        self._initial, self._is_initial_apart = "", False
        self._notes: list[Block] = []

    def write(self, text: str) -> None:
        if self._separator:
            if not text.strip():
                return
            text, self._separator = self._separator + text.lstrip(), ""
        if not text or (text.isspace() and not self._parts and (not self._initial or self._is_initial_apart)):
            return
        if self._initial:
            text = self._with_initial(text)
        if self.label:
            text, self.label = self.label + text, ""
        if self._gap and self._gap.fullmatch(self.before[-1:] + text[0]):
            text = f" {text}"
        self._parts.append(text)
        self.before, self._gap = (self.before + text)[-40:], None

    def gap(self, where: regex.Pattern[str]) -> None:
        """A space, if the characters on its two sides turn out to match."""
        if self._gap is not BETWEEN_WORDS:
            self._gap = where

    def initial(self, letter: str) -> None:
        """A drop cap, which may stand in a box of its own before its paragraph."""
        if self._parts:
            self.write(letter)
        elif self._initial != letter:
            self._initial, self._is_initial_apart = self._initial + letter, False

    def _with_initial(self, text: str) -> str:
        initial, self._initial = self._initial, ""
        if not self._is_initial_apart:
            return initial + text
        text = text.lstrip()
        if text.startswith(initial):  # the paragraph has the letter too
            return text
        return f"{initial} {text}" if text[:2].istitle() and text[1:2].islower() else initial + text

    def separate(self, mark: str) -> None:
        """Between table cells, where a space alone would make one number of 12 and 345."""
        if last := self.before.rstrip()[-1:]:
            while self._parts[-1].isspace():
                self._parts.pop()
            self._parts[-1] = self._parts[-1].rstrip()
            self._separator = " " if last in ".,;:!?" else mark

    def add_notes(self, notes: list[Block]) -> None:
        """They follow the paragraph that they stood in."""
        self._notes += notes

    def end_paragraph(self) -> None:
        if text := re.sub(r"\s+", _space, "".join(self._parts)).strip():
            found, self.found = self.found, Block()
            self.blocks.append(
                replace(
                    self.context,
                    text=text,
                    kind="verse" if found.kind == "verse" else self.context.kind,
                    division=found.division,
                    anchors=found.anchors,
                    links=found.links,
                    citations=found.citations,
                )
            )
        self.blocks += self._notes
        self._parts, self._notes, self.before, self._separator = [], [], "", ""
        self._is_initial_apart = True

    def finish(self) -> list[Block]:
        initial, self._initial = self._initial, ""
        self.write(initial)
        self.end_paragraph()
        return self.blocks
