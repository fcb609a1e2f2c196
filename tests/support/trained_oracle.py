"""Run by the oracle's Python: FOLDER TOKENS.npy LOGITS.npy writes the float32 logits of `transformers`."""

import sys

import numpy as np
import torch
from transformers import AutoModelForCausalLM

if __name__ == "__main__":
    folder, tokens, target = sys.argv[1:]
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    with torch.no_grad():
        np.save(target, model(torch.from_numpy(np.load(tokens))[None]).logits[0].numpy())
