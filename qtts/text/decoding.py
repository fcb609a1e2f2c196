"""The text in a file's bytes."""

import codecs

from qtts.errors import TextError


def decode_text(data: bytes, origin: str) -> str:
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise TextError(f"{origin} is not UTF-8 or UTF-16 text (byte {error.start}). Save it as UTF-8.") from error
    if "\0" in text:
        raise TextError(f"{origin} holds zero bytes, so it is not plain text. Save it as UTF-8.")
    return text.replace("\r\n", "\n")
