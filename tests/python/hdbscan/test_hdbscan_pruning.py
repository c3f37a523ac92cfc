"""Weights and ties that have pruning rules of their own, against the plain reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gridscan
from support import hdbscan_reference as reference
from support.reference import compute_distances, k_distances

ROW_COUNT = 400
WEIGHT_GENERATORS = {
    "ones": lambda rng, X: np.ones(len(X)),
    "integers": lambda rng, X: rng.integers(4, size=len(X)),
    "one heavy row": lambda rng, X: np.r_[150, np.ones(len(X) - 1)],
    "zero region": lambda rng, X: (X[:, 0] < np.quantile(X[:, 0], 0.4)) * 1.0,
    "zero region and fractions": lambda rng, X: (X[:, 0] < np.quantile(X[:, 0], 0.4)) * 1.25,
}


def generate_blobs(rng, row_count, column_count):
    centers = rng.normal(0, 6, (4, column_count))
    return rng.normal(centers[rng.integers(4, size=row_count)])


@pytest.mark.parametrize("min_samples", [5, 40, 120])
@pytest.mark.parametrize(("column_count", "decimals"), [(2, 0), (2, 9), (12, 9)])
@pytest.mark.parametrize("weight_kind", WEIGHT_GENERATORS)
def test_weighted_search_matches_reference(weight_kind, column_count, decimals, min_samples):
    rng = np.random.default_rng(min_samples)
    X, Y = np.split(generate_blobs(rng, 240, column_count).round(decimals), [200])
    weights, D = WEIGHT_GENERATORS[weight_kind](rng, X), compute_distances(X)
    assert_allclose(
        gridscan.k_distances(X, min_samples, sample_weight=weights),
        k_distances(D, min_samples, weights),
        rtol=1e-14,
    )
    expected = reference.hdbscan(D, 10, min_samples, sample_weight=weights)
    result = gridscan.cluster_hdbscan(X, 10, min_samples, sample_weight=weights)
    assert_array_equal(result.labels, expected.labels)
    expected_new = reference.predict(compute_distances(Y, X), expected, min_samples, weights)
    assert_array_equal(result.predict(Y), expected_new)


@pytest.mark.parametrize("eps_time", [40, 1000])
@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_predict_among_equal_rows_at_distinct_times(seed, is_shuffled, eps_time):
    rng = np.random.default_rng(seed)
    # A query at an odd coordinate is equally far from two positions.
    X = 2.0 * rng.choice(4, (ROW_COUNT, 1), p=[0.45, 0.35, 0.15, 0.05])
    time = 2 * (rng.permutation(ROW_COUNT) if is_shuffled else np.arange(ROW_COUNT))
    Y, new_time = rng.integers(7, size=(300, 1)), rng.integers(2 * ROW_COUNT, size=300)
    D = np.where(abs(time[:, None] - time) <= eps_time, compute_distances(X), np.nan)
    offsets = abs(new_time[:, None] - time)
    new_distances = np.where(offsets <= eps_time, compute_distances(Y, X), np.nan)

    expected = reference.hdbscan(D, 5, 5)
    result = gridscan.cluster_hdbscan(X, 5, 5, time=time, eps_time=eps_time)
    assert result.n_clusters > 1
    assert_array_equal(result.predict(X, time=time), expected.labels)
    is_equal = (new_distances == 0) & (offsets == 0)
    assert_array_equal(
        result.predict(Y, time=new_time),
        reference.predict(new_distances, expected, 5, is_equal=is_equal),
    )


@pytest.mark.parametrize("zero_row_count", [0, 1, 60])
@pytest.mark.parametrize("min_samples", [1, 5])
@pytest.mark.parametrize("selection_epsilon", [0, 1.5])
def test_predict_of_zero_rows_under_cosine(selection_epsilon, min_samples, zero_row_count):
    rng = np.random.default_rng(0)
    # Opposite blobs split above the distance of a zero row, unless a fitted one joins them.
    X, Y = np.split(rng.normal(rng.choice([-9, 9], (300, 1)), size=(300, 3)), [250])
    X[rng.choice(len(X), zero_row_count, replace=False)] = Y[::2] = 0
    options = {"cluster_selection_epsilon": selection_epsilon, "allow_single_cluster": True}
    expected = reference.hdbscan(compute_distances(X, metric="cosine"), 20, min_samples, **options)
    result = gridscan.cluster_hdbscan(X, 20, min_samples, metric="cosine", **options)
    new_distances = compute_distances(Y, X, metric="cosine")
    is_equal = (Y[:, None] == X).all(axis=2)
    assert_array_equal(
        result.predict(Y),
        reference.predict(new_distances, expected, min_samples, is_equal=is_equal),
    )


@pytest.mark.parametrize("category_count", [12, 70])
def test_chebyshev_on_one_hot_columns_matches_reference(category_count):
    rng = np.random.default_rng(0)
    one_hot = np.eye(category_count)[rng.integers(category_count, size=ROW_COUNT)]
    X = np.column_stack([one_hot, rng.random((ROW_COUNT, 2))])
    expected = reference.hdbscan(compute_distances(X, metric="chebyshev"), 5, 3)
    result = gridscan.cluster_hdbscan(X, 5, 3, metric="chebyshev")
    assert result.n_clusters > 1
    assert_array_equal(result.labels, expected.labels)
