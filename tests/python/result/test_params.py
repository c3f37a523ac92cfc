"""`params` repeats a call, and the notebook display shows it."""

import pickle
from datetime import timedelta
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_equal

import gridscan
from support import format_2
from support.format_1 import X, compute_scaled_distance
from support.pickles import round_trip_pickle


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "minkowski", "p": 3, "boxsize": (14, 14, 0), "missing": "noise"},
        {"metric": "minkowski", "p": 3, "metric_params": {"w": [1, 2, 0.5]}},
        {"metric": compute_scaled_distance, "metric_params": {"scale": 0.5}},
        {"metric": "hamming", "algorithm": "tree", "n_jobs": 1},
    ],
)
@pytest.mark.parametrize(
    ("function", "own_options"),
    [
        (gridscan.cluster, {"eps": 1.3, "border": "nearest", "min_cluster_size": 6}),
        (gridscan.cluster_hdbscan, {"cluster_selection_method": "leaf", "max_cluster_size": 30}),
    ],
)
def test_params_repeat_the_call(function, own_options, options):
    arguments = {"min_samples": 4, **own_options, **options}
    result = function(X, **arguments)
    for params in result.params, pickle.loads(pickle.dumps(result)).params:
        assert_equal({name: params[name] for name in arguments}, arguments)
        assert_equal(function(X, **params).labels, result.labels)


@pytest.mark.parametrize(
    ("eps_time", "expected"),
    [
        ("5min", timedelta(minutes=5)),
        (np.timedelta64(1500, "ns"), "0.0000015s"),
        (2**60 + 1, 2**60 + 1),
        (0.1, 0.1),
        (Fraction(1, 3), Fraction(1, 3)),
        (np.inf, np.inf),
    ],
)
def test_eps_time_is_exact(eps_time, expected):
    time = np.array([0], "m8[ns]" if isinstance(expected, timedelta | str) else int)
    for _ in range(2):
        eps_time = gridscan.cluster([0], 1, time=time, eps_time=eps_time).params["eps_time"]
        assert (eps_time, type(eps_time)) == (expected, type(expected))


def test_params_cannot_change_the_result():
    result = gridscan.cluster(X, 1, metric="seuclidean", metric_params={"V": [1, 1, 1]})
    with pytest.raises(TypeError):
        result.params["eps"] = 2
    result.params["metric_params"]["V"][:] = 9
    assert result.params["metric_params"]["V"].tolist() == [1, 1, 1]


def test_extractions_have_params_of_equivalent_call():
    hierarchy = round_trip_pickle(gridscan.build_hierarchy(X, 3, metric="l1"))
    assert gridscan.build_hierarchy(X, **hierarchy.params).params == hierarchy.params
    expected = gridscan.cluster(X, 2, 3, metric="l1", border="noise")
    assert hierarchy.extract_dbscan(2).params == expected.params
    expected = gridscan.cluster_hdbscan(X, 7, 3, metric="l1")
    assert hierarchy.extract_hdbscan(7).params == expected.params


def test_format_2_params_omit_selection():
    params = pickle.loads((format_2.DIRECTORY / "hdbscan_leaf.pickle").read_bytes())["model"].params
    assert (params["min_samples"], params["metric"]) == (3, "manhattan")
    assert not {"eps", "min_cluster_size", "cluster_selection_method"} & params.keys()


def test_display_lists_largest_clusters_and_escapes_params():
    rows = np.repeat(np.arange(12) * 10, np.arange(1, 13))
    options = {"metric": lambda a, b, note: abs(a - b).sum(), "metric_params": {"note": "<img>"}}
    display = gridscan.cluster(rows, 1, 1, **options)._repr_html_()
    assert "78 rows, 12 clusters" in display
    assert "<tbody><tr><td>11</td><td>12</td><td>15.4%</td></tr>" in display
    assert "and 2 more" in display
    assert "&lt;img&gt;" in display
    assert "<img" not in display


def test_other_results_have_a_display():
    assert "<td>2</td><td>1</td>" in gridscan.find_duplicates([0, 5, 9, 9], 1)._repr_html_()
    assert "min_samples=3" in gridscan.build_hierarchy(X, 3)._repr_html_()
    assert "<table" not in gridscan.cluster([], 1)._repr_html_()
