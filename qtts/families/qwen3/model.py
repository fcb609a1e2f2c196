"""Qwen3-TTS from text ids to frames of codes, in the order of the forward pass.

    prompt -> talker -> head -> first code -> predictor, a pass for each other code -> the talker's next input

A frame is 80 ms: one code from each of 16 codebooks. In the programs, row i of each array belongs to stream i.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import StageClock, Trace, not_finite
from qtts.families.compiled import PrefixCache, PromptedGeneration, run_backbone
from qtts.families.qwen3.config import Config, Sampling
from qtts.kernels.kv_cache import KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activated, Activation, combine
from qtts.kernels.sampling import BANNED, DRAW, FRESH, NOT_FINITE, SEEN, sample
from qtts.kernels.tables import Table, embed
from qtts.kernels.team import Team
from qtts.kernels.tiles import Matrix
from qtts.kernels.transformer import RowFunction, Runner, Transformer, forward_at
from qtts.text.tokenizer import JsonTokenizer
from qtts.weights.gguf_file import GGUFFile
from qtts.weights.tiles import Weights

_LEAST_FRAMES = 2  # before the talker may end
_USUAL_POSITIONS = 256  # room that is not used takes no memory, while doubling takes twice as much for a moment


@dataclass(frozen=True)
class QwenWeights:
    text_fc1: Matrix
    text_fc2: Matrix
    talker: Transformer
    predictor: Transformer
    predictor_proj: Matrix | None  # from the talker's width to the predictor's, if they differ
    tables: list[Table]  # one for each codebook, at the talker's width
    heads: list[Matrix]  # likewise: the talker's, then the predictor's


def read_weights(weights: Weights, config: Config) -> QwenWeights:
    width, small, text = config.talker.width, config.predictor.width, config.text_width
    later = range(config.codebooks - 1)
    return QwenWeights(
        text_fc1=weights.linear("talker.text_proj.fc1", config.text_feed_forward, text, bias=True),
        text_fc2=weights.linear("talker.text_proj.fc2", width, config.text_feed_forward, bias=True),
        talker=weights.transformer(config.talker, "talker.blk", "talker.output_norm"),
        predictor=weights.transformer(config.predictor, "code_pred.blk", "code_pred.output_norm"),
        predictor_proj=weights.linear("code_pred.mtp_proj", small, width, bias=True) if small != width else None,
        tables=[
            weights.table("talker.codec_embd.weight", config.talker_vocabulary, width),
            *(weights.table(f"code_pred.codec_embd.{book}.weight", config.codebook_size, width) for book in later),
        ],
        heads=[
            weights.linear("talker.codec_head", config.talker_vocabulary, width),
            *(weights.linear(f"code_pred.lm_head.{book}", config.codebook_size, small) for book in later),
        ],
    )


# 1. The prompt. Each position is a text embedding plus a codec embedding.


@dataclass(frozen=True)
class Reference:
    """An example of the speaker, for cloning in context."""

    text_ids: list[int]
    rows: Floats  # [frames, width]: the summed embeddings of each frame's codes


@dataclass(frozen=True)
class Conditioning:
    """Who speaks, and how."""

    language: int | None
    instruction: tuple[int, ...] = ()
    speaker: Floats | None = None  # [width]
    reference: Reference | None = None


@dataclass(frozen=True)
class Prompt:
    rows: Floats  # [positions, width], read before the first frame
    trailing_text: Floats  # added to the frames that follow, a row each; the last is added to all the rest
    fixed_rows: int  # at its start, that are the same whatever the text


class PromptBuilder:
    def __init__(
        self, file: GGUFFile, config: Config, weights: QwenWeights, tokenizer: JsonTokenizer, team: Team
    ) -> None:
        self._file, self._config, self._tokenizer = file, config, tokenizer
        # The text table is a third of the file and a sentence touches 30 rows, so it stays on disk.
        self._text_table = file.info("talker.text_embd.weight", (config.text_vocabulary, config.text_width))
        self._codec_table = file.info("talker.codec_embd.weight", (config.talker_vocabulary, config.talker.width))

        def text_projection(p: Program, x: Floats) -> Floats:
            return linear(p, Activated(linear(p, x, weights.text_fc1), Activation.SILU), weights.text_fc2)

        self._project_text = RowFunction(team, config.text_width, np.float32, text_projection)

    def instruction_ids(self, instruction: str) -> tuple[int, ...]:
        ids, encode = self._config.text_ids, self._tokenizer.encode
        return (ids["im_start"], *encode(f"user\n{instruction}"), ids["im_end"], *encode("\n")) if instruction else ()

    def codec_rows(self, *tokens: int) -> Floats:
        return self._file.rows(self._codec_table, list(tokens))

    def reference(self, transcript: str, codes: NDArray[np.int32]) -> Reference:
        rows, shape = self.codec_rows(*codes[:, 0]), (self._config.codebook_size, self._config.talker.width)
        for book, column in enumerate(codes.T[1:]):
            rows += self._file.rows(self._file.info(f"code_pred.codec_embd.{book}.weight", shape), list(column))
        return Reference(self._tokenizer.encode(transcript), rows)

    def build(self, text_ids: list[int], conditioning: Conditioning) -> Prompt:
        special, codec = self._config.text_ids, self._config.codec_ids
        reference = conditioning.reference
        transcript_ids = reference.text_ids if reference else []
        role_ids = [*conditioning.instruction, special["im_start"], *self._tokenizer.encode("assistant\n")]
        ids = [special["tts_pad"], special["tts_bos"], *role_ids, *transcript_ids, *text_ids, special["tts_eos"]]
        rows = self._project_text(self._file.rows(self._text_table, ids))
        pad, bos, role, text = np.split(rows, [1, 2, 2 + len(role_ids)])
        codec_pad, codec_bos = self.codec_rows(codec["pad"], codec["bos"])

        if conditioning.language is None:
            tags = self.codec_rows(codec["nothink"], codec["think_bos"], codec["think_eos"])
        else:
            tags = self.codec_rows(codec["think"], codec["think_bos"], conditioning.language, codec["think_eos"])
        if conditioning.speaker is not None:
            tags = np.concatenate([tags, conditioning.speaker[None]])
        prefix = [role, tags + pad, bos + codec_pad]
        prefix_rows = sum(map(len, prefix))

        if self._config.mode != "base":
            return Prompt(np.concatenate([*prefix, text + codec_pad, pad + codec_bos]), pad, prefix_rows)
        # Base takes its text a token with each frame, and a reference's frames count.
        heard = np.concatenate([codec_bos[None], reference.rows]) if reference else codec_bos[None]
        text = np.concatenate([text, pad.repeat(max(1, len(heard) + 1 - len(text)), axis=0)])
        fixed_rows = prefix_rows + min(len(transcript_ids), len(heard) - 1)
        return Prompt(np.concatenate([*prefix, text[: len(heard)] + heard]), text[len(heard) :], fixed_rows)


class QwenGeneration(PromptedGeneration):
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
        self.inputs, self.trailing_text, self.cache, self.random = prompt.rows, prompt.trailing_text, cache, random
        self.prefix = prompt.rows[: prompt.fixed_rows]
        self.talker_rules, self.predictor_rules = (dataclasses.astuple(each) for each in sampling)
        self.marks = np.full(config.talker_vocabulary, BANNED, np.uint8)  # of the talker's ids, for the sampler
        self.marks[: config.codebook_size] = FRESH

    def add_frame(self, codes: NDArray[np.int32], embedding: Floats) -> None:
        """The talker's next input is the sum of the frame's embeddings, plus the next row of text."""
        text = self.trailing_text[min(len(self.frames), len(self.trailing_text) - 1)]
        self.inputs = (embedding + text)[None]
        self.marks[codes[0]] = SEEN
        self.frames.append(codes.copy())


# 2. The talker is the backbone: a Qwen3 language model, with RMSNorm, grouped-query attention, normed queries and keys,
# rotary positions and SwiGLU. It takes embeddings in place of tokens. Its layers are `kernels.transformer.forward`.


class Talker(Runner):
    def __init__(self, transformer: Transformer, team: Team) -> None:
        super().__init__(transformer, team)
        self._prefixes = PrefixCache()

    def new_cache(self) -> KVCache:
        return KVCache(self.model.attention, _USUAL_POSITIONS)

    def advance(self, generations: Sequence[QwenGeneration]) -> tuple[list[QwenGeneration], Floats]:
        """Return the generations that have read all their inputs, and their hidden states [streams, width]."""
        starting = [each for each in generations if each.prefix is not None]
        if not starting:
            return run_backbone(self, generations)
        self._prefixes.restore(starting)
        ready, hidden = run_backbone(self, generations)
        self._prefixes.store(starting)
        return ready, hidden


# 3. The talker's head draws the frame's first code, or the end.


class TalkerHead:
    def __init__(self, weights: QwenWeights, team: Team, streams: int, eos: int, path: Path) -> None:
        self._team, self._eos, self._path = team, eos, path
        self.program = p = Program(streams)
        self.hidden, self.marks = p.input(weights.talker.width), p.input(weights.heads[0].rows, np.uint8)
        self.rules, self.draws, self.given = p.input(4), p.input(1), p.input(1, np.int32)
        self.logits = linear(p, self.hidden, weights.heads[0])
        self.code = sample(p, self.logits, self.rules, self.draws, self.marks, given=self.given)

    def draw(self, generations: list[QwenGeneration], hidden: Floats) -> list[int]:
        """Draw into `code`, and return the rows of the generations that neither end nor fail."""
        self.hidden[: len(hidden)] = hidden
        for row, each in enumerate(generations):
            each.marks[self._eos] = FRESH if len(each.frames) >= _LEAST_FRAMES else BANNED
            self.marks[row], self.rules[row] = each.marks, each.talker_rules
            self.draws[row] = each.random.random(dtype=np.float32)
            self.given[row] = DRAW if each.given is None else each.given[0]
        self._team.run(self.program, len(generations))
        for each, code in zip(generations, self.code[:, 0], strict=False):
            each.ended = bool(code == self._eos)
            if code == NOT_FINITE:
                each.error = not_finite(self._path)
        return [row for row, each in enumerate(generations) if not (each.ended or each.error)]


# 4. The predictor draws the other codes. Its sequence is [talker's hidden state, code 0, code 1, ...], anew each frame.


class CodePredictor:
    def __init__(self, weights: QwenWeights, team: Team, streams: int) -> None:
        self._team = team
        self.program = p = Program(streams)
        books = len(weights.tables)
        self.codes, self.given = p.input(books, np.int32), p.input(books, np.int32)  # code 0 is the talker's
        self.rules, self.draws = p.input(4), p.input(books - 1)
        # The first pass takes both of its positions at once, so that the weights are read once for the two.
        x = p.input(weights.talker.width, rows_per_stream=2)
        self.hidden = x[0::2]
        summed = embed(p, self.codes[:, :1], weights.tables[0], out=x[1::2])
        caches = [KVCache(weights.predictor.attention, books) for _ in range(streams)]
        self.logits: list[Floats] = []
        for book in range(1, books):
            if weights.predictor_proj:
                x = linear(p, x, weights.predictor_proj)
            hidden = forward_at(p, weights.predictor, x, caches, (0, 1) if book == 1 else (book,))
            self.logits.append(linear(p, hidden[1::2] if book == 1 else hidden, weights.heads[book]))
            code, given = self.codes[:, book : book + 1], self.given[:, book : book + 1]
            sample(p, self.logits[-1], self.rules, self.draws[:, book - 1 : book], given=given, out=code)
            x = embed(p, code, weights.tables[book])
            summed = combine(p, x, plus=summed)
        self.summed = summed  # the embeddings of all the frame's codes

    def draw(
        self, generations: list[QwenGeneration], hidden: Floats, first_codes: NDArray[np.int32]
    ) -> tuple[NDArray[np.int32], Floats]:
        """Return each stream's codes, and the sum of their embeddings. The next draw overwrites both."""
        count = len(generations)
        self.hidden[:count], self.codes[:count, 0] = hidden, first_codes
        for row, each in enumerate(generations):
            self.rules[row] = each.predictor_rules
            self.draws[row] = each.random.random(self.draws.shape[1], np.float32)
            self.given[row] = DRAW if each.given is None else each.given
        self._team.run(self.program, count)
        return self.codes, self.summed


