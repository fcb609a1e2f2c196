"""Operations within one row: norms, activations and element-wise arithmetic."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from qtts.kernels.jit import kernel
from qtts.kernels.memory import ROWS, Floats, address_of, copy, record_reader, row, stage, view
from qtts.kernels.program import Operation, Program
from qtts.kernels.vectors import LANES, exp, load, multiply_add, splat, store, total


class Activation(IntEnum):
    SILU = 0
    GELU = 1  # the tanh form
    SWIGLU = 2  # SiLU of a row's first half, times its second half


@dataclass(frozen=True)
class Norm:
    """RMSNorm, or LayerNorm if `centred`."""

    weight: Floats | None
    eps: float
    bias: Floats | None = None
    centred: bool = False


@dataclass(frozen=True)
class Normed:
    """normalise(source, norm), for a product to work out as it packs its input, with no step of its own."""

    source: Floats
    norm: Norm


@dataclass(frozen=True)
class Activated:
    """activate(source, activation), for a product to work out as it packs its input."""

    source: Floats
    activation: Activation


NORM = np.dtype([("weight", ROWS), ("bias", ROWS), ("eps", "f8"), ("centred", "i8")])
_NORMALISE = np.dtype([("norm", NORM), ("target", ROWS), ("source", ROWS)])
_ACTIVATE = np.dtype([("target", ROWS), ("source", ROWS), ("activation", "i8")])
_COMBINE = np.dtype([("target", ROWS), ("source", ROWS), ("times", ROWS), ("plus", ROWS)])
_normalise_at, _norm_at = record_reader(_NORMALISE), record_reader(NORM)
_activate_at, _combine_at = record_reader(_ACTIVATE), record_reader(_COMBINE)


def norm_operand(program: Program, norm: Norm, width: int) -> tuple[object, ...]:
    return program.constant(norm.weight, width), program.constant(norm.bias, width), norm.eps, norm.centred


def normalise(program: Program, source: Floats, norm: Norm, *, out: Floats | None = None) -> Floats:
    target = program.result(*source.shape) if out is None else out
    operands = program.rows(target, target.shape), program.rows(source, target.shape)
    program.add(Operation.NORM, _NORMALISE, (norm_operand(program, norm, target.shape[1]), *operands), target)
    return target


def activate(program: Program, source: Floats, activation: Activation, *, out: Floats | None = None) -> Floats:
    halves = 2 if activation == Activation.SWIGLU else 1
    target = program.result(len(source), source.shape[1] // halves) if out is None else out
    rows, width = target.shape
    operands = program.rows(target, target.shape), program.rows(source, (rows, halves * width))
    program.add(Operation.ACTIVATE, _ACTIVATE, (*operands, activation), target)
    return target


def combine(
    program: Program,
    source: Floats,
    times: Floats | None = None,
    plus: Floats | None = None,
    *,
    out: Floats | None = None,
) -> Floats:
    """source * times + plus, element by element. With neither, a copy."""
    target = program.result(*source.shape) if out is None else out
    operands = tuple(program.optional(array, target.shape) for array in (target, source, times, plus))
    program.add(Operation.COMBINE, _COMBINE, operands, target)
    return target


@kernel
def apply_norm(arguments: int, source: int, width: int, scratch: int) -> Floats:
    """The normalised values, staged at `scratch`. `arguments` is the address of a NORM."""
    norm, values = _norm_at(arguments), stage(source, width, scratch)
    if norm.centred:
        sums = splat(0)
        for start in range(0, len(values), LANES):
            sums = sums + load(values, start)
        mean = total(sums) / np.float32(width)
        for index in range(width):
            values[index] -= mean
    squares = splat(0)
    for start in range(0, len(values), LANES):
        squares = multiply_add(load(values, start), load(values, start), squares)
    scale = np.float32(1) / np.sqrt(total(squares) / np.float32(width) + np.float32(norm.eps))
    for start in range(0, len(values), LANES):
        store(values, start, load(values, start) * splat(scale))
    weight, bias = row(norm.weight, 0), row(norm.bias, 0)
    for index in range(len(weight)):
        values[index] *= weight[index]
    for index in range(len(bias)):
        values[index] += bias[index]
    return values


@kernel
def run_norm(arguments: int, index: int, scratch: int) -> None:
    op = _normalise_at(arguments)
    apply_norm(arguments, address_of(op.source, index), op.source.width, scratch)
    copy(address_of(op.target, index), scratch, op.target.width)


@kernel
def apply_activation(activation: int, source: int, width: int, scratch: int) -> Floats:
    """The `width` results, staged at `scratch`."""
    values = stage(source, width, scratch)
    for start in range(0, len(values), LANES):
        x = load(values, start)
        # x (1 + tanh u) / 2 is x / (1 + e^-2u), so GELU differs from SiLU in the exponent only.
        slope = splat(-1)
        if activation == Activation.GELU.value:
            slope = multiply_add(x * x, splat(-0.07135481627260025), splat(-1.5957691216057308))
        store(values, start, x / (splat(1) + exp(x * slope)))
    if activation == Activation.SWIGLU.value:
        gate = view(source + 4 * width, width, np.float32)
        for column in range(width):
            values[column] *= gate[column]
    return values


@kernel
def run_activate(arguments: int, index: int, scratch: int) -> None:
    op = _activate_at(arguments)
    apply_activation(op.activation, address_of(op.source, index), op.target.width, scratch)
    copy(address_of(op.target, index), scratch, op.target.width)


@kernel
def run_combine(arguments: int, index: int, scratch: int) -> None:
    op = _combine_at(arguments)
    values = stage(address_of(op.source, index), op.source.width, scratch)
    times, plus = row(op.times, index), row(op.plus, index)
    for column in range(len(times)):
        values[column] *= times[column]
    for column in range(len(plus)):
        values[column] += plus[column]
    copy(address_of(op.target, index), scratch, op.target.width)
