"""Codes to samples."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Decoder
from qtts.families.qwen3.config import VocoderConfig
from qtts.families.qwen3.files import vocoder_recipe
from qtts.files.gguf_file import GGUFFile
from qtts.graphs.session import Run
from qtts.graphs.stored import open_graph
from qtts.options import LoadOptions
from qtts.speech import Samples


class _StatefulDecoder(Decoder):
    def __init__(self, run: Run) -> None:
        self._run = run

    def decode(self, frames: NDArray[Any]) -> Samples:
        return self._run(codes=frames, skip=np.zeros(1, np.int64))

    def abort(self) -> None:
        self._run.abort()


class Vocoder:
    def __init__(self, codec: GGUFFile, options: LoadOptions) -> None:
        config = VocoderConfig.read(codec.fields)
        self.sample_rate, self.frame_samples = config.sample_rate, math.prod(config.ratios + config.rates)
        self.session = open_graph(codec, vocoder_recipe(codec), options.vocoder_threads, options.providers)

    def decoder(self) -> Decoder:
        return _StatefulDecoder(Run(self.session))
