"""Run by test_capped.py with a folder of models: prints what each named kind of damage gives, under a memory cap."""

import io
import itertools
import json
import resource
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save

import qtts
from qtts.books.read.epub import read_epub
from qtts.files.voice_file import Contents
from qtts.voices.voice import voice_from
from qtts.weights.checkpoint import Checkpoint
from support.damage import BOOK, Parts, first_frame, replace, zipped

CAP = 1536 << 20
IMPOSTORS = {
    "empty": b"",
    "git-lfs pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "web page": b"<!DOCTYPE html><html><body>404</body></html>",
}


def first_matrix(parts):
    matrices = ((at, each) for at, each in enumerate(parts.tensors) if len(each[1]) == 2)
    return next((at, each) for at, each in matrices if ".blk.0." in each[0] and not each[0].startswith("tok_enc."))


def malformed(parts):
    """What the parser refuses, whatever the family."""
    whole, huge = parts.header() + parts.data, struct.pack("<Q", 1 << 40)
    index, tensor = first_matrix(parts)
    name, shape, kind, offset = tensor
    yield from IMPOSTORS.items()
    yield "cut in the header", whole[:300]
    yield "cut in the weights", whole[:-1000]
    for what, at in {"tensor count": 8, "key count": 16, "key length": 24, "text length": 56}.items():
        yield f"huge {what}", whole[:at] + huge + whole[at + 8 :]
    yield "huge shape", parts.with_tensor(index, [name, [1 << 40, 1 << 40], kind, offset])
    yield "offset past the end", parts.with_tensor(index, [name, shape, kind, 1 << 60])
    yield "odd offset", parts.with_tensor(index, [name, shape, kind, offset + 1])
    yield "unknown type", parts.with_tensor(index, [name, shape, 999, offset])
    yield "duplicate tensor", parts.with_tensor(index, tensor, tensor)


def unfit(parts):
    """What each family has to notice."""
    index, (name, shape, kind, offset) = first_matrix(parts)
    yield "wrong shape", parts.with_tensor(index, [name, [1, shape[1]], kind, offset])
    yield "integer type", parts.with_tensor(index, [name, shape, 26, offset])
    yield "missing tensor", parts.with_tensor(index)
    yield "NaN weight", parts.header() + parts.data[:offset] + b"\xff" * 4 + parts.data[offset + 4 :]


def zip_bomb():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("META-INF/container.xml", b" " * (65 << 20))
    return data.getvalue()


def entity_bomb():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(12))
    return zipped(BOOK | {"x/a b.xhtml": f'<!DOCTYPE html [<!ENTITY e0 "ha">{entities}]><p>&e12;</p>'})


def cases(root):
    """A name, the file, its damaged bytes, and what opens it."""
    for path in sorted(root.glob("*/*.gguf")):
        whole, parts = path.read_bytes(), Parts(path)
        for name, data in itertools.chain(unfit(parts), malformed(parts) if path.parent.name == "pocket" else ()):
            yield name, path, data, lambda path: first_frame(path.parent)
        replace(path, whole)
    tensors = save({"speaker_wavs": np.ones((1, 4, 4), np.float32)})
    broken = IMPOSTORS | {"cut off": tensors[:-1], "huge header": struct.pack("<Q", 1 << 40) + tensors[8:]}
    for name, data in broken.items():
        yield name, root / "model.safetensors", data, Checkpoint
        yield name, root / "voice.safetensors", data, qtts.Voice.load
    width = Parts(next(root.glob("qwen/*talker*"))).keys["qwen3-tts.talker.embedding_length"]
    for code in (-1, 1 << 20):
        held = {"embedding": np.ones(width, np.float32), "codes": np.full((2, 16), code, np.int32)}
        data = voice_from(Contents(family="qwen3", tensors=held, transcript="Hm.")).to_bytes()
        yield f"code {code}", root / "me.voice", data, lambda path: first_frame(root / "qwen", voice=path)
    for name, data in {"entity bomb": entity_bomb(), "zip bomb": zip_bomb()}.items():
        yield name, root / "book.epub", data, lambda path: read_epub(path.read_bytes(), str(path))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    for name, path, data, use in cases(Path(sys.argv[1])):
        try:
            use(replace(path, data))
            message = "It was accepted."
        except qtts.Error as error:
            message = str(error)
        print(json.dumps([name, path.name, message]))
