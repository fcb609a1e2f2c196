"""Sends a recording through the official Mimi: `python mimi_oracle.py CASES.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. The package's own loader reads the weights, strictly.
"""

import json
import os
import sys
from pathlib import Path

os.environ |= {"NO_TORCH_COMPILE": "1", "HF_HUB_OFFLINE": "1"}

import numpy as np
import torch
from moshi.models.loaders import get_mimi
from transformers import MimiModel


def round_trip(case):
    samples = torch.from_numpy(np.load(case["samples"]))[None, None]
    mimi = get_mimi(case["weights"], num_codebooks=32)
    codes = mimi.encode(samples)
    with mimi.streaming(1):  # a frame at a time, as its TTS does
        frames = [mimi.decode(frame) for frame in codes.split(1, dim=2)]
    results = {"codes": codes[0].T, "samples": torch.cat(frames, dim=2)[0, 0].clamp(-1, 1)}
    opening = samples[..., : case["opening"] * mimi.frame_size]
    results["opening"] = MimiModel.from_pretrained(case["downloaded"]).encode(opening).audio_codes[0].T
    return results


if __name__ == "__main__":
    torch.set_num_threads(1)
    with torch.no_grad():
        results = round_trip(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")))
    np.savez(sys.argv[2], **{key: tensor.numpy() for key, tensor in results.items()})
