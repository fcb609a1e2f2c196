"""Whether a model fits in memory, and giving back what loading leaves behind."""

import contextlib
import ctypes
import logging
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from qtts.cores import cgroup_folders
from qtts.errors import ModelError

log = logging.getLogger("qtts")
_BESIDES_WEIGHTS = 350_000_000  # Python, its libraries and one stream's state
_SMALLER = "a smaller model or --quant (see `qtts models`)"


def release_freed() -> None:
    """glibc keeps what was freed. After loading, that is some 60 MB of parsed vocabulary."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # musl gives it back by itself
            ctypes.CDLL(None).malloc_trim(0)


def capacity(root: Path = Path("/")) -> int:
    """The machine's memory, or a container's limit. Swap is no help, since each frame reads all the weights."""
    limits = [psutil.virtual_memory().total]
    for folder in cgroup_folders(root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                limits.append(int((folder / name).read_bytes()))
    return min(limits)


def require_memory(main: Path, codec: Path | None, weight_bytes: Callable[[], int]) -> None:
    """Refuse a model whose weights alone cannot fit, and warn of one that needs more than is free."""
    most = capacity()
    free = min(most, psutil.virtual_memory().available)
    try:
        files = {main, *main.parent.glob("*.gguf"), *main.parent.glob("*.onnx")}
        if codec is None and sum(file.stat().st_size for file in files) + _BESIDES_WEIGHTS <= free:
            return  # which saves parsing them
        weights = weight_bytes()
    except (OSError, ModelError):
        return  # loading says what is wrong with the files
    needs = f"{main} needs about {(weights + _BESIDES_WEIGHTS) / 1e9:.1f} GB of memory"
    if weights > most:
        raise ModelError(f"{needs}, and this machine or container has {most / 1e9:.1f} GB. Use {_SMALLER}.")
    if weights + _BESIDES_WEIGHTS > free:
        log.warning(
            "%s, and %.1f GB is free, so it may be very slow or be killed. Close other programs, or use %s.",
            needs,
            free / 1e9,
            _SMALLER,
        )
