"""Grouped-query attention: rotate and cache a row's keys and values, then attend over its cache."""

import numpy as np

from qtts.kernels.jit import inlined, kernel
from qtts.kernels.kv_cache import SLOT, Positions
from qtts.kernels.memory import (
    BLOCK,
    ROWS,
    SCRATCH_VALUES,
    Floats,
    Record,
    address_of,
    copy,
    padded,
    record_reader,
    row,
    stage,
    view,
)
from qtts.kernels.program import Operation, Program, require
from qtts.kernels.rowwise import NORM, Norm, apply_norm, norm_operand
from qtts.kernels.spans import mix_values, score_keys
from qtts.kernels.tables import row_bytes, write_row
from qtts.kernels.vectors import LANES, exp, load, splat, store, total

_CACHE = np.dtype(
    [(name, "i8") for name in ("slots", "layer", "group", "kv_heads", "head_dim", "width", "format", "row_bytes")]
)
_STORE_KV = np.dtype(
    [("query_norm", NORM), ("key_norm", NORM), ("cache", _CACHE), ("source", ROWS), ("rotation", ROWS)]
    + [(name, "i8") for name in ("normed", "adjacent")]
)
_ATTEND = np.dtype([("cache", _CACHE), ("target", ROWS), ("queries", ROWS), ("window", "i8"), ("store_kv", "i8")])
_store_kv_at, _attend_at, _slot_at = record_reader(_STORE_KV), record_reader(_ATTEND), record_reader(SLOT)
_SLOT_BYTES, _NORM_BYTES = SLOT.itemsize, NORM.itemsize
_QUERY_BLOCK = 4  # rows that take each span in turn, while it is in the nearest cache
_SPAN = 32  # positions between updates of the running softmax


def _cache_operand(program: Program, positions: Positions, layer: int, rows: int, group: int) -> tuple[int, ...]:
    shape = positions.shape
    require(0 <= layer < shape.layers and rows == len(positions.slots), "the positions do not fit this pass")
    width = padded(shape.head_dim)
    require(_QUERY_BLOCK * (group + 1) * (2 * width + 2 * _SPAN) <= SCRATCH_VALUES, "the attention heads are too large")
    sizes = group, shape.kv_heads, shape.head_dim, width, shape.kv_format, row_bytes(shape.kv_format, width)
    program.keep(positions)
    return program.address(positions.slots), layer, *sizes


