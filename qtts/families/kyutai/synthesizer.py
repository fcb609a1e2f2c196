"""Kyutai's delayed-streams TTS behind the family interface: loading, options and voices."""

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qtts.audio.reading import Recording
from qtts.errors import OptionError, VoiceError
from qtts.families.base import Cloning, Decoder, Description, Generation, StageClock, VoiceModel, Watch
from qtts.families.compiled import CompiledSynthesizer, model_info
from qtts.families.kyutai import voices
from qtts.families.kyutai.codec import Codec
from qtts.families.kyutai.config import OPTIONS
from qtts.families.kyutai.files import PRESET, ModelFile
from qtts.families.kyutai.model import (
    KyutaiGeneration,
    KyutaiModel,
    KyutaiWeights,
    Settings,
    Voice,
    embedder,
    input_tokens,
    known_codes,
    read_weights,
)
from qtts.families.kyutai.words import NOTHING, WordMachine, script_of
from qtts.files.voice_file import Contents
from qtts.kernels.memory import Floats
from qtts.kernels.team import Team
from qtts.kernels.transformer import Runner, cross_attention_cache
from qtts.languages import choose_language
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.speech import Samples
from qtts.text.plan import Script
from qtts.text.tokenizer import stored_tokenizer
from qtts.weights.gguf_file import GGUFFile

_GUIDANCE, _AUDIO_TOP_K, _TEXT_TOP_K = 2.0, 250, 25
_MAX_BATCH = 8  # a stream's keys and values take up to 130 MB
_UNSURE_FRAMES = 2  # at the end of a recording, where the encoder saw padding
_USUAL_ROWS, _MOST_ROWS = 125, 1000
_MOST_PREFIX_FRAMES = 1500
_NO_ENCODER = (
    "This model cannot clone a recording, because its voice encoder is not published. Give an embedding "
    f"from https://huggingface.co/{voices.REPOSITORY}, or clone with kyutai-0.75b or pocket."
)


def _project_condition(file: GGUFFile, name: str, rows: Floats, width: int) -> Floats:
    return np.einsum("ri,oi->ro", rows, file.floats(f"condition.{name}.proj.weight", width, rows.shape[1]))


