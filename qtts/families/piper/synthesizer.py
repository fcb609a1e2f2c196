"""Piper behind the family interface. A segment is one frame: its phonemes, with the seed of its noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import Error, ModelError, import_extra, one_line
from qtts.families.base import Decoder, Generation, StageClock, Synthesizer
from qtts.families.piper.config import VoiceConfig
from qtts.families.piper.noise import NOISE, NOISE_VALUES, graph_with_noise_input
from qtts.files.sniff import unreadable
from qtts.graphs.session import Run, Session
from qtts.languages import choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.speech import ModelInfo, Samples


@dataclass(frozen=True)
class Settings:
    speaker: int | None
    scales: tuple[float, float, float]  # of the noise, the durations, and the noise on the durations


class _Decoder(Decoder):
    def __init__(self, session: Session, settings: Settings) -> None:
        self._run, self._settings = Run(session), settings

    def decode(self, frames: NDArray[Any]) -> Samples:
        seed, *sentences = frames[0]
        random, speaker = np.random.default_rng(seed), self._settings.speaker
        common = {"scales": np.array(self._settings.scales, np.float32)}
        if speaker is not None:
            common["sid"] = np.array([speaker], np.int64)
        parts = [np.zeros(0, np.float32)]
        for ids in sentences:
            noise = {NOISE: random.standard_normal(NOISE_VALUES, np.float32)}
            phonemes = {"input": np.array([ids], np.int64), "input_lengths": np.array([len(ids)], np.int64)}
            parts.append(self._run(**phonemes, **common, **noise).ravel())
        return np.clip(np.concatenate(parts), -1, 1)

    def abort(self) -> None:
        self._run.abort()


class Piper(Synthesizer):
    frame_samples = None

    def __init__(self, path: Path, options: LoadOptions) -> None:
        options.refuse("a Piper voice", "kv_cache", "chunk_frames", "codec", "voice_cache", "vocoder_context")
        piper = import_extra("piper", "piper", "A Piper voice")
        self._config = config = VoiceConfig.read(path)
        try:
            self._piper_config = piper.PiperConfig.from_dict(dict(config.fields.values))
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            raise unreadable(config.fields.path, "as a Piper config", error) from error
        self._session = Session(graph_with_noise_input(path), path, options.vocoder_threads, options.providers)
        self._voice = piper.PiperVoice(session=self._session.runtime, config=self._piper_config)
        self.info = ModelInfo("piper", "preset", "f32", None, self._session.provider, None, options.threads)
        self.sample_rate, self.voices, self.languages = config.sample_rate, list(config.speakers), [config.language]
        self.options = [MODEL_OPTIONS["temperature"]]

    def prepare(self, options: Mapping[str, Any]) -> Settings:
        choose_language(options.get("language"), self.languages)
        config, warmth = self._piper_config, options.get("temperature", 1.0)
        scales = config.noise_scale * warmth, config.length_scale, config.noise_w_scale * warmth
        return Settings(self._config.speakers[options["voice"]], scales)

    def begin(self, text: str, settings: Settings, random: np.random.Generator, clock: StageClock) -> Generation:
        try:
            with clock("tokenizing"):
                sentences = [self._voice.phonemes_to_ids(each) for each in self._voice.phonemize(text) if each]
        except Error:
            raise
        except Exception as error:  # from whichever phonemiser the config names
            raise ModelError(
                f"Piper cannot make phonemes: {one_line(error)}. Check {self._config.fields.path}."
            ) from error
        generation = Generation(frame_budget=1, frame_limit=1)
        generation.frames.append(np.array([int(random.integers(2**63)), *sentences], object))
        generation.ended = True
        return generation

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        """`begin` left nothing to do."""

    def decoder(self, settings: Settings) -> Decoder:
        return _Decoder(self._session, settings)
