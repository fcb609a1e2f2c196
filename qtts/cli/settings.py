"""`qtts settings`, and taking from the user's own defaults those that suit a run."""

import argparse
import functools
import logging
import re
from collections.abc import Callable
from typing import Any

from qtts.books.write.destination import is_folder
from qtts.cli.settings_file import OF_ITS_MODEL, OF_ITS_VOICE, OF_SOME_MODELS, flags_of, key_for, path, read
from qtts.errors import Error, ModelError, OptionError, VoiceError
from qtts.languages import speaks
from qtts.models.choose import likely_model
from qtts.models.preview import Preview
from qtts.terminal import Commands, UsageError, add_command

log = logging.getLogger("qtts")
_READERS = "speak", "speechd"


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


def _drop(arguments: argparse.Namespace, *names: str) -> None:
    """Unset these arguments where they came from the file."""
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


def _likely(voice: str | list[str] | None = None, **options: Any) -> str:
    return likely_model(voice[0] if isinstance(voice, list) and len(voice) == 1 else voice, **options)


def _speaks_in(voice: str | list[str], language: str) -> bool:
    try:
        return Preview.of(_likely(voice, language=language)).suits("language", language)
    except VoiceError:
        raise
    except OptionError:  # no model has both
        return False


def fit_model(arguments: argparse.Namespace, declared: str = "") -> None:
    """Drop what the flags, the language that a document declares, or the model that then speaks, rule out."""
    if not arguments.from_settings or vars(arguments).get("list_chapters"):
        return
    names = "model", "voice", "quote_voice", "language", *OF_SOME_MODELS
    values = {name: value for name in names if (value := vars(arguments).get(name)) is not None}
    from_file = arguments.from_settings
    asked = {name: value for name, value in values.items() if name not in from_file}
    if declared and "language" not in asked and not speaks([declared], values.get("language", "")):
        asked["language"] = declared
        _drop(arguments, "language")
    wishes = {name: asked[name] for name in ("voice", "quote_voice", "language") if name in asked}
    if "model" in arguments.from_settings and not all(
        Preview.of(arguments.model).suits(*each) for each in wishes.items()
    ):
        _drop(arguments, "model")
    is_voice_choosing = "voice" in arguments.from_settings and not arguments.model
    if is_voice_choosing and "language" in asked and not _speaks_in(arguments.voice, asked["language"]):
        _drop(arguments, "voice")
    # If the file alone chose the model, a voice or language that it lacks is a mistake there, and must be told.
    has_given_way = bool({"model", "voice"} & (from_file - arguments.from_settings))
    doubtful = list(OF_SOME_MODELS)
    if has_given_way or "model" in asked or "voice" in asked:
        doubtful = ["voice", "quote_voice", "language", *doubtful]
    if doubtful := [name for name in doubtful if name in arguments.from_settings]:
        own = {name: values[name] for name in ("voice", "language") if name in arguments.from_settings}
        choosing = asked if "voice" in asked else own | asked
        model = Preview.of(arguments.model or _likely(**choosing))
        _drop(arguments, *(name for name in doubtful if not model.suits(name, values[name])))
    if "model" not in arguments.from_settings:
        _drop(arguments, *OF_ITS_MODEL)
    if "voice" not in arguments.from_settings:
        _drop(arguments, *OF_ITS_VOICE)
        if "voice" in from_file:
            log.info("The voice in %s does not suit this model or language, so another speaks.", path())


def _blamed(error: Error, arguments: argparse.Namespace) -> list[str]:
    """The keys that an error may be about: by its kind, or because it has their name or their text."""
    message, keys = str(error), []
    kind = None
    if isinstance(error, VoiceError):
        kind = "voice"
    elif isinstance(error, OptionError | ModelError):
        kind = "model"
    for name in sorted(arguments.from_settings):
        value = getattr(arguments, name)
        values = value if isinstance(value, list) else [value]
        words = [name, key_for(name), *(each for each in values if isinstance(each, str))]
        if name == kind or any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", message) for word in words):
            keys.append(key_for(name))
    return keys


def _run(
    run: Callable[[argparse.Namespace], None],
    parser: argparse.ArgumentParser,
    speak: argparse.ArgumentParser,
    arguments: argparse.Namespace,
) -> None:
    is_ignored = arguments.no_settings or vars(arguments).get("uninstall")
    settings = {} if is_ignored else read(flags_of(speak))
    own = flags_of(parser)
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
