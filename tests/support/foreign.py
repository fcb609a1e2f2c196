"""Other engines' model files, written from their formats' descriptions with none of our converter."""

import json
import re

import gguf
import ml_dtypes  # noqa: F401  (teaches safetensors bfloat16)
import numpy as np
import onnx
from gguf import GGMLQuantizationType as Type
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

_LAYER = [
    (r"input_layernorm", "attn_norm"),
    (r"post_attention_layernorm", "ffn_norm"),
    (r"self_attn\.o_proj", "attn_output"),
    (r"self_attn\.(.)_proj", r"attn_\1"),
    (r"self_attn\.(.)_norm", r"attn_\1_norm"),
    (r"mlp\.(\w+)_proj", r"ffn_\1"),
    (r"self_attn_layer_scale\.scale", "attn_scale"),
    (r"mlp_layer_scale\.scale", "ffn_scale"),
    (r"\.layers\.", ".blk."),
]
_TALKER = [
    (r"^talker\.code_predictor", "code_pred"),
    (r"\.model\.norm", ".output_norm"),
    (r"\.model\.", "."),
    (r"_embedding", "_embd"),
    (r"text_projection\.linear_", "text_proj."),
    (r"small_to_mtp_projection", "mtp_proj"),
    *_LAYER,
]
_DECODER = [
    (r"^decoder\.", "tok_dec."),
    (r"quantizer\.rvq_", "vq_"),
    (r"vq\.layers\.(\d+)\._codebook\.embedding_sum", r"\1.codebook"),
    (r"pre_transformer", "pre_tfm"),
    (r"(upsample\.\d)\.[01]\.", r"\1."),
    (r"\.decoder\.5\.", ".dec.5.snake."),
    (r"\.decoder\.", ".dec."),
    (r"block\.0\.", "snake."),
    (r"block\.1\.conv", "conv_t"),
    (r"block\.([234])", lambda match: f"res.{int(match[1]) - 2}"),
    (r"(conv\d?)\.conv\.", r"\1."),
    *_LAYER,
]
_STACK_KEYS = {
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "block_count": "num_hidden_layers",
    "vocab_size": "vocab_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
    "attention.key_length": "head_dim",
    "attention.layer_norm_rms_epsilon": "rms_norm_eps",
}
_DECODER_KEYS = """latent_dim codebook_dim codebook_size decoder_dim hidden_size intermediate_size head_dim rms_norm_eps
num_attention_heads num_key_value_heads num_hidden_layers num_quantizers num_semantic_quantizers sliding_window
layer_scale_initial_scale upsample_rates upsampling_ratios"""
_PUBLISHED_DECODER = {  # for what a generated config leaves out
    "codebook_size": 2048,
    "num_quantizers": 16,
    "num_semantic_quantizers": 1,
    "sliding_window": 72,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
    "layer_scale_initial_scale": 0.01,
    "upsample_rates": [8, 5, 4, 3],
    "upsampling_ratios": [2, 2],
}
_TEXT_IDS = ("im_start", "im_end", "tts_pad", "tts_bos", "tts_eos")
REAL_TOKENS, REAL_ROWS = 151643, 151936


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def _renamed(name, rules):
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def _half_bytes(values):
    return values.astype(np.float16).view(np.uint8).reshape(len(values), 2)


def _steps(values, step, least, most):
    return np.rint(values / np.where(step == 0, 1, step)).clip(least, most)


def q4_k(values):
    """Blocks of 256: two half floats, eight 6-bit scales and minimums in 12 bytes, then 4-bit values."""
    groups = values.reshape(-1, 8, 32)
    low = -np.minimum(groups.min(-1), 0)
    step = (groups.max(-1) + low) / 15
    unit, low_unit = (each.max(-1, keepdims=True) / 63 for each in (step, low))
    scales, lows = _steps(step, unit, 0, 63), _steps(low, low_unit, 0, 63)
    q = _steps(groups + (lows * low_unit)[..., None], (scales * unit)[..., None], 0, 15).astype(np.uint8)
    scales, lows = scales.astype(np.uint8), lows.astype(np.uint8)
    packed = [each[:, :4] | each[:, 4:] >> 4 << 6 for each in (scales, lows)] + [scales[:, 4:] & 15 | lows[:, 4:] << 4]
    nibbles = (q[:, 0::2] | q[:, 1::2] << 4).reshape(-1, 128)
    return np.hstack([_half_bytes(unit), _half_bytes(low_unit), *packed, nibbles]).reshape(len(values), -1)


def q6_k(values):
    """Blocks of 256: the low 4 bits, the high 2 bits, sixteen 8-bit scales, then a half float."""
    groups = values.reshape(-1, 16, 16)
    step = np.abs(groups).max(-1) / 31
    unit = step.max(-1, keepdims=True) / 127
    scales = _steps(step, unit, 0, 127)
    q = (_steps(groups, (scales * unit)[..., None], -32, 31) + 32).astype(np.uint8).reshape(-1, 2, 4, 32)
    low = (q[:, :, :2] & 15 | q[:, :, 2:] << 4).reshape(-1, 128)
    high = sum(q[:, :, part] >> 4 << 2 * part for part in range(4)).reshape(-1, 64)
    return np.hstack([low, high, scales.astype(np.uint8), _half_bytes(unit)]).reshape(len(values), -1)


