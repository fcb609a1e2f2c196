"""Each file here is put together byte by byte from its format's description."""

import re
import struct

import numpy as np
import pytest

import qtts
from qtts.errors import OutputError, VoiceError

EMBEDDING = [0.5, -1.25, 3.0, 17.0]
CODES = [[first, *range(book, book + 14), 2047] for book, first in enumerate([1221, 2042, 509, 1522])]
FLAT = [code for frame in CODES for code in frame]
TEXT = "Zoë said 你好."


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def number(field, value):
    return varint(field << 3) + varint(value) if value else b""


def block(field, data):
    return varint(field << 3 | 2) + varint(len(data)) + data if data else b""


def repeated(field, wire_type, items, packed):
    return (
        block(field, b"".join(items)) if packed else b"".join(varint(field << 3 | wire_type) + each for each in items)
    )


def prompt(version=2, rate=24000, icl=1, only=0, text=TEXT, codes=FLAT, shape=(4, 16), vector=EMBEDDING, packed=True):
    zigzag = [varint(2 * code if code >= 0 else -2 * code - 1) for code in codes]
    ref_code = repeated(1, 0, map(varint, shape), packed) + repeated(2, 0, zigzag, packed)
    embedding = repeated(1, 0, [varint(4)], packed) + repeated(2, 5, [struct.pack("<f", x) for x in vector], packed)
    head = number(1, version) + block(2, b"memo.wav") + block(3, b"base") + number(4, rate)
    return head + number(5, only) + number(6, icl) + block(7, text.encode()) + block(8, ref_code) + block(9, embedding)


EMBEDDING_ONLY = {"icl": 0, "only": 1, "text": "", "codes": [], "shape": []}
BY_CODEBOOK = [frame[book] for book in range(16) for frame in CODES]
TRIO = {
    "me.rvq": sum(code << 11 * place for place, code in enumerate(BY_CODEBOOK)).to_bytes(4 * 22, "little"),
    "me.spk": struct.pack("<4f", *EMBEDDING),
    "me.txt": TEXT.encode(),
}


def write(folder, files):
    for name, data in files.items():
        if data is not None:
            (folder / name).write_bytes(data)
    return folder / next(iter(files))


def contents(voice):
    return voice.embedding.tolist(), None if voice.codes is None else voice.codes.tolist(), voice.transcript


@pytest.mark.parametrize("packed", [True, False])
def test_a_prompt_loads_from_a_path_and_from_bytes(tmp_path, packed, caplog):
    data = prompt(packed=packed)
    for source in data, write(tmp_path, {"me.pb": data}):
        assert contents(qtts.Voice.load(source)) == (EMBEDDING, CODES, TEXT)
    assert contents(qtts.Voice.load(prompt(packed=packed, **EMBEDDING_ONLY))) == (EMBEDDING, None, None)
    assert not caplog.messages


@pytest.mark.parametrize("changes", [{}, EMBEDDING_ONLY, {"rate": 16000}])
def test_a_prompt_is_written_back_byte_for_byte(tmp_path, changes):
    qtts.Voice.load(qtts.Voice.load(prompt(**changes)).to_bytes()).save(tmp_path / "out.pb")
    assert (tmp_path / "out.pb").read_bytes() == prompt(**changes)


def test_the_stand_in_encoder_gets_a_warning(caplog):
    qtts.Voice.load(prompt(rate=16000))
    assert "stand-in encoder" in caplog.text


def test_qwentts_files_load_and_are_written_byte_for_byte(tmp_path):
    assert contents(qtts.Voice.load(write(tmp_path, TRIO))) == (EMBEDDING, CODES, TEXT)
    assert contents(qtts.Voice.load(tmp_path / "me.spk")) == (EMBEDDING, None, None)
    (out := tmp_path / "out").mkdir()
    qtts.Voice.load(prompt()).save(out / "me.rvq")
    assert {path.name: path.read_bytes() for path in out.iterdir()} == TRIO


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_transcript_saved_on_windows(tmp_path, encoding):
    assert qtts.Voice.load(write(tmp_path, TRIO | {"me.txt": f"{TEXT}\r\n".encode(encoding)})).transcript == TEXT


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"me.pb": prompt()[:-3]}, "me.pb: it is cut short"),
        ({"me.pb": b""}, "me.pb"),
        ({"me.pb": prompt(version=3)}, "me.pb: its schema version is 3"),
        ({"me.pb": prompt(only=1)}, "me.pb: it must set exactly one"),
        ({"me.pb": prompt(text=" ")}, "me.pb: it has codes but no transcript"),
        ({"me.pb": prompt(shape=(16, 4))}, "me.pb: it has 64 codes in the shape [16, 4]"),
        ({"me.pb": prompt(codes=[-1, *FLAT[1:]])}, "me.pb: it has codes outside"),
        ({"me.pb": prompt(codes=[2048, *FLAT[1:]])}, "me.pb: it has codes outside"),
        ({"me.pb": prompt(vector=[1])}, "me.pb: its speaker embedding has 1 values"),
        ({"me.pb": prompt(vector=[1, 2, 3, np.nan])}, "me.pb: its speaker embedding holds NaN"),
        ({"me.spk": b"12345"}, "me.spk: its 5 bytes"),
        ({"me.spk": b""}, "me.spk"),
        (TRIO | {"me.rvq": bytes(23)}, "me.rvq: its 23 bytes"),
        (TRIO | {"me.spk": None}, "me.rvq needs its speaker embedding"),
        (TRIO | {"me.txt": None}, "me.rvq needs its transcript"),
        (TRIO | {"me.txt": b"\n"}, "me.txt is empty"),
        (TRIO | {"me.txt": b"Zo\xeb"}, "me.txt is not UTF-8"),
    ],
)
def test_a_damaged_file_is_named_in_one_line(tmp_path, files, words):
    with pytest.raises(VoiceError, match=re.escape(words)) as caught:
        qtts.Voice.load(write(tmp_path, files))
    assert "\n" not in str(caught.value)


def test_a_refused_rvq_writes_nothing(tmp_path):
    notes = write(tmp_path, {"me.txt": b"My shopping list"})
    with pytest.raises(OutputError, match="would overwrite"):
        qtts.Voice.load(prompt()).save(tmp_path / "me.rvq")
    with pytest.raises(VoiceError, match="no codes"):
        qtts.Voice(EMBEDDING).save(tmp_path / "other.rvq")
    assert list(tmp_path.iterdir()) == [notes] and notes.read_bytes() == b"My shopping list"


@pytest.mark.parametrize("sibling", ["me.txt", "me.spk"])
def test_replacing_an_rvq_replaces_no_file_beside_it(tmp_path, sibling):
    voice = qtts.Voice.load(prompt())
    for _ in range(2):
        voice.save(tmp_path / "me.rvq")
    (tmp_path / sibling).write_bytes(b"Mine")
    with pytest.raises(OutputError, match="would overwrite"):
        voice.save(tmp_path / "me.rvq")
    assert (tmp_path / sibling).read_bytes() == b"Mine"
