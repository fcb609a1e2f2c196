"""Kyutai's delayed-streams TTS from words to frames of codes, in the order of the forward pass.

    last step's tokens -> backbone -> text head: next word? -> depformer, a pass for each codebook -> this step's tokens

A step is 80 ms, with two tokens of text (the word being spoken, and one ahead) and a code of each book. The streams are
delayed: audio follows the text, and later codebooks follow the first. The token NOTHING embeds as zeros. In the
programs, row i of each array belongs to stream i; with guidance, a stream has a guided row and an unguided one.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Generation, StageClock, not_finite
from qtts.families.kyutai.config import Config
from qtts.families.kyutai.words import NEW_WORD, NOTHING, PAD, WordMachine
from qtts.graphs.session import State
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.rowwise import combine
from qtts.kernels.sampling import DRAW, NOT_FINITE, sample
from qtts.kernels.tables import Table, embed
from qtts.kernels.team import Team
from qtts.kernels.tiles import Matrix
from qtts.kernels.transformer import RowFunction, Runner, Transformer, forward_at
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.tiles import Weights

Tokens = NDArray[np.int32]
_OPEN = -2  # in a row of known codes: this one is the model's to choose
_CLICK_FRAMES = 2  # the first that the model makes are not worth hearing
_LONGEST = 30_000  # steps; the official package stops there
_NO_LIMIT = 1 << 30  # the word machine always ends


@dataclass(frozen=True)
class TextEmbedding:
    """One table for both streams of text, and a projection for each."""

    table: Table
    main_proj: Matrix
    ahead_proj: Matrix


@dataclass(frozen=True)
class KyutaiWeights:
    text: TextEmbedding
    codes: list[Table]
    backbone: Transformer
    text_head: Matrix
    depformers: list[tuple[Matrix, Transformer]]  # for each set of weights: from the backbone's output, then on
    depformer_text: TextEmbedding
    depformer_codes: list[tuple[Table, Matrix]]  # of low rank
    heads: list[Matrix]


def read_weights(weights: Weights, config: Config) -> KyutaiWeights:
    width, small, books = config.backbone.width, config.depformer.width, len(config.delays)

    def text(name: str, rank: int, width: int) -> TextEmbedding:
        table = weights.table(f"{name}.text_embd.weight", config.text_count + 1, rank)
        return TextEmbedding(table, *(weights.linear(f"{name}.text_{each}", width, rank) for each in ("main", "ahead")))

    def code_table(name: str, width: int) -> Table:
        return weights.table(f"{name}.weight", config.code_count + 1, width)

    def depformer(number: int) -> tuple[Matrix, Transformer]:
        layers = weights.transformer(config.depformer, f"dep.{number}.blk", final_norm=None, norms="dep.layer")
        return weights.linear(f"dep.{number}.input", small, width), layers

    return KyutaiWeights(
        text=text("lm", width, width),
        codes=[code_table(f"lm.code_embd.{book}", width) for book in range(books)],
        backbone=weights.transformer(config.backbone, "lm.blk", "lm.output_norm"),
        text_head=weights.linear("lm.text_head", config.text_logits, width),
        depformers=[depformer(number) for number in range(max(config.schedule) + 1)],
        depformer_text=text("dep", config.rank, small),
        depformer_codes=[
            (
                code_table(f"dep.code_embd.{book}", config.rank),
                weights.linear(f"dep.code_proj.{book}", small, config.rank),
            )
            for book in range(books - 1)
        ],
        heads=[weights.linear(f"dep.head.{book}", config.code_count, small) for book in range(books)],
    )


# 1. The prompt. A voice is either embeddings that the backbone attends to, or an audio prefix that it carries on from.


@dataclass(frozen=True, eq=False)
class Voice:
    prefix: Tokens  # [frames, books]; empty with embeddings
    embeddings: tuple[Floats, ...] = ()
    memory: KVCache | None = None  # their keys and values
    caches: tuple[KVCache, ...] = ()  # after the prefix: with it, and for guidance without
    vocoder_state: State | None = None  # after the prefix


@dataclass(frozen=True)
class Settings:
    condition: Floats  # [width], added to every input
    books: int
    guidance: float | None  # if it takes a second row
    text_rules: tuple[float, ...]
    audio_rules: tuple[float, ...]
    padding_bonus: float


def known_codes(config: Config, prefix: Tokens, step: int) -> Tokens:
    """What this step produces whatever the model says: nothing before the audio starts, then the prefix."""
    frames = step - config.audio_delay - np.array(config.delays)
    codes = np.where(frames < 0, NOTHING, _OPEN).astype(np.int32)
    (books,) = np.nonzero((frames >= 0) & (frames < len(prefix)))
    codes[books] = prefix[frames[books], books]
    return codes


def input_tokens(config: Config, prefix: Tokens, step: int, text: tuple[int, int], codes: Tokens) -> Tokens:
    """[2, 2 + books]: a step's input, given what the one before produced. The unguided row has no text or prefix."""
    rows = np.full((2, 2 + len(codes)), NOTHING, np.int32)
    rows[0] = *text, *codes
    rows[1, 2:] = np.where(known_codes(config, prefix, step - 1) == _OPEN, codes, NOTHING)
    rows[:, 2:][:, step <= np.array(config.delays)] = config.code_count  # a stream's start token
    if step == 0:
        rows[:, 0] = config.text_count
    return rows


