"""The Snake activation, x + sin(alpha x)^2 / beta, on [time, channels]. Files hold the logarithms of both."""

import numpy as np
from numpy.typing import NDArray

from qtts.graphs.builder import Graph
from qtts.weights.gguf_file import GGUFFile

# Weights are multiplied and divided by alpha, which must not overflow. The limit changes no result: below it the
# sine's square vanishes, and above it float32 cannot tell one turn of the sine from the next.
_LOG_ALPHA_LIMIT = 30.0


def _add_wave(g: Graph, x: str, angle: str, gain: str) -> str:
    wave = g.op("Sin", angle)
    return g.op("Add", x, g.op("Mul", g.op("Mul", wave, wave), gain))


def _inverse_beta(g: Graph, name: str, width: int) -> str:
    return g.op("Reciprocal", g.op("Add", g.op("Exp", g.weight(f"{name}.beta", width)), 1e-9))


def snake(g: Graph, x: str, name: str, width: int) -> str:
    angle = g.op("Mul", x, g.op("Exp", g.weight(f"{name}.alpha", width)))
    return _add_wave(g, x, angle, _inverse_beta(g, name, width))


def alpha(file: GGUFFile, name: str, width: int) -> NDArray[np.float32]:
    return np.exp(np.clip(file.floats(f"{name}.alpha", width), -_LOG_ALPHA_LIMIT, _LOG_ALPHA_LIMIT))


def scaled_snake(g: Graph, x: str, bias: str, name: str, width: int) -> str:
    """Snake of `x` plus `bias`, where `x` and the result are times `alpha`.

    That saves a pass over the values, if the layers on both sides hold `alpha` in their weights.
    """
    scale = g.op("Exp", g.op("Clip", g.weight(f"{name}.alpha", width), -_LOG_ALPHA_LIMIT, _LOG_ALPHA_LIMIT))
    x = g.op("Add", x, g.op("Mul", bias, scale))
    return _add_wave(g, x, x, g.op("Mul", scale, _inverse_beta(g, name, width)))
