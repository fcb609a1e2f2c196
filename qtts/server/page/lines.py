"""Putting the line breaks of a text back into its segments, which have none, so that a table shows a row to a line."""

import bisect
import itertools

import regex

from qtts.text.clean.marks import LINE, PARAGRAPH, without_marks
from qtts.text.clean.markup import Cleaner
from qtts.text.clean.typography import composed
from qtts.text.tokens import tokenize
from qtts.text.unspaced import WIDE

_UNSPACED_JOIN = regex.compile(rf"(?<=[{WIDE}][”’]?)[“‘]?[{WIDE}]")


class Lines:
    """A segment's written form is the cleaned text but for its spaces, so words are found with those left out."""

    def __init__(self, text: str, skip_code: bool) -> None:
        cleaned = composed("".join(Cleaner(skip_code=skip_code).clean(iter([text]))))
        lines = cleaned.replace(LINE, "\n").replace(PARAGRAPH, "\n").split("\n")
        lines = ["".join(without_marks(line).split()) for line in lines]
        self._text, self._breaks = "".join(lines), list(itertools.accumulate(map(len, lines)))
        self._passed = 0  # characters of the segments that have ended

    def _has_break(self, first: int, last: int) -> bool:
        return bisect.bisect_left(self._breaks, first) < bisect.bisect_right(self._breaks, last)

    def restore(self, written: str, *, has_ended: bool) -> str:
        """Give each segment in turn, as often as it grows. It comes back after its space or line break, if any."""
        restored, at = "", self._passed
        for _, spaced in tokenize(f" {written}"):
            word = spaced.strip()
            if (found := self._text.find(word, at)) >= 0:
                if self._has_break(at, found):
                    spaced = f"\n{word}"
                elif not restored and _UNSPACED_JOIN.match(self._text, found):
                    spaced = word
                at = found + len(word)
            restored += spaced
        if has_ended:
            self._passed = at
        return restored
