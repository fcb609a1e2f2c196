"""The transformer that every model family shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from qtts.kernels.attention import attend, self_attention, store_kv
from qtts.kernels.kv_cache import MOST_ROWS, Attention, KVCache, Positions
from qtts.kernels.memory import Floats
from qtts.kernels.product import linear
from qtts.kernels.program import Program, require
from qtts.kernels.rowwise import Activated, Activation, Norm, Normed, normalise
from qtts.kernels.team import Team
from qtts.kernels.tiles import Matrix


@dataclass(frozen=True)
class CrossAttention:
    """Attention to a memory that does not change, with no positions and no mask."""

    norm: Norm
    q_proj: Matrix
    kv_proj: Matrix  # acts on the memory's source
    o_proj: Matrix


@dataclass(frozen=True)
class Layer:
    attention_norm: Norm
    qkv_proj: Matrix  # queries, keys and values, stacked
    o_proj: Matrix
    feed_forward_norm: Norm
    up_proj: Matrix  # for SwiGLU, the gate's rows and then its own
    down_proj: Matrix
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
        return self.layers[0].qkv_proj.columns

    @property
    def memory_shape(self) -> Attention | None:
        return replace(self.attention, rope_base=None, window=0) if self.layers[0].cross else None


def forward(
    p: Program, model: Transformer, x: Floats, positions: Positions, memories: Positions | None = None
) -> Floats:
    """x [rows, width] through every layer and the final norm."""
    require(positions.shape == model.attention, "the positions belong to another model")
    require((memories and memories.shape) == model.memory_shape, "the memories belong to another model")
    for index, layer in enumerate(model.layers):
        qkv = linear(p, Normed(x, layer.attention_norm), layer.qkv_proj)
        x = linear(p, self_attention(p, qkv, positions, index, layer.head_norms), layer.o_proj, plus=x)
        if layer.cross and memories:
            queries = linear(p, Normed(x, layer.cross.norm), layer.cross.q_proj)
            x = linear(p, attend(p, queries, memories, index), layer.cross.o_proj, plus=x)
        up = linear(p, Normed(x, layer.feed_forward_norm), layer.up_proj)
        x = linear(p, Activated(up, model.activation), layer.down_proj, plus=x)
    return normalise(p, x, model.final_norm) if model.final_norm else x


def forward_at(p: Program, model: Transformer, x: Floats, caches: Sequence[KVCache], places: Sequence[int]) -> Floats:
    """`forward` at positions that are the same in every run: each cache has a row of x for each of `places`."""
    positions = Positions(model.attention, len(x))
    positions.place([(cache, place) for cache in caches for place in places])
    return forward(p, model, x, positions)


def cross_attention_cache(model: Transformer, team: Team, source: Floats) -> KVCache:
    """The keys and values of these rows for every layer's cross-attention."""
    shape, crosses = model.memory_shape, [layer.cross for layer in model.layers if layer.cross]
    if shape is None or source.ndim != 2 or source.shape[1] != crosses[0].kv_proj.columns or not len(source):
        raise ValueError(f"the model cannot attend to a source of shape {source.shape}")
    p, positions, memory = Program(MOST_ROWS), Positions(shape, MOST_ROWS), KVCache(shape, len(source))
    x = p.input(source.shape[1])
    for index, cross in enumerate(crosses):
        store_kv(p, linear(p, x, cross.kv_proj), positions, index, queries=False)
    for rows in np.split(source, range(MOST_ROWS, len(source), MOST_ROWS)):
        x[: len(rows)] = rows
        positions.extend([memory] * len(rows))
        team.run(p, len(rows))
    return memory


class RowFunction:
    """A program from rows to rows that do not depend on each other, for any number of them."""

    def __init__(self, team: Team, width: int, dtype: DTypeLike, build: Callable[[Program, Any], Floats]) -> None:
        self._team, self.program = team, Program(MOST_ROWS)
        self._inputs = self.program.input(width, dtype)
        self._outputs = build(self.program, self._inputs)

    def __call__(self, inputs: NDArray[Any]) -> Floats:
        outputs = np.empty((len(inputs), self._outputs.shape[1]), np.float32)
        for start in range(0, len(inputs), MOST_ROWS):
            count = min(MOST_ROWS, len(inputs) - start)
            self._inputs[:count] = inputs[start : start + count]
            self._team.run(self.program, count)
            outputs[start : start + count] = self._outputs[:count]
        return outputs


class Runner:
    """Feeds a transformer rows from any streams. Prefill and decode are the same program."""

    def __init__(self, model: Transformer, team: Team) -> None:
        self.model, self._team = model, team
        self.program = Program(MOST_ROWS)
        self._x = self.program.input(model.width)
        self._positions = Positions(model.attention, MOST_ROWS)
        self._memories = Positions(shape, MOST_ROWS) if (shape := model.memory_shape) else None
        self._hidden = forward(self.program, model, self._x, self._positions, self._memories)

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
            outputs[rows] = self._hidden[:count]
        for positions in filter(None, (self._positions, self._memories)):
            positions.clear()
        return outputs
