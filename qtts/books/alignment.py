"""How far one text has got in another that says nearly the same: an edit distance to the best of its prefixes.

Words are aligned first, which is quick and keeps count of repeated sentences. The last few are aligned by character,
which forgives words that were joined or split.
"""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Costs = NDArray[np.float64]
Flags = NDArray[np.bool_]
_BEHIND, _AHEAD = 1000, 4000  # words that are considered on each side of the best place so far
_LAST_WORDS, _OPENING_WORDS = 30, 2
_CHARACTERS_PER_WORD = 4
# A word that was heard but is not in the text costs 1. These are the other costs.
_SKIP = 2.0  # a word of the text that was not heard: to assume that wrongly would lose it
_LOOSE_SKIP, _LOOSE_SWAP = 0.05, 0.95  # a loose word, such as part of a number, may have been said another way
_LIGHT_SKIP = 0.2  # punctuation, or a word of a line that is always left out
_GAP = 0.3  # each run of words with no counterpart, so that a few which match by chance gain nothing
_PASSAGE, _PASSAGE_WORD = 6.0, 0.005  # to skip a whole passage, and for each of its words
_LINE, _LINE_WORD = 1.0, 0.1  # likewise for whole lines, between two lines that were heard


def _skip(costs: Costs, sums: Costs) -> Costs:
    """The cost of each place, if it may be reached from any before it for the difference of their `sums`."""
    return np.minimum.accumulate(costs - sums) + sums


class _Columns:
    """The text's side of the table.

    A row holds two costs for each prefix: if the last symbol heard had its counterpart in the text, and if it had none.
    """

    def __init__(self, symbols: Sequence[str], loose: Flags, skips: Costs, breaks: Flags, per_word: int) -> None:
        self._numbers: dict[str, int] = {}
        self._symbols = np.array([self._numbers.setdefault(each, len(self._numbers)) for each in symbols], np.int32)
        self._swaps = np.where(loose, _LOOSE_SWAP, np.inf)
        self._skips = np.concatenate([[0], np.cumsum(skips)])
        self._passages = np.arange(len(symbols) + 1, dtype=np.float64) * _PASSAGE_WORD
        self._lines = np.arange(len(symbols) + 1, dtype=np.float64) * _LINE_WORD
        self._line_starts = np.where(breaks, _LINE * per_word / 2, np.inf)
        self._gap, self._passage = _GAP * per_word, _PASSAGE * per_word

    def step(self, row: Costs, first: int, symbol: str, opening: Sequence[str]) -> Costs:
        """The row after one more symbol is heard. Both start at the prefix of length `first`.

        If the symbol starts a line, `opening` is that line's first few.
        """
        places, between = slice(first, first + row.shape[1]), slice(first, first + row.shape[1] - 1)
        paired, unpaired = row
        here = np.minimum(paired, unpaired)
        in_gap = np.minimum(paired + self._gap, unpaired)
        near = _skip(in_gap, self._skips[places])
        reached = np.minimum(np.minimum(here, near), _skip(here, self._passages[places]) + self._passage)
        if opening:
            past_lines = _skip(paired + self._line_starts[places], self._lines[places]) + self._line_starts[places]
            for ahead, each in enumerate(opening):  # it must land on a line that opens alike
                differs = self._symbols[first + ahead : places.stop + ahead] != self._numbers.get(each, -1)
                past_lines[: len(differs)][differs] = np.inf
            reached = np.minimum(reached, past_lines)
        swaps = np.where(self._symbols[between] == self._numbers.get(symbol, -1), 0, self._swaps[between])
        return np.array([np.concatenate([[np.inf], reached[:-1] + swaps]), in_gap + 1])


def _best(row: Costs) -> int:
    """The earliest of those that are equal but for rounding: a word said twice is better than one lost."""
    costs = row.min(axis=0)
    return int(np.argmax(costs < costs.min() + 1e-6))


def _left_out(heard: Sequence[str], words: Sequence[str]) -> Flags:
    """The words of lines that come again and again but were never heard, so that passing each costs little."""
    known, runs = set(itertools.pairwise(heard)), list(zip(words, words[1:], words[2:], strict=False))
    counts, found = Counter(runs), np.zeros(len(words), np.bool_)
    for at, run in enumerate(runs, 1):
        found[at] = counts[run] > 1 and run[:2] not in known and run[1:] not in known
    return found


def characters_heard(said: list[list[str]], words: Sequence[str], is_loose: Sequence[bool], lines: list[int]) -> int:
    """How many characters of the words, counted with nothing between them, the lines that were said stand for.

    `lines` has the index of each word that starts a line.
    """
    heard = [(word, [] if at else line[:_OPENING_WORDS]) for line in said for at, word in enumerate(line)]
    loose, breaks = np.array(is_loose, np.bool_), np.isin(np.arange(len(words) + 1), lines)
    skips = np.where(loose, _LOOSE_SKIP, [_SKIP if word[0].isalnum() else _LIGHT_SKIP for word in words])
    left_out = _left_out([word for word, _ in heard], words)
    columns = _Columns(words, loose, np.where(left_out, np.minimum(skips, _LIGHT_SKIP), skips), breaks, 1)
    first, row = 0, np.full((2, min(len(words), _AHEAD) + 1), np.inf)
    row[0, 0] = 0
    for word, opening in heard[:-_LAST_WORDS]:
        row = columns.step(row, first, word, opening)
        best = first + _best(row)
        start, end = max(first, best - _BEHIND), min(len(words), best + _AHEAD) + 1
        kept = row[:, start - first : end - first]
        first, row = start, np.concatenate([kept, np.full((2, end - start - kept.shape[1]), np.inf)], axis=1)
    near = slice(first, first + row.shape[1] - 1)
    lengths = [len(word) for word in words[near]]
    loose, skips = np.repeat(loose[near], lengths), np.repeat(skips[near], lengths)
    finer, finer_breaks = np.full((2, sum(lengths) + 1), np.inf), np.zeros(sum(lengths) + 1, np.bool_)
    starts = [0, *itertools.accumulate(lengths)]
    finer[:, starts], finer_breaks[starts] = row * _CHARACTERS_PER_WORD, breaks[first : first + len(starts)]
    columns = _Columns("".join(words[near]), loose, skips, finer_breaks, _CHARACTERS_PER_WORD)
    for word, opening in heard[-_LAST_WORDS:]:
        for at, character in enumerate(word):
            finer = columns.step(finer, 0, character, "" if at else "".join(opening))
    return sum(map(len, words[:first])) + _best(finer)
