"""The sizes that graphs are built from. Apart from the builders, so that using a stored graph imports no `onnx`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stack:
    """A causal transformer with rotary positions and layer scales."""

    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    head_dim: int
    rope_base: float
    eps: float
    window: int | None  # steps that one sees, itself included; None for all, which cannot stream
    activation: str  # "swiglu", with RMSNorm; or a GELU, "erf" or "tanh", with LayerNorm
    rope_adjacent: bool = False
    ring_steps: int = 1  # that enter the window together, so that each has the oldest key of the last


@dataclass(frozen=True)
class Mimi:
    """One half of a Mimi codec: convolutions at the sample rate's end, a transformer at the other."""

    ratios: tuple[int, ...]  # in the decoder's order
    filters: int  # channels at the sample rate
    kernel: int
    residual_kernel: int
    last_kernel: int
    compress: int
    stack: Stack
    resampling: int  # the transformer's steps in a frame
    latent_width: int


@dataclass(frozen=True)
class Codebooks:
    count: int
    size: int
    width: int
