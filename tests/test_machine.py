import os
from types import SimpleNamespace

import psutil
import pytest

from qtts.machine import THREADS_FILE, default_threads, usable_cores


def each_cpu(name, values):
    return {f"sys/devices/system/cpu/cpu{cpu}/{name}": value for cpu, value in enumerate(values)}


def siblings(*lists):
    return each_cpu("topology/thread_siblings_list", lists)


def cgroup(own, files):
    return {"proc/self/cgroup": own} | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}


def old_cgroup(quota):
    files = {"cpu,cpuacct/box/cpu.cfs_quota_us": quota, "cpu,cpuacct/box/cpu.cfs_period_us": 100000}
    return cgroup("5:memory:/box\n4:cpu,cpuacct:/box", files)


PAIRS = siblings("0,2", "1,3", "0,2", "1,3")
BIG_LITTLE = each_cpu("cpu_capacity", [400] * 4 + [870] * 3 + [1024])
HYBRID = siblings("0-1", "0-1", "2-3", "2-3", 4, 5, 6, 7) | {"sys/devices/cpu_core/cpus": "0-3"}
MACHINES = {
    "no /sys": (range(4), {}, 4),
    "sibling threads": (range(4), PAIRS, 2),
    "pinned to one core's threads": ([0, 2], PAIRS, 1),
    "big and little": (range(8), BIG_LITTLE, 8),
    "pinned to little cores": (range(3), BIG_LITTLE, 3),
    "capacities of zero": (range(2), each_cpu("cpu_capacity", [0, 0]), 2),
    "hybrid": (range(8), HYBRID, 6),
    "pinned to efficiency cores": (range(5, 8), HYBRID, 3),
    "no quota": (range(8), cgroup("0::/", {"cpu.max": "max 100000"}), 8),
    "container": (range(8), cgroup("0::/", {"cpu.max": "150000 100000"}), 2),
    "a sliver of a core": (range(8), cgroup("0::/", {"cpu.max": "10000 100000"}), 1),
    "parent's quota": (range(8), cgroup("0::/a/b", {"a/cpu.max": "300 100", "a/b/cpu.max": "500 100"}), 3),
    "a space in the group's name": (range(8), cgroup("0::/my app", {"my app/cpu.max": "300 100"}), 3),
    "cgroup v1": (range(8), old_cgroup(300000), 3),
    "cgroup v1, no quota": (range(8), old_cgroup(-1), 8),
}


@pytest.mark.parametrize("allowed, files, expected", MACHINES.values(), ids=MACHINES)
def test_linux(tmp_path, monkeypatch, allowed, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(f"{text}\n".encode())
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(allowed), raising=False)
    assert usable_cores(tmp_path) == expected


@pytest.mark.parametrize(
    "physical, process, expected",
    [(8, SimpleNamespace(), 8), (8, SimpleNamespace(cpu_affinity=lambda: [0, 1]), 2), (None, SimpleNamespace(), 1)],
)
def test_other_systems(monkeypatch, physical, process, expected):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: physical)
    monkeypatch.setattr(psutil, "Process", lambda: process)
    assert usable_cores() == expected


@pytest.mark.parametrize(
    "stored, cores, expected", [("6 10", 10, 6), ("6 10", 4, 4), ("2 2", 10, 10), ("0 10", 10, 10), ("\xff", 10, 10)]
)
def test_tuning_may_lower_the_number_of_threads(tmp_path, monkeypatch, stored, cores, expected):
    monkeypatch.setenv("QTTS_HOME", str(tmp_path))
    monkeypatch.setattr("qtts.machine.usable_cores", lambda: cores)
    assert default_threads() == cores
    (tmp_path / "cache" / "kernels").mkdir(parents=True)
    (tmp_path / "cache" / "kernels" / THREADS_FILE).write_text(stored, "utf-8")
    assert default_threads() == expected
