"""A byte-level BPE that needs no corpus, and the tokenizer files of a checkpoint."""

import itertools
import json
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qtts.files import atomic

FULL_SIZE, TINY_SIZE = 151643, 1243  # ordinary tokens
ADDED_TOKENS = 33
# By their distance from the last ordinary token.
SPECIAL = {"im_start": 1, "im_end": 2, "tts_pad": 28, "tts_bos": 29, "tts_eos": 30}
_NAMES = {
    0: "<|endoftext|>",
    1: "<|im_start|>",
    2: "<|im_end|>",
    28: "<tts_pad>",
    29: "<tts_text_bos>",
    30: "<tts_text_eod>",
}
_SPACE = "Ġ"
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"  # the commonest in English first


def _byte_alphabet() -> list[str]:
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    return [chr(code) for code in (*printable, *range(256, 512 - len(printable)))]


def _merges(tiny: bool) -> Iterator[tuple[str, str]]:
    """A word's first three letters join its space, and the rest go by up to four."""
    starts = [_SPACE]
    for letters in (string.ascii_letters, _LETTERS, _LETTERS)[: 1 if tiny else 3]:
        joined = list(itertools.product(starts, letters))
        yield from joined
        starts = [start + letter for start, letter in joined]
    for role in ("assistant", "user"):  # the official prompt takes each for one token
        yield from ((role[:length], role[length]) for length in range(1, len(role)))
    yield from itertools.product(_LETTERS, _LETTERS)
    pairs = ["".join(pair) for pair in itertools.product(_LETTERS, _LETTERS)]
    yield from itertools.product(pairs, _LETTERS)
    common = [pair for pair in pairs if set(pair) <= set(_LETTERS[:18])]
    yield from itertools.product(common, common)


def generated_vocabulary(size: int) -> tuple[dict[str, int], list[str]]:
    tokens = {token: index for index, token in enumerate(_byte_alphabet())}
    merges = []
    for left, right in _merges(size < FULL_SIZE):
        if len(tokens) == size:
            break
        if left + right not in tokens:
            tokens[left + right] = len(tokens)
            merges.append(f"{left} {right}")
    return tokens, merges


def write_vocabulary(folder: Path, size: int) -> None:
    tokens, merges = generated_vocabulary(size)
    atomic.write_bytes(folder / "vocab.json", json.dumps(tokens, ensure_ascii=False).encode())
    atomic.write_bytes(folder / "merges.txt", "".join(f"{merge}\n" for merge in merges).encode())


def tokenizer_config(size: int) -> dict[str, Any]:
    names = [_NAMES.get(index, f"<|reserved_{index}|>") for index in range(ADDED_TOKENS)]
    return {
        "tokenizer_class": "Qwen2Tokenizer",
        "added_tokens_decoder": {
            str(size + index): {"content": name, "normalized": False, "special": True}
            for index, name in enumerate(names)
        },
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "unk_token": None,
    }
