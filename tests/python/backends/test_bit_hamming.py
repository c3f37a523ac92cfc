"""The metric "bit_hamming", against distances from Python's integers."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal, assert_equal

import gridscan
from support import hdbscan_reference, reference

METRIC = {"metric": "bit_hamming"}
SHAPES = [("uint8", 1), ("uint8", 3), ("uint16", 5), ("uint32", 1), ("uint64", 1), ("uint64", 4)]


def make_hashes(dtype="uint64", column_count=1, row_count=300, seed=0):
    """Copies of a few random rows, each with some flipped bits."""
    bit_count = 8 * np.dtype(dtype).itemsize * column_count
    centers = np.random.default_rng(0).random((10, bit_count)) < 0.5
    rng = np.random.default_rng(seed)
    is_flipped = rng.random((row_count, bit_count)) < rng.uniform(0, 0.2, (row_count, 1))
    return np.packbits(centers[rng.integers(10, size=row_count)] ^ is_flipped, axis=1).view(dtype)


def compute_distances(A, B):
    A, B = ([int.from_bytes(row.tobytes()) for row in rows] for rows in (A, B))
    return np.array([[(a ^ b).bit_count() for b in B] for a in A], float)


@pytest.mark.parametrize("algorithm", ["auto", "tree", "brute", "queue"])
@pytest.mark.parametrize(("dtype", "column_count"), SHAPES)
def test_calls_match_reference(dtype, column_count, algorithm):
    X, Y = make_hashes(dtype, column_count), make_hashes(dtype, column_count, 50, seed=1)
    D, options = compute_distances(X, X), METRIC | {"algorithm": algorithm}
    k_distances = reference.k_distances(D, 5)
    assert_array_equal(gridscan.k_distances(X, 5, **options), k_distances)
    priority = np.random.default_rng(0).random(len(X))
    tie = max(np.quantile(k_distances, 0.5, method="lower"), 1)
    for eps in (1e-200, np.nextafter(tie, 0), tie, tie + 0.5, 1e200, np.inf):
        for border in ("first", "nearest"):
            labels, is_core = reference.dbscan(D, eps, 5, border=border)
            result = gridscan.cluster(X, eps, 5, border=border, **options)
            assert_array_equal(result.labels, labels)
            expected = reference.predict(compute_distances(Y, X), labels, is_core, eps, border)
            assert_array_equal(result.predict(Y), expected)
        duplicate_of, distances = reference.find_duplicates(D, eps, priority)
        duplicates = gridscan.find_duplicates(X, eps, priority=priority, **options)
        assert_array_equal(duplicates.duplicate_of, duplicate_of)
        assert_array_equal(duplicates.distance, distances)
        nearest = gridscan.find_nearest(Y, X, eps, **options)
        assert_equal(
            (nearest.index, nearest.distance), reference.find_nearest(compute_distances(Y, X), eps)
        )


@pytest.mark.parametrize(("dtype", "column_count"), SHAPES)
def test_hdbscan_matches_reference(dtype, column_count):
    X, Y = make_hashes(dtype, column_count, 220), make_hashes(dtype, column_count, 50, seed=1)
    expected = hdbscan_reference.hdbscan(compute_distances(X, X), 5)
    result = pickle.loads(pickle.dumps(gridscan.cluster_hdbscan(X, 5, **METRIC)))
    assert_array_equal(result.labels, expected.labels)
    predictions = hdbscan_reference.predict(compute_distances(Y, X), expected, 5)
    assert_array_equal(result.predict(Y), predictions)


def test_weights_groups_and_times_match_reference():
    X, rng = make_hashes(), np.random.default_rng(0)
    weights, groups, time = rng.random(len(X)) * 2, *rng.integers(2, size=(2, len(X)))
    D = reference.mask_other_groups(compute_distances(X, X), groups, groups)
    labels, _ = reference.dbscan(reference.mask_other_times(D, time, time, 0), 9, 3, weights)
    options = {"sample_weight": weights, "groups": groups, "time": time, "eps_time": 0}
    assert_array_equal(gridscan.cluster(X, 9, 3, **options, **METRIC).labels, labels)


def test_summary_has_medoids_and_radii():
    X = make_hashes()
    D, result = compute_distances(X, X), gridscan.cluster(X, 8, **METRIC)
    summary = result.summary()
    assert list(summary) == ["cluster", "size", "cores", "representative", "radius"]
    assert result.n_clusters > 1
    for label, rows in enumerate(result.indices()):
        distances = D[summary["representative"][label], rows]
        assert distances.sum() == D[np.ix_(rows, rows)].sum(axis=1).min()
        assert distances.max() == summary["radius"][label]


def test_suggested_eps_finds_clusters():
    X = make_hashes()
    assert gridscan.cluster(X, gridscan.suggest_eps(X, **METRIC), **METRIC).n_clusters == 10


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        pd.Series,
        lambda hashes: hashes.astype(">u8"),
        lambda hashes: np.repeat(hashes, 2)[::2],
        lambda hashes: np.unpackbits(hashes[:, None].view(np.uint8), axis=1).astype(bool),
        lambda hashes: hashes[:, None].view(np.uint16).astype(np.float64),
        lambda hashes: pd.DataFrame({"a": (hashes >> 8).astype(int), "b": hashes.astype(np.uint8)}),
    ],
    ids=["array", "list", "pandas", "swapped", "strided", "bool", "float", "frame"],
)
def test_containers_give_same_distances(convert):
    hashes = make_hashes(row_count=40).ravel()
    expected = reference.k_distances(compute_distances(hashes, hashes), 3)
    assert_array_equal(gridscan.k_distances(convert(hashes), 3, **METRIC), expected)


def test_missing_rows_are_noise_in_result_and_pickle():
    hashes = [2**64 - 1, None, 2**64 - 2, 0, 1]
    with pytest.raises(ValueError, match="X has NaN or infinity in row 1"):
        gridscan.cluster(hashes, 1, 2, **METRIC)
    options = METRIC | {"missing": "noise"}
    assert_array_equal(gridscan.k_distances(hashes, 2, **options), [1, np.nan, 1, 1, 1])
    for result in (
        gridscan.cluster(hashes, 1, 2, **options),
        gridscan.cluster_hdbscan(hashes, 2, **options),
    ):
        for candidate in result, pickle.loads(pickle.dumps(result)):
            assert candidate.labels.tolist() == [0, -1, 0, 1, 1]
            assert candidate.predict(hashes).tolist() == [0, -1, 0, 1, 1]
            assert candidate.assign_noise().tolist() == [0, -1, 0, 1, 1]
            assert candidate.summary()["size"].tolist() == [2, 2]


def test_no_rows():
    assert len(gridscan.cluster([], 1, **METRIC)) == 0
    assert len(gridscan.cluster(make_hashes("uint8", 3), 1, **METRIC).predict([])) == 0


def test_estimators_match_functions():
    X = make_hashes()
    for model, result in [
        (gridscan.DBSCAN(8, **METRIC), gridscan.cluster(X, 8, **METRIC)),
        (gridscan.HDBSCAN(**METRIC), gridscan.cluster_hdbscan(X, **METRIC)),
    ]:
        fitted = pickle.loads(pickle.dumps(model.fit(X)))
        assert_array_equal(fitted.labels_, result.labels)
        assert_array_equal(fitted.predict(X), result.predict(X))
    with pytest.raises(ValueError, match=r"store_centers cannot be combined with .*bit_hamming"):
        gridscan.HDBSCAN(store_centers="medoid", **METRIC).fit(X)


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([1, -1], {}, "has -1 in row 1: reinterpret signed"),
        ([1, 0.5], {}, "has 0.5 in row 1"),
        (np.array([1, 2.0**60]), {}, "row 1: float64 may have rounded it"),
        ([1, 2**64], {}, "row 1: split it"),
        (np.empty((2, 0), np.uint8), {}, "no columns"),
        (scipy.sparse.eye_array(2), {}, "sparse, which .*bit_hamming"),
        ([1], {"boxsize": 4}, "boxsize cannot be combined with .*bit_hamming"),
        ([1], {"p": 1}, "no effect on metric 'bit_hamming'"),
    ],
)
def test_invalid_input_is_rejected(X, options, message):
    with pytest.raises(ValueError, match=message):
        gridscan.cluster(X, 1, **METRIC, **options)


@pytest.mark.parametrize(
    ("Y", "message"), [([[1, 2]], "Y has 2 columns"), ([1, 256], "row 1 with more bits")]
)
def test_invalid_queries_are_rejected(Y, message):
    result = gridscan.cluster(np.array([1, 3], np.uint8), 1, 2, **METRIC)
    assert result.predict([7, 255]).tolist() == [0, -1]
    with pytest.raises(ValueError, match=message):
        result.predict(Y)
