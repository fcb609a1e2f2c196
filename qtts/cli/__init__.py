"""The `qtts` command. Each module here adds its subcommands, and translates their flags to the library."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from qtts import __version__
from qtts.cli.completion import answer_shell
from qtts.cli.settings import attach
from qtts.terminal import Parser, run, with_examples

_GROUPS = "speak", "voice", "models", "examine", "serve", "speechd", "bench", "settings", "completion"
_EXAMPLES = {
    'qtts speak "Hello there."': "start here; it downloads a model once",
    "qtts speak --help": "more examples: files, books and voices",
    "qtts voice list": "the voices that you can use",
    "qtts serve": "a page and an API on this machine",
}


def _parser(groups: Sequence[str] = _GROUPS) -> argparse.ArgumentParser:
    parser = Parser(prog="qtts", **with_examples("Offline neural text-to-speech for CPUs.", _EXAMPLES))
    parser.add_argument("--version", action="version", version=f"qtts {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in groups:
        importlib.import_module(f"{__name__}.{group}").add_commands(commands)
    attach(commands)
    parser.set_defaults(from_settings=frozenset())  # the names of the arguments that the user's file gave
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    if "_ARGCOMPLETE" in os.environ:
        answer_shell(_parser())
    words = list(sys.argv[1:] if arguments is None else arguments)
    groups = ["speak"] if words[:1] == ["speak"] else _GROUPS  # a listener waits for no other command's imports
    return run(lambda: _parser(groups), words)
