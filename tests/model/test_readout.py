import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.model import cholesky
from edge.model.manifest import ViewMixing
from edge.model.readout import Readout, Statistics
from fieldelm import FieldelmError
from tests.support.ridge import batch_ridge, relative_error


def untaught(hidden, classes, ridge, mixing=None):
    return Readout(Statistics.empty(hidden, classes, ridge, mixing))


@given(
    seed=st.integers(0, 2**32 - 1),
    units=st.sampled_from([1, 7, 130, 300]),
    chunks=st.lists(st.integers(1, 90), min_size=2, max_size=8),
    ridge=st.sampled_from([1e-4, 1e-2, 10.0]),
)
def test_any_chunking_and_order_equals_batch(seed, units, chunks, ridge):
    random = np.random.default_rng(seed)
    hidden = np.cos(random.normal(size=(sum(chunks), units))).astype(np.float32)
    hidden[:, 0] = 1  # a constant channel
    labels, weights = random.integers(0, 4, len(hidden)), random.uniform(0, 20, len(hidden))
    host, *later = np.split(random.permutation(len(hidden)), np.cumsum(chunks)[:-1])
    labels[host] %= 3  # the fourth class arrives later
    statistics = Statistics.empty(units, 3, ridge)
    statistics.add(hidden[host], labels[host], weights[host])
    readout = Readout(Statistics.unpack(statistics.triangle(), statistics.b))
    readout.add_class()
    for rows in later:
        readout.update(hidden[rows], labels[rows], weights[rows])
    assert relative_error(readout.beta, batch_ridge(hidden, labels, weights, 4, ridge)) < 1e-6


def test_fifty_thousand_updates_with_almost_no_ridge_stay_exact():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(50_000, 6))
    inputs[:, 0] = 1
    hidden = 1 / (1 + np.exp(-inputs @ random.uniform(-1, 1, (6, 64))))
    labels = random.integers(0, 3, len(hidden))
    readout = untaught(64, 3, 1e-6)
    for row in range(len(hidden)):
        readout.update(hidden[row : row + 1], labels[row : row + 1])
    assert relative_error(readout.beta, batch_ridge(hidden, labels, 1.0, 3, 1e-6)) < 1e-6


def test_one_window_repeated_stays_exact():
    hidden = np.tile(np.random.default_rng(1).normal(size=200), (500, 1))
    labels = np.arange(500) % 2
    readout = untaught(200, 2, 1e-3)
    readout.update(hidden, labels)
    assert relative_error(readout.beta, batch_ridge(hidden, labels, 1.0, 2, 1e-3)) < 1e-6


def test_views_mix_as_stacked_rows():
    random = np.random.default_rng(2)
    hidden, labels = random.normal(size=(40, 5)), random.integers(0, 2, 40)
    readout = untaught(5, 2, 0.1, ViewMixing((2, 3), ((1.0, 0.5), (0.0, 2.0)), (0.7, 0.3)))
    readout.update(hidden, labels)
    rows = np.vstack([hidden * [1, 1, 0.5, 0.5, 0.5], hidden * [0, 0, 2, 2, 2]])
    targets = np.vstack([0.7 * np.eye(2)[labels], 0.3 * np.eye(2)[labels]])
    expected = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(5), rows.T @ targets)
    assert relative_error(readout.beta, expected) < 1e-9


def test_a_chunk_with_nan_changes_nothing():
    readout = untaught(4, 2, 1.0)
    hidden = np.ones((100, 4))
    hidden[-1, 0] = np.nan
    with pytest.raises(FieldelmError, match="NaN"):
        readout.update(hidden, np.zeros(100, int))
    assert not readout.beta.any()


def test_the_inverse_is_right_and_exactly_symmetric():
    rows = np.random.default_rng(3).normal(size=(400, 300))
    matrix = rows.T @ rows + np.eye(300)
    inverse = cholesky.invert_in_place(cholesky.factor_in_place(np.triu(matrix)))
    assert np.array_equal(inverse, inverse.T)
    np.testing.assert_allclose(inverse @ matrix, np.eye(300), atol=1e-10)
