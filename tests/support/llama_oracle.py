"""Runs llama.cpp's converter, and then the official package: `python llama_oracle.py CASES.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. `commands` are the converter's, and `cases` those of `qwen_oracle`.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import qwen_oracle
import torch

if __name__ == "__main__":
    source = Path(os.environ["QTTS_LLAMA_SOURCE"])
    sys.path[:1] = [str(source), str(source / "gguf-py")]
    import convert_hf_to_gguf
    from conversion.base import TextModel

    torch.set_num_threads(1)
    # It knows a vocabulary by a hash, and ours is generated.
    TextModel.get_vocab_base_pre = lambda self, tokenizer: "qwen2"
    work, out = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")), sys.argv[2]
    for arguments in work["commands"]:
        sys.argv[1:] = arguments
        convert_hf_to_gguf.main()
    with torch.inference_mode():
        results = {name: qwen_oracle.speak(case) for name, case in work["cases"].items()}
    np.savez(out, **{f"{name}/{key}": array for name in results for key, array in results[name].items()})
