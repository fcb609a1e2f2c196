"""What text becomes before a model sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Spoken:
    text: str
    is_open: bool = field(default=False, repr=False)  # its words follow as `More`


@dataclass(frozen=True)
class Pause:
    seconds: float


@dataclass(frozen=True)
class Turn:
    """In a dialogue, the words that follow are those of this turn's speaker."""

    number: int


@dataclass(frozen=True)
class More:
    event: str | Turn | None  # a word; None closes the segment


Item = Spoken | Pause | More


class Script:
    """A segment that is still being written. One thread adds to it while another reads."""

    def __init__(self) -> None:
        self.events: list[str | Turn | Pause] = []
        self.closed = False
        self.furthest = 0  # events that have been read

    def add(self, more: More) -> None:
        if more.event is None:
            self.closed = True
        else:
            self.events.append(more.event)

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return " ".join(event for event in self.events if isinstance(event, str))


def whole_segments(items: Iterable[Item]) -> Iterator[Spoken | Pause]:
    script = Script()
    for item in items:
        if isinstance(item, More):
            script.add(item)
            if script.closed:
                yield Spoken(script.text)
                script = Script()
        elif isinstance(item, Pause) or not item.is_open:
            yield item


@dataclass(frozen=True)
class TextRules:
    """What a family reads well."""

    segment_chars: int = 300
    spell_numbers: bool = False
    word_by_word: bool = False
