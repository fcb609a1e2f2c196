"""Stepping a batch of segments through the backbone and the flow head."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from qtts.families.base import StageClock
from qtts.families.compiled import Reading, not_finite, read_on
from qtts.families.pocket.config import Config
from qtts.families.pocket.flow import FlowStep
from qtts.families.pocket.weights import PocketWeights
from qtts.files.gguf_file import GGUFFile
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner

_EARLIEST_END = 6  # frames
_NO_LIMIT = 1 << 30  # each chunk has its own
_NORMAL = NormalDist()


@dataclass(frozen=True)
class Settings:
    voice: KVCache | None
    spread: float  # of the noise
    noise_clamp: float | None
    eos_threshold: float
    frames_after_eos: int | None
    times: Floats  # a row for each step of the flow
    capped: bool  # a caller's own limit replaces the chunks'


@dataclass(frozen=True)
class Chunk:
    rows: Floats  # its text, then what stands for the latent before the first
    frames_after_eos: int
    cap: int


class PocketGeneration(Reading):
    """Its chunks run in turn, each from the voice alone. A frame is its latent, then 1 if it starts a chunk."""

    def __init__(self, chunks: list[Chunk], settings: Settings, voice: KVCache, random: np.random.Generator) -> None:
        super().__init__(_NO_LIMIT, _NO_LIMIT)
        self.settings, self._voice, self._random, self._chunks = settings, voice, random, iter(chunks)
        self._next_chunk()

    def _next_chunk(self) -> None:
        self._chunk, self._made, self._stop = next(self._chunks, None), 0, math.inf
        if self._chunk is None:
            self.ended = True
        else:
            self.unread, self.cache = self._chunk.rows, self._voice.copy()

    def noise(self, size: int) -> Floats:
        spread, clamp = self.settings.spread, self.settings.noise_clamp
        if clamp is None or not spread:
            return self._random.standard_normal(size, np.float32) * spread
        least = max(_NORMAL.cdf(-clamp / spread), 1e-15)  # truncated, not clipped
        return np.array([_NORMAL.inv_cdf(each) for each in self._random.uniform(least, 1 - least, size)]) * spread

    def add(self, latent: Floats, end_logit: float, next_input: Floats) -> None:
        if self._chunk is None:
            return
        if end_logit > self.settings.eos_threshold and self._made >= _EARLIEST_END:
            self._stop = min(self._stop, self._made + self._chunk.frames_after_eos)
        if self._made < self._stop:
            self.frames.append(np.append(latent, np.float32(self._made == 0)))
            self.unread, self._made = next_input[None].copy(), self._made + 1
        if self._made >= self._stop or (self.settings.capped and self._made >= self._chunk.cap):
            self.overran |= self._stop == math.inf
            self._next_chunk()


class Speaker:
    def __init__(self, file: GGUFFile, config: Config, weights: PocketWeights, team: Team, streams: int) -> None:
        self._path, self._team = file.path, team
        self.runner, self._flow = Runner(weights.backbone, team), FlowStep(weights, config, streams)
        self.bytes_per_frame = self.runner.program.weight_bytes + self._flow.program.weight_bytes

    def step(self, generations: Sequence[PocketGeneration], clock: StageClock) -> None:
        with clock("talker" if all(len(each.unread) == 1 for each in generations) else "prefill"):
            ready, hidden = read_on(self.runner, generations)
        if ready:
            with clock("code_predictor"):
                self._draw_latents(ready, hidden)

    def _draw_latents(self, generations: list[PocketGeneration], hidden: Floats) -> None:
        flow, count = self._flow, len(generations)
        flow.hidden[:count] = hidden
        flow.latent[:count] = [each.noise(flow.latent.shape[1]) for each in generations]
        for step in range(max(len(each.settings.times) for each in generations)):
            for row, each in enumerate(generations):
                times = each.settings.times
                flow.time[row], flow.stride[row] = times[min(step, len(times) - 1)], (step < len(times)) / len(times)
            self._team.run(flow.program, count)
        for row, each in enumerate(generations):
            if np.isfinite(flow.latent[row]).all():
                each.add(flow.latent[row], flow.end_logit[row, 0], flow.next_input[row])
            else:
                each.error = not_finite(self._path)
