"""The sizes of a transformer, for the kernels and for ONNX graphs alike, and the kernels' tuning.

Importing this loads neither.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class TransformerConfig:
    """A causal pre-norm transformer. It has RMSNorm with SwiGLU, and LayerNorm with either GELU."""

    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_dim: int
    activation: Literal["swiglu", "gelu", "gelu_tanh"]
    eps: float  # of its norms
    rope_base: float | None  # None if positions are not encoded
    rope_adjacent: bool = False  # rotate neighbours together, instead of a head's two halves
    window: int | None = None  # positions that a query sees, its own included; None for all
    ring_steps: int = 1  # positions that enter the window together, so that each has the oldest key of the last
    qk_norm: bool = False  # each query and key head has a norm of its own
    cross_attention: bool = False


MOST_RUNS = 8


@dataclass(frozen=True)
class Tuning:
    """How products go through their weights. It changes their speed, and never a result."""

    runs: int = 4  # distant stretches of a matrix that a thread reads side by side, which keeps more reads in flight
    ahead: int = 1024  # bytes of prefetch in each
    rows_at_once: int = 4  # of the batch, that meet a register of weights; fewer where the registers run out

    @property
    def can_run(self) -> bool:
        return 0 < self.runs <= MOST_RUNS and 0 <= self.ahead < 1 << 20 and 0 < self.rows_at_once < 1 << 20
