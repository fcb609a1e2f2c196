"""Feeding words to the model. It never chooses the text, only when the next word starts."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from qtts.text.plan import Pause, Script, Turn

NOTHING, NEW_WORD, PAD = -1, 0, 3
_SPEAKER_TOKENS = (1, 2)
_FIRST_PADS, _MOST_PADS = 2, 8
_LONGEST_BREAK = 600.0
_BREAK = re.compile(r'<break\s+time="(\d+(?:\.\d*)?)s"\s*/?>')
_UNTRAINED = str.maketrans({"’": "'", ":": " ", "(": None, ")": None})


def script_of(text: str, *, dialogue: bool) -> Script:
    """A text with no clean-up of ours: words, SSML breaks, and in a dialogue a turn for each paragraph."""
    script = Script()
    for number, turn in enumerate(re.split(r"\n\s*\n", text.strip()) if dialogue else [text]):
        script.events.append(Turn(number))
        for index, part in enumerate(_BREAK.split(turn)):
            script.events += [Pause(min(float(part), _LONGEST_BREAK))] if index % 2 else part.split()
    script.closed = True
    return script


@dataclass(frozen=True)
class _Word:
    text: str
    tokens: list[int]  # none for a break
    pads: int  # that must follow it


class WordMachine:
    def __init__(
        self, script: Script, encode: Callable[[str], list[int]], lookahead: int, frame_rate: float, marks_turns: bool
    ) -> None:
        self._script, self._encode, self._lookahead = script, encode, lookahead
        self._frame_rate, self._marks_turns = frame_rate, marks_turns
        self._read = self._speaker = 0
        self._announced: int | None = None
        self._pending: deque[_Word] = deque()
        self._main: deque[int] = deque()
        self._ahead: deque[int] = deque()
        self._forced = self._allowed = _FIRST_PADS
        self.words: list[tuple[str, int]] = []  # with the step at which each began
        self.end_step: int | None = None

    def _coming(self) -> list[_Word]:
        return [word for word in self._pending if word.tokens]

    def _read_on(self) -> bool:
        """Whether the next word and its lookahead are at hand, or never will be."""
        script, closed = self._script, self._script.closed
        while len(self._coming()) <= self._lookahead:
            if self._read == len(script.events):
                return closed
            event = script.events[self._read]
            self._read += 1
            script.furthest = max(script.furthest, self._read)
            if isinstance(event, Turn):
                self._speaker = event.number % len(_SPEAKER_TOKENS)
            elif isinstance(event, Pause):
                self._pending.append(_Word("", [], round(event.seconds * self._frame_rate)))
            else:
                self._pending += map(self._tokenised, event.translate(_UNTRAINED).split())
        return True

    def _tokenised(self, word: str) -> _Word:
        tokens = self._encode(word)
        if self._marks_turns and self._announced != self._speaker:
            tokens, self._announced = [_SPEAKER_TOKENS[self._speaker], *tokens], self._speaker
        return _Word(word, tokens, len(tokens))

    @property
    def starved(self) -> bool:
        """The next step might take a word that has not arrived. Waiting keeps the result free of the text's timing."""
        return not (self._main or self._forced or self._read_on())

    def step(self, number: int, asked: bool) -> tuple[int, int]:
        """The tokens of the main and the lookahead stream, given whether the model asked for a word."""
        starts = False
        if not (self._main or self._forced) and (asked or not self._allowed):
            starts = self._take(number)
        if not starts:
            self._forced, self._allowed = max(0, self._forced - 1), max(0, self._allowed - 1)
        main = self._main.popleft() if self._main else PAD
        if starts:
            return main, NEW_WORD
        return main, self._ahead.popleft() if self._ahead else NOTHING

    def _take(self, number: int) -> bool:
        """Take the next word or break, and say whether a word starts."""
        self._read_on()
        if not self._pending:
            if self.end_step is not None:
                return False
            self.end_step = number  # the end starts once, like a word
            return True
        word = self._pending.popleft()
        self._forced = word.pads
        if word.tokens:
            self.words.append((word.text, number))
            self._main += word.tokens
            self._ahead += next((each.tokens for each in self._coming()[self._lookahead - 1 :]), [])
            self._allowed = _MOST_PADS
        return bool(word.tokens)
