"""`gridscan.compat.hdbscan` against the `hdbscan` package."""

import doctest
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import hdbscan as package
import numpy as np
import pandas as pd
import pytest
from hdbscan.hdbscan_ import _tree_to_labels
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import gridscan
from gridscan.compat import hdbscan

CENTERS = np.array([[0, 0, 0], [7, 0, 0], [0, 12, 0], [20, 20, 5]])
SIZES = [30, 80, 50, 40]
# Five equal blocks at equal gaps, so that the root splits into five clusters at one level.
LATTICE = np.array([[10 * i + x, y] for i in range(5) for x in range(4) for y in range(4)], float)


def generate_blobs(seed=0):
    rng = np.random.default_rng(seed)
    return rng.permutation(rng.normal(np.repeat(CENTERS, SIZES, axis=0)))


def match_labels(actual, expected):
    """The expected label of each actual cluster. Fails unless the partitions are equal."""
    assert_array_equal(actual < 0, expected < 0)
    assert adjusted_rand_score(actual, expected) == 1
    return [expected[actual == label][0] for label in range(actual.max() + 1)]


@pytest.fixture
def X():
    return generate_blobs()


def test_module_has_every_public_name_of_the_package():
    names = [name for name, value in vars(package).items() if callable(value)]
    different = {name for name in names if getattr(hdbscan, name) is not getattr(package, name)}
    assert different == {"HDBSCAN", "hdbscan"}


def test_signatures_equal_those_of_the_package():
    for name in ("HDBSCAN", "hdbscan"):
        actual, expected = (
            [
                (key, parameter.kind, None if key == "memory" else parameter.default)
                for key, parameter in inspect.signature(getattr(module, name)).parameters.items()
            ]
            for module in (hdbscan, package)
        )
        assert actual == expected


@pytest.mark.parametrize("name", ["HDBSCAN", "hdbscan"])
def test_docstring_example_passes(name):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(getattr(hdbscan, name), module=False, globs={}):
        runner.run(example)
    assert runner.failures == 0 < runner.tries


def test_manual_example_gives_documented_values():
    page = (Path(__file__).parents[3] / "docs" / "from-hdbscan.md").read_text(encoding="utf-8")
    code, variables = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(code, variables)
    for line in code.splitlines()[-2:]:
        expression, expected = line.split("  # ")
        assert repr(eval(expression, variables)) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon": 4.0},
        {"max_cluster_size": 45},
        {"allow_single_cluster": True, "min_cluster_size": 170},
        {"cluster_selection_persistence": 0.2, "cluster_selection_method": "leaf"},
        {"cluster_selection_epsilon_max": 3.0},
        {"match_reference_implementation": True, "min_samples": 2},
        {"min_cluster_size": 300},
        {"metric": "manhattan"},
    ],
    ids=str,
)
def test_results_equal_those_of_the_package_without_ties(options, seed):
    # With one neighbor, the mutual reachabilities are the distances, which are all different.
    X, options = generate_blobs(seed), {"min_samples": 1, "gen_min_span_tree": True} | options
    actual = hdbscan.HDBSCAN(**options).fit(X)
    expected = package.HDBSCAN(algorithm="prims_kdtree", **options).fit(X)
    labels = match_labels(actual.labels_, expected.labels_)
    assert_allclose(actual.probabilities_, expected.probabilities_)
    assert_allclose(actual.outlier_scores_, expected.outlier_scores_, atol=1e-12)
    assert_allclose(actual.cluster_persistence_, expected.cluster_persistence_[labels])
    trees = [model.single_linkage_tree_.to_numpy()[:, 2:] for model in (actual, expected)]
    assert_allclose(*trees)
    assert actual.relative_validity_ == pytest.approx(expected.relative_validity_)
    match_labels(actual.dbscan_clustering(1.5), expected.dbscan_clustering(1.5))
    trees = [model.condensed_tree_.to_numpy() for model in (actual, expected)]
    assert trees[0].dtype == trees[1].dtype
    for field in ("lambda_val", "child_size"):
        assert_allclose(*(np.sort(tree[field]) for tree in trees))


