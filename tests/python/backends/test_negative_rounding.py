"""A distance that rounding has made slightly negative is 0."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import cosine_similarity

import gridscan

ROWS = np.random.default_rng(0).normal(np.eye(3, 64).repeat(30, axis=0), 0.01)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_hdbscan_of_one_minus_similarity_matches_scikit_learn(dtype):
    distances = 1 - cosine_similarity(ROWS.astype(dtype))
    original = distances.copy()
    assert distances.min() < 0
    model = gridscan.HDBSCAN(10, metric="precomputed").fit(distances)
    expected = sklearn_cluster.HDBSCAN(10, metric="precomputed").fit_predict(distances)
    assert adjusted_rand_score(model.labels_, expected) == 1
    assert model.predict(distances).tolist() == model.labels_.tolist()
    assert np.array_equal(distances, original)


DISTANCES = np.array([[-1e-7, -1e-16, 1], [-1e-16, 0, 1], [1, 1, 0]])


@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (DISTANCES, "precomputed"),
        (sparse.csr_array(DISTANCES), "precomputed"),
        ([0, 1, 2], lambda a, b: DISTANCES[int(a[0]), int(b[0])]),
    ],
)
def test_no_call_reports_negative_distance(X, metric):
    assert gridscan.cluster(X, 0.5, 2, metric=metric).labels.tolist() == [0, 0, -1]
    assert gridscan.k_distances(X, 2, metric=metric).tolist() == [0, 0, 1]
    assert gridscan.find_duplicates(X, 0.5, metric=metric).distance.tolist() == [0, 0, 0]
    assert gridscan.build_hierarchy(X, 2, metric=metric).to_linkage()[:, 2].tolist() == [0, 1]
