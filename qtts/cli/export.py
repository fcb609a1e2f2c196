"""`qtts export`."""

import argparse
from pathlib import Path

from qtts.terminal import Commands, add_command


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "export", "write a model's vocoder as one ONNX file, for other runtimes", _export)
    parser.add_argument("model", metavar="MODEL", help="an installed model's name, or a model's folder or file")
    parser.add_argument("out", metavar="OUT.onnx", type=Path, help="the file to write")
    parser.add_argument("--streaming", action="store_true", help="take a chunk at a time, with the state as inputs")


def _export(arguments: argparse.Namespace) -> None:
    from qtts.models.export import export_vocoder

    export_vocoder(arguments.model, arguments.out, streaming=arguments.streaming)
    print(arguments.out)
