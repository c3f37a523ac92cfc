"""`find_nearest` against the minimum of each row of a distance matrix."""

import pickle

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from support import edge_cases, reference
from support.edge_cases import ALGORITHMS, choose_option


def assert_matches_reference(X, R, D, eps=np.inf, **options):
    index, distance = reference.find_nearest(D, eps)
    result = gridscan.find_nearest(X, R, eps, **options)
    assert_array_equal(result.index, index, strict=True)
    assert_array_equal(result.distance, distance, strict=True)


def assert_random_options_match_reference(rng, X, R, D, **options):
    """With random groups and times: at any distance, and within one that occurs."""
    if rng.random() < 0.4:
        groups, reference_groups = rng.integers(4, size=len(D)), rng.integers(1, 5, D.shape[1])
        D = reference.mask_other_groups(D, groups, reference_groups)
        options |= {"groups": groups, "reference_groups": reference_groups}
    if rng.random() < 0.4:
        time, reference_time = rng.integers(30, size=len(D)), rng.integers(20, size=D.shape[1])
        D = reference.mask_other_times(D, time, reference_time, 3)
        options |= {"time": time, "reference_time": reference_time, "eps_time": 3}
    distances = reference.find_nearest(D)[1]
    for eps in np.inf, rng.choice([*distances[distances > 0], 1.0]):
        assert_matches_reference(X, R, D, eps, **options)


def insert_missing_rows(rng, X, R, D):
    rows, columns = (rng.integers(count, size=3) for count in D.shape)
    X[rows, -1] = R[columns, 0] = D[rows] = D[:, columns] = np.nan


def draw_rows(rng, rows):
    """Queries and a reference, with equal rows within each and across the two."""
    return [rows[rng.integers(len(rows), size=rng.integers(1, 400))] for _ in range(2)]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_dense_rows_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    width = choose_option(rng, [1, 2, 3, 9, 16, 40, 130])
    rows = edge_cases.generate_shape(rng, 500, width, with_ties=True)
    X, R = (part.astype(choose_option(rng, [np.float32, float])) for part in draw_rows(rng, rows))
    D = reference.compute_distances(X, R, metric)
    options = {"metric": metric, "algorithm": ALGORITHMS[seed % len(ALGORITHMS)]}
    if seed % 3 == 0:
        insert_missing_rows(rng, X, R, D)
        options["missing"] = "noise"
    assert_random_options_match_reference(rng, X, R, D, **options)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("width", [3, 16, 100])
def test_zero_rows_under_cosine_are_at_distance_1_from_every_row(width, seed):
    rng = np.random.default_rng([width, seed])
    X, R = draw_rows(rng, rng.normal(size=(300, width)) * (rng.random((300, 1)) < 0.7))
    D = reference.compute_distances(X, R, "cosine")
    insert_missing_rows(rng, X, R, D)
    R[0] = D[:, 0] = np.nan
    assert_random_options_match_reference(rng, X, R, D, metric="cosine", missing="noise")


@pytest.mark.parametrize("width", [2, 16, 100])
@pytest.mark.parametrize("scale", [1e-30, 1e3, 1e7, 1e17, 1e40])
def test_queries_at_another_scale_than_the_reference_match(width, scale):
    rng = np.random.default_rng(width)
    X, R = scale * rng.normal(size=(40, width)), rng.normal(size=(3500, width))
    assert_matches_reference(X, R, cdist(X, R))


@pytest.mark.parametrize("value", [1e-200, 1e200])
def test_extreme_values_in_either_input_neither_overflow_nor_underflow(value):
    for X, R in ([[value, 0]], [[0, 0]]), ([[0, 0]], [[2 * value, 0], [0, value]]):
        result = gridscan.find_nearest(X, R)
        assert (result.index[0], result.distance[0]) == (len(R) - 1, value)


def test_distance_that_overflows_is_no_match():
    result = gridscan.find_nearest([1e308], [-1e308])
    assert (result.index[0], result.distance[0]) == (-1, np.inf)


