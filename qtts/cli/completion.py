"""`qtts completion`, and the answers that a shell gets when Tab is pressed."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

from qtts.models import installed
from qtts.models.usable import usable_voices
from qtts.terminal import Commands, add_command

_NAMES: dict[str, Callable[[], Iterable[str]]] = {
    **dict.fromkeys(("model", "design_model"), installed.names),
    **dict.fromkeys(("voice", "quote_voice"), lambda: (each.name for each in usable_voices())),
}


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "completion", "print the script that lets a shell complete this command", _print)
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def _print(arguments: argparse.Namespace) -> None:
    import argcomplete

    print(argcomplete.shellcode(["qtts"], shell=arguments.shell))


def _begins(name: str, prefix: str) -> bool:
    return name.casefold().startswith(prefix.casefold())


def answer_shell(parser: argparse.ArgumentParser) -> None:
    """Give the shell its choices, and end the process."""
    import argcomplete

    def values(prefix: str, action: argparse.Action, **_: Any) -> list[str]:
        names = _NAMES[action.dest]() if action.dest in _NAMES else ()
        return [name for name in names if _begins(name, prefix)] or argcomplete.FilesCompleter()(prefix)

    completer: Any = values
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=completer, validator=_begins)
