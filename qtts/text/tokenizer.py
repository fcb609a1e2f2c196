"""A tokenizer.json, on either major version of the `tokenizers` library."""

from pathlib import Path
from typing import Any

import tokenizers

from qtts.files.sniff import unreadable


class JsonTokenizer:
    def __init__(self, definition: bytes, origin: Path) -> None:
        try:
            loaded: Any = tokenizers.Tokenizer.from_str(definition.decode())
            self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        except Exception as error:  # versions before 1.0 raise Exception itself
            raise unreadable(origin, "as a tokenizer", error) from error

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))
