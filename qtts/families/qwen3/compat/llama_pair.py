"""From llama.cpp's backbone and mmproj to our GGUF pair."""

import dataclasses
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGML_QUANT_SIZES, LlamaFileType
from numpy.typing import NDArray

from qtts.errors import ModelError
from qtts.families.base import HOW_TO_CONVERT
from qtts.families.qwen3.config import ARCHITECTURE, CODEC_IDS, TEXT_IDS, Config, VocoderConfig
from qtts.families.qwen3.convert import pair_conversion
from qtts.families.qwen3.files import require_matching_codec
from qtts.families.qwen3.keys import DIALECTS, FRAME_LIMIT, codec_keys, talker_keys, tokenizer_keys
from qtts.families.qwen3.layout import codec_entries, talker_entries
from qtts.families.qwen3.tokenizer import ADDED, NORMAL, UNUSED
from qtts.files.fields import Fields
from qtts.files.hub import Source
from qtts.options import check_quant
from qtts.weights.checkpoint import Checkpoint
from qtts.weights.conversion import Conversion, TensorEntry
from qtts.weights.gguf_file import GGUFFile, TensorInfo, TensorType
from qtts.weights.gguf_writer import Pending
from qtts.weights.provenance import general_keys

log = logging.getLogger("qtts")

# What the files do not say, and llama.cpp takes for granted too. So are the codec's strides and window.
_PREDICTOR_ROPE_BASE, _DECODER_HEADS, _ENCODER_HEADS = 1e6, 16, 8
_TEXT_TOKENS = ("<|im_start|>", "<|im_end|>", "<tts_pad>", "<tts_text_bos>", "<tts_text_eod>")
_SLAB_ROWS = 512

# From our tensor names to theirs. Every rule that fits is applied, in order.
_NAMES: dict[str, Any] = {
    r"^talker\.text_embd": "token_embd",
    r"^talker\.codec_head": "output",
    r"^talker\.codec_embd": "a.gen.code.out_embd",
    r"^talker\.": "",
    r"^code_pred\.codec_embd\.\d+": "a.gen.code.embd",
    r"^code_pred\.lm_head\.\d+": "a.gen.code.head",
    r"^code_pred\.mtp_proj": "a.gen.code.proj_in",
    r"^code_pred": "a.gen.code",
    r"^spk_enc\.conv0": "a.conv1d.0",
    r"^spk_enc\.mfa": "a.conv_out",
    r"^spk_enc\.fc": "mm.a.fc",
    r"^spk_enc\.asp\.conv": "a.asp_attn",
    r"^spk_enc\.asp\.tdnn": "a.asp_tdnn",
    r"^spk_enc(.*)tdnn": r"a\1conv_pw",
    r"^spk_enc(.*)res2net": r"a\1res2",
    r"^spk_enc(.*)se\.": r"a\1se_",
    r"vq_(first|semantic)": "quant.first",
    r"vq_(rest|acoustic)": "quant.rest",
    r"\d+\.codebook$": "codebook.weight",
    r"put_proj": "_proj",
    r"pre_tfm\.norm": "tfm.output_norm",
    r"pre_tfm": "tfm",
    r"upsample\.(\d)": r"up.blk.\1",
    r"pwconv": "pw",
    r"\.dec\.0\.conv": ".dac.entry",
    r"\.dec\.[56]\.": ".dac.post_",
    r"\.dec\.(\d)": lambda found: f".dac.blk.{int(found[1]) - 1}",
    r"\.conv_t\.": ".conv.",
    r"^tok_dec": "a.gen.wav",
    r"^tok_enc\.conv\.0": "a.seanet.conv_in",
    r"^tok_enc\.conv\.14": "a.seanet.conv_out",
    r"^tok_enc\.conv\.(\d+)": lambda found: f"a.seanet.blk.{int(found[1]) // 3 - 1}.scale_conv",
    r"^tok_enc\.res\.(\d+)\.blk\.1": lambda found: f"a.seanet.blk.{int(found[1]) // 3}.res_conv1",
    r"^tok_enc\.res\.(\d+)\.blk\.3": lambda found: f"a.seanet.blk.{int(found[1]) // 3}.res_conv2",
    r"^tok_enc\.downsample": "a.downsample.conv",
    r"^tok_enc\.blk": "a.gen.enc.tfm.blk",
    r"^tok_enc": "a.gen.enc",
    r"^(a\..*)attn_output": r"\1attn_out",
    r"^(a\..*)attn_norm": r"\1ln1",
    r"^(a\..*)ffn_norm": r"\1ln2",
    r"attn_scale": "ls1.weight",
    r"ffn_scale": "ls2.weight",
}
_STACKED = re.compile(r"(?:codec_embd|lm_head|vq_rest|vq_acoustic)\.(\d+)\.")  # 15 of ours are one of theirs
_NOT_STORED = re.compile(r"talker\.text_proj|tok_enc\.vq_\w+\.output_proj")
_NOT_NEEDED = re.compile(r"a\.gen\.wav\.quant\.\w+\.in_proj")


