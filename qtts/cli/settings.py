"""The user's own defaults: a TOML file whose keys are the flags of `qtts speak`, and `qtts settings`.

A flag that was not given is None, so a new one needs no work here unless it suits only some runs.
"""

import argparse
import difflib
import functools
import logging
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from qtts.books.write.destination import is_folder
from qtts.errors import Error, ModelError, OptionError, VoiceError, one_line
from qtts.families import families
from qtts.languages import speaks
from qtts.machine import data_folder
from qtts.models import installed
from qtts.models.choose import likely_model
from qtts.models.first_run import honours
from qtts.models.locate import locate
from qtts.models.preview import Preview
from qtts.models.usable import clones, takes
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, LOAD_OPTIONS, MODEL_OPTIONS, Option
from qtts.terminal import Commands, UsageError, add_command
from qtts.text.decoding import decode_text
from qtts.voices import store
from qtts.voices.voice import Voice, is_voice

log = logging.getLogger("qtts")
_READERS = "speak", "speechd"
_OF_ONE_RUN = {
    *("help", "no_settings", "file", "encoding", "raw", "output", "subtitles", "dry_run"),
    *("list_chapters", "chapters", "title", "author", "cover", "retake", "restart"),
}
_OF_SOME_MODELS = MODEL_OPTIONS | FAMILY_OPTIONS
_OPTIONS = LOAD_OPTIONS | COMMON_OPTIONS | _OF_SOME_MODELS
# Only loading tells whether a model takes these, so they go with the file's own model.
_OF_ITS_MODEL = LOAD_OPTIONS.keys() - {"threads", "vocoder_threads", "providers"}
_OF_ITS_VOICE = "transcript", "voice_start"


def path() -> Path:
    """`QTTS_HOME` moves it too, so that a separate home is separate in everything."""
    folder = data_folder() if os.environ.get("QTTS_HOME") else platformdirs.user_config_path("qtts", appauthor=False)
    return folder / "settings.toml"


def add_commands(commands: Commands) -> None:
    add_command(commands, "settings", "print the path of the file that holds your own defaults", _print_path)


def _print_path(arguments: argparse.Namespace) -> None:
    path().parent.mkdir(parents=True, exist_ok=True)  # so that an editor can save there
    print(path())


def attach(commands: Commands) -> None:
    """Make the commands that speak for this user read the file, once their flags are parsed."""
    for name in _READERS:
        if parser := commands.choices.get(name):
            parser.add_argument("--no-settings", action="store_true", help="ignore the file of `qtts settings`")
            parser.set_defaults(
                run=functools.partial(_run, parser.get_default("run"), parser, commands.choices["speak"])
            )


