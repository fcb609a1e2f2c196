import io
import sys
import types

import pytest

from qtts.cli import main
from support.hub import empty_home, serving
from support.links import try_link


@pytest.fixture
def hub(monkeypatch, tmp_path, qtts_home):
    """An empty hub, with nothing installed."""
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with serving(monkeypatch) as hub:
        yield hub


@pytest.fixture
def warm_cache(hub, tmp_path, qtts_home):
    """For tests that are not about a first start: models are not repacked, nor their graphs built, for each."""
    (qtts_home / "cache" / "models").mkdir(exist_ok=True)
    try_link(tmp_path / "home" / "cache" / "models", qtts_home / "cache" / "models")


@pytest.fixture
def command(hub, capsysbinary, monkeypatch):
    """Runs the command in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main([str(argument) for argument in arguments])
        data, errors = capsysbinary.readouterr()
        return types.SimpleNamespace(status=status, data=data, out=data.decode(errors="replace"), err=errors.decode())

    return run
