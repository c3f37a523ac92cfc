"""`gridscan.HDBSCAN`."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster as sklearn_cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import gridscan
from support.pickles import round_trip_pickle
from support.reference import compute_distances

SKLEARN_TEST_SCRIPT = """
import sys, gridscan, pytest, sklearn.cluster
sklearn.cluster.HDBSCAN = gridscan.HDBSCAN
name = "sklearn.cluster.tests.test_hdbscan"
pytest.main(["-q", "-rfEs", "--tb=no", "-p", "no:cacheprovider", "--pyargs", name])
assert sys.modules[name].HDBSCAN is gridscan.HDBSCAN
"""
EXPECTED_FAILURES = [
    r"test_hdbscan_precomputed_copy\[.*False\]",  # the input is never overwritten
    r"test_hdbscan_sparse_distances_too_few_nonzero",  # such rows are noise
    r"test_hdbscan_sparse_distances_disconnected_graph",  # each part is clustered
    r"test_labelling_distinct",  # reads a private attribute
    r"test_hdbscan_algorithms\[haversine-ball_tree\]",  # has a latitude past the pole
]


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(np.repeat([[1, 1], [20, 1], [1, 30]], 50, axis=0))


@pytest.mark.slow
def test_scikit_learn_hdbscan_tests_pass_except_documented_differences(tmp_path):
    command = [sys.executable, "-c", SKLEARN_TEST_SCRIPT]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    failures = re.findall(r"^(?:FAILED|ERROR|SKIPPED) .*", output, re.MULTILINE)
    assert [line for line in failures if not re.search("|".join(EXPECTED_FAILURES), line)] == []
    assert " passed" in output.splitlines()[-1]


@parametrize_with_checks([gridscan.HDBSCAN()])
def test_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_attributes_match_scikit_learn_on_separated_blobs(X, metric):
    options = {"min_cluster_size": 20, "min_samples": 1, "store_centers": "both", "metric": metric}
    model, expected = gridscan.HDBSCAN(**options).fit(X), sklearn_cluster.HDBSCAN(**options).fit(X)
    assert adjusted_rand_score(model.labels_, expected.labels_) == 1
    assert_allclose(model.probabilities_, expected.probabilities_)
    order = expected.labels_[::50]
    assert_allclose(model.centroids_, expected.centroids_[order])
    assert_array_equal(model.medoids_, expected.medoids_[order])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_non_finite_rows_have_own_labels_in_every_output(X, convert):
    X[:3] = [[np.inf, -np.inf], [np.nan, 0], [np.inf, np.nan]]
    model = round_trip_pickle(gridscan.HDBSCAN(20, store_centers="both").fit(convert(X)))
    assert model.labels_.tolist() == [-2, -3, -3] + [0] * 47 + [1] * 50 + [2] * 50
    assert_array_equal(model.predict(convert(X)), model.labels_)
    assert_array_equal(model.dbscan_clustering(5), model.labels_)
    assert_array_equal(model.probabilities_[:3], [0, np.nan, np.nan])
    assert np.isnan(model.outlier_scores_).nonzero()[0].tolist() == [0, 1, 2]
    assert_allclose([model.centroids_, model.medoids_], [[[1, 1], [20, 1], [1, 30]]] * 2, atol=1)


def test_geo_medoids_are_input_rows_in_input_column_order(X):
    model = gridscan.HDBSCAN(20, metric="geo", store_centers="medoid")
    model.fit(pd.DataFrame(X, columns=["lon", "lat"]))
    sums = compute_distances(X[100:, ::-1], metric="geo") @ model.probabilities_[100:]
    assert_array_equal(model.medoids_[2], X[100 + sums.argmin()])


@pytest.mark.parametrize(("cut_distance", "expected"), [(0, [0, 0, -1, -1]), (1, [0, 0, 0, -1])])
def test_dbscan_clustering_includes_cut_distance(cut_distance, expected):
    model = gridscan.HDBSCAN(2).fit([[0], [0], [1], [5]])
    assert model.dbscan_clustering(cut_distance, 2).tolist() == expected


def test_alpha_other_than_one_is_rejected(X):
    with pytest.raises(ValueError, match="alpha must be 1"):
        gridscan.HDBSCAN(alpha=1.5).fit(X)


def test_geo_centroid_of_cluster_across_antimeridian_is_in_the_cluster():
    frame = pd.DataFrame({"lon": [179.9, -179.9, -179.7, 300, 300.2, 300.4], "lat": 10})
    model = gridscan.HDBSCAN(3, 1, metric="geo", store_centers="centroid").fit(frame)
    assert_allclose(model.centroids_, [[-179.9, 10], [300.2, 10]], atol=1e-3)
