"""A book's segments: each with its chapter and its pauses, so that any of them can be spoken alone."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from qtts.books.selection import Selection
from qtts.errors import TextError
from qtts.text.pieces import FLUSH, NOTHING_TO_SPEAK, Piece, plan_as_it_arrives
from qtts.text.plan import Item, More, Pause, Spoken, TextRules, whole_segments
from qtts.text.tokens import written_form


@dataclass(frozen=True, slots=True)
class Planned:
    chapter: int
    index: int  # counted through the whole book, so that its random stream is the same whichever chapters are read
    spoken: Spoken
    items: tuple[Item, ...]  # as the engine takes it
    before: float = 0.0  # seconds of pause
    after: float = 0.0  # only at the end of a chapter
    doubt: str = ""  # why it is worth a listen, however it is spoken

    @classmethod
    def of(cls, chapter: int, index: int, items: list[Item], before: float) -> "Planned":
        (spoken,) = (item for item in whole_segments(items) if isinstance(item, Spoken))
        return cls(chapter, index, spoken, tuple(items), before)

    @property
    def written(self) -> str:
        return written_form(self.spoken.tokens) if self.spoken.tokens else self.spoken.text


def plan_reading(
    selection: Selection, options: Mapping[str, Any], rules: TextRules, language: str | None
) -> Iterator[Item]:
    """Plan only the chapters that are read, as one text. If that is empty, this fails at once."""
    text = selection.whole_text() if options.get("raw") else selection.all_pieces()
    items = plan_as_it_arrives(text, options, rules, language)
    if (first := next(items, None)) is None:
        raise TextError(NOTHING_TO_SPEAK)
    return itertools.chain([first], items)


def _items(
    selection: Selection, options: Mapping[str, Any], rules: TextRules, language: str | None, last: int
) -> Iterator[tuple[int, Item]]:
    """Plan the chapters up to `last`, and give each item with its chapter's number."""
    chapter = min(selection.read, default=1)

    def pieces() -> Iterator[Piece]:
        nonlocal chapter
        for chapter in range(1, last + 1):
            yield from selection.pieces(chapter)
            yield FLUSH  # all of this chapter is planned before the next is asked for

    text = selection.whole_text() if options.get("raw") else pieces()
    for item in plan_as_it_arrives(text, options, rules, language):
        yield chapter, item


def plan_book(
    selection: Selection, options: Mapping[str, Any], rules: TextRules, language: str | None, last: int = 0
) -> Iterator[Planned]:
    """Plan every chapter up to `last`, read or not, so that each has the same segments whatever is read beside it."""
    planned = _items(selection, options, rules, language, last or len(selection.chapters))
    shared: dict[Any, Any] = {}  # one object for each different word keeps the plan of a long book small
    held: Planned | None = None
    items: list[Item] = []
    current, index, pause = 0, 0, 0.0
    for chapter, item in planned:
        if chapter != current:
            yield from [replace(held, after=pause)] if held else []
            current, held, pause = chapter, None, 0.0
        if isinstance(item, Pause):
            pause += item.seconds
            continue
        if isinstance(item, More):
            items.append(shared.setdefault(item, item))
        else:
            items = [replace(item, tokens=tuple(shared.setdefault(token, token) for token in item.tokens))]
        ends_segment = item.event is None if isinstance(item, More) else not item.is_open
        if ends_segment:
            yield from [held] if held else []
            held, index, pause = Planned.of(chapter, index, items, pause), index + 1, 0.0
    yield from [replace(held, after=pause)] if held else []
