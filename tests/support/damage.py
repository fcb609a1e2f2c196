"""Seeded ways to damage files and messages. QTTS_DAMAGE_FACTOR multiplies the number of examples."""

import copy
import gc
import io
import json
import os
import random
import struct
import traceback
import zipfile

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import qtts
from qtts.weights.gguf_file import GGUFFile

FACTOR = int(os.environ.get("QTTS_DAMAGE_FACTOR", "1"))
NUMBERS = [0, 1, 2, 3, -1, 7, 64, 255, 4096, 1 << 20, 2**31, 2**32 - 1, 2**63 - 1]
ODD = [None, True, False, 0.0, 0.5, 1e-30, 1e30, float("nan"), float("inf"), 10**400, *NUMBERS]
ODD += ["", "x", "a\nb", "\0", "\ud800", "../x", "9" * 5000, [], [0], [[]], ["x"], [1 << 20] * 9, {}, {"a\nb": "x"}]
_LONG_KEYS = "tokenizer.ggml.tokens", "tokenizer.ggml.token_type"  # too slow to encode for each example


def survives(count, attempt, refusals=(qtts.Error,)):
    """`attempt(random)` must return, or refuse in one line, for each seed. A failure lists one seed for each fault."""
    faults, refused = {}, 0
    for seed in range(count * FACTOR):
        try:
            attempt(random.Random(seed))
        except Exception as error:
            if isinstance(error, refusals) and len(str(error).splitlines()) == 1:
                refused += 1
                continue
            place = "".join(traceback.format_tb(error.__traceback__)[-2:])
            faults.setdefault((type(error), place), f"Seed {seed}: {error!r:.300}\n{place}")
    assert not faults, "\n".join(faults.values())
    assert refused, "nothing was damaged enough to be refused"


def changed_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randrange(len(data) + 1)
        number = struct.pack("<q", random.choice(NUMBERS))[: random.choice([1, 2, 4, 8])]
        span, new = random.choice(
            [(len(number), number), (1, random.randbytes(1)), (1, b"9"), (0, data[at : at + 9]), (3, b"")]
        )
        data[at : at + span] = new
    return bytes(data[: random.randrange(len(data) + 1)] if random.random() < 0.1 else data)


def _places(values):
    for key in list(values) if isinstance(values, dict) else range(min(len(values), 3)):
        yield values, key
        if isinstance(values[key], dict | list):
            yield from _places(values[key])


def changed_values(values, random):
    """A copy with one value, at any depth, removed, nudged or replaced."""
    values = copy.deepcopy(values)
    owner, key = random.choice(list(_places(values)))
    old, way = owner[key], random.random()
    if way < 0.1:
        del owner[key]
    elif way < 0.6 and type(old) in (int, float):
        owner[key] = type(old)(random.choice([old + 1, old - 1, old * 2, old / 2, *NUMBERS[:10]]))
    else:
        owner[key] = copy.deepcopy(random.choice(ODD))
    return values


def replace(path, data):
    """As a new file, since the old one may still be mapped."""
    try:
        path.unlink(missing_ok=True)
    except PermissionError:  # on Windows, while the traceback of a failed load still holds the file
        gc.collect()
        path.unlink()
    path.write_bytes(data)
    return path


def _encoded(value):
    """The GGUF type and bytes of any value. What GGUF has no type for becomes JSON text."""
    if type(value) is list:
        items = [_encoded(each) for each in value]
        kind = items[0][0] if items else 8
        return 9, struct.pack("<IQ", kind, len(items)) + b"".join(data for _, data in items)
    if type(value) in (bool, float) or (type(value) is int and abs(value) < 2**63):
        kind, code = {bool: (7, "<?"), float: (12, "<d"), int: (11, "<q")}[type(value)]
        return kind, struct.pack(code, value)
    data = (value if type(value) is str else json.dumps(value)).encode(errors="surrogatepass")
    return 8, struct.pack("<Q", len(data)) + data


