"""Runs cases through the official pocket-tts package: `python pocket_oracle.py CASES.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. A case names one of `KINDS`, which returns arrays by name.
"""

import functools
import json
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch
from pocket_tts import TTSModel, export_model_state
from pocket_tts.modules.text_conditioner import build_tokenizer
from pocket_tts.utils.config import CONFIGS_DIR, load_config


@functools.lru_cache(1)
def load(config):
    return TTSModel.load_model(config=config)


def speak(case):
    official, options, latents = load(case["config"]), case["options"], []
    official.temp = options.get("temperature", official.config.default_temperature)
    official.eos_threshold = options.get("eos_threshold", official.config.default_eos_threshold)
    official.sampler_decode_steps = options.get("flow_steps", 1)
    draws, generate = torch.from_numpy(np.load(case["draws"])), official._autoregressive_generation

    def normal(noise, mean, std):  # by frame, since the package also draws for passes that give no frame
        noise.copy_(draws[len(latents)] * std)

    def counting(state, cap, after, queue, stop):
        def put(latent):
            latents.extend([] if latent is None else [latent])
            queue.put(latent)

        generate(state, min(cap, options.get("max_frames", cap)), after, SimpleNamespace(put=put), stop)

    with (
        mock.patch.object(torch.nn.init, "normal_", normal),
        mock.patch.object(official, "_autoregressive_generation", counting),
    ):
        state = official.get_state_for_audio_prompt(Path(case["voice"]))
        samples = official.generate_audio(state, case["text"], frames_after_eos=options.get("frames_after_eos"))
    result = {"samples": samples.numpy(), "frames": np.array(len(latents))}
    if case["exports"]:
        export_model_state(state, path := Path(case["draws"]).with_suffix(".safetensors"))
        result["voice"] = np.fromfile(path, np.uint8)
    return result


def checksums(values):
    return np.array([zlib.crc32(json.dumps(value).encode()) for value in values], np.uint32)


def tokenize(case):
    tokenizer = build_tokenizer(case["size"], case["tokenizer"])
    encoded = [tokenizer.encode(text) for text in case["texts"]]
    decoded = [[tokenizer.decode(part) for part in (ids, ids[:3], ids[3:])] for ids in encoded]
    return {"ids": checksums(encoded), "texts": checksums(decoded)}


def chunk(case):
    """Under the package's own config of this name: each chunk's tokens, and its frames after the end."""
    tokenizer, config = build_tokenizer(case["size"], case["tokenizer"]), load_config(CONFIGS_DIR / case["config"])

    def generate(text_to_generate, frames_after_eos, **others):
        yield [tokenizer.encode(text_to_generate), frames_after_eos]

    model = SimpleNamespace(**dict(config) | case["changes"], _generate_audio_stream_short_text=generate)
    model.flow_lm = SimpleNamespace(conditioner=SimpleNamespace(tokenizer=tokenizer))

    def chunks(text):
        try:
            return list(TTSModel.generate_audio_stream(model, None, text))
        except ValueError:  # tidying left nothing of the text, or of one chunk
            return None

    return {"chunks": checksums(map(chunks, case["texts"]))}


KINDS = {"speak": speak, "tokenize": tokenize, "chunk": chunk}

if __name__ == "__main__":
    cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    results = {name: KINDS[case["kind"]](case) for name, case in cases.items()}
    np.savez(sys.argv[2], **{f"{name}/{key}": array for name in results for key, array in results[name].items()})
