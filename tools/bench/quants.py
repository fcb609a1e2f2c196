"""One sentence at each weight type, in turns: `python -m qtts.tools.bench.quants`."""

import argparse
import sys

from qtts.models.costs import QUANTS
from qtts.terminal import Parser, print_table, run
from qtts.tools.bench.measure import Engine, choose_subject, measure
from qtts.tools.bench.scenarios import check_counts, scenarios


def _compare(arguments: argparse.Namespace) -> None:
    check_counts(arguments)
    quants = arguments.quant or QUANTS
    engines = {quant: Engine.ours(choose_subject(arguments.model, quant), {}) for quant in quants}
    (sentence,) = scenarios(["sentence"], arguments.frames)
    results = measure(engines, [sentence], arguments.runs)
    medians = {quant: each["scenarios"][sentence.name]["median"] for quant, each in results.items()}
    rows = [["Type", "GB read a frame", "RTF, median", f"Speed against {quants[0]}", "Peak memory (GB)"]]
    for quant, figures in medians.items():
        read, speed = results[quant]["bytes_per_frame"] / 1e9, medians[quants[0]]["rtf"] / figures["rtf"]
        rows.append([quant, *(f"{each:.2f}" for each in (read, figures["rtf"], speed, figures["peak_memory_gb"]))])
    print_table(rows)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(prog="python -m qtts.tools.bench.quants", description="Time one sentence at each weight type.")
    parser.add_argument("-m", "--model", help="a name from the catalogue (default: its first)")
    parser.add_argument("--quant", action="append", help=f"may be repeated (default: {', '.join(QUANTS)})")
    parser.add_argument("--frames", type=int, default=100, metavar="N", help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="default: %(default)s")
    parser.set_defaults(run=_compare)
    return parser


if __name__ == "__main__":
    sys.exit(run(_parser, None))
