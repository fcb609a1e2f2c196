"""Awkward texts, and the tokenizers and text settings that Pocket TTS's chunks are compared under."""

import base64
import json
import random
import zlib

from qtts.tools.generated.pieces import sentencepiece_model, tokenizer_json

SIZE = 1500  # tokens
_WORDS = "the a rain station I it's don’t ‘so’ Dr. e.g. élan über straße ßo ǆe ¿qué ¡ay 3.14 2. 7 1,000 x² ٣٣٣٣٣.٣٣٣٣٣"
_ODD = [
    "你好。",
    "👩‍👩‍👧",
    "cafe\u0301",
    "ﬁn",
    "½",
    "<s>",
    "<unk>",
    "<0x41>",
    "▁",
    '"Hi?",',
    "(so)",
    "[1]",
    "«oui»",
    "„ja“",
]
_MARKS = [*".,,;:!?…-–—\"'”’)]»", "...", "?!", '."', ".)", " .", " ,", "! ;", ",”", " -"]
_GAPS = ["", "  ", "   ", "\n", "\r\n", "\n\n", "\t", "\u00a0", "\u2028"]


def _text(draw):
    marked = draw.choice([0, 0.05, 0.2, 0.6])
    parts = [draw.choice(["", "", *_GAPS, *_MARKS[:3]])]
    for _ in range(draw.choice([1, 2, 4, 5, 6, 15, 40, 90])):
        parts.append(draw.choice(_ODD if draw.random() < 0.1 else _WORDS.split()))
        parts.append(draw.choice(_MARKS) if draw.random() < marked else "")
        parts.append(draw.choice(_GAPS) if draw.random() < 0.15 else " ")
    return "".join([*parts[:-1], draw.choice(["", draw.choice(_MARKS), draw.choice(_GAPS)])])


TEXTS = ["", " ", ".", '""', "()", "-", "a", "one two three four -", "It is 3. 4 follow."]
TEXTS += [_text(random.Random(seed)) for seed in range(150)]

# By name: the official config, our variant, and the changes to our settings and to both.
HABITS = {
    **{name: (name, name, {}, {}) for name in ("english", "french", "german", "italian", "spanish", "portuguese")},
    **{name: (name, name, {}, {}) for name in ("dutch", "english_7m_2026-10")},
    "padded": ("english_2026-01", "english", {"pad_with_spaces_for_short_inputs": True}, {}),
    "no-replacements": ("english", "english", {}, {"replace_characters": None}),
    "phonemes": ("english", "english", {}, {"capitalize_first_letter": False, "append_terminal_punctuation": False}),
}


def _community_json():
    """As converted from a model trained with the official script: BPE, NFKC, and spaces collapsed."""
    from sentencepiece import SentencePieceNormalizer, sentencepiece_model_pb2

    model = sentencepiece_model_pb2.ModelProto()
    model.ParseFromString(SentencePieceNormalizer(rule_name="nmt_nfkc").serialized_model_proto())
    table = base64.b64encode(model.normalizer_spec.precompiled_charsmap).decode()
    definition = json.loads(tokenizer_json(SIZE))
    definition["normalizer"]["normalizers"][:0] = [
        {"type": "Precompiled", "precompiled_charsmap": table},
        {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
        {"type": "Strip", "strip_left": True, "strip_right": True},
    ]
    ids = {piece: index for index, (piece, _) in enumerate(definition["model"]["vocab"])}
    halves = ([piece[:at], piece[at:]] for piece in ids for at in range(1, len(piece)))
    merges = [pair for pair in halves if all(half in ids for half in pair)]
    unknown = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return json.dumps(definition | {"model": {"type": "BPE", "vocab": ids, "merges": merges, **unknown}}).encode()


TOKENIZERS = {
    "unigram.json": lambda: tokenizer_json(SIZE),
    "unigram.model": lambda: sentencepiece_model(SIZE),
    "community.json": _community_json,
}
CHUNKED = [(name, "unigram.model" if "7m" in name else "unigram.json") for name in HABITS]
CHUNKED += [("padded", "unigram.model"), ("english", "community.json")]


def checksum(value):
    return zlib.crc32(json.dumps(value).encode())


def text_cases(folder):
    """For the oracle."""
    cases = {}
    for name, make in TOKENIZERS.items():
        (folder / name).write_bytes(make())
        cases[name] = {"kind": "tokenize", "tokenizer": str(folder / name), "size": SIZE, "texts": TEXTS}
    for name, tokenizer in CHUNKED:
        config, _, _, changes = HABITS[name]
        own = {"kind": "chunk", "config": f"{config}.yaml", "changes": changes}
        cases[f"{name}-{tokenizer}"] = cases[tokenizer] | own
    return cases
