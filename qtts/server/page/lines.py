"""Putting the line breaks of a text back into its segments, which have none, so that a table shows a row to a line."""

import bisect
import itertools

from qtts.text.clean.marks import LINE, PARAGRAPH, without_marks
from qtts.text.clean.markup import Cleaner
from qtts.text.clean.typography import composed
from qtts.text.tokens import tokenize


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
        """Give each segment in turn, as often as it grows. What comes back starts with a space or a line break."""
        restored, at = "", self._passed
        for _, spaced in tokenize(f" {written}"):
            word = spaced.strip()
            if (found := self._text.find(word, at)) >= 0:
                if self._has_break(at, found):
                    spaced = f"\n{word}"
                at = found + len(word)
            restored += spaced
        if has_ended:
            self._passed = at
        return restored
