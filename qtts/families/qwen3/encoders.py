"""From a recording to a speaker embedding and reference codes. Each encoder is loaded for one use, then dropped."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qtts.families.qwen3.config import ARCHITECTURE, CODEC_ARCHITECTURE, read_codec_transformer
from qtts.families.qwen3.keys import SPEAKER_ENCODER
from qtts.files.fields import Fields
from qtts.graphs.shapes import Codebooks, Mimi
from qtts.graphs.stored import Recipe, run_once
from qtts.speech import Samples
from qtts.weights.gguf_file import GGUFFile

SAMPLE_RATE = 24000
_WINDOW, _HOP = 1024, 256


@dataclass(frozen=True)
class SpeakerEncoderConfig:
    mels: int
    width: int
    channels: tuple[int, ...]
    kernels: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int
    squeezed: int
    attention: int

    @classmethod
    def read(cls, everything: Fields) -> "SpeakerEncoderConfig":
        """qwentts.cpp stores the width alone; the rest are then the official defaults."""
        keys = everything.under(f"{ARCHITECTURE}.spk_enc")
        mels, groups, squeezed, attention = (
            keys.integer(key, SPEAKER_ENCODER[key], most=1024)
            for key in ("mel_dim", "enc_res2net_scale", "enc_se_channels", "enc_attention_channels")
        )
        channels, kernels, dilations = (
            tuple(keys.integers(key, SPEAKER_ENCODER[key], most=most))
            for key, most in (("enc_channels", 1 << 14), ("enc_kernel_sizes", 15), ("enc_dilations", 8))
        )
        if not 3 <= len(channels) == len(kernels) == len(dilations) <= 16:
            raise keys.invalid("enc_dilations", "one value for each of 3 to 16 stages")
        return cls(mels, keys.integer("embedding_length"), channels, kernels, dilations, groups, squeezed, attention)


def _mel_filters(count: int) -> NDArray[np.float64]:
    """Triangles of unit area on Slaney's scale, which is linear to 1 kHz (15 mels) and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, count + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    triangles = (corners[index : index + 3] for index in range(count))
    return np.array([np.interp(bins, each, [0, 2 / (each[2] - each[0]), 0]) for each in triangles])


def _log_mels(samples: Samples, count: int) -> NDArray[np.float32]:
    padded = np.pad(samples, (_WINDOW - _HOP) // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[::_HOP]
    magnitudes = np.sqrt(np.abs(np.fft.rfft(frames * np.hanning(_WINDOW + 1)[:-1])) ** 2 + 1e-9)
    # einsum, because the sums of BLAS change with its thread count.
    return np.log(np.maximum(np.einsum("tb,mb->tm", magnitudes, _mel_filters(count)), 1e-5)).astype(np.float32)


def speaker_embedding(talker: GGUFFile, samples: Samples) -> NDArray[np.float32]:
    config = SpeakerEncoderConfig.read(talker.fields)
    recipe = Recipe("qtts.families.qwen3.encoder_graph", "speaker_encoder", False, "spk_enc.", (config,))
    return run_once(talker, recipe, mels=_log_mels(samples, config.mels))


def reference_codes(codec: GGUFFile, samples: Samples, books: int) -> NDArray[np.int32]:
    keys = codec.fields.under(f"{CODEC_ARCHITECTURE}.encoder")
    stack = read_codec_transformer(keys, is_decoder=False)
    filters, compress = keys.integer("num_filters"), keys.integer("compress")
    first, residual, last = (keys.integer(f"{kind}kernel_size") for kind in ("", "residual_", "last_"))
    ratios = tuple(keys.integers("upsampling_ratios", most=64))
    mimi = Mimi(ratios, filters, first, residual, last, compress, stack, 2, stack.width)
    codebooks = Codebooks(books, keys.integer("codebook_size"), keys.integer("codebook_dim"))
    return run_once(
        codec, Recipe("qtts.graphs.mimi", "code_encoder", False, "tok_enc.", (mimi, codebooks)), samples=samples
    )
