"""`qtts speechd`."""

import argparse
import contextlib
import logging
import os
import sys
from pathlib import Path

from qtts.audio.filters import require_tempo
from qtts.cli.text_input import read_replacements
from qtts.models import installed
from qtts.options import COMMON_OPTIONS, LOAD_OPTIONS, flag_for
from qtts.speechd import module, setup
from qtts.speechd.voices import Voices
from qtts.terminal import (
    Commands,
    UsageError,
    add_command,
    add_load_flags,
    add_option_flags,
    given_options,
    load_options,
)

if sys.platform == "linux":
    import fcntl

log = logging.getLogger("qtts")
_OPTIONS = [COMMON_OPTIONS[name] for name in ("voice", "speed", "volume", "replace")]
_RESTART = "It takes effect at your next login, or after: killall -HUP speech-dispatcher"


def add_commands(commands: Commands) -> None:
    summary = "be the voice of a Linux desktop, as a module of speech-dispatcher"
    parser = add_command(commands, "speechd", summary, _run)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--install", action="store_true", help="make it this user's default, with the flags given")
    either.add_argument("--uninstall", action="store_true", help="undo that")
    parser.add_argument("-m", "--model", help="of the default voice: an installed one, or a path (default: the first)")
    add_option_flags(parser, "speech options", _OPTIONS)
    add_load_flags(parser)


def _voices(arguments: argparse.Namespace) -> Voices:
    os.environ["HF_HUB_OFFLINE"] = "1"  # no program that speaks may start a download
    options = given_options(arguments, _OPTIONS)
    if len(voices := options.pop("voice", [None])) > 1:
        raise UsageError("The desktop has one default voice. Give --voice once.")
    require_tempo()
    options |= {"voice": voices[0], "replace": read_replacements(options.get("replace", []))}
    return Voices(arguments.model, options, load_options(arguments))


def _flags(arguments: argparse.Namespace) -> list[str]:
    """The flags that were typed, with absolute paths. The settings file is read anew at each start."""
    flags = ["--no-settings"] if arguments.no_settings else []
    for name in ("model", *(option.name for option in _OPTIONS), *LOAD_OPTIONS):
        if (given := getattr(arguments, name)) is not None and name not in arguments.from_settings:
            for value in map(str, given if isinstance(given, list) else [given]):
                is_path = not installed.is_name(value) if name == "model" else os.path.isfile(value)  # noqa: PTH113
                flags.append(f"{flag_for(name)}={Path(value).expanduser().absolute() if is_path else value}")
    return flags


def _serve(arguments: argparse.Namespace) -> None:
    if sys.stdin.isatty():
        raise UsageError("speech-dispatcher runs this command itself. To set that up, add --install.")
    with os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # whatever a library prints goes to the module's log
        if sys.platform == "linux":  # a stop is heard only once the server has read what the pipe holds
            with contextlib.suppress(OSError):
                fcntl.fcntl(replies, fcntl.F_SETPIPE_SZ, 4096)
        module.serve(sys.stdin.buffer, replies, lambda: _voices(arguments))


def _run(arguments: argparse.Namespace) -> None:
    if arguments.uninstall:
        if set(_flags(arguments)) - {"--no-settings"}:
            raise UsageError("--uninstall takes no model and no options. Leave them out.")
        log.info("%s", f"Removed. {_RESTART}" if setup.uninstall() else "qtts was not set up for speech-dispatcher.")
    elif arguments.install:
        setup.require_server()
        model = _voices(arguments).default.model  # a voice that cannot speak must not become the default
        setup.install(_flags(arguments))
        log.info("speech-dispatcher will speak with %s. %s", model, _RESTART)
    else:
        _serve(arguments)
