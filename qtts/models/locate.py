"""From what a user calls a model, be it a name or a path, to where it lies."""

import logging
import os
from pathlib import Path

from qtts.errors import ModelError
from qtts.models import installed
from qtts.models.catalogue import collection_of, folder_for, lookup

log = logging.getLogger("qtts")


def _locate_name(name: str) -> Path:
    folder = folder_for(name)
    if os.path.exists(name) and Path(name).resolve() != folder.resolve():  # noqa: PTH110
        kind = "catalogue's" if lookup(name) else "installed"
        log.warning("%s means the %s model. For the one in this folder, write ./%s", name, kind, name)
    if installed.find(name) is None:
        from qtts.models.install import install

        install(name)
    return folder


def locate(model: str | os.PathLike[str]) -> Path:
    """The folder of a named model, which is fetched if it is missing, or else a path that exists."""
    if not isinstance(model, str | os.PathLike) or model == "":
        raise ModelError(f"A model is a name or a path, not {model!r:.60}. {installed.suggestion('')}")
    if isinstance(model, str) and installed.is_name(model):
        return _locate_name(model)
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises for an unknown user)
    if os.path.exists(path):  # noqa: PTH110  (Path's raises for a name that is too long)
        return path
    if isinstance(model, str) and collection_of(model):
        installed.find_entry(model, asks_hub=True)
    if isinstance(model, str) and model.count("/") == 1 and not os.path.exists(path.parent):  # noqa: PTH110
        raise ModelError(f"There is no file or folder {model}. If it is a hub id, run: qtts convert {model} OUT")
    raise ModelError(f"There is no model, file or folder named {str(model)!r}. {installed.suggestion(str(model))}")


def locate_installed(model: str) -> Path:
    """Like `locate`, but fetches nothing."""
    if collection_of(model) and not os.path.exists(model):  # noqa: PTH110
        installed.find_entry(model)
    if lookup(model) and installed.find(model) is None:
        raise ModelError(f"{model} is not installed. Run: qtts pull {model}")
    return locate(model)
