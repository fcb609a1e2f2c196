"""The text to speak (an argument, a file, or standard input) and the replacement list."""

import functools
import io
import itertools
import logging
import os
import re
import stat
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from qtts.books import formats, reading
from qtts.books.formats import ENCODING_REMEDY
from qtts.books.reading import Book
from qtts.errors import OptionError, TextError
from qtts.terminal import UsageError
from qtts.text.decoding import decode_pieces, decode_text
from qtts.text.pieces import Verbatim

log = logging.getLogger("qtts")
_BLOCK = 1 << 16
_STDIN = "-"
_EMPTY = "The text is empty. Give something to speak."


def _standard_input(encoding: str | None, raw: bool, whole: bool) -> Book | Iterator[str]:
    try:
        descriptor = sys.stdin.fileno()
    except io.UnsupportedOperation:  # a program that calls `main` has replaced it
        descriptor = None
    is_file = descriptor is not None and stat.S_ISREG(os.fstat(descriptor).st_mode)
    if whole or descriptor is None or is_file:
        return reading.from_file(sys.stdin.buffer, "The input", encoding, raw, can_seek=is_file)
    # Unbuffered: a thread that waits in sys.stdin holds a lock that Python needs to exit.
    blocks = iter(functools.partial(os.read, descriptor, _BLOCK), b"")
    head = next(blocks, b"")
    if reading.is_packed(head):
        return reading.from_file(sys.stdin.buffer, "The input", encoding, raw, head=head)
    formats.refuse_unread(head, "The input", raw)
    pieces, leading = decode_pieces(itertools.chain([head], blocks), "The input", encoding, ENCODING_REMEDY), []
    for piece in pieces:  # wait for a word, so that an empty pipe costs no download
        leading.append(piece)
        if not piece.isspace():
            return itertools.chain(leading, pieces)
    raise TextError(_EMPTY)


def is_standard_input(path: Path) -> bool:
    """Whether standard input is redirected from this file."""
    try:
        return sys.stdin is not None and os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except (OSError, ValueError):
        return False


def _refuse_file_name(text: str) -> None:
    formats.refuse_address(text)
    is_name = text.lower().endswith(formats.SUFFIXES) and (os.path.isfile(text) or re.fullmatch(r"\S+\.\w+", text))  # noqa: PTH113  (Path's raises if long)
    if is_name or os.path.isfile(f"{text}/META-INF/container.xml"):  # noqa: PTH113
        raise UsageError(f"Did you mean -f {text}? To speak the name itself, end it with a space or a full stop.")


def _with_words(book: Book, origin: str | None = None) -> Book:
    if not any(block.text.strip() for chapter in book.document.chapters for block in chapter.blocks):
        raise TextError(_EMPTY if origin is None else f"{origin}: {_EMPTY}")
    return book


def read_input(
    text: str | None, files: list[str], encoding: str | None, *, raw: bool, as_book: bool
) -> Book | Iterator[str]:
    """The whole text, or the pieces of a pipe as they arrive.

    Files are always read as books. With `as_book` an argument and a pipe are too.
    """
    if text is not None and files:
        raise UsageError("Give the text or -f FILE, not both.")
    if text is not None and text != _STDIN:
        if encoding:
            raise UsageError("--encoding is for a file or a pipe. Leave it out, or use -f FILE.")
        _refuse_file_name(text)
        return _with_words(reading.from_text(text) if as_book and not raw else reading.as_it_is(text))
    names, books = files or [_STDIN], []
    if _STDIN in names and (sys.stdin is None or (text is None and not files and sys.stdin.isatty())):
        raise UsageError('There is no text. Give it as in `qtts speak "Hello."`, with -f FILE, or through a pipe.')
    for name in names:
        if name == _STDIN:
            found = _standard_input(encoding, raw, whole=as_book or len(names) > 1)
        else:
            found = reading.from_path(name, encoding, raw)
        if not isinstance(found, Book):
            return found
        books.append(_with_words(found, name if len(names) > 1 else None))
    return reading.joined(books, names)


def _pair(line: str, where: str) -> tuple[str, str]:
    word, equals, spoken = line.partition("=")
    if not equals or not word.strip():
        raise OptionError(f"{where} is not WORD=SPOKEN: {line!r:.60}. Write it like nginx=engine x.")
    return word.strip(), spoken.strip()


def _is_pair(value: str) -> bool:
    return "=" in value and not os.path.isfile(value)  # noqa: PTH113  (Path's raises for a name that is too long)


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text).casefold())


def name_unmatched(values: list[str], pieces: Iterable[str]) -> None:
    """Warn of each word given as WORD=SPOKEN that is not in the text. A list in a file may serve many texts."""
    from qtts.text.clean.markup import Cleaner
    from qtts.text.spelling.replacing import Replacer

    words = dict.fromkeys(_pair(value, "--replace")[0] for value in values if _is_pair(value))
    for piece in pieces if words else ():
        letters = _letters(piece) + piece  # cleaning is slow, so a book's blocks are sifted first
        if likely := [word for word in words if not isinstance(piece, Verbatim) or (_letters(word) or word) in letters]:
            text = " ".join("".join(Cleaner().clean(iter([piece]))).split())
            words = {word: None for word in words if word not in likely or not Replacer({word: ""}).find(text)}
        if not words:
            return
    for word in words:
        log.warning("--replace finds no %r in what is read. Check its spelling and its capitals.", word)


def watching_replacements(values: list[str], pieces: Iterator[str]) -> Iterator[str]:
    """A pipe's pieces. Only its end can show that a word never came."""
    heard = []
    for piece in pieces:
        heard += [piece] if values else []
        yield piece
    name_unmatched(values, ["".join(heard)])


def read_replacements(values: list[str]) -> dict[str, str]:
    """Each value is WORD=SPOKEN or a file of such lines. For one word, the last wins."""
    pairs = []
    for value in values:
        if _is_pair(value):
            pairs.append(_pair(value, "--replace"))
        elif not os.path.exists(value):  # noqa: PTH110
            raise OptionError(f"--replace takes WORD=SPOKEN or a file, and there is no file {value}. Check the path.")
        else:
            for number, line in enumerate(decode_text(reading.read_bytes(value), value).split("\n"), 1):
                if line.strip() and not line.lstrip().startswith("#"):
                    pairs.append(_pair(line, f"Line {number} of {value}"))
    return dict(pairs)
