"""`qtts speak`."""

import argparse
import contextlib
import functools
import gc
import itertools
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import qtts
from qtts.audio import playback
from qtts.audio.writing import SUFFIXES, audio_file, check_suffix, wav_stream
from qtts.books.document import Metadata
from qtts.books.reading import Book, FileName
from qtts.books.selection import Selection
from qtts.books.work.planning import plan_book
from qtts.books.work.spool import owners
from qtts.books.write.destination import is_folder
from qtts.books.write.parts import note_parts, require_no_loss
from qtts.books.write.source import Source, input_files
from qtts.books.write.subtitles import subtitle_file, try_subtitles
from qtts.cli.book_flags import CHOOSING, WORKING, WRITING, add_book_flags, given_flags, print_chapters
from qtts.cli.text_input import is_standard_input, read_input, read_replacements
from qtts.errors import TextError
from qtts.families import families, find_model
from qtts.files import atomic, ownership
from qtts.model import speed_advice
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, MODEL_OPTIONS, Option
from qtts.speech import Samples
from qtts.store import catalogue
from qtts.store.choice import check_before_download, default_model, likely_model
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
from qtts.text.pieces import NOTHING_TO_SPEAK, plan_text
from qtts.text.plan import QUOTED, Spoken, TextRules

Output = Callable[[int], contextlib.AbstractContextManager[Callable[[Samples], object]]]  # takes the sample rate
log = logging.getLogger("qtts")
_STDOUT = "-"
_SHORT_TEXT = 1000  # characters; about a minute of speech, which is not worth resuming


def add_commands(commands: Commands) -> None:
    parser = add_command(
        commands, "speak", "speak a text, aloud or into a file", _speak, usage="%(prog)s [TEXT] [options]"
    )
    parser.add_argument("text", nargs="?", metavar="TEXT", help="default: standard input")
    parser.add_argument(
        "-f", "--file", action="append", default=[], help="plain text, markdown, HTML, EPUB or PDF; may be repeated"
    )
    parser.add_argument("--encoding", help="of the file or pipe, such as cp1252 (default: UTF-8, UTF-16 or UTF-32)")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help=f"an audio file ({SUFFIXES}), FOLDER/ for a file a chapter, or - to stream WAV",
    )
    parser.add_argument("-m", "--model", help="a name from `qtts models`, or a path (default: the first installed)")
    parser.add_argument("--subtitles", type=Path, metavar="OUT", help="also write an .srt or .vtt file")
    parser.add_argument("--dry-run", action="store_true", help="print the segments, one a line, and speak nothing")
    add_book_flags(parser)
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
    if (entry := catalogue.lookup(model)) and entry.name not in catalogue.installed():
        return families()[entry.family].text, entry.language
    family, file = find_model(catalogue.locate(model))
    languages = family.describe(file).get("languages", [])
    return family.text, languages[0] if len(languages) == 1 else None


def _print_segments(text: Selection | Iterator[str], model: str | None, options: dict[str, Any]) -> None:
    """For --dry-run, which reads no weights and downloads nothing."""
    rules, language = _text_rules(likely_model(**options) if model is None else model)
    segments: Iterable[Spoken]
    if isinstance(text, Selection):
        text.announce()
        planned = itertools.takewhile(
            lambda each: each.chapter <= max(text.read), plan_book(text, options, rules, language)
        )
        segments = (each.spoken for each in planned if each.chapter in text.read)
    else:
        segments = (item for item in plan_text(text, options, rules, language) if isinstance(item, Spoken))
    is_empty = True
    for segment in segments:
        voice = {None: "", QUOTED: "[quoted] "}.get(segment.voice, f"[voice:{segment.voice}] ")
        print(voice + " ".join(segment.text.splitlines()), flush=True)
        is_empty = False
    if is_empty and isinstance(text, Selection):
        raise TextError(NOTHING_TO_SPEAK)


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
    atomic.try_writing(path)
    return functools.partial(audio_file, path)


@contextlib.contextmanager
def _collecting_rarely() -> Iterator[None]:
    """Loading makes many objects and little garbage, and searching them for it would be a tenth of the start."""
    thresholds = gc.get_threshold()
    gc.set_threshold(250_000, 1)
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now in the oldest generation, so the first sentence does not search them either
        gc.set_threshold(*thresholds)


def _load(arguments: argparse.Namespace, options: dict[str, Any]) -> qtts.Model:
    if (name := arguments.model) is None:
        name = default_model(**options)
    check_before_download(name, options)
    path = catalogue.locate(name)
    with _collecting_rarely():
        return qtts.load(path, **load_options(arguments))


