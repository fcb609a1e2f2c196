"""Word times. A few attention heads of each published checkpoint look at the word that is being spoken.

The generator notes those heads' queries. As each frame is decoded, their attention to the text says when the next word
begins, and the frame's level says when there is a pause. pocket-tts-timestamped found the heads and the rules.
"""

import itertools
import re
import unicodedata
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.alignment import owners
from qtts.families.base import Aligner
from qtts.kernels.kv_cache import MOST_ROWS, KVCache, Positions
from qtts.kernels.memory import BLOCK, Floats
from qtts.kernels.program import Operation, Program
from qtts.kernels.team import Team
from qtts.kernels.tiles import BLOCK_BYTES, Format
from qtts.kernels.transformer import Runner, Transformer, forward
from qtts.speech import Samples
from qtts.text.tokenizer import Tokenizer
from qtts.text.tokens import WORD

Heads = Sequence[tuple[int, int]]  # each a layer, and a head of it
_SILENT_POWER = 1e-6
_LEFT_BEHIND = 0.001  # a word with less of the attention gives way to any later one, not only to the next
_LONGEST_CHARACTER = 4  # in tokens of one byte


class _KeepingProgram(Program):
    """Keeps some layers' queries, which attention rotates in place, from being overwritten by later layers."""

    def __init__(self, layers: set[int]) -> None:
        super().__init__(MOST_ROWS)
        self.qkv: dict[int, Floats] = {}
        self._layers, self._layer = layers, 0

    def add(self, operation: Operation, layout: Any, arguments: Any, target: NDArray[Any], **sizes: Any) -> None:
        super().add(operation, layout, arguments, target, **sizes)
        if operation == Operation.ATTEND:
            self._layer += 1
        elif operation == Operation.LINEAR and self._layer in self._layers:  # the last before its attention stays
            self.qkv[self._layer] = target


class WatchedRunner(Runner):
    """Takes one pass at a time, whose queries can then be read."""

    def __init__(self, model: Transformer, team: Team, heads: Heads) -> None:
        self.model, self._team = model, team
        self.program = program = _KeepingProgram({layer for layer, _ in heads})
        self._inputs, self._places = program.input(model.width), Positions(model.attention, MOST_ROWS)
        self._outputs = forward(program, model, self._inputs, self._places)
        size = model.attention.head_dim
        self._queries = [program.qkv[layer][:, head * size : (head + 1) * size] for layer, head in heads]

    def run(self, inputs: Floats, caches: Sequence[KVCache], memories: Sequence[KVCache] = ()) -> Floats:
        self._inputs[: len(inputs)] = inputs
        self._places.extend(caches)
        self._team.run(self.program, len(inputs))
        self._places.clear()
        return self._outputs[: len(inputs)].copy()

    def queries(self, row: int) -> Floats:
        """[heads, head size], for this row of the latest pass."""
        return np.array([each[row] for each in self._queries])


