"""A layer that keeps the whole SNR still stays float32 if it spoils a syllable or hisses in a pause."""

import numpy as np
import pytest

from qtts.families.measuring import fidelity
from qtts.families.qwen3 import calibration
from qtts.graphs.dense import Dense

FRAME = 1920
LEVELS = np.array(
    [1.0] * 10 + [1.1] + [1.0] * 9 + [1e-4] * 6 + [1.0] * 10 + [0.2] * 4 + [1.0] * 8
)  # with a pause, and a weak syllable
SPEECH, NOISE = np.random.default_rng(0).standard_normal((2, len(LEVELS), FRAME), np.float32)
SPEECH *= LEVELS[:, None]
ADDED = {"clean": 0.003 * LEVELS, "hissing": np.full(len(LEVELS), 0.005), "rough": 0.05 * (LEVELS == 0.2)}


def measured(name):
    return fidelity((SPEECH + NOISE * ADDED[name][:, None]).ravel(), SPEECH.ravel())


def test_the_figures_show_what_one_snr_hides():
    clean, hissing, rough = map(measured, ADDED)
    assert min(clean.snr, hissing.snr, rough.snr) > 35
    assert (clean.worst, rough.worst) == pytest.approx((50.5, 12), abs=0.5)
    assert (hissing.hiss, hissing.floor) == pytest.approx((45, 79), abs=0.5) and clean.hiss > 100


@pytest.mark.parametrize("samples", [SPEECH.ravel(), SPEECH[0, :100], np.zeros(FRAME, np.float32)])
def test_equal_audio_has_no_difference(samples):
    found = fidelity(samples, samples)
    assert (found.snr, found.worst, found.hiss) == pytest.approx((200, 200, 200))


@pytest.mark.parametrize(
    ("least", "wanted"), [(30, {"clean"}), (20, {"clean", "hissing"}), (10, set(ADDED)), (60, set())]
)
def test_layers_are_chosen_by_all_three(least, wanted, monkeypatch):
    def chunks(session, clips, in_int8):  # a frame's code is its index
        added = in_int8 @ np.array(list(ADDED.values()))
        return [(SPEECH + NOISE * added[:, None])[codes[:, 0]].ravel() for codes in clips]

    monkeypatch.setattr(calibration, "_chunks", chunks)
    layers = [Dense("clean", 8, 8), Dense("hissing", 512, 512), Dense("rough", 8, 8)]  # the hiss saves the most work
    chosen, _ = calibration._choose(None, layers, np.split(np.arange(len(LEVELS))[:, None], 2), least)
    assert {layer.name for layer in chosen} == wanted
