"""The `replace` option: finding a user's words in a text.

The entries are a sorted list that is searched by halving. One pattern for them all would take seconds to compile.
"""

import bisect
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import regex

from qtts.errors import OptionError
from qtts.text.tokens import Edit
from qtts.text.unspaced import UNSPACED

_LETTER = rf"[[\w\p{{M}}]--[{UNSPACED}]]"  # of a script that has spaces between words
_NUMBER_ENDING = r"(?:(?<=1)(?:st|er|re)|(?<=2)nd|(?<=3)rd|th|e|ème|ste|de|(?<=\d{3}0)s)\b"  # 1st, 2e, 1990s
# An entry matches a run of whole parts. It may follow the number in `15km`, but may not end with it.
_PART = regex.compile(rf"(?V1)(?P<number>\d++(?=\p{{L}})(?={_LETTER})(?!{_NUMBER_ENDING}))|{_LETTER}+|\X")
_TWO_LETTERS = regex.compile(rf"(?V1){_LETTER}{{2}}")
_APOSTROPHES = "'’‘ʼ"


def _plain(text: str) -> str:
    """Give one spelling to all that looks the same."""
    if text.isascii():
        return text
    for apostrophe in _APOSTROPHES[1:]:
        text = text.replace(apostrophe, "'")
    return " " if text.isspace() else unicodedata.normalize("NFC", text)


def set_apart(text: str, edit: Edit) -> Edit:
    """Add a space at each end of an edit that would run into a word or a number, as in `R&D` and `15km`."""
    start, end, spoken = edit
    if text[start] not in _APOSTROPHES and _TWO_LETTERS.match(text[start - 1 : start] + spoken[:1]):
        spoken = " " + spoken
    if text[end - 1] not in _APOSTROPHES and _TWO_LETTERS.match(spoken[-1:] + text[end : end + 1]):
        spoken += " "
    return Edit(start, end, spoken)


class Replacer:
    def __init__(self, replacements: Any) -> None:
        pairs: Any = replacements.items() if isinstance(replacements, Mapping) else [(None, None)]
        if not all(isinstance(old, str) and old.strip() and isinstance(new, str) for old, new in pairs):
            raise OptionError("replace must map words to what is said for them, such as {'nginx': 'engine x'}.")
        self._spoken: dict[str, str] = {_plain(" ".join(old.split())): new for old, new in pairs}
        self._entries = sorted(self._spoken)

    def _begins_entry(self, text: str) -> bool:
        at = bisect.bisect_left(self._entries, text)
        return at < len(self._entries) and self._entries[at].startswith(text)

    def _candidates(self, parts: list[regex.Match[str]], first: int) -> Iterator[tuple[int, str, bool]]:
        """Each run of parts from here that begins an entry: its last part, its text, and if the case is exact."""
        opening = _plain(parts[first][0])
        # A word given in lower case also matches at the start of a sentence; `US` does not match `us`.
        for text in dict.fromkeys([opening, opening[0].lower() + opening[1:]]):
            last, is_exact = first, text == opening
            while self._begins_entry(text) and (is_exact or text.islower()):
                yield last, text, is_exact
                if (last := last + 1) == len(parts):
                    break
                text += _plain(parts[last][0])

    def find(self, text: str, start: int = 0) -> list[Edit]:
        """Find the replacements, in order. Of the entries that start at one place, the longest wins."""
        parts = list(_PART.finditer(text, start)) if self._entries else []
        edits, first = [], 0
        while first < len(parts):
            matches = [
                (last, is_exact, entry)
                for last, entry, is_exact in self._candidates(parts, first)
                if entry in self._spoken and not parts[last]["number"]
            ]
            if matches:
                last, _, entry = max(matches)
                edits.append(Edit(parts[first].start(), parts[last].end(), " ".join(self._spoken[entry].split())))
                first = last
            first += 1
        return edits

    def unfinished(self, text: str, separator: str) -> int | None:
        """Where the first entry starts that may go on past the end of this text, and the separator after it."""
        parts = list(_PART.finditer(text)) if self._entries else []
        for first, part in enumerate(parts):
            runs = (run for last, run, _ in self._candidates(parts, first) if last == len(parts) - 1)
            if any(self._begins_entry(run + separator) for run in runs):
                return part.start()
        return None
