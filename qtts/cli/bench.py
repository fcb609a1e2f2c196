"""`qtts bench`."""

import argparse
import dataclasses
import json

from qtts.options import LoadOptions
from qtts.terminal import Commands, add_command, load_options
from qtts.tools.bench.projection import most_exact, scaled_rtf
from qtts.tools.bench.report import print_bench
from qtts.tools.bench.scenarios import SCENARIOS, add_bench_flags, check_counts, scenarios, speech_options


def add_commands(commands: Commands) -> None:
    summary = "time a model on this machine, with no download"
    parser = add_command(commands, "bench", summary, _bench)
    add_bench_flags(parser)
    parser.add_argument("--retune", action="store_true", help="choose the kernels' settings for this machine again")


def _bench(arguments: argparse.Namespace) -> None:
    from qtts.families.compiled import tuned_kernels
    from qtts.tools.bench.limits import probe_machine, stage_limits
    from qtts.tools.bench.measure import Engine, choose_subject, heading, measure

    check_counts(arguments)
    options = load_options(arguments)
    subject = choose_subject(arguments.model, arguments.quant)
    tuned = tuned_kernels(again=arguments.retune)
    engines = {"qtts": Engine.ours(subject, options, speech_options(arguments))}
    figures = measure(engines, scenarios(arguments.scenario, arguments.frames), arguments.runs)["qtts"]
    machine = probe_machine(figures["threads"])
    result = heading(subject) | figures | {"probe": dataclasses.asdict(machine), "projected_rtf": machine.table()}
    sentence = figures["scenarios"].get(SCENARIOS["sentence"].name)
    facts = figures | {"vocoder_threads": LoadOptions.parse(options).vocoder_threads}
    result["limits"] = stage_limits(subject.name, facts, sentence["median"], machine) if sentence else []
    result["tuned"] = dataclasses.asdict(tuned)
    by_quant = result["projected_rtf"].get(subject.name)
    if sentence and "talker_ms_per_frame" in sentence["median"]:
        by_quant = scaled_rtf(sentence["median"], figures["weight_type"])
    result |= {"rtf_by_quant": by_quant, "recommended_quant": by_quant and most_exact(by_quant)}
    if arguments.json:
        print(json.dumps(result, indent=2))
    else:
        print_bench(result)
