"""A folder with a file for each chapter. A list in the folder tells our files from the user's."""

import contextlib
import json
import logging
import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from qtts.audio.tagging import plain_line, shortened
from qtts.books.write.source import Fingerprint, Source
from qtts.errors import OutputError, one_line
from qtts.files import atomic, hashes, ownership

log = logging.getLogger("qtts")
_LIST = ".qtts-chapters.json"
_LONGEST_TITLE = 120  # bytes; Windows allows 260 characters for the whole path
# The invisible ones among these reorder a name on screen.
_UNSAFE = re.compile("[<>:/\\\\|?*\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


@dataclass(frozen=True)
class _ChapterFile:
    name: str
    number: int
    title: str
    book: str  # its title
    sha256: str
    source: str = ""  # the digest of its book's text, which the earliest lists lack


class ChapterFolder:
    """`contents` has the title of each chapter by its number, whether it is written now or not."""

    def __init__(self, path: Path, kind: str, book: str, contents: Mapping[int, str], source: Source) -> None:
        self._path, self._kind, self._book, self._contents, self._source = path, kind, book, contents, source
        self._entries, self._sources = self._load()
        self._own = self._own_entries()
        self._digits = max(3, len(str(max(contents, default=0))))

    def file(self, number: int) -> Path:
        """The name starts with the number, so it is never hidden, and never one that Windows reserves."""
        title = unicodedata.normalize("NFC", plain_line(self._contents[number])).replace('"', "'")
        title = shortened(plain_line(_UNSAFE.sub(" ", title)), _LONGEST_TITLE)
        stem = f"{number:0{self._digits}} {title}".rstrip(". ")
        return self._path / f"{stem}.{self._kind}"

    def _own_entries(self) -> list[_ChapterFile]:
        editions = {digest for digest, known in self._sources.items() if self._source.is_edition_of(known, self._path)}
        own = [entry for entry in self._entries if entry.source in {self._source.digest, *editions}]
        unsigned = [entry for entry in self._entries if not entry.source and entry.book == self._book]
        is_alike = bool(self._book) and all(self._contents.get(entry.number) == entry.title for entry in unsigned)
        return own + unsigned if is_alike or self._source.has_work else own

    def _checksums(self, name: str) -> set[str]:
        """Give the checksums of this book's files of that name. A kill may leave two on the list."""
        return {entry.sha256 for entry in self._own if entry.name.casefold() == name.casefold()}

    def check(self, numbers: Collection[int], *, is_whole: bool) -> list[int]:
        """Raise if writing these chapters would lose anything. Gives those whose files were edited, and so stay."""
        edited = []
        for number in numbers:
            if not os.path.lexists(file := self.file(number)):
                continue
            if noted := self._checksums(file.name):
                edited += [] if ownership.is_ours(file, noted) else [number]
            else:
                is_listed = any(entry.name.casefold() == file.name.casefold() for entry in self._entries)
                cause = "it may be a chapter of another book" if is_listed else "another file has that name"
                raise OutputError(f"Cannot write {file}: {cause}. Move it, or use another folder.")
        for entry in self._own:
            file = self._path / entry.name
            is_at_stake = entry.number in numbers or self._is_outdated(entry, numbers, is_whole=is_whole)
            if is_at_stake and ownership.is_ours(file, {entry.sha256}):
                ownership.require_distinct([file], self._source.inputs)
                ownership.require_unprotected(file)
        return edited

    @contextlib.contextmanager
    def replacing(self, numbers: list[int], *, is_whole: bool) -> Iterator[dict[int, Path]]:
        """A temporary path for each chapter whose file was not edited. No file is replaced until all are written."""
        edited = self.check(numbers, is_whole=is_whole)
        files = {number: self.file(number) for number in numbers if number not in edited}
        digest = self._source.digest
        self._sources[digest] = self._source.fingerprint(self._path)
        others = [entry for entry in self._entries if entry not in self._own]
        own = [replace(entry, source=digest) for entry in self._own]
        with contextlib.ExitStack() as stack:
            partials = {number: stack.enter_context(atomic.replacing(file)) for number, file in files.items()}
            yield partials
            new = [
                _ChapterFile(
                    files[number].name, number, self._contents[number], self._book, hashes.of_file(path), digest
                )
                for number, path in partials.items()
            ]
            self._save(others + own + new)  # first, so that a kill among the renames leaves no file of ours unlisted
        # Two names may differ in case alone, and still be one file.
        written = {file.name.casefold(): file for file in files.values()}
        kept = []
        for entry in others + own:
            file, successor = self._path / entry.name, written.get(entry.name.casefold())
            if not os.path.lexists(file) or (successor and ownership.is_same_file(file, successor)):
                continue
            if entry.source == digest and self._is_outdated(entry, numbers, is_whole=is_whole):
                if ownership.delete_if_ours(file, self._checksums(entry.name)):
                    continue
                log.warning("%s has been edited, so it stays as it is. Delete it to have it made again.", file)
            kept.append(entry)
        self._save(kept + new)

    def _is_outdated(self, entry: _ChapterFile, numbers: Collection[int], *, is_whole: bool) -> bool:
        if self._contents.get(entry.number) == entry.title:
            return entry.number in numbers
        # Its chapter has moved, has another title, or is gone. A part removes only what it writes anew.
        moved_to = [number for number, title in self._contents.items() if title == entry.title]
        return is_whole or all(number in numbers for number in moved_to or [entry.number])

    def _load(self) -> tuple[list[_ChapterFile], dict[str, Fingerprint]]:
        path = self._path / _LIST
        try:
            stored = json.loads(path.read_bytes())
            if isinstance(stored, list):
                stored = {"files": stored, "sources": {}}
            entries = [_ChapterFile(**fields) for fields in stored["files"]]
            sources = {digest: Fingerprint(**fields) for digest, fields in dict(stored["sources"]).items()}
            return [entry for entry in entries if Path(entry.name).name == entry.name], sources
        except FileNotFoundError:
            return [], {}
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise OutputError(f"Cannot read {path}: {one_line(error)}. Delete it, or use another folder.") from error

    def _save(self, entries: list[_ChapterFile]) -> None:
        used = {entry.source for entry in entries}
        sources = {digest: asdict(known) for digest, known in self._sources.items() if digest in used}
        stored = {"files": [asdict(entry) for entry in entries], "sources": sources}
        atomic.write_bytes(self._path / _LIST, json.dumps(stored).encode())
