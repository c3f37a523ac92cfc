"""Pairs just within or beyond `eps`, which test the error bounds of approximate arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gridscan
from support import reference

PAIRS = 1600  # enough for "auto" to turn to the principal directions
POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": 2.7}


def generate_near_ties(columns, power, spread):
    """Pairs about 1 apart, in the few directions in which they lie so many times further apart."""
    rng = np.random.default_rng(columns)
    span = np.linalg.qr(rng.normal(size=(columns, min(columns, 10))))[0].T
    starts, steps = rng.normal(size=(2, PAIRS, len(span))) @ span
    steps /= np.linalg.norm(steps, power, axis=1, keepdims=True)
    offsets = rng.choice([-1, 1], (PAIRS, 1)) * 10 ** rng.uniform(-10, -3, (PAIRS, 1))
    return np.stack([spread * starts, spread * starts + steps * (1 + offsets)])


@pytest.mark.parametrize("spread", [30, 300])
@pytest.mark.parametrize("columns", [5, 16, 40, 128, 300])
@pytest.mark.parametrize("metric", POWERS)
def test_near_ties_match_reference_distance(metric, columns, spread):
    options = {"metric": metric, "p": POWERS[metric] if metric == "minkowski" else None}
    pairs = generate_near_ties(columns, POWERS[metric], spread)
    pair_distances = np.array(
        [reference.compute_distances(pair, **options)[0, 1] for pair in pairs.swapaxes(0, 1)]
    )
    is_near = pair_distances <= 1
    labels = np.where(is_near, np.cumsum(is_near) - 1, -1)

    X = np.vstack(pairs)
    for algorithm in "auto", "brute":
        actual = gridscan.cluster(X, 1, 2, algorithm=algorithm, **options)
        assert_array_equal(actual.labels, np.tile(labels, 2))
    assert_array_equal(gridscan.k_distances(X, 2, **options) <= 1, np.tile(is_near, 2))
    single_result = gridscan.cluster(pairs[0], 1, 1, algorithm="tree", **options)
    assert_array_equal(single_result.predict(pairs[1]), np.where(is_near, np.arange(PAIRS), -1))


@pytest.mark.parametrize("p", [1.5, 3])
def test_minkowski_difference_whose_square_underflows_is_not_zero(p):
    options = {"metric": "minkowski", "p": p}
    result = gridscan.cluster([[0.0, 0.0]], 1, 1, border="noise", **options)
    assert result.predict([[0, 0], [1e-200, 0]]).tolist() == [0, -1]


@pytest.mark.parametrize("min_samples", [3, 40])
def test_tiny_minkowski_exponent_orders_distances_like_a_larger_one(min_samples):
    X = np.random.default_rng(0).random((100, 1))
    distances = gridscan.k_distances(X, min_samples, metric="minkowski", p=1e-13)
    np.testing.assert_allclose(distances, gridscan.k_distances(X, min_samples), rtol=0.01)
