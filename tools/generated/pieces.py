"""Made-up unigram vocabularies, which cut English into pieces of two or three letters as the real ones do.

They are built like the released ones too: no normalising, a space in front, and bytes for what has no piece.
"""

import itertools
import json
import string

_SPACE = "▁"
_CONTROLS = ("<unk>", "<s>", "</s>", "<pad>")
_BYTES = tuple(f"<0x{value:02X}>" for value in range(256))


def _pieces(size: int) -> list[tuple[str, float]]:
    singles = _SPACE + string.ascii_letters + string.digits + ".,!?;:'\"()-…éèàüöäßñ"
    letters = "etaoinshrdlcumwfgypbvkjxqz"
    longer = ("".join(each) for count in (1, 2, 3) for each in itertools.product(_SPACE + letters, *[letters] * count))
    listed = itertools.islice(itertools.chain(_CONTROLS, _BYTES, singles, ["..."], longer), size)
    return [(piece, -5 - index / 4096) for index, piece in enumerate(listed)]  # distinct scores leave no ties


def sentencepiece_model(size: int) -> bytes:
    from sentencepiece import sentencepiece_model_pb2 as messages

    model = messages.ModelProto()  # type: ignore[attr-defined]  # protobuf makes its classes on import
    model.normalizer_spec.name, model.normalizer_spec.remove_extra_whitespaces = "identity", False
    model.trainer_spec.byte_fallback = True
    kinds = dict.fromkeys(_CONTROLS, "CONTROL") | dict.fromkeys(_BYTES, "BYTE") | {"<unk>": "UNKNOWN"}
    for piece, score in _pieces(size):
        model.pieces.add(piece=piece, score=score, type=kinds.get(piece, "NORMAL"))
    return bytes(model.SerializeToString())


def tokenizer_json(size: int) -> bytes:
    spaces = {"type": "Metaspace", "replacement": _SPACE, "prepend_scheme": "always", "split": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    definition = {
        "version": "1.0",
        "added_tokens": [{"id": index, "content": piece, **flags} for index, piece in enumerate(_CONTROLS)],
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": _SPACE}]},
        "pre_tokenizer": spaces,
        "decoder": {"type": "Sequence", "decoders": [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": _pieces(size), "byte_fallback": True},
    }
    return json.dumps(definition).encode()
