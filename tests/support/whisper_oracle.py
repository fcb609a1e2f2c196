"""Runs under QTTS_ORACLE_PYTHON: prints, as a JSON list, what Whisper hears in each English file that is named."""

import json
import sys

import numpy as np
import soundfile
import soxr
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL, RATE = "openai/whisper-base", 16_000
LONGEST, SEARCHED, WINDOW = 25 * RATE, 10 * RATE, RATE // 5


def pieces(path):
    """Whisper hears 30 s at a time, and drops words at its own cuts, so cut where it is quietest."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    samples = soxr.resample(samples.mean(axis=1), rate, RATE)
    while len(samples) > LONGEST:
        energy = np.cumsum(samples[LONGEST - SEARCHED : LONGEST].astype(np.float64) ** 2)
        cut = LONGEST - SEARCHED + int(np.argmin(energy[WINDOW:] - energy[:-WINDOW])) + WINDOW // 2
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def main():
    processor, model = WhisperProcessor.from_pretrained(MODEL), WhisperForConditionalGeneration.from_pretrained(MODEL)

    def hear(samples):
        if not len(samples) or np.abs(samples).max() < 1e-3:  # it makes words up for silence
            return ""
        inputs = processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
        with torch.inference_mode():
            tokens = model.generate(**inputs, language="en", task="transcribe")
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    print(json.dumps([" ".join(map(hear, pieces(path))).strip() for path in sys.argv[1:]]))


if __name__ == "__main__":
    main()
