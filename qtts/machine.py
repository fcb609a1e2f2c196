"""What this machine offers: cores, memory, and folders for qtts's own files."""

import contextlib
import ctypes
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

import platformdirs
import psutil

from qtts.errors import ModelError

log = logging.getLogger("qtts")
BESIDES_WEIGHTS = 350_000_000  # Python, its libraries and one stream's state
THREADS_FILE = "threads"  # in the kernels' folder: how many were quickest, and among how many cores
_most_cores: ContextVar[float] = ContextVar("most_cores", default=math.inf)
_SMALLER = "a smaller model or --quant (see `qtts models`)"


def _home() -> Path | None:
    """`QTTS_HOME` overrides the platform's folders."""
    home = os.environ.get("QTTS_HOME")
    return Path(home).expanduser().absolute() if home else None


def data_folder() -> Path:
    return _home() or platformdirs.user_data_path("qtts", appauthor=False)


def cache_folder() -> Path:
    """Everything in here is derived from something else, and safe to delete."""
    home = _home()
    return home / "cache" if home else platformdirs.user_cache_path("qtts", appauthor=False)


def _read(path: Path, separator: str | None = None) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split(separator)
    except OSError:
        return []


def _first_word(path: Path, default: str) -> str:
    words = _read(path)
    return words[0] if words else default


def _cgroup_folders(root: Path = Path("/")) -> list[Path]:
    """This process's cgroup and those above it, any of which may set a limit."""
    top = root / "sys/fs/cgroup"
    folders = [top]
    for line in _read(root / "proc/self/cgroup", "\n"):
        controllers, _, group = line.partition(":")[2].partition(":")
        own = Path(group.lstrip("/"))
        folders += [top / controllers / part for part in (own, *own.parents)]
    return folders


def _quota(root: Path) -> float:
    """The cores' worth of CPU time that a container may use."""
    limits = [math.inf]
    for folder in _cgroup_folders(root):
        words = _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


@contextlib.contextmanager
def limited_cores(most: int | None) -> Iterator[None]:
    """In this block and on this thread, `usable_cores` gives at most this many."""
    token = _most_cores.set(most or _most_cores.get())
    try:
        yield
    finally:
        _most_cores.reset(token)


def usable_cores(root: Path = Path("/")) -> int:
    """The physical cores that this process may use, fast or slow. A sibling thread would add nothing."""
    if hasattr(os, "sched_getaffinity"):
        lists = {cpu: root / f"sys/devices/system/cpu/cpu{cpu}/topology" for cpu in os.sched_getaffinity(0)}
        cores = len({_first_word(folder / "thread_siblings_list", str(cpu)) for cpu, folder in lists.items()})
        return max(1, int(min(cores, _most_cores.get(), _quota(root) + 0.5)))  # a quota is rounded to the nearest core
    cores, process = int(min(psutil.cpu_count(logical=False) or 1, _most_cores.get())), psutil.Process()
    return min(cores, len(process.cpu_affinity())) if hasattr(process, "cpu_affinity") else cores


def default_threads() -> int:
    """All the cores, unless tuning found fewer of these to be quicker."""
    cores = usable_cores()
    with contextlib.suppress(ValueError):
        threads, among = map(int, _read(cache_folder() / "kernels" / THREADS_FILE))
        if 0 < threads < cores <= among:
            return threads
    return cores


def release_freed() -> None:
    """glibc keeps what was freed. After loading, that is some 60 MB of parsed vocabulary."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError):  # musl gives it back by itself
            ctypes.CDLL(None).malloc_trim(0)


def memory_capacity(root: Path = Path("/")) -> int:
    """The machine's memory, or a container's limit. Swap is no help, since each frame reads all the weights."""
    limits = [psutil.virtual_memory().total]
    for folder in _cgroup_folders(root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                limits.append(int((folder / name).read_bytes()))
    return min(limits)


def require_memory(main: Path, codec: Path | None, weight_bytes: Callable[[], int]) -> None:
    """Refuse a model whose weights alone cannot fit, and warn of one that needs more than is free."""
    most = memory_capacity()
    free = min(most, psutil.virtual_memory().available)
    try:
        files = {main, *main.parent.glob("*.gguf"), *main.parent.glob("*.onnx")}
        if codec is None and sum(file.stat().st_size for file in files) + BESIDES_WEIGHTS <= free:
            return  # which saves parsing them
        weights = weight_bytes()
    except (OSError, ModelError):
        return  # loading says what is wrong with the files
    needs = f"{main} needs about {(weights + BESIDES_WEIGHTS) / 1e9:.1f} GB of memory"
    if weights > most:
        raise ModelError(f"{needs}, and this machine or container has {most / 1e9:.1f} GB. Use {_SMALLER}.")
    if weights + BESIDES_WEIGHTS > free:
        log.warning(
            "%s, and %.1f GB is free, so it may be very slow or be killed. Close other programs, or use %s.",
            needs,
            free / 1e9,
            _SMALLER,
        )
