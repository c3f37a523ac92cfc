"""`assign_noise` against the minimum over the clustered columns of a distance matrix."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from support import reference


def assert_matches_reference(result, D):
    labels = result.labels.copy()
    index, distance = reference.find_nearest(np.where(labels >= 0, D, np.nan))
    distances = np.unique(distance[(labels < 0) & (index >= 0) & (distance > 0)])
    assert len(distances) > 1
    for max_distance in np.inf, distances[:2].mean():
        is_assigned = (labels < 0) & (index >= 0) & (distance <= max_distance)
        expected = np.where(is_assigned, labels[index], labels)
        for candidate in result, pickle.loads(pickle.dumps(result)):
            assert_array_equal(candidate.assign_noise(max_distance), expected, strict=True)
    assert_array_equal(result.labels, labels)


def compute_excess(row, other):
    return 3 * np.maximum(row - other, 0).sum() + abs(row - other).sum()


@pytest.fixture
def X():
    return 1.0 + np.random.default_rng(0).integers(40, size=(300, 2))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"border": "noise"}, {"min_cluster_size": 8}])
def test_dbscan_matches_reference(X, convert, options):
    assert_matches_reference(gridscan.cluster(convert(X), 2, 4, **options), cdist(X, X))


def test_hdbscan_matches_reference(X):
    assert_matches_reference(gridscan.cluster_hdbscan(X), cdist(X, X))


@pytest.mark.parametrize(
    ("metric", "eps"), [("canberra", 0.06), ("seuclidean", 0.2), (compute_excess, 4)]
)
def test_other_metrics_match_reference(X, metric, eps):
    params = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}
    result = gridscan.cluster(X, eps, 4, metric=metric)
    assert_matches_reference(result, cdist(X, X, metric, **params))


def test_bits_match_reference():
    bits = np.random.default_rng(0).random((200, 12)) < 0.3
    result = gridscan.cluster(bits, 0.1, 3, metric="hamming")
    assert_matches_reference(result, cdist(bits, bits, "hamming"))


def test_groups_times_and_periodic_box_restrict_the_pairs(X):
    groups, time = np.arange(len(X)) % 2, np.arange(len(X)) % 7
    result = gridscan.cluster(X, 4, 4, groups=groups, time=time, eps_time=2, boxsize=40)
    D = reference.mask_other_groups(reference.compute_periodic_distances(X, X, 40), groups, groups)
    assert_matches_reference(result, reference.mask_other_times(D, time, time, 2))


def test_shifted_integers_and_swapped_coordinates_are_not_converted_again(X):
    assert_matches_reference(gridscan.cluster(X.astype(np.int64) + 2**62, 2, 4), cdist(X, X))
    X = X + np.random.default_rng(1).random(X.shape)
    frame = pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]})
    result = gridscan.cluster(frame, 2e5, 4, metric="geo")
    assert_matches_reference(result, reference.compute_distances(X, X, "geo"))


def test_missing_rows_stay_noise():
    result = gridscan.cluster(
        [0, 1, 5, np.nan, 5, 5, 5],
        eps=1,
        min_samples=2,
        sample_weight=[1, 1, 1, 1, np.nan, 1, 1],
        groups=[0, 0, 0, 0, 0, None, 0],
        time=[0, 0, 0, 0, 0, 0, np.nan],
        eps_time=1,
        missing="noise",
    )
    assert result.assign_noise().tolist() == [0, 0, 0, -1, -1, -1, -1]


@pytest.mark.parametrize("X", [[], [0, 5]])
def test_labels_are_unchanged_without_clusters(X):
    assert gridscan.cluster(X, 1, 2).assign_noise().tolist() == [-1] * len(X)


def test_precomputed_distances_and_invalid_max_distance_are_errors():
    with pytest.raises(ValueError, match="'precomputed' cannot be combined with assign_noise"):
        gridscan.cluster([[0]], 1, metric="precomputed").assign_noise()
    with pytest.raises(ValueError, match="max_distance must be above 0"):
        gridscan.cluster([0], 1).assign_noise(np.nan)
