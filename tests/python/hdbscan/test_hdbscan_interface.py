"""The arguments and results of `cluster_hdbscan` and `build_hierarchy`."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import gridscan
from gridscan import build_hierarchy, cluster_hdbscan
from support.pickles import round_trip_pickle


@pytest.fixture
def X():
    centers = np.repeat([[0, 0], [9, 0], [0, 40]], 60, axis=0)
    return np.random.default_rng(0).normal(centers, np.repeat([0.5, 1, 4], 60)[:, None])


def get_outputs(result, queries, **attributes):
    predictions = result.predict(queries, **attributes)
    return result.labels, result.probabilities, result.outlier_scores, result.summary(), predictions


@pytest.mark.parametrize("function", [cluster_hdbscan, build_hierarchy])
def test_takes_every_data_option_of_k_distances(function):
    expected = inspect.signature(gridscan.k_distances).parameters.keys()
    assert expected - inspect.signature(function).parameters.keys() == set()


def test_extraction_equals_cluster_hdbscan(X):
    options = {"cluster_selection_method": "leaf", "cluster_selection_epsilon": 0.5}
    result = build_hierarchy(X, 3).extract_hdbscan(8, **options)
    assert isinstance(result, gridscan.Clustering)
    assert_equal(
        get_outputs(result, X + 1), get_outputs(cluster_hdbscan(X, 8, 3, **options), X + 1)
    )


def test_results_do_not_depend_on_caller_arrays(X):
    queries = X + 0.1
    expected = get_outputs(cluster_hdbscan(X), queries)
    result, hierarchy = cluster_hdbscan(X), build_hierarchy(X)
    X[:] = result.labels[:] = 0
    assert_equal(get_outputs(result, queries)[1:], expected[1:])
    assert_equal(get_outputs(hierarchy.extract_hdbscan(), queries), expected)


def test_summary_and_plot_use_column_names(X):
    result = cluster_hdbscan(pd.DataFrame(X, columns=["east", "north"]), 20)
    assert result.summary()["north_mean"].tolist() == pytest.approx([0, 0, 40], abs=1)
    assert result.plot(Figure().subplots()).get_xlabel() == "east"


@pytest.mark.parametrize("form", ["dense", "sparse", "precomputed", "canberra"])
def test_pickles_hold_plain_arrays_and_restore_every_output(X, form):
    X[7] = np.nan
    data = {"sparse": sparse.csr_array(X), "precomputed": cdist(X, X)}.get(form, X)
    groups = np.arange(180) % 2
    hierarchy = build_hierarchy(
        data,
        metric=form if form in ("precomputed", "canberra") else "euclidean",
        groups=groups,
        sample_weight=np.arange(180) % 3,
        missing="noise",
    )
    result, restored = hierarchy.extract_hdbscan(), round_trip_pickle(hierarchy)
    expected = get_outputs(result, data, groups=groups)
    assert_array_equal(expected[-1], result.labels)
    assert_equal(get_outputs(round_trip_pickle(result), data, groups=groups), expected)
    assert_equal(get_outputs(restored.extract_hdbscan(), data, groups=groups), expected)
    assert_array_equal(restored.to_linkage(), hierarchy.to_linkage())
    assert repr(restored) == "<Hierarchy of 180 rows, min_samples=5>"


@pytest.mark.parametrize("function", [cluster_hdbscan, build_hierarchy])
def test_pickle_of_newer_format_is_rejected(X, function):
    value = pickle.loads(pickle.dumps(function(X)))
    with pytest.raises(ValueError, match="newer gridscan"):
        value.__setstate__(value.__getstate__() | {"version": 99})


@pytest.mark.parametrize("metric", ["euclidean", "canberra"])
@pytest.mark.parametrize("function", [cluster_hdbscan, build_hierarchy])
def test_progress_increases_to_one_and_can_cancel(X, function, metric):
    fractions = []
    function(X, metric=metric, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions.index(1) == len(fractions) - 1

    def interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        function(X, metric=metric, progress=interrupt)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("min_cluster_size", 0),
        ("min_cluster_size", 2.5),
        ("min_samples", 0),
        ("cluster_selection_method", "best"),
        ("cluster_selection_epsilon", -1),
        ("cluster_selection_epsilon", np.nan),
        ("cluster_selection_epsilon", "1"),
        ("max_cluster_size", 0),
        ("allow_single_cluster", "no"),
        ("sample_weight", [1, 1, -1]),
    ],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(gridscan.ArgumentError) as error:
        cluster_hdbscan([0, 1, 2], **{name: value})
    assert error.value.argument == name


def test_plot_nests_clusters_and_annotates_selected_ones(X):
    hierarchy = build_hierarchy(X)
    ax = hierarchy.plot(20, Figure().subplots())
    assert sorted(text.get_text() for text in ax.texts) == ["0", "1", "2"]
    root, *others = (path.get_extents() for path in ax.collections[0].get_paths())
    assert root.width == 180
    assert sorted(round(box.width) for box in others) == [60, 60, 60, 120]
    assert root.y0 == pytest.approx(hierarchy.to_linkage()[-1, 2])
    assert all(root.x0 <= box.x0 and box.x1 <= root.x1 and box.y1 <= root.y0 for box in others)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "groups"),
    [
        ([], None),
        ([0] * 9, None),
        ([0] * 9, range(9)),
        ([0, 1] * 9, [0] * 9 + [1] * 9),
        (np.arange(30) ** 2 % 17 * 1e300, None),
        (np.arange(30) ** 2 % 17 * 1e-300, None),
        ([0, 1e-200, 1, 2, 1e200, 2e200], None),
    ],
)
def test_plot_of_degenerate_tree_has_finite_limits(rows, groups):
    ax = build_hierarchy(rows, 2, groups=groups).plot(2, Figure().subplots())
    ax.figure.draw_without_rendering()
    assert 0 < ax.get_ylim()[0] < ax.get_ylim()[1] < np.inf


def test_predict_ignores_distances_to_a_missing_precomputed_row():
    positions = np.array([0, 1, 2, 10, 11, 12, np.nan])
    D = abs(positions[:, None] - positions)
    result = gridscan.cluster_hdbscan(D, 3, metric="precomputed", missing="noise")
    assert result.predict(np.nan_to_num(abs(0.5 - positions))[None]).tolist() == [0]
