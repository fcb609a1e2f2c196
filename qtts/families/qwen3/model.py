"""Qwen3-TTS from text ids to frames of codes, in the order of the forward pass.

    prompt -> talker -> head -> first code -> predictor, a pass for each other code -> the talker's next input

A frame is 80 ms: one code from each of 16 codebooks. In the programs, row i of each array belongs to stream i.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import StageClock, not_finite
from qtts.families.compiled import PromptedGeneration, run_backbone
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
_KEPT_PREFIXES, _LONGEST_PREFIX = 4, 160  # a position takes 115 kB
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
        self.prefix: Floats | None = prompt.rows[: prompt.fixed_rows]  # until its keys and values have been kept
        self.talker_rules, self.predictor_rules = (dataclasses.astuple(each) for each in sampling)
        self.marks = np.full(config.talker_vocabulary, BANNED, np.uint8)  # of the talker's ids, for the sampler
        self.marks[: config.codebook_size] = FRESH


# 2. The talker is the shared transformer. 3. Its head draws the first code, or the end.


class TalkerHead:
    def __init__(self, weights: QwenWeights, streams: int) -> None:
        self.program = p = Program(streams)
        self.hidden, self.marks = p.input(weights.talker.width), p.input(weights.heads[0].rows, np.uint8)
        self.rules, self.draws, self.given = p.input(4), p.input(1), p.input(1, np.int32)
        self.logits = linear(p, self.hidden, weights.heads[0])
        self.code = sample(p, self.logits, self.rules, self.draws, self.marks, given=self.given)


# 4. The predictor draws the other codes. Its sequence is [talker's hidden state, code 0, code 1, ...], anew each frame.


class CodePredictor:
    def __init__(self, weights: QwenWeights, streams: int) -> None:
        self.program = p = Program(streams)
        books = len(weights.tables)
        self.codes, self.given = p.input(books, np.int32), p.input(books, np.int32)  # the caller writes code 0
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


class QwenModel:
    def __init__(self, file: GGUFFile, config: Config, weights: QwenWeights, team: Team, streams: int) -> None:
        self._path, self._config, self._team = file.path, config, team
        self.talker = Runner(weights.talker, team)
        self._head, self._predictor = TalkerHead(weights, streams), CodePredictor(weights, streams)
        self._prefixes: OrderedDict[bytes, KVCache] = OrderedDict()  # by their rows, the latest last
        self.programs = self.talker.program, self._head.program, self._predictor.program

    def new_cache(self) -> KVCache:
        return KVCache(self.talker.model.attention, _USUAL_POSITIONS)

    def step(self, generations: Sequence[QwenGeneration], clock: StageClock) -> None:
        """A frame for each generation that has read its prompt and does not end here."""
        with clock("prefill" if any(each.prefilling for each in generations) else "talker"):
            self._reuse_prefixes(generations)
            ready, hidden = run_backbone(self.talker, generations)  # [streams, width]
            self._keep_prefixes(generations)
            rows = self._draw_first_codes(ready, hidden) if ready else []
        if rows:
            with clock("code_predictor"):
                self._draw_other_codes([ready[row] for row in rows], hidden[rows], self._head.code[rows, 0])
            for place, row in enumerate(rows):
                self._finish_frame(ready[row], self._head.logits[row], place)

    def _reuse_prefixes(self, generations: Sequence[QwenGeneration]) -> None:
        """Every sentence of a voice starts with the same rows, which for a clone are a third of its prompt."""
        for each in generations:
            if each.prefix is not None and (key := each.prefix.tobytes()) in self._prefixes:
                self._prefixes.move_to_end(key)
                each.inputs = each.inputs[len(each.prefix) - each.cache.length :]
                each.cache, each.prefix = self._prefixes[key].copy(), None

    def _keep_prefixes(self, generations: Sequence[QwenGeneration]) -> None:
        for each in generations:
            if each.prefix is not None and each.cache.length >= len(each.prefix):
                if len(each.prefix) <= _LONGEST_PREFIX:
                    self._prefixes[each.prefix.tobytes()] = each.cache.copy(len(each.prefix))
                each.prefix = None
        while len(self._prefixes) > _KEPT_PREFIXES:
            self._prefixes.popitem(last=False)

    def _draw_first_codes(self, generations: list[QwenGeneration], hidden: Floats) -> list[int]:
        """Gives the rows of those that go on."""
        head, eos = self._head, self._config.codec_ids["eos"]
        head.hidden[: len(hidden)] = hidden
        for row, each in enumerate(generations):
            each.marks[eos] = FRESH if len(each.frames) >= _LEAST_FRAMES else BANNED
            head.marks[row], head.rules[row] = each.marks, each.talker_rules
            head.draws[row] = each.random.random(dtype=np.float32)
            head.given[row] = DRAW if each.given is None else each.given[0]
        self._team.run(head.program, len(generations))
        for each, code in zip(generations, head.code[:, 0], strict=False):
            each.ended = bool(code == eos)
            if code == NOT_FINITE:
                each.error = not_finite(self._path)
        return [row for row, each in enumerate(generations) if not (each.ended or each.error)]

    def _draw_other_codes(self, generations: list[QwenGeneration], hidden: Floats, first: NDArray[np.int32]) -> None:
        predictor, count = self._predictor, len(generations)
        predictor.hidden[:count], predictor.codes[:count, 0] = hidden, first
        for row, each in enumerate(generations):
            predictor.rules[row] = each.predictor_rules
            predictor.draws[row] = each.random.random(predictor.draws.shape[1], np.float32)
            predictor.given[row] = DRAW if each.given is None else each.given
        self._team.run(predictor.program, count)

    # 5. The talker's next input is the sum of the frame's embeddings, plus the next row of text.

    def _finish_frame(self, generation: QwenGeneration, talker_logits: Floats, row: int) -> None:
        predictor = self._predictor
        codes = predictor.codes[row].copy()
        if codes.min() == NOT_FINITE:
            generation.error = not_finite(self._path)
            return
        text = generation.trailing_text[min(len(generation.frames), len(generation.trailing_text) - 1)]
        generation.inputs = (predictor.summed[row] + text)[None]
        generation.marks[codes[0]] = SEEN
        generation.frames.append(codes)
        if trace := generation.trace:
            trace.allowed["talker"] = [*range(self._config.codebook_size), self._config.codec_ids["eos"]]
            trace.record(codes, talker=talker_logits, predictor=np.stack([each[row] for each in predictor.logits]))
