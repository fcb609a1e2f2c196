"""`qtts pull`, `models`, `remove`, `convert` and `inspect`."""

import argparse
import collections
from pathlib import Path
from typing import Any

import qtts
from qtts.errors import ModelError
from qtts.families import families, find_model
from qtts.machine import data_folder
from qtts.store import catalogue
from qtts.terminal import QUANT_HELP, Commands, add_command, print_table, size_text


def add_commands(commands: Commands) -> None:
    add_command(commands, "models", "list the catalogue and what is installed", _models)

    pulling = add_command(commands, "pull", "download, convert and install a model of the catalogue", _pull)
    pulling.add_argument("name", metavar="NAME", help="a name from `qtts models`")
    pulling.add_argument("--quant", help=f"{QUANT_HELP} (default: as installed, or the catalogue's)")

    remove = add_command(commands, "remove", "delete an installed model, with its caches and download", _remove)
    remove.add_argument("name", metavar="NAME", help="a name from `qtts models`")

    convert = add_command(commands, "convert", "turn a checkpoint into a model folder", _convert)
    convert.add_argument(
        "source", metavar="SRC", help="a checkpoint folder, OWNER/NAME[@REVISION], or a Pocket TTS YAML (path or hf://)"
    )
    convert.add_argument("out", metavar="OUT", type=Path, help="the folder to write to")
    convert.add_argument("--quant", default="q8_0", help=f"{QUANT_HELP} (default: q8_0; f32 is lossless)")
    for parser in (pulling, convert):
        parser.add_argument("--keep", action="store_true", help="keep the download, to convert it again later")
        parser.add_argument(
            "--no-calibration",
            action="store_true",
            help="round types under 8 bits to the nearest value: minutes quicker, and less exact",
        )
        parser.add_argument(
            "--vocoder", metavar="TYPE", help="f32, or for Qwen3-TTS int8: faster, lossy, and calibrated now"
        )
        parser.add_argument(
            "--vocoder-snr",
            type=float,
            metavar="DB",
            help="layers stay f32 if int8 would take the vocoder under this signal-to-noise ratio (default: 30)",
        )

    inspect = add_command(commands, "inspect", "say what a model holds, without loading it", _inspect)
    inspect.add_argument("path", metavar="PATH", help="a model's folder or name, or any .gguf file")
    inspect.add_argument("--tensors", action="store_true", help="list each tensor of a .gguf file too")


def _models(arguments: argparse.Namespace) -> None:
    installed = catalogue.installed()
    rows = [("NAME", "INSTALLED", "DOWNLOAD", "ABOUT", "LICENCE")]
    for name, entry in catalogue.entries().items():
        state = f"{installed[name].quant}, {size_text(installed[name].size)}" if name in installed else "no"
        rows.append((name, state, size_text(entry.download_bytes), entry.summary, entry.licence))
    print_table(rows)
    default = next(iter(installed), catalogue.default_name())
    print(f"\nWithout -m, qtts speak uses {default}. Models are kept in {data_folder() / 'models'}")


def pull(
    name: str,
    quant: str | None = None,
    keep: bool = False,
    vocoder: str | None = None,
    vocoder_snr: float | None = None,
    calibration: bool = True,
) -> Path:
    """Install a model, and speak once to fill the caches for a quick start."""
    folder = catalogue.install(name, quant, keep, vocoder, vocoder_snr, calibration)
    with qtts.load(folder) as model:
        model.warm_up()
    return folder


def _conversion_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("quant", "keep", "vocoder", "vocoder_snr")}
    return options | {"calibration": not arguments.no_calibration}


def _pull(arguments: argparse.Namespace) -> None:
    folder = pull(arguments.name, **_conversion_options(arguments))
    print(f"{arguments.name} is ready in {folder}")


def _remove(arguments: argparse.Namespace) -> None:
    catalogue.remove(arguments.name)
    print(f"Removed {arguments.name}.")


def _convert(arguments: argparse.Namespace) -> None:
    from qtts.store.convert import convert

    print(f"Wrote {convert(arguments.source, arguments.out, **_conversion_options(arguments))}")


def _inspect(arguments: argparse.Namespace) -> None:
    from qtts.calibration import record
    from qtts.files.gguf_file import GGUFFile

    path = catalogue.locate_installed(arguments.path)
    facts: dict[str, Any] = {}
    is_gguf = path.is_file() and path.suffix.lower() == ".gguf"
    if not is_gguf or any(family.recognises(path) for family in families().values()):  # a codec has no family
        family, path = find_model(path)
        facts = {"family": family.name, **family.describe(path)}
    facts = {"file": path, "file size": size_text(path.stat().st_size), **facts}
    tensors = []
    if path.suffix.lower() == ".gguf":
        file = GGUFFile(path)
        tensors = list(file.tensors.values())
        kinds = collections.Counter(tensor.type.name for tensor in tensors)
        facts["architecture"] = file.architecture
        facts["tensors"] = [f"{len(tensors)} in all", *(f"{count} {kind}" for kind, count in kinds.most_common())]
        facts["parameters"] = f"{sum(tensor.size for tensor in tensors):,}"
        facts |= record.facts(file)
    elif arguments.tensors:
        raise ModelError(f"{path} is not a .gguf file, so its tensors cannot be listed. Leave out --tensors.")
    print_table([(name, _fact_text(value)) for name, value in facts.items()])
    if arguments.tensors:
        print()
        print_table([(each.name, each.type.name, " x ".join(map(str, each.shape))) for each in tensors])


def _fact_text(value: Any) -> str:
    if isinstance(value, dict):  # names, grouped by what is said of them
        groups: dict[str, list[str]] = {}
        for name, said in value.items():
            groups.setdefault(said, []).append(name)
        return "; ".join(f"{said}: {', '.join(names)}" for said, names in groups.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return str(value)