class KyutaiGeneration(Generation):
    def __init__(
        self,
        config: Config,
        voice: Voice,
        settings: Settings,
        machine: WordMachine,
        caches: list[KVCache],
        random: np.random.Generator,
    ) -> None:
        super().__init__(_NO_LIMIT, _LONGEST)
        self._config, self._machine, self._prefix = config, machine, voice.prefix
        self.memory, self.settings, self.caches, self.random = voice.memory, settings, caches, random
        self._step = len(self._prefix)
        self.text = NOTHING, NOTHING
        self._recent = deque([known_codes(config, self._prefix, self._step - 1)], max(config.delays) + 1)
        self.words: list[tuple[str, int]] = []

    @property
    def starved(self) -> bool:
        return self._machine.starved

    def inputs(self) -> Tokens:
        return input_tokens(self._config, self._prefix, self._step, self.text, self._recent[-1])[: len(self.caches)]

    def choose_text(self, token: int) -> int:
        """Move the text on by a step, and return how many codebooks the depformer has to draw in it."""
        self.text = self._machine.step(self._step, token == NEW_WORD)
        timed = self._machine.words[len(self.words) :]
        if self._machine.end_step == self._step:
            timed.append(("", self._step))
        self.words += [(word, step - len(self._prefix)) for word, step in timed]
        return min(self.settings.books, int((known_codes(self._config, self._prefix, self._step) == _OPEN).sum()))

    def finish_step(self, drawn: Tokens) -> None:
        """A frame is complete once its most delayed code has been drawn."""
        config, books, end = self._config, self.settings.books, self._machine.end_step
        codes = known_codes(config, self._prefix, self._step)
        codes[: len(drawn)] = drawn
        codes[books:] = NOTHING
        self._recent.append(codes)
        longest = max(config.delays[:books])
        frame = self._step - config.audio_delay - longest
        if frame >= len(self._prefix):
            complete = [self._recent[delay - longest - 1][book] for book, delay in enumerate(config.delays[:books])]
            target = self.lead_in if len(self.lead_in) < _CLICK_FRAMES else self.frames
            target.append(np.array(complete, np.int32))
        self.ended = end is not None and frame >= end + _CLICK_FRAMES - 1
        self._step += 1


def _embed_text(p: Program, tokens: Tokens, text: TextEmbedding) -> Floats:
    main = linear(p, embed(p, tokens[:, 0:1], text.table), text.main_proj)
    return linear(p, embed(p, tokens[:, 1:2], text.table), text.ahead_proj, plus=main)


