"""Text in both of its forms, word by word: what the model reads, and what was written."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qtts.text.unspaced import IDEOGRAPHS

WORD = re.compile(rf"[^\w\s]*[{IDEOGRAPHS}][^\w\s]*|[^\s{IDEOGRAPHS}]+")
_SPACED_WORD = re.compile(rf"\s*(?:{WORD.pattern})")


class Token(NamedTuple):
    """A word. Each form starts with the space before it, if there is one.

    `$5` is two tokens, of which the second has no written form. A word that was replaced by nothing has no text.
    """

    text: str
    written: str


class Edit(NamedTuple):
    """What is said for written[start:end]."""

    start: int
    end: int
    spoken: str


def words(listed: str) -> frozenset[str]:
    """A set of words, from a list that is written as plain text."""
    return frozenset(listed.split())


def spoken_form(tokens: Iterable[Token]) -> str:
    return "".join(token.text for token in tokens).strip()


def written_form(tokens: Iterable[Token]) -> str:
    return "".join(token.written for token in tokens).strip()


def word_starts(text: str) -> list[int]:
    """Where each word starts, with the space before it."""
    return [found.start() for found in _SPACED_WORD.finditer(text.rstrip())]


def _spaced_words(text: str) -> list[str]:
    return _SPACED_WORD.findall(text.rstrip())


def tokenize(written: str, edits: Sequence[Edit] = ()) -> list[Token]:
    """Cut a text into words, and apply the edits, which are in order and do not overlap."""
    if not edits:
        return [Token(word, word) for word in _spaced_words(written)]
    spoken = ""
    origins: list[int | None] = []  # of each spoken character, in the written text
    cursor = 0
    for start, end, said in [*edits, Edit(len(written), len(written), "")]:
        spoken += written[cursor:start] + said
        origins += range(cursor, start)
        if said:
            origins += [start] + [None] * (len(said) - 1)
        cursor = end
    with_space = {found.end() - len(found[0].lstrip()): found.start() for found in _SPACED_WORD.finditer(written)}
    texts, starts, cursor = [], [], 0
    for word in _spaced_words(spoken):
        bare, cursor = word.lstrip(), cursor + len(word)
        texts.append(word[-len(bare) - 1 :])  # edits may have left two spaces in a row
        origin = origins[cursor - len(bare)]
        starts.append(None if origin is None else with_space.get(origin))
    if not texts:
        return [Token("", written)]
    bounds = [0, *(start for start in starts[1:] if start is not None), len(written)]
    forms = (written[start:end] for start, end in itertools.pairwise(bounds))
    return [Token(text, "" if at and starts[at] is None else next(forms)) for at, text in enumerate(texts)]
