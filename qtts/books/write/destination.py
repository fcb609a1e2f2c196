"""Where a book's audio goes: one file with chapter marks, or a folder with a file for each chapter."""

import itertools
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from qtts.audio.encoding import FORMATS
from qtts.audio.loudness import require_filters, require_limiter
from qtts.audio.mpeg import AAC_FRAME
from qtts.audio.tagging import MOST_OGG_MARKS, Mark, Tags, read_picture
from qtts.audio.writing import check_suffix, holds_marks, holds_tags
from qtts.books.document import Metadata
from qtts.books.write.folder import ChapterFolder
from qtts.books.write.source import Source
from qtts.books.write.tracks import Track, TrackWriter
from qtts.errors import OptionError, OutputError, one_line
from qtts.files import atomic
from qtts.options import Option

_LOUDNESS = Option("loudness", float, "in LUFS", -40, -12)
_CHAPTER_FORMAT = Option("chapter_format", str, "the format of a folder's files", choices=tuple(FORMATS))
_M4B_LOUDNESS = -19.0


class CoverError(OutputError):
    """The picture cannot be used."""


def is_folder(output: str | os.PathLike[str], chapter_format: str | None = None) -> bool:
    """Whether this output gets a file for each chapter."""
    if os.fspath(output).endswith(("/", os.sep)):
        return True
    if Path(output).suffix.lower().removeprefix(".") not in FORMATS:
        return chapter_format is not None or os.path.isdir(output)  # noqa: PTH112  (Path's test can raise)
    if chapter_format is not None:
        raise OptionError(f"chapter_format is for a folder, and {output} names one file. Leave it out.")
    return False


class Destination:
    """Making one checks all that can be known before the speech is made, and leaves nothing behind."""

    def __init__(
        self,
        output: str | os.PathLike[str],
        metadata: Metadata,
        loudness: float | None = None,
        chapter_format: str | None = None,
        source: Source | None = None,
        volume: float = 1.0,
    ) -> None:
        self.path, self.source = Path(output), source or Source()
        self.is_folder = is_folder(output, chapter_format)
        if self.is_folder:
            kind = "mp3" if chapter_format is None else _CHAPTER_FORMAT.check(chapter_format)
            self._kind = check_suffix(Path(f"chapter.{kind}"))
        else:
            self._kind = check_suffix(self.path)
        # A chapter that starts at a multiple of this many samples can be encoded apart from the others.
        self.frame = AAC_FRAME if self._kind in ("m4b", "m4a") and not self.is_folder else 1
        self.holds_tags = holds_tags(self._kind)
        self.holds_cover = holds_marks(self._kind)

        self.loudness = _M4B_LOUDNESS if self._kind == "m4b" else None
        self._volume = volume
        require_limiter(volume)
        if loudness is not None:
            if volume != 1:
                raise OptionError("loudness and volume both say how loud the book is. Leave one of them out.")
            self.loudness = _LOUDNESS.check(loudness)
            require_filters()
        self._tags = self._tags_of(metadata)
        self._check_writable()

    def _tags_of(self, metadata: Metadata) -> Tags:
        cover = None
        if metadata.cover and self.holds_cover and (cover := read_picture(metadata.cover)) is None:
            raise CoverError("The cover is damaged, or is not a JPEG, PNG, GIF, WebP or BMP picture. Give another.")
        genre = "Audiobook" if metadata.title else ""
        return Tags(title=metadata.title, artist=metadata.author, album=metadata.title, genre=genre, cover=cover)

    def _check_writable(self) -> None:
        real = Path(os.path.realpath(self.path))
        try:
            exists = real.exists()  # raises if the name is too long
            if exists and not (real.is_dir() if self.is_folder else real.is_file()):
                found = "a folder" if real.is_dir() else "not a folder" if self.is_folder else "not a regular file"
                raise OutputError(f"Cannot write {self.path}: it is {found}. Give another name.")
            with tempfile.TemporaryFile(dir=real if self.is_folder and exists else real.parent):
                pass
        except OSError as error:
            raise OutputError(
                f"Cannot write {self.path}: {one_line(error)}. Check that the folder exists, is writable and has room."
            ) from error
        if not (exists and self.is_folder):
            atomic.try_writing(self.path)  # finds write protection, and on Windows a name that cannot be used

    def check(self, numbers: Sequence[int], contents: Mapping[int, str], *, is_part: bool = False) -> None:
        """Raise if the chapters with these numbers could not be written. The rest is as for `write`."""
        if self.is_folder:
            self._folder(contents).check(numbers, is_whole=not is_part)
        elif self._kind == "opus" and len(numbers) > MOST_OGG_MARKS:
            raise OutputError(
                f"Opus holds {MOST_OGG_MARKS} chapter marks, and this book has {len(numbers)}. "
                "Use .m4b, .mp3 or a folder."
            )

    def write(
        self,
        tracks: Sequence[Track],
        rate: int,
        contents: Mapping[int, str] | None = None,
        *,
        is_part: bool = False,
        threads: int = 1,
    ) -> None:
        """`contents` has the title of every chapter of the book by its number, chosen or not.

        With it, a folder also loses the files of chapters that the book no longer has, unless this `is_part`.
        """
        is_whole = contents is not None and not is_part
        contents = {**(contents or {}), **{track.number: track.title for track in tracks}}
        numbers = [track.number for track in tracks]
        self.check(numbers, contents, is_part=not is_whole)
        writer = TrackWriter(tracks, rate, self._kind, self.loudness, threads, self._volume)
        if self.is_folder:
            atomic.make_folder(self.path)
            folder = self._folder(contents)
            with folder.replacing(numbers, is_whole=is_whole) as partials:
                writer.write_each(
                    {number: (path, folder.file(number)) for number, path in partials.items()}, self._tags
                )
        else:
            with atomic.replacing(self.path) as partial:
                write = writer.write_aac if self.frame == AAC_FRAME else writer.write_whole
                write(partial, self.path, replace(self._tags, marks=_marks(tracks, rate)))

    def _folder(self, contents: Mapping[int, str]) -> ChapterFolder:
        return ChapterFolder(self.path, self._kind, self._tags.album, contents, self.source)


def _marks(tracks: Sequence[Track], rate: int) -> list[Mark]:
    if len(tracks) == 1 and not tracks[0].title:
        return []
    ends = itertools.accumulate(track.samples for track in tracks)
    return [
        Mark(track.label, Fraction(end - track.samples, rate), Fraction(end, rate))
        for track, end in zip(tracks, ends, strict=True)
        if track.samples
    ]
