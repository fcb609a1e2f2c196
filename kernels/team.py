"""A lasting team of threads that runs programs, and lends its cores to other work."""

import contextlib
import ctypes
import dataclasses
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qtts.kernels import interpreter, jit
from qtts.kernels.config import Tuning
from qtts.kernels.memory import SCRATCH_VALUES, allocate
from qtts.kernels.program import Program, require

_compile_lock = threading.Lock()
_compiled: list[Any] = []


def compile_kernels(cache: Path | None = None, announce: Callable[[], None] = lambda: None) -> Any:
    """The compiled interpreter, from `cache` if it is there. `announce` is called before a real compile."""
    with _compile_lock:
        if not _compiled:
            folder = cache and cache / jit.cache_key()
            found = folder is not None and any(folder.glob("*/*.nbc"))
            if not found:
                announce()
            try:
                _compiled.append(jit.compile_entry(interpreter.work, interpreter.SIGNATURE, folder))
            except Exception:  # unpickling a damaged cache can raise anything
                if folder is None:
                    raise
                shutil.rmtree(folder, ignore_errors=True)
                if found:
                    announce()
                retry_in = folder if found and not folder.exists() else None
                _compiled.append(jit.compile_entry(interpreter.work, interpreter.SIGNATURE, retry_in))
        return _compiled[0]


def _yield_function() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Team:
    """`size` threads, of which the caller of `run` is the first. The others sleep between programs."""

    def __init__(self, size: int) -> None:
        require(size > 0, "a team needs a thread")
        self.size = size
        self._work = compile_kernels()
        self._board = allocate((interpreter.board_size(size),), np.int64)
        self._board[interpreter.WORKING], self._board[interpreter.YIELD] = size, _yield_function()
        self._scratch = [allocate((SCRATCH_VALUES,)) for _ in range(size)]
        self._leading, self._lending = threading.Lock(), threading.Lock()
        self._lent, self._closed = 0, False
        self._calls = [threading.Event() for _ in range(size - 1)]
        self._helpers: list[threading.Thread] = []
        self.tune(Tuning())

    def tune(self, tuning: Tuning) -> None:
        require(tuning.can_run, f"{tuning} cannot run")
        with self._leading:
            self._board[interpreter.TUNING : interpreter.TUNING + 3] = dataclasses.astuple(tuning)

    def run(self, program: Program, streams: int) -> None:
        require(0 < streams <= program.streams, f"the program takes 1 to {program.streams} streams, not {streams}")
        steps = program.steps
        with self._leading:
            if not self._helpers and not self._closed:
                self._start_helpers()
            self._call_helpers()
            self._work(self._board.ctypes.data, 0, self._scratch[0].ctypes.data, steps.ctypes.data, len(steps), streams)
        for observer, values in program.observed:
            observer(values[: len(values) // program.streams * streams])

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """Keep the helpers spinning between the programs of one frame. One that slept would need the GIL to wake."""
        self._board[interpreter.AWAKE] = 1
        try:
            yield
        finally:
            self._board[interpreter.AWAKE] = 0

    @contextlib.contextmanager
    def lend(self, cores: int) -> Iterator[None]:
        """Stand down this many helpers while something else needs their cores."""
        self._change_lent(cores)
        try:
            yield
        finally:
            self._change_lent(-cores)
            if self._leading.locked():
                self._call_helpers()

    def close(self) -> None:
        with self._leading:
            self._closed = True
            for call in self._calls:
                call.set()
        for helper in self._helpers:
            if helper is not threading.current_thread():
                helper.join()

    def _change_lent(self, cores: int) -> None:
        with self._lending:
            self._lent += cores
            self._board[interpreter.WORKING] = max(1, self.size - self._lent)

    def _start_helpers(self) -> None:
        for member in range(1, self.size):
            self._helpers.append(threading.Thread(target=self._help, args=(member,), name="qtts-team", daemon=True))
            self._helpers[-1].start()

    def _call_helpers(self) -> None:
        for call in self._calls[: self._board[interpreter.WORKING] - 1]:
            if not call.is_set():
                call.set()

    def _help(self, member: int) -> None:
        call = self._calls[member - 1]
        while call.wait():
            call.clear()
            if self._closed:
                return
            self._work(self._board.ctypes.data, member, self._scratch[member].ctypes.data, 0, 0, 0)