def _their_name(name: str) -> str:
    for ours, theirs in _NAMES.items():
        name = re.sub(ours, theirs, name)
    return name


def _rows(file: GGUFFile, name: str) -> int:
    return file.info(f"{name}.weight").shape[0]


def _count(file: GGUFFile, pattern: str) -> int:
    return sum(bool(re.fullmatch(rf"{pattern}\.weight", name)) for name in file.tensors)


def _is_quantised(kind: TensorType) -> bool:
    return GGML_QUANT_SIZES[kind][0] > 1


def _type_of(file: GGUFFile) -> str:
    """Name a file's weight type as llama.cpp's file names do, such as q4_k_m."""
    known = {int(kind): kind.name.partition("_")[2] for kind in LlamaFileType if kind is not LlamaFileType.GUESSED}
    stated = known.get(file.fields.integer("general.file_type", -1, least=0))
    return (stated or max(file.tensors.values(), key=lambda tensor: tensor.size).type.name).lower()


def _stack(file: GGUFFile, blocks: str, heads: int, kv_heads: int) -> dict[str, Any]:
    return {
        "num_hidden_layers": _count(file, rf"{blocks}\.\d+\.attn_q"),
        "hidden_size": file.info(f"{blocks}.0.attn_q.weight").shape[-1],
        "intermediate_size": _rows(file, f"{blocks}.0.ffn_up"),
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "head_dim": _rows(file, f"{blocks}.0.attn_q") // heads,
    }


def _language_model(file: GGUFFile, blocks: str, keys: Fields, eps: str) -> dict[str, Any]:
    heads = keys.integer("attention.head_count"), keys.integer("attention.head_count_kv")
    stated = {"num_hidden_layers": keys.integer("block_count"), "rms_norm_eps": keys.number(f"attention.{eps}")}
    return _stack(file, blocks, *heads) | stated


def _speaker_encoder(mmproj: GGUFFile) -> dict[str, Any]:
    stages = ("a.conv1d.0", *(f"a.blk.{index}.conv_pw1" for index in (1, 2, 3)), "a.conv_out")
    return {
        "enc_dim": _rows(mmproj, "mm.a.fc"),
        "enc_channels": [_rows(mmproj, stage) for stage in stages],
        "enc_attention_channels": _rows(mmproj, "a.asp_tdnn"),
        "enc_se_channels": _rows(mmproj, "a.blk.1.se_conv1"),
    }


