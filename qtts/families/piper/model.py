"""Piper behind the family interface.

A voice is VITS, one ONNX graph from phoneme ids to samples, and has no backbone to step. So a segment is one frame: all
that the graph needs to speak it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.families.base import Decoder, Description, Generation, StageClock, Synthesizer
from qtts.families.piper.config import VoiceConfig, licence
from qtts.families.piper.graph import DURATIONS, NOISE, NOISE_VALUES, open_voice
from qtts.families.piper.phonemisers import Phonemiser, Sentence
from qtts.families.piper.words import PhonemeAligner
from qtts.graphs.session import Run, Session
from qtts.languages import AUTO, choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.speech import ModelInfo, Samples
from qtts.text.plan import Script

Scales = tuple[float, float, float]  # of the noise, the durations, and the noise on the durations


@dataclass(frozen=True)
class Speaker:
    number: int | None  # None in a voice that has only one


@dataclass(frozen=True)
class _Frame:
    sentences: list[Sentence]
    scales: Scales
    seed: int
    aligner: PhonemeAligner


class _Decoder(Decoder):
    def __init__(self, session: Session, speaker: Speaker | None) -> None:
        self._run, self._speaker = Run(session), speaker

    def decode(self, frames: NDArray[Any]) -> Samples:
        frame: _Frame = frames[0, 0]
        random, common = np.random.default_rng(frame.seed), {"scales": np.array(frame.scales, np.float32)}
        if self._speaker and self._speaker.number is not None:
            common["sid"] = np.array([self._speaker.number], np.int64)
        parts, durations = [np.zeros(0, np.float32)], []
        for ids in (sentence.ids for sentence in frame.sentences):
            noise = {NOISE: random.standard_normal(NOISE_VALUES, np.float32)}
            phonemes = {"input": np.array([ids], np.int64), "input_lengths": np.array([len(ids)], np.int64)}
            outputs = self._run.outputs(**phonemes, **common, **noise)
            parts.append(next(iter(outputs.values())).ravel())
            steps = outputs.get(DURATIONS, np.zeros(0)).ravel()
            if len(steps) == len(ids) and steps.sum() > 0:
                durations.append(steps * len(parts[-1]) / steps.sum())
        if durations and len(durations) == len(frame.sentences):
            frame.aligner.time(np.concatenate(durations))
        return np.clip(np.concatenate(parts), -1, 1)

    def abort(self) -> None:
        self._run.abort()


class Piper(Synthesizer[Speaker, Scales]):
    def __init__(self, path: Path, options: LoadOptions) -> None:
        options.refuse("a Piper voice", "kv_cache", "chunk_frames", "codec", "voice_cache", "vocoder_context")
        self._config = config = VoiceConfig.read(path)
        self._phonemiser = Phonemiser(config)
        self._session = open_voice(path, options.vocoder_threads, options.providers)
        terms = licence(path)
        self.description = Description(
            info=ModelInfo("piper", "preset", "f32", None, self._session.provider, None, options.threads),
            sample_rate=config.sample_rate,
            frame_samples=None,
            languages=[config.language],
            options=[MODEL_OPTIONS["temperature"]],
            presets=list(config.speakers),
            preset_licences=dict.fromkeys(config.speakers, terms) if terms else {},
            default_preset=config.default_speaker,
        )

    def preset(self, name: str) -> Speaker:
        return Speaker(self._config.speakers[name])

    def settings(self, options: Mapping[str, Any]) -> Scales:
        if not self._config.speaks(options.get("language") or AUTO):
            choose_language(options.get("language"), self.description.languages)
        config, temperature = self._phonemiser.settings, options.get("temperature", 1.0)
        return config.noise_scale * temperature, config.length_scale, config.noise_w_scale * temperature

    def begin(
        self,
        text: str | Script,
        voice: Speaker | None,
        settings: Scales,
        random: np.random.Generator,
        clock: StageClock,
    ) -> Generation:
        with clock("tokenizing"):
            sentences = self._phonemiser.sentences(str(text))
            aligner = PhonemeAligner(str(text), sentences, self._phonemiser)
        generation = Generation(frame_budget=1, frame_limit=1)
        generation.frames.append(np.array([_Frame(sentences, settings, int(random.integers(2**63)), aligner)], object))
        generation.ended, generation.aligner = True, aligner
        return generation

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        """`begin` left nothing to do."""

    def decoder(self, voice: Speaker | None) -> Decoder:
        return _Decoder(self._session, voice)
