"""Mimi's decoder over codes. A code of -1 is a codebook that was left out."""

from dataclasses import replace

from qtts.graphs.builder import Graph
from qtts.graphs.layers import look_up_codes
from qtts.graphs.mimi import decode
from qtts.graphs.shapes import Codebooks, Mimi


def decoder(g: Graph, mimi: Mimi, books: Codebooks) -> None:
    codes = g.codes(books.count)
    # The official decoder writes a whole frame into its ring of keys before it attends.
    mimi = replace(mimi, transformer=replace(mimi.transformer, ring_steps=mimi.resampling))
    sizes = books.count, books.size, books.width, mimi.transformer.width
    decode(g, look_up_codes(g, codes, "tok_dec", *sizes, optional=True), mimi, clipped=True)