def test_queries_in_several_batches_match():
    X = np.arange(2**20 + 100) % 7 + 0.25
    result = gridscan.find_nearest(X, np.arange(7))
    assert_array_equal(result.index, X.astype(np.int64))
    assert (result.distance == 0.25).all()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_rows_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    values = rng.integers(-1, 3, (300, 60)) if seed % 2 else rng.normal(size=(300, 60))
    X, R = draw_rows(rng, 1.0 * values * (rng.random(values.shape) < rng.choice([0.03, 0.2])))
    D = reference.compute_distances(X, R, metric)
    insert_missing_rows(rng, X, R, D)
    X = X if seed % 4 == 3 else sparse.coo_array(X)
    options = {"metric": metric, "missing": "noise"}
    assert_random_options_match_reference(rng, X, sparse.csr_matrix(R), D, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "russellrao", "rogerstanimoto"])
def test_bits_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    X, R = draw_rows(rng, 1.0 * (rng.random((300, choose_option(rng, [9, 64]))) < 0.3))
    D = cdist(X.astype(bool), R.astype(bool), metric)
    insert_missing_rows(rng, X, R, D)
    assert_random_options_match_reference(rng, X, R, D, metric=metric, missing="noise")


def test_queries_that_are_not_bits_match_a_reference_of_bits():
    rng = np.random.default_rng(0)
    X, R = rng.integers(3, size=(50, 12)), rng.integers(2, size=(300, 12))
    assert_random_options_match_reference(rng, X, R, cdist(X, R, "hamming"), metric="hamming")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("metric", ["sqeuclidean", "canberra", "braycurtis", "seuclidean"])
