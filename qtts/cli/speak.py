"""`qtts speak`."""

import argparse
import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import qtts
from qtts.audio.writing import SUFFIXES
from qtts.cli import flags
from qtts.cli.cuts import warn_if_cut
from qtts.cli.running import UsageError
from qtts.cli.text_input import read_text
from qtts.model import speed_advice
from qtts.speech import Samples

Output = Callable[[int], contextlib.AbstractContextManager[Callable[[Samples], object]]]  # takes the sample rate
log = logging.getLogger("qtts")
_STDOUT = "-"
_SHORT_TEXT = 1000  # characters; about a minute of speech, which is not worth resuming


def add_commands(commands: flags.Commands) -> None:
    summary = "speak a text, aloud or into a file"
    parser = commands.add_parser("speak", help=summary, description=summary, usage="%(prog)s [TEXT] [options]")
    parser.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    parser.add_argument("-f", "--file", help="read the text from this file: plain, markdown or EPUB")
    parser.add_argument("--encoding", help="of the file or pipe, such as cp1252 (default: UTF-8, UTF-16 or UTF-32)")
    parser.add_argument("-o", "--output", metavar="OUT", help=f"an audio file ({SUFFIXES}), or - to stream WAV")
    parser.add_argument("-m", "--model", help="a name from `qtts models`, or a path (default: the first installed)")
    parser.add_argument("--subtitles", type=Path, metavar="OUT", help="also write an .srt or .vtt file")
    parser.add_argument("--restart", action="store_true", help="discard what an interrupted run left for this output")
    parser.add_argument("--dry-run", action="store_true", help="print the segments, one a line, and speak nothing")
    flags.add_speech_flags(parser)
    flags.add_load_flags(parser)
    parser.set_defaults(run=_speak)


class _OnlyTrying(Exception):
    """Leaves a file's block before it replaces anything."""


def _choose_output(target: str | None) -> Output:
    """Tried out now, so that a slip costs neither a download nor a load."""
    from qtts.audio.playback import speaker
    from qtts.audio.writing import audio_file, check_suffix, wav_stream
    from qtts.files import atomic

    if target is None:
        with speaker(24_000):
            return speaker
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
    from qtts.books.subtitles import subtitle_file

    if source is not None and path.resolve() == Path(source).resolve():
        raise UsageError(f"--subtitles would overwrite the text in {source}. Choose another name.")
    with contextlib.suppress(_OnlyTrying), subtitle_file(path):
        raise _OnlyTrying


def _book_output(arguments: argparse.Namespace, text: str | Iterator[str]) -> Path | None:
    """The output, if it is to be made by way of a resume file."""
    from qtts.books.spool import spool_path

    if arguments.output in (None, _STDOUT) or not isinstance(text, str):
        if arguments.restart:
            raise UsageError("--restart is for a whole text that is spoken into a file. Use -f and -o, or drop it.")
        return None
    path = Path(arguments.output)
    return path if len(text) > _SHORT_TEXT or os.path.exists(spool_path(path)) else None  # noqa: PTH110


def _speak(arguments: argparse.Namespace) -> None:
    from qtts.books.job import describe_job
    from qtts.books.subtitles import subtitle_file
    from qtts.cli.book import speak_book
    from qtts.cli.choice import default_model
    from qtts.cli.dry_run import print_segments
    from qtts.families import find_model
    from qtts.store import catalogue
    from qtts.text.pieces import plan_text

    load_options, options = flags.load_options(arguments), flags.speech_options(arguments)
    text = read_text(arguments.text, arguments.file, arguments.encoding)
    if arguments.dry_run:
        print_segments(text, arguments.model, options)
        return
    book, output = _book_output(arguments, text), _choose_output(arguments.output)
    if arguments.subtitles:
        _check_subtitles(arguments.subtitles, arguments.file)
    place = catalogue.locate(default_model(options.get("voice")) if arguments.model is None else arguments.model)
    with qtts.load(place, **load_options) as model:
        if book and isinstance(text, str):
            family, file = find_model(place)
            plan = plan_text(text, options, family.text, model.languages[0] if len(model.languages) == 1 else None)
            job = describe_job(text, file, options, load_options | {"kv_cache": model.info.kv_cache})
            speak_book(model, text, options, plan, job, book, arguments.subtitles, restart=arguments.restart)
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
