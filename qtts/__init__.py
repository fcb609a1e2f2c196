"""Offline neural text-to-speech for CPUs. The names in `__all__` are the whole public interface."""

from qtts.engine.stream import AsyncStream, Stream
from qtts.errors import (
    DownloadError,
    Error,
    MissingExtraError,
    ModelError,
    OptionError,
    OutputError,
    TextError,
    VoiceError,
)
from qtts.model import Model, load
from qtts.speech import Chunk, ModelInfo, Segment, Speech, Timings, Word
from qtts.text.pieces import FLUSH
from qtts.voices.voice import Voice

__all__ = [
    "FLUSH",
    "AsyncStream",
    "Chunk",
    "DownloadError",
    "Error",
    "MissingExtraError",
    "Model",
    "ModelError",
    "ModelInfo",
    "OptionError",
    "OutputError",
    "Segment",
    "Speech",
    "Stream",
    "TextError",
    "Timings",
    "Voice",
    "VoiceError",
    "Word",
    "load",
]
