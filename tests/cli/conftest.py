import io
import sys
import types

import pytest

from qtts.cli import main
from support.hub import empty_home, serving


@pytest.fixture
def hub(monkeypatch, tmp_path, qtts_home):
    """An empty hub, with nothing installed."""
    empty_home(monkeypatch, tmp_path / "home", qtts_home)
    with serving(monkeypatch) as hub:
        yield hub


@pytest.fixture
def command(hub, capsysbinary, monkeypatch):
    """Runs the command in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main([str(argument) for argument in arguments])
        data, errors = capsysbinary.readouterr()
        return types.SimpleNamespace(status=status, data=data, out=data.decode(errors="replace"), err=errors.decode())

    return run