class Parts:
    """A GGUF file taken apart, to be put together wrongly. A tensor is [name, shape, type, offset]."""

    def __init__(self, path):
        file = GGUFFile(path)
        start = min(each.offset for each in file.tensors.values())
        self.keys = {
            key: json.loads(value) if key.endswith((".config", ".mimi")) else value
            for key, value in file.fields.values.items()
        }
        self.tensors = [[t.name, list(t.shape), int(t.type), t.offset - start] for t in file.tensors.values()]
        self.data = path.read_bytes()[start:]
        self._vocabulary = {key: _encoded(self.keys.pop(key)) for key in _LONG_KEYS if key in self.keys}

    def header(self, keys=None, tensors=None):
        keys = {key: _encoded(value) for key, value in (keys or self.keys).items()} | self._vocabulary
        tensors = tensors or self.tensors
        parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(keys))]
        for key, (kind, data) in keys.items():
            parts += [_encoded(key)[1], struct.pack("<I", kind), data]
        for name, shape, kind, offset in tensors:
            parts += [_encoded(name)[1], struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, offset)]
        header = b"".join(parts)
        return header + bytes(-len(header) % 32)

    def with_tensor(self, index, *new):
        return self.header(tensors=[*self.tensors[:index], *new, *self.tensors[index + 1 :]]) + self.data

    def changed(self, random):
        way = random.random()
        if way < 0.6:
            return self.header(changed_values(self.keys, random)) + self.data
        if way < 0.7:
            return changed_bytes(self.header(), random) + self.data
        index = random.randrange(len(self.tensors))
        name, shape, kind, offset = self.tensors[index]
        shapes = [shape[::-1], shape[1:], [1, *shape], [int(np.prod(shape))], [*shape[:-1], 32], [1, *shape[1:]]]
        wrong = [
            [name, random.choice(shapes), kind, offset],
            [name, shape, random.choice([0, 1, 2, 3, 8, 12, 14, 24, 26, 28, 30]), offset],
            [name, shape, kind, 8 * random.randrange(len(self.data) // 8)],
            [name + "\n", shape, kind, offset],
        ]
        return self.with_tensor(index, random.choice(wrong))


def first_frame(model, **options):
    with qtts.load(model, threads=1) as tts:
        limit = {"max_frames": 1} if "max_frames" in tts.options else {}
        samples = tts.speak("Hi.", seed=0, raw=True, **limit, **options).samples
    assert np.isfinite(samples).all()
    return samples


BOOK = {
    "META-INF/container.xml": b'<?xml version="1.0" encoding="utf-8"?><rootfile full-path="x/book.opf"/>',
    "META-INF/encryption.xml": b'<encryption><e:CipherReference URI="x/font.otf"/></encryption>',
    "x/book.opf": b'<package><item id="a" href="a%20b.xhtml#c"/><itemref idref="a"/></package>',
    "x/a b.xhtml": b"<!DOCTYPE html><head><title/></head><!-- c --><![CDATA[d]]><p>Tea &amp; &#99;ake.<br/></p>",
}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return data.getvalue()


PIPER_CONFIG = {
    "audio": {"sample_rate": 16000},
    "espeak": {"voice": "en-us"},
    "inference": {"noise_scale": 0.6, "length_scale": 1.0, "noise_w": 0.8},
    "phoneme_type": "text",
    "phoneme_id_map": {"_": [0], "^": [1], "$": [2], "H": [3], "i": [4], ".": [5]},
    "num_symbols": 6,
    "num_speakers": 1,
    "speaker_id_map": {},
}


def piper_graph():
    """It has a Piper voice's inputs, and gives its one weight as the samples."""
    ports = {"input": TensorProto.INT64, "input_lengths": TensorProto.INT64, "scales": TensorProto.FLOAT}
    graph = helper.make_graph(
        [helper.make_node("Abs", ["weight"], ["output"])],
        "voice",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in ports.items()],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.full(1024, 0.25, np.float32), "weight")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
