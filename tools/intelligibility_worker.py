"""Runs under a Python that has torch: prints, as a JSON list, what Whisper hears in each clip of an .npz file."""

import json
import sys
from typing import Any

import numpy as np


def main(name: str, rate: int, path: str) -> None:
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor, model = WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)

    def hear(samples: Any) -> str:
        if not len(samples) or np.abs(samples).max() < 1e-3:  # it makes words up for silence
            return ""
        inputs = processor(samples, sampling_rate=rate, return_tensors="pt", return_attention_mask=True)
        with torch.inference_mode():
            tokens = model.generate(**inputs, language="en", task="transcribe")
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    with np.load(path) as clips:
        print(json.dumps([hear(clips[f"arr_{index}"]) for index in range(len(clips.files))]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
