"""Writing a book's audio and subtitles, and checking beforehand that this can be done."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from qtts.books.document import Metadata
from qtts.books.reading import FileName
from qtts.books.selection import Selection
from qtts.books.work.spool import owners
from qtts.books.write.destination import CoverError, Destination
from qtts.books.write.parts import note_parts, require_no_loss
from qtts.books.write.source import Source
from qtts.books.write.subtitles import subtitle_file, try_subtitles
from qtts.books.write.timeline import Timeline, clock
from qtts.errors import OptionError, one_line
from qtts.files import ownership
from qtts.options import Option

log = logging.getLogger("qtts")
_LARGEST_COVER = 32 << 20


def _read_cover(path: FileName) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(_LARGEST_COVER + 1)
    except (OSError, TypeError, ValueError) as error:
        raise OptionError(f"Cannot read the cover {path}: {one_line(error)}. Check the path.") from error
    if not 0 < len(data) <= _LARGEST_COVER:
        raise OptionError(f"The cover {path} is empty or over {_LARGEST_COVER >> 20} MB. Give another picture.")
    return data


def checked_destination(
    output: FileName,
    metadata: Metadata,
    selection: Selection,
    source: Source,
    *,
    title: str | None = None,
    author: str | None = None,
    cover: FileName | None = None,
    loudness: float | None = None,
    volume: float = 1.0,
    chapter_format: str | None = None,
    subtitles: FileName | None = None,
) -> Destination:
    """Raises now for whatever would stop the writing after hours of speech."""
    given = {"title": title, "author": author}
    tags = {name: Option(name, str, "a tag").check(value) for name, value in given.items() if value is not None}
    metadata = replace(metadata, **tags, cover=metadata.cover if cover is None else _read_cover(cover))
    try:
        destination = Destination(output, metadata, loudness, chapter_format, source, volume)
    except CoverError:
        if cover is not None:
            raise
        log.warning("The book's own cover cannot be used, so it is left out. --cover gives another.")
        destination = Destination(output, replace(metadata, cover=b""), loudness, chapter_format, source, volume)
    if (tags and not destination.holds_tags) or (cover is not None and not destination.holds_cover):
        what = "a title or an author" if cover is None else "a cover"
        raise OptionError(
            f"{output} cannot hold {what}. Use .m4b, .mp3 or .opus with the media extra, or leave it out."
        )
    if subtitles is not None:
        if destination.is_folder:
            raise OptionError("Subtitles follow one audio file. Give a file as the output, or leave them out.")
        try_subtitles(Path(subtitles))
    if destination.is_folder:
        folder = Path(os.path.abspath(destination.path))  # noqa: PTH100
        destination.source = replace(source, has_work=folder in owners(folder))
    files = _named_files(destination, subtitles)
    ownership.require_distinct(files, source.inputs)
    require_no_loss(files, selection)
    destination.check(sorted(selection.read), selection.titles, is_part=selection.is_part)
    return destination


def _named_files(destination: Destination, subtitles: FileName | None) -> list[Path]:
    return [] if destination.is_folder else [Path(each) for each in (destination.path, subtitles) if each is not None]


def recheck_with_work(destination: Destination, selection: Selection, *, has_work: bool) -> None:
    """Only an open work file shows whose speech it holds, and so whose the files on an early chapter list are."""
    if destination.source.has_work and not has_work:
        destination.source = replace(destination.source, has_work=False)
        destination.check(sorted(selection.read), selection.titles, is_part=selection.is_part)


def write_book(timeline: Timeline, selection: Selection, destination: Destination, subtitles: FileName | None) -> None:
    timeline.align_chapters(destination.frame)
    log.info("Writing %s, which lasts %s.", destination.path, clock(timeline.seconds)[:-2])
    if destination.loudness is not None:
        timeline.level_voices()
    with subtitle_file(None if subtitles is None else Path(subtitles)) as add_cues:
        for placed in [] if subtitles is None else timeline.placed:
            add_cues(timeline.segment(placed))
        tracks = timeline.tracks(selection.titles)
        destination.write(tracks, timeline.rate, selection.titles, is_part=selection.is_part, threads=timeline.threads)
    note_parts(_named_files(destination, subtitles), selection)
