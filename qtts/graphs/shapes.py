"""The sizes that graphs are built from. Apart from the builders, so that using a stored graph imports no `onnx`."""

from dataclasses import dataclass

from qtts.kernels.config import TransformerConfig


@dataclass(frozen=True)
class Mimi:
    """One half of a Mimi codec: convolutions at the sample rate's end, a transformer at the other."""

    ratios: tuple[int, ...]  # in the decoder's order
    filters: int  # channels at the sample rate
    kernel: int
    residual_kernel: int
    last_kernel: int
    compress: int
    transformer: TransformerConfig
    resampling: int  # the transformer's steps in a frame
    latent_width: int


@dataclass(frozen=True)
class Codebooks:
    count: int
    size: int
    width: int
