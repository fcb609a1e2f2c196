"""Tokenizers: a tokenizer.json, on either major version of the `tokenizers` library, or a SentencePiece model."""

import base64
import json
from pathlib import Path
from typing import Any

from qtts.files.fields import Fields
from qtts.files.sniff import unreadable


class JsonTokenizer:
    def __init__(self, definition: bytes, origin: Path) -> None:
        import tokenizers

        try:
            loaded: Any = tokenizers.Tokenizer.from_str(definition.decode("utf-8-sig"))
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # versions before 1.0 raise Exception itself
            raise unreadable(origin, "as a tokenizer", error) from error

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))


class PieceTokenizer:
    def __init__(self, definition: bytes, origin: Path) -> None:
        import sentencepiece

        self._processor = sentencepiece.SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(definition)
        except (RuntimeError, OSError, ValueError) as error:
            raise unreadable(origin, "as a tokenizer", "it is neither JSON nor a SentencePiece model") from error
        self.size = int(self._processor.GetPieceSize())

    def encode(self, text: str) -> list[int]:
        return list(self._processor.EncodeAsIds(text))

    def decode(self, ids: list[int]) -> str:
        return str(self._processor.DecodeIds(ids))


Tokenizer = JsonTokenizer | PieceTokenizer


def open_tokenizer(definition: bytes, origin: Path) -> Tokenizer:
    is_json = definition.lstrip(b"\xef\xbb\xbf \r\n\t").startswith((b'{"', b"{\n", b"{\r", b"{ "))
    return (JsonTokenizer if is_json else PieceTokenizer)(definition, origin)


def stored_tokenizer(keys: Fields) -> Tokenizer:
    """The one that a GGUF holds, in base64, under the key `tokenizer`."""
    try:
        return open_tokenizer(base64.b64decode(keys.text("tokenizer")), keys.path)
    except ValueError as error:
        raise unreadable(keys.path, "GGUF", "its tokenizer is damaged") from error


def count_tokens(definition: bytes, origin: Path) -> int:
    tokenizer = open_tokenizer(definition, origin)
    if isinstance(tokenizer, PieceTokenizer):
        return tokenizer.size
    parsed = json.loads(definition)
    added = (token["id"] + 1 for token in parsed.get("added_tokens") or ())
    return max([len(parsed["model"]["vocab"]), *added])
