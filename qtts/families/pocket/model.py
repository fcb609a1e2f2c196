"""Pocket TTS from text ids to latents, in the order of the forward pass.

    voice's KV cache + text -> backbone -> end logit, and a flow from noise to the latent -> the backbone's next input

A frame is 80 ms: one latent of 32 values. In the programs, row i of each array belongs to stream i.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from qtts.families.base import StageClock, not_finite
from qtts.families.compiled import PromptedGeneration, run_backbone
from qtts.families.pocket.config import TIME_INPUTS, Config
from qtts.families.pocket.words import AttentionAligner, Heads, WatchedRunner
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activated, Activation, Norm, activate, combine, normalise
from qtts.kernels.team import Team
from qtts.kernels.tiles import Matrix
from qtts.kernels.transformer import RowFunction, Transformer
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.tiles import Weights

_HEAD_EPS = 1e-6
_EARLIEST_END = 6  # frames
_NO_LIMIT = 1 << 30  # each passage has its own
_NORMAL = NormalDist()


@dataclass(frozen=True)
class FlowBlock:
    modulation: Matrix  # to a shift, 1 + a scale, and a gate
    norm: Norm
    up_proj: Matrix
    down_proj: Matrix


@dataclass(frozen=True)
class PocketWeights:
    backbone: Transformer
    latent_proj: Matrix
    squeeze: Matrix | None  # narrows the backbone's output for the heads
    end_head: Matrix
    condition_proj: Matrix
    flow_input: Matrix
    blocks: list[FlowBlock]
    last_modulation: Matrix  # to a shift, and 1 + a scale
    flow_output: Matrix


def read_weights(weights: Weights, config: Config) -> PocketWeights:
    width, latent, inner = config.backbone.width, config.latent_width, config.flow_width

    def modulation(name: str, parts: int) -> Matrix:
        """The 1 of `1 + scale` goes into the bias."""
        matrix = weights.linear(f"{name}.modulation", parts * inner, inner)
        matrix.bias = weights.vector(f"{name}.modulation.bias", parts * inner).copy()
        matrix.bias[inner : 2 * inner] += 1
        return matrix

    def block(name: str) -> FlowBlock:
        return FlowBlock(
            modulation=modulation(name, 3),
            norm=weights.norm(f"{name}.norm", inner, _HEAD_EPS, layer_norm=True),
            up_proj=weights.linear(f"{name}.up", inner, inner, bias=True),
            down_proj=weights.linear(f"{name}.down", inner, inner, bias=True),
        )

    return PocketWeights(
        backbone=weights.transformer(config.backbone, "lm.blk", "lm.output_norm"),
        latent_proj=weights.linear("lm.latent_proj", width, latent),
        squeeze=weights.linear("lm.squeeze", config.squeezed, width) if config.squeezed else None,
        end_head=weights.linear("lm.end", 1, config.squeezed or width, bias=True),
        condition_proj=weights.linear("flow.condition", inner, config.squeezed or width, bias=True),
        flow_input=weights.linear("flow.input", inner, latent, bias=True),
        blocks=[block(f"flow.res.{index}") for index in range(config.flow_blocks)],
        last_modulation=modulation("flow.output", 2),
        flow_output=weights.linear("flow.output", latent, inner, bias=True),
    )


# 1. The prompt: the voice is a KV cache, and the text follows it. A long segment is read in several passages.


class PromptBuilder:
    def __init__(self, file: GGUFFile, config: Config) -> None:
        width, rank = config.backbone.width, config.text_rank
        self._file, self._table = file, file.info("lm.text_embd.weight", (config.tokens + 1, rank or width))
        self._text_proj = file.floats("lm.text_proj.weight", width, rank) if rank else None
        start = file.floats("lm.latent_start", config.latent_width)
        # einsum, because the sums of BLAS change with its thread count.
        self._start = np.einsum("oi,i->o", file.floats("lm.latent_proj.weight", width, len(start)), start)[None]

    def build(self, ids: list[int]) -> Floats:
        """[tokens + 1, width]: the text, then what stands for the latent before the first."""
        if not ids:
            return self._start
        rows = self._file.rows(self._table, ids)
        if self._text_proj is not None:
            rows = np.einsum("ti,oi->to", rows, self._text_proj)
        return np.concatenate([rows, self._start])


@dataclass(frozen=True)
class Passage:
    prompt: Floats
    frames_after_eos: int
    most_frames: float


@dataclass(frozen=True)
class Settings:
    noise_deviation: float
    noise_clamp: float | None
    eos_threshold: float
    frames_after_eos: int | None
    flow_steps: int
    capped: bool  # a caller's own limit replaces the passages'


class PocketGeneration(PromptedGeneration):
    """Its passages run in turn, each from the voice alone. A frame is its latent, then 1 if it starts a passage."""

    aligner: AttentionAligner | None

    def __init__(
        self, passages: list[Passage], settings: Settings, voice: KVCache, random: np.random.Generator
    ) -> None:
        super().__init__(_NO_LIMIT, _NO_LIMIT)
        self.settings, self._voice, self._random, self._passages = settings, voice, random, enumerate(passages)
        self._next_passage()

    def _next_passage(self) -> None:
        self._made, self._stop = 0, math.inf
        self._number, passage = next(self._passages, (0, None))
        if passage is None:
            self.ended = True
        else:
            self._passage, self.inputs, self.cache = passage, passage.prompt, self._voice.copy()

    def noise(self, size: int) -> Floats:
        deviation, clamp = self.settings.noise_deviation, self.settings.noise_clamp
        if clamp is None or not deviation:
            return self._random.standard_normal(size, np.float32) * deviation
        least = max(_NORMAL.cdf(-clamp / deviation), 1e-15)  # truncated, not clipped
        return np.array([_NORMAL.inv_cdf(each) for each in self._random.uniform(least, 1 - least, size)]) * deviation

    def add_frame(self, latent: Floats, end_logit: float, next_input: Floats, queries: Floats) -> None:
        if end_logit > self.settings.eos_threshold and self._made >= _EARLIEST_END:
            self._stop = min(self._stop, self._made + self._passage.frames_after_eos)
        if self._made < self._stop:
            self.frames.append(np.append(latent, np.float32(self._made == 0)))
            if self.aligner:
                self.aligner.note(self._number, queries, self.cache, self._voice.length)
            self.inputs, self._made = next_input[None], self._made + 1
        if self._made >= min(self._stop, self._passage.most_frames):
            self.overran |= self._stop == math.inf
            self._next_passage()


# 2. The backbone is a causal transformer with LayerNorm, rotary positions and GELU. Its layers are
# `kernels.transformer.forward`. A few of its attention heads follow the text, so their queries give the word times.


class Backbone(WatchedRunner):
    def advance(self, generations: Sequence[PocketGeneration]) -> tuple[list[PocketGeneration], Floats, list[Floats]]:
        """Return the generations that have read all their inputs, with their hidden states and those queries."""
        lengths = [each.cache.length for each in generations]
        ready, hidden = run_backbone(self, generations)
        queries, rows_read = [], 0
        for each, length in zip(generations, lengths, strict=True):
            rows_read += each.cache.length - length
            if not len(each.inputs):
                queries.append(self.queries(rows_read - 1))
        return ready, hidden, queries


# 3. The flow head draws the latent, and says whether the passage is ending.


def time_embeddings(file: GGUFFile, config: Config, steps: int) -> Floats:
    """[steps, flow width]: what each step adds to the head's condition. It is the same for every frame."""
    count, width = TIME_INPUTS[config.flow], config.flow_width
    total = np.zeros((steps, width))

    def project(name: str, x: Floats) -> Floats:
        weight = file.floats(f"{name}.weight", width, x.shape[1])
        return np.einsum("si,oi->so", x, weight, dtype=float) + file.floats(f"{name}.bias", width)

    for index in range(count):  # a step's start, then its end
        name, times = f"flow.time.{index}", (np.arange(steps) + index) / steps
        angles = times[:, None].astype(np.float32) * file.floats(f"{name}.frequencies")
        up = project(f"{name}.up", np.concatenate([np.cos(angles), np.sin(angles)], axis=1))
        x = project(f"{name}.down", up / (1 + np.exp(-up)))
        # Not a true RMS norm: it divides by the unbiased deviation, and leaves the mean in.
        total += x * file.floats(f"{name}.gain", width) / np.sqrt(x.var(axis=1, ddof=1, keepdims=True) + 1e-5) / count
    return total.astype(np.float32)


