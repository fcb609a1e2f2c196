"""`qtts bench`."""

import argparse
import json
from typing import Any

from qtts.cli import flags
from qtts.cli.running import UsageError
from qtts.tools.bench.scenarios import SCENARIOS, scenarios


def add_commands(commands: flags.Commands) -> None:
    summary = "time a model on this machine, with no download"
    parser = commands.add_parser("bench", help=summary, description=summary)
    add_bench_flags(parser)
    parser.set_defaults(run=_bench)


def add_bench_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-m", "--model", help="a name or a path (default: the catalogue's first)")
    parser.add_argument("--quant", help=f"{flags.QUANT_HELP}; generated weights stand in if that is not installed")
    parser.add_argument(
        "--scenario", action="append", choices=SCENARIOS, help="may be repeated (default: sentence, text and listener)"
    )
    parser.add_argument(
        "--frames", type=int, metavar="N", help="frames in a segment (default: 100 alone, 50 to 55 in a text)"
    )
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="timed runs (default: 3)")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument("--codebooks", type=int, metavar="N", help="Kyutai 1.6B: how many to generate")
    parser.add_argument("--cfg-alpha", type=float, metavar="X", help="Kyutai: the strength of guidance")
    flags.add_load_flags(parser)


def speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that change how much work a frame is."""
    return {name: value for name in ("codebooks", "cfg_alpha") if (value := getattr(arguments, name)) is not None}


def check_counts(arguments: argparse.Namespace) -> None:
    for name in ("frames", "runs"):
        if (count := getattr(arguments, name)) is not None and count < 1:
            raise UsageError(f"--{name} must be 1 or more, not {count}.")


def _bench(arguments: argparse.Namespace) -> None:
    from qtts.tools.bench.measure import bench, choose_subject
    from qtts.tools.bench.report import print_bench

    check_counts(arguments)
    options = flags.load_options(arguments)
    subject = choose_subject(arguments.model, arguments.quant)
    result = bench(
        subject, options, scenarios(arguments.scenario, arguments.frames), arguments.runs, speech_options(arguments)
    )
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_bench(result)
