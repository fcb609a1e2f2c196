"""The compiled programs of a frame, apart from the talker's own pass. Row i of each array belongs to stream i."""

import numpy as np

from qtts.families.qwen3.weights import QwenWeights
from qtts.kernels.kv_cache import KVCache, Positions
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program
from qtts.kernels.rowwise import combine
from qtts.kernels.sampling import sample
from qtts.kernels.tables import gather
from qtts.kernels.transformer import Buffers, add_pass


class FirstCode:
    """From the talker's output to a frame's first code."""

    def __init__(self, weights: QwenWeights, streams: int) -> None:
        head = weights.heads[0]
        self.hidden, self.logits = allocate((streams, head.columns)), allocate((streams, head.rows))
        self.rules, self.draws = allocate((streams, 4)), allocate((streams, 1))
        self.marks, self.codes = allocate((streams, head.rows), np.uint8), allocate((streams, 1), np.int32)
        self.program = Program(streams)
        product(self.program, self.logits, self.hidden, head)
        sample(self.program, self.codes, self.logits, self.rules, self.draws, self.marks)


class Predictor:
    """From the talker's output and the first code to the other codes, and the sum of all their embeddings.

    With `forced` it reads the codes instead of drawing them, which gives teacher-forced logits.
    """

    def __init__(self, weights: QwenWeights, streams: int, *, forced: bool = False) -> None:
        model, width, groups = weights.predictor, weights.talker.width, len(weights.tables)
        self.codes, self.summed = allocate((streams, groups), np.int32), allocate((streams, width))
        self.rules, self.draws = allocate((streams, 4)), allocate((streams, groups - 1))
        self.logits = allocate((streams, groups - 1, weights.heads[1].rows))
        self.program = program = Program(streams)
        # The first pass takes two rows of each stream, so that its weights are read once for both.
        inputs = allocate((2 * streams, width))
        self.hidden = inputs[::2]
        projected = allocate((2 * streams, model.width)) if weights.projection else inputs
        buffers = Buffers(model, 2 * streams)
        # The program knows these by address only.
        self._caches = [KVCache(model.attention, groups) for _ in range(streams)]

        def embed(group: int, target: Floats) -> None:
            gather(program, target, self.codes[:, group : group + 1], weights.tables[group])
            combine(program, self.summed, target, plus=self.summed if group else None)

        for group in range(1, groups):
            places = (0, 1) if group == 1 else (group,)
            rows, newest = len(places) * streams, slice(len(places) - 1, None, len(places))
            positions = Positions(model.attention, rows)
            positions.place([(cache, place) for cache in self._caches for place in places])
            embed(group - 1, inputs[:rows][newest])
            if weights.projection:
                product(program, projected[:rows], inputs[:rows], *weights.projection)
            add_pass(program, model, projected[:rows], positions, buffers)
            logits = self.logits[:, group - 1]
            product(program, logits, projected[:rows][newest], weights.heads[group])
            if not forced:
                sample(program, self.codes[:, group : group + 1], logits, self.rules, self.draws[:, group - 1 : group])
        embed(groups - 1, inputs[:streams])
