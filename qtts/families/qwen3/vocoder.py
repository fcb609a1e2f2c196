"""Codes to samples."""

import logging
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families.base import INT8_SUFFIX, Decoder, VocoderGraph
from qtts.families.decoder import StatefulDecoder
from qtts.families.qwen3 import int8_file
from qtts.families.qwen3.compat.dialects import Dialect, dialect_of
from qtts.families.qwen3.compat.qts_folder import VOCODER_FILE
from qtts.families.qwen3.compat.stateless_vocoder import StatelessVocoder
from qtts.families.qwen3.config import VocoderConfig
from qtts.families.qwen3.files import ModelFiles, open_codec
from qtts.graphs.session import Run, State
from qtts.graphs.stored import Recipe, open_graph
from qtts.options import LoadOptions
from qtts.weights.gguf_file import GGUFFile

log = logging.getLogger("qtts")


def vocoder_recipe(codec: GGUFFile, int8: GGUFFile | None = None) -> Recipe:
    module, config = "qtts.families.qwen3.vocoder_graph", VocoderConfig.read(codec.fields)
    if int8 is None:
        return Recipe(module, "vocoder", True, "tok_dec.", (config,))
    arguments = config, int8.path.resolve(), int8.header_digest(), int8_file.takes_signed_weights()
    return Recipe(module, "int8_vocoder", True, "tok_dec.", arguments)


def vocoder_graph(talker: Path) -> VocoderGraph:
    if dialect_of(talker) is Dialect.QTS:
        raise ModelError(
            f"{talker} is the qts engine's, whose vocoder is ONNX already. "
            f"Use its {VOCODER_FILE}, or export a model that `qtts pull` or `qtts convert` made."
        )
    if talker.with_suffix(INT8_SUFFIX).exists():
        log.info("Exporting the float32 vocoder: the int8 one needs operators that only ONNX Runtime has.")
    codec = open_codec(talker, None)
    config = VocoderConfig.read(codec.fields)
    frame = "Codes of the Qwen3-TTS 12Hz tokenizer, as in a qtts segment's `codes`."
    rate, frame_samples = config.sample_rate, config.frame_samples
    for_qts = {"num_quantizers": config.books, "output_sample_rate_hz": rate, "decode_upsample_rate": frame_samples}
    return VocoderGraph(codec, vocoder_recipe(codec), rate, frame_samples, frame, for_qts)


def _tail_reach(config: VocoderConfig) -> int:
    """Frames that the layers after the transformer look back over: 10 in the published codec."""
    frames, steps = 0.0, 1  # steps in a frame, at each stage
    for ratio in config.ratios:
        steps *= ratio
        frames += 6 / steps
    frames += 6 / steps
    for rate in config.rates:
        frames += 1 / steps + 6 * (1 + 3 + 9) / (steps * rate)
        steps *= rate
    return math.ceil(frames + 6 / steps)


class Vocoder:
    chunk_frames, batch_chunk_frames = 8, 16  # each call reads all the weights, so longer ones cost less for a frame

    def __init__(self, codec: GGUFFile, options: LoadOptions, int8: GGUFFile | None = None) -> None:
        config = VocoderConfig.read(codec.fields)
        self.sample_rate, self.frame_samples = config.sample_rate, config.frame_samples
        self._tail_frames = _tail_reach(config)
        self._path = codec.path
        self.session = open_graph(codec, vocoder_recipe(codec, int8), options.vocoder_threads, options.providers)

    def prime(self, codes: NDArray[np.int32]) -> State:
        """The state after these frames. The costly convolutions remember little, so they get only the last few."""
        run = Run(self.session)
        run(codes=codes, skip=np.array([max(0, len(codes) - self._tail_frames)], np.int64))
        return run.state

    def decoder(self, primed: State | None = None) -> Decoder:
        no_skip = np.zeros(1, np.int64)
        return StatefulDecoder(self.session, self._path, lambda codes: {"codes": codes, "skip": no_skip}, primed)


def open_vocoder(files: ModelFiles, options: LoadOptions) -> Vocoder | StatelessVocoder:
    if isinstance(files.codec, GGUFFile):
        return Vocoder(files.codec, options, files.int8_vocoder)
    return StatelessVocoder(files.codec, files.config.codebooks, options)
