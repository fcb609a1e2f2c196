"""`qtts speak`."""

import argparse
import contextlib
import functools
import gc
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
from qtts.books.work.planning import plan_reading
from qtts.books.work.spool import owners
from qtts.books.write.destination import is_folder
from qtts.books.write.parts import note_parts, require_no_loss
from qtts.books.write.source import Source, input_files
from qtts.books.write.subtitles import subtitle_file, try_subtitles
from qtts.cli.book_flags import CHOOSING, WORKING, WRITING, add_book_flags, given_flags, print_chapters
from qtts.cli.dry_run import print_segments
from qtts.cli.settings import fit_model
from qtts.cli.text_input import is_standard_input, name_unmatched, read_input, read_replacements, watching_replacements
from qtts.engine.stream import CommandStream
from qtts.errors import OptionError
from qtts.files import atomic, ownership
from qtts.languages import speaks, text_language
from qtts.model import runtime_of
from qtts.models import installed
from qtts.models.choose import check_before_download, default_model, likely_model
from qtts.models.locate import locate
from qtts.models.preview import Preview
from qtts.options import COMMON_OPTIONS, FAMILY_OPTIONS, MODEL_OPTIONS, Option, flag_for
from qtts.speech import Samples
from qtts.terminal import (
    Commands,
    UsageError,
    add_command,
    add_load_flags,
    add_option_flag,
    given_options,
    load_options,
    warn_if_cut,
    with_examples,
)

Output = Callable[[int], contextlib.AbstractContextManager[Callable[[Samples], object]]]  # takes the sample rate
log = logging.getLogger("qtts")
_STDOUT = "-"
_SHORT_TEXT = 1000  # characters; about a minute of speech, which is not worth resuming
_EXAMPLES = {
    'qtts speak "Hello there."': "aloud",
    'qtts speak "Hello there." -o hello.mp3': "into a file",
    "qtts speak -f notes.md --speed 1.2": "a document, a little faster",
    "qtts speak -f book.epub -o book.m4b": "an audiobook; it resumes",
    'qtts speak "Guten Tag." --language de': "in another language",
    'qtts speak "Hello." --voice ryan': "see `qtts voice list`",
    'qtts speak "Hello." --voice memo.m4a': "a clone; only with consent",
}


def add_commands(commands: Commands) -> None:
    summary = "speak a text, aloud or into a file"
    page = with_examples("Speak a text, aloud or into a file. The first run downloads a model.", _EXAMPLES)
    parser = add_command(commands, "speak", summary, _speak, usage="%(prog)s [TEXT] [options]", **page)
    unplaced = {option.name: option for option in _speech_table()}

    def place(group: argparse._ActionsContainer, *names: str) -> None:
        for name in names:
            add_option_flag(group, unplaced.pop(name))

    outputs = f"an audio file ({SUFFIXES}), FOLDER/ for a file a chapter, or - to stream WAV"
    add = parser.add_argument
    add("text", nargs="?", metavar="TEXT", help="what to say (default: standard input)")
    add("-f", "--file", action="append", default=[], help="text, markdown, HTML, EPUB, DOCX or PDF; may be repeated")
    add("-o", "--output", metavar="OUT", help=outputs)
    add("-m", "--model", help="a name from `qtts models`, or a path (default: the first installed)")
    place(parser, "voice", "language", "speed")

    voice = parser.add_argument_group("more about the voice")
    place(voice, "instruct", "quote_voice", "transcript", "voice_start", "volume", "seed")

    text = parser.add_argument_group("how the text is read")
    text.add_argument("--dry-run", action="store_true", help="print the segments, one a line, and speak nothing")
    text.add_argument("--encoding", help="of the file or pipe, such as cp1252 (default: detected)")
    place(text, "replace", "skip_code", "spell_numbers", "segment_chars", "raw")

    output = parser.add_argument_group("playing and subtitles")
    output.add_argument("--device", type=_device, help="play on this one: its number, or a part of its name")
    output.add_argument("--subtitles", type=Path, metavar="OUT", help="also write an .srt or .vtt file")
    place(output, "latency")

    add_book_flags(parser)
    place(parser.add_argument_group("sampling (seldom needed: the defaults come from the model)"), *unplaced)
    add_load_flags(parser)


