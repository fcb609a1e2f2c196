"""Qwen's byte-level BPE, from the vocabulary in the talker file."""

import json
from pathlib import Path

from qtts.files import cache
from qtts.files.gguf_file import GGUFFile
from qtts.text.tokenizer import JsonTokenizer

NORMAL, ADDED, UNUSED = 1, 4, 5  # GGUF's token types
_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _definition(file: GGUFFile) -> bytes:
    """A tokenizer.json. It has no added tokens, so no text can become a control token."""
    keys = file.fields.under("tokenizer.ggml")
    tokens, kinds = keys.texts("tokens"), keys.integers("token_type", least=0)
    if len(kinds) != len(tokens):
        raise keys.invalid("token_type", "one type for each token")
    vocabulary = {token: index for index, token in enumerate(tokens) if kinds[index] == NORMAL}
    steps = [
        {"type": "Split", "pattern": {"Regex": _PATTERN}, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False},
    ]
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": keys.texts("merges", [])},
    }
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":")).encode()


def load_tokenizer(file: GGUFFile) -> JsonTokenizer:
    def whole(path: Path) -> bool:
        return path.read_bytes().endswith(b"]}}")

    path = cache.derived(
        file.path, "tokenizer", cache.code_digest(__file__), lambda path: path.write_bytes(_definition(file)), whole
    )
    return JsonTokenizer(path.read_bytes() if path else _definition(file), file.path)