def _store_kv_arguments(
    program: Program, source: Floats, positions: Positions, layer: int, norms: tuple[Norm, Norm] | None, queries: bool
) -> tuple[object, ...]:
    shape, rows = positions.shape, len(source)
    heads = shape.heads if queries else 0
    require(source.flags.writeable, "the target is read-only")
    return (
        *(norm_operand(program, norm, shape.head_dim) for norm in norms or [Norm(None, 0)] * 2),
        _cache_operand(program, positions, layer, rows, heads // shape.kv_heads),
        program.rows(source, (rows, (heads + 2 * shape.kv_heads) * shape.head_dim)),
        program.rows(positions.rotation, (rows, shape.head_dim)) if shape.rope_base else (0, 0, 0),
        norms is not None,
        shape.rope_adjacent,
    )


def store_kv(
    program: Program,
    source: Floats,
    positions: Positions,
    layer: int,
    norms: tuple[Norm, Norm] | None = None,
    *,
    queries: bool = True,
) -> None:
    """Norm and rotate rows of [queries, keys, values]. Queries change in place; the rest goes into the cache."""
    arguments = _store_kv_arguments(program, source, positions, layer, norms, queries)
    program.add(Operation.STORE_KV, _STORE_KV, arguments, source, tasks_per_row=positions.shape.kv_heads, grain=4)


def _add_attend(
    program: Program, queries: Floats, positions: Positions, layer: int, out: Floats | None, store_first: int
) -> Floats:
    shape, target = positions.shape, program.result(*queries.shape) if out is None else out
    size = len(target), shape.heads * shape.head_dim
    cache = _cache_operand(program, positions, layer, len(target), shape.heads // shape.kv_heads)
    arguments = cache, program.rows(target, size), program.rows(queries, size), shape.window, store_first
    program.add(Operation.ATTEND, _ATTEND, arguments, target, tasks_per_row=shape.kv_heads, grain=1)
    return target


def attend(program: Program, queries: Floats, positions: Positions, layer: int, *, out: Floats | None = None) -> Floats:
    """softmax(q k / sqrt(head size)) v over each row's cache, up to and including its own position."""
    return _add_attend(program, queries, positions, layer, out, store_first=0)


def self_attention(
    program: Program, qkv: Floats, positions: Positions, layer: int, norms: tuple[Norm, Norm] | None = None
) -> Floats:
    """`store_kv` and then `attend`, as one step."""
    record = np.array([_store_kv_arguments(program, qkv, positions, layer, norms, queries=True)], _STORE_KV)
    queries = qkv[:, : positions.shape.heads * positions.shape.head_dim]
    return _add_attend(program, queries, positions, layer, None, store_first=program.address(record))


@inlined
def _keys_and_values(cache: Record, slot: Record, kv_head: int) -> tuple[int, int]:
    size = slot.capacity * cache.row_bytes
    keys = slot.cache + (cache.layer * cache.kv_heads + kv_head) * 2 * size
    return keys, keys + size


@kernel
def _rotate(head: int, rotation: Floats, adjacent: int) -> None:
    half = len(rotation) // 2
    cosines, sines = rotation[:half], rotation[half:]
    if adjacent:
        pairs = view(head, 2 * half, np.float32)
        for index in range(half):
            x, y = pairs[2 * index], pairs[2 * index + 1]
            pairs[2 * index] = x * cosines[index] - y * sines[index]
            pairs[2 * index + 1] = y * cosines[index] + x * sines[index]
        return
    low, high = view(head, half, np.float32), view(head + 4 * half, half, np.float32)
    for index in range(half):
        x, y = low[index], high[index]
        low[index] = x * cosines[index] - y * sines[index]
        high[index] = y * cosines[index] + x * sines[index]


@kernel
def run_store_kv(arguments: int, task: int, scratch: int) -> None:
    op = _store_kv_at(arguments)
    cache = op.cache
    index, kv_head = task // cache.kv_heads, task % cache.kv_heads
    slot = _slot_at(cache.slots + index * _SLOT_BYTES)
    if slot.cache == 0:
        return
    source, head_bytes, heads = address_of(op.source, index), 4 * cache.head_dim, cache.group * cache.kv_heads
    keys, values = _keys_and_values(cache, slot, kv_head)
    place = (slot.position & (slot.capacity - 1)) * cache.row_bytes
    for member in range(cache.group + 1):  # the queries of this group, then its key
        is_key = member == cache.group
        head = source + head_bytes * (heads + kv_head if is_key else kv_head * cache.group + member)
        if op.normed:
            staged = apply_norm(arguments + _NORM_BYTES * is_key, head, cache.head_dim, scratch)
        else:
            staged = stage(head, cache.head_dim, scratch)
        _rotate(scratch, row(op.rotation, index), op.adjacent)
        if is_key:
            write_row(cache.format, keys + place, staged)
        else:
            copy(head, scratch, cache.head_dim)
    value = source + head_bytes * (heads + cache.kv_heads + kv_head)
    write_row(cache.format, values + place, stage(value, cache.head_dim, scratch))


@kernel
def _fold_scores(scores: Floats, count: int, running: Floats, mixed: Floats) -> None:
    """Turn a span's scores into weights. `running` is the highest score and the sum of weights so far."""
    peak = running[0]
    for index in range(count):
        peak = max(peak, scores[index])
    sums, shrink = splat(0), exp(splat(running[0] - peak))
    for index in range(count, _SPAN):
        scores[index] = -np.inf
    for start in range(0, _SPAN, LANES):
        weights = exp(load(scores, start) - splat(peak))
        store(scores, start, weights)
        sums = sums + weights
    for start in range(0, len(mixed), LANES):
        store(mixed, start, load(mixed, start) * shrink)
    running[0], running[1] = peak, running[1] * (total(shrink) / np.float32(LANES)) + total(sums)


@inlined
def _head_bytes(cache: Record) -> int:
    """Scratch holds this much for each head of each row: its query, mixed values, scores and running sums."""
    return 8 * (cache.width + _SPAN)


@inlined
def _next_row(cache: Record, index: int, rows: int) -> int:
    following = _slot_at(cache.slots + index * _SLOT_BYTES).next_row
    return following if following < rows else -1


@kernel
def _start_row(op: Record, index: int, kv_head: int, state: int) -> None:
    cache = op.cache
    width, scale = cache.width, splat(1 / np.sqrt(cache.head_dim))
    for member in range(cache.group):
        at, head = state + member * _head_bytes(cache), kv_head * cache.group + member
        query = stage(address_of(op.queries, index) + 4 * cache.head_dim * head, cache.head_dim, at)
        for start in range(0, width, LANES):
            store(query, start, load(query, start) * scale)
            store(view(at + 4 * width, width, np.float32), start, splat(0))
        running = view(at + 8 * width + 4 * _SPAN, 2, np.float32)
        running[0], running[1] = -np.inf, 0


@kernel
def _attend_span(op: Record, index: int, kv_head: int, state: int, number: int) -> bool:
    """Fold a row's span of this number into its state. False if its positions end before that."""
    cache = op.cache
    slot = _slot_at(cache.slots + index * _SLOT_BYTES)
    end = slot.position + 1
    first = (max(0, end - op.window) if op.window else 0) + number * _SPAN
    if first >= end:
        return False
    width, size, mask, stride = cache.width, cache.row_bytes, slot.capacity - 1, _head_bytes(cache)
    keys, values = _keys_and_values(cache, slot, kv_head)
    mixed_at, scores_at, running_at = 4 * width, 8 * width, 8 * width + 4 * _SPAN
    count, place, blocks = min(_SPAN, end - first), (first & mask) * size, width // BLOCK
    next_keys = keys + place + _SPAN * size
    for member in range(0, cache.group, 2):
        at, heads = state + member * stride, min(2, cache.group - member)
        score_keys(cache.format, heads, (keys, first, count, mask, blocks, at, at + scores_at, stride, values + place))
        for own in range(at, at + heads * stride, stride):
            scores, running = view(own + scores_at, _SPAN, np.float32), view(own + running_at, 2, np.float32)
            _fold_scores(scores, count, running, view(own + mixed_at, width, np.float32))
        span = values, first, count, mask, blocks, at + mixed_at, at + scores_at, stride, next_keys
        mix_values(cache.format, heads, span)
    return True


@kernel
def _finish_row(op: Record, index: int, kv_head: int, state: int) -> None:
    cache = op.cache
    width = cache.width
    for member in range(cache.group):
        at, head = state + member * _head_bytes(cache), kv_head * cache.group + member
        mixed = view(at + 4 * width, width, np.float32)
        weight_sum = splat(view(at + 8 * width + 4 * _SPAN, 2, np.float32)[1])
        for start in range(0, width, LANES):
            store(mixed, start, load(mixed, start) / weight_sum)
        copy(address_of(op.target, index) + 4 * cache.head_dim * head, at + 4 * width, cache.head_dim)


@kernel
def run_attend(arguments: int, task: int, rows: int, scratch: int) -> None:
    """One KV head of one cache, for all the rows that share it. So a prompt's keys are stored before any is read."""
    op = _attend_at(arguments)
    cache = op.cache
    kv_head, first = task // rows, task % rows
    slot = _slot_at(cache.slots + first * _SLOT_BYTES)
    if slot.cache == 0 or not slot.is_first:
        return
    index = first
    while op.store_kv and index >= 0:
        run_store_kv(op.store_kv, index * cache.kv_heads + kv_head, scratch)
        index = _next_row(cache, index, rows)

    block, row_bytes = view(scratch, _QUERY_BLOCK, np.int64), cache.group * _head_bytes(cache)
    states, index = scratch + 64, first
    while index >= 0:
        count = np.int64(0)
        while index >= 0 and count < _QUERY_BLOCK:
            block[count] = index
            _start_row(op, index, kv_head, states + count * row_bytes)
            index, count = _next_row(cache, index, rows), count + 1
        number, unfinished = np.int64(0), True
        while unfinished:
            unfinished = False
            for member in range(count):
                unfinished |= _attend_span(op, block[member], kv_head, states + member * row_bytes, number)
            number += 1
        for member in range(count):
            _finish_row(op, block[member], kv_head, states + member * row_bytes)
