"""How many threads are worth running on this machine."""

import math
import os
import subprocess
import sys
from pathlib import Path

import psutil


def _read(path: Path, separator: str | None = None) -> list[str]:
    try:
        return os.fsdecode(path.read_bytes()).split(separator)
    except OSError:
        return []


def cgroup_folders(root: Path = Path("/")) -> list[Path]:
    """This process's cgroup and those above it, any of which may set a limit."""
    top = root / "sys/fs/cgroup"
    folders = [top]
    for line in _read(root / "proc/self/cgroup", "\n"):
        controllers, _, group = line.partition(":")[2].partition(":")
        own = Path(group.lstrip("/"))
        folders += [top / controllers / part for part in (own, *own.parents)]
    return folders


def _quota(root: Path) -> float:
    limits = [math.inf]
    for folder in cgroup_folders(root):
        words = _read(folder / "cpu.max") or _read(folder / "cpu.cfs_quota_us") + _read(folder / "cpu.cfs_period_us")
        if len(words) == 2 and words[0].isdecimal():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


def _linux_cores(allowed: set[int], root: Path) -> int:
    """Physical performance cores: a sibling thread or a slow core would hold each step back."""
    cpus = {cpu: root / f"sys/devices/system/cpu/cpu{cpu}" for cpu in allowed}
    capacity = {cpu: int((_read(folder / "cpu_capacity") or ["1"])[0]) for cpu, folder in cpus.items()}
    fast = {cpu for cpu in allowed if capacity[cpu] >= 0.6 * max(capacity.values())}
    for listed in _read(root / "sys/devices/cpu_core/cpus"):  # Intel's hybrid chips
        spans = [[int(end) for end in span.split("-")] for span in listed.split(",")]
        fast = {cpu for cpu in fast if any(span[0] <= cpu <= span[-1] for span in spans)} or fast
    return len({(_read(cpus[cpu] / "topology/thread_siblings_list") or [str(cpu)])[0] for cpu in fast})


def _apple_performance_cores() -> int:
    command = ["/usr/sbin/sysctl", "-n", "hw.perflevel0.physicalcpu"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    return int(answer) if answer.isdecimal() else 0


def usable_cores(root: Path = Path("/")) -> int:
    if hasattr(os, "sched_getaffinity"):
        return max(1, int(min(_linux_cores(os.sched_getaffinity(0), root), _quota(root) + 0.5)))
    cores = (sys.platform == "darwin" and _apple_performance_cores()) or psutil.cpu_count(logical=False) or 1
    process = psutil.Process()
    return min(cores, len(process.cpu_affinity())) if hasattr(process, "cpu_affinity") else cores
