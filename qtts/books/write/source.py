"""What the outputs are made from: the files that are read, and the text by which a book is known."""

import functools
import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.audio.encoding import FORMATS
from qtts.books.document import Chapter
from qtts.books.reading import FileName
from qtts.books.selection import words_of
from qtts.books.write.subtitles import SUFFIXES
from qtts.files import ownership
from qtts.voices import store

_SAMPLE = 128
# How much of a book's wording must be left for it to be the same book. Unrelated texts share far less.
_EDITED, _MOVED, _PIPED = 0.3, 0.6, 0.9


def _parts(paths: Iterable[Path]) -> list[Path]:
    """Audio and subtitles among a model's or a book's files are more likely earlier outputs."""
    return [path for path in paths if path.suffix.lower() not in SUFFIXES and path.suffix.lower()[1:] not in FORMATS]


def input_files(
    texts: Iterable[FileName], options: Mapping[str, Any], models: Iterable[Path | None], cover: FileName | None = None
) -> list[FileName]:
    """All that a call may read. `models` are files or folders, of codecs too."""
    voice = options.get("voice")
    given = [*(voice if isinstance(voice, list | tuple) else [voice]), options.get("quote_voice"), cover]
    found: list[FileName] = [os.path.expanduser(each) for each in given if isinstance(each, str | os.PathLike)]  # noqa: PTH111
    found += store.folder().glob("*")  # a tag may name any of them
    for text in texts:
        found += [text, *_parts(Path(text).rglob("*"))]
    for model in filter(None, models):
        found += [model, *_parts((model if os.path.isdir(model) else model.parent).glob("*"))]  # noqa: PTH112
    return found


@dataclass(frozen=True)
class Fingerprint:
    """What a folder remembers of a book."""

    files: list[str]  # relative to the folder, so that both can be moved together
    shingles: list[int]  # a sample


def _shingles(chapter: Chapter) -> Iterator[int]:
    """A hash of every three words in a row. The heading is left out, since many books have the same ones."""
    text = words_of(chapter.spoken(False))
    words = re.findall(r"\w+", text.strip().partition("\n")[2] if chapter.title else text)
    for at in range(max(len(words) - 2, bool(words))):
        yield zlib.crc32(" ".join(words[at : at + 3]).encode())


@dataclass(frozen=True)
class Source:
    chapters: Sequence[Chapter] = ()
    files: Sequence[str] = ()  # of the text; none for a pipe or an argument
    inputs: Sequence[FileName] = ()
    has_work: bool = False  # the output's work file holds this text's speech

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(ascii([words_of(each.spoken(False)) for each in self.chapters]).encode()).hexdigest()

    @functools.cached_property
    def _wording(self) -> NDArray[np.uint32]:
        read = [each for each in self.chapters if not each.skipped] or self.chapters  # books may share a licence
        return np.unique(np.fromiter((shingle for each in read for shingle in _shingles(each)), np.uint32))

    def fingerprint(self, folder: Path) -> Fingerprint:
        folder = folder.resolve()
        files = [os.path.relpath(file, folder) if Path(file).drive == folder.drive else file for file in self.files]
        return Fingerprint(files, self._wording[:_SAMPLE].tolist())

    def is_edition_of(self, earlier: Fingerprint, folder: Path) -> bool:
        """Whether this is that book, edited or moved. A path alone proves nothing: another book may be saved there."""
        files = [os.path.normpath(folder.resolve() / file) for file in earlier.files]
        others = [file for file in files if not any(ownership.is_same_file(file, own) for own in self.files)]
        shared = len(files) - len(others)
        if shared and shared in (len(files), len(self.files)):
            needed = _EDITED
        elif any(map(os.path.exists, others)):
            return False
        else:
            needed = _MOVED if files and self.files else _PIPED
        return bool(earlier.shingles) and bool(np.isin(earlier.shingles, self._wording).mean() >= needed)
