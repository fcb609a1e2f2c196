"""`qtts pull`, `models`, `remove`, `convert` and `export`."""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import qtts
from qtts.errors import ModelError
from qtts.families import find_model
from qtts.files.hub import Source
from qtts.machine import limited_cores
from qtts.models import catalogue, installed
from qtts.options import CONVERT_OPTIONS
from qtts.terminal import Commands, UsageError, add_command, add_option_flags, given_options, print_table, size_text

_MOST_VOICES_SHOWN = 12


def add_commands(commands: Commands) -> None:
    models = add_command(commands, "models", "list the catalogue and what is installed", _models)
    models.add_argument("--json", action="store_true", help="print the list as JSON")

    pulling = add_command(commands, "pull", "install a model of the catalogue, or any other under a name", _pull)
    pulling.add_argument(
        "name",
        metavar="NAME",
        help="a name from `qtts models`, or with --as a model's folder or file, a checkpoint or a hub repository",
    )
    pulling.add_argument("--as", dest="new_name", metavar="NAME", help="install it under this name")
    pulling.add_argument("--replace", action="store_true", help="with --as: replace a model that has the name")

    remove = add_command(commands, "remove", "delete an installed model, with its caches and download", _remove)
    remove.add_argument("name", metavar="NAME", help="a name from `qtts models`")

    convert = add_command(commands, "convert", "turn a checkpoint into a model folder, or requantise a model", _convert)
    convert.add_argument(
        "source",
        metavar="SRC",
        help="a checkpoint folder, OWNER/NAME[@REVISION], a Pocket TTS YAML (path or hf://), or a model to requantise",
    )
    convert.add_argument("out", metavar="OUT", type=Path, help="the folder to write to")
    for parser in (pulling, convert):
        add_option_flags(parser, "conversion options", CONVERT_OPTIONS.values())

    export = add_command(commands, "export", "write a model's vocoder as one ONNX file, for other runtimes", _export)
    export.add_argument("model", metavar="MODEL", help="an installed model's name, or a model's folder or file")
    export.add_argument("out", metavar="OUT.onnx", type=Path, help="the file to write")
    export.add_argument("--streaming", action="store_true", help="take a chunk at a time, with the state as inputs")


def about(name: str, present: installed.Installed | None) -> dict[str, Any]:
    """One model, as `qtts models --json` gives it."""
    entry = None if present and present.is_own else catalogue.lookup(name)
    is_single = entry is not None and name in catalogue.entries()
    return {
        "name": name,
        "family": entry.family if entry else present and present.family,
        "summary": (present and present.summary) or (entry.summary if entry else ""),
        "licence": (present and present.licence) or (entry.licence if entry else None),
        "download_bytes": entry.download_bytes if entry and is_single else None,
        "installed": present is not None,
        "quant": present and present.quant,
        "size_bytes": present and present.size,
        "folder": present and str(present.folder),
    }


def _models(arguments: argparse.Namespace) -> None:
    present = installed.models()
    models: list[dict[str, Any]] = [
        about(name, present.get(name)) | {"problem": installed.examine(name).get("problem")}
        for name in installed.names()
    ]
    models = [model for model in models if model["installed"] or model["problem"] or model["download_bytes"]]
    default = next((model["name"] for model in models if model["installed"] and not model["problem"]), None)
    if arguments.json:
        print(json.dumps([model | {"default": model["name"] == default} for model in models], indent=2))
        return
    rows = [("NAME", "INSTALLED", "DOWNLOAD", "ABOUT", "LICENCE")]
    for model in models:
        state = f"{model['quant']}, {size_text(model['size_bytes'])}" if model["installed"] else "no"
        state = "unusable" if model["problem"] else state
        download = size_text(model["download_bytes"]) if model["download_bytes"] else ""
        rows.append((model["name"], state, download, model["summary"], model["licence"] or "not stated"))
    print_table(rows)
    print()
    for model in models:
        if model["problem"]:
            print(f"{model['name']} is unusable. {model['problem']}")
    for each in catalogue.collections():
        print(f"{each.summary} is a model too, as in {each.prefix}{each.example}.")
    chosen = f"uses {default}" if default else "chooses one and pulls it"
    print(f"Without -m, qtts speak {chosen}. Models are kept in {catalogue.models_folder()}")


def _warm(folder: Path) -> Path:
    from qtts.models.model_files import prepare_ready

    if "problem" in installed.describe(folder):  # it may have been installed without its phonemiser's model
        prepare_ready(Source(folder), find_model(folder)[1].name)
    with qtts.load(folder) as model:
        model.warm_up()
    return folder


def pull(name: str, quant: str | None = None, **options: Any) -> Path:
    """Install a model, and speak once to fill the caches for a quick start."""
    from qtts.models.install import install

    return _warm(install(name, quant, **options))


def _pull(arguments: argparse.Namespace) -> None:
    options = given_options(arguments, CONVERT_OPTIONS.values())
    with limited_cores(options.get("threads")):  # for warming up too
        _install(arguments, options)


def _install(arguments: argparse.Namespace, options: dict[str, Any]) -> None:
    name = arguments.name
    if arguments.new_name is not None:
        from qtts.models.install import install_as

        source, name = name, arguments.new_name
        folder = _warm(install_as(source, name, replace=arguments.replace, **options))
    elif arguments.replace:
        raise UsageError("--replace goes with --as. Leave it out.")
    elif not installed.is_name(name) and ("/" in name or os.path.exists(name)):  # noqa: PTH110
        raise ModelError(f"{name} is not in the catalogue, so it needs a name. Run: qtts pull {name} --as NAME")
    else:
        folder = pull(name, **options)
    print(f"{name} is ready in {folder}")
    present = installed.find(name)
    if present and present.summary:
        voices = installed.describe(folder).get("voices", [])
        shown = [*voices[:_MOST_VOICES_SHOWN], *(["..."] if len(voices) > _MOST_VOICES_SHOWN else [])]
        licence = present.licence or "not stated"
        print_table([("about", present.summary), ("voices", fact_text(shown)), ("licence", licence)])


def _remove(arguments: argparse.Namespace) -> None:
    from qtts.models.install import remove

    remove(arguments.name)
    print(f"Removed {arguments.name}.")


def _convert(arguments: argparse.Namespace) -> None:
    from qtts.models.convert import convert

    print(f"Wrote {convert(arguments.source, arguments.out, **given_options(arguments, CONVERT_OPTIONS.values()))}")


def _export(arguments: argparse.Namespace) -> None:
    from qtts.models.export import export_vocoder

    export_vocoder(arguments.model, arguments.out, streaming=arguments.streaming)
    print(arguments.out)


def fact_text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):  # names, grouped by what is said of them
        groups: dict[str, list[str]] = {}
        for name, said in value.items():
            groups.setdefault(said, []).append(name)
        return "; ".join(f"{said}: {', '.join(names)}" for said, names in groups.items()) or "none"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "none"
    return str(value)
