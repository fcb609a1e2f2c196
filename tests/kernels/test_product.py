import contextlib
import itertools

import numpy as np
import pytest

from qtts.families.compiled import start_team
from qtts.families.tuning import AHEAD, ROWS_AT_ONCE, RUNS
from qtts.kernels.config import Tuning
from qtts.kernels.product import linear
from qtts.kernels.program import Program
from qtts.kernels.tiles import Format
from support import twins
from support.twins import awkward, noise, run

pytestmark = pytest.mark.parametrize("kind", Format, ids=lambda kind: kind.name)


@pytest.mark.parametrize("rows, height, width", [(1, 1, 1), (3, 17, 33), (5, 16, 64), (7, 131, 95), (4, 701, 544)])
@pytest.mark.parametrize("biased", [False, True])
@pytest.mark.parametrize("accumulate", [False, True])
def test_product_matches_its_twin(team, guards, kind, rows, height, width, biased, accumulate):
    weights = noise(1, height, width)
    weights[1::3, :32] = 0
    source = guards.around(awkward(2, rows, width) if rows > 1 else noise(2, 1, width))
    bias, before = noise(3, height), noise(4, rows, height)
    matrix, exact = twins.matrix(kind, weights, guards.around(bias) if biased else None)
    target = guards.around(before) if accumulate else guards.empty(rows, height)
    run(team, linear, target, source, matrix, plus=target if accumulate else None)
    expected = twins.product(source, exact, kind) + biased * bias + accumulate * before
    np.testing.assert_array_less(np.abs(target - expected), twins.product_slack(source, exact))


def test_the_largest_values_do_not_saturate_integer_sums(team, guards, kind):
    signs = np.concatenate([np.ones((1, 64)), -np.ones((1, 64)), np.sign(noise(1, 5, 64))]).astype(np.float32)
    matrix, exact = twins.matrix(kind, signs)
    np.testing.assert_allclose(run(team, linear, guards.empty(7, 7), signs, matrix), signs @ exact.T, atol=1e-4)


def test_tiny_weights_keep_their_subnormal_scales(team, guards, kind):
    matrix, exact = twins.matrix(kind, noise(1, 9, 64) * 2e-5)
    source = noise(2, 2, 64)
    found = run(team, linear, guards.empty(2, 9), source, matrix)
    assert np.abs(found).max() > 1e-4
    np.testing.assert_allclose(found, twins.product(source, exact, kind), atol=1e-9)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_bad_activation_spoils_its_own_row_only(team, guards, kind, poison):
    source = noise(2, 3, 70)
    source[1, 40] = poison
    found = run(team, linear, guards.empty(3, 21), source, twins.matrix(kind, noise(1, 21, 70))[0])
    assert np.isfinite(found[[0, 2]]).all()
    assert not np.isfinite(found[1]).any()


def test_a_smaller_batch_gives_the_same_bits_and_leaves_other_rows_alone(team, guards, kind):
    matrix, source = twins.matrix(kind, noise(1, 531, 300))[0], awkward(2, 12, 300)
    whole = run(team, linear, guards.empty(12, 531), source, matrix)
    program, target = Program(6), guards.empty(12, 531)
    linear(program, source, matrix, out=target)
    for streams in (1, 2, 5):
        team.run(program, streams)
        np.testing.assert_array_equal(target[: 2 * streams], whole[: 2 * streams])
        assert np.isnan(target[2 * streams :]).all()


def test_every_tuning_gives_the_same_bits(team, guards, kind):
    matrix, source = twins.matrix(kind, noise(1, 211, 290), noise(3, 211))[0], awkward(2, 7, 290)
    expected = run(team, linear, guards.empty(7, 211), source, matrix)
    program, target = Program(7), guards.empty(7, 211)
    linear(program, source, matrix, out=target)
    with contextlib.closing(start_team(2)) as tuned:
        for tuning in itertools.starmap(Tuning, itertools.product(RUNS, AHEAD, ROWS_AT_ONCE)):
            target[:] = np.nan
            tuned.tune(tuning)
            with tuned.lend(tuning.ahead == AHEAD[0]):  # alone, a thread has all the tiles in its runs
                tuned.run(program, 7)
            np.testing.assert_array_equal(target, expected, err_msg=str(tuning))
