"""The sizes of a transformer, for the kernels and for ONNX graphs alike. Importing this loads neither."""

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