def _device(text: str) -> playback.Device:
    return int(text) if text.isdecimal() else text


def _speech_table() -> list[Option]:
    return list((COMMON_OPTIONS | MODEL_OPTIONS | FAMILY_OPTIONS).values())


def _speech_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = given_options(arguments, _speech_table())
    if len(options.get("voice", ())) == 1:
        (options["voice"],) = options["voice"]
    if "replace" in options:
        options["replace"] = read_replacements(options["replace"])
    return options


def _choosing_options(arguments: argparse.Namespace, options: dict[str, Any], declared: str) -> dict[str, Any]:
    """The options by which a model is chosen. A declared language that none speaks is refused before a download."""
    if not declared:
        return options
    name = likely_model(**options) if arguments.model is None else arguments.model
    languages = Preview.of(name).languages
    if arguments.model is None and not (name in installed.models() and speaks(languages, declared)):
        with contextlib.suppress(OptionError):  # no model has it, as the refusal below says
            languages = Preview.of(likely_model(**options, language=declared)).languages
            options = {**options, "language": declared}
    text_language(declared, languages)
    return options


def _dry_run(
    arguments: argparse.Namespace, text: Selection | Iterator[str], options: dict[str, Any], declared: str = ""
) -> None:
    choosing = _choosing_options(arguments, options, declared)
    model = Preview.of(likely_model(**choosing) if arguments.model is None else arguments.model)
    print_segments(text, model, options, declared)


def _choose_output(target: str | None, device: playback.Device = None) -> Output | None:
    """Where the audio goes, or None for the speaker. It is tried now, so that a slip costs no download or load."""
    if target is None:
        with playback.speaker(24_000, device):
            return None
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


def _load(arguments: argparse.Namespace, options: dict[str, Any], declared: str) -> qtts.Model:
    choosing = _choosing_options(arguments, options, declared)
    name = default_model(**choosing) if arguments.model is None else arguments.model
    check_before_download(name, options)
    path = locate(name)
    with _collecting_rarely():
        return qtts.load(path, **load_options(arguments))


def _asks_for_audiobook(arguments: argparse.Namespace) -> bool:
    """Whether the flags or the output need what only `speak_book` does."""
    flags = given_flags(arguments, WRITING + WORKING)
    if arguments.output not in (None, _STDOUT):
        return bool(flags) or is_folder(arguments.output) or arguments.output.lower().endswith(".m4b")
    if flags and not (arguments.dry_run or arguments.list_chapters):
        flag = flag_for(next(iter(flags)))
        raise UsageError(f"{flag} is for a whole text that is spoken into a file. Use -f and -o, or drop it.")
    return False


def _is_long_or_tagged(book: Book, selection: Selection, output: str | None) -> bool:
    if output is None or output == _STDOUT:
        return False
    check_suffix(Path(output))
    is_tagged = len(selection.chapters) > 1 or replace(book.document.metadata, language="") != Metadata()
    return is_tagged or len(selection.whole_text()) > _SHORT_TEXT or bool(owners(Path(output)))


def _speak(arguments: argparse.Namespace) -> None:
    load_options(arguments)  # so that a slip in one is told first, in a dry run too
    if arguments.output is not None and arguments.device is not None:
        raise UsageError("--device is for playing, and -o writes the audio instead. Leave one of them out.")
    options, choosing = _speech_options(arguments), given_flags(arguments, CHOOSING)
    is_audiobook = _asks_for_audiobook(arguments)
    as_book = is_audiobook or bool(choosing) or arguments.list_chapters
    book = read_input(
        arguments.text, arguments.file, arguments.encoding, raw=options.get("raw", False), as_book=as_book
    )
    # The words in the settings serve many texts, so it is no slip if this one lacks them.
    typed = [] if "replace" in arguments.from_settings else arguments.replace or []
    if not isinstance(book, Book):
        _stream(arguments, watching_replacements(typed, book), options)
        return
    if arguments.from_settings and (declared := book.language({})):
        fit_model(arguments, declared)
        options = {name: value for name, value in options.items() if getattr(arguments, name) is not None}
    selection = Selection.of(book.document, **choosing, skip_code=options.get("skip_code", False))
    if arguments.list_chapters:
        print_chapters(selection, options.get("speed", 1.0))
        return
    if typed:
        name_unmatched(typed, selection.all_pieces())
    if is_audiobook or _is_long_or_tagged(book, selection, arguments.output):
        _make_audiobook(arguments, book, selection, options)
    else:
        require_no_loss(_named_outputs(arguments), selection)
        _stream(arguments, selection, options, book.files, book.language(options))


