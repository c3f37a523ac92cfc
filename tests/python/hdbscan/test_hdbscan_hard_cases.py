"""Inputs on which implementations of HDBSCAN commonly fail."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag

import gridscan
from gridscan import cluster_hdbscan
from support import hdbscan_reference as reference
from support.reference import compute_distances


def test_equidistant_bridge_joins_neither_side():
    assert cluster_hdbscan([0, 1, 2, 5, 8, 9, 10], 3, 1).labels.tolist() == [0, 0, 0, -1, 1, 1, 1]


def test_duplicates_inside_cluster_give_finite_positive_probabilities():
    rng = np.random.default_rng(0)
    X = np.vstack([np.zeros((20, 2)), rng.normal(0, 1, (60, 2)), rng.normal(30, 1, (60, 2))])
    result = cluster_hdbscan(X, 5)
    assert (result.labels[:20] == 0).all()
    assert np.isfinite([result.probabilities, result.outlier_scores]).all()
    assert (result.probabilities[result.labels >= 0] > 0).all()


def test_level_zero_is_separate_from_least_positive_level():
    assert_array_equal(cluster_hdbscan(np.repeat([0, 1, 3], 100)), np.repeat([0, 1, 2], 100))


def test_each_group_has_own_root():
    result = cluster_hdbscan([0, 1, 2, 4, 5, 6] * 2, 3, 1, groups=np.repeat(["a", "b"], 6))
    assert_array_equal(result, np.repeat(range(4), 3))
    assert result.summary()["group"].tolist() == ["a", "a", "b", "b"]


@pytest.mark.parametrize("allow_single_cluster", [False, True])
def test_selection_epsilon_merges_some_of_30_blobs(allow_single_cluster):
    rng = np.random.default_rng(0)
    X = rng.normal(rng.uniform(0, 100, (30, 2)).repeat(8, axis=0), 0.3)
    options = {"cluster_selection_epsilon": 10, "allow_single_cluster": allow_single_cluster}
    result = cluster_hdbscan(X, **options)
    assert 1 < result.n_clusters < cluster_hdbscan(X).n_clusters
    assert_array_equal(result, reference.hdbscan(compute_distances(X), **options).labels)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("allow_single_cluster", [False, True])
@pytest.mark.parametrize("row_count", [0, 1, 2, 4, 5, 50])
def test_equal_rows_are_noise_or_one_cluster(row_count, allow_single_cluster, method):
    result = cluster_hdbscan(
        np.ones((row_count, 2)),
        cluster_selection_method=method,
        allow_single_cluster=allow_single_cluster,
    )
    label = 0 if allow_single_cluster and row_count >= 5 else -1
    assert result.labels.tolist() == [label] * row_count
    assert result.probabilities.tolist() == [label + 1] * row_count
    assert result.predict([[1, 1]]).tolist() == [label] or not row_count


@pytest.mark.parametrize("row_count", [0, 1, 2])
def test_linkage_of_few_rows_has_one_merge_fewer(row_count):
    matrix = gridscan.build_hierarchy(np.arange(row_count), 1).to_linkage()
    assert matrix.shape == (max(row_count - 1, 0), 4)


def test_chain_of_growing_gaps_has_no_split():
    X = np.arange(200_000.0) ** 2
    assert cluster_hdbscan(X).n_clusters == 0
    result = cluster_hdbscan(X, allow_single_cluster=True, cluster_selection_epsilon=np.inf)
    assert (result.labels == 0).all()


def test_each_part_of_disconnected_sparse_graph_is_clustered():
    graph = sparse.csr_array(block_diag(1 - np.eye(6), 2 - 2 * np.eye(7), 0))
    assert cluster_hdbscan(graph, metric="precomputed").labels.tolist() == [0] * 6 + [1] * 7 + [-1]


@pytest.mark.parametrize("factor", [2.0**-600, 2.0**600])
def test_extreme_scale_changes_no_label(factor):
    X = np.random.default_rng(0).normal(np.repeat([[0, 0], [9, 0]], 50, axis=0))
    assert_array_equal(cluster_hdbscan(X * factor), cluster_hdbscan(X))


def test_integers_beyond_float64_are_exact_or_rejected():
    X = 1_700_000_000_000_000_000 + np.array([0, 1, 2, 10, 11, 12])
    assert cluster_hdbscan(X, 3, 1).labels.tolist() == [0, 0, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="coarser unit"):
        cluster_hdbscan(np.append(X, 0), 3, 1)
