"""From files of any kind to one book."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from qtts.books import formats
from qtts.books.document import Block, Chapter, Document, Metadata, Parsed
from qtts.errors import OptionError, TextError, one_line
from qtts.languages import declared_language
from qtts.text.decoding import decode_text

FileName = str | os.PathLike[str]
_HEAD, _LARGEST_TEXT = 1 << 16, 64 << 20  # bytes; the second is some thousand hours of speech
_HTML = re.compile(rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html[\s>])")


@dataclass(frozen=True)
class Book:
    document: Document
    files: tuple[str, ...] = ()  # the real paths of those that it was read from

    def language(self, options: Mapping[str, Any]) -> str:
        """Name the language that the book declares, unless the user chose one."""
        return "" if options.get("language") else declared_language(self.document.metadata.language)


def is_packed(data: bytes) -> bool:
    """Whether data that starts like this must be read whole, and cannot be spoken as it arrives."""
    return data.startswith((formats.ZIP, formats.PDF))


@contextlib.contextmanager
def _opened(path: FileName) -> Iterator[IO[bytes]]:
    try:
        file = Path(path).expanduser().open("rb")
    except (OSError, ValueError, RuntimeError) as error:
        formats.refuse_address(str(path))
        raise TextError(f"Cannot read {path}: {one_line(error)}. Check the path.") from error
    with file:
        yield file


def _read(file: IO[bytes], size: int, origin: str) -> bytes:
    try:
        return file.read(size)
    except OSError as error:
        raise TextError(f"Cannot read {origin}: {one_line(error)}. Check the file.") from error


def _whole_text(head: bytes, file: IO[bytes], origin: str) -> bytes:
    rest = _read(file, _LARGEST_TEXT + 1 - len(head), origin)
    if len(head) + len(rest) > _LARGEST_TEXT:
        raise TextError(f"{origin} is over {_LARGEST_TEXT >> 20} MB, too much for a text. Split it into parts.")
    return head + rest


def read_bytes(path: FileName) -> bytes:
    with _opened(path) as file:
        return _whole_text(b"", file, str(path))


def as_it_is(text: str) -> Book:
    return Book(Document([Chapter("", [Block("unread", text)])]))


def _book(parsed: Parsed) -> Book:
    from qtts.books.structure.chapters import document_of

    return Book(document_of(parsed))


def _marked_up(parsed: Parsed, raw: bool) -> Book:
    """A page, an EPUB or a DOCX, with the pauses and voices that a user wrote into it."""
    from qtts.text.clean.marks import with_cues

    for block in [] if raw else parsed.blocks:
        block.text = with_cues(block.text, exact=True)
    book = _book(parsed)
    for block in (block for chapter in book.document.chapters for block in chapter.blocks):
        if block.kind in ("item", "row"):  # here each is a paragraph, and not one line of a list
            block.kind = "paragraph"
    return book


def from_text(text: str) -> Book:
    from qtts.books.read.text import read_text

    return _book(read_text(text))


def _refuse_encoding(encoding: str | None) -> None:
    if encoding:
        raise OptionError("An EPUB, a DOCX or a PDF names its own encoding. Leave --encoding out.")


def _read_packed(head: bytes, file: IO[bytes], origin: str, raw: bool) -> Book:
    if head.startswith(formats.PDF):
        from qtts.books.read.pdf import read_pdf

        return _book(read_pdf(file, origin))
    if formats.zipped_format(file, origin) == "docx":
        from qtts.books.read.docx import read_docx

        return _marked_up(read_docx(file, origin), raw)
    from qtts.books.read.epub import read_epub

    return _marked_up(read_epub(file, origin), raw)


def _unpacked(head: bytes, file: IO[bytes], origin: str, raw: bool, can_seek: bool) -> Book:
    """These formats keep their index at the end. Their readers take only the parts that they need."""
    if can_seek:
        return _read_packed(head, file, origin, raw)
    with contextlib.ExitStack() as stack:
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())
            copy.write(head)
            shutil.copyfileobj(file, copy)
            copy.flush()
        except OSError as error:
            raise TextError(f"Cannot keep a copy of {origin}: {one_line(error)}. Give it as a file.") from error
        return _read_packed(head, copy, origin, raw)


def from_file(
    file: IO[bytes], origin: str, encoding: str | None, raw: bool, *, head: bytes = b"", can_seek: bool = False
) -> Book:
    """Read an open file, of which `head` has been read already. With `raw`, a text file is left as it is."""
    head = head or _read(file, _HEAD, origin)
    if is_packed(head):
        _refuse_encoding(encoding)
        return _unpacked(head, file, origin, raw, can_seek)
    formats.refuse_unread(head, origin, raw)
    data = _whole_text(head, file, origin)
    if origin.lower().endswith(formats.HTML_SUFFIXES) or _HTML.match(head):
        from qtts.books.read.html import read_html

        return _marked_up(read_html(data, origin, encoding), raw)
    text = decode_text(data, origin, encoding, formats.ENCODING_REMEDY)
    return as_it_is(text) if raw else from_text(text)


def from_path(path: FileName, encoding: str | None, raw: bool) -> Book:
    if os.path.isdir(name := os.path.expanduser(path)):  # noqa: PTH111, PTH112  (Path's raise for odd names)
        from qtts.books.read.epub import read_epub

        _refuse_encoding(encoding)
        book = _marked_up(read_epub(Path(name), str(path)), raw)
    else:
        with _opened(path) as file:
            book = from_file(file, str(path), encoding, raw, can_seek=Path(name).is_file())
    return replace(book, files=(os.path.realpath(name),))


def joined(books: Sequence[Book], names: Sequence[FileName]) -> Book:
    """Make one book of several. The first of each file's chapters is named after the file if it has no title."""
    if len(books) == 1:
        return books[0]
    chapters = []
    for book, name in zip(books, names, strict=True):
        for at, chapter in enumerate(book.document.chapters):
            title = book.document.metadata.title or Path(name).stem
            chapters.append(chapter if at or chapter.title else replace(chapter, title=title))
    found = [book.document.metadata for book in books]
    titles = {each.title for each in found}
    languages = {declared_language(each.language) for each in found}
    metadata = Metadata(
        title=titles.pop() if len(titles) == 1 else "",  # the title of one part is not that of the whole
        author=", ".join(dict.fromkeys(each.author for each in found if each.author)),
        cover=next((each.cover for each in found if each.cover), b""),
        language=languages.pop() if len(languages) == 1 else "",
    )
    return Book(Document(chapters, metadata), files=tuple(file for book in books for file in book.files))


def read_book(source: FileName | Sequence[FileName] | Book, encoding: str | None, raw: bool) -> Book:
    if isinstance(source, Book):  # the command reads it before it loads a model
        return source
    paths = list(source) if isinstance(source, list | tuple) else [source]
    names = [path for path in paths if isinstance(path, str | os.PathLike)]
    if not names or len(names) < len(paths):
        raise TextError(f"A book must be a path or a list of paths, not {source!r:.60}.")
    return joined([from_path(name, encoding, raw) for name in names], names)
