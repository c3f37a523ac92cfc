"""HDBSCAN and the hierarchy against the plain reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, is_valid_linkage, linkage
from scipy.spatial.distance import cdist, squareform

import gridscan
from support import hdbscan_reference as reference
from support.pickles import round_trip_pickle
from support.reference import compute_distances, k_distances, mask_other_groups

ALGORITHMS = ["auto", "grid", "tree", "brute", "queue"]
KINDS = ["real", "rounded", "binary", "duplicated"]


def generate_rows(rng, kind, row_count=70, column_count=2):
    centers = rng.uniform(0, 12, (4, column_count))
    X = rng.normal(centers[rng.integers(4, size=row_count)], rng.uniform(0.3, 1.5))
    match kind:
        case "rounded":
            return np.round(X * 2)
        case "binary":
            return rng.integers(2, size=(row_count, column_count + 4)).astype(float)
        case "duplicated":
            return X[rng.integers(row_count // 3, size=row_count)]
    return X


def generate_selection(rng, D):
    """Random arguments, with an epsilon that may equal a level."""
    distances = np.sort(D[D > 0])
    return {
        "min_cluster_size": int(rng.choice([1, 2, 3, 5, 9])),
        "cluster_selection_method": str(rng.choice(["eom", "eom", "leaf"])),
        "cluster_selection_epsilon": rng.choice([0, distances[int(len(distances) * 0.08)]]),
        "max_cluster_size": rng.choice([None, None, 15]),
        "allow_single_cluster": rng.random() < 0.4,
    }


def assert_matches(result, expected):
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.is_core, expected.labels >= 0)
    assert result.n_clusters == len(expected.thresholds)
    assert_allclose(result.probabilities, expected.probabilities, atol=1e-9)
    assert_allclose(result.outlier_scores, expected.outlier_scores, atol=1e-9)
    assert_allclose(result.summary()["stability"], expected.stabilities, rtol=1e-6)


def renumber_by_first_row(labels):
    numbers = {-1: -1}
    return [numbers.setdefault(label, len(numbers) - 1) for label in labels.tolist()]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", KINDS)
def test_random_options_match_reference(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    X, Y = np.split(generate_rows(rng, kind, 90, int(rng.choice([1, 2, 3, 5]))), [70])
    weights = [None, rng.integers(0, 5, 70), rng.integers(1, 12, 70) / 4][seed % 3]
    groups, new_groups = np.split(rng.integers(3, size=90), [70]) if seed % 2 else (None, None)
    X[: seed // 7 * 4, 0] = np.nan
    D = mask_other_groups(compute_distances(X), groups, groups)
    options = generate_selection(rng, D) | {"sample_weight": weights, "groups": groups}
    min_samples = int(rng.choice([1, 2, 4, 7]))

    expected = reference.hdbscan(D, min_samples=min_samples, **options)
    new_distances = mask_other_groups(compute_distances(Y, X), new_groups, groups)
    expected_new = reference.predict(new_distances, expected, min_samples, weights)
    for algorithm in ALGORITHMS:
        result = gridscan.cluster_hdbscan(
            X, min_samples=min_samples, algorithm=algorithm, missing="noise", **options
        )
        assert_matches(result, expected)
        assert_array_equal(result.predict(X, groups), expected.labels)
        assert_array_equal(result.predict(Y, new_groups), expected_new)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS)
def test_condensed_tree_matches_reference(kind, seed):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    X, row_count = generate_rows(rng, kind), 70
    X[0, 0] = np.nan
    sample_weight = rng.integers(1, 12, row_count) / 4 if seed % 2 else None
    weights = np.ones(row_count) if sample_weight is None else sample_weight
    groups = np.append(rng.integers(2, size=row_count - 1), 2)
    D = mask_other_groups(compute_distances(X), groups, groups)
    selection = generate_selection(rng, D)
    min_cluster_size = selection["min_cluster_size"]
    reachability = reference.compute_mutual_reachability(D, k_distances(D, 3, sample_weight))

    # A cluster is identified by its set of rows, and a row by its index.
    expected = {row: (None, 0, weights[row]) for row in range(row_count)}
    for group in range(3):
        rows = np.flatnonzero((groups == group) & (D.diagonal() >= 0))
        if weights[rows].sum() >= min_cluster_size:
            tree = reference.CondensedTree(reachability, rows, weights, min_cluster_size)
            for row, (node, level) in tree.exits.items():
                expected[row] = frozenset(node.rows), tree.get_lambda(level), weights[row]
            for node in tree.root.list_subtree():
                parent = node.parent and frozenset(node.parent.rows)
                birth_lambda = tree.get_lambda(node.birth_level)
                expected[frozenset(node.rows)] = parent, birth_lambda, tree.get_size(node.rows)

    hierarchy = gridscan.build_hierarchy(
        X, 3, sample_weight=sample_weight, groups=groups, missing="noise"
    )
    tree = hierarchy.to_condensed_tree(**selection)
    assert list(tree) == ["parent", "child", "lambda", "size", "is_selected"]
    assert_array_equal(tree["child"], range(len(expected)))
    members = [set() for _ in expected]
    for row in range(row_count):
        node = row
        while (node := tree["parent"][node]) >= 0:
            members[node].add(row)
    keys = [*range(row_count), *map(frozenset, members[row_count:]), None]
    for node, key in enumerate(keys[:-1]):
        parent, birth_lambda, size = expected[key]
        assert (keys[tree["parent"][node]], tree["size"][node]) == (parent, size)
        assert tree["lambda"][node] == pytest.approx(birth_lambda)

    clusters = hierarchy.extract_hdbscan(**selection).indices()
    selected = [members[node] for node in np.flatnonzero(tree["is_selected"])]
    assert len(selected) == len(clusters)
    assert all(sum(rows.issuperset(cluster) for rows in selected) == 1 for cluster in clusters)


@pytest.mark.parametrize(
    ("metric", "p", "column_count"),
    [
        ("euclidean", None, 40),
        ("manhattan", None, 3),
        ("chebyshev", None, 2),
        ("minkowski", 3, 4),
        ("cosine", None, 5),
        ("cosine", None, 120),
        ("geo", None, 2),
        ("canberra", None, 3),
        ("sqeuclidean", None, 2),
    ],
)
def test_metric_matches_reference(metric, p, column_count):
    X, Y = np.split(generate_rows(np.random.default_rng(0), "real", 130, column_count), [100])
    expected = reference.hdbscan(compute_distances(X, metric=metric, p=p), 6, 3)
    result = gridscan.cluster_hdbscan(X, 6, 3, metric=metric, p=p)
    assert result.n_clusters > 1
    assert_matches(result, expected)
    assert_array_equal(result.predict(X), expected.labels)
    new_distances = compute_distances(Y, X, metric, p)
    assert_array_equal(result.predict(Y), reference.predict(new_distances, expected, 3))


@pytest.mark.parametrize("form", ["sparse_rows", "matrix", "callable"])
@pytest.mark.parametrize("kind", KINDS)
def test_distance_source_matches_reference(kind, form):
    rng = np.random.default_rng(1)
    X, Y = np.split(generate_rows(rng, kind, 80), [60])
    groups, new_groups = np.split(rng.integers(2, size=80), [60])
    options = {"groups": groups, "sample_weight": rng.integers(1, 4, 60)}
    D, new_distances = cdist(X, X, "cityblock"), cdist(Y, X, "cityblock")
    data, new_data, metric = {
        "sparse_rows": (sparse.csr_array(X), sparse.csr_array(Y), "manhattan"),
        "matrix": (D, new_distances, "precomputed"),
        "callable": (X, Y, lambda a, b: sum(abs(a - b))),
    }[form]
    expected = reference.hdbscan(mask_other_groups(D, groups, groups), 6, 4, **options)
    result = gridscan.cluster_hdbscan(data, 6, 4, metric=metric, **options)
    assert_matches(result, expected)
    assert_array_equal(result.predict(data, groups), expected.labels)
    new_distances = mask_other_groups(new_distances, new_groups, groups)
    expected_new = reference.predict(new_distances, expected, 4, options["sample_weight"])
    assert_array_equal(result.predict(new_data, new_groups), expected_new)


@pytest.mark.parametrize("boxsize", [None, 16])
@pytest.mark.parametrize("eps_time", [0, 4, 100])
@pytest.mark.parametrize("kind", ["real", "rounded"])
def test_time_and_boxsize_match_reference(kind, eps_time, boxsize):
    rng = np.random.default_rng(7)
    rows, times = generate_rows(rng, kind, 120) % 16, rng.integers(12, size=120)
    offsets = abs(rows[:, None] - rows)
    D = np.sqrt((np.minimum(offsets, (boxsize or np.inf) - offsets) ** 2).sum(axis=2))
    D[abs(times[:, None] - times) > eps_time] = np.nan
    options = {"time": times[:90], "eps_time": eps_time, "boxsize": boxsize}
    expected = reference.hdbscan(D[:90, :90], 4, 3)
    # A row at the position of a fitted row, at another time, is not equal to it.
    is_unequal = (times[:, None] != times) & (D == 0)
    expected_new = reference.predict(np.where(is_unequal, 1e-300, D)[:, :90], expected, 3)
    hierarchy = round_trip_pickle(gridscan.build_hierarchy(rows[:90], 3, **options))
    for result in (
        hierarchy.extract_hdbscan(4),
        gridscan.cluster_hdbscan(rows[:90], 4, 3, **options),
    ):
        assert_matches(result, expected)
        assert_array_equal(result.predict(rows, time=times), expected_new)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_asymmetric_distances_match_reference(is_sparse):
    rng = np.random.default_rng(2)
    D = compute_distances(generate_rows(rng, "real")) * rng.uniform(1, 2, (70, 70))
    matrix = sparse.csr_array(D * (D < 3)) if is_sparse else D
    expected = reference.hdbscan(np.where(D < 3, D, np.nan) if is_sparse else D)
    assert_matches(gridscan.cluster_hdbscan(matrix, metric="precomputed"), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("column_count", [2, 6])
def test_result_is_independent_of_row_order_threads_and_algorithm(kind, column_count):
    rng = np.random.default_rng(3)
    X = generate_rows(rng, kind, 6000, column_count)
    expected = gridscan.cluster_hdbscan(X, 8, 4, algorithm="brute", n_jobs=1)
    for algorithm, n_jobs in ("auto", 2), ("grid", 3), ("tree", 4):
        order = rng.permutation(len(X))
        result = gridscan.cluster_hdbscan(X[order], 8, 4, algorithm=algorithm, n_jobs=n_jobs)
        assert result.labels.tolist() == renumber_by_first_row(expected.labels[order])
        assert_array_equal(result.probabilities, expected.probabilities[order])
        assert_array_equal(result.outlier_scores, expected.outlier_scores[order])


@pytest.mark.parametrize("kind", KINDS)
def test_whole_weights_equal_repeated_rows(kind):
    rng = np.random.default_rng(4)
    X, weights = generate_rows(rng, kind, 200), rng.integers(1, 9, 200)
    result = gridscan.cluster_hdbscan(X, 7, 4, sample_weight=weights)
    expected = gridscan.cluster_hdbscan(X.repeat(weights, axis=0), 7, 4)
    for name in ("labels", "probabilities", "outlier_scores"):
        assert_array_equal(getattr(result, name).repeat(weights), getattr(expected, name))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "geo", "precomputed"])
@pytest.mark.parametrize("kind", ["real", "rounded", "duplicated"])
def test_extract_dbscan_equals_cluster_at_and_below_every_level(kind, metric):
    rng = np.random.default_rng(5)
    X = generate_rows(rng, kind)
    X = compute_distances(X).astype(np.float32) if metric == "precomputed" else X
    options = {"metric": metric, "groups": rng.integers(2, size=70), "min_samples": 4}
    options["sample_weight"] = rng.integers(0, 4, 70)
    hierarchy = gridscan.build_hierarchy(X, **options)
    levels = np.unique([*hierarchy.to_linkage()[:, 2], *gridscan.k_distances(X, **options)])
    for eps in (*levels[levels > 0], *np.nextafter(levels[levels > 1e-300], 0)):
        expected = gridscan.cluster(X, eps, border="noise", min_cluster_size=3, **options)
        result = hierarchy.extract_dbscan(eps, min_cluster_size=3)
        assert_array_equal(result.labels, expected.labels)
        assert_array_equal(result.is_core, expected.is_core)


@pytest.mark.parametrize("kind", KINDS)
def test_linkage_equals_single_linkage_of_mutual_reachability(kind):
    X = generate_rows(np.random.default_rng(6), kind)
    reachability = reference.compute_mutual_reachability(cdist(X, X), gridscan.k_distances(X, 4))
    matrix = gridscan.build_hierarchy(X, 4).to_linkage()
    assert is_valid_linkage(matrix)
    expected = linkage(squareform(reachability, checks=False), "single")
    assert_array_equal(cophenet(matrix), cophenet(expected))
