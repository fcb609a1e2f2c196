"""Word times: the model's own, or else estimates, in which the words share a segment's time by their length."""

import dataclasses
import itertools
import re
from collections.abc import Sequence

from qtts.speech import Word
from qtts.text.tokens import IDEOGRAPHS, WORD, Token, written_form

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

    def of(self, index: int, words: Sequence[tuple[str, int]]) -> str:
        """What was written for one of these words."""
        if not self._tokens:
            return words[index][0]
        for word, _ in words[len(self._starts) : index + 2]:
            if word:
                self._add(word)
        if index + 1 < len(self._starts):
            return written_form(self._tokens[self._starts[index] : self._starts[index + 1]])
        # The segment may have been cut short, so the last word takes no later word with it.
        unsaid = itertools.takewhile(lambda token: not re.search(r"\w", token.text), self._tokens[self._at + 1 :])
        return written_form([*self._tokens[self._starts[index] : self._at + 1], *unsaid])


class WordEstimator:
    """Gives out words as audio passes. Until the segment's end is known it goes by a usual pace."""

    def __init__(self, text: str, start: float, speed: float, tokens: Sequence[Token] = ()) -> None:
        self._words, self._forms = [(word, _weight(word)) for word in WORD.findall(text)], _WrittenForms(tokens)
        self._weight = sum(weight for _, weight in self._words)
        self._at, self._pace = start, _SECONDS_PER_WEIGHT / speed
        self._given: list[Word] = []

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        """The words that start before `now`, or with `last` all that remain."""
        already = len(self._given)
        if end is not None:
            self._at = min(self._at, end)
            self._pace = (end - self._at) / max(1, self._weight)
        while (index := len(self._given)) < len(self._words) and (last or self._at < now):
            (word, weight), written = self._words[index], self._forms.of(index, self._words)
            stop = self._at + weight * self._pace
            self._given.append(Word(word, self._at, stop if end is None else min(stop, end), True, written))
            self._at, self._weight = self._given[-1].end, self._weight - weight
        return self._given[already:]

    def within(self, end: float) -> list[Word]:
        """All the words that were given out, none running past the end."""
        return [dataclasses.replace(word, start=min(word.start, end), end=min(word.end, end)) for word in self._given]


class ModelWords:
    """Like `WordEstimator`, for a list of words and their first frames, which grows ahead of the audio."""

    def __init__(
        self, timed: list[tuple[str, int]], start: float, frame_seconds: float, tokens: Sequence[Token] = ()
    ) -> None:
        self._timed, self._start, self._frame_seconds, self._given = timed, start, frame_seconds, 0
        self._forms = _WrittenForms(tokens)

    def _words(self, first: int, before: float, end: float | None) -> list[Word]:
        """Each lasts until the next begins, and is given only once that, or the segment's end, is known."""
        timed = [(text, self._start + frame * self._frame_seconds) for text, frame in self._timed[first:]]
        spans = itertools.pairwise(timed if end is None else [*timed, ("", end)])
        return [
            Word(text, start, min(stop, end or stop), False, self._forms.of(index, self._timed))
            for index, ((text, start), (_, stop)) in enumerate(spans, first)
            if text and start < before - 1e-9
        ]

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        words = self._words(self._given, now, end)
        self._given += len(words)
        return words

    def within(self, end: float) -> list[Word]:
        return self._words(0, end, end)
