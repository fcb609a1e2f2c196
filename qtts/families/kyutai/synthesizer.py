"""Kyutai's delayed-streams TTS behind the family interface."""

import functools
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import OptionError, VoiceError
from qtts.families.base import Decoder, Generation, StageClock, VoiceModel
from qtts.families.compiled import CompiledSynthesizer, start_team
from qtts.families.kyutai import OPTIONS, voices
from qtts.families.kyutai.codec import Codec
from qtts.families.kyutai.conditioning import Conditioner
from qtts.families.kyutai.files import PRESET, ModelFile
from qtts.families.kyutai.speaker import Speaker
from qtts.families.kyutai.streams import KyutaiGeneration, PreparedVoice, Settings
from qtts.families.kyutai.weights import read_weights
from qtts.families.kyutai.words import WordMachine, script_of
from qtts.files.weights import load_weights
from qtts.kernels.kv_cache import KV_FORMATS
from qtts.languages import choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.text.plan import Script
from qtts.text.tokenizer import stored_tokenizer

if TYPE_CHECKING:
    from qtts.audio.reading import Recording
    from qtts.files.voice_file import Contents

_GUIDANCE, _AUDIO_TOP_K, _TEXT_TOP_K = 2.0, 250, 25
_UNSURE_FRAMES = 2  # at the end of a recording, where the encoder saw padding


class Kyutai(CompiledSynthesizer):
    always_ends = True
    longest_reference = voices.PREFIX_SECONDS
    max_batch = 8  # a stream's keys and values take up to 130 MB

    def __init__(self, path: Path, options: LoadOptions) -> None:
        options.refuse("a Kyutai model", "codec", "vocoder_context")
        self._file = file = ModelFile(path)
        self.config = config = file.config
        with ThreadPoolExecutor(1) as pool:
            loading_codec = pool.submit(Codec, file, options)
            self.tokenizer = stored_tokenizer(file.keys)
            self.weights = load_weights(
                file.gguf, lambda each: read_weights(each, config, KV_FORMATS[options.kv_cache])
            )
            self.team = start_team(options.threads)
            self.speaker = Speaker(path, config, self.weights, self.team, self.max_batch)
            self._codec = loading_codec.result()
        self._conditioner = Conditioner(file, self.weights, self.team, self._codec)
        mode = "embeddings" if config.voice_width else "cloning"
        self.info = self.describe("kyutai", mode, file.gguf, self._codec.session, options)
        self.sample_rate, self.frame_samples, self.codebooks = (
            config.sample_rate,
            config.frame_samples,
            len(config.delays),
        )
        self.voices, self.voice_licences, self.languages = list(file.licences), file.licences, file.languages
        self.options = [*(MODEL_OPTIONS[name] for name in ("temperature", "top_k", "top_p", "max_frames")), *OPTIONS]
        self.bytes_per_frame, self.most_speakers = self.speaker.bytes_per_frame, 2 if config.voice_width else 1
        self.voice_model = VoiceModel(config.signature, f"Kyutai TTS {config.signature}")

    def find_voice(self, name: str) -> Path | None:
        beside = Path(voices.file_for(name, self.config))
        return beside if os.path.isfile(beside) else voices.fetch(name, self.config)  # noqa: PTH113

    def prepare_preset(self, name: str) -> PreparedVoice:
        values = self._file.gguf.floats(PRESET + name)
        if self.config.voice_width:
            return self._conditioner.from_embeddings([values])
        return self._conditioner.from_prefix(self._codec.encode(values.ravel())[:-_UNSURE_FRAMES])

    def require_voices(self) -> None:
        """One model takes embeddings, and the other recordings."""

    def require_cloning(self) -> None:
        if self.config.voice_width:
            raise VoiceError(
                "This model cannot clone a recording, because its voice encoder is not published. Give an embedding "
                f"from https://huggingface.co/{voices.REPOSITORY}, or clone with kyutai-0.75b or pocket."
            )

    def encode_voice(self, recording: "Recording", transcript: str | None) -> dict[str, NDArray[Any]]:
        return {"codes": self._codec.encode(recording.at(self.sample_rate))[:-_UNSURE_FRAMES]}

    def prepare_voice(self, voice: "Contents") -> PreparedVoice:
        if self.config.voice_width and "speaker_wavs" in voice.tensors:
            return self._conditioner.from_embeddings([voice.tensors["speaker_wavs"]])
        if not self.config.voice_width and "codes" in voice.tensors:
            return self._conditioner.from_prefix(voice.tensors["codes"])
        wanted = f"an embedding file from {voices.REPOSITORY}" if self.config.voice_width else "a recording"
        raise VoiceError(f"This voice was not made for this model. Give it {wanted}.")

    def prepare_dialogue(self, speakers: Sequence[Any]) -> PreparedVoice:
        return self._conditioner.from_embeddings([each.embeddings[0] for each in speakers])

    @functools.cached_property
    def _anyone(self) -> PreparedVoice:
        conditioner = self._conditioner
        return conditioner.from_embeddings([]) if self.config.voice_width else PreparedVoice(conditioner.no_prefix)

    def prepare(self, options: Mapping[str, Any]) -> Settings:
        config, guidance = self.config, options.get("cfg_alpha", _GUIDANCE)
        choose_language(options.get("language"), self.languages)
        books = options.get("codebooks", self.codebooks)
        if books > self.codebooks:
            raise OptionError(f"This model has {self.codebooks} codebooks, not {books}. Ask for no more than those.")
        if books < self.codebooks and not config.voice_width:
            raise OptionError("This model was trained with all its codebooks only. For fewer, use kyutai-1.6b.")
        temperature, top_p = options.get("temperature", config.temperature), options.get("top_p", 1.0)
        return Settings(
            options["voice"] or self._anyone,
            options["voice"] is None,
            self._conditioner.condition(guidance),
            books,
            None if "cfg" in config.conditions or guidance == 1 else guidance,
            (temperature, options.get("top_k", _TEXT_TOP_K), top_p, 1),
            (temperature, options.get("top_k", _AUDIO_TOP_K), top_p, 1),
            options.get("padding_bonus", 0.0),
        )

    def invents_speaker(self, settings: Settings) -> bool:
        return settings.is_anyone

    def begin(self, text: str, settings: Settings, random: np.random.Generator, clock: StageClock) -> Generation:
        return self.begin_script(script_of(text, dialogue=len(settings.voice.embeddings) > 1), settings, random, clock)

    def begin_script(
        self, script: Script, settings: Settings, random: np.random.Generator, clock: StageClock
    ) -> Generation:
        config, rows = self.config, 1 if settings.guidance is None else 2
        machine = WordMachine(
            script, self.tokenizer.encode, config.lookahead, config.frame_rate, bool(config.voice_width)
        )
        with clock("prefill"):
            caches = [cache.copy() for cache in settings.voice.caches[:rows]]
        caches = caches or [self.speaker.runner.new_cache() for _ in range(rows)]
        return KyutaiGeneration(config, settings, machine, caches, random)

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        self.speaker.step(generations, clock)

    def decoder(self, settings: Settings) -> Decoder:
        return self._codec.decoder(settings.voice.primed)
