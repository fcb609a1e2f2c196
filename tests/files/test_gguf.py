"""Our reader against the `gguf` package's writer, and our writer against its reader."""

import contextlib
import os
import struct

import gguf
import numpy as np
import psutil
import pytest

from qtts.errors import ModelError
from qtts.weights.gguf_file import FORMAT_KEY, FORMAT_VERSION, GGUFFile, TensorInfo, TensorType, architecture_of
from qtts.weights.gguf_writer import QUANTS, Pending, matrix_type, write_gguf
from support.twins import noise

VALUES = noise(1, 5, 64)
LIBRARY_QUANTS = {name: kind for name, kind in QUANTS.items() if name != "q6_k"}  # those that `gguf` can write too
SCALARS = {f"int{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)}
SCALARS |= {f"uint{bits}": 2**bits - 1 for bits in (8, 16, 32, 64)}
SCALARS |= {"float32": 0.25, "float64": 0.1, "bool": True, "string": "声 é"}
LISTS = {"words": ["a", "", "声"], "numbers": [3, -1], "fractions": [0.5, 2.0]}


def add_every_key(writer):
    for key, values in LISTS.items():
        writer.add_array(key, values)
    for kind, value in SCALARS.items():
        getattr(writer, f"add_{kind}")(kind, value)


def test_every_type_of_key_is_read(foreign_gguf):
    path = foreign_gguf({"x": VALUES}, add_every_key)
    assert dict(GGUFFile(path).fields.values) == {"general.architecture": "example"} | LISTS | SCALARS
    assert architecture_of(path) == "example"


@pytest.mark.parametrize("kind", LIBRARY_QUANTS.values(), ids=LIBRARY_QUANTS)
@pytest.mark.parametrize("alignment", [32, 256])
def test_tensors_are_read(foreign_gguf, kind, alignment):
    stored, cube = gguf.quantize(VALUES, kind), noise(2, 3, 1, 7)
    tensors = {"cube": cube, "x": (stored, kind)}
    file = GGUFFile(foreign_gguf(tensors, lambda writer: writer.add_custom_alignment(alignment)))
    expected = gguf.dequantize(stored, kind)
    np.testing.assert_array_equal(file.floats("x", 5, 64), expected, strict=True)
    np.testing.assert_array_equal(file.floats("x", 5, 64, 1), expected[..., None], strict=True)
    np.testing.assert_array_equal(file.floats("cube"), cube, strict=True)
    np.testing.assert_array_equal(file.rows(file.info("x"), [4, 0, 4]), expected[[4, 0, 4]], strict=True)


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda file: file.info("y"), "lacks the tensor y"),
        (lambda file: file.info("x", (64, 5)), r"x has shape \(5, 64\)"),
        (lambda file: file.rows(file.info("x"), [5]), "outside the table x"),
        (lambda file: file.rows(file.info("x"), [-1]), "outside the table x"),
        (lambda file: file.floats("nan"), "nan holds NaN"),
        (lambda file: file.floats("whole"), "whole has the type I32"),
    ],
)
def test_a_wrong_tensor_is_named(foreign_gguf, ask, message):
    file = GGUFFile(foreign_gguf({"x": VALUES, "nan": np.float32([np.nan]), "whole": np.int32([1])}))
    with pytest.raises(ModelError, match=message):
        ask(file)


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1", "git-lfs pointer"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"RIFF" + bytes(40), "does not start with GGUF"),
        (b"GGUF" + struct.pack("<I", 9), "version 9"),
        (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "claims .* tensors"),
    ],
)
def test_another_kind_of_file_is_called_what_it_is(tmp_path, content, message):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises(ModelError, match=message):
        architecture_of(tmp_path / "model.gguf")


def test_a_file_cut_at_any_byte_is_refused(foreign_gguf):
    path = foreign_gguf({"x": noise(1, 8)}, add_every_key)
    whole = path.read_bytes()
    for size in range(1, len(whole)):
        cut = path.with_name(f"{size}.gguf")
        cut.write_bytes(whole[:size])
        with pytest.raises(ModelError, match="cut off"):
            GGUFFile(cut)