def test_scipy_metrics_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    X, R = 1.0 + rng.integers(9, size=(80, 4)), 1.0 + rng.integers(9, size=(400, 4))
    params = {"V": R.var(axis=0, ddof=1)} if metric == "seuclidean" else {}
    assert_random_options_match_reference(rng, X, R, cdist(X, R, metric, **params), metric=metric)


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        ("correlation", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 3, "w": [1, 2, 3, 4]}),
        ("mahalanobis", {"VI": np.diag([1, 2, 3, 4])}),
    ],
)
def test_metrics_that_round_unlike_scipy_find_the_same_rows(metric, params):
    X, R = np.random.default_rng(0).normal(size=(2, 300, 4))
    index, distance = reference.find_nearest(cdist(X, R, metric, **params))
    result = gridscan.find_nearest(X, R, metric=metric, metric_params=params)
    assert_array_equal(result.index, index)
    assert_allclose(result.distance, distance, rtol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_callable_gets_the_query_first(seed):
    def compute_excess(row, reference_row, weight):
        return weight * np.maximum(row - reference_row, 0).sum() + abs(row - reference_row).sum()

    rng = np.random.default_rng(seed)
    X, R = 1.0 * rng.integers(9, size=(2, 40, 2))
    D = cdist(X, R, compute_excess, weight=5)
    options = {"metric": compute_excess, "metric_params": {"weight": 5}}
    assert_random_options_match_reference(rng, X, R, D, **options)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_callable_distance_that_is_not_finite_is_no_match(value):
    assert gridscan.find_nearest([0], [1], metric=lambda a, b: value).index.tolist() == [-1]


@pytest.mark.parametrize("seed", range(6))
def test_periodic_box_matches_reference(seed):
    rng = np.random.default_rng(seed)
    X, R = rng.integers(-20, 40, (200, 2)) / 4, rng.integers(24, size=(90, 2)) / 4
    boxsize = choose_option(rng, [6, [6, 0]])
    D = reference.compute_periodic_distances(X, R, boxsize)
    assert_random_options_match_reference(rng, X, R, D, boxsize=boxsize)


def test_locations_match_as_arrays_frames_and_geometry():
    X, R = np.random.default_rng(0).uniform([-90, -180], [90, 180], (2, 200, 2))
    index, distance = reference.find_nearest(reference.compute_distances(X, R, "geo"), 9e5)
    layers = [geopandas.GeoSeries.from_xy(*rows.T[::-1], crs=4326) for rows in (X, R)]
    frame = pd.DataFrame({"lon": X[:, 1], "lat": X[:, 0]})
    for inputs in (X, R), layers, (frame, R), (layers[0], R), (X, layers[1]):
        result = gridscan.find_nearest(*inputs, 9e5, metric="geo")
        assert_array_equal(result.index, index)
        assert_allclose(result.distance, distance, rtol=1e-9)


def test_frames_keys_and_time_units_may_differ_between_the_inputs():
    result = gridscan.find_nearest(
        pl.DataFrame({"x": [0, 0, 0]}),
        pd.DataFrame({"x": [1.0, 2.0, 3.0]}),
        groups=pl.Series(["b", "b", "c"]),
        reference_groups=pd.Categorical(["a", "b", "b"]),
        time=np.array([1000, 1001, 0], "M8[ms]"),
        reference_time=np.array([0, 0, 2], "M8[s]"),
        eps_time="1s",
    )
    assert result.index.tolist() == [1, 2, -1]


@pytest.mark.parametrize("metric", ["euclidean", "hamming", lambda a, b: abs(a - b).sum()])
def test_large_integers_are_exact(metric):
    R = 2**62 + np.array([0, 3, 4, 9])
    result = gridscan.find_nearest(R[[2, 1]], R, metric=metric)
    assert (result.index.tolist(), result.distance.tolist()) == ([2, 1], [0, 0])


@pytest.mark.parametrize("eps", [1, np.inf])
def test_significant_rounding_of_either_input_is_an_error(eps):
    with pytest.raises(ValueError, match="converting X to float64"):
        gridscan.find_nearest([2**60 + 1], [0, 2**60], eps)
    with pytest.raises(ValueError, match="converting reference to float64"):
        gridscan.find_nearest([2**60], [0, 2**60 + 1], eps)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo", "hamming", "seuclidean", max])
def test_empty_inputs_give_no_matches(convert, metric):
    rows = np.array([[0.0, 1], [1, 0]])
    if convert is not np.asarray and metric not in ("euclidean", "cosine", max):
        convert = np.asarray
    for X, R in (rows, rows[:0]), (rows[:0], rows), (rows[:0], rows[:0]):
        D = np.empty((len(X), len(R)))
        assert_matches_reference(convert(X), convert(R), D, metric=metric)


def test_match_is_found_that_stacking_in_find_duplicates_misses():
    assert gridscan.find_duplicates([0, 1, 2], 1).keep[2]
    assert gridscan.find_nearest([2], [0, 1], 1).index.tolist() == [1]


def test_result_has_a_summary_and_survives_pickling():
    result = pickle.loads(pickle.dumps(gridscan.find_nearest([0, 5, 9], [1], 1)))
    assert repr(result) == "<Nearest of 3 rows: 1 matched, 2 unmatched>"


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
def test_progress_ends_at_1(metric):
    fractions = []
    gridscan.find_nearest([2, 3], [4, 5], metric=metric, progress=fractions.append)
    assert fractions[-1] == 1


TIMES = {"time": [0, 1], "reference_time": [0, 1], "eps_time": 1}


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ("^X has NaN.* row 1", {"X": [0, np.nan]}),
        ("^reference has NaN.* row 1", {"reference": [0, np.nan]}),
        ("^X has NaN.* row 1", {"X": [2, np.nan], "metric": "canberra"}),
        ("^reference has NaN.* row 1", {"reference": [2, np.nan], "metric": "canberra"}),
        ("^X has NaN.* row 1", {"X": [0, np.nan], "reference": sparse.eye_array(2, 1)}),
        ("^reference has NaN", {"reference": np.nan * sparse.eye_array(2, 1)}),
        ("^X has the latitude 91", {"X": [[91, 0]], "reference": [[0, 0]], "metric": "geo"}),
        ("^X has 2 columns, but reference has 1", {"X": [[0, 1]]}),
        (r"^X must be .* dense .* X\.toarray", {"X": sparse.eye_array(2, 1)}),
        ("^reference ", {"reference": ["a"]}),
        ("^eps ", {"eps": 0}),
        ("^metric='precomputed' cannot be combined with reference", {"metric": "precomputed"}),
        ("^groups requires reference_groups", {"groups": [0, 1]}),
        ("^reference_groups requires groups", {"reference_groups": [0, 1]}),
        ("^groups ", {"groups": [0], "reference_groups": [0, 1]}),
        ("^reference_groups ", {"groups": [0, 1], "reference_groups": [0]}),
        ("^time requires reference_time", TIMES | {"reference_time": None}),
        ("^reference_time requires eps_time", TIMES | {"eps_time": None}),
        ("^time is missing.* row 1", TIMES | {"time": [0, np.nan]}),
        ("^reference_time is missing.* row 1", TIMES | {"reference_time": [0, np.nan]}),
        ("^time holds .*, but reference has numbers", TIMES | {"time": np.zeros(2, "M8[s]")}),
    ],
)
def test_error_names_the_invalid_argument(message, arguments):
    with pytest.raises(gridscan.ArgumentError, match=message):
        gridscan.find_nearest(**{"X": [0, 1], "reference": [0, 1]} | arguments)
