"""Drawing a token from logits. The random number comes from the caller, so the kernel has no state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.kernels.jit import kernel
from qtts.kernels.memory import ROWS, Floats, address_of, record_reader, row, view
from qtts.kernels.program import Operation, Program

FRESH, SEEN, BANNED = 0, 1, 2  # a token's mark: a SEEN token is penalised, a BANNED one never drawn
NOT_FINITE = -1  # the result when a logit is NaN or infinite
DRAW = -1  # in `given`: this row's token is the model's to choose
_SAMPLE = np.dtype([(name, ROWS) for name in ("target", "logits", "rules", "draws", "marks", "given")])
_sample_at = record_reader(_SAMPLE)


def sample(
    program: Program,
    logits: Floats,
    rules: Floats,
    draws: Floats,
    marks: NDArray[np.uint8] | None = None,
    *,
    given: NDArray[np.int32] | None = None,
    out: NDArray[np.int32] | None = None,
) -> NDArray[np.int32]:
    """A column of tokens, one drawn for each row.

    A row of `rules` is temperature (0 is greedy), top-k (0 for all; ties are kept), top-p and the
    repetition penalty. `draws` is a column of uniform numbers in [0, 1). Where the column `given`
    holds a token and not DRAW, that is the result instead, as in teacher forcing.
    """
    target = program.result(len(logits), 1, np.int32) if out is None else out
    rows = len(target)
    arguments = (
        program.rows(target, (rows, 1), np.int32),
        program.rows(logits, (rows, logits.shape[1])),
        program.rows(rules, (rows, 4)),
        program.rows(draws, (rows, 1)),
        program.optional(marks, logits.shape, np.uint8),
        program.optional(given, (rows, 1), np.int32),
    )
    program.add(Operation.SAMPLE, _SAMPLE, arguments, target, grain=1)
    return target


@kernel
def _sift_down(scores: Floats, tokens: NDArray[Any], parent: int, count: int) -> None:
    score, token = scores[parent], tokens[parent]
    while 2 * parent + 1 < count:
        child = 2 * parent + 1
        if child + 1 < count and scores[child + 1] > scores[child]:
            child += 1
        if scores[child] <= score:
            break
        scores[parent], tokens[parent] = scores[child], tokens[child]
        parent = child
    scores[parent], tokens[parent] = score, token


@kernel
def _move_best_to_end(scores: Floats, tokens: NDArray[Any], count: int, wanted: int) -> int:
    """Heapsort, stopped after the `wanted` best and their ties. Returns where they start, in rising order."""
    for parent in range(count // 2 - 1, -1, -1):
        _sift_down(scores, tokens, parent, count)
    start = count
    while start > 0 and (count - start < wanted or scores[0] == scores[start]):
        start -= 1
        scores[0], scores[start] = scores[start], scores[0]
        tokens[0], tokens[start] = tokens[start], tokens[0]
        _sift_down(scores, tokens, np.int64(0), start)
    return start


@kernel
def _draw(logits: Floats, marks: NDArray[Any], rules: Floats, draw: float, scratch: int) -> int:
    size, temperature, top_p, penalty = len(logits), rules[0], rules[2], rules[3]
    scores, tokens = view(scratch, size, np.float32), view(scratch + 4 * size, size, np.int32)
    count = best = np.int64(0)
    for token in range(size):
        score, mark = logits[token], marks[token] if len(marks) else FRESH
        if not np.isfinite(score):
            return NOT_FINITE
        if mark == SEEN:
            score = score / penalty if score > 0 else score * penalty
        if mark != BANNED:
            scores[count], tokens[count] = score, token
            if score > scores[best]:
                best = count
            count += 1
    if count == 0:
        return NOT_FINITE
    if not temperature > 0:
        return int(tokens[best])

    peak, start = scores[best], np.int64(0)
    wanted = int(rules[1]) if 1 <= rules[1] < count else count
    if wanted < count:
        # The least of k groups' maxima cannot exceed the k-th best, and few scores lie above it.
        floor = peak
        for group in range(wanted):
            highest = scores[group]
            for index in range(group + wanted, count, wanted):
                highest = max(highest, scores[index])
            floor = min(floor, highest)
        kept = np.int64(0)
        for index in range(count):
            scores[kept], tokens[kept] = scores[index], tokens[index]
            kept += scores[index] >= floor
        count = kept
        start = _move_best_to_end(scores, tokens, count, wanted)
    elif top_p < 1:
        start = _move_best_to_end(scores, tokens, count, wanted)

    mass = 0.0
    for index in range(start, count):
        scores[index] = np.exp((scores[index] - peak) / temperature)
        mass += scores[index]
    spare = (1.0 - top_p) * mass
    while top_p < 1 and start < count - 1 and scores[start] <= spare:
        spare -= scores[start]
        mass -= scores[start]
        start += 1
    remaining, chosen = draw * mass, start
    for index in range(count - 1, start - 1, -1):
        if scores[index] > 0:  # rounding may leave some of the draw over, which must not go to an impossible token
            remaining, chosen = remaining - scores[index], np.int64(index)
            if remaining < 0:
                break
    return int(tokens[chosen])


@kernel
def run_sample(arguments: int, index: int, scratch: int) -> None:
    op = _sample_at(arguments)
    marks = view(address_of(op.marks, index), op.marks.width, np.uint8)
    token = _draw(row(op.logits, index), marks, row(op.rules, index), row(op.draws, index)[0], scratch)
    given = view(address_of(op.given, index), op.given.width, np.int32)
    if len(given) and given[0] != DRAW and token != NOT_FINITE:
        token = given[0]
    view(address_of(op.target, index), 1, np.int32)[0] = token
