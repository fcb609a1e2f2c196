"""The text to speak (an argument, a file, or standard input) and the replacement list."""

import functools
import io
import itertools
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from qtts.books.epub import epub_text, is_zip
from qtts.errors import OptionError, TextError, one_line
from qtts.terminal import UsageError
from qtts.text.decoding import decode_pieces, decode_text

_BLOCK = 1 << 16
_REMEDY = "Name its encoding with --encoding, or save it as UTF-8."
_EMPTY = "The text is empty. Give something to speak."


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise TextError(f"Cannot read {file}: {one_line(error)}. Check the path.") from error


def _document(data: bytes, origin: str, encoding: str | None) -> str:
    if not is_zip(data):
        return decode_text(data, origin, encoding, _REMEDY)
    if encoding:
        raise UsageError("An EPUB names its own encoding. Leave --encoding out.")
    return epub_text(data, origin)


def _standard_input(encoding: str | None) -> str | Iterator[str]:
    try:
        descriptor = sys.stdin.fileno()
    except io.UnsupportedOperation:  # a program that calls `main` has replaced it
        descriptor = None
    if descriptor is None or stat.S_ISREG(os.fstat(descriptor).st_mode):
        return _document(sys.stdin.buffer.read(), "The input", encoding)
    # Unbuffered: a thread that waits in sys.stdin holds a lock that Python needs to exit.
    blocks = iter(functools.partial(os.read, descriptor, _BLOCK), b"")
    head = next(blocks, b"")
    if is_zip(head):
        return _document(head + b"".join(blocks), "The input", encoding)
    pieces, leading = decode_pieces(itertools.chain([head], blocks), "The input", encoding, _REMEDY), []
    for piece in pieces:  # wait for a word, so that an empty pipe costs no download
        leading.append(piece)
        if not piece.isspace():
            return itertools.chain(leading, pieces)
    return ""


def read_text(text: str | None, file: str | None, encoding: str | None) -> str | Iterator[str]:
    """The whole text, or the pieces of a pipe as they arrive."""
    found: str | Iterator[str]
    if text is not None and file is not None:
        raise UsageError("Give the text or -f FILE, not both.")
    if file is not None and file != "-":
        found = _document(_read(file), file, encoding)
    elif text is None or text == "-":
        if sys.stdin is None or (text is None and file is None and sys.stdin.isatty()):
            raise UsageError('There is no text. Give it as in `qtts speak "Hello."`, with -f FILE, or through a pipe.')
        found = _standard_input(encoding)
    elif encoding:
        raise UsageError("--encoding is for a file or a pipe. Leave it out, or use -f FILE.")
    else:
        found = text
    if isinstance(found, str) and (not found or found.isspace()):
        raise TextError(_EMPTY)
    return found


def _pair(line: str, where: str) -> tuple[str, str]:
    word, equals, spoken = line.partition("=")
    if not equals or not word.strip():
        raise OptionError(f"{where} is not WORD=SPOKEN: {line!r:.60}. Write it like nginx=engine x.")
    return word.strip(), spoken.strip()


def read_replacements(values: list[str]) -> dict[str, str]:
    """Each value is WORD=SPOKEN or a file of such lines. For one word, the last wins."""
    pairs = []
    for value in values:
        if "=" in value and not os.path.isfile(value):  # noqa: PTH113  (Path's raises for a name that is too long)
            pairs.append(_pair(value, "--replace"))
        elif not os.path.exists(value):  # noqa: PTH110
            raise OptionError(f"--replace takes WORD=SPOKEN or a file, and there is no file {value}. Check the path.")
        else:
            for number, line in enumerate(decode_text(_read(value), value).split("\n"), 1):
                if line.strip() and not line.lstrip().startswith("#"):
                    pairs.append(_pair(line, f"Line {number} of {value}"))
    return dict(pairs)
