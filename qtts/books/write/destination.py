"""Where a book's audio goes: one file with chapter marks, or a folder with a file for each chapter."""

import itertools
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from qtts.audio import Samples
from qtts.audio.encoding import FORMATS
from qtts.audio.loudness import amplified, gain_for, require_filters
from qtts.audio.tagging import MOST_OGG_MARKS, Mark, Tags, plain_line, read_picture
from qtts.audio.writing import audio_writer, check_suffix, holds_marks, holds_tags
from qtts.books.document import Metadata
from qtts.books.write.folder import ChapterFolder
from qtts.books.write.source import Source
from qtts.errors import OptionError, OutputError, one_line
from qtts.files import atomic
from qtts.options import Option

_LOUDNESS = Option("loudness", float, "in LUFS", -40, -12)
_CHAPTER_FORMAT = Option("chapter_format", str, "the format of a folder's files", choices=tuple(FORMATS))
_M4B_LOUDNESS = -19.0


class CoverError(OutputError):
    """The picture cannot be used."""


@dataclass(frozen=True)
class Track:
    """A chapter's audio."""

    number: int  # its place in the whole book, so there may be gaps
    title: str  # may be empty
    samples: int  # its exact length, with the pause at its end
    audio: Callable[[], Iterator[Samples]]  # may be called several times

    @property
    def label(self) -> str:
        return plain_line(self.title) or f"Chapter {self.number}"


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
    ) -> None:
        self.path, self.source = Path(output), source or Source()
        self.is_folder = is_folder(output, chapter_format)
        if self.is_folder:
            kind = "mp3" if chapter_format is None else _CHAPTER_FORMAT.check(chapter_format)
            self._kind = check_suffix(Path(f"chapter.{kind}"))
        else:
            self._kind = check_suffix(self.path)
        self.holds_tags = holds_tags(self._kind)
        self.holds_cover = holds_marks(self._kind)

        self.loudness = _M4B_LOUDNESS if self._kind == "m4b" else None
        if loudness is not None:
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
        self, tracks: Sequence[Track], rate: int, contents: Mapping[int, str] | None = None, *, is_part: bool = False
    ) -> None:
        """`contents` has the title of every chapter of the book by its number, chosen or not.

        With it, a folder also loses the files of chapters that the book no longer has, unless this `is_part`.
        """
        is_whole = contents is not None and not is_part
        contents = {**(contents or {}), **{track.number: track.title for track in tracks}}
        numbers = [track.number for track in tracks]
        self.check(numbers, contents, is_part=not is_whole)
        blocks = _joined(tracks)
        if self.loudness is not None:
            gain = gain_for(self.loudness, _joined(tracks), sum(track.samples for track in tracks), rate, self._kind)
            if gain is not None:
                # One chain of filters serves every chapter, since PyAV is slow to free each one's megabytes.
                blocks = amplified(blocks, rate, gain, self._kind)

        def encode(partial: Path, name: Path, audio: Iterable[Samples], tags: Tags) -> None:
            with audio_writer(partial, str(name), self._kind, rate, tags=tags) as write:
                for block in audio:
                    write(block)

        if not self.is_folder:
            with atomic.replacing(self.path) as partial:
                encode(partial, self.path, blocks, replace(self._tags, marks=_marks(tracks, rate)))
            return
        atomic.make_folder(self.path)
        folder = self._folder(contents)
        with folder.replacing(numbers, is_whole=is_whole) as partials:
            cutter = _Cutter(blocks)
            for track in tracks:
                tags = replace(self._tags, title=track.label, track=str(track.number))
                audio = cutter.take(track.samples)
                if track.number in partials:
                    encode(partials[track.number], folder.file(track.number), audio, tags)
                else:
                    deque(audio, maxlen=0)

    def _folder(self, contents: Mapping[int, str]) -> ChapterFolder:
        return ChapterFolder(self.path, self._kind, self._tags.album, contents, self.source)


def _joined(tracks: Sequence[Track]) -> Iterator[Samples]:
    for track in tracks:
        yield from track.audio()


class _Cutter:
    """Hands out a stream of blocks in parts of given lengths."""

    def __init__(self, blocks: Iterator[Samples]) -> None:
        self._blocks = blocks
        self._rest: Samples = np.zeros(0, np.float32)

    def take(self, length: int) -> Iterator[Samples]:
        while length:
            block = self._rest if len(self._rest) else next(self._blocks)
            part, self._rest = block[:length], block[length:]
            length -= len(part)
            yield part


def _marks(tracks: Sequence[Track], rate: int) -> list[Mark]:
    if len(tracks) == 1 and not tracks[0].title:
        return []
    ends = itertools.accumulate(track.samples for track in tracks)
    return [
        Mark(track.label, Fraction(end - track.samples, rate), Fraction(end, rate))
        for track, end in zip(tracks, ends, strict=True)
        if track.samples
    ]
