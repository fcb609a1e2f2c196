"""Looking ahead in text that is still arriving.

Code that sees text only through a `Lookahead` cannot tell how it was cut into pieces, and waits only for the
characters that it asks for.
"""

from collections.abc import Iterator

import regex

END = ""


class Lookahead:
    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces, self._text, self._at = pieces, "", 0

    def _read_more(self) -> bool:
        piece = next(self._pieces, None)
        if piece is not None:
            self._text, self._at = self._text[self._at :] + piece, 0
        return piece is not None

    def peek(self, offset: int = 0) -> str:
        """The character this far ahead, or END."""
        while self._at + offset >= len(self._text):
            if not self._read_more():
                return END
        return self._text[self._at + offset]

    def take(self) -> str:
        character = self.peek()
        self._at += len(character)
        return character

    def skip(self, pattern: regex.Pattern[str], longest: int = 300) -> regex.Match[str] | None:
        """Pass over a match that starts here. No text that the pattern matches may be the start of another."""
        while True:
            found = pattern.match(self._text, self._at, min(len(self._text), self._at + longest), partial=True)
            if found and not found.partial:
                self._at = found.end()
                return found
            if not found or len(self._text) - self._at >= longest or not self._read_more():
                return None
