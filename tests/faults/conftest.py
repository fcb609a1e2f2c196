import pytest

from support.hub import empty_home


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path, qtts_home):
    return empty_home(monkeypatch, tmp_path / "home", qtts_home)
