"""`qtts inspect` and `qtts verify`."""

import argparse
import collections
import json
import re
from typing import Any

from qtts.cli.models import about, fact_text
from qtts.errors import ModelError, printable
from qtts.families import families, find_model
from qtts.families.base import Fact
from qtts.models import installed
from qtts.models.locate import locate_installed
from qtts.terminal import Commands, add_command, print_table, size_text

_STATED = {"licence": "general.license", "source": "general.source.url", "requantised from": "qtts.source_type"}
_COLUMNS = {
    "talker_kl": ("TALKER KL", "{:.2g}"),
    "talker_top1": ("TOP-1", "{:.1%}"),
    "predictor_kl": ("PREDICTOR KL", "{:.2g}"),
    "predictor_top1": ("TOP-1", "{:.1%}"),
    "latent_snr_db": ("LATENT SNR", "{:.1f} dB"),
}


def add_commands(commands: Commands) -> None:
    inspect = add_command(commands, "inspect", "say what a model holds, without loading it", _inspect)
    inspect.add_argument("path", metavar="PATH", help="a model's folder or name, or any .gguf file")
    inspect.add_argument("--tensors", action="store_true", help="list each tensor of a .gguf file too")
    inspect.add_argument("--json", action="store_true", help="print the facts as JSON")

    summary = "measure a converted model against its source weights"
    parser = add_command(commands, "verify", summary, _verify)
    parser.add_argument("model", metavar="MODEL", help="an installed model's name, or a model's folder or file")
    parser.add_argument("--source", metavar="SRC", help="as for convert (default: what the model was converted from)")
    parser.add_argument("--keep", action="store_true", help="keep the source's download")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _inspect(arguments: argparse.Namespace) -> None:
    from qtts.calibration import record
    from qtts.weights.gguf_file import GGUFFile

    path = locate_installed(arguments.path)
    facts: dict[str, Any] = {}
    is_gguf = path.is_file() and path.suffix.lower() == ".gguf"
    if not is_gguf or any(family.recognises(path) for family in families().values()):  # a codec has no family
        family, path = find_model(path)
        facts = {"family": family.name, **family.describe(path)}
    size = path.stat().st_size
    facts = {"file": str(path), "file size": size if arguments.json else size_text(size), **facts}
    if installed.is_name(arguments.path):
        licence = about(arguments.path, installed.find(arguments.path))["licence"]
        facts |= {"licence": licence} if licence else {}
    tensors = []
    if path.suffix.lower() == ".gguf":
        file = GGUFFile(path)
        tensors = list(file.tensors.values())
        kinds = collections.Counter(tensor.type.name for tensor in tensors)
        facts["architecture"] = file.architecture
        for fact, key in _STATED.items():
            if stated := file.fields.text(key, ""):
                facts.setdefault(fact, printable(stated, 200))
        counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
        facts["tensors"] = Fact.of("{count} in all, " + counts, count=len(tensors), types=dict(kinds.most_common()))
        parameters = sum(tensor.size for tensor in tensors)
        facts["parameters"] = parameters if arguments.json else f"{parameters:,}"
        facts |= record.facts(file)
    elif arguments.tensors:
        raise ModelError(f"{path} is not a .gguf file, so its tensors cannot be listed. Leave out --tensors.")
    listed = [
        {"name": each.name, "type": each.type.name, "shape": each.shape, "bytes": each.nbytes} for each in tensors
    ]
    show = _print_json if arguments.json else _print_facts
    show(facts, listed if arguments.tensors else None)


def _print_json(facts: dict[str, Any], tensors: list[dict[str, Any]] | None) -> None:
    data: dict[str, Any] = {}
    for name, value in facts.items():
        data[re.sub(r"\W+", "_", name)] = value.values if isinstance(value, Fact) else value
    if tensors is not None:
        data["tensors"]["list"] = tensors
    print(json.dumps(data, indent=2))


def _print_facts(facts: dict[str, Any], tensors: list[dict[str, Any]] | None) -> None:
    print_table([(name, fact_text(value)) for name, value in facts.items()])
    if tensors is not None:
        print()
        print_table([(each["name"], each["type"], " x ".join(map(str, each["shape"]))) for each in tensors])


def _verify(arguments: argparse.Namespace) -> None:
    from qtts.models.verify import verify

    result = verify(arguments.model, arguments.source, keep=arguments.keep)
    if arguments.json:
        print(json.dumps(result, indent=2))
        return
    if "note" in result:
        print(result["note"])
        return
    print(f"{result['model']} ({result['weight_type']}) against {result['source']}, over {result['frames']} frames\n")
    names = list(next(iter(result["kv_cache"].values())))
    rows = [["KV CACHE", *(_COLUMNS[name][0] for name in names)]]
    for kv_type, figures in result["kv_cache"].items():
        rows.append([kv_type, *(_COLUMNS[name][1].format(figures[name]) for name in names)])
    print_table(rows)
    snr, worst, hiss, floor = (result[f"vocoder_{name}_db"] for name in ("snr", "worst", "hiss", "floor"))
    if snr > 199:
        print("\nVocoder SNR: no difference")
        return
    print(f"\nVocoder SNR: {snr:.1f} dB, and {worst:.1f} dB in the worst stretch")
    print(f"Noise added to pauses: {hiss:.1f} dB under the speech; the source's pauses are {floor:.1f} dB under it")