def _talker_keys(backbone: GGUFFile, mmproj: GGUFFile, tokens: list[str]) -> dict[str, Any]:
    """Rebuild the checkpoint's config, and convert that. `tokens` are the text's and then the codec's."""
    keys, codes = backbone.fields.under(backbone.architecture), _rows(backbone, "output")
    keys.require({"rope.scaling.type": None})
    text, codec = tokens[:-codes], tokens[-codes:]

    def id_of(token: str, among: list[str]) -> int:
        if token not in among:
            raise ModelError(f"{backbone.path} lacks the token {token}. {HOW_TO_CONVERT}")
        return among.index(token)

    def named(kind: str) -> dict[str, int]:
        return {found[1]: at for at, token in enumerate(codec) if (found := re.fullmatch(rf"<\|{kind}_(.+)\|>", token))}

    languages, speakers, has_encoder = named("codec_language"), named("spk"), "mm.a.fc.weight" in mmproj.tensors
    heads = (1, 1, *mmproj.info("a.gen.code.head.weight").shape)[-3:]
    predictor = _language_model(mmproj, "a.gen.code.blk", mmproj.fields.under("clip.gen.audio"), "layer_norm_epsilon")
    talker = _language_model(backbone, "blk", keys, "layer_norm_rms_epsilon")
    special = ("codec_eos_token" if name == "eos" else f"codec_{name}" for name in CODEC_IDS)
    talker |= {
        "vocab_size": codes,
        "text_vocab_size": len(text),
        "text_hidden_size": talker["hidden_size"],
        "num_code_groups": heads[0] + 1,
        "max_position_embeddings": keys.integer("context_length", None),
        "rope_theta": keys.number("rope.freq_base"),
        "rope_scaling": {"interleaved": True, "mrope_section": keys.integers("rope.dimension_sections", least=0)[:3]},
        "code_predictor_config": predictor | {"vocab_size": heads[-2], "rope_theta": _PREDICTOR_ROPE_BASE},
        "codec_language_id": languages,
        "spk_id": speakers,
        "spk_is_dialect": {name: dialect for name, dialect in DIALECTS.items() if dialect in languages},
        **{f"{name}_id": id_of(f"<|{name}|>", codec) for name in special},
    }
    config = {
        "tts_model_type": "custom_voice" if speakers else "base" if has_encoder else "voice_design",
        "tts_model_size": "0b6" if predictor["hidden_size"] == talker["hidden_size"] else "1b7",
        "talker_config": talker,
        "speaker_encoder_config": _speaker_encoder(mmproj) if has_encoder else None,
        **{f"{name}_token_id": id_of(token, text) for name, token in zip(TEXT_IDS, _TEXT_TOKENS, strict=True)},
    }
    sampling = {"temperature": "temp", "top_k": "top_k", "top_p": "top_p", "repetition_penalty": "penalty_repeat"}
    generation = {ours: backbone.fields.values.get(f"general.sampling.{theirs}") for ours, theirs in sampling.items()}
    generation["max_new_tokens"] = FRAME_LIMIT
    ours = talker_keys(Fields(config, backbone.path), Fields(generation, backbone.path), has_encoder)
    return ours | {f"{ARCHITECTURE}.talker.text_feed_forward_length": 2 * talker["hidden_size"]}


def _tokenizer_keys(backbone: GGUFFile, text: list[str]) -> dict[str, Any]:
    keys = backbone.fields.under("tokenizer.ggml")
    kinds = [kind if kind in (NORMAL, UNUSED) else ADDED for kind in keys.integers("token_type", least=0)]
    keys.text("model", among=("gpt2",))
    return tokenizer_keys(text, kinds[: len(text)], keys.texts("merges"))


def _codec_keys(mmproj: GGUFFile, has_encoder: bool) -> dict[str, Any]:
    decoder = _stack(mmproj, "a.gen.wav.tfm.blk", _DECODER_HEADS, _DECODER_HEADS) | {
        "codebook_size": _rows(mmproj, "a.gen.wav.quant.first.codebook"),
        "codebook_dim": _rows(mmproj, "a.gen.wav.quant.first.out_proj"),
        "latent_dim": _rows(mmproj, "a.gen.wav.pre_conv"),
        "decoder_dim": _rows(mmproj, "a.gen.wav.dac.entry"),
    }
    encoder = {}
    if has_encoder:
        inner = _rows(mmproj, "a.gen.enc.quant.first.in_proj")
        encoder = _stack(mmproj, "a.gen.enc.tfm.blk", _ENCODER_HEADS, _ENCODER_HEADS) | {
            "num_filters": _rows(mmproj, "a.seanet.conv_in"),
            "codebook_dim": inner,
            "vector_quantization_hidden_dimension": inner,
        }
    return codec_keys(Fields({"decoder_config": decoder, "encoder_config": encoder}, mmproj.path))