def _keys(cache: KVCache, heads: Heads, positions: slice) -> Floats:
    """Read these heads' keys from a cache, as float32 [heads, positions, head size]."""
    shape = cache.shape
    rows = np.stack([cache.data[layer, head * shape.kv_heads // shape.heads, 0, positions] for layer, head in heads])
    if shape.kv_format == Format.Q8:
        blocks = rows.reshape(-1, BLOCK_BYTES[Format.Q8])
        scales = blocks[:, :-BLOCK].view(np.float16).astype(np.float32)
        keys = (scales * blocks[:, -BLOCK:].view(np.int8)).reshape(*rows.shape[:2], -1)
    else:
        keys = rows.view(np.float16 if shape.kv_format == Format.F16 else np.float32)
    return keys[..., : shape.head_dim].astype(np.float32)


def _pieces(tokenizer: Tokenizer, ids: list[int]) -> list[str]:
    """The text of each token. Of the bytes of one character, the last has it all."""
    anchor = tokenizer.encode("a")  # a decoder drops the space at the start
    skipped, pieces, start = len(tokenizer.decode(anchor)), [], 0
    for stop in range(1, len(ids) + 1):
        piece = tokenizer.decode(anchor + ids[start:stop])[skipped:]
        is_whole = "\ufffd" not in piece or stop - start == _LONGEST_CHARACTER
        pieces.append(piece if is_whole else "")
        start = stop if is_whole else start
    return pieces


def _letters(text: str) -> list[str]:
    return [character.lower() for character in text if character.isalnum()]


class PassageText:
    """A passage as units, which are its words and the runs of punctuation between them."""

    def __init__(self, pieces: Sequence[str], words: Sequence[int]) -> None:
        """`words` has the index in the segment of each letter's word."""
        text = "".join(pieces)
        letters = [at for at, character in enumerate(text) if character.isalnum()]
        owner: list[int | str | None] = ["mark" if unicodedata.category(each)[0] == "P" else None for each in text]
        for word, group in itertools.groupby(zip(letters, words, strict=True), lambda pair: pair[1]):
            places = [at for at, _ in group]
            owner[places[0] : places[-1] + 1] = [word] * (places[-1] + 1 - places[0])
        tokens = np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces])
        runs = [
            (key, list(run)) for key, run in itertools.groupby(range(len(text)), owner.__getitem__) if key is not None
        ]
        shares = np.zeros((len(pieces), len(runs)), np.float32)
        for unit, (_, places) in enumerate(runs):
            np.add.at(shares[:, unit], tokens[places], 1)
        for token in reversed(range(len(pieces) - 1)):
            if not pieces[token] and not next(filter(None, pieces[token:]), "").isascii():  # a character's first bytes
                shares[token] = shares[token + 1]
        if pieces[0] == " " and len(pieces) > 1:  # the tokenizer's own mark for the start of the first word
            shares[0, 0] = 1
        self.shares = shares / np.maximum(1, shares.sum(axis=1, keepdims=True))  # [tokens, units]
        self.words = [(unit, key) for unit, (key, _) in enumerate(runs) if isinstance(key, int)]
        self.keys = np.zeros(0, np.float32)  # [heads, tokens, head size], once the model has read them

    def attention(self, queries: Floats) -> Floats:
        """[frames, units] from [frames, heads, head size]: the heads' mean attention, among the text alone."""
        logits = np.einsum("fhd,htd->fht", queries, self.keys) * queries.shape[2] ** -0.5
        weights = np.exp(logits - logits.max(axis=2, keepdims=True))
        weights /= weights.sum(axis=2, keepdims=True) * queries.shape[1]
        return np.asarray(np.einsum("ft,tu->fu", weights.sum(axis=1), self.shares))


class AttentionAligner(Aligner):
    words: list[tuple[str, int]]

    def __init__(self, said: list[str], passages: list[PassageText], heads: Heads, frame_samples: int) -> None:
        super().__init__(said)
        self.words, self._heads, self._frame_samples = [], heads, frame_samples
        self._passages = passages
        self._noted: deque[tuple[PassageText, Floats]] = deque()  # of the frames that have not been heard
        self._passage: PassageText | None = None
        self._position = self._begun = 0  # samples heard, and the segment's words
        self._next = 0  # among the passage's words

    @classmethod
    def of(
        cls, text: str, passages: list[list[int]], tokenizer: Tokenizer, heads: Heads, frame_samples: int
    ) -> "AttentionAligner | None":
        """None if the text's words cannot be found in these passages of tokens."""
        said, pieces = WORD.findall(text), [_pieces(tokenizer, ids) for ids in passages]
        letters = [_letters("".join(each)) for each in pieces]
        found = all(letters) and owners(list(itertools.chain(*letters)), [_letters(word) for word in said])
        if not found:
            return None
        spans = itertools.pairwise(itertools.accumulate(map(len, letters), initial=0))
        texts = [PassageText(each, found[start:stop]) for each, (start, stop) in zip(pieces, spans, strict=True)]
        return cls(said, texts, heads, frame_samples)

    def note(self, passage: int, queries: Floats, cache: KVCache, text_start: int) -> None:
        """Take the queries that made the next frame, on the generator's thread."""
        text = self._passages[passage]
        if not text.keys.size:
            text.keys = _keys(cache, self._heads, slice(text_start, text_start + len(text.shares)))
        self._noted.append((text, queries))

    def hear(self, samples: Samples) -> None:
        levels = iter(np.square(samples.reshape(-1, self._frame_samples)).mean(axis=1).tolist())
        noted = [self._noted.popleft() for _ in range(len(samples) // self._frame_samples)]
        for passage, frames in itertools.groupby(noted, lambda frame: frame[0]):
            if passage is not self._passage:
                if self._passage:
                    self._begin_words(self._passage.words[-1][1] + 1)  # any that it never reached
                self._end_word()
                self._passage, self._next = passage, 0
            for scores in passage.attention(np.array([queries for _, queries in frames])).tolist():
                self._follow(passage, scores, is_silent=next(levels) <= _SILENT_POWER)
                self._position += self._frame_samples

    @property
    def _in_word(self) -> bool:
        return bool(self.words and self.words[-1][0])

    def _begin_words(self, count: int) -> None:
        self.words.extend([(word, self._position) for word in self.said[self._begun : count]])
        self._begun = max(self._begun, count)

    def _end_word(self) -> None:
        if self._in_word:
            self.words.append(("", self._position))

    def _follow(self, passage: PassageText, scores: list[float], *, is_silent: bool) -> None:
        ahead = passage.words[self._next :]
        if self._in_word and self._next:
            unit, word = passage.words[self._next - 1]
            if is_silent:
                is_unmarked_end = not ahead and re.search(r"\w$", self.said[word])
                if is_unmarked_end or max(scores[unit + 1 :], default=0) > scores[unit]:
                    self._end_word()
                return
            rivals = ahead if scores[unit] < _LEFT_BEHIND else ahead[:1]
            if not any(scores[rival] > scores[unit] for rival, _ in rivals):
                return
        if ahead and not is_silent:
            self._next += 1
            self._begin_words(ahead[0][1] + 1)