def _asks_for_audiobook(arguments: argparse.Namespace) -> bool:
    """Whether the flags or the output need what only `speak_book` does."""

    flags = given_flags(arguments, WRITING + WORKING)
    if arguments.output not in (None, _STDOUT):
        return bool(flags) or is_folder(arguments.output) or arguments.output.lower().endswith(".m4b")
    if flags and not (arguments.dry_run or arguments.list_chapters):
        flag = next(iter(flags)).replace("_", "-")
        raise UsageError(f"--{flag} is for a whole text that is spoken into a file. Use -f and -o, or drop it.")
    return False


def _is_long_or_tagged(book: Book, selection: Selection, output: str | None) -> bool:
    if output is None or output == _STDOUT:
        return False
    check_suffix(Path(output))
    is_tagged = len(selection.chapters) > 1 or book.document.metadata != Metadata()
    return is_tagged or len(selection.whole_text()) > _SHORT_TEXT or bool(owners(Path(output)))


def _speak(arguments: argparse.Namespace) -> None:
    load_options(arguments)  # so that a slip in one is told first, in a dry run too
    options, choosing = _speech_options(arguments), given_flags(arguments, CHOOSING)
    is_audiobook = _asks_for_audiobook(arguments)
    as_book = is_audiobook or bool(choosing) or arguments.list_chapters
    book = read_input(
        arguments.text, arguments.file, arguments.encoding, raw=options.get("raw", False), as_book=as_book
    )
    if not isinstance(book, Book):
        if arguments.dry_run:
            _print_segments(book, arguments.model, options)
        else:
            _stream(arguments, book, options)
        return
    selection = Selection.of(book.document, **choosing)
    if arguments.list_chapters:
        print_chapters(selection, options.get("speed", 1.0))
    elif arguments.dry_run:
        _print_segments(selection, arguments.model, options)
    elif is_audiobook or _is_long_or_tagged(book, selection, arguments.output):
        _make_audiobook(arguments, book, selection, options)
    else:
        _stream_book(arguments, book, selection, options)


def _named_outputs(arguments: argparse.Namespace) -> list[Path]:
    return [Path(each) for each in (arguments.output, arguments.subtitles) if each not in (None, _STDOUT)]


def _inputs(arguments: argparse.Namespace, texts: Iterable[str], options: dict[str, Any]) -> list[FileName]:

    paths = [Path(os.path.expanduser(each)) for each in (arguments.model, arguments.codec) if each]  # noqa: PTH111
    models = [*filter(os.path.exists, paths), *(each.folder for each in catalogue.installed().values())]
    redirected = filter(is_standard_input, _named_outputs(arguments))
    return [*input_files(texts, options, models, arguments.cover), *(arguments.replace or ()), *redirected]


def _make_audiobook(arguments: argparse.Namespace, book: Book, selection: Selection, options: dict[str, Any]) -> None:
    from qtts.books.write.outputs import checked_destination
    from qtts.books.write.timeline import Moment

    writing = given_flags(arguments, (*WRITING, "subtitles"))
    # Checked now too, so that a slip costs neither a download nor a load. The book's own cover is judged only once.
    source = Source(book.document.chapters, book.files, _inputs(arguments, book.files, options))
    checked_destination(arguments.output, replace(book.document.metadata, cover=b""), selection, source, **writing)
    for time in arguments.retake or ():
        Moment.parse(time)
    with _load(arguments, options) as model:
        flags = given_flags(arguments, CHOOSING + WORKING)
        qtts.speak_book(model, book, arguments.output, **writing, **flags, **options)


def _stream_book(arguments: argparse.Namespace, book: Book, selection: Selection, options: dict[str, Any]) -> None:

    require_no_loss(_named_outputs(arguments), selection)
    selection.announce()
    _stream(arguments, selection.whole_text(pauses=not options.get("raw")), options, book.files)
    note_parts(_named_outputs(arguments), selection)


def _stream(
    arguments: argparse.Namespace, text: str | Iterator[str], options: dict[str, Any], files: Iterable[str] = ()
) -> None:
    if named := _named_outputs(arguments):
        ownership.require_distinct(named, _inputs(arguments, files, options))
    output = _choose_output(arguments.output)
    if arguments.subtitles:
        try_subtitles(arguments.subtitles)
    with _load(arguments, options) as model:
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
