"""Looking ahead in text that is still arriving.

Code that sees text only through a `Lookahead` cannot tell how it was cut into pieces, and waits only for the
characters that it asks for.
"""

import sys
from collections.abc import Iterator

import regex

END = ""
LONGEST_WAIT = 2000  # characters, for the end of a link, a tag, a comment or a formula


class Lookahead:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._text, self._at = pieces, "", 0
        self.last = " "  # the character passed most recently

    def _read_more(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    @property
    def waiting(self) -> int:
        """How many characters have arrived and have not been passed."""
        return len(self._text) - self._at

    def peek(self, offset: int = 0) -> str:
        """The character this far ahead, or END."""
        while self._at + offset >= len(self._text):
            if not self._read_more():
                return END
        return self._text[self._at + offset]

    def take(self) -> str:
        self.last = self.peek()
        self._at += len(self.last)
        return self.last

    def take_many(self, count: int) -> str:
        """Pass over characters that have been looked at."""
        taken = self._text[self._at : self._at + count]
        self._at, self.last = self._at + len(taken), taken[-1:] or self.last
        return taken

    def take_run(self, pattern: regex.Pattern[str], longest: int = 500) -> str:
        """Pass over what matches here of the text that has arrived, without waiting for more."""
        found = pattern.match(self._text, self._at, self._at + longest)
        return self.take_many(len(found[0])) if found else ""

    def match(self, pattern: regex.Pattern[str], longest: int = 300) -> regex.Match[str] | None:
        """A match that starts here. No text that the pattern matches may be the start of another."""
        while True:
            found = pattern.match(self._text, self._at, min(len(self._text), self._at + longest), partial=True)
            if found and not found.partial:
                return found
            if not found or len(self._text) - self._at >= longest or not self._read_more():
                return None

    def skip(self, pattern: regex.Pattern[str], longest: int = 300) -> regex.Match[str] | None:
        """Pass over a match that starts here."""
        if found := self.match(pattern, longest):
            self.take_many(len(found[0]))
        return found

    def distance_past(self, mark: str, longest: int = sys.maxsize) -> int | None:
        """How far ahead this mark, in either case, next ends. The cost is linear however far that is."""
        pattern = regex.compile(f"(?i){regex.escape(mark)}")
        if found := pattern.search(self._text, self._at, min(len(self._text), self._at + longest)):
            return found.end() - self._at
        length, tail = len(self._text) - self._at, self._text[max(self._at, len(self._text) - len(mark)) :]
        read, distance = [], None
        while distance is None and length < longest and (piece := next(self._pieces, None)) is not None:
            read.append(piece)
            if found := pattern.search(tail + piece):
                distance = length - len(tail) + found.end()
            length, tail = length + len(piece), (tail + piece)[-len(mark) :]
        if read:
            self._text, self._at = self._text[self._at :] + "".join(read), 0
        return distance if distance is not None and distance <= longest else None
