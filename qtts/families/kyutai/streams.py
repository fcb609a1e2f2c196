"""One segment's delayed streams of tokens. Audio follows the text, and later codebooks follow the first."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Generation
from qtts.families.kyutai.config import Config
from qtts.families.kyutai.words import NEW_WORD, NOTHING, WordMachine
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats

Tokens = NDArray[np.int32]
_DRAWN = -2  # in a row of given codes: this one is the model's to choose
_CLICK_FRAMES = 2  # the first that the model makes are not worth hearing
_LONGEST = 30_000  # steps; the official package stops there
_NO_LIMIT = 1 << 30  # the word machine always ends


@dataclass(frozen=True, eq=False)
class PreparedVoice:
    """For a model that attends to embeddings, those and their keys and values; for the other, an audio prefix."""

    prefix: Tokens  # [frames, books]
    embeddings: tuple[Floats, ...] = ()
    memory: KVCache | None = None
    caches: tuple[KVCache, ...] = ()  # after the prefix: with it, and for guidance without
    primed: Any = None  # Mimi, after the prefix


@dataclass(frozen=True)
class Settings:
    voice: PreparedVoice
    is_anyone: bool
    condition: Floats
    books: int
    guidance: float | None  # if it takes a second row
    text_rules: tuple[float, ...]
    audio_rules: tuple[float, ...]
    padding_bonus: float


def given_codes(config: Config, prefix: Tokens, step: int) -> Tokens:
    """What this step produces whatever the model says: nothing before the audio starts, then the prefix."""
    frames = step - config.audio_delay - np.array(config.delays)
    codes = np.where(frames < 0, NOTHING, _DRAWN).astype(np.int32)
    (books,) = np.nonzero((frames >= 0) & (frames < len(prefix)))
    codes[books] = prefix[frames[books], books]
    return codes


def input_rows(config: Config, prefix: Tokens, step: int, text: tuple[int, int], codes: Tokens) -> Tokens:
    """The tokens that a step is fed, given what the one before produced: as they are, and without text or prefix."""
    rows = np.full((2, 2 + len(codes)), NOTHING, np.int32)
    rows[0] = *text, *codes
    rows[1, 2:] = np.where(given_codes(config, prefix, step - 1) == _DRAWN, codes, NOTHING)
    rows[:, 2:][:, step <= np.array(config.delays)] = config.code_count
    if step == 0:
        rows[:, 0] = config.text_count
    return rows


class KyutaiGeneration(Generation):
    def __init__(
        self,
        config: Config,
        settings: Settings,
        machine: WordMachine,
        caches: list[KVCache],
        random: np.random.Generator,
    ) -> None:
        super().__init__(_NO_LIMIT, _LONGEST)
        self._config, self._machine, self._prefix = config, machine, settings.voice.prefix
        self.settings, self.caches, self.random = settings, caches, random
        self._step = len(self._prefix)
        self.text = NOTHING, NOTHING
        self._recent = deque([given_codes(config, self._prefix, self._step - 1)], max(config.delays) + 1)
        self.words: list[tuple[str, int]] = []

    @property
    def starved(self) -> bool:
        return self._machine.starved

    def inputs(self) -> Tokens:
        return input_rows(self._config, self._prefix, self._step, self.text, self._recent[-1])[: len(self.caches)]

    def choose_text(self, token: int) -> int:
        """Gives how many codebooks the depformer has to draw in this step."""
        self.text, first = self._machine.step(self._step, token == NEW_WORD), len(self._prefix)
        timed = self._machine.words[len(self.words) :]
        timed += [("", self._step)] if self._machine.end_step == self._step else []
        self.words += [(word, step - first) for word, step in timed]
        return min(self.settings.books, int((given_codes(self._config, self._prefix, self._step) == _DRAWN).sum()))

    def finish_step(self, drawn: Tokens) -> None:
        config, books, end = self._config, self.settings.books, self._machine.end_step
        codes = given_codes(config, self._prefix, self._step)
        codes[: len(drawn)] = drawn
        codes[books:] = NOTHING
        self._recent.append(codes)
        longest = max(config.delays[:books])
        frame = self._step - config.audio_delay - longest
        if frame >= len(self._prefix):
            complete = [self._recent[delay - longest - 1][book] for book, delay in enumerate(config.delays[:books])]
            (self.lead_in if len(self.lead_in) < _CLICK_FRAMES else self.frames).append(np.array(complete, np.int32))
        self.ended = end is not None and frame >= end + _CLICK_FRAMES - 1
        self._step += 1
