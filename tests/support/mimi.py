"""The trained Mimi, which the hub has in transformers' layout, as the file that Kyutai's checkpoints hold."""

import re
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file

MODEL, REVISION = "kyutai/mimi", "89091b3e466eb6a9d11e537bf26b144f194978f7"
_HEADS = 8
_RENAMES = {  # applied in order
    r"^decoder\.layers\.(2|5|8|11)\.conv\.": r"decoder.model.\1.convtr.convtr.",
    r"^(..coder)\.layers\.(.*)\.conv\.": r"\1.model.\2.conv.conv.",
    r"^downsample\.conv": "downsample.conv.conv.conv",
    r"^upsample\.conv": "upsample.convtr.convtr.convtr",
    r"_transformer\.": "_transformer.transformer.",
    "input_layernorm": "norm1",
    "post_attention_layernorm": "norm2",
    "self_attn_layer_scale": "layer_scale_1",
    "mlp_layer_scale": "layer_scale_2",
    r"mlp\.fc": "linear",
    r"\.o_proj": ".out_proj",
    "semantic_residual_vector_quantizer": "rvq_first",
    "acoustic_residual_vector_quantizer": "rvq_rest",
    r"layers\.(\d+)\.codebook": r"vq.layers.\1._codebook",
    "embed_sum": "embedding_sum",
    "initialized": "_initialized",
}


def download():
    return Path(snapshot_download(MODEL, revision=REVISION, allow_patterns=["config.json", "model.safetensors"]))


def _renamed(name):
    for pattern, replacement in _RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _as_neighbours(matrix):
    """transformers rotates a head's first half with its second, and moshi each row with the next."""
    return matrix.reshape(_HEADS, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)


def write_for_moshi(downloaded, target):
    tensors = {_renamed(name): values for name, values in load_file(downloaded / "model.safetensors").items()}
    for attention in [name.removesuffix("q_proj.weight") for name in tensors if name.endswith("q_proj.weight")]:
        q, k, v = (tensors.pop(f"{attention}{part}_proj.weight") for part in "qkv")
        tensors[f"{attention}in_proj_weight"] = np.concatenate([_as_neighbours(q), _as_neighbours(k), v])
    save_file(tensors, target)
