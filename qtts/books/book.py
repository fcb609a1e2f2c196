"""`speak_book`."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from qtts.books.reading import Book, FileName, read_book
from qtts.books.selection import Selection
from qtts.books.work.planning import plan_book
from qtts.books.write.source import Source, input_files
from qtts.engine.calls import checked_options
from qtts.errors import OptionError, TextError
from qtts.model import Model, description_of, origin_of, require_voices, text_rules_of
from qtts.options import SpeechOptions, lists_options
from qtts.speech import Segment
from qtts.text.pieces import NOTHING_TO_SPEAK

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
        source: The path of a text, markdown, HTML, EPUB or PDF file, or of an unpacked EPUB. Several are read in order.
        output: An audio file, or a folder (end its name with `/`), which gets a file for each chapter.
        encoding: Of a text file that is not in UTF-8, UTF-16 or UTF-32.
        chapters: The numbers of those to read, as in `"3-5,9"` or `[3, 4]`. Those that are skipped have numbers too.
        read_all: Also read the contents, imprint, index, licence and footnotes.
        footnotes: Read each note after its paragraph.
        title, author, cover: In place of the book's own. `cover` is the path of a picture.
        loudness: In LUFS. The default is -19 for M4B, and the voice's own level otherwise.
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

    speech = checked_options(description_of(model), options)
    moments = [Moment.parse(each) for each in ([retake] if isinstance(retake, str | int | float) else retake)]
    if moments and (restart or speech.get("temperature") == 0):
        raise OptionError("A retake needs the kept work and a temperature above 0. Leave out restart or temperature.")
    book = read_book(source, encoding, speech.get("raw", False))
    selection = Selection.of(book.document, chapters, read_all, footnotes)
    file, loaded = origin_of(model)
    inputs = input_files(book.files, speech, [file, loaded.codec], cover)
    destination = checked_destination(
        output,
        book.document.metadata,
        selection,
        Source(book.document.chapters, book.files, inputs),
        title=title,
        author=author,
        cover=cover,
        loudness=loudness,
        chapter_format=chapter_format,
        subtitles=subtitles,
    )
    selection.announce()
    language = model.languages[0] if len(model.languages) == 1 else None
    plan = list(plan_book(selection, speech, text_rules_of(model), language))
    if not (voices := {each.spoken.voice for each in plan if each.chapter in selection.read}):
        raise TextError(NOTHING_TO_SPEAK)
    require_voices(model, sorted(filter(None, voices)))
    path = Path(os.path.abspath(destination.path)) if destination.is_folder else destination.path  # noqa: PTH100
    with open_work(model, speech, path, plan, selection, restart=restart, is_retake=bool(moments)) as work:
        segments = sum(each.chapter in selection.read for each in plan)
        recheck_with_work(destination, selection, has_work=2 * work.reused > segments)
        for moment in moments:
            work.retake(moment, path.name)
        work.begin(keep_work)
        work.generate(path.name)
        timeline = work.timeline()
        write_book(timeline, selection, destination, subtitles)
        doubtful = report(timeline, speech.get("speed", 1.0), destination.is_folder)
        work.finish(path.name, timeline, has_report=bool(doubtful))
        return doubtful
