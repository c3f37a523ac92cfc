"""`boxsize`: its edge cases, its validation and its summary."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import gridscan


@pytest.mark.parametrize("X", [[0.5, 9.5, 5], [10.5, -0.5, 5]])
def test_cluster_across_the_boundary_is_unwrapped(X):
    result = pickle.loads(pickle.dumps(gridscan.cluster(X, 1, 2, boxsize=10)))
    assert result.labels.tolist() == [0, 0, -1]
    summary = result.summary()
    assert summary["x0_mean"][0] % 10 == 0
    assert (summary["x0_max"] - summary["x0_min"]).tolist() == summary["radius"].tolist() == [1]
    assert summary["x0_spans_box"].tolist() == [False]


def test_spans_box_is_true_if_no_gap_exceeds_eps():
    X = [[x, y, 0] for y, length in ((0, 10), (5, 9)) for x in range(length)]
    summary = gridscan.cluster(X, 1, 2, boxsize=[10, 10, 0]).summary()
    spans = [summary[f"x{axis}_spans_box"].tolist() for axis in range(3)]
    assert spans == [[True, False], [False, False], [False, False]]
    assert "x0_spans_box" not in gridscan.cluster(X, 1, 2).summary()


def test_hdbscan_cluster_spans_the_box_only_without_a_gap():
    corner = [[x, y] for x in (-1, 0, 1) for y in (-1, 0, 1)]
    ring = [[x, 50] for x in range(100)]
    summary = gridscan.cluster_hdbscan(corner + ring, 5, boxsize=100).summary()
    assert summary["x0_spans_box"].tolist() == [False, True]
    assert summary["x1_spans_box"].tolist() == [False, False]
    assert summary["x0_mean"][0] == summary["x1_mean"][0] == 0


def test_pair_counts_once():
    assert gridscan.cluster([0, 1], 5, 3, boxsize=2).labels.tolist() == [-1, -1]


def test_coordinate_that_reduces_to_the_period_is_a_neighbor_of_zero():
    assert gridscan.cluster([-1e-20, 0], 1e-30, 2, boxsize=10).labels.tolist() == [0, 0]


def test_large_integers_wrap_exactly():
    X = np.array([-3, 1, 500]) + 10**18
    result = gridscan.cluster(X, 4, 2, boxsize=1000)
    assert result.labels.tolist() == result.predict(X + 7000).tolist() == [0, 0, -1]
    expected = gridscan.cluster(X - 10**18, 4, 2, boxsize=1000).summary()
    np.testing.assert_equal(result.summary(), expected)


def test_input_is_not_modified():
    X = np.array([[10.5], [-0.5]])
    gridscan.cluster(X, 1, 2, boxsize=10)
    assert X.tolist() == [[10.5], [-0.5]]


def test_shapes_enclose_the_unwrapped_cluster():
    result = gridscan.cluster([[0.5, 1], [9.5, 1], [0.5, 2]], 1, 2, boxsize=10)
    assert result.to_geodataframe().area.tolist() == [0.5]


def test_input_without_rows_takes_any_number_of_lengths():
    assert len(gridscan.cluster([], 1, boxsize=[1, 2])) == 0


@pytest.mark.parametrize(
    "boxsize", [-1, np.inf, np.nan, [1], [1, 2, 3], [[1, 2]], "1", True, 10**400]
)
def test_invalid_boxsize_is_rejected(boxsize):
    with pytest.raises((ValueError, TypeError)) as error:
        gridscan.cluster(np.eye(2), 1, boxsize=boxsize)
    assert error.value.argument == "boxsize"


@pytest.mark.parametrize(
    ("X", "options", "conflict"),
    [
        *(
            (np.eye(2), {"metric": name}, f"metric='{name}'")
            for name in ("cosine", "geo", "haversine", "precomputed", "sqeuclidean", "jaccard")
        ),
        (np.eye(2), {"metric": lambda a, b: 0.0}, "callable"),
        (np.eye(2), {"metric": "minkowski", "metric_params": {"w": [1, 2]}}, "metric_params"),
        (scipy.sparse.eye_array(2), {}, "sparse X"),
    ],
)
@pytest.mark.parametrize(
    "name",
    [
        "cluster",
        "k_distances",
        "suggest_eps",
        "plot_eps",
        "find_duplicates",
        "build_hierarchy",
        "cluster_hdbscan",
    ],
)
def test_unsupported_combination_names_the_pair(name, X, options, conflict):
    with pytest.raises(ValueError, match=f"boxsize cannot be combined with .*{conflict}"):
        getattr(gridscan, name)(X, 2, boxsize=10, **options)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_difference_that_overflows_on_an_open_axis_is_infinite(metric):
    X, options = [[-1.7e308, 1], [1.7e308, 1]], {"boxsize": [0, 5], "metric": metric}
    assert gridscan.cluster(X, 2, 1, **options).labels.tolist() == [0, 1]
    assert gridscan.k_distances(X, 2, **options).tolist() == [np.inf, np.inf]