def embedder(weights: KyutaiWeights, team: Team) -> RowFunction:
    """From tokens [rows, 2 + books] to the backbone's input: the sum of their embeddings."""

    def build(p: Program, tokens: Tokens) -> Floats:
        x = _embed_text(p, tokens, weights.text)
        for column, table in enumerate(weights.codes, 2):
            x = embed(p, tokens[:, column : column + 1], table, plus=x)
        return x

    return RowFunction(team, 2 + len(weights.codes), np.int32, build)


# 2. The backbone is a transformer with RMSNorm, rotary positions, a sliding window and SwiGLU. Where a voice is
# embeddings, each layer also attends to those. Its layers are `kernels.transformer.forward`.


@dataclass(frozen=True)
class Stream:
    """A generation in the middle of a step."""

    generation: KyutaiGeneration
    hidden: Floats  # [its rows, width]
    row: int  # in the text head


class Backbone(Runner):
    def __init__(self, weights: KyutaiWeights, team: Team) -> None:
        super().__init__(weights.backbone, team)
        self.embed = embedder(weights, team)

    def advance(self, generations: Sequence[KyutaiGeneration]) -> list[Stream]:
        """Read the tokens of each generation's last step, and return its hidden states."""
        owners = [each for each in generations for _ in each.caches]
        x = self.embed(np.concatenate([each.inputs() for each in generations]))
        x += np.stack([each.settings.condition for each in owners])
        caches = [cache for each in generations for cache in each.caches]
        hidden = self.run(x, caches, [each.memory for each in owners if each.memory])
        parts = np.split(hidden, np.cumsum([len(each.caches) for each in generations])[:-1])
        return [Stream(each, parts[row], row) for row, each in enumerate(generations)]


# 3. The text head only says whether the next word starts now.


class TextHead:
    def __init__(self, weights: KyutaiWeights, team: Team, streams: int) -> None:
        self._team = team
        self.program = p = Program(streams)
        self.hidden, self.bonus = p.input(weights.backbone.width), p.input(weights.text_head.rows)
        self.rules, self.draws, self.given = p.input(4), p.input(1), p.input(1, np.int32)
        self.logits = linear(p, self.hidden, weights.text_head, plus=self.bonus)
        self.token = sample(p, self.logits, self.rules, self.draws, given=self.given)

    def draw(self, streams: list[Stream]) -> Tokens:
        """Return a column with each stream's token. The next draw overwrites it."""
        for stream in streams:
            each, row = stream.generation, stream.row
            self.hidden[row], self.rules[row] = stream.hidden[0], each.settings.text_rules
            self.bonus[row, PAD] = each.settings.padding_bonus
            self.draws[row] = each.random.random(dtype=np.float32)
            self.given[row] = DRAW if each.given is None else each.given[0]
        self._team.run(self.program, len(streams))
        return self.token


# 4. The depformer draws the codes. Its sequence is [text, code 0, code 1, ...], each plus the backbone's hidden state.


