"""Sparse rows, matrices and callables give the results of dense rows in every algorithm."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist

import gridscan

QUERY_COUNT = 30


def generate_case(seed, row_count, values=None):
    """Fitted and new rows with many zeros, ties and duplicates, and their keywords."""
    rng = np.random.default_rng(seed)
    total = row_count + QUERY_COUNT
    values = values or [[1.0], [0.1, -0.1, 0.3], rng.random(50) - 0.3][seed % 3]
    width = rng.choice([4, 40])
    rows = rng.choice(values, (total, width)) * (rng.random((total, width)) < 2 / width)
    columns, keywords = {}, {}
    if rng.random() < 0.4:
        columns["groups"] = rng.integers(2, size=total)
    if seed % 2:
        unit = rng.choice([1, 0.1]) if seed % 4 == 1 else 1
        columns["time"], keywords["eps_time"] = rng.integers(-4, 4, total) * unit, 3 * unit
    keywords |= {name: column[:row_count] for name, column in columns.items()}
    weights = rng.choice([0, 0.1, 1, 3], row_count) if rng.random() < 0.4 else None
    queries = slice(row_count - QUERY_COUNT // 2, None)
    query_keywords = {name: column[queries] for name, column in columns.items()}
    return rows[:row_count], rows[queries], weights, keywords, query_keywords


def run_algorithms(X, Y, weights, keywords, query_keywords, *, seed, metric):
    eps, min_samples = [0.3, 1.0, 2.0][seed // 3 % 3], [1, 3, 8][seed // 2 % 3]
    keywords = keywords | {"metric": metric}
    priority = np.random.default_rng(seed).integers(5, size=X.shape[0])
    duplicates = gridscan.find_duplicates(X, eps, priority=priority, **keywords)
    keywords["sample_weight"] = weights
    dbscan = gridscan.cluster(X, eps, min_samples, border="nearest", **keywords)
    hierarchy = gridscan.build_hierarchy(X, min_samples, **keywords)
    hdbscan = hierarchy.extract_hdbscan(4)
    return {
        "duplicate_of": duplicates.duplicate_of,
        "duplicate distances": duplicates.distance,
        "k-distances": gridscan.k_distances(X, min_samples, **keywords),
        "DBSCAN labels": dbscan.labels,
        "DBSCAN predictions": dbscan.predict(Y, **query_keywords),
        "DBSCAN weights": dbscan.summary().get("weight"),
        "levels": hierarchy.to_linkage()[:, 2],
        "HDBSCAN labels": hdbscan.labels,
        "HDBSCAN probabilities": hdbscan.probabilities,
        "HDBSCAN predictions": hdbscan.predict(Y, **query_keywords),
    }


def assert_results_equal(actual, expected):
    for name, values in expected.items():
        assert_array_equal(actual[name], values, err_msg=name)


def compute_manhattan(a, b):
    return abs(a - b).sum()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("seed", range(18))
def test_sparse_rows_match_dense_rows(metric, seed):
    X, Y, *options = generate_case(seed, 300)
    expected = run_algorithms(X, Y, *options, seed=seed, metric=metric)
    X, Y = sparse.csr_array(X), sparse.csr_array(Y)
    assert_results_equal(run_algorithms(X, Y, *options, seed=seed, metric=metric), expected)


@pytest.mark.parametrize("metric", ["precomputed", compute_manhattan])
@pytest.mark.parametrize("seed", range(12))
def test_callback_distances_match_dense_rows(metric, seed):
    X, Y, *options = generate_case(seed, 50, values=[-1.0, 0.25, 0.5])
    expected = run_algorithms(X, Y, *options, seed=seed, metric="manhattan")
    if metric == "precomputed":
        X, Y = cdist(X, X, "cityblock"), cdist(Y, X, "cityblock")
    assert_results_equal(run_algorithms(X, Y, *options, seed=seed, metric=metric), expected)


def test_callable_gets_only_pairs_in_the_time_window():
    times = np.random.default_rng(0).permutation(40)
    X, differences = times[:, None] * 1.0, set()

    def record_difference(a, b):
        differences.add(abs(a[0] - b[0]))
        return abs(a[0] - b[0]) / 4

    keywords = {"metric": record_difference, "time": times, "eps_time": 3}
    gridscan.k_distances(X, 3, **keywords)
    gridscan.find_duplicates(X, 0.5, **keywords)
    gridscan.cluster(X, 0.5, 3, **keywords).predict(X + 1, time=times + 1)
    gridscan.cluster_hdbscan(X, 3, **keywords).predict(X + 1, time=times + 1)
    assert differences == {0, 1, 2, 3}


def generate_asymmetric_matrix(seed, dtype=np.float64):
    matrix = np.random.default_rng(seed).integers(1, 200, (80, 80)).astype(dtype) / 10
    np.fill_diagonal(matrix, 0)
    return matrix


@pytest.mark.parametrize("is_callable", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_asymmetric_pair_has_its_smaller_distance(is_callable, seed):
    matrix = generate_asymmetric_matrix(seed)
    X, metric = matrix, "precomputed"
    if is_callable:
        X, metric = np.arange(80.0)[:, None], lambda a, b: matrix[int(a[0]), int(b[0])]
    smaller = np.minimum(matrix, matrix.T)

    core_distances = np.sort(matrix)[:, 2]
    reachability = np.maximum(smaller, np.maximum.outer(core_distances, core_distances))
    levels = gridscan.build_hierarchy(X, 3, metric=metric).to_linkage()[:, 2]
    assert_array_equal(levels, np.sort(minimum_spanning_tree(reachability).data))

    kept, expected = [], []
    for row, distances in enumerate(smaller):
        expected.append(min(((distances[other], other) for other in kept), default=(np.inf, row)))
        if expected[row][0] > 1:
            kept.append(row)
            expected[row] = 0, row
    duplicates = gridscan.find_duplicates(X, 1, metric=metric)
    assert list(zip(duplicates.distance, duplicates.duplicate_of, strict=True)) == expected


def test_float32_matrix_is_compared_in_float32():
    matrix = generate_asymmetric_matrix(0, np.float32)
    matrix = np.maximum(matrix, matrix.T)
    hierarchy = gridscan.build_hierarchy(matrix, 3, metric="precomputed")
    for eps in np.arange(10, 50) / 10:
        expected = gridscan.cluster(matrix, eps, 3, metric="precomputed", border="noise")
        assert_array_equal(hierarchy.extract_dbscan(eps).labels, expected.labels)

    duplicates = gridscan.find_duplicates(
        np.float32([[0, 0.1], [0.1, 0]]), 0.1, metric="precomputed"
    )
    assert duplicates.distance.tolist() == [0, float(np.float32(0.1))]


def test_disconnected_graph_gives_a_forest():
    row_count = 100_000
    gaps = (np.arange(1, row_count) % 1000 != 0).astype(float)
    graph = sparse.diags_array([gaps, gaps], offsets=[-1, 1], format="csr")
    graph.eliminate_zeros()
    hierarchy = gridscan.build_hierarchy(graph, 2, metric="precomputed")
    assert_array_equal(hierarchy.extract_dbscan(1e300).labels, np.arange(row_count) // 1000)


def test_progress_of_a_callback_ascends_over_both_passes():
    fractions = []
    X = np.arange(20.0)[:, None] ** 2
    gridscan.build_hierarchy(X, 3, metric=compute_manhattan, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert 0.5 < fractions[-2] < fractions[-1] == 1
