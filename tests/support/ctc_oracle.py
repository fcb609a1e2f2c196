"""Aligns speech with its words by wav2vec 2.0: `python ctc_oracle.py CASES.json RESULTS.npz`.

A case has the path of 16 kHz samples, and words. Its result is each word's start and end, in seconds.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

MODEL, FRAME_SECONDS = "facebook/wav2vec2-base-960h", 0.02


def best_path(scores, labels):
    """Viterbi. Each frame's state: an even one is a blank, and state 2i + 1 is label i."""
    states = np.zeros(2 * len(labels) + 1, int)
    states[1::2] = labels
    may_skip = (states != 0) & (states != np.roll(states, 2))
    best, moves = np.where(np.arange(len(states)) == 0, 0, -np.inf), []
    for frame in scores:
        padded = np.pad(best, (2, 0), constant_values=-np.inf)
        choices = np.stack([best, padded[1:-1], np.where(may_skip, padded[:-2], -np.inf)])
        moves.append(choices.argmax(0))
        best = choices.max(0) + frame[states]
    path = [len(states) - 2 + best[-2:].argmax()]
    for move in moves[:0:-1]:
        path.append(path[-1] - move[path[-1]])
    return np.array(path[::-1])


def align(case, processor, model):
    inputs = processor(np.load(case["samples"]), sampling_rate=16000, return_tensors="pt")
    with torch.no_grad():
        scores = model(inputs.input_values).logits[0].log_softmax(-1).numpy()
    text = "|".join(re.sub(r"[^A-Z']", "", word.upper()) for word in case["words"])
    path = best_path(scores, processor.tokenizer.convert_tokens_to_ids(list(text)))
    frames = [np.flatnonzero((path > 2 * w.start()) & (path < 2 * w.end())) for w in re.finditer(r"[^|]+", text)]
    return np.array([(each[0], each[-1] + 1) for each in frames]) * FRAME_SECONDS


if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    loaded = Wav2Vec2Processor.from_pretrained(MODEL), Wav2Vec2ForCTC.from_pretrained(MODEL)
    np.savez(sys.argv[2], **{name: align(case, *loaded) for name, case in cases.items()})
