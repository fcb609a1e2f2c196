"""Rounding a matrix to ggml's small block types: to the nearest values, or calibrated on the inputs that it meets."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from qtts.machine import usable_cores

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Grid:
    """A weight is a whole number from -half to half - 1, times a scale that it shares with a group of columns."""

    half: int
    group: int


GRIDS = {TensorType.Q4_0: Grid(8, 32), TensorType.Q5_0: Grid(16, 32), TensorType.Q6_K: Grid(32, 16)}
_GROUPS_PER_FACTOR = 16  # in Q6_K, whose scales are each an int8 times a float16 factor
_STRETCHES = np.linspace(0.86, 1.14, 15, dtype=np.float32)  # of ggml's scale, to choose from
_SLAB_ROWS = 1024  # so that a group's candidates stay in the CPU's cache
_DAMPING, _SHRINKAGE = 0.03, 0.3

# Arrays here are transposed, [columns, rows], so that one column is one run of memory.


def _inverse(scales: Floats) -> Floats:
    return np.divide(1, scales, out=np.zeros_like(scales), where=scales != 0)


def _as_half(values: Floats) -> Floats:
    return values.clip(-65504, 65504).astype(np.float16).astype(np.float32)


def _on_grid(steps: Floats, grid: Grid) -> Floats:
    levels = np.rint(steps)
    return levels.clip(-grid.half, grid.half - 1, out=levels)


def _plain_scales(groups: Floats, grid: Grid) -> Floats:
    """ggml's scales, which put the largest weight of each group [..., group, rows] on the lowest level."""
    lowest, highest = groups.min(axis=-2), groups.max(axis=-2)
    return np.where(highest > -lowest, highest, lowest) / np.float32(-grid.half)


class _Scales:
    """A matrix's scales. `values` [groups, rows] start as ggml's."""

    def __init__(self, weights: Floats, kind: TensorType, headroom: float = 1) -> None:
        self._kind, self._grid = kind, GRIDS[kind]
        plain = _plain_scales(weights.reshape(-1, self._grid.group, weights.shape[1]), self._grid)
        self._factors: Floats | None = None
        if kind == TensorType.Q6_K:
            largest = np.abs(plain).reshape(-1, _GROUPS_PER_FACTOR, weights.shape[1]).max(axis=1)
            # Upwards, since a small factor is a subnormal float16, and one step down would clip its largest scale.
            factors = np.nextafter(_as_half(largest * np.float32(headroom / 127)).astype(np.float16), np.float16(65504))
            self._factors = factors.astype(np.float32).repeat(_GROUPS_PER_FACTOR, axis=0)
        self.values = self.storable(plain, slice(None))

    def storable(self, scales: Floats, groups: int | slice) -> Floats:
        """The nearest to these that the type can hold."""
        if self._factors is None:
            return _as_half(scales)
        return np.rint(scales / self._factors[groups]).clip(-128, 127) * self._factors[groups]

    def blocks(self, levels: NDArray[np.int8]) -> Bytes:
        """ggml's bytes [rows, bytes] for these levels [columns, rows]."""
        rows, codes = levels.shape[1], np.ascontiguousarray(levels.T + np.int8(self._grid.half)).view(np.uint8)
        if self._factors is None:
            codes = codes.reshape(-1, 32)
            parts: list[NDArray[Any]] = [self.values.T.astype(np.float16).reshape(-1, 1).copy().view(np.uint8)]
            if self._kind == TensorType.Q5_0:
                parts.append(np.packbits(codes >> 4, axis=1, bitorder="little"))
            parts.append(codes[:, :16] & 15 | codes[:, 16:] << 4)
        else:
            codes = codes.reshape(-1, 2, 4, 32)  # a super-block's halves, each of four runs of columns
            low = codes[:, :, :2] & 15 | codes[:, :, 2:] << 4
            high = np.bitwise_or.reduce(codes >> 4 << np.array([0, 2, 4, 6], np.uint8)[:, None], axis=2)
            multiples = np.rint(self.values / self._factors).T.astype(np.int8, order="C").view(np.uint8)
            factors = self._factors[::_GROUPS_PER_FACTOR].T.astype(np.float16, order="C").view(np.uint8)
            parts = [part.reshape(len(codes), -1) for part in (low, high, multiples, factors)]
        return np.concatenate(parts, axis=1).reshape(rows, -1)


