"""The plans of an exhaustive search that only thousands of rows reach, against the reference."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

import gridscan
from support import hdbscan_reference, reference

ROW_COUNT = 3200


def generate_embeddings(rng, column_count):
    """Topics with a power-law spectrum, whose prefixes are along the principal directions."""
    topics = rng.normal(size=(80, column_count))[rng.integers(80, size=ROW_COUNT)]
    noise = rng.normal(size=topics.shape) * rng.uniform(0.05, 1.5, (ROW_COUNT, 1))
    return (topics + noise) / np.arange(1, column_count + 1) ** 0.6


def generate_separated(rng, column_count):
    """Far-apart clusters of unequal sizes, and a few rows between them."""
    centers = rng.uniform(0, 100, (60, column_count))
    X = centers[rng.integers(rng.integers(1, 61, ROW_COUNT))]
    X[::200] = rng.uniform(0, 100, X[::200].shape)
    return X + rng.normal(size=X.shape)


def generate_nested(rng, column_count):
    """Clusters that are too close for their gaps to decide the edges between them."""
    centers = rng.normal(size=(40, column_count)) * rng.uniform(1, 4, (40, 1))
    return centers[rng.integers(40, size=ROW_COUNT)] + rng.normal(size=(ROW_COUNT, column_count))


def generate_bits(rng, column_count):
    """Most distances are tied."""
    return (rng.random((ROW_COUNT, column_count)) < 0.2).astype(float)


CASES = [
    (generate_embeddings, 150, "cosine"),
    (generate_separated, 16, "euclidean"),
    (generate_separated, 70, "euclidean"),
    (generate_separated, 40, "cosine"),
    (generate_nested, 48, "euclidean"),
    (generate_bits, 40, "euclidean"),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: f"{case[0].__name__}-{case[1]}")
def case(request):
    generate, column_count, metric = request.param
    X = generate(np.random.default_rng(column_count), column_count)
    return X, metric, reference.compute_distances(X, metric=metric)


def assert_hierarchy_matches(hierarchy, D, core_distances):
    reachability = hdbscan_reference.compute_mutual_reachability(D, core_distances)
    unreachable = np.finfo(float).max
    expected = linkage(squareform(reachability.clip(max=unreachable), checks=False), "single")
    assert_array_equal(hierarchy.to_linkage()[:, 2].clip(max=unreachable), expected[:, 2])


# The largest rank is searched in batches, and the last two start from sampled bounds.
@pytest.mark.parametrize("min_samples", [2, 10, 120, 2800])
def test_k_distances_match_reference(case, min_samples):
    X, metric, D = case
    expected = np.partition(D, min_samples - 1)[:, min_samples - 1]
    assert_array_equal(gridscan.k_distances(X, min_samples, metric=metric), expected)


@pytest.mark.parametrize("min_samples", [1, 10])
def test_hierarchy_matches_reference(case, min_samples):
    X, metric, D = case
    core_distances = np.partition(D, min_samples - 1)[:, min_samples - 1]
    hierarchy = gridscan.build_hierarchy(X, min_samples, metric=metric)
    assert_hierarchy_matches(hierarchy, D, core_distances)


# At the larger `min_samples`, the pairs exceed their budget and are scanned again.
@pytest.mark.parametrize("min_samples", [5, 300])
@pytest.mark.parametrize("border", ["first", "nearest"])
def test_cluster_matches_reference(case, min_samples, border):
    X, metric, D = case
    eps = np.sort(np.partition(D, min_samples - 1)[:, min_samples - 1])[ROW_COUNT // 3]
    labels, is_core = reference.dbscan(D, eps, min_samples, border=border)
    result = gridscan.cluster(X, eps, min_samples, metric=metric, border=border)
    assert_array_equal(result.labels, labels)
    assert_array_equal(result.is_core, is_core)
    assert_array_equal(result.predict(X), labels)


@pytest.mark.parametrize("eps_time", [3, 40, 10_000])
@pytest.mark.parametrize("has_weights", [False, True])
def test_equal_rows_at_different_times_match_reference(eps_time, has_weights):
    rng = np.random.default_rng(eps_time)
    X = rng.normal(size=(12, 30))[rng.integers(rng.integers(1, 13, 900))]
    time = rng.integers(300, size=len(X))
    weights = rng.choice([0, 0.5, 2], len(X)) if has_weights else None
    D = reference.mask_other_times(reference.compute_distances(X), time, time, eps_time)
    options = {"time": time, "eps_time": eps_time, "sample_weight": weights}

    core_distances = reference.k_distances(D, 6, weights)
    assert_array_equal(gridscan.k_distances(X, 6, **options), core_distances)
    assert_hierarchy_matches(gridscan.build_hierarchy(X, 6, **options), D, core_distances)
    eps = np.nanquantile(D[D > 0], 0.2)
    labels, _ = reference.dbscan(D, eps, 6, weights)
    assert_array_equal(gridscan.cluster(X, eps, 6, **options).labels, labels)
