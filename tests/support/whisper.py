"""Checking real speech with Whisper. It skips sentences that are nearly alike, so use a varied text."""

from qtts.tools import intelligibility
from qtts.tools.intelligibility import word_error_rate, words
from support.outside import oracle_python

__all__ = ["transcribe", "word_error_rate", "words"]


def transcribe(paths):
    oracle_python()  # skips the test, where the tool would install torch
    return intelligibility.transcribe(paths)
