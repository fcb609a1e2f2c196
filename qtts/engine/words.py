"""Word times: the model's own, or else estimates, in which the words share a segment's time by their length."""

import dataclasses
import itertools
import math
import re
from collections.abc import Sequence

from qtts.speech import Word
from qtts.text.tokens import WORD, Token, written_form
from qtts.text.unspaced import IDEOGRAPHS

_SECONDS_PER_WEIGHT = 0.062  # about 16 characters a second


def _weight(word: str) -> int:
    syllables = len(re.findall(rf"[{IDEOGRAPHS}\uac00-\ud7af\d]", word))
    return len(word) + 2 * syllables + 1 + 2 * (not word[-1].isalnum())


def usual_seconds(text: str) -> float:
    return _SECONDS_PER_WEIGHT * sum(map(_weight, WORD.findall(text)))


class _WrittenForms:
    """Finds each spoken word among a segment's tokens. A model may split a token, or leave out its punctuation."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self._tokens = tokens
        self._starts: list[int] = []  # the first token that each word stands for
        self._at, self._rest = -1, ""  # the latest word's token, and what that word left of it

    def _add(self, word: str) -> None:
        start = self._at + 1
        for at in range(self._at, len(self._tokens)):
            rest = iter(self._rest if at == self._at else self._tokens[at].text.replace("’", "'"))
            if all(character in rest for character in word.replace("’", "'")):
                start, self._at, self._rest = max(start, at), at, "".join(rest)
                break
        self._starts.append(start if self._starts else 0)

    def of(self, index: int, words: Sequence[str]) -> str:
        """What was written for one of these words."""
        if not self._tokens:
            return words[index]
        for word in words[len(self._starts) : index + 2]:
            self._add(word)
        if index + 1 < len(self._starts):
            return written_form(self._tokens[self._starts[index] : self._starts[index + 1]])
        # The segment may have been cut short, so the last word takes no later word with it.
        unsaid = itertools.takewhile(lambda token: not re.search(r"\w", token.text), self._tokens[self._at + 1 :])
        return written_form([*self._tokens[self._starts[index] : self._at + 1], *unsaid])


class WordEstimator:
    """Gives out words as audio passes. Until the segment's end is known it goes by a usual pace."""

    def __init__(self, text: str, start: float, speed: float, tokens: Sequence[Token] = ()) -> None:
        self._words, self._forms = WORD.findall(text), _WrittenForms(tokens)
        self._weight = sum(map(_weight, self._words))
        self._at, self._pace = start, _SECONDS_PER_WEIGHT / speed
        self._given: list[Word] = []

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        """The words that start before `now`, or with `last` all that remain."""
        already = len(self._given)
        if end is not None:
            self._at = min(self._at, end)
            self._pace = (end - self._at) / max(1, self._weight)
        while (index := len(self._given)) < len(self._words) and (last or self._at < now):
            word, written = self._words[index], self._forms.of(index, self._words)
            weight = _weight(word)
            stop = self._at + weight * self._pace
            self._given.append(Word(word, self._at, stop if end is None else min(stop, end), True, written))
            self._at, self._weight = self._given[-1].end, self._weight - weight
        return self._given[already:]

    def within(self, end: float) -> list[Word]:
        """All the words that were given out, none running past the end."""
        return [dataclasses.replace(word, start=min(word.start, end), end=min(word.end, end)) for word in self._given]


class ModelWords:
    """Like `WordEstimator`, for a growing list of words and their first frames or samples, in which "" is a pause.

    That list grows ahead of the audio, unless all the words are `said` beforehand: then it may grow with the audio.
    """

    def __init__(
        self,
        timed: list[tuple[str, int]],
        start: float,
        unit_seconds: float,
        tokens: Sequence[Token] = (),
        said: Sequence[str] = (),
    ) -> None:
        self._timed, self._start, self._unit_seconds, self._said = timed, start, unit_seconds, said
        self._forms = _WrittenForms(tokens)
        self._known: list[str] = []  # the words of the entries that have been read
        self._spans: list[tuple[float, float | None]] = []  # and their times; the last may not have ended
        self._read = self._given = 0
        self._is_whole = False

    def _read_on(self) -> None:
        for text, at in self._timed[self._read :]:
            time = self._start + at * self._unit_seconds
            if self._spans and self._spans[-1][1] is None:
                self._spans[-1] = self._spans[-1][0], time
            if text:
                self._known.append(text)
                self._spans.append((time, None))
            self._read += 1

    def _words(self, first: int, before: float, end: float | None) -> list[Word]:
        """Each lasts until the next entry, and is given only once that, or the segment's end, is known."""
        self._read_on()
        texts, words = self._said or self._known, []
        for index in range(first, len(texts)):
            start, stop = self._spans[index] if index < len(self._spans) else (math.inf, None)
            stop = min((time for time in (stop, end) if time is not None), default=None)
            if stop is None or not (start < before - 1e-9 or self._is_whole):
                break
            # A word that was never heard keeps its place, so that subtitles lose no text.
            is_missed = start >= stop and any(map(str.isalnum, texts[index]))
            words.append(Word(texts[index], min(start, stop), stop, is_missed, self._forms.of(index, texts)))
        return words

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        self._is_whole = last and bool(self._said)
        words = self._words(self._given, now, end if last or not self._said else None)
        self._given += len(words)
        return words

    def within(self, end: float) -> list[Word]:
        return self._words(0, end, end)