def _unchanging_projection(width: int) -> Iterator[Pending]:
    """Their text table is already projected. Since silu(x) - silu(-x) is x, every engine's projection passes it on."""

    def signs() -> NDArray[np.float32]:
        return np.eye(2 * width, width, dtype=np.float32) - np.eye(2 * width, width, -width, dtype=np.float32)

    for name, shape, slabs in (
        ("fc1.weight", (2 * width, width), lambda: [signs()]),
        ("fc1.bias", (2 * width,), lambda: [np.zeros(2 * width, np.float32)]),
        ("fc2.weight", (width, 2 * width), lambda: [np.ascontiguousarray(signs().T)]),
        ("fc2.bias", (width,), lambda: [np.zeros(width, np.float32)]),
    ):
        kind = TensorType.F16 if len(shape) == 2 else TensorType.F32
        yield Pending(TensorInfo(f"talker.text_proj.{name}", shape, kind), slabs)


def _part(whole: TensorInfo, shape: tuple[int, ...], skipped: int) -> TensorInfo:
    """The values that follow this many others."""
    return TensorInfo(whole.name, shape, whole.type, whole.offset + whole.nbytes * skipped // whole.size)


class _Tensors(Checkpoint):
    """The tensors of the two files, by our names and with our shapes."""

    def __init__(self, backbone: GGUFFile, mmproj: GGUFFile, entries: list[TensorEntry], config: Config) -> None:
        self.places: dict[str, tuple[GGUFFile, TensorInfo]] = {}
        width, text, codes = config.talker.width, config.text_vocabulary, config.talker_vocabulary
        table = backbone.info("token_embd.weight", (text + codes, width))
        for entry in entries:
            name, stacked = _their_name(entry.source), _STACKED.search(entry.source)
            file = mmproj if name.startswith(("a.", "mm.")) else backbone
            if name == table.name:
                tensor = _part(table, entry.shape, 0)
            elif stacked:
                whole = file.info(name, (config.codebooks - 1, *entry.shape))
                tensor = _part(whole, entry.shape, int(stacked[1]) * whole.size // whole.shape[0])
            else:
                tensor = file.info(name, entry.shape)
            self.places[entry.source] = file, tensor
        used = {tensor.name for _, tensor in self.places.values()}
        for file in (backbone, mmproj):
            if unknown := [name for name in file.tensors if name not in used and not _NOT_NEEDED.match(name)]:
                raise ModelError(f"{file.path} has the tensor {unknown[0][:80]!r}, unknown to qtts. {HOW_TO_CONVERT}")
        # Both files hold the first codebook's table, which tells whether they belong together.
        name = "talker.codec_embd.weight"
        copies = self.places[name], (backbone, _part(table, (codes, width), text * width))
        one, other = (file.widen(tensor, file.read(tensor)) for file, tensor in copies)
        if np.linalg.norm(one - other) > np.linalg.norm(one) / 2:  # 2-bit weights stay within this
            raise _mismatch(backbone, mmproj)
        self.places[name] = max(copies, key=lambda copy: copy[1].nbytes)

    def stored(self, name: str) -> Iterator[NDArray[np.uint8]]:
        file, tensor = self.places[name]
        rows = tensor.shape[0] if len(tensor.shape) > 1 else 1
        return (file.read(tensor, first, first + _SLAB_ROWS) for first in range(0, rows, _SLAB_ROWS))

    def slabs(self, name: str, first: int = 0, last: int | None = None) -> Iterator[NDArray[np.float32]]:
        file, tensor = self.places[name]
        for stored in self.stored(name):
            values = file.widen(tensor, stored)
            if name.endswith((".alpha", ".beta")):  # they store exp(alpha) and 1 / (exp(beta) + 1e-9)
                wide = np.maximum(values.astype(np.float64), 1e-45)
                wide = wide if name.endswith(".alpha") else np.maximum(1 / wide - 1e-9, 1e-45)
                values = np.log(wide).astype(np.float32)
            yield values

    def as_stored(self, entry: TensorEntry, *, shrinks: bool) -> Pending:
        """If it `shrinks`, a matrix of floats gets 8 bits."""
        kind = self.places[entry.source][1].type
        if entry.role == "float" or (shrinks and not _is_quantised(kind)):
            return entry.pending(self, "q8_0")
        return Pending(TensorInfo(entry.source, entry.shape, kind), lambda: self.stored(entry.source))


def _mismatch(backbone: GGUFFile, mmproj: GGUFFile) -> ModelError:
    return ModelError(f"{mmproj.path} belongs to another model than {backbone.path.name}. Get the mmproj made with it.")


def _stored_entries(entries: Iterator[TensorEntry]) -> list[TensorEntry]:
    kept = (entry for entry in entries if entry.target and not _NOT_STORED.match(entry.target))
    return [dataclasses.replace(entry, source=str(entry.target), usage=None) for entry in kept]


def plan(source: Source, backbone_path: Path, mmproj_path: Path, quant: str | None) -> Conversion:
    """With no `quant`, or the backbone's own, quantised matrices keep their stored types."""
    backbone, mmproj = GGUFFile(backbone_path), GGUFFile(mmproj_path)
    if backbone.fields.integer("split.count", 1, least=0) > 1:
        raise ModelError(f"{backbone.path} is one part of a split file. Join them with `llama-gguf-split --merge`.")
    if mmproj.info("a.gen.code.out_embd.weight").shape != backbone.info("output.weight").shape:
        raise _mismatch(backbone, mmproj)
    tokens, has_encoder = backbone.fields.texts("tokenizer.ggml.tokens"), "a.downsample.conv.weight" in mmproj.tensors
    talker_fields = Fields(_talker_keys(backbone, mmproj, tokens), backbone.path)
    codec_fields = Fields(_codec_keys(mmproj, has_encoder), mmproj.path)
    config = Config.read(talker_fields)
    require_matching_codec(config, VocoderConfig.read(codec_fields), mmproj.path)
    entries = _stored_entries(talker_entries(talker_fields))
    codec = [each for each in _stored_entries(codec_entries(codec_fields)) if has_encoder or "tok_dec" in each.source]
    tensors = _Tensors(backbone, mmproj, entries + codec, config)
    if config.mode == "base" and not has_encoder:
        log.warning(
            "%s has no codec encoder, so the model clones from the sound alone, with no transcript.", mmproj_path.name
        )

    own = _type_of(backbone)
    keeps, written = quant in (None, own), quant or own
    if keeps:
        # A quantised mmproj has the predictor's ffn_down in F32 for llama.cpp's sake, and each frame reads it 15 times.
        wants_small = quant is not None or _is_quantised(mmproj.info("a.gen.code.blk.0.ffn_up.weight").type)
        shrinks = wants_small and _is_quantised(backbone.info("blk.0.ffn_up.weight").type)
        talker = [tensors.as_stored(entry, shrinks=shrinks) for entry in entries]
    else:
        talker = [entry.pending(tensors, check_quant(written)) for entry in entries]
    inherited = ("license", "license.name", "license.link", *(("file_type", "quantization_version") if keeps else ()))
    keys = {key: backbone.fields.values[key] for name in inherited if (key := f"general.{name}") in backbone.fields}
    keys |= general_keys(source, written) | dict(talker_fields.values)
    keys |= _tokenizer_keys(backbone, tokens[: config.text_vocabulary])
    # The coarser of the two types. Even an F32 mmproj has its vocoder's kernels in F16.
    types = ("f16" if kind == "f32" else kind for kind in (own, _type_of(mmproj)))
    source_type = max(types, key=lambda kind: {"f16": 0, "bf16": 1, "q8_0": 2}.get(kind, 3))
    conversion = pair_conversion(
        keys,
        [*talker, *_unchanging_projection(config.talker.width)],
        dict(codec_fields.values),
        [entry.pending(tensors, "f32") for entry in codec],
        written,
        source_type,
    )
    return dataclasses.replace(conversion, main=None) if keeps else conversion  # nothing is left to calibrate
