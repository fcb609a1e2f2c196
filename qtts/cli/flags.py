"""Flags made from the library's option tables, so that a new option needs no work here."""

import argparse
from collections.abc import Iterable
from typing import Any, TypeAlias

from qtts.cli.text_input import read_replacements
from qtts.families import families
from qtts.options import COMMON_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS, LoadOptions, Option

Commands: TypeAlias = "argparse._SubParsersAction[Any]"
QUANT_HELP = "the weight type: f32, f16, bf16, q8_0, q5_0, q4_0, or mixed (Qwen3-TTS: a q8_0 talker, a q5_0 predictor)"
_REPEATABLE = {"providers", "replace", "voice"}


def _speech_table() -> list[Option]:
    own = {option.name: option for family in families().values() for option in family.options}
    return list((COMMON_OPTIONS | MODEL_OPTIONS | own).values())


def _add(parser: argparse.ArgumentParser, title: str, options: Iterable[Option]) -> None:
    group = parser.add_argument_group(title)
    for option in options:
        settings: dict[str, Any] = {"help": option.help.replace("%", "%%")}
        if option.kind is bool:
            settings["action"] = argparse.BooleanOptionalAction
        elif option.kind in (int, float):
            settings |= {"type": option.kind, "metavar": "N" if option.kind is int else "X"}
        elif option.name in _REPEATABLE:
            settings["action"] = "append"
        if option.name == "replace":
            settings |= {"metavar": "WORD=SPOKEN", "help": "or a file of such lines; may be repeated"}
        group.add_argument("--" + option.name.replace("_", "-"), **settings)


def _given(arguments: argparse.Namespace, options: Iterable[Option]) -> dict[str, Any]:
    values = ((option, getattr(arguments, option.name)) for option in options)
    return {option.name: option.check(value) for option, value in values if value is not None}


def add_load_flags(parser: argparse.ArgumentParser) -> None:
    _add(parser, "load options", LOAD_OPTIONS.values())


def add_speech_flags(parser: argparse.ArgumentParser) -> None:
    _add(parser, "speech options (defaults come from the model)", _speech_table())


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, checked now so that a slip does not cost a download."""
    options = _given(arguments, LOAD_OPTIONS.values())
    LoadOptions.parse(options)
    return options


def speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = _given(arguments, _speech_table())
    if len(options.get("voice", ())) == 1:
        (options["voice"],) = options["voice"]
    if "replace" in options:
        options["replace"] = read_replacements(options["replace"])
    return options