def round_to_nearest(values: Floats, kind: TensorType) -> NDArray[np.generic]:
    """Round to any type that qtts writes. The gguf library has all of them but Q6_K."""
    if kind != TensorType.Q6_K:
        *outer, width = values.shape
        joined = math.gcd(math.prod(outer), max(1, 2048 // width))  # it takes 16 rows at a time, however narrow
        return gguf.quantize(values.reshape(-1, joined * width), kind).reshape(*outer, -1)
    weights, grid = np.ascontiguousarray(values.reshape(-1, values.shape[-1]).T), GRIDS[kind]
    scales = _Scales(weights, kind)
    return scales.blocks(_on_grid(weights * _inverse(scales.values).repeat(grid.group, axis=0), grid).astype(np.int8))


class Compensation:
    """Rounding that keeps a product's output near the original, for inputs like those that were seen (GPTQ).

    With H the sum of x xT over the inputs x, the errors e of a row cost eT H e. Write H as U D UT, with U a unit upper
    triangle. If each column first takes on the errors of those before it, in the shares that U gives, then only its own
    rounding still counts, times its entry of D. The busiest groups of columns go first, since they can pass on the
    most. Each group is rounded with several scales, and keeps the one that costs least.
    """

    def __init__(self, moments: Floats, count: int, kind: TensorType) -> None:
        """`moments` is H, from `count` inputs."""
        self._kind, self._grid, power = kind, GRIDS[kind], np.diag(moments)
        by_group = power.reshape(-1, self._grid.group)
        groups = np.argsort(-by_group.sum(axis=1), kind="stable")
        self._order = groups[:, None] * self._grid.group + np.argsort(-by_group[groups], kind="stable")
        backwards = self._order.ravel()[::-1]  # turns the lower triangle of a Cholesky factor into an upper one
        damped = moments[np.ix_(backwards, backwards)]
        # Few inputs for many columns show correlations that are not there, and a column that was idle may not stay so.
        doubt, floor = _SHRINKAGE * len(power) / count, _DAMPING * max(np.median(power), 0.1 * power.mean(), 1e-20)
        damped[np.diag_indices_from(damped)] += doubt * power[backwards] + floor
        upper = np.linalg.cholesky(damped)[::-1, ::-1]
        self._shares = np.ascontiguousarray((upper / np.diag(upper)).T)  # [column, earlier column]
        self._costs = np.diag(upper) ** 2  # D

    def round(self, values: Floats) -> Bytes:
        """ggml's bytes for a matrix [rows, columns]."""
        slabs = [np.ascontiguousarray(values[at : at + _SLAB_ROWS].T) for at in range(0, len(values), _SLAB_ROWS)]
        with ThreadPoolExecutor(usable_cores()) as pool:
            return np.concatenate(list(pool.map(self._round, slabs)))

    def _round(self, weights: Floats) -> Bytes:
        scales, size = _Scales(weights, self._kind, headroom=float(_STRETCHES[-1])), self._grid.group
        levels, errors, rows = np.empty(weights.shape, np.int8), np.empty_like(weights), np.arange(weights.shape[1])
        for first, columns in zip(range(0, len(weights), size), self._order, strict=True):
            turns, group = slice(first, first + size), columns[0] // size
            wanted = weights[columns] + self._shares[turns, :first] @ errors[:first]
            candidates = scales.storable(_STRETCHES[:, None] * _plain_scales(wanted, self._grid), group)
            tried, costs = self._try_scales(turns, weights[columns], wanted, candidates)
            best = costs.argmin(axis=0)
            scales.values[group], levels[columns] = candidates[best, rows], tried[:, best, rows]
            errors[turns] = weights[columns] - levels[columns] * scales.values[group]
        return scales.blocks(levels)

    def _try_scales(self, turns: slice, weights: Floats, wanted: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Round one group with each of `scales` [candidates, rows]. Gives their levels, and what each costs."""
        levels, errors = np.empty((2, len(weights), *scales.shape), np.float32)
        shares, costs, inverses = self._shares[turns, turns], np.zeros_like(scales), _inverse(scales)
        for turn, cost in enumerate(self._costs[turns]):
            target = wanted[turn] + np.tensordot(shares[turn, :turn], errors[:turn], 1)
            levels[turn] = _on_grid(target * inverses, self._grid)
            rounded = levels[turn] * scales
            errors[turn] = weights[turn] - rounded
            costs += cost * np.square(target - rounded)
        return levels, costs
