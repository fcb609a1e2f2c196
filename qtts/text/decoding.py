"""The text in the bytes of a file or a pipe."""

import codecs
import io
import itertools
import logging
from collections.abc import Iterable, Iterator

from qtts.errors import TextError

log = logging.getLogger("qtts")
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # Python's names for text that starts with a byte-order mark
_UNICODE = (*_MARKED, "utf-8", "utf-16-le", "utf-16-be")
_LONGEST_MARK = 4
_SURE = 0.2  # chardet gives a book in a legacy encoding more than this, and one sentence less
_REMEDY = "Save it as UTF-8."


def _detected(data: bytes, among: tuple[str, ...] | None) -> tuple[str, float]:
    import chardet

    found = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=among,
        exclude_encodings=("utf-7", "hz"),  # plain ASCII can pass for these
        no_match_encoding="utf-8",
        prefer_superset=True,
        compat_names=False,
    )
    return found["encoding"] or "utf-8", found["confidence"]


def decode_pieces(
    blocks: Iterable[bytes], origin: str, encoding: str | None = None, remedy: str = _REMEDY
) -> Iterator[str]:
    """The text as its bytes arrive. Its first few cannot tell one legacy encoding from another, so none is tried."""
    blocks, head = iter(blocks), b""
    for block in blocks:
        head += block
        if len(head) >= _LONGEST_MARK:
            break
    detected, _ = _detected(head[: len(head) // 4 * 4], _UNICODE)  # a pipe may be cut within a character
    name = detected.removesuffix("-sig") if detected in _MARKED else encoding or detected  # a mark outranks the name
    yield from _decoded(itertools.chain([head], blocks), name, origin, remedy)


def _decoded(blocks: Iterable[bytes], name: str, origin: str, remedy: str) -> Iterator[str]:
    """Every line ending becomes a newline."""
    try:
        "a".encode(name)  # refuses codecs such as hex too
    except (LookupError, ValueError):
        raise TextError(f"There is no encoding {name!r}. Use a name such as utf-8, cp1252 or shift_jis.") from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(name)(), translate=True)
    position = 0
    for data in itertools.chain(blocks, [None]):
        position += len(data or b"")
        try:
            text = decoder.decode(data or b"", final=data is None)
        except UnicodeError as error:
            cause = f"{origin} is not {name.upper()} text"
            if isinstance(error, UnicodeDecodeError):
                cause += f" (byte {position - len(error.object) + error.start})"
            raise TextError(f"{cause}. {remedy}") from error
        if "\0" in text:
            raise TextError(f"{origin} holds zero bytes: it is not text, or is UTF-16 or UTF-32 unmarked. {remedy}")
        if text := text.replace("\ufeff", ""):  # files that were joined have marks in the middle too
            yield text


def decode_text(data: bytes, origin: str, encoding: str | None = None, remedy: str = _REMEDY) -> str:
    """A whole file, in any encoding."""
    if encoding:
        return "".join(decode_pieces([data], origin, encoding, remedy))
    name, confidence = _detected(data, None)
    if not name.startswith("utf") and not data.isascii():
        if confidence < _SURE:
            raise TextError(f"{origin} is not UTF-8, and its encoding is uncertain: it may be {name}. {remedy}")
        log.info("%s is not UTF-8, so it is read as %s, which seems likeliest.", origin, name)
    return "".join(_decoded([data], name, origin, remedy))