class Depformer:
    """Draws the first `books` codebooks. With 2 `rows` to a stream, logits = g * guided + (1 - g) * unguided."""

    def __init__(self, weights: KyutaiWeights, config: Config, team: Team, streams: int, books: int, rows: int) -> None:
        self._team = team
        self.program = p = Program(streams)
        self.hidden, self.text = p.input(config.backbone.width, rows_per_stream=rows), p.input(2, np.int32)
        self.shares = p.input(config.code_count, rows_per_stream=rows)  # g and 1 - g
        self.rules, self.draws = p.input(4), p.input(books)
        self.codes, self.given = p.input(books, np.int32), p.input(books, np.int32)
        self.logits: list[Floats] = []
        caches = [KVCache(weights.depformers[0][1].attention, books) for _ in range(streams * rows)]
        embedded = _embed_text(p, self.text, weights.depformer_text)
        for book, number in enumerate(config.schedule[:books]):
            input_proj, transformer = weights.depformers[number]
            if book == 0 or number != config.schedule[book - 1]:
                summary = linear(p, self.hidden, input_proj)
            if book > 0:
                table, widening = weights.depformer_codes[book - 1]
                embedded = linear(p, embed(p, self.codes[:, book - 1 : book], table), widening)
            x = p.result(*summary.shape)
            for row in range(rows):
                combine(p, summary[row::rows], plus=embedded, out=x[row::rows])
            logits = linear(p, forward_at(p, transformer, x, caches, (book,)), weights.heads[book])
            if rows == 2:
                shared = combine(p, logits, times=self.shares)
                logits = combine(p, shared[0::2], plus=shared[1::2])
            column = np.s_[:, book : book + 1]
            sample(p, logits, self.rules, self.draws[column], given=self.given[column], out=self.codes[column])
            self.logits.append(logits)

    def draw(self, streams: list[Stream]) -> Tokens:
        """Return each stream's codes. The next draw overwrites them."""
        for place, stream in enumerate(streams):
            each, count = stream.generation, len(stream.hidden)
            rows = slice(place * count, (place + 1) * count)
            self.hidden[rows], self.text[place] = stream.hidden, each.text
            self.rules[place] = each.settings.audio_rules
            self.draws[place] = each.random.random(self.draws.shape[1], np.float32)
            self.given[place] = DRAW if each.given is None else each.given[1:]
            if (guidance := each.settings.guidance) is not None:
                self.shares[rows] = [[guidance], [1 - guidance]]
        self._team.run(self.program, len(streams))
        return self.codes


class KyutaiModel:
    def __init__(self, file: GGUFFile, config: Config, weights: KyutaiWeights, team: Team, streams: int) -> None:
        self._path = file.path
        self.backbone = Backbone(weights, team)
        self._text_head = TextHead(weights, team, streams)
        self._depformer = functools.lru_cache(8)(functools.partial(Depformer, weights, config, team, streams))
        usual = self._depformer(len(config.delays), 1 if "cfg" in config.conditions else 2)
        self.programs = self.backbone.embed.program, self.backbone.program, self._text_head.program, usual.program

    def step(self, generations: Sequence[KyutaiGeneration], clock: StageClock) -> None:
        """Make a step's text and codes for each generation. They are its next step's input."""
        with clock("talker" if any(each.frames for each in generations) else "prefill"):
            streams = self.backbone.advance(generations)
            tokens = self._text_head.draw(streams)
            by_depformer = self._choose_text(streams, tokens)
        for (books, rows), group in by_depformer.items():
            if not books:  # the audio has not started yet
                self._finish_steps(group, np.zeros((len(group), 0), np.int32), [])
                continue
            with clock("code_predictor"):
                depformer = self._depformer(books, rows)
                codes = depformer.draw(group)
                self._finish_steps(group, codes, depformer.logits)

    def _choose_text(self, streams: list[Stream], tokens: Tokens) -> dict[tuple[int, int], list[Stream]]:
        """Move each stream's text on, and group the streams by the codebooks and rows that their depformer needs."""
        by_depformer = defaultdict(list)
        for stream in streams:
            token = int(tokens[stream.row, 0])
            if token == NOT_FINITE:
                stream.generation.error = not_finite(self._path)
            else:
                books = stream.generation.choose_text(token)
                by_depformer[books, len(stream.hidden)].append(stream)
        return by_depformer

    def _finish_steps(self, streams: list[Stream], drawn: Tokens, code_logits: list[Floats]) -> None:
        head = self._text_head
        for place, stream in enumerate(streams):
            generation, codes = stream.generation, drawn[place]
            if (codes == NOT_FINITE).any():
                generation.error = not_finite(self._path)
                continue
            if generation.trace:
                logits = {"talker": head.logits[stream.row]}
                if code_logits:
                    logits["predictor"] = np.stack([each[place] for each in code_logits])
                generation.trace.record(np.append(head.token[stream.row], codes), **logits)
            generation.finish_step(codes)
