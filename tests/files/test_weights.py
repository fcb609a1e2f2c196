"""From a GGUF tensor of each type, through the cache, to what the kernels compute with it."""

import gguf
import numpy as np
import pytest

from qtts.errors import ModelError
from qtts.families.compiled import start_team
from qtts.kernels.product import linear
from qtts.kernels.tables import embed
from qtts.kernels.tiles import Format
from qtts.weights.gguf_file import GGUFFile, TensorType
from qtts.weights.tiles import load_weights
from support.twins import noise, run

pytestmark = pytest.mark.usefixtures("home")
WIDTH = 256
# `gguf` cannot write these, but any bytes make a valid block once its float16 factors, at these offsets, are finite.
FACTORS_AT = {"Q2_K": (80, 82), "Q3_K": (108,), "Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,), "IQ4_NL": (0,)}
EXACT = {"F32": "F32", "F16": "F16", "BF16": "BF16", "Q8_0": "Q8", "Q5_0": "Q5", "Q4_0": "Q4", "Q4_1": "Q4_OFFSET"}
EXACT |= {"Q6_K": "Q6"}
WIDENED = ["Q5_1", "Q2_K", "Q3_K", "Q5_K", "IQ4_NL"]
# Errors, as a share of the largest weight: float32 rounding, float16 rounding of scale and offset, half an int8 step.
FLOAT32, FLOAT16, INT8 = 1e-6, 2**-10, 0.5 / 127 + 2**-11
MATRICES = {name: (Format[kind], FLOAT32) for name, kind in EXACT.items()}
MATRICES |= {"Q4_K": (Format.Q4_OFFSET, FLOAT16)} | dict.fromkeys(WIDENED, (Format.Q8, INT8))


@pytest.fixture(scope="module")
def team():
    return start_team(1)


def tensor(name, rows, width=WIDTH, seed=1):
    kind = TensorType[name]
    if name not in FACTORS_AT:
        return gguf.quantize(noise(seed, rows, width), kind), kind
    (values, size), random = gguf.GGML_QUANT_SIZES[kind], np.random.default_rng(seed)
    blocks = random.integers(0, 256, (rows * width // values, size), np.uint8)
    for at in FACTORS_AT[name]:
        blocks[:, at : at + 2] = random.uniform(1e-3, 2e-3, (len(blocks), 1)).astype(np.float16).view(np.uint8)
    return blocks.reshape(rows, -1), kind


def values_of(team, matrix):
    target = np.empty((matrix.columns, matrix.rows), np.float32)
    return run(team, linear, target, np.eye(matrix.columns, dtype=np.float32), matrix).T


def assert_holds(found, tensors, error):
    expected = np.concatenate([gguf.dequantize(*each) for each in tensors])
    np.testing.assert_allclose(found, expected, rtol=0, atol=error * np.abs(expected).max())


def stacked(path, rows, width=WIDTH):
    return load_weights(GGUFFile(path), lambda weights: weights.stacked(rows, width))


@pytest.mark.parametrize("name", MATRICES)
def test_stacked_matrices_keep_their_values_across_slabs_and_tiles(team, foreign_gguf, name):
    rows = {"a": 261, "b": 1, "c": 21}
    tensors = {key: tensor(name, count, seed=count) for key, count in rows.items()}
    matrix, (kind, error) = stacked(foreign_gguf(tensors), rows), MATRICES[name]
    assert matrix.format == kind
    assert_holds(values_of(team, matrix), tensors.values(), error)


@pytest.mark.parametrize(
    "names, kind, error", [(("Q4_K", "Q6_K"), Format.Q8, INT8), (("Q8_0", "F16"), Format.F32, FLOAT32)]
)
def test_a_stack_of_mixed_types_takes_one_that_holds_them_all(team, foreign_gguf, names, kind, error):
    tensors = {name: tensor(name, 7) for name in names}
    matrix = stacked(foreign_gguf(tensors), dict.fromkeys(names, 7))
    assert matrix.format == kind
    assert_holds(values_of(team, matrix), tensors.values(), error)


@pytest.mark.parametrize("name, width", [*((name, WIDTH) for name in MATRICES), ("F32", 7), ("F16", 33), ("BF16", 33)])
def test_a_table_a_matrix_and_a_vector_share_a_file(team, foreign_gguf, name, width):
    tensors = {"table": tensor(name, 259, width), "matrix": tensor(name, 3, width, 2), "vector": noise(3, 5)}
    table, matrix, vector = load_weights(
        GGUFFile(foreign_gguf(tensors)),
        lambda weights: (
            weights.table("table", 259, width),
            weights.matrix("matrix", 3, width),
            weights.vector("vector", 5),
        ),
    )
    rows = run(team, embed, np.empty((259, width), np.float32), np.arange(259, dtype=np.int32)[:, None], table)
    assert_holds(rows, [tensors["table"]], 0 if name in ("F32", "F16", "BF16", "Q8_0") else FLOAT16)
    assert_holds(values_of(team, matrix), [tensors["matrix"]], MATRICES[name][1])
    np.testing.assert_array_equal(vector, tensors["vector"])


@pytest.mark.parametrize("name, at", [("F32", 0), ("F16", 0), ("Q8_0", 0), ("Q4_1", 2), ("Q4_K", 2), ("Q6_K", 208)])
def test_nan_is_refused_and_not_cached(home, foreign_gguf, name, at):
    stored, kind = tensor(name, 3)
    stored.view(np.uint8)[2, at : at + 4] = 0xFF
    with pytest.raises(ModelError, match="x holds NaN"):
        stacked(foreign_gguf({"x": (stored, kind)}), {"x": 3})
    assert not list(home.rglob("*tiles*"))


def test_a_quantised_row_is_not_taken_for_a_column(foreign_gguf):
    with pytest.raises(ModelError, match="x has shape"):
        stacked(foreign_gguf({"x": tensor("Q8_0", 1, 32)}), {"x": 32}, 1)


def test_the_cache_is_reused_and_rebuilt_when_cut_off(home, foreign_gguf):
    path = foreign_gguf({"x": tensor("Q8_0", 40)})
    expected = stacked(path, {"x": 40}).tiles.tobytes()
    (cached,) = home.rglob("tiles-*")
    written = cached.stat()
    assert stacked(path, {"x": 40}).tiles.tobytes() == expected
    assert (cached.stat().st_ino, cached.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    cached.write_bytes(expected[:100])
    assert stacked(path, {"x": 40}).tiles.tobytes() == expected


def test_weights_load_without_a_cache(team, home, foreign_gguf, caplog):
    home.write_text("a file where the folder should be")
    stored = tensor("Q4_0", 19)
    assert_holds(values_of(team, stacked(foreign_gguf({"x": stored}), {"x": 19})), [stored], FLOAT32)
    assert "without a cache" in caplog.text
