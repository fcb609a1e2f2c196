"""Things from outside the project that some tests compare with. Each skips, with the reason, when it is absent."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def _python(variable, holds):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name a Python that has {holds}")
    return os.environ[variable]


def oracle_python():
    return _python("QTTS_ORACLE_PYTHON", "torch and the official packages")


def peer_python():
    return _python("QTTS_PEER_PYTHON", "qwentts.cpp")


def real_configs():
    folder = ROOT.parent / "shared" / "reference" / "configs"
    if not folder.is_dir():
        pytest.skip("the real configs and tokenizer are not beside this checkout")
    return folder
