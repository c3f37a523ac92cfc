"""The benchmarks' scripted baselines compute the right answer, and their check rejects others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN

import baselines
import scripts
from generators import make_blobs, make_noise, make_uniform
from random_cases import build_equivalent
from verification import verify_output
from workloads import Workload, extract_output, prepare_gridscan


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(scripts, "BLOCK_ROWS", 64)
    monkeypatch.setattr(scripts, "TILE_COLUMNS", 150)
    monkeypatch.setattr(scripts, "CELL_BLOCK_ROWS", 32)


def run_baseline(name, workload):
    return baselines.select_baselines(workload)[name](workload)()


def assert_matches_dbscan(labels, distances, eps):
    model = DBSCAN(eps, min_samples=5, metric="precomputed").fit(distances)
    assert model.labels_.max() > 0
    assert len(model.core_sample_indices_) < np.sum(model.labels_ >= 0) < len(labels)
    assert_array_equal(labels, model.labels_)


@pytest.mark.parametrize("name", ["SciPy pairs", "numpy Gram"])
@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 4.5), ("cosine", 2e-4)])
def test_pair_baselines_match_sklearn(name, metric, eps):
    X = make_blobs(500, 16)
    labels = run_baseline(name, Workload(X, eps, 5, {"metric": metric}))
    assert_matches_dbscan(labels, cdist(X, X, metric).clip(0), eps)


def test_scipy_pairs_applies_time_window():
    X, time = make_uniform(500, 2), make_uniform(500, 1, seed=1)
    labels = run_baseline("SciPy pairs", Workload(X, 0.1, 5, {"time": time[:, 0], "eps_time": 0.1}))
    assert_matches_dbscan(labels, cdist(X, X) + (cdist(time, time) > 0.1), 0.1)


def test_scipy_pairs_applies_boxsize():
    X = make_uniform(500, 2)
    offsets = abs(X[:, None] - X)
    labels = run_baseline("SciPy pairs", Workload(X, 0.045, 5, {"boxsize": 1}))
    assert_matches_dbscan(labels, np.linalg.norm(np.minimum(offsets, 1 - offsets), axis=2), 0.045)


def test_scipy_pairs_applies_weights_and_norm():
    X, weights = make_uniform(500, 2), 2 * make_uniform(500, 1, seed=1)[:, 0]
    options = {"metric": "manhattan", "sample_weight": weights}
    labels = run_baseline("SciPy pairs", Workload(X, 0.05, 5, options))
    expected = DBSCAN(0.05, metric="manhattan").fit_predict(X, sample_weight=weights)
    assert expected.max() > 0
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("k", [1, 3])
def test_gram_prediction_finds_nearest_fitted_rows(k):
    X, fitted = make_uniform(200, 30), make_uniform(300, 30, seed=1)
    rows = run_baseline("numpy Gram", Workload(X, np.inf, k, {"fitted": fitted}, "predict"))
    assert_array_equal(np.sort(rows.reshape(200, k)), np.sort(cdist(X, fitted).argsort()[:, :k]))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
def test_equivalent_of_random_case_has_same_labels(metric):
    options = {"metric": metric, "groups": np.arange(1000) % 5}
    workload = Workload(make_uniform(1000, 2), 1e-4 if metric == "cosine" else 0.07, 5, options)
    expected = prepare_gridscan(workload)().labels
    assert expected.min() < 0 < expected.max()
    assert_array_equal(run_baseline("SciPy pairs", build_equivalent(workload)), expected)


def test_deduplication_keeps_rows_without_earlier_kept_neighbor():
    X = make_uniform(500, 2)
    keep = run_baseline("SciPy pairs", Workload(X, 0.05, 0, {}, "find_duplicates"))
    assert_array_equal(keep, ~(np.tril(cdist(X, X) <= 0.05, -1) & keep).any(axis=1))


def test_cell_pairs_are_the_neighbors_that_share_a_cell():
    X = make_noise(500, 4)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    centroids = X[:20]
    is_member = cdist(X, centroids).argsort().argsort() < 2
    is_neighbor = np.triu(cdist(X, X) <= 0.7, 1)
    expected = is_neighbor & (is_member @ is_member.T)
    assert 0 < expected.sum() < is_neighbor.sum()
    pairs = np.column_stack(scripts.find_cell_pairs(X, 0.7, centroids))
    assert_array_equal(np.unique(pairs, axis=0), np.argwhere(expected))


def create_nearest_case(metric):
    """Return a workload in which every row of the reference occurs twice, and its right output."""
    X, reference = make_uniform(200, 30), np.tile(make_uniform(200, 30, seed=1), (2, 1))
    distances = cdist(X, reference, metric)
    eps = np.median(distances.min(axis=1))
    is_found = distances.min(axis=1) <= eps
    output = {
        "index": np.where(is_found, distances.argmin(axis=1), -1),
        "distance": np.where(is_found, distances.min(axis=1), np.inf),
    }
    return Workload(X, eps, 0, {"metric": metric, "reference": reference}, "find_nearest"), output


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_gram_nearest_matches_scipy(metric):
    workload, expected = create_nearest_case(metric)
    indices, distances = run_baseline("numpy argmax", workload)
    assert_array_equal(np.fmod(indices, 200), expected["index"])
    assert_allclose(
        distances**2 / 2 if metric == "cosine" else distances, expected["distance"], 1e-5
    )


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_verification_of_nearest_rejects_each_kind_of_error(metric):
    workload, output = create_nearest_case(metric)
    verify_output(workload, output)
    row = np.flatnonzero(output["index"] > 0)[0]
    index, distance = output["index"][row], output["distance"][row]
    errors = [("index", -1), ("index", 0), ("index", index + 200), ("distance", distance * 1.00001)]
    for field, value in errors:
        wrong = output[field].copy()
        wrong[row] = value
        with pytest.raises(AssertionError):
            verify_output(workload, output | {field: wrong})


def test_gram_k_distances_and_prim_weights_match_scipy():
    X = make_uniform(500, 30)
    distances = cdist(X, X)
    cores = np.sort(distances)[:, 4]
    assert_allclose(run_baseline("numpy Gram", Workload(X, 0, 5, {}, "k_distances")), cores, 1e-5)
    reachability = np.maximum(distances, np.maximum.outer(cores, cores))
    weights, _ = run_baseline("numpy Prim", Workload(X, 0, 5, {}, "cluster_hdbscan"))
    assert_allclose(np.sort(weights), linkage(squareform(reachability, checks=False))[:, 2], 1e-5)


@pytest.mark.parametrize(
    ("task", "column_count", "metric", "eps"),
    [
        ("cluster", 2, "euclidean", 1),
        ("cluster", 30, "euclidean", 7),
        ("cluster", 2, "manhattan", 1),
        ("k_distances", 30, "cosine", 0),
    ],
)
def test_verification_accepts_gridscan_and_rejects_shifted_rows(task, column_count, metric, eps):
    workload = Workload(make_blobs(500, column_count), eps, 5, {"metric": metric}, task)
    output = extract_output(workload, prepare_gridscan(workload)())
    verify_output(workload, output)
    with pytest.raises(AssertionError):
        verify_output(workload, {key: np.roll(values, 1) for key, values in output.items()})
