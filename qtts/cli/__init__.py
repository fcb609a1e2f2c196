"""The `qtts` command. Each module here adds its subcommands, and translates their flags to the library."""

import argparse
from collections.abc import Sequence

from qtts import __version__
from qtts.cli import bench, models, serve, speak, verify, voice
from qtts.terminal import Parser, run


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="qtts", description="Offline neural text-to-speech for CPUs.")
    parser.add_argument("--version", action="version", version=f"qtts {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (speak, voice, models, verify, serve, bench):
        group.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    return run(_parser, arguments)