@pytest.mark.parametrize("seed", range(3))
def test_prediction_equals_that_of_the_package_without_ties(seed):
    X, Y = generate_blobs(seed), generate_blobs(9)[:40]
    options = {"min_cluster_size": 8, "min_samples": 1, "prediction_data": True}
    actual = hdbscan.HDBSCAN(gen_min_span_tree=True, **options).fit(X)
    expected = package.HDBSCAN(algorithm="generic", **options).fit(X)
    labels = match_labels(actual.labels_, expected.labels_)
    assert len(labels) > 2

    (new_labels, strengths), (expected_labels, expected_strengths) = (
        hdbscan.approximate_predict(model, Y) for model in (actual, expected)
    )
    assert_array_equal(np.append(labels, -1)[new_labels], expected_labels)
    assert_allclose(strengths, expected_strengths)
    assert_allclose(*(hdbscan.approximate_predict_scores(model, Y) for model in (actual, expected)))
    assert_allclose(
        hdbscan.membership_vector(actual, Y), hdbscan.membership_vector(expected, Y)[:, labels]
    )
    # For a noise row, the package scales by the lowest label among the clusters that tie.
    assert_allclose(
        hdbscan.all_points_membership_vectors(actual)[actual.labels_ >= 0],
        hdbscan.all_points_membership_vectors(expected)[actual.labels_ >= 0][:, labels],
    )
    for label, expected_label in enumerate(labels):
        exemplars = actual.exemplars_[label], expected.exemplars_[expected_label]
        assert_array_equal(*(np.sort(rows, axis=0) for rows in exemplars))
        assert_allclose(
            actual.weighted_cluster_centroid(label),
            expected.weighted_cluster_centroid(expected_label),
        )


