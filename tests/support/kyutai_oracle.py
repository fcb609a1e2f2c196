"""Runs cases through the official moshi package: `python kyutai_oracle.py CASES.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. The package's own loader reads each checkpoint, strictly.
"""

import functools
import json
import os
import sys
from pathlib import Path
from unittest import mock

os.environ |= {"NO_TORCH_COMPILE": "1", "HF_HUB_OFFLINE": "1"}

import numpy as np
import torch
from moshi.models.loaders import CheckpointInfo
from moshi.models.tts import TTSModel


def load(folder, books):
    config = json.loads((folder / "config.json").read_text())
    files = [folder / config[f"{key}_name"] for key in ("moshi", "mimi", "tokenizer")]
    codec = folder / config["mimi_config_name"] if "mimi_config_name" in config else None
    info = CheckpointInfo.from_hf_repo("unused", *files, folder / "config.json", codec)
    return TTSModel.from_checkpoint_info(info, dtype=torch.float32, n_q=books or config["n_q"], temp=0)


def speak(case):
    options, results, choices = case["options"], [], [0, 0, 0]
    official = load(Path(case["checkpoint"]), options.get("codebooks"))
    official.padding_bonus, guidance = options.get("padding_bonus", 0), options.get("cfg_alpha", 2.0)
    generate, process, voices = official.generate, official.machine.process, list(map(Path, case["voices"]))

    def counting(step, state, token):
        """Where a word could start: how often the model asked for it, put it off, and was made to take it."""
        if state.entries and not state.queued and not state.forced_padding:
            choices[2 if not state.remaining_padding else 0 if token == 0 else 1] += 1
        return process(step, state, token)

    def keeping(entries, attributes, **others):
        if len(voices) > 1:  # simple_generate has no dialogue, so it only decodes one
            entries = [official.prepare_script(case["text"].split("\n\n"), padding_between=1)]
            attributes = [official.make_condition_attributes(voices, guidance)]
        results.append((generate(entries, attributes, **others), others["prefixes"]))
        return results[0][0]

    patch = functools.partial(mock.patch.object, official)
    with patch("generate", keeping), mock.patch.object(official.machine, "process", counting):
        (samples,) = official.simple_generate(case["text"], str(voices[0]), guidance, show_progress=False)
    ((result, prefixes),) = results
    skipped = prefixes[0].shape[1] if prefixes else 0
    frames = torch.cat(result.frames[official.delay_steps + 2 :], dim=2)[0, 1:, skipped : result.end_steps[0]]
    words, steps = zip(*result.all_transcripts[0], strict=True)
    return {
        "samples": samples.numpy(),
        "codes": frames.T.numpy().astype(np.int16),
        "words": np.array(words),
        "starts": (np.array(steps) - skipped) / official.mimi.frame_rate,
        "choices": np.array(choices),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    results = {name: speak(case) for name, case in cases.items()}
    np.savez(sys.argv[2], **{f"{name}/{key}": array for name in results for key, array in results[name].items()})
