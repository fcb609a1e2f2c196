"""This process's memory."""

import contextlib
import ctypes
import sys


def release_freed() -> None:
    """glibc keeps what was freed. After loading, that is some 60 MB of parsed vocabulary."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # musl gives it back by itself
            ctypes.CDLL(None).malloc_trim(0)
