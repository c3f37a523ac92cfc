"""SciPy metrics that the engine computes: those of 0/1 rows, and correlation."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gridscan
from support import reference

MISMATCH_METRICS = ["hamming", "canberra", "sqeuclidean", "rogerstanimoto", "sokalmichener"]
EQUAL_SUM_METRICS = ["braycurtis", "dice", "jaccard", "sokalsneath", "yule"]
BIT_METRICS = MISMATCH_METRICS + EQUAL_SUM_METRICS


def generate_bits(rng, metric, row_count, width):
    """Perturbed copies of a few rows, with equal sums if the metric's reduction needs them."""
    scores = rng.normal(size=(8, width))[rng.integers(8, size=row_count)]
    scores += rng.normal(size=scores.shape) * rng.choice([0, 0.1, 0.5], (row_count, 1))
    if metric in EQUAL_SUM_METRICS:
        return scores.argsort(axis=1).argsort(axis=1) < rng.integers(1, width)
    return scores > 0


def compute_distances(A, B, metric):
    dtype = float if metric in ("hamming", "canberra", "sqeuclidean", "braycurtis") else bool
    name = "rogerstanimoto" if metric == "sokalmichener" else metric
    return cdist(A.astype(dtype), B.astype(dtype), name)


@pytest.mark.parametrize("width", [7, 64, 167])
@pytest.mark.parametrize("metric", BIT_METRICS)
def test_bits_match_scipy_exactly_without_calling_it(metric, width, monkeypatch):
    rng = np.random.default_rng([width, *metric.encode()])
    rows = generate_bits(rng, metric, 340, width).astype(rng.choice(["?", "u1", "i8", "f8"]))
    X, Y = rows[40:], rows[:40]
    D, query_distances = compute_distances(X, X, metric), compute_distances(Y, X, metric)
    monkeypatch.setitem(sys.modules, "scipy.spatial.distance", None)

    assert_array_equal(gridscan.k_distances(X, 6, metric=metric), reference.k_distances(D, 6))
    levels = np.unique(D)[1:]
    tie = levels[len(levels) // 8]
    for eps in tie, np.nextafter(tie, 0), levels[-1], np.inf:
        border = rng.choice(["first", "nearest"])
        labels, is_core = reference.dbscan(D, eps, 6, border=border)
        result = pickle.loads(
            pickle.dumps(gridscan.cluster(X, eps, 6, metric=metric, border=border))
        )
        assert_array_equal(result.labels, labels)
        assert_array_equal(result.is_core, is_core)
        expected = reference.predict(query_distances, labels, is_core, eps, border)
        assert_array_equal(result.predict(Y), expected)
        summary = result.summary()
        pairs = zip(summary["representative"], result.indices(), strict=True)
        assert summary["radius"].tolist() == [D[row, members].max() for row, members in pairs]


@pytest.mark.parametrize("metric", BIT_METRICS)
def test_predict_accepts_other_values_and_sums_after_bits(metric):
    rng = np.random.default_rng(list(metric.encode()))
    X = generate_bits(rng, metric, 200, 30)
    Y = np.where(rng.random(X.shape) < 0.05, rng.choice([0, 0.5, 1, 2], X.shape), X)
    D = compute_distances(X, X, metric)
    eps = np.quantile(D[D > 0], 0.03, method="lower")
    result = gridscan.cluster(X, eps, 4, metric=metric)
    distances = compute_distances(Y, X, metric)
    assert_array_equal(
        result.predict(Y), reference.predict(distances, result.labels, result.is_core, eps)
    )
    assert_array_equal(result.predict(X), result.labels)


@pytest.mark.parametrize("metric", BIT_METRICS)
def test_hierarchy_of_bits_equals_that_of_precomputed_distances(metric):
    rng = np.random.default_rng(list(metric.encode()))
    rows = generate_bits(rng, metric, 400, 40).astype(float)
    X, Y = rows[100:], np.vstack([rows[:100], rows[0] + 2 * (np.arange(40) == 0)])
    D = compute_distances(X, X, metric)
    X[7] = D[7] = D[:, 7] = np.nan
    options = {"sample_weight": rng.integers(1, 3, len(X)), "missing": "noise"}
    actual = gridscan.build_hierarchy(X, 4, metric=metric, **options).extract_hdbscan(8)
    expected = gridscan.build_hierarchy(D, 4, metric="precomputed", **options).extract_hdbscan(8)
    assert expected.n_clusters > 1
    for name in "labels", "probabilities", "outlier_scores":
        assert_array_equal(getattr(actual, name), getattr(expected, name))
    query_distances = compute_distances(Y, np.nan_to_num(X), metric)
    labels = expected.predict(query_distances)
    assert_array_equal(actual.predict(Y[:-1]), labels[:-1])
    assert_array_equal(actual.predict(np.vstack([Y, X])), [*labels, *actual.labels])


@pytest.mark.parametrize("metric", ["hamming", "jaccard", "correlation"])
def test_missing_rows_are_errors_or_noise(metric):
    X = np.array([[np.nan, 1, 0], [1, 0, 0], [1, 0, 0], [0, 1, 0], [np.inf, -np.inf, 0]])
    with pytest.raises(gridscan.ArgumentValueError, match="X has NaN or infinity in row 0"):
        gridscan.cluster(X, 0.1, 2, metric=metric)
    result = gridscan.cluster(X, 0.1, 2, metric=metric, missing="noise")
    assert result.labels.tolist() == result.predict(X).tolist() == [-1, 0, 0, -1, -1]
    distances = gridscan.k_distances(X, 4, metric=metric, missing="noise")
    assert_array_equal(distances, [np.nan, np.inf, np.inf, np.inf, np.nan])


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("width", [3, 20, 200])
def test_correlation_does_not_depend_on_a_constant_row(width, is_weighted):
    """A constant row rules out the engine, so this compares the two implementations."""
    rng = np.random.default_rng(width)
    X = rng.normal(5, size=(300, width)).astype(np.float32)
    weights = rng.random(width) if is_weighted else None
    options = {"metric": "correlation", "metric_params": {"w": weights}}
    with_constant = np.vstack([X, np.ones((1, width), np.float32)])
    distances = gridscan.k_distances(X, 4, **options)
    assert_array_equal(gridscan.k_distances(with_constant, 4, **options), [*distances, np.inf])
    expected = reference.k_distances(cdist(X, X, "correlation", w=weights), 4)
    assert_allclose(distances, expected, atol=1e-12)

    eps = np.sort(distances)[150]
    result = gridscan.cluster(X, eps, 4, border="nearest", **options)
    labels = gridscan.cluster(with_constant, eps, 4, border="nearest", **options).labels
    assert_array_equal(labels, [*result.labels, -1])
    assert_array_equal(result.predict(with_constant), labels)


@pytest.mark.parametrize("outlier", [0, 1e9])
@pytest.mark.parametrize("metric", ["sqeuclidean", "seuclidean", "mahalanobis"])
@pytest.mark.parametrize("border", ["first", "nearest", "noise"])
def test_wide_rows_match_scipy_at_and_between_ties(metric, border, outlier):
    rng = np.random.default_rng(list(metric.encode()))
    X = rng.normal(size=(30, 40))[rng.integers(30, size=400)] + rng.normal(size=(400, 40)) / 3
    params = {"seuclidean": {"V": X.var(axis=0)}, "mahalanobis": {"VI": np.eye(40) + 0.1}}
    options = {"metric": metric, "metric_params": params.get(metric, {}), "border": border}
    X[0] += outlier  # the embedding's origin, so that products cancel
    D = cdist(X, X, metric, **options["metric_params"])
    tie = np.sort(reference.k_distances(D, 4))[120]
    for eps in tie, np.nextafter(tie, 0), tie * 1.001:
        labels, is_core = reference.dbscan(D, eps, 4, border=border)
        result = gridscan.cluster(X, eps, 4, **options)
        assert_array_equal(result.labels, labels)
        assert_array_equal(result.is_core, is_core)
        assert_array_equal(result.predict(X), labels)
