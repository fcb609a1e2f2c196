"""Made-up unigram vocabularies, which cut English into pieces of two or three letters as the real ones do."""

import itertools
import json
import string

_SPACE = "▁"
_CONTROLS = ("<unk>", "<s>", "</s>", "<pad>")


def _pieces(size: int) -> list[tuple[str, float]]:
    singles = _SPACE + string.ascii_letters + string.digits + ".,!?;:'\"()-…éèàüöäßñ"
    letters = "etaoinshrdlcumwfgypbvkjxqz"
    longer = ("".join(each) for count in (1, 2, 3) for each in itertools.product(_SPACE + letters, *[letters] * count))
    listed = itertools.islice(itertools.chain(_CONTROLS, singles, ["..."], longer), size)
    return [(piece, -5 - index / 4096) for index, piece in enumerate(listed)]  # distinct scores leave no ties


def sentencepiece_model(size: int) -> bytes:
    from sentencepiece import sentencepiece_model_pb2 as messages

    model = messages.ModelProto()
    model.normalizer_spec.name, model.normalizer_spec.remove_extra_whitespaces = "identity", False
    for piece, score in _pieces(size):
        kind = "UNKNOWN" if piece == "<unk>" else "CONTROL" if piece in _CONTROLS else "NORMAL"
        model.pieces.add(piece=piece, score=score, type=kind)
    return bytes(model.SerializeToString())


def tokenizer_json(size: int) -> bytes:
    spaces = {"type": "Metaspace", "replacement": _SPACE, "prepend_scheme": "always", "split": True}
    model = {"type": "Unigram", "unk_id": 0, "vocab": _pieces(size), "byte_fallback": False}
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": spaces, "decoder": spaces, "model": model}
    return json.dumps(definition).encode()
