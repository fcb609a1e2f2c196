"""Things that are fixed when a process starts: the vector path, bounds checks and the compile cache."""

import os
import subprocess
import sys

import pytest
from llvmlite import binding

from qtts.kernels.cpu import IS_ARM, PATH, available_paths
from support.outside import ROOT

# Without these, the compiler would be free to use this CPU's wider instructions on a narrower path.
X86_TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"},
    "portable": {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"},
}
START = "from qtts.families.compiled import start_team; start_team(1)"
SHOW_PATH = "from qtts.kernels.cpu import PATH; print(PATH.name)"


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | variables, cwd=ROOT, capture_output=True, text=True, timeout=900)


def rerun(**variables):
    result = python("-m", "pytest", "-q", "-m", "not slow", "tests/kernels", "tests/files/test_weights.py", **variables)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]


@pytest.mark.slow
@pytest.mark.parametrize("path", [path for path in available_paths() if path != PATH.name])
def test_every_other_path_passes(path):
    target = {} if IS_ARM else X86_TARGETS.get(path, {})
    if path == "avx512":
        features = binding.get_host_cpu_features().flatten().replace("+avx512vnni", "-avx512vnni")
        target = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features.replace("+avxvnni", "-avxvnni")}
    if target:
        assert python("-c", SHOW_PATH, QTTS_KERNELS="", **target).stdout.strip() == path
    rerun(QTTS_KERNELS=path, **target)


@pytest.mark.slow
def test_no_index_is_out_of_bounds():
    rerun(NUMBA_BOUNDSCHECK="1")


@pytest.mark.slow
def test_only_a_real_compile_is_announced(tmp_path):
    def announcements():
        result = python("-c", START, QTTS_HOME=str(tmp_path))
        assert result.returncode == 0, result.stderr
        return result.stderr.count("Compiling the kernels")

    assert announcements() == 1
    (compiled,) = tmp_path.rglob("*.nbc")
    written = compiled.stat().st_mtime_ns
    assert announcements() == 0
    assert compiled.stat().st_mtime_ns == written
    compiled.write_bytes(b"damaged")
    assert [announcements(), announcements()] == [1, 0]


def test_an_unknown_path_names_those_that_run():
    result = python("-c", SHOW_PATH, QTTS_KERNELS="abacus")
    assert "OptionError: QTTS_KERNELS=abacus cannot run" in result.stderr
    assert "portable" in result.stderr.splitlines()[-1]