def _flags(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {action.dest: action for action in parser._actions if action.option_strings}


def _key(name: str) -> str:
    return name.replace("_", "-")


def _is_path(name: str, value: str) -> bool:
    """Whether this is a file's name. What the file calls a name stays one, as it does on the command line."""
    is_bare = Path(value).name == value
    if name == "model":
        is_there = os.path.exists(path().parent / value)  # noqa: PTH110  (Path's raises for odd names)
        return not installed.is_name(value) and (is_there or not is_bare or value.endswith((".gguf", ".onnx")))
    if name in ("voice", "quote_voice"):
        is_published = any(family.is_published_voice(value) for family in families().values())
        is_name = is_published or store.stored_name(value) in store.names()
        return not is_name and bool(Path(value).suffix or not is_bare)
    return name == "codec" or (name == "replace" and "=" not in value)


def _checked(flag: argparse.Action, value: Any) -> Any:
    """One value, as the flag would have given it."""
    kind = bool if flag.nargs == 0 else flag.type if flag.type in (int, float) else str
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
            hint = f"Did you mean {_key(close[0])}? " if close else ""
            raise OptionError(f"There is no setting {key!r:.60}. {hint}Keys are flags of `qtts speak`, in no [table].")
        if name in _OF_ONE_RUN:
            raise OptionError(f"{key} is about one run, so it can have no default. Remove it, and use --{_key(name)}.")
        if name in settings:
            raise OptionError(f"{key} is set twice. Keep one.")
        if name in _OF_ITS_MODEL and "model" not in table:
            raise OptionError(f"{key} suits only some models. Set model too, or remove it.")
        if name in _OF_ITS_VOICE and "voice" not in table:
            raise OptionError(f"{key} is about a recording. Set that as voice too, or remove it.")
        if isinstance(flags[name], argparse._AppendAction):
            if values := [_checked(flags[name], each) for each in (value if isinstance(value, list) else [value])]:
                settings[name] = values
        else:
            settings[name] = _checked(flags[name], value)
    return settings


def _read(flags: dict[str, argparse.Action]) -> dict[str, Any]:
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


def _drop(arguments: argparse.Namespace, *names: str) -> None:
    """Leave out those of these that came from the file."""
    for name in arguments.from_settings.intersection(names):
        setattr(arguments, name, None)
    arguments.from_settings = arguments.from_settings.difference(names)


def _fit_run(arguments: argparse.Namespace) -> None:
    """Drop what is for another kind of input or output, and what a flag contradicts."""
    given = vars(arguments).get
    output = given("output")
    if output is not None:
        _drop(arguments, "device")
    if output in (None, "-"):
        _drop(arguments, "loudness", "keep_work", "chapter_format")
    elif not is_folder(output):
        _drop(arguments, "chapter_format")
    if not given("file"):  # a pipe would be read to its end before the first word
        _drop(arguments, "read_all", "footnotes", "keep_work")
    if given("raw"):
        _drop(arguments, "read_all", "footnotes", "quote_voice", "replace", "spell_numbers", "skip_code")
    if given("loudness") is not None and given("volume") is not None:
        _drop(arguments, "volume" if "volume" in arguments.from_settings else "loudness")
    is_share_too_large = 0 < (given("threads") or 0) < (given("vocoder_threads") or 0)
    if is_share_too_large and not arguments.from_settings >= {"threads", "vocoder_threads"}:
        _drop(arguments, "threads", "vocoder_threads")


def _has_voice(name: str, model: Preview, voice: str) -> bool:
    is_installed = not model.entry or model.entry.name in installed.models()
    file = Path(os.path.expanduser(voice))  # noqa: PTH111
    if is_installed and voice.lower() not in (model.presets or ()):
        facts = installed.describe(locate(name))
        if stored := store.find(voice):
            return takes(model.family.name, facts, stored)
        if os.path.isfile(file):  # noqa: PTH113
            return takes(model.family.name, facts, Voice.load(file)) if is_voice(file) else clones(facts)
    return _passes(model, {"voice": voice})


def _suits(name: str, option: str, value: Any) -> bool:
    model = Preview.of(name)
    if option == "language":
        return speaks(model.languages, value) or _passes(model, {option: value})
    if option in ("voice", "quote_voice"):
        voices = value if isinstance(value, list) else [value]
        is_few_enough = len(voices) == 1 or _passes(model, {option: voices})
        return is_few_enough and all(_has_voice(name, model, each) for each in voices)
    return option in model.family.option_names and (not model.entry or honours(model.entry, {option: value}))


def _passes(model: Preview, options: dict[str, Any]) -> bool:
    try:
        model.check(options)
    except OptionError:
        return False
    return True


def _likely(voice: str | list[str] | None = None, **options: Any) -> str:
    return likely_model(voice[0] if isinstance(voice, list) and len(voice) == 1 else voice, **options)


def _speaks_in(voice: str | list[str], language: str) -> bool:
    try:
        return _suits(_likely(voice, language=language), "language", language)
    except VoiceError:
        raise
    except OptionError:  # no model has both
        return False


def fit_model(arguments: argparse.Namespace, declared: str = "") -> None:
    """Drop what the flags, the language that a document declares, or the model that then speaks, rule out."""
    if not arguments.from_settings or vars(arguments).get("list_chapters"):
        return
    names = "model", "voice", "quote_voice", "language", *_OF_SOME_MODELS
    values = {name: value for name in names if (value := vars(arguments).get(name)) is not None}
    from_file = arguments.from_settings
    asked = {name: value for name, value in values.items() if name not in from_file}
    if declared and "language" not in asked and not speaks([declared], values.get("language", "")):
        asked["language"] = declared
        _drop(arguments, "language")
    wishes = {name: asked[name] for name in ("voice", "quote_voice", "language") if name in asked}
    if "model" in arguments.from_settings and not all(_suits(arguments.model, *each) for each in wishes.items()):
        _drop(arguments, "model")
    is_voice_choosing = "voice" in arguments.from_settings and not arguments.model
    if is_voice_choosing and "language" in asked and not _speaks_in(arguments.voice, asked["language"]):
        _drop(arguments, "voice")
    # If the file alone chose the model, a voice or language that it lacks is a mistake there, and must be told.
    is_moved = asked.keys() & {"model", "voice"} or {"model", "voice"} & (from_file - arguments.from_settings)
    doubtful = [*(("voice", "quote_voice", "language") if is_moved else ()), *_OF_SOME_MODELS]
    if doubtful := [name for name in doubtful if name in arguments.from_settings]:
        own = {name: values[name] for name in ("voice", "language") if name in arguments.from_settings}
        model = arguments.model or _likely(**({} if "voice" in asked else own) | asked)
        _drop(arguments, *(name for name in doubtful if not _suits(model, name, values[name])))
    if "model" not in arguments.from_settings:
        _drop(arguments, *_OF_ITS_MODEL)
    if "voice" not in arguments.from_settings:
        _drop(arguments, *_OF_ITS_VOICE)
        if "voice" in from_file:
            log.info("The voice in %s does not suit this model or language, so another speaks.", path())


def _blamed(error: Error, arguments: argparse.Namespace) -> list[str]:
    """The keys that an error may be about: by its kind, or because it has their name or their text."""
    message, keys = str(error), []
    kind = "voice" if isinstance(error, VoiceError) else "model" if isinstance(error, OptionError | ModelError) else ""
    for name in sorted(arguments.from_settings):
        values = value if isinstance(value := getattr(arguments, name), list) else [value]
        words = [name, _key(name), *(each for each in values if isinstance(each, str))]
        if name == kind or any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", message) for word in words):
            keys.append(_key(name))
    return keys


def _run(
    run: Callable[[argparse.Namespace], None],
    parser: argparse.ArgumentParser,
    speak: argparse.ArgumentParser,
    arguments: argparse.Namespace,
) -> None:
    is_ignored = arguments.no_settings or vars(arguments).get("uninstall")
    settings, own = {} if is_ignored else _read(_flags(speak)), _flags(parser)
    taken = {name: value for name, value in settings.items() if name in own and getattr(arguments, name) is None}
    vars(arguments).update(taken, from_settings=frozenset(taken))
    try:
        _fit_run(arguments)
        fit_model(arguments)
        run(arguments)
    except Error as error:
        if not (keys := _blamed(error, arguments)):
            raise
        kind = UsageError if isinstance(error, UsageError) else Error
        raise kind(f"{error} ({path()} sets {', '.join(keys)}.)") from error
