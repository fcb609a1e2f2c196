"""Pocket TTS behind the family interface."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import OptionError, TextError, VoiceError
from qtts.families.base import Decoder, Generation, StageClock, VoiceModel
from qtts.families.compiled import CompiledSynthesizer, start_team
from qtts.families.pocket import OPTIONS
from qtts.families.pocket.chunks import Chunker
from qtts.families.pocket.codec import ChunkDecoder, open_decoder, voice_prompt
from qtts.families.pocket.config import TIME_INPUTS
from qtts.families.pocket.files import PRESET, ModelFile
from qtts.families.pocket.flow import time_embeddings
from qtts.families.pocket.presets import DEFAULTS, HOW_TO_CLONE
from qtts.families.pocket.speaker import Chunk, PocketGeneration, Settings, Speaker
from qtts.families.pocket.weights import read_weights
from qtts.files.weights import load_weights
from qtts.kernels.kv_cache import KV_FORMATS, KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.transformer import Runner
from qtts.languages import choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions

if TYPE_CHECKING:
    from qtts.audio.reading import Recording
    from qtts.files.voice_file import Contents

_MOST_POSITIONS = 4096  # of a voice, or of one chunk of text
_TOKENS_PER_SECOND, _SPARE_SECONDS = 3, 2


class Pocket(CompiledSynthesizer):
    def __init__(self, path: Path, options: LoadOptions) -> None:
        options.refuse("Pocket TTS", "codec", "vocoder_context")
        self._file = file = ModelFile(path)
        self.config = config = file.config
        gguf, width = file.gguf, config.backbone.width
        with ThreadPoolExecutor(1) as pool:
            loading_decoder = pool.submit(open_decoder, file, options)
            self.chunker = Chunker(file.tokenizer(), config.habits)
            self.weights = load_weights(gguf, lambda each: read_weights(each, config, KV_FORMATS[options.kv_cache]))
            self.team = start_team(options.threads)
            self.speaker = Speaker(gguf, config, self.weights, self.team, self.max_batch)
            self._session = loading_decoder.result()
        self._text_table = gguf.info("lm.text_embd.weight", (config.tokens + 1, config.text_rank or width))
        self._text_projection = (
            gguf.floats("lm.text_proj.weight", width, config.text_rank) if config.text_rank else None
        )
        start = gguf.floats("lm.latent_start", config.latent_width)
        self._start = np.einsum("oi,i->o", gguf.floats("lm.latent_proj.weight", width, len(start)), start)[None]
        self._times = functools.lru_cache(8)(functools.partial(time_embeddings, gguf, config))
        self.info = self.describe("pocket", "cloning" if file.clones else "presets", gguf, self._session, options)
        self.sample_rate, self.frame_samples = config.sample_rate, config.frame_samples
        self.voices, self.voice_licences, self.languages = list(file.licences), file.licences, file.languages
        self.options = [MODEL_OPTIONS["temperature"], MODEL_OPTIONS["max_frames"], *OPTIONS]
        self.bytes_per_frame = self.speaker.bytes_per_frame
        self.voice_model = VoiceModel.of(f"Pocket TTS {file.name}", gguf.floats("lm.output_norm.weight"))

    @property
    def default_voice(self) -> str | None:
        preferred = [*(DEFAULTS.get(language) for language in self.languages), DEFAULTS["english"], *self.voices]
        return next((name for name in preferred if name in self.voices), None)

    def prepare_preset(self, name: str) -> KVCache:
        state, stack = self._file.gguf.floats(PRESET + name), self.config.backbone
        if state.ndim == 4 and state.shape[3] == stack.kv_heads * stack.head_dim:
            state = state.reshape(*state.shape[:3], stack.kv_heads, stack.head_dim)
        return self._cache_of(state)

    def require_voices(self) -> None:
        """Even the open weights take a voice that was encoded elsewhere."""

    def require_cloning(self) -> None:
        if not self._file.clones:
            raise VoiceError(f"These are Pocket TTS's open weights, which cannot clone. To clone, {HOW_TO_CLONE}.")

    def encode_voice(self, recording: "Recording", transcript: str | None) -> dict[str, NDArray[Any]]:
        return {"state": self._state_after(voice_prompt(self._file, recording.samples, recording.sample_rate))}

    def _state_after(self, prompt: Floats) -> Floats:
        """In float32, whatever this model's KV type, so that a saved voice does not depend on it."""
        backbone, width = self.weights.backbone, self.config.backbone.width
        if prompt.ndim != 2 or prompt.shape[1] != width or not 0 < len(prompt) <= _MOST_POSITIONS:
            raise VoiceError(f"This voice's prompt has shape {prompt.shape}, so it is another model's. Clone it again.")
        if self.config.has_voice_start:
            prompt = np.concatenate([self._file.gguf.floats("lm.voice_start", 1, width), prompt])
        exact = dataclasses.replace(backbone.attention, kv_format=KV_FORMATS["f32"])
        runner = Runner(dataclasses.replace(backbone, attention=exact), self.team)
        cache = runner.new_cache()
        runner.run(prompt.astype(np.float32), [cache] * len(prompt))
        return cache.floats()

    def prepare_voice(self, voice: "Contents") -> KVCache:
        if "prompt" in voice.tensors:
            return self._cache_of(self._state_after(voice.tensors["prompt"]))
        if "state" not in voice.tensors:
            raise VoiceError(
                "Pocket TTS cannot use a speaker embedding. Give it a recording, or one of its own voices."
            )
        return self._cache_of(voice.tensors["state"])

    def _cache_of(self, state: NDArray[Any]) -> KVCache:
        shape = self.weights.backbone.attention
        length = state.shape[2] if state.ndim == 5 else 0
        if (
            state.shape != (shape.layers, 2, length, shape.kv_heads, shape.head_dim)
            or not 0 < length <= _MOST_POSITIONS
        ):
            raise VoiceError(
                f"This voice has shape {state.shape}, and the model has {shape.layers} layers of {shape.kv_heads} KV "
                "heads, so it was made for another. Clone the recording with this one."
            )
        return KVCache.of(shape, state)

    def prepare(self, options: Mapping[str, Any]) -> Settings:
        config = self.config
        if self.languages:  # a community model does not say what it speaks
            choose_language(options.get("language"), self.languages)
        steps = options.get("flow_steps", 16 if config.flow == "flow_matching" else 1)
        if steps > 1 and not TIME_INPUTS[config.flow]:
            raise OptionError(f"This model's {config.flow} head takes one step. Leave flow_steps out, or use pocket.")
        return Settings(
            options["voice"],
            math.sqrt(options.get("temperature", config.temperature)),
            options.get("noise_clamp"),
            options.get("eos_threshold", config.eos_threshold),
            options.get("frames_after_eos", config.frames_after_eos),
            self._times(steps),
            capped="max_frames" not in options,
        )

    def invents_speaker(self, settings: Settings) -> bool:
        return settings.voice is None

    def _chunk(self, ids: list[int], is_short: bool, settings: Settings) -> Chunk:
        if len(ids) > _MOST_POSITIONS:
            raise TextError(f"A stretch of the text has over {_MOST_POSITIONS} tokens and no stop. Leave out raw.")
        rows = (
            self._file.gguf.rows(self._text_table, ids) if ids else np.zeros((0, self._text_table.shape[1]), np.float32)
        )
        if self._text_projection is not None:
            rows = np.einsum("ti,oi->to", rows, self._text_projection)
        after = (5 if is_short else 3) if settings.frames_after_eos is None else settings.frames_after_eos
        cap = math.ceil(
            (len(ids) / _TOKENS_PER_SECOND + _SPARE_SECONDS) * (self.sample_rate / self.config.frame_samples)
        )
        return Chunk(np.concatenate([rows, self._start]), after, cap)

    def begin(self, text: str, settings: Settings, random: np.random.Generator, clock: StageClock) -> Generation:
        with clock("tokenizing"):
            texts = self.chunker.chunks(text)
        if not texts:
            raise TextError("There is nothing to speak: this model drops every character of the text. Give some words.")
        with clock("prefill"):
            chunks = [self._chunk(ids, is_short, settings) for ids, is_short in texts]
            return PocketGeneration(chunks, settings, settings.voice or self.speaker.runner.new_cache(), random)

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        self.speaker.step(generations, clock)

    def decoder(self, settings: Settings) -> Decoder:
        return ChunkDecoder(self._session, self.sample_rate)
