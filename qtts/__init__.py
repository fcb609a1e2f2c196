"""Offline neural text-to-speech for CPUs. The names in `__all__` are the whole public interface.

>>> import qtts
>>> tts = qtts.load("qwen3-0.6b")
>>> speech = tts.speak("Hello there.", voice="ryan")
>>> speech.save("hello.wav")

The examples in other docstrings go on from here.
"""

from qtts.books.book import speak_book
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
from qtts.model import BatchItem, Model, load
from qtts.options import SpeechOptions
from qtts.speech import Chunk, Heard, ModelInfo, Segment, Speech, Timings, Word
from qtts.text.pieces import FLUSH
from qtts.voices.voice import Voice

__version__ = "0.2.0"
__all__ = [
    "FLUSH",
    "AsyncStream",
    "BatchItem",
    "Chunk",
    "DownloadError",
    "Error",
    "Heard",
    "MissingExtraError",
    "Model",
    "ModelError",
    "ModelInfo",
    "OptionError",
    "OutputError",
    "Segment",
    "Speech",
    "SpeechOptions",
    "Stream",
    "TextError",
    "Timings",
    "Voice",
    "VoiceError",
    "Word",
    "load",
    "speak_book",
]
