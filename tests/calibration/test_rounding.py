"""Rounding and its statistics, on one matrix. The gguf library reads the blocks back."""

import gguf
import numpy as np
import pytest

from qtts.calibration.statistics import Moments, disk_bytes
from qtts.weights.rounding import GRIDS, Compensation, TensorType, round_to_nearest
from support.twins import PLANTED, noise

WIDTH = 256
each_kind = pytest.mark.parametrize("kind", GRIDS, ids=lambda kind: kind.name)


def inputs(seed, count):
    """Correlated columns, as a trained network's are."""
    return noise(seed, count, 24) @ noise(0, 24, WIDTH) + noise(seed + 1, count, WIDTH)


def moments_of(rows, folder):
    moments = Moments(folder / "matrix")
    for part in np.array_split(rows, 7):
        moments.add(part)
    return moments


def calibrated(weights, kind, rows, folder):
    moments = moments_of(rows, folder)
    return gguf.dequantize(Compensation(moments.total(), moments.count, kind).round(weights), kind)


def nearest(weights, kind):
    return gguf.dequantize(round_to_nearest(weights, kind), kind)


def error(rounded, weights, rows):
    return np.mean(np.square(rows @ (rounded - weights).T, dtype=float))


@pytest.mark.parametrize("size", [1e-4, 0.02, 1, 1e6])
def test_six_bits_are_within_a_step_of_each_group(size):
    weights = noise(1, 9, 2 * WIDTH) * np.float32(size)
    weights[2], weights[3, :16] = 0, 0
    rounded = nearest(weights, TensorType.Q6_K)
    peaks = np.abs(weights).reshape(9, -1, 16).max(axis=2).repeat(16, axis=1)
    assert (np.abs(rounded - weights) <= 1.6 * peaks / 32).all()
    assert np.std(rounded - weights) < 0.02 * size


@each_kind
def test_calibration_cuts_the_error_on_inputs_that_it_has_not_seen(kind, tmp_path):
    weights, unseen = noise(5, 70, WIDTH), inputs(3, 500)
    found = error(calibrated(weights, kind, inputs(1, 3000), tmp_path), weights, unseen)
    assert found < error(nearest(weights, kind), weights, unseen) / 3


@each_kind
def test_a_rare_spike_harms_neither_its_own_position_nor_the_others(kind, tmp_path):
    """Its column is idle at every other position, so without the spike it would be given the others' errors."""
    weights, seen, unseen = noise(5, 200, WIDTH), inputs(1, 3000), inputs(3, 500)
    seen[:, 70] = unseen[:, 70] = 0
    seen[::60, 70] = PLANTED
    rounded, plain = calibrated(weights, kind, seen, tmp_path), nearest(weights, kind)
    assert error(rounded, weights, seen[::60]) < error(plain, weights, seen[::60])
    assert error(rounded, weights, unseen) < error(plain, weights, unseen) / 3


@each_kind
@pytest.mark.parametrize("rows", [np.zeros((7, WIDTH), np.float32), noise(1, 7, WIDTH)], ids=["silent", "few"])
def test_inputs_that_teach_nothing_do_no_harm(kind, rows, tmp_path):
    weights = noise(5, 70, WIDTH)
    weights[4] = 0
    rounded = calibrated(weights, kind, rows, tmp_path)
    assert not rounded[4].any() and np.std(rounded - weights) < 1.05 * np.std(nearest(weights, kind) - weights)


def test_moments_count_every_row_alike_within_their_room_on_disk(tmp_path):
    rows = inputs(1, 7000)
    moments = moments_of(rows * np.geomspace(1e-6, 1e6, len(rows), dtype=np.float32)[:, None], tmp_path)
    even = rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
    np.testing.assert_allclose(moments.total(), even.T @ even, atol=0.5)
    assert moments.count == 7000 and sum(path.stat().st_size for path in tmp_path.iterdir()) < disk_bytes([WIDTH])
