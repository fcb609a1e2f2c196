"""Which of a document's nested headings start chapters."""

from typing import NamedTuple

from qtts.books.labels import label_of
from qtts.books.matter import kind_of_title

_LONG = 50_000  # characters, which take about an hour to say


class Heading(NamedTuple):
    line: int
    level: int
    title: str


def _is(kind: str, heading: Heading) -> bool:
    return (label := label_of(heading.title)) is not None and label.kind == kind


def chapter_headings(headings: list[Heading], lengths: list[int]) -> list[Heading]:
    """The outermost, and those directly under one that is a part or very long. `lengths` are the lines'."""
    children: dict[int, list[int]] = {-1: []}
    ends, path = [len(lengths)] * len(headings), [-1]
    for at, heading in enumerate(headings):
        while path[-1] >= 0 and headings[path[-1]].level >= heading.level:
            ends[path.pop()] = heading.line
        children[path[-1]].append(at)
        children[at] = []
        path.append(at)
    chosen, total = list(children[-1]), sum(lengths)
    for at in chosen:  # it grows
        length = sum(lengths[headings[at].line : ends[at]])
        is_most = len(children[-1]) == len(chosen) == 1 or (length > _LONG and length * 2 > total) or length > 4 * _LONG
        holds_chapters = _is("part", headings[at]) or any(_is("chapter", headings[each]) for each in children[at])
        holds_matter = any(kind_of_title(headings[each].title) == "index" for each in children[at][-1:])
        if holds_chapters or holds_matter or (is_most and not _is("chapter", headings[at])):
            chosen += children[at]
    return [headings[at] for at in sorted(chosen)]
