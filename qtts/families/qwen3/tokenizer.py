"""Qwen's byte-level BPE, from the vocabulary in the talker file."""

import bisect
import json
from pathlib import Path

from qtts.files import cache, hashes
from qtts.text.tokenizer import JsonTokenizer
from qtts.weights.gguf_file import GGUFFile

NORMAL, ADDED, UNUSED = 1, 4, 5  # GGUF's token types
_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def _last_merge(token: str, vocabulary: dict[str, int]) -> list[str]:
    """What the tokens with lower ids make of this one."""
    parts, own = list(token), vocabulary[token]
    while len(parts) > 2:
        rank, at = min((vocabulary.get(parts[at] + parts[at + 1], own), at) for at in range(len(parts) - 1))
        if rank >= own:
            break
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


def restore_merges(merges: list[str], vocabulary: dict[str, int]) -> list[str]:
    """Put back the merges that begin with "#", which other converters take for comments. Ids follow merge order."""
    if any(merge.startswith("#") for merge in merges):
        return merges
    merges = list(merges)
    for token in vocabulary:
        parts = _last_merge(token, vocabulary) if token.startswith("#") and len(token) <= 256 else []
        if len(parts) == 2 and all(part in vocabulary for part in parts):
            bisect.insort(merges, " ".join(parts), key=lambda merge: vocabulary.get(merge.replace(" ", ""), 0))
    return merges


def _definition(file: GGUFFile) -> bytes:
    """A tokenizer.json. It has no added tokens, so no text can become a control token."""
    keys = file.fields.under("tokenizer.ggml")
    tokens = keys.texts("tokens")
    kinds = keys.integers("token_type", [NORMAL] * len(tokens), least=0)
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
        "model": {"type": "BPE", "vocab": vocabulary, "merges": restore_merges(keys.texts("merges", []), vocabulary)},
    }
    return json.dumps(definition, ensure_ascii=False, separators=(",", ":")).encode()


def load_tokenizer(file: GGUFFile) -> JsonTokenizer:
    def whole(path: Path) -> bool:
        return path.read_bytes().endswith(b"]}}")

    key = file.stamp(), hashes.of_code(__file__)
    path = cache.derived(file.path, "tokenizer", key, lambda path: path.write_bytes(_definition(file)), whole)
    return JsonTokenizer(path.read_bytes() if path else _definition(file), file.path)
