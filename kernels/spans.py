"""The inner loops of attention: a span of cached keys or values against one or two heads that share them.

Stored rows are widened in registers and never written out. Each loop prefetches what the other reads next.
"""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.core.types.containers import UniTuple
from numba.extending import intrinsic

from qtts.kernels import llvm
from qtts.kernels.cpu import PATH
from qtts.kernels.llvm import F32, I8, I16, I64, Builder, Value, Vector
from qtts.kernels.memory import BLOCK
from qtts.kernels.tables import ROW_FORMATS
from qtts.kernels.tiles import BLOCK_BYTES, Format

_LANES = PATH.lanes
_FLOATS = Vector(F32, _LANES)
_TOGETHER = 4  # keys whose sums share their horizontal additions


class _Span:
    """`count` rows of a ring of `mask + 1`, from `first`. A second head's arrays lie `stride` bytes further on."""

    def __init__(self, b: Builder, kind: Format, heads: int, arguments: Any) -> None:
        self.b, self.kind, self.heads = b, kind, range(heads)
        self.rows, self.first, self.count, self.mask, self.blocks, self.vectors, self.scores, *rest = arguments
        self.stride, self.ahead = rest

    def offset(self, address: Value, index: Value, size: int) -> Value:
        return self.b.add(address, self.b.mul(index, I64(size)))

    def row(self, step: Value) -> Value:
        b = self.b
        return self.offset(
            self.rows, b.mul(b.and_(b.add(self.first, step), self.mask), self.blocks), BLOCK_BYTES[self.kind]
        )

    def of_head(self, address: Value, head: int) -> Value:
        return self.offset(address, self.stride, head)

    def widen(self, block: Value, lane: int) -> Value:
        """A register of a block's values. Those of Q8 still lack their `scale`."""
        b = self.b
        if self.kind == Format.Q8:
            return b.sitofp(llvm.read(b, block, 2 + lane, Vector(I8, _LANES)), _FLOATS)
        if self.kind == Format.F16:
            return llvm.widen_half(b, llvm.read(b, block, 2 * lane, Vector(I16, _LANES)))
        return llvm.read(b, block, 4 * lane, _FLOATS)

    def values(self, block: Value) -> Callable[[int], Value]:
        if self.kind != Format.Q8:
            return lambda lane: self.widen(block, lane)
        scale = llvm.widen_half(self.b, llvm.splat(self.b, llvm.read(self.b, block, 0, I16)))
        return lambda lane: self.b.fmul(self.widen(block, lane), scale)

    def prefetch(self, turn: Value, blocks: int) -> None:
        """In each turn of an inner loop, as many blocks as it reads."""
        size = blocks * BLOCK_BYTES[self.kind]
        for line in range(0, size, 64):
            llvm.prefetch(self.b, self.offset(self.ahead, turn, size), line, locality=2)

    def add(self, total: Value, x: Value, y: Value) -> None:
        self.b.store(llvm.multiply_add(self.b, x, y, self.b.load(total)), total)

    def variable(self, value: Value) -> Value:
        slot = cgutils.alloca_once(self.b, _FLOATS)
        self.b.store(value, slot)
        return slot


def _totals(b: Builder, vectors: list[Value]) -> Value:
    """The sum of each vector, side by side."""
    share = _LANES  # lanes that each still takes
    while share > 1:
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True)) if len(vectors) > 1 else [(vectors[0], None)]
        count, share = vectors[0].type.count * min(2, len(vectors)), share // 2
        halves = [[lane for lane in range(count) if lane // share % 2 == odd] for odd in (0, 1)]
        vectors = [b.fadd(*(llvm.pick(b, first, half, second) for half in halves)) for first, second in pairs]
    return vectors[0]


def _score(span: _Span) -> None:
    b, last = span.b, span.b.sub(span.count, I64(1))
    with cgutils.for_range(b, b.udiv(b.add(last, I64(_TOGETHER)), I64(_TOGETHER))) as group:
        steps = [span.offset(I64(each), group.index, _TOGETHER) for each in range(_TOGETHER)]
        keys = [span.row(b.select(b.icmp_signed("<", step, last), step, last)) for step in steps]
        sums = [[span.variable(_FLOATS(None)) for _ in keys] for _ in span.heads]
        with cgutils.for_range(b, span.blocks) as block:
            span.prefetch(b.add(b.mul(group.index, span.blocks), block.index), _TOGETHER)
            queries = [span.offset(span.of_head(span.vectors, head), block.index, 4 * BLOCK) for head in span.heads]
            readers = [span.values(span.offset(key, block.index, BLOCK_BYTES[span.kind])) for key in keys]
            for lane in range(0, BLOCK, _LANES):
                asked = [llvm.read(b, query, 4 * lane, _FLOATS) for query in queries]
                for index, read in enumerate(readers):
                    key = read(lane)
                    for head in span.heads:
                        span.add(sums[head][index], asked[head], key)
        for head in span.heads:
            totals = _totals(b, [b.load(each) for each in sums[head]])
            target = span.offset(span.of_head(span.scores, head), group.index, 4 * _TOGETHER)
            b.store(totals, llvm.pointer(b, target, 0, totals.type), align=4)


def _mix(span: _Span) -> None:
    b, lanes = span.b, range(0, BLOCK, _LANES)
    with cgutils.for_range(b, span.blocks) as block:
        mixed = [span.offset(span.of_head(span.vectors, head), block.index, 4 * BLOCK) for head in span.heads]
        sums = [{lane: span.variable(llvm.read(b, each, 4 * lane, _FLOATS)) for lane in lanes} for each in mixed]
        with cgutils.for_range(b, span.count) as step:
            span.prefetch(b.add(b.mul(block.index, span.count), step.index), 1)
            read = span.values(span.offset(span.row(step.index), block.index, BLOCK_BYTES[span.kind]))
            places = [span.offset(span.of_head(span.scores, head), step.index, 4) for head in span.heads]
            weights = [llvm.splat(b, llvm.read(b, place, 0, F32)) for place in places]
            for lane in lanes:
                value = read(lane)
                for head in span.heads:
                    span.add(sums[head][lane], weights[head], value)
        for each, totals in zip(mixed, sums, strict=True):
            for lane, total in totals.items():
                b.store(b.load(total), llvm.pointer(b, each, 4 * lane, _FLOATS), align=4)


def _for_every_case(loop: Callable[[_Span], None]) -> Any:
    @intrinsic
    def run(typing: Any, kind: Any, heads: Any, arguments: Any) -> Any:
        def emit(context: Any, b: Builder, signature: Any, given: Any) -> None:
            for candidate in ROW_FORMATS:
                for count in (1, 2):
                    chosen = (
                        b.icmp_signed("==", given[0], I64(int(candidate))),
                        b.icmp_signed("==", given[1], I64(count)),
                    )
                    with b.if_then(b.and_(*chosen)):
                        loop(_Span(b, candidate, count, cgutils.unpack_tuple(b, given[2])))

        return types.none(types.int64, types.int64, UniTuple(types.int64, 9)), emit

    return run


# Each takes the format, 1 or 2 heads, and (rows, first, count, mask, blocks, vectors, scores, stride, ahead).
score_keys = _for_every_case(_score)  # scores = keys @ vectors, written in whole fours
mix_values = _for_every_case(_mix)  # vectors += scores @ values
