"""Gathering the pieces of a page's text into blocks, such that no words run together."""

import re
from dataclasses import replace

import regex

from qtts.books.document import Block, Link
from qtts.text.unspaced import UNSPACED

LINE_END = "\v"  # it ends a line, but makes no empty one beside a `<br>`

# Where a space is due, as patterns for the two characters that would meet. Some scripts have no spaces.
_LETTER = rf"[\p{{L}}\p{{N}}--[{UNSPACED}]]"
BETWEEN_WORDS = regex.compile(rf"(?V1)[{_LETTER}.,;:!?…)\]”»%][{_LETTER}(“«$€£√−]")
NOT_IN_A_WORD = regex.compile(r"[\p{N}.,;:!?][\p{L}\p{N}]|\p{L}\p{N}|\p{Ll}\p{Lu}")
BETWEEN_LIKE = regex.compile(r"\p{N}\p{N}|\p{L}\p{L}")
BETWEEN_NUMBERS = regex.compile(r"\p{N}\p{N}")


def _space(run: re.Match[str]) -> str:
    return "\n" if "\n" in run[0] or LINE_END in run[0] else " "


class Paragraphs:
    def __init__(self, context: Block) -> None:
        self.blocks: list[Block] = []
        self.context = context  # what the elements that are open make of a block
        self.anchors: list[str] = []  # of this paragraph so far
        self.links: list[Link] = []
        self.division, self.is_verse = "", False
        self.before = ""  # the end of this paragraph so far
        self.label = ""  # a list item's number, which waits for the item's first words
        self._parts: list[str] = []
        self._separator = ""
        self._gap: regex.Pattern[str] | None = None
        self._initial, self._is_initial_apart = "", False
        self._asides: list[Block] = []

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
        """Put a space here, if the characters on its two sides turn out to match."""
        if self._gap is not BETWEEN_WORDS:
            self._gap = where

    def initial(self, letter: str) -> None:
        """Write a drop cap, which may stand in a box of its own before its paragraph."""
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

    def separate_cells(self) -> None:
        """Put a comma between table cells, where a space alone would make one number of 12 and 345."""
        if last := self.before.rstrip()[-1:]:
            while self._parts[-1].isspace():
                self._parts.pop()
            self._parts[-1] = self._parts[-1].rstrip()
            self._separator = " " if last in ".,;:!?" else ", "

    def add_asides(self, asides: list[Block]) -> None:
        """Keep these blocks to follow the paragraph that they stood in."""
        self._asides += asides

    def end_paragraph(self) -> None:
        whole = "".join(self._parts)
        for part in [whole] if self.context.kind == "heading" else re.split(r"\n[^\S\n]*\n", whole):
            if text := re.sub(r"\s+", _space, part).strip():
                block = replace(self.context, text=text, anchors=tuple(self.anchors), links=tuple(self.links))
                block.role = block.role or self.division
                if self.is_verse and block.kind not in ("heading", "note"):
                    block.kind = "verse"
                self.blocks.append(block)
                self.anchors, self.links, self.division, self.is_verse = [], [], "", False
        self.blocks += self._asides
        self._parts, self._asides, self.before, self._separator = [], [], "", ""
        self._is_initial_apart = True

    def finish(self) -> list[Block]:
        initial, self._initial = self._initial, ""
        self.write(initial)
        self.end_paragraph()
        return self.blocks
