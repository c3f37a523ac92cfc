"""`time` and `boxsize` against the brute-force reference, with ties at both limits."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import gridscan
from support import reference

ALGORITHMS = ("auto", "grid", "tree", "brute", "queue")
NORMS = [("euclidean", None), ("manhattan", None), ("chebyshev", None), ("minkowski", 3)]
EPS_TIME = 3


def create_times(rng, row_count, kind="integer"):
    """The times, their `eps_time`, and integers that are in the same relation to `EPS_TIME`."""
    ticks = rng.integers(-20, 20, row_count)
    if kind == "float":
        return ticks / 4, EPS_TIME / 4, ticks
    if kind == "datetime":
        return np.datetime64("2026-01-01", "ns") + ticks.astype("m8[ns]"), f"{EPS_TIME}ns", ticks
    return ticks, EPS_TIME, ticks


def compute_manhattan_distance(a, b):
    return sum(map(abs, (a - b).tolist()))


def choose_tied_eps(D, neighbor_count=4):
    """A distance that occurs, near that at which a typical row has `neighbor_count` neighbors."""
    distances = np.sort(reference.k_distances(D, neighbor_count))
    distances = distances[(distances > 0) & np.isfinite(distances)]
    return distances[len(distances) // 2]


def assert_matches_reference(result, D, eps, **options):
    labels, is_core = reference.dbscan(D, eps, 4, **options)
    assert 0 < is_core.sum() < len(D)
    np.testing.assert_array_equal(result.labels, labels)
    np.testing.assert_array_equal(result.is_core, is_core)


def assert_calls_match_reference(X, D, eps, options, tolerance=0):
    """Check every call on the rows `X`, whose distances `D` are NaN beyond `eps_time`."""
    result = gridscan.cluster(X, eps, 4, **options)
    assert_matches_reference(result, D, eps)
    distances = gridscan.k_distances(X, 4, **options)
    np.testing.assert_allclose(distances, reference.k_distances(D, 4), rtol=tolerance)
    np.testing.assert_array_equal(distances <= eps, result.is_core)
    restored = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(restored.predict(X, time=options.get("time")), result.labels)

    hierarchy = pickle.loads(pickle.dumps(gridscan.build_hierarchy(X, 4, **options)))
    assert_matches_reference(hierarchy.extract_dbscan(eps), D, eps, border="noise")

    kept = []
    for row in range(len(D)):
        if not (D[row, kept] <= eps).any():
            kept.append(row)
    assert np.flatnonzero(gridscan.find_duplicates(X, eps, **options).keep).tolist() == kept


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("metric", "p"), NORMS)
@pytest.mark.parametrize("limits", ["time", "box", "time and box"])
@pytest.mark.parametrize(("column_count", "n_jobs"), [(1, 2), (2, 1), (3, 4), (20, 2)])
def test_lattice_matches_reference(algorithm, metric, p, limits, column_count, n_jobs):
    rng = np.random.default_rng(column_count)
    side = {1: 200, 2: 24, 3: 10, 20: 12}[column_count]
    X = rng.integers(0, side, (300, column_count)).astype(float)
    X[:, 6:] = X[:, :1]  # Otherwise all Chebyshev distances are equal.
    options, boxsize = {"metric": metric, "p": p, "algorithm": algorithm, "n_jobs": n_jobs}, 0
    if "box" in limits:
        options["boxsize"] = boxsize = np.where(np.arange(column_count) == 2, 0, side)
        X += boxsize * rng.integers(-2, 3, X.shape)
    D = reference.compute_periodic_distances(X, X, boxsize, metric, p)
    if "time" in limits:
        kind = {1: "float", 2: "datetime"}.get(column_count, "integer")
        options["time"], options["eps_time"], ticks = create_times(rng, len(X), kind)
        D = reference.mask_other_times(D, ticks, ticks, EPS_TIME)
    # Powers may differ from numpy's in the last bit.
    tolerance = 1e-12 if p else 0
    assert_calls_match_reference(X, D, choose_tied_eps(D) * (1 + tolerance), options, tolerance)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("metric", ["cosine", "haversine", "geo"])
def test_time_under_angular_metrics_matches_reference(algorithm, metric):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 2))
    time, eps_time, ticks = create_times(rng, len(X))
    D = reference.compute_distances(X, metric=metric)
    D = reference.mask_other_times(D, ticks, ticks, EPS_TIME)
    options = {"metric": metric, "algorithm": algorithm, "time": time, "eps_time": eps_time}
    assert_calls_match_reference(X, D, choose_tied_eps(D) * (1 + 1e-9), options, 1e-9)


@pytest.mark.parametrize("row_count", [100, 300])  # The shortcuts need 256 rows.
@pytest.mark.parametrize(
    ("form", "metric"),
    [
        *(("sparse", metric) for metric in ("euclidean", "manhattan")),
        *(
            ("dense", metric)
            for metric in ("sqeuclidean", "canberra", "hamming", "jaccard", "braycurtis")
        ),
        *((form, "manhattan") for form in ("callable", "precomputed", "sparse precomputed")),
    ],
)
def test_time_under_other_backends_matches_reference(form, metric, row_count):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (row_count, 5)).astype(float)
    X[:, 0] += 1
    time, eps_time, ticks = create_times(rng, row_count, "datetime")
    D = reference.compute_distances(X != 0 if metric == "jaccard" else X, metric=metric)
    if form == "sparse":
        X = scipy.sparse.csr_array(X)
    elif form == "callable":
        metric = compute_manhattan_distance
    elif "precomputed" in form:
        X, metric = D, "precomputed"
        if "sparse" in form:
            X = scipy.sparse.coo_array((D.ravel(), np.indices(D.shape).reshape(2, -1)))
    D = reference.mask_other_times(D, ticks, ticks, EPS_TIME)
    options = {"metric": metric, "time": time, "eps_time": eps_time}
    assert_calls_match_reference(X, D, choose_tied_eps(D), options)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("border", ["first", "nearest", "noise"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_options_combine_in_cluster_and_predict(algorithm, border, dtype):
    rng = np.random.default_rng(1)
    X = rng.integers(-12, 24, (900, 2)).astype(dtype) / 2
    ticks, groups = rng.integers(0, 40, len(X)), rng.integers(0, 2, len(X))
    weights = rng.integers(0, 3, 600)
    X[::50] = np.nan
    time = np.where(np.arange(len(X)) % 70 == 1, np.nan, ticks)
    D = reference.compute_periodic_distances(X, X[:600], 6)
    D = reference.mask_other_times(D, time, time[:600], EPS_TIME)
    D = reference.mask_other_groups(D, groups, groups[:600])
    result = gridscan.cluster(
        X[:600],
        1,
        4,
        sample_weight=weights,
        algorithm=algorithm,
        groups=groups[:600],
        time=time[:600],
        eps_time=EPS_TIME,
        boxsize=6,
        border=border,
        missing="noise",
    )
    assert_matches_reference(result, D[:600], 1, sample_weight=weights, border=border)
    D[(D == 0) & (time[:, None] != time[:600])] = 1e-300  # not equal rows
    np.testing.assert_array_equal(
        result.predict(X[600:], groups[600:], time[600:]),
        reference.predict(D[600:], result.labels, result.is_core, 1, border),
    )


@pytest.mark.parametrize(
    ("metric", "metric_params"),
    [
        *(
            (metric, None)
            for metric in ("correlation", "seuclidean", "mahalanobis", "nan_euclidean")
        ),
        *(
            (metric, None)
            for metric in ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
        ),
        *((metric, {"w": np.arange(1, 13)}) for metric in ("minkowski", "hamming", "sqeuclidean")),
    ],
)
def test_distant_times_separate_rows_as_groups_do(metric, metric_params):
    rng = np.random.default_rng(4)
    X, groups = rng.integers(0, 2, (300, 12)), rng.integers(0, 3, 300)
    options = {"metric": metric, "metric_params": metric_params}
    time = groups * 3 + rng.integers(0, 2, len(X))
    distances = gridscan.k_distances(X, groups=groups, **options)
    np.testing.assert_array_equal(
        gridscan.k_distances(X, time=time, eps_time=1, **options), distances
    )
    eps = np.median(distances[distances > 0])
    expected = gridscan.cluster(X, eps, groups=groups, **options)
    result = gridscan.cluster(X, eps, time=time, eps_time=1, **options)
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.predict(1 - X, time=time), expected.predict(1 - X, groups))
    np.testing.assert_array_equal(result.summary()["time_min"] // 3, expected.summary()["group"])


def test_suggest_eps_sees_the_same_neighbors_as_a_matrix():
    rng = np.random.default_rng(2)
    X = rng.normal(0, 1, (200, 2)) + rng.integers(0, 3, (200, 2)) * 8
    time, eps_time, ticks = create_times(rng, len(X))
    D = reference.compute_periodic_distances(X, X, 20)
    D = reference.mask_other_times(D, ticks, ticks, EPS_TIME)
    expected = gridscan.suggest_eps(D, metric="precomputed", missing="noise")
    options = {"time": time, "eps_time": eps_time, "boxsize": 20}
    assert gridscan.suggest_eps(X, **options) == expected != gridscan.suggest_eps(X)
    assert f"eps = {expected:.3g}" in [
        line.get_label() for line in gridscan.plot_eps(X, **options).lines
    ]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_hdbscan_sees_the_same_neighbors_as_a_matrix(algorithm):
    rng = np.random.default_rng(3)
    X = rng.integers(-2, 3, (300, 2)) + rng.integers(0, 2, (300, 2)) * 10
    time, eps_time, ticks = create_times(rng, len(X), "datetime")
    D = reference.compute_periodic_distances(X, X, 20)
    D = reference.mask_other_times(D, ticks, ticks, EPS_TIME)
    expected = gridscan.cluster_hdbscan(D, metric="precomputed", missing="noise")
    result = gridscan.cluster_hdbscan(
        X, algorithm=algorithm, time=time, eps_time=eps_time, boxsize=20
    )
    assert result.n_clusters > 1
    np.testing.assert_array_equal(result.labels, expected.labels)
    np.testing.assert_array_equal(result.predict(X, time=time), result.labels)


@pytest.mark.parametrize(("border", "label"), [("first", 0), ("nearest", 1), ("noise", -1)])
def test_row_at_the_position_of_a_core_at_another_time_is_a_border(border, label):
    X, time = [1] * 4 + [0] * 5, [-2, -2, -2, -1, 0, 1, 2, 2, 2]
    result = gridscan.cluster(X, 1, 4, time=time, eps_time=1, border=border)
    expected = [0] * 4 + [label] + [1] * 4
    assert result.labels.tolist() == result.predict(X, time=time).tolist() == expected


def test_visits_to_one_location_are_separate_clusters():
    options = {"min_samples": 2, "time": [0, 1, 2, 100, 101, 102], "eps_time": 1}
    assert gridscan.cluster([0] * 6, 1, **options).labels.tolist() == [0, 0, 0, 1, 1, 1]
    result = gridscan.cluster_geo(lat=[50] * 6, lon=[8] * 6, eps_m=1, **options)
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_eps_and_eps_time_are_separate_limits():
    assert gridscan.cluster([0, 1], 1, 2, time=[0, 1], eps_time=1).labels.tolist() == [0, 0]


@pytest.mark.parametrize("step", [0, 1])
def test_long_stay_at_one_location_is_one_cluster(step):
    time = (np.arange(200_000) * step).astype("M8[s]")
    result = gridscan.cluster(np.zeros((len(time), 2)), 1, 100, time=time, eps_time="60s")
    assert not result.labels.any()
    assert result.is_core.sum() == len(time) - 2 * 39 * step
