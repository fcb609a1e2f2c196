"""What `.ci/arm` tests beside the kernels. Run as a script, it makes the model and the native result in a folder."""

import os
import platform
import sys
from pathlib import Path

import numpy as np
import pytest

import qtts
from qtts.kernels.cpu import PATH, available_paths
from support.qwen import cosines, decibels, forced_logits

TEXT = "Hello from a small computer."
CODES = np.random.default_rng(0).integers(0, 2048, (3, 16))


def results(folder):
    with qtts.load(folder / "model", threads=2) as tts:
        speech = tts.speak(TEXT, raw=True, temperature=0, max_frames=2)
        talker, predictor = forced_logits(tts, TEXT, CODES)
    return {"samples": speech.samples, "codes": speech.segments[0].codes, "talker": talker, "predictor": predictor}


def test_the_path_follows_what_the_os_reports():
    assert platform.machine() == "aarch64"
    assert PATH.name == available_paths()[0] == os.environ["QTTS_EXPECTED_PATH"]


def test_synthesis_matches_the_native_result():
    folder = Path(os.environ["QTTS_NATIVE_RESULT"])
    found, native = results(folder), np.load(folder / "result.npz")
    for stage in ("talker", "predictor"):
        assert cosines(found[stage], native[stage]).min() > 0.999
        assert np.linalg.norm(found[stage]) == pytest.approx(np.linalg.norm(native[stage]), rel=0.01)
    np.testing.assert_array_equal(found["codes"], native["codes"])
    assert decibels(found["samples"], native["samples"]) > 60


if __name__ == "__main__":
    from qtts.tools.generated import convert_checkpoint
    from qtts.tools.generated.qwen3 import write_checkpoint

    folder = Path(sys.argv[1])
    (folder / "checkpoint").mkdir(parents=True)
    write_checkpoint(folder / "checkpoint", "0.6B-CustomVoice")
    convert_checkpoint("qwen3", folder / "checkpoint", folder / "model", "q8_0")
    np.savez(folder / "result.npz", **results(folder))
