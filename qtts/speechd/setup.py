"""Adding the module to the user's speech-dispatcher, and taking it out again."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from qtts.errors import OutputError
from qtts.files import atomic, ownership

SYSTEM_CONFIG = Path("/etc/speech-dispatcher/speechd.conf")
_TAG = b"  # added by qtts speechd --install"
# As shipped, the server blanks signs such as % & + and splits 3.5 in two. Orca needs it to name punctuation.
_KEEP_SIGNS = [b'SymbolsPreproc "no"', b'BeginClient "*:orca:*"', b'SymbolsPreproc "char"', b"EndClient"]
_OWN_CHOICE_OF_SIGNS = re.compile(rb"""(?im)^\s*SymbolsPreproc\s+["']?(?!char)\w""")
_OPEN_SECTION = re.compile(rb"(?ims)^\s*BeginClient\s(?!.*^\s*EndClient)")
_CHECKSUM = b"# qtts replaces or removes this file only while it is unchanged: "


def _paths() -> tuple[Path, Path]:
    """The program that the server runs, where it looks for a user's modules, and the user's configuration."""
    launcher = platformdirs.user_data_path() / ".." / "libexec" / "speech-dispatcher-modules" / "sd_qtts"
    return launcher, platformdirs.user_config_path() / "speech-dispatcher" / "speechd.conf"


def _signed(script: bytes) -> bytes:
    return script + _CHECKSUM + hashlib.sha256(script).hexdigest().encode() + b"\n"


def _expected_checksums(launcher: Path) -> list[str]:
    """Return the checksum that the launcher has if it is as we wrote it."""
    script = launcher.read_bytes().partition(_CHECKSUM)[0] if launcher.is_file() else b""
    return [hashlib.sha256(_signed(script)).hexdigest()]


def _new_config() -> bytes:
    """The server reads a user's file instead of the system's."""
    return b'Include "%s"\n' % bytes(SYSTEM_CONFIG)


def _users_lines(config: Path) -> bytes:
    if not config.exists():
        return _new_config()
    return b"".join(line for line in config.read_bytes().splitlines(keepends=True) if not line.rstrip().endswith(_TAG))


def _names_modules(config: bytes, seen: frozenset[Path] = frozenset()) -> bool:
    """The server finds modules by itself only if no line names one. So ours must not be the first that does."""
    patterns = [os.fsdecode(each) for each in re.findall(rb"""(?im)^\s*Include\s+["']?([^"'\r\n#]*[^"'\s#])""", config)]
    paths = {path for each in patterns for path in Path("/").glob(str(SYSTEM_CONFIG.parent / each).lstrip("/"))}
    included = (_names_modules(path.read_bytes(), seen | paths) for path in paths - seen if path.is_file())
    return bool(re.search(rb"(?im)^\s*AddModule\s", config)) or any(included)


def require_server() -> None:
    if not SYSTEM_CONFIG.is_file() and not _paths()[1].is_file():
        raise OutputError(
            f"speech-dispatcher is not installed: there is no {SYSTEM_CONFIG}. It is for Linux; "
            "on Debian, run: sudo apt install speech-dispatcher"
        )


def install(flags: Sequence[str]) -> None:
    """Make `qtts speechd` with these flags the default module."""
    launcher, config = _paths()
    ownership.require_ours(launcher, _expected_checksums(launcher))
    ownership.require_unprotected(config)
    home = [f"QTTS_HOME={Path(folder).expanduser().absolute()}"] if (folder := os.environ.get("QTTS_HOME")) else []
    command = shlex.join(["env", *home, sys.executable, "-P", "-m", "qtts", "speechd", *flags])
    theirs = _users_lines(config)
    # The server bears a section that is left open at the end, but does not start if our lines fall inside it.
    ours = [b"EndClient"] if _OPEN_SECTION.search(theirs) else []
    if _names_modules(theirs):
        ours.append(b'AddModule "qtts" "sd_qtts" "qtts.conf"')
    ours += [b"DefaultModule qtts", b"Timeout 0"]  # or the server would end, and the model with it, after 5 s idle
    if not _OWN_CHOICE_OF_SIGNS.search(theirs):
        ours += _KEEP_SIGNS
    for path in (launcher, config):
        atomic.make_folder(path.parent)
    with atomic.replacing(launcher) as partial:
        partial.write_bytes(_signed(os.fsencode(f"#!/bin/sh\nexec {command}\n")))
        partial.chmod(0o755)
    atomic.write_bytes(config, theirs.removesuffix(b"\n") + b"\n" + b"".join(line + _TAG + b"\n" for line in ours))


def uninstall() -> bool:
    """Undo `install`, and say whether there was anything to undo."""
    launcher, config = _paths()
    theirs = _users_lines(config)
    has_ours = config.exists() and theirs != config.read_bytes()
    if has_ours and theirs == _new_config() and not config.is_symlink():
        ownership.delete_named(config)
    elif has_ours:
        atomic.write_bytes(config, theirs)
    was_deleted = ownership.delete_if_ours(launcher, _expected_checksums(launcher))
    if os.path.lexists(launcher):
        raise OutputError(f"{launcher} stays, since qtts did not write it or it has been edited. Delete it by hand.")
    return has_ours or was_deleted
