"""The text in the bytes of a file or a pipe."""

import codecs
import io
import itertools
from collections.abc import Iterable, Iterator

from qtts.errors import TextError

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # Python's names for text that starts with a byte-order mark
_UNMARKED = ("utf-8", "utf-16-le", "utf-16-be")  # legacy encodings accept the same bytes, so we never guess among them
_LONGEST_MARK, _SAMPLE = 4, 4096
_SHORTEST = 12  # bytes; chardet cannot tell unmarked UTF-16 from much less, so a shorter start is repeated
# chardet knows unmarked UTF-16 by the zero bytes of Latin letters, so it is shown Cyrillic, Hebrew, Arabic and Thai
# as Latin.
_LOW_BYTES = bytes(byte for byte in range(7, 128) if byte not in b" \n")
_AS_LATIN = bytes.maketrans(_LOW_BYTES + b"\x04\x05\x06\x0e", b"a" * len(_LOW_BYTES) + bytes(4))
_REMEDY = "Save it as UTF-8."


def _detected(head: bytes) -> str:
    import chardet

    sample = head[:_SAMPLE].translate(_AS_LATIN)
    if len(sample) >= _SHORTEST:
        sample = sample[: len(sample) // 4 * 4]  # a pipe may be cut within a character
    elif 0 in sample[:4]:
        sample = sample[:4] * _SHORTEST
    found = chardet.detect(sample, include_encodings=_MARKED + _UNMARKED, no_match_encoding="utf-8", compat_names=False)
    return found["encoding"] or "utf-8"


def decode_pieces(
    blocks: Iterable[bytes], origin: str, encoding: str | None = None, remedy: str = _REMEDY
) -> Iterator[str]:
    """The text as its bytes arrive, with every line ending as a newline. A byte-order mark outranks `encoding`."""
    blocks, head = iter(blocks), b""
    for block in blocks:
        head += block
        if len(head) >= _LONGEST_MARK:
            break
    detected = _detected(head)
    name = detected.removesuffix("-sig") if detected in _MARKED else encoding or detected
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
                if not encoding and detected not in _MARKED:
                    cause += ", and its encoding is ambiguous: it may be cp1252, cp1251, shift_jis, gb18030 or another"
            raise TextError(f"{cause}. {remedy}") from error
        if "\0" in text:
            raise TextError(f"{origin} holds zero bytes: it is not text, or is UTF-16 or UTF-32 unmarked. {remedy}")
        if text := text.replace("\ufeff", ""):  # files that were joined have marks in the middle too
            yield text


def decode_text(data: bytes, origin: str, encoding: str | None = None, remedy: str = _REMEDY) -> str:
    return "".join(decode_pieces([data], origin, encoding, remedy))
