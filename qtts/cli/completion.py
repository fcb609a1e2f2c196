"""`qtts completion`, and the answers that a shell gets when Tab is pressed."""

import argparse
from collections.abc import Callable, Iterable
from typing import Any

from qtts.models import installed
from qtts.models.usable import usable_voices
from qtts.terminal import Commands, add_command
from qtts.voices import store

# By an argument's name, after its command where the name alone does not tell.
_NAMES: dict[str, Callable[[], Iterable[str]]] = {
    **dict.fromkeys(("model", "design_model", "qtts remove name"), installed.names),
    **dict.fromkeys(("voice", "quote_voice"), lambda: (each.name for each in usable_voices())),
    **dict.fromkeys(("voice remove name", "voice export name"), store.names),
    **dict.fromkeys(("voice restore name", "voice purge name"), store.deleted),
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

    def values(prefix: str, action: argparse.Action, parser: argparse.ArgumentParser, **_: Any) -> list[str]:
        command = " ".join(parser.prog.split()[-2:])
        source = _NAMES.get(action.dest) or _NAMES.get(f"{command} {action.dest}")
        names = source() if source else ()
        return [name for name in names if _begins(name, prefix)] or argcomplete.FilesCompleter()(prefix)

    completer: Any = values
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=completer, validator=_begins)
