"""How each vector path multiplies bytes: the exact sums over one block, for a strip and one row of the batch.

A group is four columns. A register of weights holds one group of each row of the strip, and a register of activations
holds the same group over and over.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import binding
from numba.core import types
from numba.extending import intrinsic

from qtts.kernels import llvm
from qtts.kernels.cpu import PATH
from qtts.kernels.llvm import I8, I16, I32, Builder, Value, Vector
from qtts.kernels.memory import BLOCK
from qtts.kernels.tiles import Format

LANES = PATH.lanes
REGISTER = 4 * LANES  # bytes
GROUPS = BLOCK // 4
BYTES, PAIRS, WORDS = Vector(I8, REGISTER), Vector(I16, 2 * LANES), Vector(I32, LANES)


class IntegerSum:
    """Sums one block's products in portable code. A subclass does so with one kind of CPU's instructions."""

    parts = 1  # multiplications that a group takes
    nibble_order: Sequence[int] = (0, 4, 1, 5, 2, 6, 3, 7)  # groups that share a register of weights come together

    def __init__(self, b: Builder, kind: Format) -> None:
        self.b, self.kind = b, kind
        self.sums = WORDS(None)

    @staticmethod
    def rows_at_once(kind: Format) -> int:
        """Return the most rows that leave every sum in a register, as a power of two."""
        return 1

    @staticmethod
    def weights(b: Builder, loaded: Value, part: int) -> Value:
        return loaded

    def activations(self, values: Value, group: int, part: int) -> Value:
        return self.b.bitcast(llvm.splat(self.b, llvm.read(self.b, values, 4 * group, I32)), BYTES)

    def add(self, weights: Value, activations: Value) -> None:
        b, wide = self.b, Vector(I32, REGISTER)
        products = b.mul(b.sext(weights, wide), b.sext(activations, wide))
        for _ in range(2):
            products = b.add(*(llvm.pick(b, products, range(odd, products.type.count, 2)) for odd in (0, 1)))
        self.sums = b.add(self.sums, products)

    def total(self) -> Value:
        return self.sums


class _Vnni(IntegerSum):
    @staticmethod
    def rows_at_once(kind: Format) -> int:
        return 2 if kind in (Format.Q5, Format.Q6) and LANES == 8 else 4

    def add(self, weights: Value, activations: Value) -> None:
        operand = BYTES if binding.llvm_version_info[0] >= 22 else WORDS
        pair = self.b.bitcast(weights, operand), self.b.bitcast(activations, operand)
        sums = llvm.call(self.b, f"llvm.x86.avx512.vpdpbusd.{8 * REGISTER}", WORDS, self.sums, *pair)
        self.sums = llvm.in_order(self.b, sums)


def _multiply_words(b: Builder, first: Value, second: Value) -> Value:
    name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    return llvm.call(b, name, WORDS, b.bitcast(first, PAIRS), b.bitcast(second, PAIRS))


class _Words(IntegerSum):
    """8-bit weights on an x86 without VNNI, whose multiplication of bytes would saturate.

    Two neighbouring weights, read as one int16, are 256 w1 + w0. They need no unpacking, because

        w0 x0 + w1 x1 = (256 w1 + w0) x0 + w1 (x1 - 256 x0)

    So w0 is stored plus 128, to be unsigned, and `split_activations` gives x0 and x1 - 256 x0.
    """

    parts = 2

    @staticmethod
    def rows_at_once(kind: Format) -> int:
        return 4

    @staticmethod
    def weights(b: Builder, loaded: Value, part: int) -> Value:
        return b.ashr(b.bitcast(loaded, PAIRS), llvm.filled(I16, 2 * LANES, 8)) if part else loaded

    def activations(self, values: Value, group: int, part: int) -> Value:
        return llvm.splat(self.b, llvm.read(self.b, values, part * BLOCK + 4 * group, I32))

    def add(self, weights: Value, activations: Value) -> None:
        self.sums = llvm.in_order(self.b, self.b.add(self.sums, _multiply_words(self.b, weights, activations)))


@intrinsic
def split_activations(typing: Any, address: Any) -> Any:
    """Turn the block of int8 at this address into the int16 that `_Words` takes. Gives the sum of every x0."""

    def emit(context: Any, b: Builder, signature: Any, arguments: Any) -> Value:
        half, eight = Vector(I16, BLOCK // 2), llvm.filled(I16, BLOCK // 2, 8)
        both = llvm.read(b, arguments[0], 0, half)
        even_times_256 = b.shl(both, eight)
        even = b.ashr(even_times_256, eight)
        b.store(even, llvm.pointer(b, arguments[0], 0, half), align=1)
        b.store(b.sub(b.ashr(both, eight), even_times_256), llvm.pointer(b, arguments[0], BLOCK, half), align=1)
        return b.sext(llvm.call(b, f"llvm.vector.reduce.add.v{BLOCK // 2}i16", I16, even), I32)

    return types.int32(types.int64), emit


class _Pairs(IntegerSum):
    """Smaller weights on the same x86: pairs of products are added in 16 bits for as long as they are sure to fit."""

    def __init__(self, b: Builder, kind: Format) -> None:
        super().__init__(b, kind)
        self._pairs, self._added = PAIRS(None), 0

    @staticmethod
    def rows_at_once(kind: Format) -> int:
        return 2 if kind in (Format.Q5, Format.Q6) and LANES == 8 else 4

    def add(self, weights: Value, activations: Value) -> None:
        b, name = self.b, "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
        self._pairs = llvm.in_order(b, b.add(self._pairs, llvm.call(b, name, PAIRS, weights, activations)))
        self._added += 1
        if self._added % {Format.Q6: 2, Format.Q5: 4}.get(self.kind, GROUPS) == 0:
            self.sums = b.add(self.sums, _multiply_words(b, self._pairs, llvm.filled(I16, 2 * LANES, 1)))
            self._pairs = PAIRS(None)


class _Sdot(IntegerSum):
    nibble_order = range(GROUPS)  # so that each row needs one register of activations at a time

    def __init__(self, b: Builder, kind: Format) -> None:
        super().__init__(b, kind)
        self._loaded: dict[int, Value] = {}

    @staticmethod
    def rows_at_once(kind: Format) -> int:
        return 2 if kind == Format.Q6 else 4

    def activations(self, values: Value, group: int, part: int) -> Value:
        """One load serves four groups, since the instruction can pick a lane."""
        b, (register, lane) = self.b, divmod(group, LANES)
        if register not in self._loaded:  # hidden, or LLVM would load each lane by itself
            self._loaded[register] = llvm.in_order(b, llvm.read(b, values, register * REGISTER, WORDS))
        return b.bitcast(llvm.pick(b, self._loaded[register], [lane] * LANES), BYTES)

    def add(self, weights: Value, activations: Value) -> None:
        sums = llvm.call(self.b, "llvm.aarch64.neon.sdot.v4i32.v16i8", WORDS, self.sums, weights, activations)
        self.sums = llvm.in_order(self.b, sums)


class _Neon(_Sdot):
    """With no sdot, each half of a register is multiplied out to 16 bits."""

    def __init__(self, b: Builder, kind: Format) -> None:
        super().__init__(b, kind)
        self._pairs, self._halves, self._added = [PAIRS(None)] * 2, [WORDS(None)] * 2, 0

    @staticmethod
    def rows_at_once(kind: Format) -> int:
        return 2 if kind in (Format.Q8, Format.Q6) else 4

    def add(self, weights: Value, activations: Value) -> None:
        b = self.b
        self._added += 1
        for half, lanes in enumerate((range(8), range(8, 16))):
            operands = llvm.pick(b, weights, lanes), llvm.pick(b, activations, lanes)
            products = llvm.call(b, "llvm.aarch64.neon.smull.v8i16", PAIRS, *operands)
            self._pairs[half] = llvm.in_order(b, b.add(self._pairs[half], products))
            if self._added % {Format.Q8: 2, Format.Q6: 4}.get(self.kind, GROUPS) == 0:  # as many as are sure to fit
                widened = llvm.call(b, "llvm.aarch64.neon.saddlp.v4i32.v8i16", WORDS, self._pairs[half])
                self._halves[half] = llvm.in_order(b, b.add(self._halves[half], widened))
                self._pairs[half] = PAIRS(None)

    def total(self) -> Value:
        return llvm.call(self.b, "llvm.aarch64.neon.addp.v4i32", WORDS, *self._halves)


def sum_for(kind: Format) -> type[IntegerSum]:
    if PATH.adds_pairs:
        return _Words if kind == Format.Q8 else _Pairs
    if PATH.unsigned_weights:
        return _Vnni
    return {"neon-sdot": _Sdot, "neon": _Neon}.get(PATH.name, IntegerSum)
