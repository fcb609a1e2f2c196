"""Word times: the model's own, or else estimates, in which the words share a segment's time by their length."""

import itertools
import re

from qtts.speech import Word

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
_WORD = re.compile(rf"[^\w\s]*[{_IDEOGRAPHS}][^\w\s]*|[^\s{_IDEOGRAPHS}]+")
_SECONDS_PER_WEIGHT = 0.062  # about 16 characters a second


def _weight(word: str) -> int:
    syllables = len(re.findall(rf"[{_IDEOGRAPHS}\uac00-\ud7af\d]", word))
    return len(word) + 2 * syllables + 1 + 2 * (not word[-1].isalnum())


def usual_seconds(text: str) -> float:
    return _SECONDS_PER_WEIGHT * sum(map(_weight, _WORD.findall(text)))


class WordEstimator:
    """Gives out words as audio passes. Until the segment's end is known it goes by a usual pace."""

    def __init__(self, text: str, start: float, speed: float) -> None:
        self._waiting = [(word, _weight(word)) for word in reversed(_WORD.findall(text))]
        self._weight = sum(weight for _, weight in self._waiting)
        self._at, self._pace = start, _SECONDS_PER_WEIGHT / speed
        self._given: list[Word] = []

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        """The words that start before `now`, or with `last` all that remain."""
        already = len(self._given)
        if end is not None:
            self._at = min(self._at, end)
            self._pace = (end - self._at) / max(1, self._weight)
        while self._waiting and (last or self._at < now):
            word, weight = self._waiting.pop()
            stop = self._at + weight * self._pace
            self._given.append(Word(word, self._at, stop if end is None else min(stop, end), estimated=True))
            self._at, self._weight = self._given[-1].end, self._weight - weight
        return self._given[already:]

    def within(self, end: float) -> list[Word]:
        """All the words that were given out, none running past the end."""
        return [Word(word.text, min(word.start, end), min(word.end, end), word.estimated) for word in self._given]


class ModelWords:
    """Like `WordEstimator`, for a list of words and their first frames, which grows ahead of the audio."""

    def __init__(self, timed: list[tuple[str, int]], start: float, frame_seconds: float) -> None:
        self._timed, self._start, self._frame_seconds, self._given = timed, start, frame_seconds, 0

    def _words(self, first: int, before: float, end: float | None) -> list[Word]:
        """Each lasts until the next begins, and is given only once that, or the segment's end, is known."""
        timed = [(text, self._start + frame * self._frame_seconds) for text, frame in self._timed[first:]]
        spans = itertools.pairwise(timed if end is None else [*timed, ("", end)])
        begun = (Word(text, start, min(stop, end or stop), False) for (text, start), (_, stop) in spans if text)
        return [word for word in begun if word.start < before - 1e-9]

    def until(self, now: float, end: float | None, *, last: bool) -> list[Word]:
        words = self._words(self._given, now, end)
        self._given += len(words)
        return words

    def within(self, end: float) -> list[Word]:
        return self._words(0, end, end)
