"""The official models of the catalogue. Their hub repositories hold no configs, so the settings are stated here."""

from typing import Any

from qtts.errors import ModelError
from qtts.families.base import NON_COMMERCIAL

GATED, OPEN = "kyutai/pocket-tts", "kyutai/pocket-tts-without-voice-cloning"
PRESET_REVISION = "a7056f505a4a8ca72d8b5fb1440071d6f1a35739"
_ENGLISH = "db04f0e653473e5c7333c69686ac92b7460b0c1d", PRESET_REVISION
_OTHERS = "3e82814a68665eec246ff649b14c71331f955c06", "1e08e6a23401048648a9fdcfde2f89348215c2a7"
_EARLIER = "2dd944b099d06bb9edbd221fef138685711d9bf0", "4e1e0a3e611c51c0b4ed8174fc10f32a54644303"
_TOKENIZERS = {
    "english": "00eac05ed3d16bdc3f6b5d598874019c34a89214",
    "french": "8843db76457a91db32077edf8dfcd1c0e3e755fd",
    "tiny": "08ffc58775e62aad9409511b9591c9af626270f3",
}
# Besides English: the characters that each language's text lacks, and those that become a comma.
_LANGUAGES = {
    "french": ("", "–:"),
    "german": ("", "–—"),
    "italian": ("", "–"),
    "spanish": ("¡¿", "–"),
    "portuguese": ("", "–"),
    "dutch": ("", "–"),
}
# The backbone, the text table's rank, the head, and the decoder's filters and layers.
_TINY: dict[str, tuple[dict[str, int], int | None, dict[str, Any], int, int]] = {
    "english_18m_2026-10": ({"d_model": 512, "num_heads": 8}, None, {"type": "drifting", "dim": 192}, 32, 12),
    "english_7m_2026-10": (
        {"d_model": 224, "num_heads": 8, "num_kv_heads": 2, "attn_dim": 512},
        64, {"type": "drifting", "dim": 192}, 32, 12,
    ),
    "english_2m_2026-10": (
        {"d_model": 112, "num_heads": 3, "num_kv_heads": 1, "attn_dim": 192, "dim_feedforward": 96},
        32, {"type": "pointwise", "dim": 64}, 24, 4,
    ),
}  # fmt: skip
VARIANTS = ("english", *_LANGUAGES, *(f"{language}_24l" for language in _LANGUAGES), *_TINY)
HOW_TO_CLONE = (
    f"accept the terms at https://huggingface.co/{GATED}, run `hf auth login` or set HF_TOKEN, then `qtts pull` "
    "the model again (or convert its config again)"
)
# The preset voices, by the licences of the recordings that they come from.
_BY_LICENCE = {
    "CC-BY-4.0": "alba anna azelma charles eponine eve fantine george jane mary michael paul vera",
    "CC0": "marius javert bill_boerst caro_davy peter_yearsley stuart_bell estelle",
    NON_COMMERCIAL: "cosette jean",
    "unconfirmed": "giovanni lola juergen rafael daan",
}
LICENCES = {name: licence for licence, names in _BY_LICENCE.items() for name in names.split()}
DEFAULTS = {
    "english": "alba",
    "french": "estelle",
    "german": "juergen",
    "italian": "giovanni",
    "spanish": "lola",
    "portuguese": "rafael",
    "dutch": "daan",
}
# By official config: the layer and number of each attention head that follows the text.
TEXT_HEADS = {
    "dutch": ((4, 5), (3, 9), (3, 14), (2, 0)),
    "dutch_24l": ((17, 13), (17, 11)),
    "english": ((3, 8), (2, 0)),
    "english_18m_2026-10": ((2, 7), (3, 4)),
    "english_18m_refl_2026-10": ((2, 7), (3, 4)),
    "english_2026-01": ((3, 8), (2, 0)),
    "english_2026-04": ((3, 8), (2, 0)),
    "english_2026-04_24l": ((14, 10), (17, 11), (15, 4)),
    "english_2026-09": ((3, 8), (2, 0)),
    "english_2026-09_2": ((3, 8), (2, 0)),
    "english_2026-09_24l": ((14, 10), (17, 11), (15, 4)),
    "english_2m_2026-10": ((5, 2), (2, 2), (2, 0), (3, 0)),
    "english_2m_refl_2026-10": ((5, 2), (2, 2)),
    "english_7m_2026-10": ((2, 7), (2, 5)),
    "english_7m_refl_2026-10": ((2, 7), (2, 5)),
    "english_drifting_26-09": ((2, 15),),
    "french": ((3, 9),),
    "french_24l": ((17, 13), (16, 9), (18, 5), (17, 11)),
    "german": ((3, 14), (3, 9), (3, 10)),
    "german_24l": ((17, 11), (15, 4)),
    "italian": ((3, 9), (4, 5), (3, 10)),
    "italian_24l": ((17, 13), (13, 10), (18, 5), (14, 10)),
    "portuguese": ((3, 9), (4, 2), (4, 5), (3, 14), (3, 4)),
    "portuguese_24l": ((17, 13), (18, 1), (20, 12)),
    "spanish": ((3, 9), (4, 2), (4, 5), (3, 10)),
    "spanish_24l": ((17, 13), (17, 11), (18, 1)),
}


