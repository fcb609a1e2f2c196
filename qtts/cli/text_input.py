"""The text to speak: an argument, a file, or standard input."""

import codecs
import sys
from pathlib import Path

from qtts.cli.running import UsageError
from qtts.errors import TextError, one_line


def _decode(data: bytes, origin: str) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise TextError(f"{origin} is not UTF-8 or UTF-16 text (byte {error.start}). Save it as UTF-8.") from error
    if "\0" in text:
        raise TextError(f"{origin} holds zero bytes, so it is not plain text. Save it as UTF-8.")
    return text.replace("\r\n", "\n")


def read_text(text: str | None, file: str | None) -> str:
    if text is not None and file is not None:
        raise UsageError("Give the text or -f FILE, not both.")
    if file not in (None, "-"):
        try:
            text = _decode(Path(str(file)).read_bytes(), str(file))
        except OSError as error:
            raise TextError(f"Cannot read {file}: {one_line(error)}. Check the path.") from error
    elif text in (None, "-"):
        if sys.stdin is None or (text is None and file is None and sys.stdin.isatty()):
            raise UsageError('There is no text. Give it as in `qtts speak "Hello."`, with -f FILE, or through a pipe.')
        text = _decode(sys.stdin.buffer.read(), "The input")
    if not text or text.isspace():
        raise TextError("The text is empty. Give something to speak.")
    return text