class FlowHead:
    """One of the n Euler steps that take z from Gaussian noise to the latent, given the backbone's hidden state h:

        z <- z + v(z, c) / n,  where  c = SiLU(W h + the step's time embedding)

    v is a residual MLP whose layer norms are shifted, scaled and gated by c (adaLN). A "drifting" head gives the
    latent itself in one step: z <- v(z, c). `stride` is 1 / n, or 0 for a row that has had all its steps.
    """

    def __init__(self, file: GGUFFile, config: Config, weights: PocketWeights, team: Team, streams: int) -> None:
        self._team = team
        self.time_embeddings = functools.lru_cache(8)(functools.partial(time_embeddings, file, config))
        self.program = p = Program(streams)
        self.hidden, self.time = p.input(config.backbone.width), p.input(config.flow_width)
        self.z, self.stride = p.input(config.latent_width), p.input(config.latent_width)
        h = linear(p, self.hidden, weights.squeeze) if weights.squeeze else self.hidden
        self.end_logit = linear(p, h, weights.end_head)
        c = activate(p, linear(p, h, weights.condition_proj, plus=self.time), Activation.SILU)
        x = linear(p, self.z, weights.flow_input)
        for block in weights.blocks:
            shift, scale, gate = np.split(linear(p, c, block.modulation), 3, axis=1)
            y = combine(p, normalise(p, x, block.norm), times=scale, plus=shift)
            y = linear(p, Activated(linear(p, y, block.up_proj), Activation.SILU), block.down_proj)
            x = combine(p, y, times=gate, plus=x)
        shift, scale = np.split(linear(p, c, weights.last_modulation), 2, axis=1)
        y = combine(p, normalise(p, x, Norm(None, _HEAD_EPS, centred=True)), times=scale, plus=shift)
        v = linear(p, y, weights.flow_output)
        combine(p, v, times=self.stride, plus=None if config.flow == "drifting" else self.z, out=self.z)

    def draw(self, generations: list[PocketGeneration], hidden: Floats) -> Floats:
        """Return [streams, latent width + 1]: each stream's latent, then its end logit."""
        count = len(generations)
        self.hidden[:count] = hidden
        self.z[:count] = [each.noise(self.z.shape[1]) for each in generations]
        for step in range(max(each.settings.flow_steps for each in generations)):
            for row, each in enumerate(generations):
                steps = each.settings.flow_steps
                self.time[row] = self.time_embeddings(steps)[min(step, steps - 1)]
                self.stride[row] = 1 / steps if step < steps else 0
            self._team.run(self.program, count)
        return np.concatenate([self.z[:count], self.end_logit[:count]], axis=1)


