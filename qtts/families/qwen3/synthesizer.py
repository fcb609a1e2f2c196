"""Qwen3-TTS behind the family interface."""

import dataclasses
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qtts.errors import OptionError, TextError, VoiceError
from qtts.families.base import Decoder, Generation, StageClock
from qtts.families.compiled import CompiledSynthesizer, start_team
from qtts.families.qwen3 import OPTIONS
from qtts.families.qwen3.config import Config, Sampling, Speaker, VocoderConfig
from qtts.families.qwen3.files import open_codec, require_matching_codec
from qtts.families.qwen3.prompt import Conditioning, PromptBuilder
from qtts.families.qwen3.talker import QwenGeneration, Talker
from qtts.families.qwen3.tokenizer import load_tokenizer
from qtts.families.qwen3.vocoder import Vocoder
from qtts.families.qwen3.weights import read_weights
from qtts.files.gguf_file import GGUFFile
from qtts.files.weights import load_weights
from qtts.kernels.kv_cache import KV_FORMATS
from qtts.languages import AUTO, choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions

# Speech takes about 4 frames a token; 6 is known to cut slow speakers, and digits and CJK take more.
_FRAMES_PER_TOKEN, _SPARE_FRAMES = 12, 75


@dataclass(frozen=True)
class Settings:
    conditioning: Conditioning
    sampling: tuple[Sampling, Sampling]


class Qwen3(CompiledSynthesizer):
    chunk_frames = 8

    def __init__(self, path: Path, options: LoadOptions) -> None:
        file = GGUFFile(path)
        self.config = config = Config.read(file.fields)
        codec = open_codec(path, options.codec)
        require_matching_codec(config, VocoderConfig.read(codec.fields), codec.path)
        with ThreadPoolExecutor(1) as pool:
            loading_vocoder = pool.submit(Vocoder, codec, options)
            self.tokenizer = load_tokenizer(file)
            self.weights = load_weights(file, lambda each: read_weights(each, config, KV_FORMATS[options.kv_cache]))
            self.team = start_team(options.threads)
            self.prompts = PromptBuilder(file, config, self.weights, self.tokenizer, self.team)
            self.talker = Talker(path, config, self.weights, self.team, self.max_batch)
            self.vocoder = loading_vocoder.result()
        self.info = self.describe("qwen3", config.mode, file, self.vocoder.session, options)
        self.sample_rate, self.frame_samples = self.vocoder.sample_rate, self.vocoder.frame_samples
        self.voices, self.languages = sorted(config.speakers), config.selectable_languages
        self.options = [*MODEL_OPTIONS.values(), *OPTIONS]
        self.codebooks, self.bytes_per_frame = config.groups, self.talker.bytes_per_frame

    def prepare(self, options: Mapping[str, Any]) -> Settings:
        config, speaker = self.config, self._preset(options.get("voice"))
        language = choose_language(options.get("language"), self.languages)
        if speaker and speaker.dialect and language in (AUTO, "chinese"):
            language = speaker.dialect
        conditioning = Conditioning(
            config.languages.get(language),
            self.prompts.instruction_ids(self._instruction(options.get("instruct", "").strip())),
            self.prompts.codec_rows(speaker.token)[0] if speaker else None,
        )
        shared = {name: options[name] for name in ("temperature", "top_k", "top_p") if name in options}
        own = {
            name.removeprefix("predictor_"): value for name, value in options.items() if name.startswith("predictor_")
        }
        penalty = options.get("repetition_penalty", config.talker_sampling.repetition_penalty)
        talker = dataclasses.replace(config.talker_sampling, **shared, repetition_penalty=penalty)
        return Settings(conditioning, (talker, dataclasses.replace(config.predictor_sampling, **shared | own)))

    def _preset(self, voice: Any) -> Speaker | None:
        speakers = self.config.speakers
        if voice is None:
            return speakers.get("ryan") or next(iter(speakers.values()), None)
        if isinstance(voice, str) and voice.lower() in speakers:
            return speakers[voice.lower()]
        if speakers:
            raise VoiceError(f"There is no voice {voice!r}. Use one of: {', '.join(self.voices)}.")
        raise VoiceError(f"This model has no presets, so no voice {voice!r}. For presets use qwen3-0.6b or qwen3-1.7b.")

    def _instruction(self, instruction: str) -> str:
        if instruction and not self.config.takes_instructions:
            raise OptionError(
                "This model does not follow instruct. Use qwen3-1.7b to direct a preset voice, "
                "or qwen3-1.7b-design to describe a new one."
            )
        return instruction

    def begin(self, text: str, settings: Settings, random: np.random.Generator, clock: StageClock) -> Generation:
        with clock("tokenizing"):
            ids = self.tokenizer.encode(text.lstrip("\r\n"))
        if len(ids) + len(settings.conditioning.instruction) > self.config.context:
            raise TextError(
                f"The prompt is over the model's limit of {self.config.context} tokens. "
                "Shorten it, or leave out raw so that the text is split."
            )
        with clock("prefill"):
            prompt = self.prompts.build(ids, settings.conditioning)
        budget = _SPARE_FRAMES + _FRAMES_PER_TOKEN * len(ids)
        return QwenGeneration(self.config, prompt, self.talker.runner.new_cache(), settings.sampling, random, budget)

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        self.talker.step(generations, clock)

    def decoder(self, settings: Settings) -> Decoder:
        return self.vocoder.decoder()
