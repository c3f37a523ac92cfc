"""`find_duplicates` against a plain greedy loop."""

import pickle
from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from support import edge_cases, reference
from support.edge_cases import choose_option

ALGORITHMS = ["auto", "grid", "tree", "brute", "queue"]


def assert_matches_reference(X, D, eps, priority=None, groups=None, **options):
    D = reference.mask_other_groups(D, groups, groups)
    duplicate_of, distance = reference.find_duplicates(D, eps, priority)
    result = gridscan.find_duplicates(X, eps, priority=priority, groups=groups, **options)
    assert_array_equal(result.duplicate_of, duplicate_of, strict=True)
    assert_array_equal(result.distance, distance, strict=True)
    assert_array_equal(result.keep, duplicate_of == np.arange(len(D)), strict=True)


def assert_random_options_match_reference(rng, X, D, **options):
    priority = choose_option(rng, [None, rng.random(len(D)), rng.integers(3, size=len(D))])
    groups = choose_option(rng, [None, None, rng.integers(3, size=len(D))])
    eps = edge_cases.choose_eps(rng, D, choose_option(rng, [2, 4, 30]), with_ties=True)
    assert_matches_reference(X, D, eps, priority, groups, **options)


def insert_missing_rows(rng, X, D):
    missing_rows = rng.integers(len(X), size=choose_option(rng, [0, 0, 3]))
    X[missing_rows, -1] = D[missing_rows] = D[:, missing_rows] = np.nan
    return "noise" if len(missing_rows) else "raise"


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_dense_rows_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    row_count, width = rng.integers(1, 400), choose_option(rng, [1, 2, 3, 9, 40, 130])
    X = edge_cases.generate_shape(rng, row_count, width, with_ties=True)
    X = X[rng.integers(len(X), size=len(X))].astype(choose_option(rng, [np.float32, float]))
    D = reference.compute_distances(X, None, metric)
    options = {"missing": insert_missing_rows(rng, X, D), "algorithm": ALGORITHMS[seed % 5]}
    assert_random_options_match_reference(rng, X, D, metric=metric, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", ["hamming", "rogerstanimoto"])
def test_bits_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    X = (rng.random((300, choose_option(rng, [9, 64]))) < 0.2).astype(float)
    D = cdist(X.astype(bool), X.astype(bool), metric)
    missing = insert_missing_rows(rng, X, D)
    assert_random_options_match_reference(rng, X, D, metric=metric, missing=missing)


@pytest.mark.parametrize("seed", range(15))
def test_time_window_and_periodic_box_match_reference(seed):
    rng = np.random.default_rng(seed)
    X, time = rng.integers(12, size=(400, 2)) / 2, rng.integers(20, size=400)
    differences, options = abs(X[:, None] - X), {"algorithm": ALGORITHMS[seed % 5]}
    if seed % 3:
        differences, options["boxsize"] = np.minimum(differences, 6 - differences), 6
    D = np.sqrt((differences**2).sum(axis=2))
    if seed % 3 < 2:
        D[abs(time[:, None] - time) > 3] = np.nan
        options |= {"time": time.astype("M8[m]"), "eps_time": "3min"}
    assert_random_options_match_reference(rng, X, D, **options)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_rows_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    width = choose_option(rng, [2, 8, 200])
    X = rng.integers(-1, 4, (300, width)) * (rng.random((300, width)) < 1.5 / width)
    X = X[rng.integers(len(X), size=len(X))].astype(float)
    D = reference.compute_distances(X, None, metric)
    options = {"metric": metric, "missing": insert_missing_rows(rng, X, D)}
    if seed % 3 == 0:
        time = rng.integers(10, size=len(X))
        D[abs(time[:, None] - time) > 2] = np.nan
        options |= {"time": time, "eps_time": 2}
    assert_random_options_match_reference(rng, sparse.csr_array(X), D, **options)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", ["dense", "sparse", "callable"])
def test_asymmetric_pair_has_its_smaller_distance(form, seed):
    rng = np.random.default_rng([seed, *form.encode()])
    points = rng.normal(size=(120, 2))
    X = D = (cdist(points, points) * rng.uniform(0.5, 2, (120, 120))).round(1)
    metric = "precomputed"
    if form == "sparse":
        D[rng.random(D.shape) < 0.6] = np.nan
        entries = np.nonzero(~np.isnan(D))
        X = sparse.coo_array((D[entries], entries), D.shape)
    elif form == "callable":
        X, metric = np.arange(len(D)), lambda a, b: D[int(a[0]), int(b[0])]
    assert_random_options_match_reference(rng, X, D, metric=metric)


@pytest.mark.parametrize("width", [4, 20])
@pytest.mark.parametrize(
    "metric",
    ["braycurtis", "canberra", "hamming", "jaccard", "mahalanobis", "sqeuclidean", "russellrao"],
)
def test_scipy_metrics_match_reference(metric, width):
    rng = np.random.default_rng([width, *metric.encode()])
    X = rng.integers(4, size=(400, width)).astype(float)
    params = {"VI": np.eye(width) + 0.25} if metric == "mahalanobis" else {}
    rows = X != 0 if metric in ("jaccard", "russellrao") else X
    D = cdist(rows, rows, metric, **params)
    options = {"metric_params": params, "missing": insert_missing_rows(rng, X, D)}
    assert_random_options_match_reference(rng, X, D, metric=metric, **options)


def test_geo_distances_are_in_metres():
    result = gridscan.find_duplicates([[0, 179.9995], [0, -179.9995], [1, 0]], 150, metric="geo")
    assert result.duplicate_of.tolist() == [0, 0, 2]
    assert result.distance == pytest.approx([0, np.radians(0.001) * reference.EARTH_RADIUS, 0])


@pytest.fixture(scope="module", params=["equal", "chain", "sorted", "dense", "lattice", "wide"])
def large_case(request):
    """Rows with neighborhoods of thousands of rows, or with a long chain of dependencies."""
    rng = np.random.default_rng(0)
    X, eps = {
        "equal": (np.ones((5000, 3)), 1),
        "chain": (np.arange(2000.0)[:, None], 1),
        "sorted": (np.sort(rng.random((8000, 1)), axis=0), 0.2),
        "dense": (rng.random((8000, 3)), 0.6),
        "lattice": (rng.integers(8, size=(8000, 2)).astype(float), 3),
        "wide": (rng.normal(size=(4000, 48)), 10),
    }[request.param]
    duplicate_of, distance, kept = np.arange(len(X)), np.zeros(len(X)), [0]
    for row in range(1, len(X)):
        distances = cdist(X[[row]], X[kept])[0]
        if distances.min() <= eps:
            duplicate_of[row], distance[row] = kept[distances.argmin()], distances.min()
        else:
            kept.append(row)
    return X, eps, duplicate_of, distance


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_large_neighborhoods_match_greedy_loop(large_case, algorithm):
    X, eps, duplicate_of, distance = large_case
    result = gridscan.find_duplicates(X, eps, algorithm=algorithm)
    assert_array_equal(result.duplicate_of, duplicate_of)
    assert_array_equal(result.distance, distance)
    order = np.random.default_rng(1).permutation(len(X))
    shuffled = gridscan.find_duplicates(X[order], eps, priority=-order, algorithm=algorithm)
    assert_array_equal(order[shuffled.duplicate_of], duplicate_of[order])


def test_track_whose_neighbors_are_consecutive_keeps_evenly_spaced_rows():
    rows = np.arange(20_000)
    along_a_line = gridscan.find_duplicates(rows, 60)
    parked = gridscan.find_duplicates(np.zeros((len(rows), 2)), 1, time=rows, eps_time=60)
    assert_array_equal(along_a_line.duplicate_of, rows // 61 * 61)
    assert_array_equal(along_a_line.distance, rows % 61)
    assert_array_equal(parked.duplicate_of, rows // 61 * 61)


def test_tie_goes_to_the_row_visited_first():
    assert gridscan.find_duplicates([0, 2, 1], 1).duplicate_of.tolist() == [0, 1, 0]
    result = gridscan.find_duplicates([0, 2, 1], 1, priority=[1, 2, 0])
    assert result.duplicate_of.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "priority",
    [
        [False, True, True],
        np.array([-(2**63), 0, 0]),
        np.array([0, 2**64 - 1, 2**64 - 2], np.uint64),
        [2**62, 2**62 + 1, 0],
        [2**80, 2**80 + 1, 0],
        [-1.5, -0.0, 0.0],
        np.array([2**60, 2**60 + 1, -5], "M8[ns]"),
        pd.Series(pd.to_datetime(["2024-01-01", "2024-03-01", "2024-02-01"], utc=True)),
        pl.Series([date(2024, 1, 1), date(2024, 3, 1), date(2024, 2, 1)]),
        [timedelta(1), timedelta(3), timedelta(2)],
    ],
)
def test_priority_is_compared_exactly(priority):
    assert (
        gridscan.find_duplicates([0, 0, 0], 1, priority=priority).duplicate_of.tolist() == [1] * 3
    )


@pytest.mark.parametrize(
    "priority", [[1, np.nan, 2], [1, None, 2], [1, np.inf, 2], np.array([1, "NaT", 2], "m8[s]")]
)
def test_row_with_missing_priority_is_an_error_or_kept(priority):
    with pytest.raises(gridscan.ArgumentError) as caught:
        gridscan.find_duplicates([0, 0, 0], 1, priority=priority)
    assert (caught.value.argument, caught.value.row) == ("priority", 1)
    result = gridscan.find_duplicates([0, 0, 0], 1, priority=priority, missing="noise")
    assert result.duplicate_of.tolist() == [2, 1, 2]


@pytest.mark.parametrize(
    ("name", "value"),
    [("priority", [1, 2]), ("priority", np.eye(3)), ("priority", list("abc")), ("eps", 0)],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(gridscan.ArgumentError) as caught:
        gridscan.find_duplicates([0, 1, 2], **{"eps": 1, name: value})
    assert caught.value.argument == name


def test_empty_input_gives_empty_result():
    result = gridscan.find_duplicates([], 1, priority=[])
    assert repr(result) == "<Duplicates of 0 rows: 0 kept, 0 dropped>"


def test_progress_ends_at_one_and_result_pickles():
    fractions = []
    result = gridscan.find_duplicates([0, 1, 5], 1, progress=fractions.append)
    assert fractions[-1] == 1
    assert pickle.loads(pickle.dumps(result)).keep.tolist() == [True, False, True]
