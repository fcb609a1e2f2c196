"""Named voices, one file each in the data folder."""

import difflib
import os
from pathlib import Path

from filelock import FileLock

from qtts.errors import OutputError, VoiceError, one_line
from qtts.files import atomic
from qtts.machine import data_folder
from qtts.voices.names import RULE
from qtts.voices.names import stored_name as stored_name
from qtts.voices.voice import Voice, changed, contents_of

_SUFFIX = ".voice"
_TYPED = "display_name"  # the note that holds the name as it was typed


class NameTaken(VoiceError):
    """A voice of that name is stored, and replacing it was not asked for."""


def folder() -> Path:
    return data_folder() / "voices"


def _files() -> dict[str, Path]:
    """By name. Listed rather than guessed, since a file copied here by hand may be spelt in any case."""
    try:
        paths = sorted(folder().iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise VoiceError(f"Cannot read {folder()}: {one_line(error)}. Check its permissions.") from error
    # A link that leads nowhere for now is listed too, so that it is explained and not overwritten.
    paths = [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
    return {key: path for path in paths if path.suffix == _SUFFIX and (key := stored_name(path.stem))}


def names() -> list[str]:
    return sorted(_files())


def find(name: str) -> Voice | None:
    key = stored_name(name)
    path = _files().get(key) if key else None
    return Voice.load(path) if path else None


def display_name(name: str, voice: Voice) -> str:
    """As it was typed, given the stored name. A file that was renamed by hand goes by its new name."""
    typed = contents_of(voice).notes.get(_TYPED)
    return typed if typed and stored_name(typed) == name else name


def unknown(name: str) -> VoiceError:
    close = difflib.get_close_matches(stored_name(name) or "", names(), n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return VoiceError(f"There is no stored voice named {name!r:.60}. {hint}See `qtts voice list`.")


def place_for(name: str, replace: bool = False) -> Path:
    """Where `add` would write, or the error that it would raise."""
    key = stored_name(name)
    if key is None:
        raise VoiceError(f"{name!r:.60} cannot name a voice. {RULE}")
    present = _files().get(key)
    if present and not replace:
        raise NameTaken(f"There is already a voice named {name}. Choose another name, or replace it with --replace.")
    return present or folder() / (key + _SUFFIX)


def add(name: str, voice: Voice, replace: bool = False) -> None:
    place_for(name, replace)
    notes = {key: value for key, value in contents_of(voice).notes.items() if key != _TYPED}
    if name != stored_name(name):
        notes[_TYPED] = name
    data = changed(voice, notes=notes).to_bytes()
    atomic.make_folder(folder())
    try:
        with FileLock(folder() / ".lock"):  # of two that add one name at once, the second is told
            path = place_for(name, replace)
            if path.is_symlink():  # what it points to is not the store's to overwrite
                path.unlink()
            atomic.write_bytes(path, data)
    except OSError as error:
        raise OutputError(f"Cannot write to {folder()}: {one_line(error)}. Check its permissions.") from error


def remove(name: str) -> None:
    path = _files().get(stored_name(name) or "")
    if path is None:
        raise unknown(name)
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot delete {path}: {one_line(error)}. Check its permissions.") from error
