"""Latents to samples, and a recording to the backbone's input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Decoder
from qtts.families.compiled import finite
from qtts.families.pocket.files import ModelFile
from qtts.families.pocket.recording import ending_in_a_pause, resampled
from qtts.graphs.session import Run, Session
from qtts.graphs.stored import Recipe, open_graph, run_once
from qtts.options import LoadOptions
from qtts.speech import Samples

_GRAPHS = "qtts.families.pocket.codec_graph"
_FADE_IN_SECONDS = 0.005


def open_decoder(file: ModelFile, options: LoadOptions) -> Session:
    recipe = Recipe(_GRAPHS, "decoder", True, "tok_dec.", (file.config.decoder,))
    return open_graph(file.gguf, recipe, options.vocoder_threads, options.providers)


class ChunkDecoder(Decoder):
    """Each chunk of text starts from an empty state, and fades in."""

    def __init__(self, session: Session, sample_rate: int) -> None:
        self._empty, self._run, self._path = session.initial_state, Run(session), session.origin
        self._fade = np.linspace(0, 1, int(_FADE_IN_SECONDS * sample_rate), dtype=np.float32)

    def decode(self, frames: NDArray[Any]) -> Samples:
        parts = []
        for some in np.split(frames, np.flatnonzero(frames[1:, -1]) + 1):
            if starts := some[0, -1]:
                self._run.state = self._empty
            parts.append(self._run(latents=np.ascontiguousarray(some[:, :-1])))
            if starts:
                parts[-1][: len(self._fade)] *= self._fade[: len(parts[-1])]
        return finite(np.concatenate(parts), self._path)

    def abort(self) -> None:
        self._run.abort()


def voice_prompt(file: ModelFile, samples: Samples, rate: int) -> NDArray[np.float32]:
    config = file.config
    samples = ending_in_a_pause(resampled(samples, rate, config.sample_rate), config.sample_rate)
    recipe = Recipe(_GRAPHS, "voice_encoder", False, "tok_enc.", (config.encoder, config.backbone.width))
    return run_once(file.gguf, recipe, samples=np.pad(samples, (0, -len(samples) % config.frame_samples)))
