"""Named voices, one file each in the data folder. One that is removed or replaced is kept for a time."""

import contextlib
import difflib
import hashlib
import logging
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from qtts.errors import Error, OutputError, VoiceError, one_line
from qtts.files import atomic, ownership
from qtts.machine import data_folder
from qtts.voices.names import RULE
from qtts.voices.names import stored_name as stored_name
from qtts.voices.voice import Voice, changed, contents_of

log = logging.getLogger("qtts")
KEPT_DAYS, MOST_VERSIONS = 30, 20  # of a voice that was removed or replaced
CREATED = "created_at"  # the note that holds the time of an upload
_SUFFIX, _DELETED = ".voice", "deleted"
_DELETED_FILE = re.compile(r"([^.]+)\.([1-9][0-9]{0,19})\.([0-9a-f]{16})\.voice")
_TYPED = "display_name"  # the note that holds the name as it was typed


class NameTaken(VoiceError):
    """A voice of that name is stored, and replacing it was not asked for."""


def folder() -> Path:
    return data_folder() / "voices"


def _make_private(path: Path) -> None:
    with contextlib.suppress(OSError):  # a store that is read-only, or somebody else's, must still serve
        if not path.is_symlink():
            path.chmod(path.stat().st_mode & 0o700)


def _listing(place: Path) -> list[Path]:
    try:
        return sorted(place.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise VoiceError(f"Cannot read {place}: {one_line(error)}. Check its permissions.") from error


def _close_if_open(voices: Iterable[Path]) -> None:
    """A store that an earlier release made, or that was copied here, may be open to other users."""
    with contextlib.suppress(OSError):
        if (mode := folder().stat().st_mode) & 0o077:
            folder().chmod(mode & 0o700)
            if folder().stat().st_mode != mode:  # not every file system has modes
                for path in voices:
                    _make_private(path)


def _files() -> dict[str, Path]:
    """The voices' files by name. They are listed, since one that was copied here may be spelt in any case."""
    paths = _listing(folder())
    # A link that leads nowhere for now is listed too, so that it is explained and not overwritten.
    paths = [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]  # noqa: PTH110, PTH113
    files = {key: path for path in paths if path.suffix == _SUFFIX and (key := stored_name(path.stem))}
    _close_if_open(files.values())
    return files


def names() -> list[str]:
    return sorted(_files())


def holds(name: str) -> bool:
    """Whether a voice of this name, in any spelling, is stored. Its file is not read."""
    return stored_name(name) in _files()


def find(name: str) -> Voice | None:
    key = stored_name(name)
    path = _files().get(key) if key else None
    return Voice.load(path) if path else None


def readable() -> Iterator[tuple[str, Voice]]:
    """Each stored voice with its name. One that cannot be read gets a warning, and does not hide the rest."""
    for name, path in sorted(_files().items()):
        try:
            yield name, Voice.load(path)
        except VoiceError as error:
            log.warning("%s", error)


def display_name(name: str, voice: Voice) -> str:
    """A stored name as it was typed. A file that was renamed by hand goes by its new name."""
    typed = contents_of(voice).notes.get(_TYPED)
    return typed if typed and stored_name(typed) == name else name


def unknown(name: str) -> VoiceError:
    close = difflib.get_close_matches(stored_name(name) or "", names(), n=1)
    hint = f"Did you mean {close[0]}? " if close else ""
    return VoiceError(f"There is no stored voice named {name!r:.60}. {hint}See `qtts voice list`.")


def how_to_restore(name: str) -> str:
    """The stored spelling is given, since no shell takes any of it for its own."""
    return f'For {KEPT_DAYS} days, `qtts voice restore "{stored_name(name)}"` brings it back.'


def place_for(name: str, replace: bool = False) -> Path:
    """Where `add` would write, or the error that it would raise."""
    key = stored_name(name)
    if key is None:
        raise VoiceError(f"{name!r:.60} cannot name a voice. {RULE}")
    present = _files().get(key)
    if present and not replace:
        raise NameTaken(f"There is already a voice named {name}. Choose another name, or replace it with --replace.")
    return present or folder() / (key + _SUFFIX)


@dataclass(frozen=True, order=True)
class Deleted:
    """A voice that was removed or replaced, and can be restored. Its file's name holds these fields."""

    name: str
    nanoseconds: int  # when it left the store
    fingerprint: str

    @property
    def path(self) -> Path:
        return folder() / _DELETED / f"{self.name}.{self.nanoseconds}.{self.fingerprint}{_SUFFIX}"

    @property
    def seconds(self) -> float:
        return self.nanoseconds / 1e9

    @property
    def expires(self) -> float:
        return self.seconds + KEPT_DAYS * 24 * 3600


def _fingerprint(voice: Voice) -> str:
    """A digest that is the same for each upload of one voice, whenever it came."""
    notes = {key: value for key, value in contents_of(voice).notes.items() if key != CREATED}
    return hashlib.sha256(changed(voice, notes=notes).to_bytes()).hexdigest()[:16]


def _file_fingerprint(path: Path) -> str:
    """A link or a damaged file counts as unlike any other."""
    with contextlib.suppress(VoiceError):
        if not path.is_symlink():
            return _fingerprint(Voice.load(path))
    return secrets.token_hex(8)


def _kept() -> dict[str, list[Deleted]]:
    """The deleted voices by name, the latest first."""
    matches = (_DELETED_FILE.fullmatch(path.name) for path in _listing(folder() / _DELETED))
    kept: dict[str, list[Deleted]] = {}
    for each in sorted((Deleted(found[1], int(found[2]), found[3]) for found in matches if found), reverse=True):
        kept.setdefault(each.name, []).append(each)
    return kept


def _restorable(versions: list[Deleted]) -> list[Deleted]:
    """The oldest stay with the newest, so that a client that replaces a voice all day cannot push the original out."""
    distinct: dict[str, Deleted] = {}
    for each in versions:
        if each.expires > time.time():
            distinct.setdefault(each.fingerprint, each)
    left, half = list(distinct.values()), MOST_VERSIONS // 2
    return left[:half] + left[half:][-half:]


def _prune() -> None:
    for versions in _kept().values():
        for each in set(versions) - set(_restorable(versions)):
            with contextlib.suppress(OutputError):  # the next change tries again
                ownership.delete_named(each.path)


@contextlib.contextmanager
def _changing() -> Iterator[None]:
    """One change at a time: of two that add one name at once, the second is told."""
    from filelock import FileLock

    atomic.make_folder(folder(), private=True)
    try:
        with FileLock(folder() / ".lock"):
            yield
            _prune()
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise OutputError(f"Cannot write to {folder()}: {one_line(error)}. Check its permissions.") from error


def _set_aside(path: Path, *, copy: bool = False) -> None:
    """Make it restorable. With `copy` it stays in place too, so that its name is never without a voice."""
    name = str(stored_name(path.stem))
    latest = max((each.nanoseconds for each in _kept().get(name, ())), default=0)
    kept = Deleted(name, max(time.time_ns(), latest + 1), _file_fingerprint(path)).path  # a clock may go back
    atomic.make_folder(kept.parent, private=True)
    if copy:
        atomic.write_bytes(kept, path.read_bytes(), private=True)
    else:
        path.replace(kept)
        _make_private(kept)


def add(name: str, voice: Voice, replace: bool = False) -> bool:
    """Store a voice, and say whether it took the place of a different one, which can then be restored."""
    place_for(name, replace)
    notes = {key: value for key, value in contents_of(voice).notes.items() if key != _TYPED}
    if name != stored_name(name):
        notes[_TYPED] = name
    voice = changed(voice, notes=notes)
    with _changing():
        path = place_for(name, replace)
        replaces = os.path.lexists(path) and _file_fingerprint(path) != _fingerprint(voice)
        if path.is_symlink():  # what it points to is not the store's to overwrite
            _set_aside(path)
        with atomic.replacing(path, private=True) as partial:
            partial.write_bytes(voice.to_bytes())
            if replaces and path.exists():
                _set_aside(path, copy=True)
    return replaces


def remove(name: str) -> None:
    """Take a voice out of the store, so that it can still be restored."""
    key = stored_name(name) or ""
    if key not in _files():
        raise unknown(name)
    with _changing():
        if path := _files().get(key):
            _set_aside(path)


def deleted() -> dict[str, list[Deleted]]:
    """What can be restored, by name. Version 1, the latest, comes first."""
    return {name: left for name, versions in sorted(_kept().items()) if (left := _restorable(versions))}


def _versions(name: str) -> list[Deleted]:
    if versions := deleted().get(stored_name(name) or ""):
        return versions
    raise VoiceError(f"No deleted or replaced voice is named {name!r:.60}. See `qtts voice list --deleted`.")


def restore(name: str, version: int = 1) -> bool:
    """Bring a voice back, and say whether it took the place of one, which can then be restored in its turn."""
    _versions(name)
    with _changing():
        versions, path = _versions(name), place_for(name, replace=True)
        if not 1 <= version <= len(versions):
            raise VoiceError(f"{name} has no version {version}. See `qtts voice list --deleted`.")
        if replaces := os.path.lexists(path):
            ownership.require_unprotected(path)
            _set_aside(path, copy=not path.is_symlink())
        versions[version - 1].path.replace(path)
    return replaces


def purge(name: str | None) -> int:
    """Delete for good what could be restored, of one name or of all, and count it. No stored voice is touched."""
    kept = _kept()
    doomed = [each for key, versions in kept.items() if name is None or key == stored_name(name) for each in versions]
    if not doomed:
        return 0
    with _changing():
        for each in doomed:
            ownership.delete_named(each.path)
    return len(doomed)
