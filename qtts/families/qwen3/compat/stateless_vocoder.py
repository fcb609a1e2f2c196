"""The qts engine's vocoder. Its graph keeps no state, so each chunk is decoded after some of the frames before it."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families.base import Decoder
from qtts.files.sniff import unreadable
from qtts.graphs.session import Session, State
from qtts.options import LoadOptions
from qtts.speech import Samples

DEFAULT_CONTEXT = 25  # the convolutions need 10 frames; the rest is for the transformer
FADE_SAMPLES = 120
_TRIM_FAULT = 555  # samples that exports of the early official code lack at the start of each call
_MOST_FRAMES = 256  # new ones in a call, to bound its memory
_INPUT, _OUTPUT = "audio_codes", "audio_values"


class _OverlappingDecoder(Decoder):
    def __init__(self, vocoder: "StatelessVocoder", past: NDArray[np.int64]) -> None:
        self._vocoder, self._past = vocoder, past
        self._last_samples: Samples | None = None
        self._options = onnxruntime.RunOptions()

    def decode(self, frames: NDArray[Any]) -> Samples:
        starts = range(0, len(frames), _MOST_FRAMES)
        return np.concatenate([self._decode_chunk(frames[start : start + _MOST_FRAMES]) for start in starts])

    def _decode_chunk(self, frames: NDArray[Any]) -> Samples:
        window = np.concatenate([self._past, frames])
        overlap, samples = np.split(
            self._vocoder.run(window, self._options), [len(self._past) * self._vocoder.frame_samples]
        )
        if self._last_samples is not None:
            # The last chunk's audio has been played, so the fade comes after the seam. How that chunk would have
            # gone on is estimated by mirroring its difference from this one, which makes the join continuous.
            difference = (self._last_samples - overlap[-FADE_SAMPLES:])[::-1]
            faded = samples[:FADE_SAMPLES] + difference * np.linspace(1, 0, FADE_SAMPLES, endpoint=False)
            samples[:FADE_SAMPLES] = faded.clip(-1, 1)
        self._past, self._last_samples = self._vocoder.prime(window)["codes"], samples[-FADE_SAMPLES:].copy()
        return samples.copy()

    def abort(self) -> None:
        self._options.terminate = True


class StatelessVocoder:
    sample_rate, frame_samples = 24000, 1920
    chunk_frames = batch_chunk_frames = 25  # each call repeats the context, so small chunks are costly

    def __init__(self, path: Path, books: int, options: LoadOptions) -> None:
        self._books = books
        self._context = DEFAULT_CONTEXT if options.vocoder_context is None else options.vocoder_context
        try:
            with path.open("rb") as file:
                graph = file.read()
        except OSError as error:
            raise unreadable(path, "ONNX", error) from error
        self.session = Session(graph, path, options.vocoder_threads, options.providers)
        self._require_interface()
        self._missing = 2 * self.frame_samples - len(self._samples(np.ones((2, books), np.int64), None))
        if self._missing not in (0, _TRIM_FAULT):
            raise self._not_the_vocoder(f"it does not give {self.frame_samples} samples a frame")

    def _require_interface(self) -> None:
        runtime = self.session.runtime
        inputs, outputs = ([port.name for port in ports] for ports in (runtime.get_inputs(), runtime.get_outputs()))
        if inputs != [_INPUT] or _OUTPUT not in outputs:
            raise self._not_the_vocoder(f"it does not turn {_INPUT} into {_OUTPUT}")
        stated = runtime.get_modelmeta().custom_metadata_map
        for key, wanted in (("num_quantizers", self._books), ("output_sample_rate_hz", self.sample_rate)):
            if stated.get(key, str(wanted)) != str(wanted):
                raise self._not_the_vocoder(f"its {key} is {stated[key][:20]!r}, not {wanted}")

    def _not_the_vocoder(self, reason: str) -> ModelError:
        return ModelError(f"{self.session.origin} is not this model's vocoder: {reason}. Download it again.")

    def _samples(self, codes: NDArray[Any], options: onnxruntime.RunOptions | None) -> Samples:
        # `audio_lengths` goes unread: nothing is padded here, and early exports take code 0 for padding.
        outputs = self.session.run({_INPUT: codes[None].astype(np.int64)}, options)
        return np.asarray(outputs[_OUTPUT], np.float32).ravel()

    def run(self, codes: NDArray[Any], options: onnxruntime.RunOptions) -> Samples:
        """The samples of these frames from a cold start, with silence for any that the graph drops."""
        samples = np.pad(self._samples(codes, options), (self._missing, 0))
        if len(samples) != len(codes) * self.frame_samples:
            raise self._not_the_vocoder(f"it does not give {self.frame_samples} samples a frame")
        return samples

    def prime(self, codes: NDArray[Any]) -> State:
        """The left context for what follows these frames."""
        past = codes[max(0, len(codes) - self._context) :].astype(np.int64)
        past.flags.writeable = False
        return {"codes": past}

    def decoder(self, primed: State | None = None) -> Decoder:
        return _OverlappingDecoder(self, np.zeros((0, self._books), np.int64) if primed is None else primed["codes"])
