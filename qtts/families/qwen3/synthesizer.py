"""Qwen3-TTS behind the family interface."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from qtts.errors import OptionError, TextError, VoiceError
from qtts.families.base import Decoder, Generation, StageClock, VoiceModel
from qtts.families.compiled import CompiledSynthesizer, start_team
from qtts.families.qwen3 import OPTIONS, encoders
from qtts.families.qwen3.config import Sampling
from qtts.families.qwen3.files import open_model
from qtts.families.qwen3.prompt import Conditioning, PromptBuilder, Reference
from qtts.families.qwen3.talker import QwenGeneration, Talker
from qtts.families.qwen3.tokenizer import load_tokenizer
from qtts.families.qwen3.weights import read_weights
from qtts.files.weights import load_weights
from qtts.kernels.kv_cache import KV_FORMATS, KVCache
from qtts.kernels.memory import Floats
from qtts.languages import AUTO, choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions

if TYPE_CHECKING:
    from qtts.audio.reading import Recording
    from qtts.files.voice_file import Contents

# Speech takes about 4 frames a token; 6 is known to cut slow speakers, and digits and CJK take more.
_FRAMES_PER_TOKEN, _SPARE_FRAMES = 12, 75
_USUAL_POSITIONS = 256  # room that is not used takes no memory, while doubling takes twice as much for a moment
_MOST_REFERENCE_FRAMES = 1500


@dataclass(frozen=True)
class PreparedVoice:
    speaker: Floats | None = None
    dialect: str = ""
    reference: Reference | None = None
    primed: Any = None  # the vocoder, after the reference


@dataclass(frozen=True)
class Settings:
    conditioning: Conditioning
    sampling: tuple[Sampling, Sampling]
    primed: Any


class Qwen3(CompiledSynthesizer):
    first_chunk = 2

    def __init__(self, path: Path, options: LoadOptions) -> None:
        self._files = files = open_model(path, options)
        file, self.config = files.talker, files.config
        config = self.config
        with ThreadPoolExecutor(1) as pool:
            loading_vocoder = pool.submit(files.open_vocoder)
            self.tokenizer = load_tokenizer(file)
            self.weights = load_weights(file, lambda each: read_weights(each, config, KV_FORMATS[options.kv_cache]))
            self.team = start_team(options.threads)
            self.prompts = PromptBuilder(file, config, self.weights, self.tokenizer, self.team)
            self.talker = Talker(path, config, self.weights, self.team, self.max_batch)
            self.vocoder = vocoder = loading_vocoder.result()
        self.info = self.describe("qwen3", config.mode, file, vocoder.session, options)
        self.sample_rate, self.frame_samples = vocoder.sample_rate, vocoder.frame_samples
        self.chunk_frames, self.codebooks = vocoder.chunk_frames, config.groups
        self.voices, self.languages = sorted(config.speakers), config.selectable_languages
        self.options = [*MODEL_OPTIONS.values(), *OPTIONS]
        self.bytes_per_frame = self.talker.bytes_per_frame
        size = re.sub(r"^(\d+)b(\d+)$", r"\1.\2b", config.size)
        self.voice_model = VoiceModel.of(f"Qwen3-TTS {size} {config.mode}", file.floats("talker.output_norm.weight"))

    def takes(self, option: str) -> bool:
        """It lists these two in any mode, so that their refusal can name the model that takes them."""
        by_mode = {"instruct": self.config.takes_instructions, "transcript": self.config.mode == "base"}
        return by_mode.get(option, super().takes(option))

    @property
    def default_voice(self) -> str | None:
        return "ryan" if "ryan" in self.config.speakers else next(iter(self.config.speakers), None)

    def prepare_preset(self, name: str) -> PreparedVoice:
        speaker = self.config.speakers[name]
        return PreparedVoice(self.prompts.codec_rows(speaker.token)[0], speaker.dialect)

    def require_voices(self) -> None:
        if self.config.mode != "base":
            super().require_voices()

    def require_cloning(self) -> None:
        self.require_voices()
        if "spk_enc.fc.weight" not in self._files.talker.tensors:
            raise VoiceError(
                "These model files have no speaker encoder, so they cannot clone from audio. "
                "Give a prompt (.pb) or a saved voice, or use qwen3-0.6b-base."
            )

    def encode_voice(self, recording: "Recording", transcript: str | None) -> dict[str, NDArray[Any]]:
        samples, codec = recording.at(encoders.SAMPLE_RATE), self._files.codec
        tensors: dict[str, NDArray[Any]] = {"embedding": encoders.speaker_embedding(self._files.talker, samples)}
        if transcript:
            if codec is None:
                raise VoiceError("These model files have no codec encoder. Leave the transcript out.")
            tensors["codes"] = encoders.reference_codes(codec, samples, self.config.groups)
        return tensors

    def prepare_voice(self, voice: "Contents") -> PreparedVoice:
        config, embedding, codes = self.config, voice.tensors.get("embedding"), voice.tensors.get("codes")
        if embedding is None or embedding.shape != (config.talker.width,):
            raise VoiceError(
                f"This model takes a speaker embedding of {config.talker.width} values, and the voice has "
                f"{'none' if embedding is None else embedding.size}. Make the voice with a model of this size."
            )
        if not np.abs(embedding).max() < 1e4:
            raise VoiceError("The speaker embedding has values far beyond any real one. Make the voice again.")
        if codes is None:
            return PreparedVoice(embedding.astype(np.float32))
        shaped = codes.ndim == 2 and codes.shape[1] == config.groups and 0 < len(codes) <= _MOST_REFERENCE_FRAMES
        if not shaped or codes.dtype.kind == "f" or not 0 <= codes.min() <= codes.max() < config.predictor.vocabulary:
            raise VoiceError(
                f"A reference must be 1 to {_MOST_REFERENCE_FRAMES} frames of {config.groups} codes below "
                f"{config.predictor.vocabulary}, and this voice's is not. Make the voice again."
            )
        if not voice.transcript:
            raise VoiceError("This voice has reference codes but not their words. Give them as the transcript.")
        codes = codes.astype(np.int32)
        reference = self.prompts.reference(voice.transcript, codes)
        return PreparedVoice(embedding.astype(np.float32), "", reference, self.vocoder.prime(codes))

    def prepare(self, options: Mapping[str, Any]) -> Settings:
        config, voice = self.config, options["voice"] or PreparedVoice()
        language = choose_language(options.get("language"), self.languages)
        if voice.dialect and language in (AUTO, "chinese"):
            language = voice.dialect
        instruction = self.prompts.instruction_ids(self._instruction(options.get("instruct", "").strip()))
        conditioning = Conditioning(config.languages.get(language), instruction, voice.speaker, voice.reference)
        shared = {name: options[name] for name in ("temperature", "top_k", "top_p") if name in options}
        own = {
            name.removeprefix("predictor_"): value for name, value in options.items() if name.startswith("predictor_")
        }
        penalty = options.get("repetition_penalty", config.talker_sampling.repetition_penalty)
        talker = dataclasses.replace(config.talker_sampling, **shared, repetition_penalty=penalty)
        predictor = dataclasses.replace(config.predictor_sampling, **shared | own)
        return Settings(conditioning, (talker, predictor), voice.primed)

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
        return QwenGeneration(
            self.config,
            prompt,
            KVCache(self.weights.talker.attention, _USUAL_POSITIONS),
            settings.sampling,
            random,
            budget,
        )

    def step(self, generations: Sequence[Any], clock: StageClock) -> None:
        self.talker.step(generations, clock)

    def invents_speaker(self, settings: Settings) -> bool:
        return settings.conditioning.speaker is None

    def decoder(self, settings: Settings) -> Decoder:
        return self.vocoder.decoder(settings.primed)
