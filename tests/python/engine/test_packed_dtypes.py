"""float16, uint8 and int8 rows give the answer of the same values in float64, and stay small."""

import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal, assert_equal

import gridscan
from gridscan._native import list_simd_levels
from support import reference

DTYPES = [np.float16, np.uint8, np.int8]


def make_rows(dtype, column_count, row_count=300):
    """Blobs that span the range of the dtype, with some equal rows and a zero row."""
    rng = np.random.default_rng(column_count)
    centers = rng.uniform(-120, 120, (12, column_count))
    rows = centers[rng.integers(12, size=row_count)]
    rows += rng.normal(size=rows.shape) * rng.uniform(1, 8, (row_count, 1))
    rows = rows.clip(-128, 127) + (128 if dtype is np.uint8 else 0)
    rows[10:20], rows[20] = rows[:10], 0
    return rows.astype(dtype)


def get_stored_rows(result):
    return result.__getstate__()["X"]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("column_count", [2, 5, 33, 100])
@pytest.mark.parametrize("dtype", DTYPES)
def test_calls_match_reference(dtype, column_count, metric):
    X = make_rows(dtype, column_count)
    D = reference.compute_distances(X, metric=metric)
    k_distances = reference.k_distances(D, 4)
    eps = np.quantile(k_distances, 0.6, method="lower")  # some pair ties with it
    labels, is_core = reference.dbscan(D, eps, 4)
    priority = np.random.default_rng(0).random(len(X))
    duplicate_of, distances = reference.find_duplicates(D, eps, priority)
    Y = np.roll(X[:60], 1, axis=0) // 2 * 2
    query_distances = reference.compute_distances(Y, X, metric)
    predictions = reference.predict(query_distances, labels, is_core, eps)

    for algorithm in ("auto", "tree", "brute", "queue"):
        options = {"metric": metric, "algorithm": algorithm}
        result = gridscan.cluster(X, eps, 4, **options)
        assert_array_equal(result.labels, labels)
        assert_array_equal(result.predict(Y), predictions)
        assert_array_equal(result.predict(Y.astype(np.float64)), predictions)
        assert_array_equal(gridscan.k_distances(X, 4, **options), k_distances)
        duplicates = gridscan.find_duplicates(X, eps, priority=priority, **options)
        assert_array_equal(duplicates.duplicate_of, duplicate_of)
        assert_array_equal(duplicates.distance, distances)
        nearest = gridscan.find_nearest(Y, X, **options)
        assert_equal(
            (nearest.index, nearest.distance), reference.find_nearest(query_distances, np.inf)
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metric": "cosine"},
        {"metric": "minkowski", "p": 3},
        {"metric": "correlation"},
        {"metric": "canberra"},
        {"boxsize": 256},
        {"groups": np.arange(300) % 2},
    ],
    ids=["euclidean", "cosine", "minkowski", "correlation", "canberra", "box", "groups"],
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_hdbscan_and_summary_match_float64(dtype, options):
    X = make_rows(dtype, 40)[21:]
    options = options | ({"groups": options["groups"][21:]} if "groups" in options else {})
    result = pickle.loads(pickle.dumps(gridscan.cluster_hdbscan(X, **options)))
    expected = gridscan.cluster_hdbscan(X.astype(np.float64), **options)
    assert expected.n_clusters > 1
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.probabilities, expected.probabilities)
    assert_equal(result.summary(), expected.summary())
    assert_array_equal(result.assign_noise(), expected.assign_noise())
    groups = options.get("groups")
    assert_array_equal(result.predict(X, groups=groups), expected.predict(X, groups=groups))


@pytest.mark.parametrize("dtype", [*DTYPES, np.float32])
def test_duplicates_among_many_neighbors_match_reference(dtype):
    X = make_rows(dtype, 40, row_count=1500)
    priority = np.random.default_rng(0).random(len(X))
    duplicate_of, distances = reference.find_duplicates(
        reference.compute_distances(X), 45, priority
    )
    duplicates = gridscan.find_duplicates(X, 45, priority=priority)
    assert_array_equal(duplicates.duplicate_of, duplicate_of)
    assert_array_equal(duplicates.distance, distances)


