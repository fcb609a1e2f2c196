"""The talker's input: each position is a text embedding plus a codec embedding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.families.qwen3.config import Config
from qtts.families.qwen3.weights import QwenWeights
from qtts.files.gguf_file import GGUFFile
from qtts.kernels.kv_cache import MOST_ROWS
from qtts.kernels.memory import Floats, allocate
from qtts.kernels.product import product
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation, activate
from qtts.kernels.team import Team
from qtts.text.tokenizer import JsonTokenizer


@dataclass(frozen=True)
class Reference:
    """An example of the speaker, for cloning in context."""

    text_ids: list[int]
    rows: Floats  # the summed embeddings of each frame's codes


@dataclass(frozen=True)
class Conditioning:
    """Who speaks, and how."""

    language: int | None
    instruction: tuple[int, ...] = ()
    speaker: Floats | None = None
    reference: Reference | None = None


@dataclass(frozen=True)
class Prompt:
    rows: Floats  # fed before the first frame
    trailing: Floats  # added to the frames that follow, one each; the last is added to all the rest


class PromptBuilder:
    def __init__(
        self, file: GGUFFile, config: Config, weights: QwenWeights, tokenizer: JsonTokenizer, team: Team
    ) -> None:
        self._file, self._config, self._tokenizer, self._team = file, config, tokenizer, team
        self._text_table = file.info("talker.text_embd.weight", (config.text_vocabulary, config.text_width))
        self._codec_table = file.info("talker.codec_embd.weight", (config.talker.vocabulary, config.talker.width))
        self._embedded, inner = allocate((MOST_ROWS, config.text_width)), allocate((MOST_ROWS, config.text_width))
        self._projected = allocate((MOST_ROWS, config.talker.width))
        self._projection = Program(MOST_ROWS)
        product(self._projection, inner, self._embedded, *weights.text_projection[0])
        activate(self._projection, inner, inner, Activation.SILU)
        product(self._projection, self._projected, inner, *weights.text_projection[1])

    def instruction_ids(self, instruction: str) -> tuple[int, ...]:
        ids, encode = self._config.text_ids, self._tokenizer.encode
        return (ids["im_start"], *encode(f"user\n{instruction}"), ids["im_end"], *encode("\n")) if instruction else ()

    def codec_rows(self, *tokens: int) -> Floats:
        return self._file.rows(self._codec_table, list(tokens))

    def reference(self, transcript: str, codes: NDArray[np.int32]) -> Reference:
        rows, shape = self.codec_rows(*codes[:, 0]), (self._config.predictor.vocabulary, self._config.talker.width)
        for group, column in enumerate(codes.T[1:]):
            rows += self._file.rows(self._file.info(f"code_pred.codec_embd.{group}.weight", shape), list(column))
        return Reference(self._tokenizer.encode(transcript), rows)

    def _text_rows(self, ids: list[int]) -> Floats:
        parts = []
        for start in range(0, len(ids), MOST_ROWS):
            some = ids[start : start + MOST_ROWS]
            self._embedded[: len(some)] = self._file.rows(self._text_table, some)
            self._team.run(self._projection, len(some))
            parts.append(self._projected[: len(some)].copy())
        return np.concatenate(parts)

    def build(self, text_ids: list[int], conditioning: Conditioning) -> Prompt:
        special, codec = self._config.text_ids, self._config.codec_ids
        reference = conditioning.reference
        text_ids = reference.text_ids + text_ids if reference else text_ids
        lead_ids = [*conditioning.instruction, special["im_start"], *self._tokenizer.encode("assistant\n")]
        rows = self._text_rows([special["tts_pad"], special["tts_bos"], *lead_ids, *text_ids, special["tts_eos"]])
        pad, bos, lead, text = np.split(rows, [1, 2, 2 + len(lead_ids)])
        codec_pad, codec_bos = self.codec_rows(codec["pad"], codec["bos"])

        if conditioning.language is None:
            tags = self.codec_rows(codec["nothink"], codec["think_bos"], codec["think_eos"])
        else:
            tags = self.codec_rows(codec["think"], codec["think_bos"], conditioning.language, codec["think_eos"])
        if conditioning.speaker is not None:
            tags = np.concatenate([tags, conditioning.speaker[None]])
        prefix = [lead, tags + pad, bos + codec_pad]

        if self._config.mode != "base":
            return Prompt(np.concatenate([*prefix, text + codec_pad, pad + codec_bos]), pad)
        # Base takes its text a token with each frame, and a reference's frames count.
        heard = np.concatenate([codec_bos[None], reference.rows]) if reference else codec_bos[None]
        text = np.concatenate([text, pad.repeat(max(1, len(heard) + 1 - len(text)), axis=0)])
        return Prompt(np.concatenate([*prefix, text[: len(heard)] + heard]), text[len(heard) :])
