"""What text becomes before a model sees it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qtts.text.tokens import Token, spoken_form

QUOTED = '"'  # stands for the voice of quoted speech; no voice has this name


class Verbatim(str):
    """A piece in which no markup is looked for. A newline is a wrap, and the planner's own marks are obeyed."""


@dataclass(frozen=True)
class Spoken:
    text: str
    is_open: bool = field(default=False, repr=False)  # its words follow as `More`
    tokens: tuple[Token, ...] = field(default=(), repr=False, compare=False)  # none if the text is raw
    voice: str | None = field(default=None, repr=False)  # a name from the text, or QUOTED; None for the call's own

    @classmethod
    def of(cls, tokens: list[Token], voice: str | None = None) -> "Spoken":
        return cls(spoken_form(tokens), tokens=tuple(tokens), voice=voice)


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
    written: str = ""  # of a word, as in `Token`


Item = Spoken | Pause | More


class Script:
    """A segment that is still being written. One thread adds to it while another reads."""

    def __init__(self) -> None:
        self.events: list[str | Turn | Pause] = []
        self.tokens: list[Token] = []
        self.closed = False
        self.furthest = 0  # events that have been read

    def add(self, more: More) -> None:
        if more.event is None:
            self.closed = True
        elif more.event:
            self.events.append(more.event)
        if isinstance(more.event, str):
            self.tokens.append(Token(more.event and f" {more.event}", more.written))

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return " ".join(event for event in self.events if isinstance(event, str))


def whole_segments(items: Iterable[Item]) -> Iterator[Spoken | Pause]:
    script, voice = Script(), None
    for item in items:
        if isinstance(item, More):
            script.add(item)
            if script.closed:
                yield Spoken.of(script.tokens, voice)
                script = Script()
        elif isinstance(item, Pause) or not item.is_open:
            yield item
        else:
            voice = item.voice


@dataclass(frozen=True)
class TextRules:
    """What a family reads well."""

    segment_chars: int = 300
    spell_numbers: bool = False
    word_by_word: bool = False
    spells_capitals: bool = False  # it says the letters of IT and US, even in a sentence of capitals
