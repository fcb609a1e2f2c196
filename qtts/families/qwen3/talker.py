"""Stepping a batch of segments through the talker and the predictor."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtts.families.base import StageClock
from qtts.families.compiled import Reading, not_finite, read_on
from qtts.families.qwen3.config import Config, Sampling
from qtts.families.qwen3.frame import FirstCode, Predictor
from qtts.families.qwen3.prompt import Prompt
from qtts.families.qwen3.weights import QwenWeights
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.sampling import BANNED, FRESH, NOT_FINITE, SEEN
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner

_LEAST_FRAMES = 2


class QwenGeneration(Reading):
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
                ready, hidden = read_on(self.runner, reading)
                if ready:
                    self._open_frames(ready, hidden)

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
                each.error = not_finite(self._path)
                continue
            text = each.trailing[min(len(each.frames), len(each.trailing) - 1)]
            each.unread, each.opening = (predictor.summed[row] + text)[None], None
            each.frames.append(predictor.codes[row].copy())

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
                each.error = not_finite(self._path)
            elif code == self._end:
                each.ended = True
            else:
                each.marks[code], each.opening = SEEN, (hidden[row], code)
