"""Where qtts keeps things. `QTTS_HOME` overrides the platform's folders."""

import os
from pathlib import Path

import platformdirs


def _home() -> Path | None:
    home = os.environ.get("QTTS_HOME")
    return Path(home).expanduser().absolute() if home else None


def data_folder() -> Path:
    return _home() or platformdirs.user_data_path("qtts", appauthor=False)


def cache_folder() -> Path:
    """Everything in here is derived from something else, and safe to delete."""
    home = _home()
    return home / "cache" if home else platformdirs.user_cache_path("qtts", appauthor=False)
