"""Every algorithm gives the reference's result, and the reference gives scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.cluster import DBSCAN

import gridscan
from gridscan import _native
from support import differential, edge_cases, reference

SEEDS_PER_LEVEL = 80
LARGE_SEEDS_PER_LEVEL = 5
SIMD_LEVELS = _native.list_simd_levels()


@pytest.fixture(params=SIMD_LEVELS)
def simd_level_index(request):
    assert _native.set_simd_level(request.param)
    yield SIMD_LEVELS.index(request.param)
    _native.set_simd_level(SIMD_LEVELS[0])


def test_edge_cases_match_reference(simd_level_index):
    first_seed = simd_level_index * SEEDS_PER_LEVEL
    for seed in range(first_seed, first_seed + SEEDS_PER_LEVEL):
        differential.assert_case_matches_reference(seed)


@pytest.mark.slow
def test_large_cases_match_reference_on_sampled_rows(simd_level_index):
    first_seed = simd_level_index * LARGE_SEEDS_PER_LEVEL
    for seed in range(first_seed, first_seed + LARGE_SEEDS_PER_LEVEL):
        differential.assert_case_matches_reference(seed, is_large=True)


def assert_matches_model(model, labels, is_core):
    assert_array_equal(labels, model.labels_)
    assert_array_equal(np.flatnonzero(is_core), model.core_sample_indices_)


@pytest.mark.parametrize("seed", range(40))
def test_scikit_learn_matches_on_precomputed_ties_and_offsets(seed):
    rng = np.random.default_rng(seed)
    metric, min_samples = (
        edge_cases.choose_option(rng, edge_cases.NORMS),
        edge_cases.choose_option(rng, [1, 2, 5, 17]),
    )
    X = edge_cases.generate_points(
        rng, 300, edge_cases.choose_option(rng, [1, 2, 3, 8, 60]), metric
    )
    weights = rng.integers(-1, 4, len(X)) if seed % 3 == 0 else None
    D = reference.compute_distances(X, metric=metric)
    eps = edge_cases.choose_eps(rng, D, min_samples, with_ties=True)

    model = DBSCAN(eps, min_samples=min_samples, metric="precomputed").fit(D, None, weights)
    assert_matches_model(model, *reference.dbscan(D, eps, min_samples, weights))
    result = gridscan.cluster(X, eps, min_samples, metric=metric, sample_weight=weights)
    assert_matches_model(model, result.labels, result.is_core)


@pytest.mark.parametrize(
    ("metric", "columns"),
    [("haversine", 2)]
    + [(name, d) for name in (*edge_cases.NORMS, "minkowski", "cosine") for d in (2, 3, 6, 40)],
)
def test_scikit_learn_matches_on_gaussian_blobs(metric, columns):
    rng = np.random.default_rng(columns)
    X = rng.normal(rng.uniform(-1, 1, (6, columns)).repeat(70, axis=0), 0.1)
    options = {"metric": metric, "p": 3 if metric == "minkowski" else None}
    eps = 1.001 * np.median(gridscan.k_distances(X, 5, **options))

    model = DBSCAN(eps, **options).fit(X)
    assert model.labels_.max() > 1
    assert_matches_model(
        model, *reference.dbscan(reference.compute_distances(X, **options), eps, 5)
    )
    result = gridscan.cluster(X, eps, **options)
    assert_matches_model(model, result.labels, result.is_core)


@pytest.mark.parametrize(
    ("algorithm", "rows", "columns"),
    [("grid", 200_000, 2), ("grid", 100_000, 3), ("tree", 40_000, 5), ("brute", 4000, 64)],
)
def test_result_is_independent_of_thread_count(algorithm, rows, columns):
    X = np.random.default_rng(0).random((rows, columns))
    k_distances = gridscan.k_distances(X, algorithm=algorithm, n_jobs=1)
    eps = np.median(k_distances)  # near percolation, where one missed link shows
    single_result = gridscan.cluster(X, eps, algorithm=algorithm, n_jobs=1)
    assert_array_equal(single_result.is_core, k_distances <= eps)
    for n_jobs in 2, 3:
        shared = gridscan.cluster(X, eps, algorithm=algorithm, n_jobs=n_jobs)
        assert_array_equal(shared.labels, single_result.labels)
        assert_array_equal(shared.is_core, single_result.is_core)
        assert_array_equal(shared.predict(X), single_result.labels)
    assert_array_equal(gridscan.k_distances(X, algorithm=algorithm, n_jobs=3), k_distances)
