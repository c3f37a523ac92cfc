"""Behavior and errors specific to the sparse, precomputed, callable and SciPy backends."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from gridscan._backends import formulas

X = np.random.default_rng(0).normal(size=(120, 3)) * [1, 2, 3] + np.arange(120)[:, None] % 3 * 20


def cityblock(a, b):
    return abs(a - b).sum()


INPUTS = [
    (cdist(X, X, "cityblock"), {"metric": "precomputed"}),
    (X, {"metric": cityblock}),
    (X, {"metric": "minkowski", "metric_params": {"p": 1, "w": [1, 1, 1]}}),
    (sparse.csr_array(X), {"metric": "manhattan"}),
]


@pytest.mark.parametrize(
    ("D", "min_samples", "labels"),
    [
        ([[0, 0.1], [9, 0]], 1, [0, 0]),
        ([[0, 9], [0.1, 0]], 1, [0, 1]),
        ([[1, 0.1], [0.1, 1]], 2, [-1, -1]),
        (sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])), (3, 3)), 2, [0, 0, -1]),
        (sparse.csr_array((2, 2)), 1, [0, 1]),
        (sparse.csr_array(np.eye(2)), 1, [-1, -1]),
        (sparse.csr_array(([0.2, 0.2], [1, 1], [0, 2, 2]), (2, 2)), 3, [-1, -1]),
        (np.empty((0, 0)), 1, []),
    ],
)
def test_asymmetric_and_sparse_precomputed_labels(D, min_samples, labels):
    assert_array_equal(gridscan.cluster(D, 0.5, min_samples, metric="precomputed"), labels)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("distance", [0.1, 0.7, 1.0])
def test_float32_distances_are_compared_in_float32(form, distance):
    D = form(np.float32([[0, distance], [distance, 0]]))
    least = gridscan.k_distances(D, 2, metric="precomputed")[0]
    for eps, label in (distance, 0), (least, 0), (np.nextafter(least, 0), -1):
        result = gridscan.cluster(D, eps, 2, metric="precomputed")
        assert_array_equal(result.labels, label)
        assert_array_equal(result.predict(D), label)


def test_result_does_not_reference_precomputed_matrix():
    D = cdist(X, X)
    result, matrix_reference = gridscan.cluster(D, 3, metric="precomputed"), weakref.ref(D)
    del D
    gc.collect()
    assert matrix_reference() is None
    assert list(result.summary()) == ["cluster", "size", "cores"]


@pytest.mark.parametrize(("data", "options"), INPUTS)
def test_backends_suggest_same_eps_and_report_progress(data, options):
    eps = gridscan.suggest_eps(data, **options)
    assert eps == gridscan.suggest_eps(X, metric="manhattan")
    for call, arguments in (gridscan.cluster, (eps,)), (gridscan.k_distances, ()):
        reports = []
        call(data, *arguments, progress=reports.append, **options)
        assert reports == sorted(reports)
        assert reports.index(1) == len(reports) - 1
        # The engine reports on sparse rows by elapsed time, and on callbacks before each call.
        assert len(reports) > 1 or sparse.issparse(data)


@pytest.mark.parametrize(("data", "options"), INPUTS[1:])
def test_modifying_input_does_not_affect_predict(data, options):
    modified = data.copy()
    result = gridscan.cluster(modified, 3, **options)
    (modified.data if sparse.issparse(modified) else modified)[:] = 0
    assert_array_equal(result.predict(data), result.labels)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_summary_matches_dense_summary(metric):
    rows = X * (abs(X) > 1)
    eps = np.median(gridscan.k_distances(rows, metric=metric))
    actual, dense = (
        gridscan.cluster(data, eps, metric=metric).summary()
        for data in (sparse.csr_array(rows), rows)
    )
    assert list(actual) == ["cluster", "size", "cores", "representative", "radius"]
    for name, column in actual.items():
        assert_array_equal(column, dense[name])


def test_callable_takes_sparse_rows():
    result = gridscan.cluster(sparse.csr_array(X[:20]), 6, 2, metric=cityblock)
    assert_array_equal(result, gridscan.cluster(X[:20], 6, 2, metric="manhattan"))


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_default_metric_params_come_from_non_missing_rows(metric):
    given = {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {"V": np.cov(X.T)}
    expected = gridscan.cluster(X, 0.5, 3, metric=metric, metric_params=given)
    result = gridscan.cluster([*X, [1e6, np.nan, 0]], 0.5, 3, metric=metric, missing="noise")
    assert expected.n_clusters > 1
    assert_array_equal(result.labels[:-1], expected)
    assert_array_equal(result.predict(X[:9]), expected[:9])


def test_nan_euclidean_summary_ignores_nan():
    summary = gridscan.cluster([[0, np.nan], [1, 5]], 2, 2, metric="nan_euclidean").summary()
    assert_allclose(
        [summary[name][0] for name in ("x0_mean", "x1_mean", "radius")], [0.5, 5, 2**0.5]
    )


@pytest.mark.parametrize("metric", ["cosine", "hamming", "precomputed"])
def test_memory_is_far_below_full_matrix(metric):
    count = 4000
    rng = np.random.default_rng(0)
    data = rng.integers(3, size=(count, 2))
    if metric == "cosine":
        columns = rng.integers(400, size=count) * 2**31
        data = sparse.csr_array((np.ones(count), columns, np.arange(count + 1)), (count, 2**40))
    elif metric == "precomputed":
        data = np.broadcast_to(np.uint8(0), (count, count))
    gridscan.cluster(np.eye(2), 1, metric="hamming")  # so that imports are not counted
    tracemalloc.start()
    result = gridscan.cluster(data, 0.4, 1, metric=metric)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.n_clusters == {"cosine": 400, "hamming": 9, "precomputed": 1}[metric]
    assert peak < count * count * 8 / 3


@pytest.mark.parametrize("metric", [cityblock, "hamming", "mahalanobis", "yule", "correlation"])
def test_empty_input_gives_empty_result(metric):
    result = gridscan.cluster(X[:0], 1, metric=metric)
    assert len(result) == len(result.summary()["radius"]) == 0
    assert_array_equal(result.predict(X[:2]), [-1, -1])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (abs(X), {"metric": "precomputed"}, "must be square"),
        ([[0, 1], [-1, 0]], {"metric": "precomputed"}, "-1 in row 1.*negative"),
        (sparse.csr_array([[0, 1], [np.nan, 0]]), {"metric": "precomputed"}, "nan in row 1"),
        (np.eye(2), {"metric": "precomputed", "p": 2}, "p=2 has no effect"),
        (X, {"metric": "nonesuch"}, "unknown metric 'nonesuch'.*euclidean.*yule"),
        (X, {"metric": 3}, "a name or a callable"),
        (X, {"metric": lambda a, b: None}, "one real number, got None"),
        (X, {"metric": lambda a, b: a - b}, "one real number"),
        (X, {"metric": lambda a, b: "1"}, "one real number"),
        (X, {"metric": "yule", "metric_params": {"V": 1}}, "'V'.*takes w"),
        (X, {"metric": "yule", "metric_params": [1]}, "must be a dict"),
        (X, {"metric": "seuclidean", "metric_params": {"V": [1]}}, r"needs \(3,\)"),
        (X, {"metric": "minkowski", "metric_params": {"w": [1, -1, 1]}}, "not negative"),
        (X, {"metric": "minkowski", "p": 1, "metric_params": {"p": 3}}, "contradicts"),
        (X, {"metric": "l2", "metric_params": {"w": [1, 1, 1]}}, "metric_params=.* has no effect"),
        (X * [1, 0, 1], {"metric": "seuclidean"}, "0 in column 1"),
        (X[:, [0, 0]], {"metric": "mahalanobis"}, "singular"),
        ([0, np.nan], {"metric": "canberra"}, "NaN or infinity in row 1"),
        (sparse.csr_array([[0], [np.inf]]), {}, "NaN or infinity in row 1"),
        (sparse.csr_array(X), {"metric": "jaccard"}, "sparse.*toarray"),
        (sparse.csr_array(X), {"metric": "chebyshev"}, "sparse.*toarray"),
        (sparse.csr_array(X * 1j), {}, "real numbers"),
        (sparse.csr_array(X * 1e200), {}, "rescale"),
        (sparse.csr_array(X * 1e-200), {"metric": "cosine"}, "rescale"),
        (sparse.csr_array([[2**60]]), {}, "coarser unit"),
        (X * 1e200, {"metric": "seuclidean"}, "rescale"),
        (X * 1e-200, {"metric": "minkowski", "metric_params": {"w": [1, 1, 1]}}, "rescale"),
    ],
)
def test_invalid_argument_error_names_cause(data, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gridscan.cluster(data, 1, **options)


def test_sparse_squares_that_underflow_do_not_change_labels():
    rows = sparse.csr_array([[1, 1e-200], [1, 0]])
    assert_array_equal(gridscan.cluster(rows, 1e-9, 2), [0, 0])
    assert_array_equal(gridscan.cluster(rows, 1e-300, 2), [-1, -1])


def test_exception_in_callable_propagates():
    with pytest.raises(ZeroDivisionError):
        gridscan.cluster(X, 1, metric=lambda a, b: 1 / 0)


@pytest.mark.parametrize(("data", "options"), INPUTS)
def test_invalid_argument_to_other_calls_names_cause(data, options):
    result = gridscan.cluster(data, 3, **options)
    with pytest.raises(ValueError, match=r"^Y has"):
        result.predict(np.ones((2, 7)))
    with pytest.raises(ValueError, match=r"sample_weight.*row 0"):
        gridscan.k_distances(data, sample_weight=-1, **options)
    if data is not X:
        with pytest.raises(ValueError, match="needs dense coordinates"):
            result.plot()


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("distances", [[0.3, 0.3], [0.9, 0.3]])
def test_repeated_precomputed_entries_are_not_added(layout, distances):
    indices = ([0, 0, 1, 1], [1, 1, 0, 0])
    structure = (indices,) if layout == "coo" else (indices[1], [0, 2, 4])
    graph = getattr(sparse, f"{layout}_array")((distances * 2, *structure), (2, 2))
    result = gridscan.cluster(graph, 0.5, 2, metric="precomputed")
    assert result.labels.tolist() == result.predict(graph).tolist() == [0, 0]
    assert gridscan.k_distances(graph, 2, metric="precomputed").tolist() == [0.3, 0.3]
    assert gridscan.k_distances(graph, 3, metric="precomputed").tolist() == [np.inf, np.inf]
    assert gridscan.dbscan(graph, 0.5, min_samples=2, metric="precomputed")[1].tolist() == [0, 0]
    assert graph.data.tolist() == distances * 2


def test_weighted_correlation_matches_scipy():
    rows, options = np.random.default_rng(0).normal(size=(300, 4)), {"w": [3, 0, 1, 0.5]}
    expected = cdist(rows, rows, "correlation", **options)
    options = {"metric": "correlation", "metric_params": options}
    assert_allclose(gridscan.k_distances(rows, 5, **options), np.sort(expected)[:, 4], atol=1e-12)
    result = gridscan.cluster(rows, 1e-3, **options)
    assert result.n_clusters > 1
    assert_array_equal(result, gridscan.cluster(abs(expected), 1e-3, metric="precomputed"))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_interrupt_cancels_remaining_distances_of_wide_block(monkeypatch, n_jobs):
    rows = np.random.default_rng(0).random((600, 4000))
    rows[:, 0], costs = np.nan, []

    def interrupt(queries, references):
        costs.append(len(queries) * references.size)
        raise KeyboardInterrupt

    monkeypatch.setattr(formulas, "compute_nan_euclidean", interrupt)
    with pytest.raises(KeyboardInterrupt):
        gridscan.cluster(rows, 1, metric="nan_euclidean", n_jobs=n_jobs)
    assert max(costs) <= 2**24
