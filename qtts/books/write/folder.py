"""A folder with a file for each chapter. A list in the folder tells our files from the user's."""

import contextlib
import hashlib
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from qtts.audio.tagging import plain_line, shortened
from qtts.errors import OutputError, one_line
from qtts.files import atomic

_LIST = ".qtts-chapters.json"
_LONGEST_TITLE = 120  # bytes; Windows allows 260 characters for the whole path
_UNSAFE = re.compile(
    "[<>:/\\\\|?*\u202a-\u202e\u2066-\u2069\ufffe\uffff]"
)  # the invisible ones reorder a name on screen


@dataclass(frozen=True)
class _Entry:
    name: str
    number: int
    title: str
    book: str
    sha256: str


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ChapterFolder:
    """`contents` has the title of each chapter by its number, whether it is written now or not."""

    def __init__(self, path: Path, kind: str, book: str, contents: Mapping[int, str]) -> None:
        self._path, self._kind, self._book, self._contents = path, kind, book, contents
        self._digits = max(3, len(str(max(contents, default=0))))

    def file(self, number: int) -> Path:
        """The name starts with the number, so it is never hidden, and never one that Windows reserves."""
        title = unicodedata.normalize("NFC", plain_line(self._contents[number])).replace('"', "'")
        title = shortened(plain_line(_UNSAFE.sub(" ", title)), _LONGEST_TITLE)
        return self._path / f"{f'{number:0{self._digits}} {title}'.rstrip('. ')}.{self._kind}"

    def check(self, numbers: Iterable[int]) -> None:
        """Raise if one of these chapters would replace a file that is not ours."""
        ours = {entry.name.casefold() for entry in self._entries()}
        for file in map(self.file, numbers):
            if os.path.lexists(file) and file.name.casefold() not in ours:
                raise OutputError(f"Cannot write {file}: another file has that name. Move it, or use another folder.")

    @contextlib.contextmanager
    def replacing(self, numbers: list[int], *, is_whole: bool) -> Iterator[dict[int, Path]]:
        """A temporary path for each chapter. No file is replaced until all are written.

        Unless the contents are known to be whole, a chapter that they lack may still be in the book, and stays.
        """
        self.check(numbers)
        old = self._entries()
        with contextlib.ExitStack() as stack:
            partials = {number: stack.enter_context(atomic.replacing(self.file(number))) for number in numbers}
            yield partials
            new = [
                _Entry(self.file(number).name, number, self._contents[number], self._book, _digest(partial))
                for number, partial in partials.items()
            ]
            self._save(old + new)  # first, so that a kill among the renames leaves no file of ours unlisted
        self._save(self._tidied(old, new, is_whole=is_whole) + new)

    def _tidied(self, old: list[_Entry], new: list[_Entry], *, is_whole: bool) -> list[_Entry]:
        """Delete the outdated files that are still as we wrote them. Gives the entries that remain."""
        written = {entry.number: self._path / entry.name for entry in new}
        kept = []
        for entry in old:
            file, successor = self._path / entry.name, written.get(entry.number)
            try:
                # The names may differ in case alone, and still be one file.
                if not file.is_file() or (successor and file.samefile(successor)):
                    continue
                is_outdated = self._is_outdated(entry, is_rewritten=successor is not None, is_whole=is_whole)
                if is_outdated and _digest(file) == entry.sha256:
                    file.unlink()
                else:
                    kept.append(entry)
            except OSError as error:
                raise OutputError(f"Cannot remove the outdated {file}: {one_line(error)}. Delete it.") from error
        return kept

    def _is_outdated(self, entry: _Entry, *, is_rewritten: bool, is_whole: bool) -> bool:
        is_in_contents = self._contents.get(entry.number) == entry.title
        if entry.book != self._book:  # another book's, unless only the book's title has changed
            return is_rewritten and is_in_contents
        return is_rewritten or (is_whole and not is_in_contents)

    def _entries(self) -> list[_Entry]:
        path = self._path / _LIST
        try:
            entries = [_Entry(**fields) for fields in json.loads(path.read_bytes())]
            return [entry for entry in entries if Path(entry.name).name == entry.name]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError) as error:
            raise OutputError(f"Cannot read {path}: {one_line(error)}. Delete it, or use another folder.") from error

    def _save(self, entries: list[_Entry]) -> None:
        atomic.write_bytes(self._path / _LIST, json.dumps([asdict(entry) for entry in entries], indent=1).encode())
