"""Codes to samples, and back."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import VocoderGraph
from qtts.families.decoder import StatefulDecoder
from qtts.families.kyutai.files import ModelFile
from qtts.graphs.session import State
from qtts.graphs.stored import Recipe, open_graph, run_once
from qtts.options import LoadOptions
from qtts.speech import Samples

_PRIMING_FRAMES = 16


def _decoder_recipe(file: ModelFile) -> Recipe:
    shapes = file.config.mimi, dataclasses.replace(file.config.books, count=len(file.config.delays))
    return Recipe("qtts.families.kyutai.codec_graph", "decoder", True, "tok_dec.", shapes)


def vocoder_graph(path: Path) -> VocoderGraph:
    file = ModelFile(path)
    frame = "Mimi's codes with no delays, as in a qtts segment's `codes`. Give -1 for a codebook that was left out."
    return VocoderGraph(file.gguf, _decoder_recipe(file), file.config.sample_rate, file.config.frame_samples, frame)


class Codec:
    def __init__(self, file: ModelFile, options: LoadOptions) -> None:
        recipe = _decoder_recipe(file)
        self._file, self._shapes = file, recipe.arguments
        self.session = open_graph(file.gguf, recipe, options.vocoder_threads, options.providers)

    def decoder(self, primed: State | None = None) -> StatefulDecoder:
        return StatefulDecoder(self.session, self._file.gguf.path, self._feed, primed)

    def _feed(self, frames: NDArray[Any]) -> State:
        left_out = self._shapes[1].count - frames.shape[1]
        return {"codes": np.pad(frames, [(0, 0), (0, left_out)], constant_values=-1)}

    def prime(self, codes: NDArray[np.int32]) -> State:
        decoder = self.decoder()
        for start in range(0, len(codes), _PRIMING_FRAMES):
            decoder.decode(codes[start : start + _PRIMING_FRAMES])
        return decoder.run.state

    def encode(self, samples: Samples) -> NDArray[np.int32]:
        recipe = Recipe("qtts.graphs.mimi", "code_encoder", False, "tok_enc.", self._shapes)
        whole_frames = np.pad(samples, (0, -len(samples) % self._file.config.frame_samples))
        return run_once(self._file.gguf, recipe, samples=whole_frames)
