"""Named voices, one file each in the data folder."""

import difflib
import re
import unicodedata
from pathlib import Path

from filelock import FileLock

from qtts.errors import OutputError, VoiceError, one_line
from qtts.files import atomic
from qtts.machine import data_folder
from qtts.voices.voice import Voice

_SUFFIX = ".voice"
_LONGEST = 50  # characters; at four bytes each they fit every file system
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)\d")  # on Windows, in any folder and with any suffix
_JOINERS = "-_ \u200c\u200d"  # Persian and the Indic scripts spell with the last two


def folder() -> Path:
    return data_folder() / "voices"


def stored_name(name: object) -> str | None:
    """The one spelling that is kept of a name, or None if it cannot be one."""
    if not isinstance(name, str):
        return None
    key = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold())
    is_plain = all(unicodedata.category(each)[0] in "LMN" or each in _JOINERS for each in key)
    fits = 0 < len(key) <= _LONGEST and key[0].isalnum() and not key.endswith(" ")
    return key if is_plain and fits and not _DEVICES.fullmatch(key) else None


def _files() -> dict[str, Path]:
    """By name. Listed rather than guessed, since a file copied here by hand may be spelt in any case."""
    try:
        paths = sorted(folder().iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise VoiceError(f"Cannot read {folder()}: {one_line(error)}. Check its permissions.") from error
    return {
        key: path for path in paths if path.suffix == _SUFFIX and (key := stored_name(path.stem)) and path.is_file()
    }


def names() -> list[str]:
    return sorted(_files())


def find(name: str) -> Voice | None:
    key = stored_name(name)
    path = _files().get(key) if key else None
    return Voice.load(path) if path else None


def unknown(name: str) -> VoiceError:
    close = difflib.get_close_matches(stored_name(name) or "", names(), n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return VoiceError(f"There is no stored voice named {name!r:.60}. {hint}See `qtts voice list`.")


def place_for(name: str, replace: bool = False) -> Path:
    """Where `add` would write, or the error that it would raise."""
    key = stored_name(name)
    if key is None:
        raise VoiceError(
            f"{name!r:.60} cannot name a voice. Use up to {_LONGEST} letters and digits, with spaces, - or _ "
            "between them, and no name that Windows reserves, such as con."
        )
    present = _files().get(key)
    if present and not replace:
        raise VoiceError(f"There is already a voice named {key}. Choose another name, or replace it with --replace.")
    return present or folder() / (key + _SUFFIX)


def add(name: str, voice: Voice, replace: bool = False) -> None:
    place_for(name, replace)
    data = voice.to_bytes()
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
