"""Pocket TTS's ends of Mimi."""

from qtts.graphs import mimi as shared
from qtts.graphs.builder import Graph
from qtts.graphs.layers import linear
from qtts.graphs.shapes import Mimi


def decoder(g: Graph, mimi: Mimi) -> None:
    size = mimi.latent_width
    scaled = g.op("Mul", g.latents(size), g.weight("tok_dec.std", size))
    x = linear(
        g, g.op("Add", scaled, g.weight("tok_dec.mean", size)), "tok_dec.latent_proj", size, mimi.transformer.width
    )
    shared.decode(g, x, mimi)


def voice_encoder(g: Graph, mimi: Mimi, width: int) -> None:
    """Samples in, the backbone's input out."""
    g.output(
        "prompt", linear(g, shared.encode(g, mimi), "tok_enc.speaker_proj", mimi.latent_width, width), ["frames", width]
    )