@pytest.mark.parametrize("min_samples", [None, 2, 7, 500])
@pytest.mark.parametrize(
    "form", ["dense", "frame", "sparse", "precomputed", "graph", "loops", "callable", "p", "V"]
)
def test_levels_equal_those_of_the_package(X, form, min_samples):
    X = X[:60]
    data, options = {
        "dense": (X, {}),
        "frame": (pd.DataFrame(X), {"metric": "cosine"}),
        "sparse": (sparse.csr_matrix(X), {"metric": "arccos"}),
        "precomputed": (cdist(X, X), {"metric": "precomputed"}),
        "graph": (sparse.csr_matrix(cdist(X, X)), {"metric": "precomputed"}),
        "loops": (
            kneighbors_graph(X, 60, mode="distance", include_self=True),
            {"metric": "precomputed"},
        ),
        "callable": (X, {"metric": lambda a, b, scale: scale * abs(a - b).sum(), "scale": 2}),
        "p": (X, {"metric": "minkowski", "p": 3}),
        "V": (X, {"metric": "seuclidean", "V": np.array([1.0, 2.0, 3.0])}),
    }[form]
    actual, expected = (
        module.HDBSCAN(min_samples=min_samples, algorithm="generic", **options).fit(data)
        for module in (hdbscan, package)
    )
    levels = [model.single_linkage_tree_.to_numpy()[:, 2] for model in (actual, expected)]
    assert_allclose(*levels, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_tree_with_ties_is_binary_and_the_package_selects_the_same_clusters(seed):
    X = np.random.default_rng(seed).integers(25, size=(300, 2)).astype(float)
    labels, probabilities, persistences, tree, *_ = hdbscan.hdbscan(X, 4, 2)
    match_labels(labels, gridscan.cluster_hdbscan(X, 4, 3).labels)
    original = gridscan.build_hierarchy(X, 3).to_condensed_tree(4)
    assert np.bincount(original["parent"][301:]).max() > 2

    clusters = tree[tree["child_size"] > 1]
    assert set(np.bincount(clusters["parent"])) == {0, 2}
    assert (clusters["parent"] < clusters["child"]).all()
    assert_array_equal(
        np.bincount(tree["parent"], tree["child_size"])[clusters["child"]], clusters["child_size"]
    )
    stabilities = package.hdbscan_.compute_stability(tree)
    expected = package.hdbscan_.get_clusters(tree, stabilities)
    expected_labels = match_labels(labels, expected[0])
    assert_allclose(probabilities, expected[1])
    assert_allclose(persistences, expected[2][expected_labels])
    model = hdbscan.HDBSCAN(4, 2).fit(X)
    assert_allclose(model.outlier_scores_, gridscan.cluster_hdbscan(X, 4, 3).outlier_scores)


def test_split_into_five_predicts_and_plots():
    model = hdbscan.HDBSCAN(prediction_data=True, gen_min_span_tree=True).fit(LATTICE)
    match_labels(model.labels_, np.arange(80) // 16)
    assert_array_equal(hdbscan.approximate_predict(model, LATTICE + 0.01)[0], model.labels_)
    assert_array_equal(hdbscan.all_points_membership_vectors(model).argmax(axis=1), model.labels_)
    for tree, options in [
        (model.condensed_tree_, {"select_clusters": True}),
        (model.single_linkage_tree_, {}),
        (model.minimum_spanning_tree_, {}),
    ]:
        assert tree.plot(axis=Figure().subplots(), colorbar=False, **options).has_data()


def test_spanning_tree_has_mutual_reachabilities_and_supports_branches(X):
    model = hdbscan.HDBSCAN(20, 4, gen_min_span_tree=True, branch_detection_data=True).fit(X)
    edges, D = model.minimum_spanning_tree_.to_numpy(), cdist(X, X)
    core_distances = np.sort(D)[:, 4]
    reachability = np.maximum(D, np.maximum.outer(core_distances, core_distances))
    assert_allclose(edges[:, 2], reachability[*edges[:, :2].T.astype(int)])
    assert_array_equal(edges[:, 2], model.single_linkage_tree_.to_numpy()[:, 2])
    assert_array_equal(hdbscan.BranchDetector().fit(model).cluster_labels_, model.labels_)


def test_spanning_tree_with_ties_is_reproducible():
    X = np.random.default_rng(0).integers(60, size=(20_000, 3))
    trees = [
        hdbscan.hdbscan(X, gen_min_span_tree=True, core_dist_n_jobs=count)[5]
        for count in (1, 2, -1)
    ]
    assert_equal(trees[1:], trees[:-1])


def test_non_finite_rows_are_noise_as_in_the_package(X):
    X[[0, 1, 2, 3, 4, 5, 77], 1] = [np.nan] * 6 + [np.inf]
    actual = hdbscan.HDBSCAN(min_samples=1).fit(X)
    expected = package.HDBSCAN(min_samples=1, algorithm="generic").fit(X)
    match_labels(actual.labels_, expected.labels_)
    assert_allclose(actual.probabilities_, expected.probabilities_)
    assert_allclose(actual.outlier_scores_, expected.outlier_scores_, atol=1e-9)
    match_labels(actual.dbscan_clustering(1.5), expected.dbscan_clustering(1.5))


def test_infinite_distances_separate_clusters_and_nan_is_an_error():
    D = cdist(LATTICE, LATTICE)
    D[D > 6] = np.inf
    match_labels(hdbscan.HDBSCAN(metric="precomputed").fit_predict(D), np.arange(80) // 16)
    D[3, 4] = np.nan
    with pytest.raises(ValueError, match="X has NaN"):
        hdbscan.HDBSCAN(metric="precomputed").fit(D)


def test_calls_of_bertopic(X):
    X = X.astype(np.float32)  # as UMAP returns it
    model = hdbscan.HDBSCAN(
        min_cluster_size=10,
        metric="euclidean",
        cluster_selection_method="eom",
        prediction_data=True,
    )
    assert isinstance(model, package.HDBSCAN)
    model.fit(X, y=None)
    assert model.probabilities_.shape == (len(X),)
    is_clustered = model.labels_ >= 0
    memberships = package.all_points_membership_vectors(model)
    assert memberships.shape == (len(X), 4)
    assert np.mean(memberships.argmax(axis=1) == model.labels_, where=is_clustered) > 0.95

    center_labels = model.labels_[cdist(CENTERS, X).argmin(axis=1)]
    assert sorted(center_labels) == [0, 1, 2, 3]
    for candidate in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(package.approximate_predict(candidate, CENTERS)[0], center_labels)
        assert_array_equal(package.membership_vector(candidate, CENTERS).argmax(1), center_labels)


def test_prediction_uses_the_minkowski_exponent(X):
    model = hdbscan.HDBSCAN(metric="minkowski", p=3, prediction_data=True).fit(X)
    expected = np.sort(cdist(X, X, "minkowski", p=3))[:, 4]
    assert_allclose(model.prediction_data_.core_distances, expected)
    model.set_params(metric="euclidean").fit(X)
    assert_allclose(model.prediction_data_.core_distances, np.sort(cdist(X, X))[:, 4])


def test_deferred_index_ignores_later_changes_to_the_input(X):
    original, model = X.copy(), hdbscan.HDBSCAN(prediction_data=True).fit(X)
    assert model._prediction_data is None
    X[:] = 0
    assert_array_equal(model.prediction_data_.raw_data, original)


@pytest.mark.parametrize("name", ["prediction_data", "branch_detection_data"])
def test_index_exists_only_on_request_and_is_rebuilt_after_pickling(X, name):
    model = hdbscan.HDBSCAN().fit(X)
    assert not hasattr(model, f"{name}_")
    getattr(model, f"generate_{name}")()
    data = pickle.dumps(model)
    assert b"KDTree" not in data
    assert b"_estimator" not in data
    assert_array_equal(
        *(getattr(copy, f"{name}_").core_distances for copy in (model, pickle.loads(data)))
    )
    with pytest.warns(UserWarning, match="non-vector space"):
        hdbscan.HDBSCAN(metric="precomputed", **{name: True}).fit(cdist(X, X))


def test_refit_discards_cached_results(X):
    def get_outputs(model):
        return model.outlier_scores_, model.relative_validity_, model.exemplars_

    model = hdbscan.HDBSCAN(gen_min_span_tree=True)
    get_outputs(model.fit(X[:100]))
    assert_equal(get_outputs(model.fit(X)), get_outputs(clone(model).fit(X)))


def test_newer_pickle_is_rejected():
    model = hdbscan.HDBSCAN()
    with pytest.raises(ValueError, match="newer gridscan"):
        model.__setstate__(model.__getstate__() | {"_version": 99})


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "boruvka_balltree"},
        {"leaf_size": 3},
        {"approx_min_span_tree": False},
        {"memory": "cache"},
        *({"core_dist_n_jobs": count} for count in (-2, -1, 0, 1, 1000)),
    ],
    ids=str,
)
def test_speed_option_changes_nothing(X, options):
    assert_equal(hdbscan.hdbscan(X, **options), hdbscan.hdbscan(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1.3}, "alpha must be 1.0"),
        ({"max_dist": 2.0}, "max_dist is not supported"),
        ({"min_cluster_sise": 3}, "min_cluster_sise"),
        ({"min_cluster_size": 1}, "greater than one"),
        ({"cluster_selection_persistence": -1.0}, "cluster_selection_persistence"),
        ({"metric": None}, "metric must be a name"),
        ({"metric": "cosine", "algorithm": "prims_kdtree"}, "does not support metric"),
    ],
)
def test_invalid_option_is_a_value_error(X, options, message):
    with pytest.raises(ValueError, match=message):
        hdbscan.HDBSCAN(**options).fit(X)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("is_finite", ["matrix"]),
        ("get_finite_row_indices", ["matrix"]),
        ("remap_condensed_tree", ["tree", "internal_to_raw", "outliers"]),
        ("remap_single_linkage_tree", ["tree", "internal_to_raw", "outliers"]),
    ],
)
def test_private_function_has_the_expected_parameters(name, parameters):
    assert list(inspect.signature(getattr(package.hdbscan_, name)).parameters) == parameters


