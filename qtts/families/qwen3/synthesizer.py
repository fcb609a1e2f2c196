"""Qwen3-TTS behind the family interface: loading, options and voices."""

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.audio.reading import Recording
from qtts.errors import OptionError, TextError, VoiceError
from qtts.families.base import Cloning, Decoder, Description, Generation, StageClock, VoiceModel, Watch
from qtts.families.compiled import CompiledSynthesizer, model_info
from qtts.families.qwen3 import encoders
from qtts.families.qwen3.compat.stateless_vocoder import StatelessVocoder
from qtts.families.qwen3.config import OPTIONS, Sampling
from qtts.families.qwen3.files import ModelFiles
from qtts.families.qwen3.model import (
    Conditioning,
    PromptBuilder,
    QwenGeneration,
    QwenModel,
    Reference,
    read_weights,
)
from qtts.families.qwen3.vocoder import Vocoder
from qtts.files.voice_file import Contents
from qtts.graphs.session import State
from qtts.kernels.memory import Floats
from qtts.languages import AUTO, choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.text.plan import Script
from qtts.text.tokenizer import JsonTokenizer
from qtts.weights.gguf_file import GGUFFile

_MOST_REFERENCE_FRAMES = 1500
# Even a word or two can take seconds. Speech takes about 4 frames a token; 6 is known to cut slow speakers.
_SPARE_FRAMES, _FRAMES_PER_TOKEN = 80, 12
# One token may be the whole alphabet, so characters count too. A capital may be said by its name.
_FRAMES_PER_CHARACTER, _FRAMES_PER_CAPITAL = 3, 8
_INSTRUCTED = 2  # an instruction may ask for slow speech, pauses or laughter
_NO_ENCODER = (
    "These model files have no speaker encoder, so they cannot clone from audio. "
    "Give a prompt (.pb) or a saved voice, or use qwen3-0.6b-base."
)


@dataclass(frozen=True)
class Voice:
    speaker: Floats | None = None
    dialect: str = ""
    reference: Reference | None = None
    vocoder_state: State | None = None  # after the reference


@dataclass(frozen=True)
class Settings:
    language: str
    instruction: tuple[int, ...]
    sampling: tuple[Sampling, Sampling]  # of the talker, and of the predictor


def frame_budget(text: str, tokens: int, *, instructed: bool = False) -> int:
    """The most frames that a text can need. A segment that goes on longer has lost its way."""
    by_characters = sum(_FRAMES_PER_CAPITAL if each.isupper() else _FRAMES_PER_CHARACTER for each in text)
    frames = _SPARE_FRAMES + max(_FRAMES_PER_TOKEN * tokens, by_characters)
    return frames * _INSTRUCTED if instructed else frames


def _lacks_encoder(codec: object) -> bool:
    return isinstance(codec, GGUFFile) and not any(name.startswith("tok_enc.") for name in codec.tensors)


class QwenCloning(Cloning[Voice]):
    def __init__(self, files: ModelFiles, prompts: PromptBuilder, vocoder: Vocoder | StatelessVocoder) -> None:
        self._files, self._config, self._prompts, self._vocoder = files, files.config, prompts, vocoder

    def encode(self, recording: Recording, transcript: str | None) -> dict[str, NDArray[Any]]:
        samples, codec = recording.at(encoders.SAMPLE_RATE), self._files.codec
        tensors: dict[str, NDArray[Any]] = {"embedding": encoders.speaker_embedding(self._files.talker, samples)}
        if transcript:
            if not isinstance(codec, GGUFFile):
                raise VoiceError("These model files have no codec encoder. Leave the transcript out.")
            tensors["codes"] = encoders.reference_codes(codec, samples, self._config.codebooks)
        return tensors

    def check(self, voice: Contents) -> None:
        width, embedding = self._config.talker.width, voice.tensors.get("embedding")
        if embedding is None or embedding.shape != (width,):
            raise VoiceError(
                f"This model takes a speaker embedding of {width} values, and the voice has "
                f"{'none' if embedding is None else embedding.size}. Make the voice with a model of this size."
            )

    def prepare(self, voice: Contents) -> Voice:
        self.check(voice)
        config, embedding, codes = self._config, voice.tensors["embedding"], voice.tensors.get("codes")
        if not np.abs(embedding).max() < 1e4:
            raise VoiceError("The speaker embedding has values far beyond any real one. Make the voice again.")
        if codes is None:
            return Voice(embedding.astype(np.float32))
        shaped = codes.ndim == 2 and codes.shape[1] == config.codebooks and 0 < len(codes) <= _MOST_REFERENCE_FRAMES
        if not shaped or codes.dtype.kind == "f" or not 0 <= codes.min() <= codes.max() < config.codebook_size:
            raise VoiceError(
                f"A reference must be 1 to {_MOST_REFERENCE_FRAMES} frames of {config.codebooks} codes below "
                f"{config.codebook_size}, and this voice's is not. Make the voice again."
            )
        if not voice.transcript:
            raise VoiceError("This voice has reference codes but not their words. Give them as the transcript.")
        codes = codes.astype(np.int32)
        reference = self._prompts.reference(voice.transcript, codes)
        return Voice(embedding.astype(np.float32), reference=reference, vocoder_state=self._vocoder.prime(codes))