def _seanet(width: int, filters: int, kernel: int) -> dict[str, Any]:
    kernels = {"kernel_size": kernel, "residual_kernel_size": 3, "last_kernel_size": 3}
    fixed = {"channels": 1, "n_residual_layers": 1, "dilation_base": 2, "pad_mode": "constant", "compress": 2}
    return {"dimension": width, "n_filters": filters, "ratios": [6, 5, 4], **kernels, **fixed}


def _transformer(width: int, heads: int, layers: int, feed_forward: int, window: int) -> dict[str, Any]:
    widths = {"d_model": width, "input_dimension": width, "output_dimensions": [width], "dim_feedforward": feed_forward}
    return {**widths, "num_heads": heads, "num_layers": layers, "context": window, "layer_scale": 0.01}


def variant_config(name: str) -> dict[str, Any]:
    """What the official YAML of this name says."""
    if name not in VARIANTS:
        raise ModelError(
            f"There is no Pocket TTS variant {name!r}. Give its YAML file, or one of: {', '.join(VARIANTS)}."
        )
    language, deep = name.partition("_")[0], name.endswith("_24l")
    gated, free = _ENGLISH if language == "english" else _OTHERS
    if deep and language not in ("french", "italian"):
        gated, free = _EARLIER
    deleted, commas = _LANGUAGES.get(language, ("", "–—" if name in _TINY else ""))
    if language != "english":
        deleted += '"“”„«»()[]'
    revision = _TOKENIZERS.get("tiny" if name in _TINY else language, _EARLIER[1])
    tokenizer = f"tokenizer.{'model' if name in _TINY else 'json'}@{revision}"
    backbone = {
        "d_model": 1024,
        "num_heads": 16,
        "num_layers": 24 if deep else 6,
        "hidden_scale": 4,
        "max_period": 10000,
    }
    table: dict[str, Any] = {
        "n_bins": 4000,
        "tokenizer": "tokenizers",
        "tokenizer_path": f"hf://{OPEN}/languages/{name}/{tokenizer}",
    }
    model = {"dtype": "float32", "insert_bos_before_voice": True, "flow": {"dim": 512, "depth": 6}}
    mimi = {"dtype": "float32", "sample_rate": 24000, "frame_rate": 12.5, "channels": 1, "inner_dim": 32}
    mimi |= {"seanet": _seanet(512, 64, 7), "transformer": _transformer(512, 8, 2, 2048, 250)}
    if name in _TINY:
        sizes, rank, flow, filters, layers = _TINY[name]
        backbone |= {"num_layers": 8, "hidden_scale": 1, **sizes}
        table |= {"tokenizer": "sentencepiece", "rank": rank}
        model |= {"flow": {"depth": 4, **flow}, "z_dim": 64}
        mimi |= {
            "decoder_seanet": _seanet(128, filters, 3),
            "decoder_transformer": _transformer(128, 4, layers, 384, 50),
        }
    decoded = 128 if name in _TINY else 512
    return {
        "weights_path": f"hf://{GATED}/languages/{name}/model.safetensors@{gated}",
        "weights_path_without_voice_cloning": f"hf://{OPEN}/languages/{name}/model.safetensors@{free}",
        "replace_characters": dict.fromkeys("’‘", "'") | dict.fromkeys(deleted, "") | dict.fromkeys(commas, ","),
        "remove_semicolons": language in ("french", "german"),
        "default_eos_threshold": -1.0 if name in _TINY else -4.0,
        "flow_lm": model | {"transformer": backbone, "lookup_table": table | {"dim": backbone["d_model"]}},
        "mimi": mimi | {"outer_dim": decoded, "quantizer": {"dimension": 32, "output_dimension": decoded}},
    }
