"""The text in the bytes of a file or a pipe."""

import codecs
import io
import itertools
from collections.abc import Iterable, Iterator

from qtts.errors import TextError

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_LONGEST_MARK, _SAMPLE = 4, 4096
_CONTROLS = frozenset(range(32)) - frozenset(b"\t\n\f\r\x1b")
_REMEDY = "Save it as UTF-8."


def _marked(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def _unmarked(head: bytes) -> str:
    """In UTF-16, every other byte of an alphabetic script is one that no UTF-8 text has."""
    sample = head[:_SAMPLE]
    even, odd = (sum(byte in _CONTROLS for byte in sample[start::2]) for start in (0, 1))
    if max(even, odd) > max(len(sample) / 4, 2 * min(even, odd), 1):
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8"


def _guess(data: bytes) -> str:
    """Legacy encodings mostly accept the same bytes, so this is only a suggestion."""
    try:
        data.decode("cp1252")
    except UnicodeDecodeError:
        return "a legacy one such as shift_jis or gb18030"
    return "cp1252 (Western Windows), or another such as cp1251 or gb18030"


def decode_pieces(
    blocks: Iterable[bytes], origin: str, encoding: str | None = None, remedy: str = _REMEDY
) -> Iterator[str]:
    """The text as its bytes arrive, with every line ending as a newline. A byte-order mark outranks `encoding`."""
    blocks, head = iter(blocks), b""
    for block in blocks:
        head += block
        if len(head) >= _LONGEST_MARK:
            break
    name = _marked(head) or encoding or _unmarked(head)
    try:
        "a".encode(name)  # refuses codecs such as hex too
    except (LookupError, ValueError):
        raise TextError(f"There is no encoding {name!r}. Use a name such as utf-8, cp1252 or shift_jis.") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(name)(), translate=True)
    position = 0
    for data in itertools.chain([head], blocks, [None]):
        position += len(data or b"")
        try:
            text = decoder.decode(data or b"", final=data is None)
        except UnicodeError as error:
            cause = f"{origin} is not {name.upper()} text"
            if isinstance(error, UnicodeDecodeError):
                cause += f" (byte {position - len(error.object) + error.start})"
                if not encoding and not _marked(head):
                    cause += f", and its encoding is ambiguous: it may be {_guess(error.object)}"
            raise TextError(f"{cause}. {remedy}") from error
        if "\0" in text:
            raise TextError(f"{origin} holds zero bytes: it is not text, or is UTF-16 or UTF-32 unmarked. {remedy}")
        if text := text.replace("\ufeff", ""):  # files that were joined have marks in the middle too
            yield text


def decode_text(data: bytes, origin: str, encoding: str | None = None, remedy: str = _REMEDY) -> str:
    return "".join(decode_pieces([data], origin, encoding, remedy))
