"""Runs cases through the official qwen-tts package: `python qwen_oracle.py CASES.json RESULTS.npz`.

This needs torch, and imports nothing of qtts. A case names one of `KINDS`, which returns arrays by name.
"""

import functools
import importlib.util
import json
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from transformers import AutoTokenizer


@functools.cache
def load(checkpoint):
    if "torchaudio" not in sys.modules and importlib.util.find_spec("torchaudio") is None:
        # The package imports it for its 25 Hz codec, which these models do not have.
        for name in ("torchaudio", "torchaudio.compliance", "torchaudio.compliance.kaldi"):
            sys.modules[name] = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    from qwen_tts import Qwen3TTSModel

    return Qwen3TTSModel.from_pretrained(checkpoint, dtype=torch.float32)


def sampling_arguments(case):
    options = case["options"]
    arguments = {"max_new_tokens": case["frames"] + 1}  # the last token gives no frame
    if "draws" not in case:
        arguments |= {"do_sample": False, "subtalker_dosample": False}
    for name in ("temperature", "top_k", "top_p"):
        arguments[name] = options.get(name)
        arguments[f"subtalker_{name}"] = options.get(f"predictor_{name}", options.get(name))
    return arguments | {"repetition_penalty": options.get("repetition_penalty")}


def drawing_from(draws):
    """torch.multinomial with these uniform numbers, which it spends on the likeliest tokens first, as qtts does."""
    remaining = iter(draws)

    def multinomial(probabilities, num_samples):
        ordered, tokens = probabilities[0].double().sort(descending=True)
        place = torch.searchsorted(ordered.cumsum(0), next(remaining) * ordered.sum(), right=True)
        return tokens[place].reshape(1, 1)

    return mock.patch.object(torch, "multinomial", multinomial)


def generate(official, case):
    text, options, arguments = case["text"], case["options"], sampling_arguments(case)
    language, mode = options.get("language", "auto"), official.model.tts_model_type
    if mode == "custom_voice":
        official.generate_custom_voice(text, options["voice"], language, options.get("instruct"), **arguments)
    elif mode == "voice_design":
        official.generate_voice_design(text, options["instruct"], language, **arguments)
    elif "recording" in case:
        recording, transcript = (np.array(case["recording"], np.float32), case["rate"]), case["transcript"]
        (prompt,) = official.create_voice_clone_prompt(recording, transcript, x_vector_only_mode=not transcript)
        (samples,), _ = official.generate_voice_clone(text, language, voice_clone_prompt=[prompt], **arguments)
        reference = {"reference": prompt.ref_code.numpy().astype(np.int16)} if transcript else {}
        return {"embedding": prompt.ref_spk_embedding.numpy(), "samples": samples, **reference}
    else:  # the wrapper insists on a reference, and the model under it does not
        ids = official._tokenize_texts([official._build_assistant_text(text)])
        codes, _ = official.model.generate(ids, languages=[language], **official._merge_generate_kwargs(**arguments))
        official.model.speech_tokenizer.decode([{"audio_codes": codes[0]}])


def speak(case):
    """The codes that reach the vocoder, and the samples that leave it."""
    official, result = load(case["checkpoint"]), {}
    decode = official.model.speech_tokenizer.decode

    def watched(encoded):
        waves, rate = decode(encoded)
        result.update(codes=encoded[0]["audio_codes"].numpy().astype(np.int16), samples=waves[0])
        return waves, rate

    with mock.patch.object(official.model.speech_tokenizer, "decode", watched), drawing_from(case.get("draws", ())):
        result.update(generate(official, case) or {})
    return result


def tokenize(case):
    # Loaded plainly, as for a hub id. From a folder, the official wrapper swaps in another model's split pattern.
    tokenizer = AutoTokenizer.from_pretrained(case["checkpoint"])
    return {str(index): np.array(tokenizer(text)["input_ids"], np.int32) for index, text in enumerate(case["texts"])}


KINDS = {"speak": speak, "tokenize": tokenize}

if __name__ == "__main__":
    torch.set_num_threads(1)
    cases = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    with torch.inference_mode():
        results = {name: KINDS[case["kind"]](case) for name, case in cases.items()}
    np.savez(sys.argv[2], **{f"{name}/{key}": array for name in results for key, array in results[name].items()})
