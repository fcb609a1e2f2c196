"""The user's own defaults: a TOML file whose keys are the flags of `qtts speak`.

A flag that was not given is None, so a new one needs no work here unless it suits only some runs.
"""

import argparse
import difflib
import os
import tomllib
from pathlib import Path
from typing import Any

import platformdirs

from qtts.errors import OptionError, one_line
from qtts.machine import data_folder
from qtts.models import installed
from qtts.models.preview import is_published
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS, Option, flag_for
from qtts.text.decoding import decode_text
from qtts.voices import store

_OF_ONE_RUN = {
    *("help", "no_settings", "file", "encoding", "raw", "output", "subtitles", "dry_run"),
    *("list_chapters", "chapters", "title", "author", "cover", "retake", "restart"),
}
OF_SOME_MODELS = MODEL_OPTIONS | FAMILY_OPTIONS
_OPTIONS = LOAD_OPTIONS | COMMON_OPTIONS | OF_SOME_MODELS
# Only loading tells whether a model takes these, so they go with the file's own model.
OF_ITS_MODEL = LOAD_OPTIONS.keys() - {"threads", "vocoder_threads", "providers"}
OF_ITS_VOICE = "transcript", "voice_start"


def path() -> Path:
    """Where the file is. `QTTS_HOME` moves it too, so that a separate home is separate in everything."""
    folder = data_folder() if os.environ.get("QTTS_HOME") else platformdirs.user_config_path("qtts", appauthor=False)
    return folder / "settings.toml"


def key_for(name: str) -> str:
    return name.replace("_", "-")


def flags_of(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {action.dest: action for action in parser._actions if action.option_strings}


def _is_path(name: str, value: str) -> bool:
    """Whether this is a file's name. What the file calls a name stays one, as it does on the command line."""
    is_bare = Path(value).name == value
    if name == "model":
        is_there = os.path.exists(path().parent / value)  # noqa: PTH110  (Path's raises for odd names)
        return not installed.is_name(value) and (is_there or not is_bare or value.endswith((".gguf", ".onnx")))
    if name in ("voice", "quote_voice"):
        is_name = is_published(value) or store.holds(value)
        return not is_name and bool(Path(value).suffix or not is_bare)
    return name == "codec" or (name == "replace" and "=" not in value)


def _checked(flag: argparse.Action, value: Any) -> Any:
    """Check one value, and give it as the flag would have."""
    kind: Any = flag.type if flag.type in (int, float) else str
    if flag.nargs == 0:
        kind = bool
    if kind is str and type(value) is int:  # a speaker or a device may go by its number
        value = str(value)
    if kind is bool and not isinstance(value, bool):
        raise OptionError(f"{flag.dest} must be true or false, with no quotation marks, not {value!r:.60}.")
    option = _OPTIONS.get(flag.dest)
    value = (option if option and option.kind is kind else Option(flag.dest, kind, "")).check(value)
    if kind is not str:
        return value
    if not value.strip() or any(each < " " for each in value if flag.dest not in ("instruct", "transcript")):
        raise OptionError(f"{flag.dest} cannot be {value!r:.60}. Give a value, in 'single quotes' if it has a \\.")
    if _is_path(flag.dest, value):
        value = str(path().parent / os.path.expanduser(value))  # noqa: PTH111
    return flag.type(value) if callable(flag.type) else value


def _settings(table: dict[str, Any], flags: dict[str, argparse.Action]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in flags:
            close = difflib.get_close_matches(name.lower(), flags.keys() - _OF_ONE_RUN, n=1, cutoff=0.7)
            hint = f"Did you mean {key_for(close[0])}? " if close else ""
            raise OptionError(f"There is no setting {key!r:.60}. {hint}Keys are flags of `qtts speak`, in no [table].")
        if name in _OF_ONE_RUN:
            raise OptionError(
                f"{key} is about one run, so it can have no default. Remove it, and use {flag_for(name)}."
            )
        if name in settings:
            raise OptionError(f"{key} is set twice. Keep one.")
        if name in OF_ITS_MODEL and "model" not in table:
            raise OptionError(f"{key} suits only some models. Set model too, or remove it.")
        if name in OF_ITS_VOICE and "voice" not in table:
            raise OptionError(f"{key} is about a recording. Set that as voice too, or remove it.")
        if isinstance(flags[name], argparse._AppendAction):
            if values := [_checked(flags[name], each) for each in (value if isinstance(value, list) else [value])]:
                settings[name] = values
        else:
            settings[name] = _checked(flags[name], value)
    return settings


def read(flags: dict[str, argparse.Action]) -> dict[str, Any]:
    """The file's settings, checked and converted as these flags would have done it."""
    if not os.path.lexists(file := path()):
        return {}
    try:
        return _settings(tomllib.loads(decode_text(file.read_bytes(), str(file))), flags)
    except tomllib.TOMLDecodeError as error:
        raise OptionError(
            f"{file} is not TOML: {one_line(error)}. Write lines such as speed = 1.2 and voice = 'ryan'."
        ) from error
    except OptionError as error:
        raise OptionError(f"In {file}: {error}") from error
