"""From files of any kind to one book."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qtts.books.document import Chapter, Document, Metadata
from qtts.books.epub import read_epub
from qtts.books.html_file import read_html
from qtts.books.matter import mark_skipped
from qtts.books.numerals import with_spoken_numerals
from qtts.errors import OptionError, TextError, one_line
from qtts.text.decoding import decode_text

FileName = str | os.PathLike[str]
ENCODING_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_ZIP, _PDF = b"PK\x03\x04", b"%PDF-"
_HTML = re.compile(rb"(?is)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html[\s>])")


@dataclass(frozen=True)
class Book:
    document: Document
    # What work files before version 3 knew it by: a text, or the bytes of an EPUB or of another file.
    original: str | bytes | None = field(default=None, repr=False)


def is_packed(data: bytes) -> bool:
    """Whether data that starts like this must be read whole, and cannot be spoken as it arrives."""
    return data.startswith((_ZIP, _PDF))


def read_bytes(path: FileName) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except (OSError, ValueError, RuntimeError) as error:
        raise TextError(f"Cannot read {path}: {one_line(error)}. Check the path.") from error


def as_it_is(text: str) -> Book:
    return Book(Document([Chapter("", text)]), text)


def _book(document: Document, original: str | bytes | None) -> Book:
    return Book(with_spoken_numerals(mark_skipped(document)), original)


def from_text(text: str) -> Book:
    from qtts.books.plain import read_plain

    return _book(read_plain(text), text)


def _refuse_encoding(encoding: str | None) -> None:
    if encoding:
        raise OptionError("An EPUB or a PDF names its own encoding. Leave --encoding out.")


def from_bytes(data: bytes, origin: str, encoding: str | None, raw: bool) -> Book:
    """With `raw`, a text file is left as it is."""
    from qtts.books.pdf import read_pdf

    if is_packed(data):
        _refuse_encoding(encoding)
        return _book((read_epub if data.startswith(_ZIP) else read_pdf)(data, origin), data)
    if origin.lower().endswith(HTML_SUFFIXES) or _HTML.match(data):
        return _book(read_html(data, origin, encoding), data)
    text = decode_text(data, origin, encoding, ENCODING_REMEDY)
    return as_it_is(text) if raw else from_text(text)


def from_path(path: FileName, encoding: str | None, raw: bool) -> Book:
    if os.path.isdir(folder := os.path.expanduser(path)):  # noqa: PTH111, PTH112  (Path's raise for odd names)
        _refuse_encoding(encoding)
        return _book(read_epub(Path(folder), str(path)), None)
    return from_bytes(read_bytes(path), str(path), encoding, raw)


def joined(books: Sequence[Book], names: Sequence[FileName]) -> Book:
    """In order. The first of each file's chapters is named after the file if it has no title."""
    if len(books) == 1:
        return books[0]
    chapters = []
    for book, name in zip(books, names, strict=True):
        for at, chapter in enumerate(book.document.chapters):
            title = book.document.metadata.title or Path(name).stem
            chapters.append(chapter if at or chapter.title else replace(chapter, title=title))
    found = [book.document.metadata for book in books]
    titles = {each.title for each in found}
    metadata = Metadata(
        title=titles.pop() if len(titles) == 1 else "",  # the title of one part is not that of the whole
        author=", ".join(dict.fromkeys(each.author for each in found if each.author)),
        cover=next((each.cover for each in found if each.cover), b""),
    )
    return Book(Document(chapters, metadata))


def read_book(source: FileName | Sequence[FileName] | Book, encoding: str | None, raw: bool) -> Book:
    if isinstance(source, Book):  # the command reads it before it loads a model
        return source
    paths = list(source) if isinstance(source, list | tuple) else [source]
    names = [path for path in paths if isinstance(path, str | os.PathLike)]
    if not names or len(names) < len(paths):
        raise TextError(f"A book must be a path or a list of paths, not {source!r:.60}.")
    return joined([from_path(name, encoding, raw) for name in names], names)
