"""The text to speak: an argument, a file, or standard input."""

import sys
from pathlib import Path

from qtts.cli.running import UsageError
from qtts.errors import TextError, one_line
from qtts.text.decoding import decode_text


def read_text(text: str | None, file: str | None) -> str:
    if text is not None and file is not None:
        raise UsageError("Give the text or -f FILE, not both.")
    if file not in (None, "-"):
        try:
            text = decode_text(Path(str(file)).read_bytes(), str(file))
        except OSError as error:
            raise TextError(f"Cannot read {file}: {one_line(error)}. Check the path.") from error
    elif text in (None, "-"):
        if sys.stdin is None or (text is None and file is None and sys.stdin.isatty()):
            raise UsageError('There is no text. Give it as in `qtts speak "Hello."`, with -f FILE, or through a pipe.')
        text = decode_text(sys.stdin.buffer.read(), "The input")
    if not text or text.isspace():
        raise TextError("The text is empty. Give something to speak.")
    return text
