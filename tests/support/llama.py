"""Small files in llama.cpp's layout, with no need of its converter."""

import functools

import gguf
import numpy as np

from qtts.families.qwen3.compat.llama_pair import _their_name
from qtts.families.qwen3.files import CODEC_FILE
from qtts.weights.gguf_file import GGUFFile, TensorType
from qtts.weights.gguf_writer import QUANTS, Pending, TensorInfo, write_gguf


def write(path, architecture, keys, tensors):
    """A tensor is an array of floats, or an array and its type."""
    pending = []
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, TensorType.F32)
        shape = gguf.quant_shape_from_byte_shape(values.shape, kind) if values.dtype == np.uint8 else values.shape
        pending.append(Pending(TensorInfo(name, shape, kind), functools.partial(list, [values])))
    write_gguf(path, architecture, keys, pending)
    return path


def rewritten(path, out, edit):
    """A copy, after `edit` has changed its keys and tensors."""
    file = GGUFFile(path)
    keys = {key: value for key, value in file.fields.values.items() if key != "general.architecture"}
    tensors = {name: file.floats(name) for name in file.tensors}
    edit(keys, tensors)
    return write(out, file.architecture, keys, tensors)


def _tensors(*files):
    """Theirs, from a model of ours. The slow tests check these names against the converter's."""
    stacks = {}
    for file in files:
        for name in file.tensors:
            if not name.startswith(("talker.text_proj", "tok_enc")):  # early mmprojs have no codec encoder
                values = file.floats(name)
                if name.endswith((".alpha", ".beta")):
                    values = np.exp(values if name.endswith("alpha") else -values)
                stacks.setdefault(_their_name(name), []).append(values)
    tensors = {name: np.stack(each) if len(each) > 1 else each[0] for name, each in stacks.items()}
    tensors["token_embd.weight"] = np.concatenate([tensors["token_embd.weight"], tensors["a.gen.code.out_embd.weight"]])
    return tensors


def write_pair(model, folder, name, quants):
    """From a converted model whose text table is as wide as its talker, as the 1.7B's is."""
    talker = GGUFFile(next(model.glob("qwen-talker-*.gguf")))
    tensors, ours = _tensors(talker, GGUFFile(model / CODEC_FILE)), talker.fields.under("qwen3-tts")
    codec, names = ours.under("codec"), [f"<|codec_{index}|>" for index in range(3072)]
    for kind in ("pad", "bos", "eos", "think", "nothink", "think_bos", "think_eos"):
        names[codec.integer(f"{kind}_id")] = f"<|codec_{'eos_token' if kind == 'eos' else kind}|>"
    for kind, prefix in (("language", "codec_language"), ("speaker", "spk")):
        for each, at in zip(codec.texts(f"{kind}_names", []), codec.integers(f"{kind}_ids", []), strict=True):
            names[at] = f"<|{prefix}_{each}|>"
    keys = {key.replace("qwen3-tts.talker", "qwen3tts"): value for key, value in talker.fields.values.items()}
    keys = {key: value for key, value in keys.items() if key.startswith(("qwen3tts", "tokenizer"))}
    padding = ours.integer("talker.text_vocab_size") - len(keys["tokenizer.ggml.tokens"])
    keys["tokenizer.ggml.tokens"] += [f"[PAD{index}]" for index in range(padding)] + names
    keys["tokenizer.ggml.token_type"] += [5] * padding + [3] * len(names)
    keys |= {"qwen3tts.rope.dimension_sections": [6, 5, 5, 0], "general.license": "apache-2.0"}
    predictor = {"projector_type": "qwen3tts_gen", "block_count": 2, "attention.layer_norm_epsilon": 1e-6}
    predictor |= {"attention.head_count": 4, "attention.head_count_kv": 2}
    files = {
        "": ("qwen3tts", keys),
        "mmproj-": ("clip", {f"clip.gen.audio.{key}": predictor[key] for key in predictor}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for (prefix, (architecture, own)), types in zip(files.items(), quants, strict=True):
        for quant in types:
            typed = {
                each: (values, QUANTS[quant.lower()]) if values.ndim > 1 and values.shape[-1] % 32 == 0 else values
                for each, values in tensors.items()
                if each.startswith(("a.", "mm.")) == bool(prefix)
            }
            stated = {"general.file_type": int(gguf.LlamaFileType[f"MOSTLY_{quant.upper()}"])}
            write(folder / f"{prefix}{name}-{quant}.gguf", architecture, own | stated, typed)
    return folder
