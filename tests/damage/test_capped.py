import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux holds a process to RLIMIT_DATA")
@pytest.mark.slow
def test_each_kind_of_damage_is_named_in_one_line_under_a_memory_cap(qwen_model, pocket_model, kyutai_model, tmp_path):
    for name, folder in {"qwen": qwen_model("0.6B-Base"), "pocket": pocket_model(), "kyutai": kyutai_model()}.items():
        shutil.copytree(folder, tmp_path / name)
    script = Path(__file__).with_name("capped.py")
    # OpenBLAS sets memory aside for each core.
    env = os.environ | {"PYTHONPATH": str(script.parents[1]), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, script, tmp_path], env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert results[-1][0] == "zip bomb"
    faults = [f"{name}, {file}: {said}" for name, file, said in results if file not in said or "\n" in said]
    assert not faults, "\n".join(faults)
