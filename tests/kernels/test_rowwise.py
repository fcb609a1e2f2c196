import numpy as np
import pytest

from qtts.kernels.rowwise import Activation, Norm, activate, combine, normalise
from qtts.kernels.tables import ROW_FORMATS, Table, embed
from support import twins
from support.twins import awkward, noise, run

pytestmark = pytest.mark.parametrize("width", [1, 31, 64, 4099])


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("weighted, biased", [(False, False), (True, False), (True, True)])
def test_norm(team, guards, width, centred, weighted, biased):
    weight, bias = guards.around(noise(1, width)), guards.around(noise(2, width))
    norm = Norm(weight if weighted else None, 1e-5, bias if biased else None, centred)
    source = guards.around(awkward(3, 7, width))
    found = run(team, normalise, guards.empty(7, width), source, norm)
    np.testing.assert_allclose(found, twins.normalise(source, norm), rtol=1e-5, atol=2e-6)
    np.testing.assert_array_equal(run(team, normalise, source, source, norm), found)


@pytest.mark.parametrize("activation", Activation)
def test_activation(team, guards, width, activation):
    source = guards.around(4 * awkward(1, 7, width * (2 if activation == Activation.SWIGLU else 1)))
    source[3:6, 0] = twins.PLANTED, -twins.PLANTED, -90
    found = run(team, activate, guards.empty(7, width), source, activation)
    np.testing.assert_allclose(found, twins.activate(source, activation), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("multiply", [False, True])
@pytest.mark.parametrize("add", [False, True])
def test_combine(team, guards, width, multiply, add):
    source, plus = guards.around(awkward(1, 7, width)), guards.around(noise(2, 7, width))
    times = np.broadcast_to(noise(3, width), (7, width))
    found = run(team, combine, guards.empty(7, width), source, times if multiply else None, plus if add else None)
    np.testing.assert_array_equal(found, source * (times if multiply else 1) + (plus if add else 0))


@pytest.mark.parametrize("kind", ROW_FORMATS)
@pytest.mark.parametrize("accumulate", [False, True])
def test_embed_gives_zeros_for_an_id_outside_the_table(team, guards, width, kind, accumulate):
    raw, exact = twins.stored(kind, np.minimum(awkward(1, 9, width), 60_000))
    ids, before = np.array([[8], [0], [1], [2], [8], [-1], [9]], np.int32), noise(2, 7, width)
    target = guards.around(before) if accumulate else guards.empty(7, width)
    run(team, embed, target, guards.around(ids), Table(kind, width, raw), plus=target if accumulate else None)
    expected = np.concatenate([exact[ids[:5, 0]], np.zeros((2, width), np.float32)])
    np.testing.assert_array_equal(target, expected + before * accumulate)
