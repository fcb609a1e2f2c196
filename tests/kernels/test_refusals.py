"""The kernels check nothing, so the builders must."""

from dataclasses import replace

import numpy as np
import pytest

from qtts.kernels.attention import attend, store_kv
from qtts.kernels.kv_cache import Attention, KVCache, Positions
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Activation, Norm, activate, combine, normalise
from qtts.kernels.sampling import sample
from qtts.kernels.tables import Table, embed
from qtts.kernels.tiles import Format, Matrix
from support import twins


def z(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def frozen(array):
    array.flags.writeable = False
    return array


MATRIX = twins.matrix(Format.Q8, z(5, 32))[0]
TABLE = Table(Format.F32, 32, z(3, 128, dtype=np.uint8))
SHAPE, IDS = Attention(1, 2, 1, 8, Format.F16, 1e4), z(2, 1, dtype=np.int32)
WRONG = {
    "source width": (lambda p: linear(p, z(2, 31), MATRIX, out=z(2, 5)), "shape"),
    "target width": (lambda p: linear(p, z(2, 32), MATRIX, out=z(2, 6)), "shape"),
    "source rows": (lambda p: linear(p, z(4, 32), MATRIX, out=z(2, 5)), "shape"),
    "bias": (lambda p: linear(p, z(2, 32), replace(MATRIX, bias=z(4)), out=z(2, 5)), "shape"),
    "float64": (lambda p: linear(p, z(2, 32, dtype=float), MATRIX, out=z(2, 5)), "float32"),
    "strided": (lambda p: linear(p, z(2, 64)[:, ::2], MATRIX, out=z(2, 5)), "contiguous"),
    "too many rows": (lambda p: linear(p, z(70_000, 32), MATRIX, out=z(70_000, 5)), "too many"),
    "read-only product": (lambda p: linear(p, z(2, 32), MATRIX, out=frozen(z(2, 5))), "read-only"),
    "read-only copy": (lambda p: combine(p, z(2, 5), out=frozen(z(2, 5))), "read-only"),
    "rows among streams": (lambda p: combine(p, z(3, 4), out=z(3, 4)), "divide"),
    "too wide": (lambda p: combine(p, z(2, 70_000), out=z(2, 70_000)), "too wide"),
    "factor": (lambda p: combine(p, z(2, 4), z(1, 4), out=z(2, 4)), "shape"),
    "norm weight": (lambda p: normalise(p, z(2, 4), Norm(z(5), 0), out=z(2, 4)), "shape"),
    "gate": (lambda p: activate(p, z(2, 4), Activation.SWIGLU, out=z(2, 4)), "shape"),
    "ids": (lambda p: embed(p, IDS.astype(np.int64), TABLE, out=z(2, 32)), "int32"),
    "table width": (lambda p: embed(p, IDS, TABLE, out=z(2, 31)), "shape"),
    "rules": (lambda p: sample(p, z(2, 9), z(2, 3), z(2, 1), out=IDS), "shape"),
    "marks": (lambda p: sample(p, z(2, 9), z(2, 4), z(2, 1), z(2, 8, dtype=np.uint8), out=IDS), "shape"),
    "qkv": (lambda p: store_kv(p, z(2, 24), Positions(SHAPE, 2), 0), "shape"),
    "layer": (lambda p: store_kv(p, z(2, 32), Positions(SHAPE, 2), 1), "positions"),
    "positions": (lambda p: attend(p, z(2, 16), Positions(SHAPE, 1), 0, out=z(2, 16)), "positions"),
    "foreign cache": (lambda p: Positions(SHAPE, 1).extend([KVCache(Attention(1, 2, 1, 8, Format.Q8))]), "cache"),
    "full pass": (lambda p: Positions(SHAPE, 1).extend([KVCache(SHAPE)] * 2), "do not fit"),
    "groups": (lambda p: Attention(1, 3, 2, 8, Format.F16), "share"),
    "odd rotation": (lambda p: Attention(1, 1, 1, 7, Format.F16, 1e4), "even"),
    "cache format": (lambda p: Attention(1, 1, 1, 8, Format.Q4), "cannot be Q4"),
    "negative window": (lambda p: Attention(1, 1, 1, 8, Format.F16, window=-1), "window"),
    "tiles": (lambda p: Matrix(Format.Q8, 50, 32, MATRIX.tiles), "bytes"),
    "table rows": (lambda p: Table(Format.F16, 32, TABLE.data), "rows"),
}


@pytest.mark.parametrize("build, message", WRONG.values(), ids=WRONG)
def test_builders_refuse(build, message):
    with pytest.raises(ValueError, match=message):
        build(Program(2))


@pytest.mark.parametrize("streams", [0, 3])
def test_a_team_refuses_a_batch_that_the_program_does_not_hold(team, streams):
    with pytest.raises(ValueError, match="1 to 2 streams"):
        team.run(Program(2), streams)
