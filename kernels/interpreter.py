"""The compiled loop that runs a program, and shares each step's tasks among a team of threads.

The leader walks the steps. It gives each member an equal run of a step's tasks, so that each reads
one long stretch of memory, and the same stretch in every pass. A member claims from the front of
its own run, and then steals from the back of the others'. So a helper that is asleep or lent to
other work holds up nobody, and may come and go in the middle of a program.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from qtts.kernels import llvm
from qtts.kernels.attention import run_attend, run_store_kv
from qtts.kernels.cpu import IS_ARM, PATH
from qtts.kernels.jit import kernel
from qtts.kernels.llvm import I32, I64, Builder, Value
from qtts.kernels.memory import record_reader, view
from qtts.kernels.product import run_linear, run_pack
from qtts.kernels.program import STEP, Operation
from qtts.kernels.rowwise import run_activate, run_combine, run_norm
from qtts.kernels.sampling import run_sample
from qtts.kernels.tables import run_embed

# Indices into a team's board of int64. What different threads write lies on different cache lines.
_OFFERS, _STEP, _ROWS, _GRAIN, _MEMBERS = range(5)  # _OFFERS counts the steps that have been shared
_DONE = 16
# WORKING: members that may work. YIELD: the OS's function to give up the core. AWAKE: more work is about to come.
WORKING, YIELD, AWAKE = 32, 33, 34
TUNING = 35  # and the next two: the fields of a Tuning
_RUNS, _RUN_STRIDE = 48, 16  # each member's unclaimed tasks, as first << 32 | end
SIGNATURE = types.none(*[types.int64] * 6)

_step_at, _STEP_BYTES = record_reader(STEP), STEP.itemsize
_SPINS_PER_YIELD = 64
_SPINS_BEFORE_SLEEP = 16384  # about a millisecond


def board_size(members: int) -> int:
    return _RUNS + members * _RUN_STRIDE


def _cell(b: Builder, arguments: Any) -> Value:
    return llvm.pointer(b, b.add(arguments[0], b.mul(arguments[1], I64(8))), 0, I64)


@intrinsic
def _fetch(typing: Any, board: Any, index: Any) -> Any:
    return types.int64(*[types.int64] * 2), lambda context, b, _, at: b.load_atomic(_cell(b, at), "acquire", 8)


@intrinsic
def _add(typing: Any, board: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, b: Builder, signature: Any, at: Any) -> Value:
        return b.atomic_rmw("add", _cell(b, at), at[2], "acq_rel")

    return types.int64(*[types.int64] * 3), emit


@intrinsic
def _swap_if(typing: Any, board: Any, index: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, b: Builder, signature: Any, at: Any) -> Value:
        return b.extract_value(b.cmpxchg(_cell(b, at), at[2], at[3], "acq_rel", "acquire"), 1)

    return types.boolean(*[types.int64] * 4), emit


@intrinsic
def _call(typing: Any, function: Any) -> Any:
    def emit(context: Any, b: Builder, signature: Any, at: Any) -> None:
        b.call(b.inttoptr(at[0], ir.FunctionType(I32, []).as_pointer()), [])

    return types.none(types.int64), emit


@intrinsic
def _pause(typing: Any) -> Any:
    def emit(context: Any, b: Builder, signature: Any, at: Any) -> None:
        if IS_ARM:
            llvm.call(b, "llvm.aarch64.isb", ir.VoidType(), I32(15))
        elif PATH.name != "portable":
            llvm.call(b, "llvm.x86.sse2.pause", ir.VoidType())

    return types.none(), emit


@kernel
def _relax(board: int, spins: int) -> None:
    if spins % _SPINS_PER_YIELD:
        _pause()
    else:
        _call(_fetch(board, YIELD))


@kernel
def _run_tasks(board: int, step_address: int, first: int, last: int, rows: int, scratch: int) -> None:
    step = _step_at(step_address)
    operation, arguments = step.operation, step.arguments
    if operation == Operation.LINEAR.value:
        run_linear(arguments, first, last, rows, scratch, board + 8 * TUNING)
        return
    for task in range(first, last):
        if operation == Operation.PACK.value:
            run_pack(arguments, task, rows, scratch)
        elif operation == Operation.NORM.value:
            run_norm(arguments, task, scratch)
        elif operation == Operation.ACTIVATE.value:
            run_activate(arguments, task, scratch)
        elif operation == Operation.COMBINE.value:
            run_combine(arguments, task, scratch)
        elif operation == Operation.EMBED.value:
            run_embed(arguments, task, scratch)
        elif operation == Operation.STORE_KV.value:
            run_store_kv(arguments, task, scratch)
        elif operation == Operation.ATTEND.value:
            run_attend(arguments, task, rows, scratch)
        else:
            run_sample(arguments, task, scratch)


@kernel
def _claim(board: int, owner: int, from_front: bool) -> tuple[int, int]:
    """Take half of what is left of a run, so that threads finish together. Return the first task and the count."""
    cell = _RUNS + owner * _RUN_STRIDE
    while True:
        run = _fetch(board, cell)
        first, end = run >> 32, run & 0xFFFFFFFF
        count = min(end - first, max(_fetch(board, _GRAIN), (end - first) // 2))
        if count == 0 or _swap_if(board, cell, run, run + (count << 32) if from_front else run - count):
            return first if from_front else end - count, count


@kernel
def _offer(board: int, step_address: int, rows: int, tasks: int) -> None:
    cells: NDArray[np.int64] = view(board, _RUNS, np.int64)
    members = _fetch(board, WORKING)
    cells[_STEP] = step_address
    cells[_ROWS] = rows
    cells[_GRAIN] = _step_at(step_address).grain
    cells[_MEMBERS] = members
    cells[_DONE] = 0
    for member in range(members):
        cell = _RUNS + member * _RUN_STRIDE
        run = (tasks * member // members) << 32 | tasks * (member + 1) // members
        _add(board, cell, run - _fetch(board, cell))  # nobody changes a run that is empty
    _add(board, _OFFERS, 1)


def work(board: int, member: int, scratch: int, steps: int, count: int, streams: int) -> None:
    """Member 0 runs `count` steps for `streams` streams. Any other helps until it is idle or not wanted."""
    cells: NDArray[np.int64] = view(board, _RUNS, np.int64)
    following = spins = offered = first = share = np.int64(0)
    exhausted = np.int64(-1)  # the last offer in which it found nothing left
    while member == 0 or member < _fetch(board, WORKING):
        offer = _fetch(board, _OFFERS)
        if offer != exhausted:
            members, share = _fetch(board, _MEMBERS), np.int64(0)
            for neighbour in range(members):
                owner = (member + neighbour) % members
                first, share = _claim(board, owner, owner == member)
                if share:
                    break
            if not share:
                exhausted = offer
                continue
            # The step is read only after the claim, because until then it may finish and another take its place.
            step_address, rows, shared = cells[_STEP], cells[_ROWS], True
        elif member > 0 or _fetch(board, _DONE) < offered:
            spins += 1
            if member > 0 and spins > _SPINS_BEFORE_SLEEP and not _fetch(board, AWAKE):
                return
            _relax(board, spins)
            continue
        elif following == count:
            return
        else:
            step_address, first, shared = steps + following * _STEP_BYTES, np.int64(0), False
            following += 1
            step = _step_at(step_address)
            rows = step.rows_per_stream * streams
            share = step.tasks + step.tasks_per_row * rows
            if share > 2 * step.grain and _fetch(board, WORKING) > 1:
                _offer(board, step_address, rows, share)
                offered = share
                continue
        _run_tasks(board, step_address, first, first + share, rows, scratch)
        if shared:
            _add(board, _DONE, share)
        spins = np.int64(0)
