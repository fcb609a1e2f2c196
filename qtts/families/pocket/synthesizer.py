"""Pocket TTS behind the family interface: loading, options and voices. A prepared voice is the backbone's KV cache."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.audio.reading import Recording
from qtts.errors import OptionError, TextError, VoiceError
from qtts.families.base import Cloning, Decoder, Description, Generation, StageClock, VoiceModel, Watch
from qtts.families.compiled import CompiledSynthesizer, model_info
from qtts.families.pocket.chunks import Chunker
from qtts.families.pocket.codec import PassageDecoder, open_decoder, voice_prompt
from qtts.families.pocket.config import OPTIONS, TIME_INPUTS
from qtts.families.pocket.files import PRESET, ModelFile
from qtts.families.pocket.model import Passage, PocketGeneration, PocketModel, PromptBuilder, Settings, read_weights
from qtts.families.pocket.variants import DEFAULTS, HOW_TO_CLONE
from qtts.families.pocket.words import AttentionAligner
from qtts.files.voice_file import Contents
from qtts.kernels.kv_cache import KV_FORMATS, KVCache
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner, Transformer
from qtts.languages import choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.text.plan import Script

_MOST_POSITIONS = 4096  # of a voice, or of one passage of text
_TOKENS_PER_SECOND, _SPARE_SECONDS = 3, 2
_NO_ENCODER = f"These are Pocket TTS's open weights, which cannot clone. To clone, {HOW_TO_CLONE}."


class PocketCloning(Cloning[KVCache]):
    """Even the open weights take a voice that was encoded elsewhere."""

    def __init__(self, file: ModelFile, backbone: Transformer, team: Team) -> None:
        self._file, self._backbone, self._team = file, backbone, team

    def encode(self, recording: Recording, transcript: str | None) -> dict[str, NDArray[Any]]:
        return {"state": self._state_after(voice_prompt(self._file, recording.samples, recording.sample_rate))}

    def check(self, voice: Contents) -> None:
        if voice.tensors.keys().isdisjoint(["prompt", "state"]):
            raise VoiceError(
                "Pocket TTS cannot use a speaker embedding. Give it a recording, or one of its own voices."
            )

    def prepare(self, voice: Contents) -> KVCache:
        self.check(voice)
        if "prompt" in voice.tensors:
            return _cache_of(self._backbone, self._state_after(voice.tensors["prompt"]))
        return _cache_of(self._backbone, voice.tensors["state"])

    def _state_after(self, prompt: Floats) -> Floats:
        """Run a prompt through the backbone in float32, so that a saved voice does not depend on the KV type."""
        backbone = self._backbone
        if prompt.ndim != 2 or prompt.shape[1] != backbone.width or not 0 < len(prompt) <= _MOST_POSITIONS:
            raise VoiceError(f"This voice's prompt has shape {prompt.shape}, so it is another model's. Clone it again.")
        if self._file.config.has_voice_start:
            prompt = np.concatenate([self._file.gguf.floats("lm.voice_start", 1, backbone.width), prompt])
        exact = dataclasses.replace(backbone.attention, kv_format=KV_FORMATS["f32"])
        runner = Runner(dataclasses.replace(backbone, attention=exact), self._team)
        cache = runner.new_cache()
        runner.run(prompt.astype(np.float32), [cache] * len(prompt))
        return cache.floats()


def _cache_of(backbone: Transformer, state: NDArray[Any]) -> KVCache:
    shape, length = backbone.attention, state.shape[2] if state.ndim == 5 else 0
    if state.shape != (shape.layers, 2, length, shape.kv_heads, shape.head_dim) or not 0 < length <= _MOST_POSITIONS:
        raise VoiceError(
            f"This voice has shape {state.shape}, and the model has {shape.layers} layers of {shape.kv_heads} KV "
            "heads, so it was made for another. Clone the recording with this one."
        )
    return KVCache.of(shape, state)


class Pocket(CompiledSynthesizer[KVCache, Settings]):
    model: PocketModel

    def __init__(self, path: Path, options: LoadOptions, watch: Watch | None = None) -> None:
        options.refuse("Pocket TTS", "codec", "vocoder_context")
        self._file = file = ModelFile(path)
        self.config = config = file.config
        self._tokenizer, self._heads = file.tokenizer(), file.text_heads()
        self.chunker = Chunker(self._tokenizer, config.habits)
        self.weights, self._session = self._load(
            file.gguf,
            options,
            lambda weights: read_weights(weights, config),
            lambda: open_decoder(file, options),
            watch,
        )
        self.prompts = PromptBuilder(file.gguf, config)
        self.model = PocketModel(file.gguf, config, self.weights, self.team, Description.max_batch, self._heads)
        self.cloning = PocketCloning(file, self.weights.backbone, self.team)
        preferred = [*map(DEFAULTS.get, [*file.languages, "english"]), *file.licences]
        self.description = Description(
            info=model_info("pocket", "cloning" if file.clones else "presets", file.gguf, self._session, options),
            sample_rate=config.sample_rate,
            frame_samples=config.frame_samples,
            languages=file.languages,
            options=[MODEL_OPTIONS["temperature"], MODEL_OPTIONS["max_frames"], *OPTIONS],
            presets=list(file.licences),
            default_preset=next((name for name in preferred if name in file.licences), None),
            preset_licences=file.licences,
            voice_model=VoiceModel.of(f"Pocket TTS {file.name}", file.gguf.floats("lm.output_norm.weight")),
            takes_voices=True,
            why_no_encoder=None if file.clones else _NO_ENCODER,
            chunk_frames=8,  # Mimi takes a tenth less for each frame than with 4
            bytes_per_frame=sum(program.weight_bytes for program in self.model.programs),
        )

    def preset(self, name: str) -> KVCache:
        state, backbone = self._file.gguf.floats(PRESET + name), self.config.backbone
        if state.ndim == 4 and state.shape[3] == backbone.kv_heads * backbone.head_dim:
            state = state.reshape(*state.shape[:3], backbone.kv_heads, backbone.head_dim)
        return _cache_of(self.weights.backbone, state)

    def settings(self, options: Mapping[str, Any]) -> Settings:
        config = self.config
        if self.description.languages:  # a community model does not say what it speaks
            choose_language(options.get("language"), self.description.languages)
        steps = options.get("flow_steps", 16 if config.flow == "flow_matching" else 1)
        if steps > 1 and not TIME_INPUTS[config.flow]:
            raise OptionError(f"This model's {config.flow} head takes one step. Leave flow_steps out, or use pocket.")
        self.model.flow_head.time_embeddings(steps)  # so that damaged weights fail this call, and not a whole batch
        return Settings(
            noise_deviation=math.sqrt(options.get("temperature", config.temperature)),
            noise_clamp=options.get("noise_clamp"),
            eos_threshold=options.get("eos_threshold", config.eos_threshold),
            frames_after_eos=options.get("frames_after_eos", config.frames_after_eos),
            flow_steps=steps,
            capped="max_frames" not in options,
        )

    def _passage(self, ids: list[int], is_short: bool, settings: Settings) -> Passage:
        if len(ids) > _MOST_POSITIONS:
            raise TextError(f"A stretch of the text has over {_MOST_POSITIONS} tokens and no stop. Leave out raw.")
        after_eos = settings.frames_after_eos
        if after_eos is None:
            after_eos = 5 if is_short else 3
        frame_rate = self.config.sample_rate / self.config.frame_samples
        most_frames = math.ceil((len(ids) / _TOKENS_PER_SECOND + _SPARE_SECONDS) * frame_rate)
        return Passage(self.prompts.build(ids), after_eos, most_frames if settings.capped else math.inf)

    def begin(
        self,
        text: str | Script,
        voice: KVCache | None,
        settings: Settings,
        random: np.random.Generator,
        clock: StageClock,
    ) -> Generation:
        with clock("tokenizing"):
            texts = self.chunker.chunks(str(text))
        if not texts:
            raise TextError("There is nothing to speak: this model drops every character of the text. Give some words.")
        with clock("prefill"):
            passages = [self._passage(ids, is_short, settings) for ids, is_short in texts]
            generation = PocketGeneration(passages, settings, voice or self.model.backbone.new_cache(), random)
        if self._heads:
            with clock("tokenizing"):
                tokens, size = [ids for ids, _ in texts], self.config.frame_samples
                generation.aligner = AttentionAligner.of(str(text), tokens, self._tokenizer, self._heads, size)
        return generation

    def decoder(self, voice: KVCache | None) -> Decoder:
        return PassageDecoder(self._session, self.config.sample_rate)
