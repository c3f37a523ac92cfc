"""Results pickle as plain, versioned state, and do not depend on their public arrays."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gridscan
from support.pickles import round_trip_pickle

START = 2**60
FRAME = pd.DataFrame({"t": START + np.array([0, 1, 2, 10, 11, 50]), "x": 0.5})
GROUPS = ["a", "a", "a", "b", "b", "b"]


def cluster_with_all_options():
    options = {"groups": GROUPS, "sample_weight": np.ones(6), "min_cluster_size": 3}
    return gridscan.cluster(FRAME, 1.5, 2, metric="minkowski", p=3, border="nearest", **options)


@pytest.mark.parametrize("duplicate", [round_trip_pickle, copy.copy, copy.deepcopy])
def test_copy_matches_original(duplicate):
    result = cluster_with_all_options()
    result.predict(FRAME, GROUPS)  # builds the index, which must not be copied
    duplicate_result = duplicate(result)
    assert_array_equal(duplicate_result.labels, [0, 0, 0, -1, -1, -1])
    assert_array_equal(duplicate_result.is_core, result.is_core)
    assert_array_equal(duplicate_result.predict(FRAME, GROUPS), result.labels)
    assert_equal(duplicate_result.summary(), result.summary())
    assert repr(duplicate_result) == repr(result)


def test_empty_result_is_picklable():
    assert round_trip_pickle(gridscan.cluster([], 1)).n_clusters == 0


def test_format_1_state_loads():
    result = gridscan.Clustering.__new__(gridscan.Clustering)
    result.__setstate__(
        {
            "version": 1,
            "X": np.array([[0.0], [1], [2], [10], [11]]),
            "metric": "minkowski",
            "metric_params": {"p": 3.0},
            "names": ["t"],
            "shift": [START],
            "sample_weight": None,
            "group_codes": np.array([0, 0, 0, 1, 1], np.uint32),
            "group_keys": np.array(["a", "b"]),
            "missing": "raise",
            "eps": 1.5,
            "min_samples": 2,
            "algorithm": "auto",
            "border": "first",
            "n_jobs": None,
            "min_cluster_size": 3,
            "found_labels": np.array([0, 0, 0, 1, 1], np.int8),
            "found_cores": np.ones(5, bool),
            "labels": np.array([0, 0, 0, -1, -1]),
            "is_core": np.array([True, True, True, False, False]),
        }
    )
    assert result.n_clusters == 1
    assert_array_equal(result.predict([START + 3] * 2 + [START + 10], list("abb")), [0, -1, -1])
    assert result.summary()["t_max"].tolist() == [START + 2]


def test_newer_format_is_rejected():
    with pytest.raises(ValueError, match=r"newer gridscan.*upgrade"):
        cluster_with_all_options().__setstate__({"version": 4})


@pytest.mark.parametrize("min_cluster_size", [1, 3])
def test_modifying_public_arrays_does_not_affect_methods(min_cluster_size):
    X = [0, 1, 2, 10, 11, 50]
    result, untouched = (gridscan.cluster(X, 1, 2, min_cluster_size=min_cluster_size) for _ in "ab")
    result.labels[:], result.is_core[:] = -99, False
    for edited in result, round_trip_pickle(result):
        assert_array_equal(edited.labels, -99)
        assert_array_equal(edited.predict(X), untouched.labels)
        assert_equal(edited.summary(), untouched.summary())
        assert_equal(edited.indices(), untouched.indices())


def test_unpickled_hierarchy_keeps_rounding_check():
    hierarchy = gridscan.build_hierarchy([0, 2**60 + 1, 2**61 + 1, 2**62 + 1], 2)
    for candidate in hierarchy, round_trip_pickle(hierarchy):
        with pytest.raises(ValueError, match="rounding error"):
            candidate.extract_dbscan(10)


def test_unpickled_estimator_without_cores_keeps_shift():
    X = START + np.array([[1], [101], [201]])
    model = round_trip_pickle(gridscan.DBSCAN(10, min_samples=2).fit(X))
    assert model.predict(X).tolist() == [-1, -1, -1]
