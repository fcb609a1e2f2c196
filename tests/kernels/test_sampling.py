import numpy as np
import pytest

from qtts.kernels.sampling import BANNED, FRESH, NOT_FINITE, SEEN, sample
from support import twins
from support.twins import noise, run

DRAWS = 2000
LAST_DRAW = np.nextafter(np.float32(1), np.float32(0))


@pytest.fixture
def draw(team, guards):
    """Tokens for evenly spaced draws, so that their shares are the distribution, with no chance involved."""

    def tokens(logits, temperature=1, top_k=0, top_p=1, penalty=1, marks=None, draws=None):
        draws = np.float32((np.arange(DRAWS) + 0.5) / DRAWS if draws is None else draws)[:, None]

        def each(row):
            return np.broadcast_to(row, (len(draws), len(row)))

        rules = each(np.float32([temperature, top_k, top_p, penalty]))
        operands = each(guards.around(np.float32(logits))), rules, draws
        marks = None if marks is None else each(np.uint8(marks))
        return run(team, sample, guards.empty(len(draws), 1, np.int32), *operands, marks)[:, 0]

    return tokens


@pytest.mark.parametrize("size", [1, 7, 301])
@pytest.mark.parametrize("temperature, penalty", [(1, 1), (0.6, 1.5)])
@pytest.mark.parametrize("top_k", [0, 1, 5, 300, 1000])
@pytest.mark.parametrize("top_p", [1, 0.8, 0])
def test_the_distribution_matches_its_twin(draw, size, temperature, penalty, top_k, top_p):
    logits, marks = 2 * noise(size, size), np.resize([FRESH, SEEN, FRESH, BANNED, SEEN], size)
    shares = np.bincount(draw(logits, temperature, top_k, top_p, penalty, marks), minlength=size) / DRAWS
    expected = twins.probabilities(logits, temperature, top_k, top_p, penalty, marks == SEEN, marks == BANNED)
    np.testing.assert_allclose(shares, expected, atol=1.01 / DRAWS)
    assert not shares[expected == 0].any()


def test_greedy_takes_the_first_of_the_best(draw):
    assert set(draw([1, 5, -2, 5], temperature=0)) == {1}


def test_greedy_obeys_the_penalty_and_bans(draw):
    assert set(draw([4, 3, 9], 0, penalty=2, marks=[SEEN, FRESH, BANNED])) == {1}
    assert set(draw([-2, -3], 0, penalty=2, marks=[SEEN, FRESH])) == {1}


def test_top_k_keeps_ties(draw):
    assert set(draw([2, 1, 3, 2, 0, 2, 1], top_k=2)) == {0, 2, 3, 5}
    assert set(draw(np.zeros(40), top_k=3)) == set(range(40))


@pytest.mark.parametrize("top_k", [0, 2])
def test_no_draw_takes_an_impossible_token(draw, top_k):
    """A float64 draw just under 1 becomes 1 in float32."""
    assert set(draw([0, twins.PLANTED, -twins.PLANTED], top_k=top_k, draws=[0, LAST_DRAW, 1])) == {1}


def test_a_tiny_temperature_is_greedy(draw):
    assert set(draw([1, 3, 2], temperature=1e-38)) == {1}


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_are_not_finite_are_reported(draw, poison, temperature):
    assert set(draw([1, 2, poison], temperature)) == {NOT_FINITE}


def test_banning_everything_is_reported(draw):
    assert set(draw([1, 2], marks=[BANNED, BANNED])) == {NOT_FINITE}
