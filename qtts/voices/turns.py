"""Slow voice work: waiting for a turn at it, and knowing that some is under way."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable, Hashable, Iterator

from qtts.errors import ModelError

IsWanted = Callable[[], bool]
_LOOK_SECONDS = 0.1  # how soon one that waits notices that its caller has gone

_working: set[object] = set()
_exiting = threading.Event()


def is_working() -> bool:
    return bool(_working)


@contextlib.contextmanager
def working() -> Iterator[None]:
    _working.add(mark := object())
    try:
        if _exiting.is_set() and threading.current_thread().daemon:
            raise ModelError("Python is exiting, so the voice was not prepared. Read the stream before the end.")
        yield
    finally:
        _working.discard(mark)


@atexit.register
def _finish() -> None:
    """A thread that is inside ONNX Runtime when Python exits can crash the process."""
    _exiting.set()
    while _working:
        threading.Event().wait(_LOOK_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_working.clear)


class Turns:
    """A line for each key. Those in one line work one at a time, in the order in which they came."""

    def __init__(self) -> None:
        self._lines: dict[Hashable, list[object]] = {}
        self._moved = threading.Condition()

    @contextlib.contextmanager
    def take(self, key: Hashable, is_wanted: IsWanted) -> Iterator[None]:
        with self._moved:
            line = self._lines.setdefault(key, [])
            line.append(ticket := object())
        try:
            with self._moved:
                while (wanted := is_wanted()) and line[0] is not ticket:
                    self._moved.wait(_LOOK_SECONDS)
            if not wanted:
                raise ModelError("The call was stopped before its voice was ready. Make it again.")
            with working():
                yield
        finally:
            with self._moved:
                line.remove(ticket)
                if not line:
                    del self._lines[key]
                self._moved.notify_all()
