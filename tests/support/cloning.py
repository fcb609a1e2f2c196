"""The scripted family with voices, whose encoder waits for `may_encode`."""

import contextlib
import threading

import numpy as np

import qtts
from qtts.families import base
from qtts.options import LoadOptions
from qtts.text.plan import TextRules
from support.scripted import Scripted


class Cloning(Scripted, base.Cloning):
    def __init__(self):
        voice_model = base.VoiceModel("0" * 16, "scripted")
        super().__init__(
            presets=["first", "second"], default_preset="first", voice_model=voice_model, takes_voices=True
        )
        self.cloning, self.may_encode = self, threading.Event()
        self.encodings = self.encoded = 0  # begun, and ended

    def encode(self, recording, transcript):
        self.encodings += 1
        self.may_encode.wait(120)  # so that a test which waits behind it fails, and does not hang
        self.encoded += 1
        return {"embedding": np.ones(4, np.float32)}

    def prepare(self, voice):
        return "prepared"


def model_of(family):
    return qtts.Model(family, LoadOptions.parse({"threads": 2}), TextRules())


@contextlib.contextmanager
def cloning_model():
    family = Cloning()
    with model_of(family) as model:
        try:
            yield model, family
        finally:
            for gate in (family.may_encode, family.may_step, family.may_decode):
                gate.set()
