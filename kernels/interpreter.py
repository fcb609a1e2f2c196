"""The compiled loop that runs a program, and shares each step's tasks among a team of threads.

The leader walks the steps. It offers a step's tasks through a counter, claims from that counter
like everyone else, and waits only for tasks that were claimed. A helper that is asleep or lent
to other work therefore holds up nobody, and may come and go in the middle of a program.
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
_UNCLAIMED, _STEP, _ROWS, _TASKS, _GRAIN = range(5)
_DONE, WORKING, YIELD = 16, 32, 33  # WORKING: members that may work. YIELD: the OS's function to give up the core
BOARD_SIZE = 48
SIGNATURE = types.none(*[types.int64] * 6)

_step_at, _STEP_BYTES = record_reader(STEP), STEP.itemsize
_SPINS_PER_YIELD = 64
_SPINS_BEFORE_SLEEP = 16384  # about a millisecond: longer than the pause between two programs of one frame


def _cell(b: Builder, arguments: Any) -> Value:
    return llvm.pointer(b, b.add(arguments[0], b.mul(arguments[1], I64(8))), 0, I64)


@intrinsic
def _fetch(typing: Any, board: Any, index: Any) -> Any:
    return types.int64(*[types.int64] * 2), lambda context, b, _, at: b.load_atomic(_cell(b, at), "acquire", 8)


@intrinsic
def _add(typing: Any, board: Any, index: Any, amount: Any) -> Any:
    return types.int64(*[types.int64] * 3), lambda context, b, _, at: b.atomic_rmw(
        "add", _cell(b, at), at[2], "acq_rel"
    )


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
def _run_tasks(step_address: int, first: int, last: int, rows: int, scratch: int) -> None:
    step = _step_at(step_address)
    operation, arguments = step.operation, step.arguments
    if operation == Operation.LINEAR.value:
        run_linear(arguments, first, last, rows, scratch)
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
            run_attend(arguments, task, scratch)
        else:
            run_sample(arguments, task, scratch)


def work(board: int, member: int, scratch: int, steps: int, count: int, streams: int) -> None:
    """Member 0 runs `count` steps for `streams` streams. Any other helps until it is idle or not wanted."""
    cells: NDArray[np.int64] = view(board, BOARD_SIZE, np.int64)
    following = spins = offered = np.int64(0)
    while member == 0 or member < _fetch(board, WORKING):
        unclaimed = _fetch(board, _UNCLAIMED)
        if unclaimed > 0:
            # Shares shrink towards the end, so that threads finish together. The step is read only after
            # the claim, because until then it may finish and another take its place.
            share = min(unclaimed, max(_fetch(board, _GRAIN), unclaimed // (2 * _fetch(board, WORKING))))
            if not _swap_if(board, _UNCLAIMED, unclaimed, unclaimed - share):
                continue
            step_address, rows, first, shared = cells[_STEP], cells[_ROWS], cells[_TASKS] - unclaimed, True
        elif member > 0 or _fetch(board, _DONE) < offered:
            spins += 1
            if member > 0 and spins > _SPINS_BEFORE_SLEEP:
                return
            _relax(board, spins)
            continue
        elif following == count:
            return
        else:
            step_address, first, shared = steps + following * _STEP_BYTES, 0, False
            following += 1
            step = _step_at(step_address)
            rows = step.rows_per_stream * streams
            share = step.tasks + step.tasks_per_row * rows
            if share >= 2 * step.grain + 1 and _fetch(board, WORKING) > 1:
                cells[_STEP], cells[_ROWS], cells[_TASKS], cells[_GRAIN] = step_address, rows, share, step.grain
                cells[_DONE], offered = 0, share
                _add(board, _UNCLAIMED, share)
                continue
        _run_tasks(step_address, first, first + share, rows, scratch)
        if shared:
            _add(board, _DONE, share)
        spins = np.int64(0)
