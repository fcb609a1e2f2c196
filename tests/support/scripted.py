"""A family that does as its text says, for testing the engine without a model.

A text is words such as `say12` (12 frames of tone), `hush50`, `forever`, `fail`, `crash` and `garble`.
`flaky` runs away on some seeds.
"""

import itertools
import re
import threading
import time

import numpy as np

import qtts
from qtts.families.base import Decoder, Description, Generation, Synthesizer
from qtts.options import MODEL_OPTIONS, LoadOptions
from qtts.text.plan import TextRules

FRAME, RATE, BUDGET = 80, 1000, 300
QUIET, GARBLED = 0, 999


def script(text, random):
    for word, count in re.findall(r"([a-z]+)(\d*)", text.lower()):
        if word == "forever" or (word == "flaky" and random.random() < 0.6):
            yield from (int(random.integers(1, 900)) for _ in itertools.count())
        elif word in ("fail", "crash"):
            yield word
        else:
            for _ in range(int(count or 1)):
                yield {"hush": QUIET, "garble": GARBLED}.get(word, int(random.integers(1, 900)))


class ScriptedDecoder(Decoder):
    def __init__(self, owner):
        self.owner = owner

    def decode(self, frames):
        self.owner.waiting.append(self)
        self.owner.may_decode.wait()
        self.owner.waiting.remove(self)
        self.owner.chunks.append(len(frames))
        self.owner.decoding_threads.add(threading.current_thread())
        if GARBLED in frames:
            raise qtts.ModelError("garbled")
        return np.repeat(np.where(frames[:, 0] > 0, 0.1 + frames[:, 0] / 1000, 0), FRAME).astype(np.float32)

    def abort(self):
        self.owner.aborts += 1


class Scripted(Synthesizer):
    frame_samples = FRAME

    def __init__(self, **facts):
        info, options = qtts.ModelInfo("scripted", "test", "f32", None, "none", None, 2), [MODEL_OPTIONS["max_frames"]]
        usual = {"sample_rate": RATE, "frame_samples": FRAME, "codebooks": 1, "max_batch": 4, "default_preset": "own"}
        self.description = Description(info=info, options=options, **usual | facts)
        self.widths, self.chunks, self.begun, self.aborts, self.decoding_threads = [], [], [], 0, set()
        self.may_step, self.may_decode = threading.Event(), threading.Event()
        self.may_step.set(), self.may_decode.set()
        self.waiting, self.steps_left = [], threading.Semaphore(10**9)

    @property
    def decoding(self):
        return len(self.waiting)

    def preset(self, name):
        return name

    def settings(self, options):
        return None

    def begin(self, text, voice, settings, random, clock):
        self.begun.append(text)
        generation = Generation(BUDGET, 100_000)
        generation.script = script(text, random)
        return generation

    def step(self, generations, clock):
        self.may_step.wait()
        self.steps_left.acquire()
        self.widths.append(len(generations))
        for generation in generations:
            code = next(generation.script, None)
            if code == "crash":
                raise RuntimeError("crashed")
            if code == "fail":
                generation.error = qtts.ModelError("failed")
            elif code is None:
                generation.ended = True
            else:
                generation.frames.append(np.array([code], np.int32))

    def decoder(self, voice):
        return ScriptedDecoder(self)

    def settled(self):
        """The frames stepped so far, once the engine has stopped stepping."""
        before = None
        while before != (before := (len(self.widths), len(self.chunks))):
            time.sleep(0.05)
        return sum(self.widths)


def scripted_model(**options):
    family = Scripted()
    return qtts.Model(family, LoadOptions.parse({"threads": 2, **options}), TextRules()), family


def segments(*texts):
    """Pieces that make one segment of each text, with no pause between."""
    return [f"{text} [pause:0]" for text in texts]
