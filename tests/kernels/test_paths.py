"""Things that are fixed when a process starts: the vector path, bounds checks and the compile cache."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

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


def rerun(*options, **variables):
    files = [f"tests/kernels/test_{name}.py" for name in ("product", "rowwise", "attention", "sampling", "transformer")]
    result = python("-m", "pytest", "-q", *options, *files, "tests/files/test_weights.py", **variables)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]


def path_passes(path, home):
    target = {} if IS_ARM else X86_TARGETS.get(path, {})
    if path == "avx512":
        features = binding.get_host_cpu_features().flatten().replace("+avx512vnni", "-avx512vnni")
        target = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features.replace("+avxvnni", "-avxvnni")}
    if target:
        assert python("-c", SHOW_PATH, QTTS_KERNELS="", **target).stdout.strip() == path
    rerun("--covering", QTTS_KERNELS=path, **target)


def emulated_path_passes(path, home):
    rerun("--covering", "-p", "support.emulated_x86", QTTS_EMULATED_PATH=path)


def no_index_is_out_of_bounds(home):
    rerun(NUMBA_BOUNDSCHECK="1")


def only_a_real_compile_is_announced(home):
    def announcements():
        result = python("-c", START, QTTS_HOME=str(home))
        assert result.returncode == 0, result.stderr
        return result.stderr.count("Compiling the kernels")

    assert announcements() == 1
    (compiled,) = home.rglob("*.nbc")
    written = compiled.stat().st_mtime_ns
    assert announcements() == 0
    assert compiled.stat().st_mtime_ns == written
    compiled.write_bytes(b"damaged")
    assert [announcements(), announcements()] == [1, 0]


CHECKS = {check.__name__: check for check in (only_a_real_compile_is_announced, no_index_is_out_of_bounds)}
CHECKS |= {path: functools.partial(path_passes, path) for path in available_paths() if path != PATH.name}
if "avx2" in available_paths():
    for wider in ("avx512vnni", "avx512", "avxvnni"):
        CHECKS[f"emulated-{wider}"] = functools.partial(emulated_path_passes, wider)


@pytest.fixture(scope="module")
def under_way(request, tmp_path_factory):
    """Each check spends its time compiling on one core, so those that were selected run two at a time."""
    selected = [item.callspec.params["check"] for item in request.session.items if "under_way" in item.fixturenames]
    pool = ThreadPoolExecutor(2)
    yield {name: pool.submit(CHECKS[name], tmp_path_factory.mktemp("home")) for name in selected}
    pool.shutdown(cancel_futures=True)


@pytest.mark.slow
@pytest.mark.parametrize("check", CHECKS)
def test_in_a_new_process(under_way, check):
    under_way[check].result()


def test_an_unknown_path_names_those_that_run():
    result = python("-c", SHOW_PATH, QTTS_KERNELS="abacus")
    assert "OptionError: QTTS_KERNELS=abacus cannot run" in result.stderr
    assert "portable" in result.stderr.splitlines()[-1]
