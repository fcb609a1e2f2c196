"""Latents to samples, and a recording to the backbone's input."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import VocoderGraph
from qtts.families.decoder import StatefulDecoder
from qtts.families.pocket.files import ModelFile
from qtts.graphs.session import Session
from qtts.graphs.stored import Recipe, open_graph, run_once
from qtts.options import LoadOptions
from qtts.speech import Samples

_GRAPHS = "qtts.families.pocket.codec_graph"
_FADE_IN_SECONDS = 0.005
_ZERO_CROSSINGS, _KAISER_BETA = 10, 5.0
_BLOCK_SECONDS, _PAUSE_SECONDS, _QUIET = 0.02, 0.08, 10 ** (-35 / 20)


def _decoder_recipe(file: ModelFile) -> Recipe:
    return Recipe(_GRAPHS, "decoder", True, "tok_dec.", (file.config.decoder,))


def open_decoder(file: ModelFile, options: LoadOptions) -> Session:
    return open_graph(file.gguf, _decoder_recipe(file), options.vocoder_threads, options.providers)


def vocoder_graph(path: Path) -> VocoderGraph:
    file = ModelFile(path)
    frame = "Latents as this Pocket TTS model's flow head draws them, before `emb_std` and `emb_mean` are applied."
    return VocoderGraph(file.gguf, _decoder_recipe(file), file.config.sample_rate, file.config.frame_samples, frame)


class PassageDecoder(StatefulDecoder):
    """Each passage of text starts from an empty state, and fades in."""

    def __init__(self, session: Session, sample_rate: int) -> None:
        super().__init__(session, session.origin, lambda frames: {"latents": np.ascontiguousarray(frames[:, :-1])})
        self._empty = session.initial_state
        self._fade = np.linspace(0, 1, int(_FADE_IN_SECONDS * sample_rate), dtype=np.float32)

    def decode(self, frames: NDArray[Any]) -> Samples:
        parts = []
        for some in np.split(frames, np.flatnonzero(frames[1:, -1]) + 1):
            if starts := some[0, -1]:
                self.run.state = self._empty
            parts.append(super().decode(some))
            if starts:
                parts[-1][: len(self._fade)] *= self._fade[: len(parts[-1])]
        return np.concatenate(parts)


def resampled(samples: Samples, rate: int, target: int) -> Samples:
    """Resample as SciPy's `resample_poly` does. The encoder hears the difference from soxr's steeper filter."""
    if rate == target:
        return samples
    up, down = (each // math.gcd(rate, target) for each in (target, rate))
    reach = _ZERO_CROSSINGS * max(up, down)
    taps = np.sinc(np.arange(-reach, reach + 1) / max(up, down)) * np.kaiser(2 * reach + 1, _KAISER_BETA)
    by_age = np.pad(taps * up / taps.sum(), (0, -len(taps) % up)).reshape(-1, up)
    newest, phases = np.divmod(np.arange(0, len(samples) * up, down) + reach, up)
    padded, total = np.pad(samples, len(by_age)), np.zeros(len(newest))
    for age, weights in enumerate(by_age):
        total += weights[phases] * padded[len(by_age) - age :][newest]
    return total.astype(np.float32)


def ending_in_a_pause(samples: Samples, rate: int) -> Samples:
    """The model carries on from the recording, so that must end as a sentence does."""
    block = int(_BLOCK_SECONDS * rate)
    levels = np.sqrt(np.square(samples[: len(samples) // block * block].reshape(-1, block)).mean(axis=1))
    kept = samples[: (np.flatnonzero(levels >= _QUIET * levels.max())[-1] + 1) * block].copy()
    kept[-block:] *= np.linspace(1, 0, block, dtype=np.float32)
    return np.pad(kept, (0, int(_PAUSE_SECONDS * rate)))


def voice_prompt(file: ModelFile, samples: Samples, rate: int) -> NDArray[np.float32]:
    config = file.config
    samples = ending_in_a_pause(resampled(samples, rate, config.sample_rate), config.sample_rate)
    recipe = Recipe(_GRAPHS, "voice_encoder", False, "tok_enc.", (config.encoder, config.backbone.width))
    return run_once(file.gguf, recipe, samples=np.pad(samples, (0, -len(samples) % config.frame_samples)))