class QwenModel:
    def __init__(self, file: GGUFFile, config: Config, weights: QwenWeights, team: Team, streams: int) -> None:
        self._path, self._config = file.path, config
        self.talker = Talker(weights.talker, team)
        self._head = TalkerHead(weights, team, streams, config.codec_ids["eos"], file.path)
        self._predictor = CodePredictor(weights, team, streams)
        self.programs = self.talker.program, self._head.program, self._predictor.program

    def step(self, generations: Sequence[QwenGeneration], clock: StageClock) -> None:
        """Make a frame for each generation that has read its prompt and does not end here."""
        with clock("prefill" if any(each.prefilling for each in generations) else "talker"):
            ready, hidden = self.talker.advance(generations)
            rows = self._head.draw(ready, hidden) if ready else []
        if not rows:
            return
        speaking = [ready[row] for row in rows]
        with clock("code_predictor"):
            codes, embeddings = self._predictor.draw(speaking, hidden[rows], self._head.code[rows, 0])
        for place, each in enumerate(speaking):
            if codes[place].min() == NOT_FINITE:
                each.error = not_finite(self._path)
                continue
            each.add_frame(codes[place], embeddings[place])
            if each.trace:
                self._record(each.trace, rows[place], place)

    def _record(self, trace: Trace, head_row: int, predictor_row: int) -> None:
        trace.allowed["talker"] = [*range(self._config.codebook_size), self._config.codec_ids["eos"]]
        logits = np.stack([each[predictor_row] for each in self._predictor.logits])
        trace.record(self._predictor.codes[predictor_row], talker=self._head.logits[head_row], predictor=logits)
