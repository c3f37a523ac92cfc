"""Precomputed distances, callables, SciPy metrics and sparse rows, against the reference."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import nan_euclidean_distances

import gridscan
from gridscan._backends import scipy_metrics, symmetry
from support import edge_cases, reference
from support.edge_cases import choose_option

BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
REAL = [
    "braycurtis",
    "canberra",
    "hamming",
    "mahalanobis",
    "minkowski",
    "seuclidean",
    "sqeuclidean",
]
QUERY_COUNT = 25  # the first rows of a case are for predicting


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    monkeypatch.setattr(scipy_metrics, "BLOCK_VALUES", scipy_metrics.BLOCK_VALUES // 256)
    monkeypatch.setattr(symmetry, "_MAX_PENDING_PAIRS", 1000)


def assert_matches_reference(rng, X, Y, D, query_distances, *, exact=True, **data):
    """Try random options. `to_new` is from each row of `Y` to each of `X`; NaN is no neighbor."""
    rows = len(D)
    weights = edge_cases.generate_weights(rng, rows) if rng.random() < 0.3 else None
    groups = new_groups = None
    if rng.random() < 0.3:
        groups, new_groups = rng.integers(3, size=rows), rng.integers(4, size=len(query_distances))
    D = reference.mask_other_groups(D, groups, groups)
    query_distances = reference.mask_other_groups(query_distances, new_groups, groups)
    data |= {"sample_weight": weights, "groups": groups}
    m, border = (
        choose_option(rng, [1, 2, 4, 9]),
        choose_option(rng, ["first", "first", "nearest", "noise"]),
    )
    border = border if exact else "first"
    eps, min_cluster_size = (
        edge_cases.choose_eps(rng, D, m, with_ties=exact),
        choose_option(rng, [1, 1, 5]),
    )

    labels, is_core = reference.dbscan(D, eps, m, weights, border)
    label_map = reference.build_label_map(labels, min_cluster_size)
    result = gridscan.cluster(X, eps, m, border=border, min_cluster_size=min_cluster_size, **data)
    assert_array_equal(result.labels, label_map[labels])
    assert_array_equal(result.is_core, is_core & (label_map[labels] >= 0))
    if not callable(data["metric"]):
        result = pickle.loads(pickle.dumps(result))
    predicted = reference.predict(query_distances, labels, is_core, eps, border)
    assert_array_equal(result.predict(Y, new_groups), label_map[predicted])

    summary = result.summary()
    assert summary["size"].tolist() == [len(members) for members in result.indices()]
    if data["metric"] != "precomputed":
        for members, row, radius in zip(
            result.indices(), summary["representative"], summary["radius"], strict=True
        ):
            assert row in members
            farthest = np.nanmax(D[row, members[members != row]], initial=0)
            assert radius == pytest.approx(farthest, abs=1e-7)

    if weights is None or weights.min() >= 0:
        actual = gridscan.k_distances(X, m, **data)
        assert_array_equal(actual <= eps, is_core)
        tolerance = 0 if exact and D.dtype == np.float64 else 1e-7
        assert_allclose(actual, reference.k_distances(D, m, weights), tolerance, tolerance)


def insert_missing_rows(rng, X, D):
    """Sometimes make a few rows missing, and return the option that allows it."""
    if rng.random() < 0.75:
        return "raise"
    missing_rows = rng.integers(len(X), size=3)
    X[missing_rows, -1] = np.inf
    D[missing_rows] = D[:, missing_rows] = np.nan
    return "noise"


def generate_asymmetric_distances(rng, rows):
    """Asymmetric distances with many ties, and sometimes a diagonal."""
    points = rng.normal(size=(rows, 2))
    D = (cdist(points, points) * rng.uniform(0.5, 2, (rows, rows))).round(1)
    np.fill_diagonal(D, rng.random(rows) * choose_option(rng, [0, 0, 0.5]))
    return D


@pytest.mark.parametrize("seed", range(40))
def test_dense_precomputed_matches_reference(seed):
    rng = np.random.default_rng(seed)
    all_rows = generate_asymmetric_distances(rng, QUERY_COUNT + rng.integers(1, 150))
    all_rows = choose_option(rng, [all_rows, np.asfortranarray(all_rows), (all_rows * 10).round()])
    D, query_distances, missing = (
        all_rows[QUERY_COUNT:, QUERY_COUNT:],
        all_rows[:QUERY_COUNT, QUERY_COUNT:],
        choose_option(rng, ["raise", "noise"]),
    )
    if missing == "noise":
        D[0] = D[:, 0] = np.nan
    assert_matches_reference(
        rng, D, query_distances, D, query_distances, metric="precomputed", missing=missing
    )


@pytest.mark.parametrize("seed", range(40))
def test_sparse_precomputed_matches_reference(seed):
    rng = np.random.default_rng(seed)
    all_rows = generate_asymmetric_distances(rng, QUERY_COUNT + rng.integers(1, 150))[
        :, QUERY_COUNT:
    ]
    all_rows[rng.random(all_rows.shape) < 0.6] = np.nan

    def to_sparse(D):
        coordinates = np.nonzero(~np.isnan(D))
        return sparse.coo_array((D[coordinates], coordinates), D.shape).asformat(
            choose_option(rng, ["csr", "csc", "coo"])
        )

    D, query_distances = all_rows[QUERY_COUNT:], all_rows[:QUERY_COUNT]
    X, Y = to_sparse(D), to_sparse(query_distances)
    np.fill_diagonal(D, np.nan_to_num(D.diagonal()))
    assert_matches_reference(rng, X, Y, D, query_distances, metric="precomputed")


@pytest.mark.parametrize("seed", range(40))
def test_callable_matches_reference(seed):
    rng = np.random.default_rng(seed)
    all_rows = generate_asymmetric_distances(rng, QUERY_COUNT + rng.integers(1, 80))
    X, Y = np.arange(QUERY_COUNT, len(all_rows), dtype=float)[:, None], np.arange(QUERY_COUNT)
    D = all_rows[QUERY_COUNT:, QUERY_COUNT:].copy()
    options = {"metric_params": {"table": all_rows}, "missing": insert_missing_rows(rng, X, D)}

    def look_up_distance(a, b, table):
        return table[int(a[0]), int(b[0])]

    assert_matches_reference(
        rng, X, Y, D, all_rows[QUERY_COUNT:, :QUERY_COUNT].T, metric=look_up_distance, **options
    )


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("metric", [*BOOLEAN, *REAL, "correlation", "nan_euclidean"])
def test_scipy_metrics_match_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    columns = choose_option(rng, [3, 4, 20])
    all_rows = rng.normal(
        size=(QUERY_COUNT + choose_option(rng, [40, 300]), columns)
    ) + choose_option(rng, [0, 5])
    if metric in BOOLEAN:
        all_rows = (rng.random(all_rows.shape) < 0.4).astype(float)
    elif metric == "hamming" or (metric in REAL and seed % 2):
        all_rows = (all_rows * 2).round()
    elif metric == "nan_euclidean" and seed % 2:
        all_rows[rng.random(all_rows.shape) < 0.1] = np.nan

    params = {}
    if metric == "minkowski":
        params = {
            "p": choose_option(rng, [0.5, 1, 2, 3, np.inf]),
            "w": rng.integers(4, size=columns) + 0.0,
        }
    elif metric == "seuclidean":
        params = {"V": rng.integers(1, 4, columns) + 0.0}
    elif metric == "mahalanobis":
        params = {"VI": np.linalg.inv(np.cov(all_rows.T))}
    elif metric in ("hamming", "jaccard", "canberra") and seed % 4 == 0:
        params = {"w": rng.random(columns)}
    if metric == "nan_euclidean":
        table = nan_euclidean_distances(all_rows)
    else:
        rows = all_rows.astype(bool) if metric in BOOLEAN else all_rows
        table = cdist(rows, rows, metric, **params)
    X, D = all_rows[QUERY_COUNT:], table[QUERY_COUNT:, QUERY_COUNT:]
    table[:QUERY_COUNT][(all_rows[:QUERY_COUNT, None] == all_rows).all(axis=2)] = (
        0  # a new row that equals a clustered one
    )
    np.fill_diagonal(D, 0)
    options = {"metric_params": params, "missing": insert_missing_rows(rng, X, D)}
    # The last bit of these depends on the formula, and russellrao's on the version of SciPy.
    exact = metric not in ("correlation", "nan_euclidean", "russellrao")
    assert_matches_reference(
        rng,
        X,
        all_rows[:QUERY_COUNT],
        D,
        table[:QUERY_COUNT, QUERY_COUNT:],
        exact=exact,
        metric=metric,
        **options,
    )


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_sparse_rows_match_dense_reference(metric, seed):
    rng = np.random.default_rng([seed, *metric.encode()])
    columns = choose_option(rng, [1, 6, 40, 300])
    all_rows = edge_cases.generate_shape(
        rng, QUERY_COUNT + rng.integers(1, 200), columns, with_ties=True
    )
    all_rows = all_rows + choose_option(rng, [0, 0, 1.7e9])
    all_rows *= (
        rng.random(all_rows.shape)
        < 1 / np.arange(1, columns + 1) ** choose_option(rng, [0, 0.7, 2]) - 0.01
    )
    all_rows = all_rows[rng.integers(len(all_rows), size=len(all_rows))].astype(
        choose_option(rng, [np.float32, float])
    )
    X, Y = all_rows[QUERY_COUNT:], all_rows[:QUERY_COUNT]
    D, query_distances = (
        reference.compute_distances(X, None, metric),
        reference.compute_distances(Y, X, metric),
    )
    missing = insert_missing_rows(rng, X, D)
    form = choose_option(
        rng, [sparse.csr_matrix, sparse.csr_array, sparse.csc_array, sparse.coo_matrix]
    )
    assert_matches_reference(
        rng,
        form(X),
        choose_option(rng, [form(Y), Y]),
        D,
        query_distances,
        metric=metric,
        missing=missing,
    )