def _named_outputs(arguments: argparse.Namespace) -> list[Path]:
    return [Path(each) for each in (arguments.output, arguments.subtitles) if each not in (None, _STDOUT)]


def _inputs(arguments: argparse.Namespace, texts: Iterable[str], options: dict[str, Any]) -> list[FileName]:
    """Every file that this run reads, which no output may replace."""
    paths = [Path(os.path.expanduser(each)) for each in (arguments.model, arguments.codec) if each]  # noqa: PTH111
    models = [*filter(os.path.exists, paths), *(each.folder for each in installed.models().values())]
    redirected = filter(is_standard_input, _named_outputs(arguments))
    return [*input_files(texts, options, models, arguments.cover), *(arguments.replace or ()), *redirected]


def _make_audiobook(arguments: argparse.Namespace, book: Book, selection: Selection, options: dict[str, Any]) -> None:
    from qtts.books.write.outputs import checked_destination
    from qtts.books.write.timeline import Moment

    writing, volume = given_flags(arguments, (*WRITING, "subtitles")), options.get("volume", 1.0)
    # Checked now too, so that a slip costs neither a download nor a load. The book's own cover is judged only once.
    source = Source(book.document.chapters, book.files, _inputs(arguments, book.files, options))
    metadata = replace(book.document.metadata, cover=b"")
    checked_destination(arguments.output, metadata, selection, source, volume=volume, **writing)
    for time in arguments.retake or ():
        Moment.parse(time)
    if arguments.dry_run:
        _dry_run(arguments, selection, options, book.language(options))
        return
    with _load(arguments, options, book.language(options)) as model:
        flags = given_flags(arguments, CHOOSING + WORKING)
        qtts.speak_book(model, book, arguments.output, **writing, **flags, **options)


def _open_stream(
    model: qtts.Model, text: Selection | Iterator[str], options: dict[str, Any], declared: str, live: bool
) -> CommandStream:
    if not isinstance(text, Selection):
        return CommandStream(runtime_of(model).call(text, options, live=live))
    text.announce()
    items = plan_reading(text, options, runtime_of(model).text_rules, text_language(declared, model.languages))
    if not options.get("raw"):
        runtime_of(model).require_voices(text.voices())
    return CommandStream(runtime_of(model).call(None, options, live=live, planned=items))


def _stream(
    arguments: argparse.Namespace,
    text: Selection | Iterator[str],
    options: dict[str, Any],
    files: Iterable[str] = (),
    declared: str = "",
) -> None:
    if named := _named_outputs(arguments):
        ownership.require_distinct(named, _inputs(arguments, files, options))
    if arguments.subtitles:
        try_subtitles(arguments.subtitles)
    live = arguments.output in (None, _STDOUT)
    if arguments.dry_run:
        if not live:  # it needs no speaker
            _choose_output(arguments.output)
        _dry_run(arguments, text, options, declared)
        return
    output = _choose_output(arguments.output, arguments.device)
    with _load(arguments, options, declared) as model:
        stream, may_warn = _open_stream(model, text, options, declared, live), live
        with subtitle_file(arguments.subtitles) as add_cues:

            def note(chunk: qtts.Chunk) -> None:
                nonlocal may_warn
                if chunk.segment:
                    add_cues(chunk.segment)
                    warn_if_cut(chunk.segment)
                    if may_warn and (advice := runtime_of(model).speed_advice(options)):
                        log.warning("%s", advice)
                        may_warn = False

            if output is None:
                stream.play_chunks(arguments.device, note)
            else:
                with output(model.sample_rate) as write:
                    for chunk in stream:
                        write(chunk.samples)
                        note(chunk)
    if isinstance(text, Selection):
        note_parts(_named_outputs(arguments), text)
