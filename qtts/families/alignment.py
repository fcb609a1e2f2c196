"""Finding a text's words in what a model was given for it: phonemes, or tidied letters."""

from collections.abc import Sequence

import numpy as np

_MOST_CELLS = 1 << 24  # of the table of edit distances
_MOST_EDITS = 0.5  # for each symbol; beyond that, the two do not say the same


def owners(given: Sequence[str], words: Sequence[Sequence[str]]) -> list[int] | None:
    """The index of the word that each symbol belongs to, by the fewest edits. None if that cannot be told."""
    expected = [symbol for word in words for symbol in word]
    indices = [index for index, word in enumerate(words) for _ in word]
    if list(given) == expected:
        return indices
    if not expected or len(given) * len(expected) > _MOST_CELLS:
        return None
    symbols, steps = np.array(expected), np.arange(len(expected) + 1, dtype=np.int32)
    edits = [steps]
    for symbol in given:
        row = edits[-1] + 1
        row[1:] = np.minimum(row[1:], edits[-1][:-1] + (symbols != symbol))
        edits.append(np.minimum.accumulate(row - steps) + steps)
    if edits[-1][-1] > _MOST_EDITS * max(len(given), len(expected)):
        return None
    found: list[int] = []
    at, column = len(given), len(expected)
    while at:
        here = edits[at][column]
        is_paired = column and here == edits[at - 1][column - 1] + (given[at - 1] != expected[column - 1])
        if is_paired or here == edits[at - 1][column] + 1:
            found.append(indices[max(column - 1, 0)])
            at, column = at - 1, column - bool(is_paired)
        else:
            column -= 1
    return found[::-1]