class PocketModel:
    def __init__(
        self, file: GGUFFile, config: Config, weights: PocketWeights, team: Team, streams: int, heads: Heads
    ) -> None:
        self._path = file.path
        self.backbone = Backbone(weights.backbone, team, heads)
        self.flow_head = FlowHead(file, config, weights, team, streams)
        self._project_latents = RowFunction(
            team, config.latent_width, np.float32, lambda p, z: linear(p, z, weights.latent_proj)
        )
        self.programs = self.backbone.program, self.flow_head.program, self._project_latents.program

    def step(self, generations: Sequence[PocketGeneration], clock: StageClock) -> None:
        """Make a frame for each generation that has read its prompt. The latent's projection is its next input."""
        with clock("prefill" if any(each.prefilling for each in generations) else "talker"):
            ready, hidden, queries = self.backbone.advance(generations)
        if not ready:
            return
        with clock("code_predictor"):
            drawn = self.flow_head.draw(ready, hidden)
            chosen = np.stack([drawn[row] if each.given is None else each.given for row, each in enumerate(ready)])
            next_inputs = self._project_latents(chosen[:, :-1])
            for row, each in enumerate(ready):
                if not np.isfinite(drawn[row, :-1]).all():
                    each.error = not_finite(self._path)
                    continue
                if each.trace:
                    each.trace.record(chosen[row], latent=drawn[row, :-1])
                each.add_frame(chosen[row, :-1], chosen[row, -1], next_inputs[row], queries[row])
