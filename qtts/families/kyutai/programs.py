"""The compiled programs of a step, apart from the backbone's own pass. The token -1 embeds as zeros."""

import numpy as np
from numpy.typing import NDArray

from qtts.families.kyutai.config import Config
from qtts.families.kyutai.weights import KyutaiWeights, TextInput
from qtts.kernels.kv_cache import MOST_ROWS, KVCache, Positions
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program
from qtts.kernels.rowwise import combine
from qtts.kernels.sampling import sample
from qtts.kernels.tables import gather
from qtts.kernels.team import Team
from qtts.kernels.transformer import Buffers, add_pass


def _embed_text(program: Program, target: Floats, tokens: NDArray[np.int32], text: TextInput) -> None:
    rows = allocate((len(target), text.table.width))
    for stream, projection in enumerate(text.projections):
        gather(program, rows, tokens[:, stream : stream + 1], text.table)
        product(program, target, rows, projection, accumulate=stream > 0)


class Embedder:
    """From rows of two text tokens and a code of each book to the backbone's input."""

    def __init__(self, weights: KyutaiWeights, team: Team) -> None:
        self._tokens = tokens = allocate((MOST_ROWS, 2 + len(weights.codes)), np.int32)
        self._sums, self._team = allocate((MOST_ROWS, weights.backbone.width)), team
        self.program = Program(MOST_ROWS)
        _embed_text(self.program, self._sums, tokens, weights.text)
        for column, table in enumerate(weights.codes, 2):
            gather(self.program, self._sums, tokens[:, column : column + 1], table, accumulate=True)

    def __call__(self, tokens: NDArray[np.int32]) -> Floats:
        parts = []
        for some in np.split(tokens, range(MOST_ROWS, len(tokens), MOST_ROWS)):
            self._tokens[: len(some)] = some
            self._team.run(self.program, len(some))
            parts.append(self._sums[: len(some)].copy())
        return np.concatenate(parts)


class TextHead:
    def __init__(self, weights: KyutaiWeights, streams: int) -> None:
        head = weights.text_head
        self.hidden, self.logits = allocate((streams, head.columns)), allocate((streams, head.rows))
        self.bonus, self.tokens = allocate((streams, head.rows)), allocate((streams, 1), np.int32)
        self.rules, self.draws = allocate((streams, 4)), allocate((streams, 1))
        self.program = program = Program(streams)
        product(program, self.logits, self.hidden, head)
        combine(program, self.logits, self.logits, plus=self.bonus)
        sample(program, self.tokens, self.logits, self.rules, self.draws)


class Depformer:
    """From the backbone's output and the step's text to the codes of the first `books` codebooks.

    With 2 `rows` a stream has a guided and an unguided one, whose logits are mixed by `shares`. With `forced` it reads
    the codes instead of drawing them.
    """

    def __init__(
        self, weights: KyutaiWeights, config: Config, streams: int, books: int, rows: int, *, forced: bool = False
    ) -> None:
        first, total, size = weights.depformers[0][1], streams * rows, config.code_count
        self.hidden, self.text = allocate((total, config.backbone.width)), allocate((streams, 2), np.int32)
        self.rules, self.draws = allocate((streams, 4)), allocate((streams, books))
        self.shares, self.codes = allocate((total, size)), allocate((streams, books), np.int32)
        self.logits = allocate((total, books, size))
        self.program = program = Program(streams)
        summary, x, embedded = (
            allocate((total, first.width)),
            allocate((total, first.width)),
            allocate((streams, first.width)),
        )
        narrow, buffers = allocate((streams, config.rank)), Buffers(first, total)
        self._caches = [KVCache(first.attention, books) for _ in range(total)]  # the program knows only their addresses
        for book, each in enumerate(config.schedule[:books]):
            projection, model = weights.depformers[each]
            if book == 0 or each != config.schedule[book - 1]:
                product(program, summary, self.hidden, projection)
            if book == 0:
                _embed_text(program, embedded, self.text, weights.depformer_text)
            else:
                table, widening = weights.depformer_codes[book - 1]
                gather(program, narrow, self.codes[:, book - 1 : book], table)
                product(program, embedded, narrow, widening)
            for row in range(rows):
                combine(program, x[row::rows], summary[row::rows], plus=embedded)
            positions, logits = Positions(model.attention, total), self.logits[:, book]
            positions.place([(cache, book) for cache in self._caches])
            add_pass(program, model, x, positions, buffers)
            product(program, logits, x, weights.heads[book])
            if rows == 2:
                combine(program, logits, logits, times=self.shares)
                combine(program, logits[::2], logits[::2], plus=logits[1::2])
            if not forced:
                sample(
                    program, self.codes[:, book : book + 1], logits[::rows], self.rules, self.draws[:, book : book + 1]
                )
