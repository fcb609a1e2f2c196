"""`speak_book`."""

import functools
import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from qtts.books.reading import Book, FileName, read_book
from qtts.books.selection import Selection
from qtts.books.work.planning import plan_book, plan_reading
from qtts.books.write.source import Source, input_files
from qtts.errors import OptionError, TextError
from qtts.languages import text_language
from qtts.model import Model, runtime_of
from qtts.options import SpeechOptions, lists_options
from qtts.speech import Segment
from qtts.text.pieces import NOTHING_TO_SPEAK
from qtts.text.plan import Spoken

log = logging.getLogger("qtts")


@lists_options(SpeechOptions)
def speak_book(
    model: Model,
    source: FileName | Sequence[FileName] | Book,
    output: FileName,
    *,
    encoding: str | None = None,
    chapters: str | Iterable[int] | None = None,
    read_all: bool = False,
    footnotes: bool = False,
    title: str | None = None,
    author: str | None = None,
    cover: FileName | None = None,
    loudness: float | None = None,
    chapter_format: str | None = None,
    subtitles: FileName | None = None,
    keep_work: bool | None = None,
    retake: Iterable[str | float] | str | float = (),
    restart: bool = False,
    **options: Unpack[SpeechOptions],
) -> list[Segment]:
    """Make an audiobook, and give the segments that were cut, were retried or have an odd length.

    Finished segments are kept beside the output, so a later call speaks only those that are missing or have changed.

    Args:
        source: The path of a text, markdown, HTML, EPUB, DOCX or PDF file, or of an unpacked EPUB, or several.
        output: An audio file, or a folder (end its name with `/`), which gets a file for each chapter.
        encoding: Of a text file. By default it is detected.
        chapters: The numbers of those to read, as in `"3-5,9"` or `[3, 4]`. Those that are skipped have numbers too.
        read_all: Also read the contents, imprint, index, licence and footnotes.
        footnotes: Read each note after its paragraph.
        title, author, cover: In place of the book's own. `cover` is the path of a picture.
        loudness: In LUFS. The default is -19 for M4B, and the voice's own level otherwise. `volume` multiplies
            that default, so give one or the other.
        chapter_format: Of the files in a folder. The default is `mp3`.
        subtitles: Also write this `.srt` or `.vtt` file.
        keep_work: Keep the work file after success. Once kept it stays, until this is False.
            By default it stays while some segment is worth a listen.
        retake: Times in the last output, as seconds or `"1:23:45"`. The segment at each is spoken with another seed.
        restart: Discard the work file first.

    >>> doubtful = qtts.speak_book(tts, "book.txt", "book.m4b", keep_work=True, voice="ryan")
    """
    from qtts.books.report import report
    from qtts.books.work.speaking import open_work
    from qtts.books.write.outputs import checked_destination, recheck_with_work, write_book
    from qtts.books.write.timeline import Moment

    runtime = runtime_of(model)
    speech = runtime.checked_options(options)
    volume = speech.pop("volume", 1.0)  # the work file keeps speech as the model made it
    moments = [Moment.parse(each) for each in ([retake] if isinstance(retake, str | int | float) else retake)]
    if moments and (restart or speech.get("temperature") == 0):
        raise OptionError("A retake needs the kept work and a temperature above 0. Leave out restart or temperature.")
    book = read_book(source, encoding, speech.get("raw", False))
    selection = Selection.of(book.document, chapters, read_all, footnotes, speech.get("skip_code", False))
    inputs = input_files(book.files, speech, [runtime.file, runtime.options.codec], cover)
    destination = checked_destination(
        output,
        book.document.metadata,
        selection,
        Source(book.document.chapters, book.files, inputs),
        title=title,
        author=author,
        cover=cover,
        loudness=loudness,
        volume=volume,
        chapter_format=chapter_format,
        subtitles=subtitles,
    )
    language = text_language(book.language(speech), model.languages)
    selection.announce()
    if not speech.get("raw"):
        runtime.require_voices(sorted(selection.voices()))
    plan = functools.partial(plan_book, selection, speech, runtime.text_rules, language)
    if not any(isinstance(item, Spoken) for item in plan_reading(selection, speech, runtime.text_rules, language)):
        raise TextError(NOTHING_TO_SPEAK)
    path = Path(os.path.abspath(destination.path)) if destination.is_folder else destination.path  # noqa: PTH100
    with open_work(model, speech, path, plan, selection, restart=restart, is_retake=bool(moments)) as work:
        recheck_with_work(destination, selection, has_work=work.is_mostly_kept)
        for moment in moments:
            work.retake(moment, path.name)
        work.begin(keep_work)
        work.generate(path.name)
        timeline = work.timeline()
        write_book(timeline, selection, destination, subtitles)
        doubtful = report(timeline, speech.get("speed", 1.0), destination.is_folder)
        work.finish(path.name, timeline, has_report=bool(doubtful))
        return doubtful
