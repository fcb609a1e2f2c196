"""A book's segments: each with its chapter and its pauses, so that any of them can be spoken alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from qtts.books.selection import Selection
from qtts.text.pieces import FLUSH, Piece, plan_as_it_arrives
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


def _items(
    selection: Selection, options: Mapping[str, Any], rules: TextRules, language: str | None
) -> Iterator[tuple[int, Item]]:
    """Each with its chapter."""
    chapter = min(selection.read, default=1)

    def pieces() -> Iterator[Piece]:
        nonlocal chapter
        for chapter in selection.chapters:
            yield selection.text(chapter)
            if chapter < len(selection.chapters):
                yield from ("\n\n", FLUSH)  # all of this chapter is planned before the next is asked for

    text = selection.whole_text(pauses=False) if options.get("raw") else pieces()
    for item in plan_as_it_arrives(text, options, rules, language):
        yield chapter, item


def plan_book(
    selection: Selection, options: Mapping[str, Any], rules: TextRules, language: str | None
) -> Iterator[Planned]:
    """Of every chapter, read or not. So a chapter has the same segments and voices whatever is read beside it."""
    shared: dict[Any, Any] = {}  # one object for each different word keeps the plan of a long book small
    last: Planned | None = None
    items: list[Item] = []
    current, index, pause = 0, 0, 0.0
    for chapter, item in _items(selection, options, rules, language):
        if chapter != current:
            yield from [replace(last, after=pause)] if last else []
            current, last, pause = chapter, None, 0.0
        if isinstance(item, Pause):
            pause += item.seconds
            continue
        if isinstance(item, More):
            items.append(shared.setdefault(item, item))
        else:
            items = [replace(item, tokens=tuple(shared.setdefault(token, token) for token in item.tokens))]
        if item.event is None if isinstance(item, More) else not item.is_open:
            yield from [last] if last else []
            last, index, pause = Planned.of(chapter, index, items, pause), index + 1, 0.0
    yield from [replace(last, after=pause)] if last else []
