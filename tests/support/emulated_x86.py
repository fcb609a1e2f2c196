"""A pytest plugin that emulates the path in QTTS_EMULATED_PATH on any AVX2 CPU.

The path's own instructions become plain LLVM IR of the same meaning, and LLVM splits the vectors that are too wide.
"""

import os
from dataclasses import dataclass

from qtts.kernels import cpu


@dataclass(frozen=True)
class EmulatedPath(cpu.KernelPath):
    """The name of this class is in the compile cache's key, so the real path never loads emulated code."""


name = os.environ["QTTS_EMULATED_PATH"]
cpu.PATH = EmulatedPath(**vars(cpu.PATH) | {"name": name, "lanes": cpu.LANES[name]})

from qtts.kernels import llvm  # noqa: E402 (it reads the path once)
from qtts.kernels.llvm import I8, I16, I32, Vector  # noqa: E402

native_call = llvm.call


def widened(b, extend, vector, element):
    count = vector.type.count * vector.type.element.width // element.width
    return extend(b.bitcast(vector, Vector(element, count)), Vector(I32, count))


def add_neighbours(b, vector):
    return b.add(*(llvm.pick(b, vector, range(odd, vector.type.count, 2)) for odd in (0, 1)))


def byte_pairs(b, unsigned, signed):
    return add_neighbours(b, b.mul(widened(b, b.zext, unsigned, I8), widened(b, b.sext, signed, I8)))


def vpdpbusd(b, sums, unsigned, signed):
    return b.add(sums, add_neighbours(b, byte_pairs(b, unsigned, signed)))


def pmaddwd(b, first, second):
    return add_neighbours(b, b.mul(widened(b, b.sext, first, I16), widened(b, b.sext, second, I16)))


def pmaddubsw(b, unsigned, signed):
    sums = byte_pairs(b, unsigned, signed)
    for comparison, limit in ((">", 32767), ("<", -32768)):
        limits = llvm.filled(I32, sums.type.count, limit)
        sums = b.select(b.icmp_signed(comparison, sums, limits), limits, sums)
    return b.trunc(sums, Vector(I16, sums.type.count))


PLAIN = {
    "llvm.x86.avx512.vpdpbusd.256": vpdpbusd,
    "llvm.x86.avx512.vpdpbusd.512": vpdpbusd,
    "llvm.x86.avx512.pmaddw.d.512": pmaddwd,
    "llvm.x86.avx512.pmaddubs.w.512": pmaddubsw,
}


def call(b, intrinsic, result, *arguments):
    return PLAIN[intrinsic](b, *arguments) if intrinsic in PLAIN else native_call(b, intrinsic, result, *arguments)


llvm.call = call
llvm.in_order = lambda b, value: value