def test_every_float16_value_is_read_exactly():
    X = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 64)
    is_finite = np.isfinite(X).all(axis=1)
    result = gridscan.cluster(X, 1e-30, 1, missing="noise")
    assert_array_equal(result.labels >= 0, is_finite)
    summary = result.summary()
    minima = np.transpose([summary[f"x{axis}_min"] for axis in range(64)])
    assert_array_equal(minima, X[is_finite].astype(np.float64))
    with pytest.raises(ValueError, match=f"NaN or infinity in row {is_finite.argmin()}"):
        gridscan.cluster(X, 1)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        pd.DataFrame,
        lambda X: X.astype(X.dtype.newbyteorder()),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: np.rec.fromarrays(X.T),
    ],
    ids=["array", "fortran", "frame", "swapped", "strided", "structured"],
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_result_and_pickle_keep_dtype(dtype, convert):
    X = make_rows(dtype, 8)
    result = gridscan.cluster(convert(X), 10)
    for stored in map(get_stored_rows, (result, pickle.loads(pickle.dumps(result)))):
        assert_array_equal(stored, X, strict=True)
        assert not np.shares_memory(stored, X)


@pytest.mark.parametrize("dtype", DTYPES)
def test_masked_rows_stay_small(dtype):
    X = np.ma.masked_array(make_rows(dtype, 8))
    X[3] = np.ma.masked
    stored = get_stored_rows(gridscan.cluster(X, 10, missing="noise"))
    assert stored.dtype == np.float16
    assert_array_equal(stored, X.astype(np.float64).filled(np.nan))


def test_sparse_result_predicts_float16_rows():
    X = make_rows(np.float16, 8)
    result = gridscan.cluster(scipy.sparse.csr_array(X.astype(np.float64)), 10)
    assert_array_equal(result.predict(X), result.labels)


@pytest.mark.parametrize("dtype", [*DTYPES, np.float32])
def test_estimators_keep_dtype(dtype):
    X = make_rows(dtype, 8)
    dbscan = gridscan.DBSCAN(10).fit(X)
    assert get_stored_rows(dbscan._result).dtype == dtype
    assert_array_equal(dbscan.components_, X[dbscan.core_sample_indices_], strict=True)
    hdbscan, expected = (
        gridscan.HDBSCAN(store_centers="both").fit(rows) for rows in (X, X.astype(np.float64))
    )
    assert get_stored_rows(hdbscan._result).dtype == dtype
    for name in ("labels_", "probabilities_", "centroids_", "medoids_"):
        assert_array_equal(getattr(hdbscan, name), getattr(expected, name), strict=True)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.skipif("avx2" not in list_simd_levels(), reason="the index may hold float32")
@pytest.mark.parametrize("priority", ["None", "rng.random(len(X))"])
def test_float16_duplicates_add_less_than_twice_the_input(priority):
    script = f"""
        import re, numpy as np, gridscan
        def read_bytes(field):
            status = open("/proc/self/status").read()
            return 1024 * int(re.search(field + r":\\s*(\\d+)", status)[1])
        rng = np.random.default_rng(0)
        basis = rng.normal(size=(24, 1024))
        X = np.empty((30_000, 1024), np.float16)
        for block in np.split(X, 100):
            block[:] = rng.normal(size=(len(block), 24)) @ basis
        X[-100:] = X[:100]
        before = read_bytes("VmRSS")
        result = gridscan.find_duplicates(X, 0.01, metric="cosine", priority={priority}, n_jobs=2)
        ratio = (read_bytes("VmHWM") - before) / X.nbytes
        print((result.duplicate_of != np.arange(len(X))).sum(), ratio)
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)
    duplicate_count, ratio = map(float, output.split())
    assert duplicate_count == 100
    assert ratio < 2