def test_private_selection_function_returns_the_results_of_the_package(X):
    expected = package.hdbscan(X)
    assert_equal(_tree_to_labels(None, expected[4], min_cluster_size=5), expected[:5])


def test_private_metric_list_names_the_metrics_that_have_an_index():
    metrics = set(package.hdbscan_.BALLTREE_VALID_METRICS)
    assert metrics >= {"euclidean", "haversine", *package.hdbscan_.KDTREE_VALID_METRICS}
    assert metrics.isdisjoint({"cosine", "precomputed"})


@pytest.mark.parametrize(
    ("name", "property_name"),
    [
        ("_condensed_tree", "condensed_tree_"),
        ("_single_linkage_tree", "single_linkage_tree_"),
        ("_min_spanning_tree", "minimum_spanning_tree_"),
        ("_outlier_scores", "outlier_scores_"),
        ("_relative_validity", "relative_validity_"),
        ("_prediction_data", "prediction_data_"),
        ("_branch_detection_data", "branch_detection_data_"),
    ],
)
def test_private_attribute_backs_its_property(name, property_name):
    model, value = package.HDBSCAN(), object()
    assert getattr(model, name) is None
    setattr(model, property_name, value)
    assert getattr(model, name) is value


def test_private_attributes_hold_the_rows_and_the_metric_arguments(X):
    model = package.HDBSCAN(metric="seuclidean", V=(variances := np.ones(3))).fit(X)
    assert model._raw_data is X
    assert_equal(model._metric_kwargs, {"V": variances})


@pytest.mark.slow
def test_missing_package_names_the_extra():
    script = "import sys; sys.modules['hdbscan'] = None; from gridscan.compat import hdbscan"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "install gridscan with the extra [hdbscan]" in process.stderr
