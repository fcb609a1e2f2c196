"""The transformer that every model family shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qtts.kernels.attention import attend, remember
from qtts.kernels.kv_cache import MOST_ROWS, Attention, KVCache, Positions
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program, require
from qtts.kernels.rowwise import Activation, Norm, activate, normalise
from qtts.kernels.team import Team
from qtts.kernels.tiles import Matrix


@dataclass(frozen=True)
class CrossAttention:
    """Attention to a memory that does not change, with no positions and no mask."""

    norm: Norm
    query: Matrix
    kv: Matrix  # acts on the memory's source
    output: Matrix


@dataclass(frozen=True)
class Layer:
    """A pre-norm layer without biases."""

    attention_norm: Norm
    qkv: Matrix  # queries, keys and values, stacked
    output: Matrix
    feed_forward_norm: Norm
    up: Matrix  # for SwiGLU, the gate stacked on the up projection
    down: Matrix
    head_norms: tuple[Norm, Norm] | None = None  # on each query and key head, before rotation
    cross: CrossAttention | None = None


@dataclass(frozen=True)
class Transformer:
    attention: Attention
    activation: Activation
    layers: Sequence[Layer]
    final_norm: Norm | None

    @property
    def width(self) -> int:
        return self.layers[0].qkv.columns

    @property
    def memory_shape(self) -> Attention | None:
        return replace(self.attention, rope_base=None, window=0) if self.layers[0].cross else None


class Buffers:
    """What a pass over `rows` rows works in. Passes that run one after another may share it."""

    def __init__(self, model: Transformer, rows: int) -> None:
        layer = model.layers[0]
        self.normed, self.qkv = allocate((rows, model.width)), allocate((rows, layer.qkv.rows))
        self.mixed = allocate((rows, layer.output.columns))
        self.raised, self.activated = allocate((rows, layer.up.rows)), allocate((rows, layer.down.columns))


def add_pass(
    program: Program,
    model: Transformer,
    x: Floats,
    positions: Positions,
    buffers: Buffers,
    memories: Positions | None = None,
) -> None:
    """Add the steps that take `x` through every layer and the final norm, in place."""
    require(positions.shape == model.attention, "the positions belong to another model")
    require((memories and memories.shape) == model.memory_shape, "the memories belong to another model")
    normed, qkv, mixed = (array[: len(x)] for array in (buffers.normed, buffers.qkv, buffers.mixed))
    raised, activated = buffers.raised[: len(x)], buffers.activated[: len(x)]
    for index, layer in enumerate(model.layers):
        normalise(program, normed, x, layer.attention_norm)
        product(program, qkv, normed, layer.qkv)
        remember(program, qkv, positions, index, layer.head_norms)
        attend(program, mixed, qkv[:, : mixed.shape[1]], positions, index)
        product(program, x, mixed, layer.output, accumulate=True)
        if layer.cross and memories:
            queries = qkv[:, : mixed.shape[1]]
            normalise(program, normed, x, layer.cross.norm)
            product(program, queries, normed, layer.cross.query)
            attend(program, mixed, queries, memories, index)
            product(program, x, mixed, layer.cross.output, accumulate=True)
        normalise(program, normed, x, layer.feed_forward_norm)
        product(program, raised, normed, layer.up)
        activate(program, activated, raised, model.activation)
        product(program, x, activated, layer.down, accumulate=True)
    if model.final_norm:
        normalise(program, x, x, model.final_norm)


def memorise(model: Transformer, team: Team, source: Floats) -> KVCache:
    """The keys and values of these rows for every layer's cross-attention."""
    shape, crosses = model.memory_shape, [layer.cross for layer in model.layers if layer.cross]
    if shape is None or source.ndim != 2 or source.shape[1] != crosses[0].kv.columns or not len(source):
        raise ValueError(f"the model cannot attend to a source of shape {source.shape}")
    program, positions, memory = Program(MOST_ROWS), Positions(shape, MOST_ROWS), KVCache(shape, len(source))
    x, kv = allocate((MOST_ROWS, source.shape[1])), allocate((MOST_ROWS, crosses[0].kv.rows))
    for index, cross in enumerate(crosses):
        product(program, kv, x, cross.kv)
        remember(program, kv, positions, index, queries=False)
    for rows in np.split(source, range(MOST_ROWS, len(source), MOST_ROWS)):
        x[: len(rows)] = rows
        positions.extend([memory] * len(rows))
        team.run(program, len(rows))
    return memory


class Runner:
    """Feeds a transformer rows from any streams. Prefill and decode are the same program."""

    def __init__(self, model: Transformer, team: Team) -> None:
        self.model, self._team = model, team
        self.program = Program(MOST_ROWS)
        self._x = allocate((MOST_ROWS, model.width))
        self._positions = Positions(model.attention, MOST_ROWS)
        self._memories = Positions(shape, MOST_ROWS) if (shape := model.memory_shape) else None
        add_pass(self.program, model, self._x, self._positions, Buffers(model, MOST_ROWS), self._memories)

    def new_cache(self) -> KVCache:
        return KVCache(self.model.attention)

    def run(self, inputs: Floats, caches: Sequence[KVCache], memories: Sequence[KVCache] = ()) -> Floats:
        """The output for each row of `inputs`, which takes the next position of the cache listed for it."""
        require(inputs.shape == (len(caches), self.model.width), f"inputs of shape {inputs.shape} do not fit")
        require(len(memories) == (len(caches) if self._memories else 0), "cross-attention needs a memory for each row")
        outputs = np.empty_like(inputs)
        for start in range(0, len(inputs), MOST_ROWS):
            rows = slice(start, start + MOST_ROWS)
            count = len(inputs[rows])
            self._x[:count] = inputs[rows]
            self._positions.extend(caches[rows])
            if self._memories:
                self._memories.place([(memory, memory.length - 1) for memory in memories[rows]])
            self._team.run(self.program, count)
            outputs[rows] = self._x[:count]
        for positions in filter(None, (self._positions, self._memories)):
            positions.clear()
        return outputs
