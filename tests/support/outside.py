"""Things from outside the project that some tests compare with. Each skips, with the reason, when it is absent."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
# glibc would ask the system anew for each large tensor's pages, which takes a fifth of a training step.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}


def _python(variable, holds):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a Python that has {holds}")
    return os.environ[variable]


def oracle_python():
    return _python("QTTS_ORACLE_PYTHON", "torch and the official packages")


def run_oracle(family, cases, folder):
    """The arrays that the official package gives, by way of this family's `_oracle.py`."""
    (folder / "cases.json").write_text(json.dumps(cases), encoding="utf-8")
    script = Path(__file__).with_name(f"{family}_oracle.py")
    command = [oracle_python(), script, folder / "cases.json", folder / "results.npz"]
    done = subprocess.run(command, env=os.environ | _KEEP_MEMORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return dict(np.load(folder / "results.npz"))


def peer_python():
    return _python("QTTS_PEER_PYTHON", "qwentts.cpp")


def pipecat_python():
    return _python("QTTS_PIPECAT_PYTHON", "Pipecat")


def real_configs():
    folder = ROOT.parent / "shared" / "reference" / "configs"
    if not folder.is_dir():
        pytest.skip("the real configs and tokenizer are not beside this checkout")
    return folder