class KyutaiCloning(Cloning[Voice]):
    """One model takes embeddings, and the other recordings. It runs programs of its own, to be free of the engine's."""

    def __init__(self, file: ModelFile, weights: KyutaiWeights, team: Team, codec: Codec) -> None:
        self._file, self._config, self._weights, self._team, self._codec = file.gguf, file.config, weights, team, codec
        self._no_prefix = np.zeros((0, len(file.config.delays)), np.int32)

    def encode(self, recording: Recording, transcript: str | None) -> dict[str, NDArray[Any]]:
        return {"codes": self.codes_of(recording.at(self._config.sample_rate))}

    def check(self, voice: Contents) -> None:
        takes_embeddings = bool(self._config.voice_width)
        if ("speaker_wavs" if takes_embeddings else "codes") not in voice.tensors:
            wanted = f"an embedding file from {voices.REPOSITORY}" if takes_embeddings else "a recording"
            raise VoiceError(f"This voice was not made for this model. Give it {wanted}.")

    def prepare(self, voice: Contents) -> Voice:
        self.check(voice)
        if self._config.voice_width:
            return self.from_embeddings([voice.tensors["speaker_wavs"]])
        return self.from_prefix(voice.tensors["codes"])

    def dialogue(self, speakers: Sequence[Voice]) -> Voice:
        return self.from_embeddings([each.embeddings[0] for each in speakers])

    def find(self, name: str) -> Path | None:
        beside = Path(voices.file_for(name, self._config))
        return beside if os.path.isfile(beside) else voices.fetch(name, self._config)  # noqa: PTH113

    @functools.cached_property
    def anyone(self) -> Voice:
        return self.from_embeddings([]) if self._config.voice_width else Voice(self._no_prefix)

    def codes_of(self, samples: Samples) -> NDArray[np.int32]:
        return self._codec.encode(samples)[:-_UNSURE_FRAMES]

    def from_embeddings(self, embeddings: Sequence[NDArray[Any]]) -> Voice:
        config, width = self._config, self._config.backbone.width
        rows = len(embeddings[0]) if embeddings and embeddings[0].ndim else _USUAL_ROWS
        if not 0 < rows <= _MOST_ROWS or any(each.shape != (rows, config.voice_width) for each in embeddings):
            shapes = ", ".join(str(each.shape) for each in embeddings)
            raise VoiceError(
                f"This model takes voices of one length and of width {config.voice_width}, not {shapes}. Use its own."
            )
        padding = self._file.floats("condition.speaker_wavs.padding", 1, width)
        source = padding.repeat(config.speaker_slots * rows, axis=0)
        for slot, embedding in enumerate(embeddings):
            projected = _project_condition(self._file, "speaker_wavs", embedding.astype(np.float32), width)
            source[slot * rows : (slot + 1) * rows] = projected
        periods = np.float32(1e4) ** np.linspace(0, 1, width // 2, dtype=np.float32)
        angles = np.arange(len(source), dtype=np.float32)[:, None] / periods
        source += config.position_scale * np.concatenate([np.cos(angles), np.sin(angles)], axis=1)
        memory = cross_attention_cache(self._weights.backbone, self._team, source)
        return Voice(self._no_prefix, tuple(embeddings), memory)

    def from_prefix(self, prefix: NDArray[Any]) -> Voice:
        """Every token of its steps is known beforehand, so they are one prefill."""
        config, books = self._config, len(self._config.delays)
        shaped = prefix.ndim == 2 and prefix.shape[1] == books and 0 < len(prefix) <= _MOST_PREFIX_FRAMES
        if not shaped or prefix.dtype.kind == "f" or not 0 <= prefix.min() <= prefix.max() < config.code_count:
            raise VoiceError(f"This voice is not 1 to {_MOST_PREFIX_FRAMES} frames of {books} codes. Clone it again.")
        prefix = prefix.astype(np.int32)
        tokens = [
            input_tokens(config, prefix, step, (NOTHING, NOTHING), known_codes(config, prefix, step - 1))
            for step in range(len(prefix))
        ]
        runner = Runner(self._weights.backbone, self._team)
        caches = runner.new_cache(), runner.new_cache()
        runner.run(embedder(self._weights, self._team)(np.concatenate(tokens)), caches * len(prefix))
        return Voice(prefix, caches=caches, vocoder_state=self._codec.prime(prefix))


class Kyutai(CompiledSynthesizer[Voice, Settings]):
    model: KyutaiModel
    cloning: KyutaiCloning

    def __init__(self, path: Path, options: LoadOptions, watch: Watch | None = None) -> None:
        options.refuse("a Kyutai model", "codec", "vocoder_context")
        self._file = file = ModelFile(path)
        self.config = config = file.config
        self.tokenizer = stored_tokenizer(file.keys)
        self.weights, self._codec = self._load(
            file.gguf, options, lambda weights: read_weights(weights, config), lambda: Codec(file, options), watch
        )
        self.model = KyutaiModel(file.gguf, config, self.weights, self.team, _MAX_BATCH)
        self.cloning = KyutaiCloning(file, self.weights, self.team, self._codec)
        self._condition_tables = {}
        for name, condition in config.conditions.items():
            table = file.gguf.floats(f"condition.{name}.embd.weight", condition.rows, condition.width)
            self._condition_tables[name] = _project_condition(file.gguf, name, table, config.backbone.width)

        embeds, learnt_guidance = bool(config.voice_width), config.conditions.get("cfg")
        self.description = Description(
            info=model_info("kyutai", "embeddings" if embeds else "cloning", file.gguf, self._codec.session, options),
            sample_rate=config.sample_rate,
            frame_samples=config.frame_samples,
            codebooks=len(config.delays),
            languages=file.languages,
            options=[*(MODEL_OPTIONS[name] for name in ("temperature", "top_k", "top_p", "max_frames")), *OPTIONS],
            choices={"cfg_alpha": [float(each) for each in learnt_guidance.values]} if learnt_guidance else {},
            presets=list(file.licences),
            default_preset=next(iter(file.licences), None),
            preset_licences=file.licences,
            voice_model=VoiceModel(config.signature, f"Kyutai TTS {config.signature}"),
            takes_voices=True,
            why_no_encoder=_NO_ENCODER if embeds else None,
            voice_suffix=voices.file_for("", config) if embeds else None,
            longest_reference=voices.PREFIX_SECONDS,
            most_speakers=min(2, config.speaker_slots) if embeds else 1,
            max_batch=_MAX_BATCH,
            always_ends=True,
            bytes_per_frame=sum(program.weight_bytes for program in self.model.programs),
        )

    def preset(self, name: str) -> Voice:
        values = self._file.gguf.floats(PRESET + name)
        if self.config.voice_width:
            return self.cloning.from_embeddings([values])
        return self.cloning.from_prefix(self.cloning.codes_of(values.ravel()))

    def _condition(self, guidance: float) -> Floats:
        """A model with a `cfg` table has learnt guidance as an input, and needs no second row for it."""
        total = np.zeros(self.config.backbone.width, np.float32)
        for name, condition in self.config.conditions.items():
            value = "ok" if name == "control" else str(float(guidance))
            if value not in condition.values:
                raise OptionError(
                    f"This model has learnt some values of cfg_alpha only. Use: {', '.join(condition.values)}."
                )
            total += self._condition_tables[name][condition.values.index(value)]
        return total

    def settings(self, options: Mapping[str, Any]) -> Settings:
        config, guidance, all_books = self.config, options.get("cfg_alpha", _GUIDANCE), self.description.codebooks
        choose_language(options.get("language"), self.description.languages)
        books = options.get("codebooks", all_books)
        if books > all_books:
            raise OptionError(f"This model has {all_books} codebooks, not {books}. Ask for no more than those.")
        if books < all_books and not config.voice_width:
            raise OptionError("This model was trained with all its codebooks only. For fewer, use kyutai-1.6b.")
        temperature, top_p = options.get("temperature", config.temperature), options.get("top_p", 1.0)
        return Settings(
            condition=self._condition(guidance),
            books=books,
            guidance=None if "cfg" in config.conditions or guidance == 1 else guidance,
            text_rules=(temperature, options.get("top_k", _TEXT_TOP_K), top_p, 1),
            audio_rules=(temperature, options.get("top_k", _AUDIO_TOP_K), top_p, 1),
            padding_bonus=options.get("padding_bonus", 0.0),
        )

    def begin(
        self,
        text: str | Script,
        voice: Voice | None,
        settings: Settings,
        random: np.random.Generator,
        clock: StageClock,
    ) -> Generation:
        config, voice, rows = self.config, voice or self.cloning.anyone, 1 if settings.guidance is None else 2
        script = text if isinstance(text, Script) else script_of(text, dialogue=len(voice.embeddings) > 1)
        machine = WordMachine(
            script, self.tokenizer.encode, config.lookahead, config.frame_rate, bool(config.voice_width)
        )
        with clock("prefill"):
            caches = [cache.copy() for cache in voice.caches[:rows]]
        caches = caches or [self.model.backbone.new_cache() for _ in range(rows)]
        return KyutaiGeneration(config, voice, settings, machine, caches, random)

    def decoder(self, voice: Voice | None) -> Decoder:
        return self._codec.decoder(voice.vocoder_state if voice else None)