class Qwen3(CompiledSynthesizer[Voice, Settings]):
    model: QwenModel

    def __init__(
        self,
        files: ModelFiles,
        vocoder: Future[Vocoder | StatelessVocoder],
        tokenizer: Future[JsonTokenizer],
        options: LoadOptions,
        watch: Watch | None,
    ) -> None:
        file, self.config = files.talker, files.config
        config, clones = self.config, self.config.mode == "base"

        self.weights, self.vocoder = self._load(
            file, options, lambda weights: read_weights(weights, config), vocoder.result, watch
        )
        self.tokenizer = tokenizer.result()
        self.prompts = PromptBuilder(file, config, self.weights, self.tokenizer, self.team)
        self.model = QwenModel(file, config, self.weights, self.team, Description.max_batch)
        self.cloning = QwenCloning(files, self.prompts, self.vocoder) if clones else None

        by_mode = {"instruct": config.takes_instructions, "transcript": clones and not _lacks_encoder(files.codec)}
        known = [*MODEL_OPTIONS.values(), *OPTIONS]
        label, int8 = f"Qwen3-TTS {config.size_label} {config.mode}", files.int8_vocoder is not None
        self.description = Description(
            info=model_info("qwen3", config.mode, file, self.vocoder.session, options, int8_vocoder=int8),
            sample_rate=self.vocoder.sample_rate,
            frame_samples=self.vocoder.frame_samples,
            codebooks=config.codebooks,
            languages=config.selectable_languages,
            options=[option for option in known if by_mode.get(option.name, True)],
            refused_options=[option for option in known if not by_mode.get(option.name, True)],
            presets=sorted(config.speakers),
            default_preset="ryan" if "ryan" in config.speakers else next(iter(config.speakers), None),
            voice_model=VoiceModel.of(label, file.floats("talker.output_norm.weight")),
            takes_voices=clones,
            why_no_encoder=None if "spk_enc.fc.weight" in file.tensors else _NO_ENCODER,
            codec_file=files.codec.path if isinstance(files.codec, GGUFFile) else files.codec,
            first_chunk=2,
            chunk_frames=self.vocoder.chunk_frames,
            batch_chunk_frames=self.vocoder.batch_chunk_frames,
            bytes_per_frame=sum(program.weight_bytes for program in self.model.programs),
        )

    def preset(self, name: str) -> Voice:
        speaker = self.config.speakers[name]
        return Voice(self.prompts.codec_rows(speaker.token)[0], speaker.dialect)

    def settings(self, options: Mapping[str, Any]) -> Settings:
        config, instruction = self.config, options.get("instruct", "").strip()
        language = choose_language(options.get("language"), self.description.languages)
        if instruction and not config.takes_instructions:
            raise OptionError(
                "This model does not follow instruct. Use qwen3-1.7b to direct a preset voice, "
                "or qwen3-1.7b-design to describe a new one."
            )
        names = "temperature", "top_k", "top_p"
        shared = {name: options[name] for name in names if name in options}
        own = {name: options[f"predictor_{name}"] for name in names if f"predictor_{name}" in options}
        penalty = options.get("repetition_penalty", config.talker_sampling.repetition_penalty)
        talker = dataclasses.replace(config.talker_sampling, **shared, repetition_penalty=penalty)
        predictor = dataclasses.replace(config.predictor_sampling, **shared | own)
        return Settings(language, self.prompts.instruction_ids(instruction), (talker, predictor))

    def begin(
        self,
        text: str | Script,
        voice: Voice | None,
        settings: Settings,
        random: np.random.Generator,
        clock: StageClock,
    ) -> Generation:
        config, voice = self.config, voice or Voice()
        with clock("tokenizing"):
            ids = self.tokenizer.encode(str(text).lstrip("\r\n"))
        if len(ids) + len(settings.instruction) > config.context:
            raise TextError(
                f"The prompt is over the model's limit of {config.context} tokens. "
                "Shorten it, or leave out raw so that the text is split."
            )
        language = voice.dialect if voice.dialect and settings.language in (AUTO, "chinese") else settings.language
        conditioning = Conditioning(
            config.languages.get(language), settings.instruction, voice.speaker, voice.reference
        )
        with clock("prefill"):
            prompt = self.prompts.build(ids, conditioning)
        budget = frame_budget(str(text), len(ids), instructed=bool(settings.instruction))
        return QwenGeneration(config, prompt, self.model.talker.new_cache(), settings.sampling, random, budget)

    def decoder(self, voice: Voice | None) -> Decoder:
        return self.vocoder.decoder(voice.vocoder_state if voice else None)
