"""Stepping a batch of segments through the talker and the predictor."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtts.errors import ModelError
from qtts.families.base import Generation, StageClock
from qtts.families.qwen3.config import Config, Sampling
from qtts.families.qwen3.frame import FirstCode, Predictor
from qtts.families.qwen3.prompt import Prompt
from qtts.families.qwen3.weights import QwenWeights
from qtts.kernels.kv_cache import MOST_ROWS, KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.sampling import BANNED, FRESH, NOT_FINITE, SEEN
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner

_LEAST_FRAMES = 2


class QwenGeneration(Generation):
    def __init__(
        self,
        config: Config,
        prompt: Prompt,
        cache: KVCache,
        sampling: tuple[Sampling, Sampling],
        random: np.random.Generator,
        frame_budget: int,
    ) -> None:
        super().__init__(frame_budget, config.frame_limit)
        self.unread, self.trailing, self.cache, self.random = prompt.rows, prompt.trailing, cache, random
        self.talker_rules, self.predictor_rules = (dataclasses.astuple(each) for each in sampling)
        self.marks = np.full(config.talker.vocabulary, BANNED, np.uint8)
        self.marks[: config.predictor.vocabulary] = FRESH
        self.opening: tuple[Floats, int] | None = None  # the talker's output and first code for the next frame


class Talker:
    def __init__(self, path: Path, config: Config, weights: QwenWeights, team: Team, streams: int) -> None:
        self._path, self._team, self._end = path, team, config.codec_ids["eos"]
        self.runner = Runner(weights.talker, team)
        self._first, self._predictor = FirstCode(weights, streams), Predictor(weights, streams)
        programs = self.runner.program, self._first.program, self._predictor.program
        self.bytes_per_frame = sum(program.weight_bytes for program in programs)

    def step(self, generations: Sequence[QwenGeneration], clock: StageClock) -> None:
        """Finish the frames that were opened, then open the next ones, so that a last frame is known to be last."""
        if opened := [each for each in generations if each.opening]:
            with clock("code_predictor"):
                self._finish_frames(opened)
        if reading := [each for each in generations if not each.error]:
            with clock("talker" if len(opened) == len(generations) else "prefill"):
                self._read(reading)

    def _broken(self) -> ModelError:
        return ModelError(f"{self._path} gave NaN or infinite values. Its weights may be damaged: convert it again.")

    def _finish_frames(self, generations: list[QwenGeneration]) -> None:
        predictor = self._predictor
        for row, each in enumerate(generations):
            if each.opening:
                predictor.hidden[row], predictor.codes[row, 0] = each.opening
            predictor.rules[row] = each.predictor_rules
            predictor.draws[row] = each.random.random(predictor.draws.shape[1], np.float32)
        self._team.run(predictor.program, len(generations))
        for row, each in enumerate(generations):
            if predictor.codes[row].min() == NOT_FINITE:
                each.error = self._broken()
                continue
            text = each.trailing[min(len(each.frames), len(each.trailing) - 1)]
            each.unread, each.opening = (predictor.summed[row] + text)[None], None
            each.frames.append(predictor.codes[row].copy())

    def _read(self, generations: list[QwenGeneration]) -> None:
        """One pass of the talker: a row for each running stream, and as much of new prompts as fits beside them."""
        spare = MOST_ROWS - len(generations)
        parts, caches, done, last_rows = [], [], [], []
        for each in generations:
            count = min(len(each.unread), 1 + spare)
            spare -= count - 1
            parts.append(each.unread[:count])
            caches += [each.cache] * count
            each.unread = each.unread[count:]
            if not len(each.unread):
                done.append(each)
                last_rows.append(len(caches) - 1)
        hidden = self.runner.run(np.concatenate(parts), caches)
        if done:
            self._open_frames(done, hidden[last_rows])

    def _open_frames(self, generations: list[QwenGeneration], hidden: Floats) -> None:
        first = self._first
        first.hidden[: len(hidden)] = hidden
        for row, each in enumerate(generations):
            each.marks[self._end] = FRESH if len(each.frames) >= _LEAST_FRAMES else BANNED
            first.marks[row], first.rules[row] = each.marks, each.talker_rules
            first.draws[row] = each.random.random(dtype=np.float32)
        self._team.run(first.program, len(generations))
        for row, each in enumerate(generations):
            code = int(first.codes[row, 0])
            if code == NOT_FINITE:
                each.error = self._broken()
            elif code == self._end:
                each.ended = True
            else:
                each.marks[code], each.opening = SEEN, (hidden[row], code)
