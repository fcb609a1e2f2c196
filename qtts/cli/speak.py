"""`qtts speak`."""

import argparse
import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import qtts
from qtts.audio import playback
from qtts.audio.writing import SUFFIXES, audio_file, check_suffix, wav_stream
from qtts.books.book import is_book, speak_book
from qtts.books.epub import is_zip
from qtts.books.subtitles import subtitle_file
from qtts.cli.text_input import read_replacements, read_text
from qtts.families import families, find_model
from qtts.files import atomic
from qtts.model import speed_advice
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, MODEL_OPTIONS, Option
from qtts.speech import Samples
from qtts.store import catalogue
from qtts.store.choice import default_model, likely_model
from qtts.terminal import (
    Commands,
    UsageError,
    add_command,
    add_load_flags,
    add_option_flags,
    given_options,
    load_options,
    warn_if_cut,
)
from qtts.text.pieces import plan_text
from qtts.text.plan import Spoken, TextRules

Output = Callable[[int], contextlib.AbstractContextManager[Callable[[Samples], object]]]  # takes the sample rate
log = logging.getLogger("qtts")
_STDOUT = "-"


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "speak", "speak a text, aloud or into a file", _speak, usage="%(prog)s [TEXT] [options]"
    )
    parser.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    parser.add_argument("-f", "--file", help="read the text from this file: plain, markdown or EPUB")
    parser.add_argument("--encoding", help="of the file or pipe, such as cp1252 (default: UTF-8, UTF-16 or UTF-32)")
    parser.add_argument("-o", "--output", metavar="OUT", help=f"an audio file ({SUFFIXES}), or - to stream WAV")
    parser.add_argument("-m", "--model", help="a name from `qtts models`, or a path (default: the first installed)")
    parser.add_argument("--subtitles", type=Path, metavar="OUT", help="also write an .srt or .vtt file")
    parser.add_argument("--restart", action="store_true", help="discard what an interrupted run left for this output")
    parser.add_argument("--dry-run", action="store_true", help="print the segments, one a line, and speak nothing")
    add_option_flags(parser, "speech options (defaults come from the model)", _speech_table())
    add_load_flags(parser)


def _speech_table() -> list[Option]:
    return list((COMMON_OPTIONS | MODEL_OPTIONS | FAMILY_OPTIONS).values())


def _speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = given_options(arguments, _speech_table())
    if len(options.get("voice", ())) == 1:
        (options["voice"],) = options["voice"]
    if "replace" in options:
        options["replace"] = read_replacements(options["replace"])
    return options


def _text_rules(model: str) -> tuple[TextRules, str | None]:
    """With the model's language, if it has only one."""
    if model in catalogue.entries() and model not in catalogue.installed():
        entry = catalogue.entries()[model]
        return families()[entry.family].text, entry.language
    family, file = find_model(catalogue.locate(model))
    languages = family.describe(file).get("languages", [])
    return family.text, languages[0] if len(languages) == 1 else None


def _print_segments(text: str | Iterator[str], model: str | None, options: dict[str, Any]) -> None:
    """For --dry-run, which reads no weights and downloads nothing."""
    rules, language = _text_rules(likely_model(options.get("voice")) if model is None else model)
    for item in plan_text(text, options, rules, language):
        if isinstance(item, Spoken):
            print(" ".join(item.text.splitlines()), flush=True)


class _OnlyTrying(Exception):
    """Leaves a file's block before it replaces anything."""


def _choose_output(target: str | None) -> Output:
    """Tried out now, so that a slip costs neither a download nor a load."""
    if target is None:
        with playback.speaker(24_000):
            return playback.speaker
    if target == _STDOUT:
        if sys.stdout.isatty():
            raise UsageError("-o - writes audio, and this is a terminal. Pipe it to a program, or give a file name.")
        return functools.partial(wav_stream, sys.stdout.buffer)
    path = Path(target)
    check_suffix(path)
    with contextlib.suppress(_OnlyTrying), atomic.replacing(path):
        raise _OnlyTrying
    return functools.partial(audio_file, path)


def _check_subtitles(path: Path, source: str | None) -> None:
    if source is not None and path.resolve() == Path(source).resolve():
        raise UsageError(f"--subtitles would overwrite the text in {source}. Choose another name.")
    with contextlib.suppress(_OnlyTrying), subtitle_file(path):
        raise _OnlyTrying


def _book_output(arguments: argparse.Namespace, text: str | Iterator[str]) -> Path | None:
    """The output, if it is to be made by way of a resume file."""
    if arguments.output in (None, _STDOUT) or not isinstance(text, str):
        if arguments.restart:
            raise UsageError("--restart is for a whole text that is spoken into a file. Use -f and -o, or drop it.")
        return None
    path = Path(arguments.output)
    return path if is_book(text, path) else None


def _epub(arguments: argparse.Namespace) -> bytes | None:
    """The bytes of the input, if it is an EPUB and can be read again. A pipe cannot."""
    data = b""
    with contextlib.suppress(OSError):
        if arguments.file not in (None, "-"):
            data = Path(arguments.file).read_bytes() if Path(arguments.file).is_file() else b""
        elif arguments.text in (None, "-"):
            sys.stdin.buffer.seek(0)
            data = sys.stdin.buffer.read()
    return data if is_zip(data) else None


def _speak(arguments: argparse.Namespace) -> None:
    loading, options = load_options(arguments), _speech_options(arguments)
    text = read_text(arguments.text, arguments.file, arguments.encoding)
    if arguments.dry_run:
        _print_segments(text, arguments.model, options)
        return
    book, output = _book_output(arguments, text), _choose_output(arguments.output)
    epub = _epub(arguments) if book else None
    if arguments.subtitles:
        _check_subtitles(arguments.subtitles, arguments.file)
    place = catalogue.locate(default_model(options.get("voice")) if arguments.model is None else arguments.model)
    with qtts.load(place, **loading) as model:
        if book and isinstance(text, str):
            speak_book(
                model,
                text,
                book,
                options=options,
                loaded_from=place,
                load_options=loading,
                subtitles=arguments.subtitles,
                restart=arguments.restart,
                epub=epub,
            )
            return
        live = arguments.output in (None, _STDOUT)
        stream, may_warn = model.stream(text, live=live, **options), live
        with subtitle_file(arguments.subtitles) as add_cues, output(model.sample_rate) as write:
            for chunk in stream:
                write(chunk.samples)
                if chunk.segment:
                    add_cues(chunk.segment)
                    warn_if_cut(chunk.segment)
                    if may_warn and (advice := speed_advice(model, options)):
                        log.warning("%s", advice)
                        may_warn = False
