"""Runs under a Python that has torch: prints, as a JSON list, what Whisper hears in each clip of an .npz file."""

import json
import sys
from typing import Any

import numpy as np

_BATCH = 8  # clips that share one reading of the decoder's weights


def main(name: str, rate: int, path: str) -> None:
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor, model = WhisperProcessor.from_pretrained(name), WhisperForConditionalGeneration.from_pretrained(name)

    def hear(batch: list[Any]) -> list[str]:
        inputs = processor(batch, sampling_rate=rate, return_tensors="pt", return_attention_mask=True)
        with torch.inference_mode():
            tokens = model.generate(**inputs, language="en", task="transcribe")
        return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]

    with np.load(path) as packed:
        clips = [packed[f"arr_{index}"] for index in range(len(packed.files))]
    # It makes words up for silence. Equal clips are heard once, and those of like length in one batch.
    sounds = {clip.tobytes(): clip for clip in sorted(clips, key=len) if np.abs(clip).max(initial=0) >= 1e-3}
    distinct = list(sounds.values())
    texts: list[str] = []
    for start in range(0, len(distinct), _BATCH):
        texts += hear(distinct[start : start + _BATCH])
    heard = dict(zip(sounds, texts, strict=True))
    print(json.dumps([heard.get(clip.tobytes(), "") for clip in clips]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
