import numpy as np
import pytest

from qtts.kernels.attention import attend, store_kv
from qtts.kernels.kv_cache import KV_FORMATS, MOST_ROWS, Attention, KVCache, Positions
from qtts.kernels.program import Program
from qtts.kernels.rowwise import Norm
from qtts.kernels.tiles import Format
from support import twins
from support.twins import noise

pytestmark = pytest.mark.parametrize("kv", KV_FORMATS.values(), ids=KV_FORMATS)
# A value on the edge between two stored levels may round the other way in float64, which moves it by one level.
ONE_LEVEL = {Format.F32: 2e-5, Format.F16: 2e-3, Format.Q8: 3e-2}


def rows_for(shape, count):
    return noise(1, count, (shape.heads + 2 * shape.kv_heads) * shape.head_dim)


def stored(team, rows, *arguments, **options):
    store_kv(program := Program(len(rows)), rows, *arguments, **options)
    team.run(program, len(rows))


def attend_in_passes(team, guards, qkv, cache, size, norms=None):
    shape = cache.shape
    program, positions = Program(size), Positions(shape, size)
    source, target = guards.empty(size, qkv.shape[1]), guards.empty(size, shape.heads * shape.head_dim)
    store_kv(program, source, positions, shape.layers - 1, norms)
    attend(program, source[:, : target.shape[1]], positions, shape.layers - 1, out=target)
    results = []
    for start in range(0, len(qkv), size):
        count = min(size, len(qkv) - start)
        source[:count], target[:] = qkv[start : start + count], np.nan
        positions.extend([cache] * count)
        team.run(program, count)
        results.append(target[:count].copy())
    return np.concatenate(results)


@pytest.mark.parametrize("heads, kv_heads, head_dim", [(1, 1, 2), (6, 2, 22), (3, 3, 64), (4, 1, 80), (4, 2, 128)])
@pytest.mark.parametrize("base, adjacent", [(None, False), (1e4, False), (1e4, True)])
@pytest.mark.parametrize("normed", [False, True])
def test_attention_matches_its_twin_as_the_cache_grows(
    team, guards, kv, heads, kv_heads, head_dim, base, adjacent, normed
):
    shape = Attention(2, heads, kv_heads, head_dim, kv, base, adjacent)
    norms = tuple(Norm(1 + noise(seed, head_dim) / 4, 1e-6) for seed in (2, 3)) if normed else None
    qkv, cache = rows_for(shape, 71), KVCache(shape, 1)
    qkv[5] = 0
    error = np.abs(attend_in_passes(team, guards, qkv, cache, 7, norms) - twins.attention(qkv, shape, norms))
    assert error.max() < ONE_LEVEL[kv]
    assert np.median(error) < 2e-6
    assert (cache.length, cache.capacity) == (71, 128)
    assert not cache.data[0].any(), "another layer's rows were written"


@pytest.mark.parametrize("window", [1, 33, 64, 65])
def test_a_window_wraps_around_a_bounded_cache(team, guards, kv, window):
    shape = Attention(1, 2, 1, 16, kv, window=window)
    qkv, cache = rows_for(shape, 600), KVCache(shape)
    found = attend_in_passes(team, guards, qkv, cache, MOST_ROWS)
    np.testing.assert_allclose(found, twins.attention(qkv, shape), atol=2e-5)
    assert cache.capacity <= 256
    np.testing.assert_array_equal(attend_in_passes(team, guards, qkv, KVCache(shape), 1), found)


@pytest.mark.parametrize("column", [3, 67, 99], ids=["query", "key", "value"])
def test_an_outlier_stays_finite(team, guards, kv, column):
    shape = Attention(1, 2, 1, 32, kv)
    qkv = rows_for(shape, 40)
    qkv[9, column] = twins.PLANTED
    found = attend_in_passes(team, guards, qkv, KVCache(shape), 16)
    np.testing.assert_allclose(found, twins.attention(qkv, shape), rtol=1e-4, atol=2e-5)


def test_a_copy_of_a_wrapped_cache_goes_on_alike(team, guards, kv):
    shape = Attention(1, 2, 1, 16, kv, 1e4, window=20)
    qkv, cache = rows_for(shape, 200), KVCache(shape)
    attend_in_passes(team, guards, qkv[:150], cache, 50)
    twin = cache.copy()
    ends = [attend_in_passes(team, guards, qkv[150:], each, 50) for each in (cache, twin)]
    np.testing.assert_array_equal(*ends)


def test_keys_and_values_can_be_remembered_without_queries(team, guards, kv):
    shape = Attention(1, 4, 2, 16, kv, 1e4)
    qkv, whole, bare = rows_for(shape, 5), KVCache(shape), KVCache(shape)
    attend_in_passes(team, guards, qkv, whole, 5)
    positions = Positions(shape, 5)
    positions.extend([bare] * 5)
    stored(team, guards.around(qkv[:, 64:]), positions, 0, queries=False)
    assert whole.data.any()
    np.testing.assert_array_equal(bare.data, whole.data)


def test_rows_without_a_cache_are_skipped(team, guards, kv):
    shape = Attention(1, 2, 1, 16, kv)
    positions, qkv = Positions(shape, 3), rows_for(shape, 3)
    positions.extend([KVCache(shape)])
    stored(team, qkv, positions, 0)
    found = twins.run(team, attend, guards.empty(3, 32), qkv[:, :32], positions, 0)
    assert np.isfinite(found[0]).all()
    assert np.isnan(found[1:]).all()


def test_a_pass_that_would_overwrite_its_own_window_is_refused(kv):
    shape = Attention(1, 1, 1, 16, kv, window=60)
    cache = KVCache(shape)
    with pytest.raises(ValueError, match="window"):
        Positions(shape, 200).extend([cache] * 200)
    assert cache.length == 0
