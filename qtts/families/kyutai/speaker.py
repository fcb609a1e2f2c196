"""Stepping a batch of segments through the backbone and the depformer."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qtts.families.base import StageClock
from qtts.families.compiled import not_finite
from qtts.families.kyutai.config import Config
from qtts.families.kyutai.programs import Depformer, Embedder, TextHead
from qtts.families.kyutai.streams import KyutaiGeneration
from qtts.families.kyutai.weights import KyutaiWeights
from qtts.families.kyutai.words import PAD
from qtts.kernels.memory import Floats
from qtts.kernels.sampling import NOT_FINITE
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner

_Member = tuple[KyutaiGeneration, Floats]  # with the backbone's output for its rows


class Speaker:
    def __init__(self, path: Path, config: Config, weights: KyutaiWeights, team: Team, streams: int) -> None:
        self._path, self._team = path, team
        self.runner, self._embed = Runner(weights.backbone, team), Embedder(weights, team)
        self._text = TextHead(weights, streams)
        self._depformer = functools.lru_cache(8)(functools.partial(Depformer, weights, config, streams))
        whole = self._depformer(len(config.delays), 1 if "cfg" in config.conditions else 2)
        self.bytes_per_frame = sum(each.program.weight_bytes for each in (self.runner, self._embed, self._text, whole))

    def step(self, generations: Sequence[KyutaiGeneration], clock: StageClock) -> None:
        with clock("talker" if any(each.frames for each in generations) else "prefill"):
            members = self._read(generations)
            groups = self._choose_text(members)
        for (books, rows), group in groups.items():
            if books:
                with clock("code_predictor"):
                    self._draw_codes(self._depformer(books, rows), group)
            for each, _ in () if books else group:
                each.finish_step(np.zeros(0, np.int32))

    def _read(self, generations: Sequence[KyutaiGeneration]) -> list[_Member]:
        owners = [each for each in generations for _ in each.caches]
        inputs = self._embed(np.concatenate([each.inputs() for each in generations]))
        inputs += np.stack([each.settings.condition for each in owners])
        memories = [memory for each in owners if (memory := each.settings.voice.memory)]
        hidden = self.runner.run(inputs, [cache for each in generations for cache in each.caches], memories)
        ends = np.cumsum([len(each.caches) for each in generations])
        return list(zip(generations, np.split(hidden, ends[:-1]), strict=True))

    def _choose_text(self, members: list[_Member]) -> dict[tuple[int, int], list[_Member]]:
        """Gives the streams by the depformer that they need."""
        head, groups = self._text, defaultdict(list)
        for row, (each, hidden) in enumerate(members):
            head.hidden[row], head.rules[row] = hidden[0], each.settings.text_rules
            head.bonus[row, PAD], head.draws[row] = each.settings.padding_bonus, each.random.random(dtype=np.float32)
        self._team.run(head.program, len(members))
        for (token,), (each, hidden) in zip(head.tokens, members, strict=False):
            if token == NOT_FINITE:
                each.error = not_finite(self._path)
            else:
                groups[each.choose_text(token), len(hidden)].append((each, hidden))
        return groups

    def _draw_codes(self, depformer: Depformer, members: list[_Member]) -> None:
        for row, (each, hidden) in enumerate(members):
            rows, guidance = slice(row * len(hidden), (row + 1) * len(hidden)), each.settings.guidance
            depformer.hidden[rows], depformer.text[row], depformer.rules[row] = (
                hidden,
                each.text,
                each.settings.audio_rules,
            )
            depformer.draws[row] = each.random.random(depformer.draws.shape[1], np.float32)
            if guidance is not None:
                depformer.shares[rows] = [[guidance], [1 - guidance]]
        self._team.run(depformer.program, len(members))
        for codes, (each, _) in zip(depformer.codes, members, strict=False):
            if codes.min() == NOT_FINITE:
                each.error = not_finite(self._path)
            else:
                each.finish_step(codes)