def test_a_damaged_byte_raises_only_our_error(foreign_gguf):
    path = foreign_gguf({"x": noise(1, 2, 4)}, add_every_key)
    whole, survivors = path.read_bytes(), 0
    for at in range(len(whole)):
        damaged = path.with_name(f"{at}.gguf")
        damaged.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        with contextlib.suppress(ModelError):
            file = GGUFFile(damaged)
            dict(file.fields.values)
            file.floats("x", 2, 4)
            survivors += 1
    assert 0 < survivors < len(whole) / 2


def test_a_newer_format_is_refused(foreign_gguf):
    with pytest.raises(ModelError, match="newer qtts"):
        GGUFFile(foreign_gguf({}, lambda writer: writer.add_uint32(FORMAT_KEY, FORMAT_VERSION + 1)))


def pending(name, values, kind):
    return Pending(TensorInfo(name, values.shape, kind), lambda: np.array_split(values, min(2, len(values))))


@pytest.mark.parametrize("kind", LIBRARY_QUANTS.values(), ids=LIBRARY_QUANTS)
def test_the_gguf_package_reads_what_we_write(tmp_path, kind):
    keys = {"flag": False, "count": 7, "rate": 0.5, "name": "声"} | LISTS
    tensors = {"odd": (noise(2, 3), TensorType.F32), "x": (VALUES, kind), "cube": (noise(3, 3, 2, 32), kind)}
    path, progress = tmp_path / "ours.gguf", []
    write_gguf(path, "example", keys, [pending(name, *each) for name, each in tensors.items()], progress.append)
    reader = gguf.GGUFReader(path)
    assert {key: reader.fields[key].contents() for key in keys} == keys
    assert reader.fields[FORMAT_KEY].contents() == FORMAT_VERSION
    assert sum(progress) == sum(values.size for values, _ in tensors.values())
    for found, (name, (values, stored_as)) in zip(reader.tensors, tensors.items(), strict=True):
        assert (found.name, found.tensor_type, tuple(found.shape[::-1])) == (name, stored_as, values.shape)
        assert found.data.tobytes() == gguf.quantize(values, stored_as).tobytes()


@pytest.mark.parametrize(
    "quant, value", [("f32", np.nan), ("bf16", np.inf), ("f16", 7e4), ("q8_0", 1e7), ("q4_0", 6e5)]
)
def test_a_value_that_cannot_be_stored_is_refused(tmp_path, quant, value):
    tensor = pending("x", np.full((1, 32), value, np.float32), QUANTS[quant])
    with pytest.raises(ModelError, match="tensor x holds"):
        write_gguf(tmp_path / "ours.gguf", "example", {}, [tensor])


def test_slabs_that_do_not_fill_their_tensor_are_refused(tmp_path):
    short = Pending(TensorInfo("x", (6, 64), TensorType.F32), lambda: [VALUES])
    with pytest.raises(ModelError, match="tensor x has 320 values instead of 384"):
        write_gguf(tmp_path / "ours.gguf", "example", {}, [short])


def test_odd_rows_stay_float_and_tables_keep_eight_bits():
    assert matrix_type("q4_0", 64) == TensorType.Q4_0
    assert [matrix_type("q6_k", columns).name for columns in (512, 576, 65)] == ["Q6_K", "Q8_0", "F32"]
    assert matrix_type("q4_0", 65) == TensorType.F32
    assert matrix_type("q4_0", 64, table=True) == TensorType.Q8_0
    assert matrix_type("f16", 65, table=True) == TensorType.F16


@pytest.mark.skipif(os.name != "posix", reason="Windows refuses to cut a mapped file")
def test_a_file_that_is_cut_while_open_is_our_error(foreign_gguf):
    file = GGUFFile(foreign_gguf({"x": noise(1, 256, 256)}))
    os.truncate(file.path, 100_000)
    with pytest.raises(ModelError, match="cut short"):
        file.floats("x")


def test_a_dropped_file_is_closed(foreign_gguf):
    path = foreign_gguf({"x": VALUES}).resolve()

    def is_open():
        return str(path) in [each.path for each in psutil.Process().open_files()]

    file = GGUFFile(path)
    assert is_open()
    del file
    assert not is_open()