def write(path, architecture, keys, tensors=None, type_of=lambda name, values: Type.F32, widen=False):
    """With `widen`, the values are rounded to their types but stored as F32."""
    writer = gguf.GGUFWriter(path, architecture)
    adders = {bool: writer.add_bool, int: writer.add_uint32, float: writer.add_float32, str: writer.add_string}
    for key, value in keys.items():
        adders.get(type(value), writer.add_array)(key, value)
    for name, values in (tensors or {}).items():
        kind = type_of(name, values)
        stored = {Type.Q4_K: q4_k, Type.Q6_K: q6_k}.get(kind, lambda each, kind=kind: gguf.quantize(each, kind))(values)
        if widen:
            stored, kind = gguf.dequantize(stored, kind), Type.F32
        writer.add_tensor(name, stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _under(prefix, keys):
    return {f"{prefix}.{key}": value for key, value in keys.items()}


def _talker_tensors(checkpoint):
    tensors = load_file(checkpoint / "model.safetensors")
    return {_renamed(name, _TALKER): each.astype(np.float32) for name, each in tensors.items() if name[:6] == "talker"}


def _stack(config):
    return {key: config[name] for key, name in _STACK_KEYS.items()} | {"rope.freq_base": float(config["rope_theta"])}


def _codec_ids(talker, names):
    return {f"codec.{name}_id": talker["codec_eos_token_id" if name == "eos" else f"codec_{name}_id"] for name in names}


def _tokenizer(checkpoint, added, added_type):
    vocabulary = read_json(checkpoint / "vocab.json")
    lines = (checkpoint / "merges.txt").read_text(encoding="utf-8").split("\n")
    keys = {
        "model": "gpt2",
        "tokens": sorted(vocabulary, key=vocabulary.get) + added,
        "token_type": [1] * len(vocabulary) + [added_type] * len(added),
        "merges": [line for line in lines if line and not line.startswith("#")],
    }
    return _under("tokenizer.ggml", keys)


def write_qwentts_pair(checkpoint, folder, variant, widen=False):
    """qwentts.cpp's talker and codec, without the encoders."""

    def type_of(name, values):
        if variant == "F32" or values.ndim == 1 or ".vq_" in name:
            return Type.F32
        kind = Type[variant] if variant != "Q4_K_M" else Type.Q6_K if "_embd" in name else Type.Q4_K
        return Type.F16 if values.shape[-1] % gguf.GGML_QUANT_SIZES[kind][0] else kind

    folder.mkdir()
    config, generation = read_json(checkpoint / "config.json"), read_json(checkpoint / "generation_config.json")
    talker, general = config["talker_config"], {} if variant == "F32" else {"general.file_type": variant}
    keys = {
        "model_size": config["tts_model_size"],
        "model_type": config["tts_model_type"],
        "num_code_groups": talker["num_code_groups"],
        **_under("talker", _stack(talker) | {key: talker[key] for key in ("text_vocab_size", "text_hidden_size")}),
        **_under("code_pred", _stack(talker["code_predictor_config"])),
        **_codec_ids(talker, ("pad", "bos", "eos", "think", "nothink", "think_bos", "think_eos")),
        "codec.language_names": list(talker["codec_language_id"]),
        "codec.language_ids": list(talker["codec_language_id"].values()),
        **{f"text.{name}_id": config[f"{name}_token_id"] for name in _TEXT_IDS},
    }
    if speakers := talker["spk_id"]:
        dialects = [talker["spk_is_dialect"][name] or "" for name in speakers]
        columns = {"names": list(speakers), "ids": list(speakers.values()), "dialects": dialects}
        keys |= {f"codec.speaker_{key}": column for key, column in columns.items()}
    generation["subtalker_do_sample"] = generation.pop("subtalker_dosample")
    added = [
        each["content"] for each in read_json(checkpoint / "tokenizer_config.json")["added_tokens_decoder"].values()
    ]
    keys = _under("qwen3-tts", keys) | _under("generation", generation) | _tokenizer(checkpoint, added, 4) | general
    write(folder / f"qwen-talker-tiny-{variant}.gguf", "qwen3-tts", keys, _talker_tensors(checkpoint), type_of, widen)

    codec = read_json(checkpoint / "speech_tokenizer/config.json")
    decoder, stored, tensors = codec["decoder_config"], load_file(checkpoint / "speech_tokenizer/model.safetensors"), {}
    for name, values in stored.items():
        if name.endswith("embedding_sum"):
            values = values / np.maximum(stored[name.replace("embedding_sum", "cluster_usage")], 1e-5)[:, None]
        if name.startswith("decoder.") and not re.search(r"cluster_usage|rvq_\w+\.input_proj", name):
            dropped = variant != "F32" and values.ndim > 1 and len(values) == 1
            tensors[_renamed(name, _DECODER)] = values[0] if dropped else values
    decoder = _PUBLISHED_DECODER | decoder
    keys = {key: decoder[key] for key in _DECODER_KEYS.split()}
    keys |= {"rope_theta": float(decoder["rope_theta"]), "codebook_dim_internal": decoder["codebook_dim"] // 2}
    keys = _under("qwen3-tts-tokenizer", {"output_sample_rate": 24000} | _under("decoder", keys))
    write(
        folder / f"qwen-tokenizer-12hz-{variant}.gguf", "qwen3-tts-tokenizer", keys | general, tensors, type_of, widen
    )
    return folder


def write_qts_ggufs(checkpoint, folder, name, *, split=False, mode_keys=False, config_json=True, quant="f16"):
    """The qts engine's talker. A tiny checkpoint's special text rows move to their published ids."""

    def type_of(name, values):
        if values.ndim == 1 or name.startswith("code_pred."):
            return Type.F32
        return Type.Q8_0 if quant == "q8_0" and re.search(r"\.blk\.|text_proj", name) else Type.F16

    folder.mkdir(exist_ok=True)
    config, count = read_json(checkpoint / "config.json"), len(read_json(checkpoint / "vocab.json"))
    talker, predictor = config["talker_config"], config["talker_config"]["code_predictor_config"]
    tensors = {name.replace("mtp_proj", "input_proj"): each for name, each in _talker_tensors(checkpoint).items()}
    small, table = tensors["talker.text_embd.weight"], np.zeros((REAL_ROWS, talker["text_hidden_size"]), np.float16)
    table[:count] = small[:count]
    for key in (f"{each}_token_id" for each in _TEXT_IDS):
        table[config[key] - count + REAL_TOKENS] = small[config[key]]
        config[key] += REAL_TOKENS - count
    tensors["talker.text_embd.weight"] = table
    if "code_pred.input_proj.weight" in tensors:
        tensors["code_pred.codec_embd_projected.0.weight"] = np.ones((2048, predictor["hidden_size"]), np.float32)
    keys = _stack(talker) | _codec_ids(talker, ("pad", "bos", "eos")) | {"text_vocab_size": REAL_ROWS}
    keys |= {key: talker[key] for key in ("text_hidden_size", "num_code_groups")}
    keys |= {key: config[key] for key in ("tts_model_type", "tts_model_size") if mode_keys}
    own = {"layer_count": predictor["num_hidden_layers"]} | {
        key: predictor[key] for key in ("hidden_size", "vocab_size")
    }
    keys, own = _under("qwen3-tts", keys), _under("qwen3-tts.code_predictor", own)
    tokenizer = _tokenizer(checkpoint, [f"[PAD{count + index}]" for index in range(40)], 5)
    if split:
        theirs = {each: tensors.pop(each) for each in list(tensors) if each.startswith("code_pred.")}
        write(folder / f"{name}-talker-{quant}.gguf", "qwen3-tts", keys, tensors, type_of)
        write(folder / f"{name}-code-predictor-{quant}.gguf", "qwen3-tts", own, theirs, type_of)
        write(folder / f"{name}-tokenizer.gguf", "qwen3-tts", tokenizer)
    else:
        write(folder / f"{name}-{quant}.gguf", "qwen3-tts", keys | own | tokenizer, tensors, type_of)
    if config_json:
        (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder


def qts_vocoder(model, dropped=0):
    """A converted model's vocoder with the qts engine's inputs and outputs, less `dropped` samples at the start."""
    from qtts.families.qwen3.config import VocoderConfig
    from qtts.families.qwen3.vocoder_graph import plain_vocoder
    from qtts.graphs.builder import Graph
    from qtts.weights.gguf_file import GGUFFile

    codec = GGUFFile(next(model.glob("qwen-tokenizer-*")))
    builder = Graph(codec, streaming=False)
    plain_vocoder(builder, VocoderConfig.read(codec.fields), lambda layer, x: layer.in_steps(builder, x))
    inner = onnx.load_from_string(builder.serialise(""))
    onnx.load_external_data_for_model(inner, str(model))
    constants = {"zero": [0], "skip": [0], "from": [dropped], "to": [1 << 40]}
    nodes = [
        helper.make_node("Squeeze", ["audio_codes", "zero"], ["wide_codes"]),
        helper.make_node("Cast", ["wide_codes"], ["codes"], to=TensorProto.INT32),
        *inner.graph.node,
        helper.make_node("Slice", ["samples", "from", "to"], ["kept"]),
        helper.make_node("Unsqueeze", ["kept", "zero"], ["audio_values"]),
        helper.make_node("Shape", ["kept"], ["audio_lengths"]),
    ]
    port = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "vocoder",
        [port("audio_codes", TensorProto.INT64, ["batch", "frames", 16])],
        [port("audio_values", TensorProto.FLOAT, ["batch", "n"]), port("audio_lengths", TensorProto.INT64, ["batch"])],
        [
            *inner.graph.initializer,
            *(numpy_helper.from_array(np.int64(each), name) for name, each in constants.items()),
        ],
    )
    wrapped = helper.make_model(graph, opset_imports=inner.opset_import, ir_version=inner.ir_version)
    helper.set_model_props(wrapped, {"num_quantizers": "16", "output_sample_rate_hz": "24000"})
    return wrapped
