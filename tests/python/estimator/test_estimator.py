"""`gridscan.DBSCAN` and `gridscan.dbscan` are drop-in replacements for scikit-learn's."""

import inspect
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster as sklearn_cluster
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gridscan
from support.pickles import round_trip_pickle

X, TRUTH = make_blobs(200, 3, centers=4, cluster_std=0.5, random_state=0)

SKLEARN_TEST_SCRIPT = """
import sys, gridscan, pytest, sklearn.cluster
sklearn.cluster.DBSCAN, sklearn.cluster.dbscan = gridscan.DBSCAN, gridscan.dbscan
name = "sklearn.cluster.tests.test_dbscan"
status = pytest.main(["-q", "-p", "no:cacheprovider", "--pyargs", name])
assert (sys.modules[name].DBSCAN, sys.modules[name].dbscan) == (gridscan.DBSCAN, gridscan.dbscan)
sys.exit(status)
"""


def run_script(script, directory):
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.mark.slow
def test_scikit_learn_dbscan_tests_pass(tmp_path):
    outcome = run_script(SKLEARN_TEST_SCRIPT, tmp_path).splitlines()[-1]
    assert "passed" in outcome
    assert "skipped" not in outcome


@parametrize_with_checks([gridscan.DBSCAN()])
def test_estimator_checks_pass(estimator, check):
    check(estimator)


def test_import_error_without_scikit_learn_names_extra(tmp_path):
    script = """
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
from gridscan import *
print(cluster([[0, 1], [1, 0]], 1, 2, metric="precomputed").labels)
try:
    from gridscan import DBSCAN
except ImportError as error:
    print(error)
"""
    labels, message = run_script(script, tmp_path).splitlines()
    assert labels == "[0 0]"
    assert "[sklearn]" in message


@pytest.mark.parametrize("name", ["DBSCAN", "dbscan"])
def test_signatures_match_scikit_learn(name):
    def get_parameters(module):
        actual = inspect.signature(getattr(module, name)).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in actual]

    assert get_parameters(gridscan) == get_parameters(sklearn_cluster)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {}),
        (np.asfortranarray(X, np.float32), {"algorithm": "brute"}),
        ((X * 3).astype(np.int16), {"eps": 1.5}),
        ((X * 3).astype(np.int64).tolist(), {"eps": 1.5}),
        (X > 0, {}),
        (pd.DataFrame({"a": X[:, 0], "b": X[:, 1].astype(np.int32)}), {}),
        (pd.DataFrame(X.round()).astype("Int64"), {}),
        (pd.DataFrame(X, columns=list("abc")), {"metric": "manhattan", "p": 3}),
        (sparse.csc_array(X), {"metric": "cosine", "eps": 0.002}),
        (cdist(X, X), {"metric": "precomputed"}),
        (X, {"metric": "minkowski", "p": 3, "metric_params": {"w": [1, 2, 0.5]}}),
        (X, {"metric": "mahalanobis", "metric_params": {"V": np.diag([1.0, 2, 3])}}),
        (X, {"eps": 1e-9}),
    ],
)
def test_attributes_match_scikit_learn_before_and_after_pickling(data, options):
    fitted, expected = (
        gridscan.DBSCAN(**options).fit(data),
        sklearn_cluster.DBSCAN(**options).fit(data),
    )
    assert_array_equal(fitted.predict(data), expected.labels_)
    for actual_model in [fitted] if sparse.issparse(data) else [fitted, round_trip_pickle(fitted)]:
        assert_array_equal(actual_model.predict(data), expected.labels_)
        for name in (name for name in vars(expected) if name.endswith("_")):
            actual, expected_value = getattr(actual_model, name), getattr(expected, name)
            assert type(actual) is type(expected_value)
            actual, expected_value = (
                value.toarray() if sparse.issparse(value) else value
                for value in (actual, expected_value)
            )
            assert_array_equal(actual, expected_value, strict=True)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {"eps": 0}),
        (X, {"min_samples": 2.5}),
        (X, {"metric": "nonesuch"}),
        (X, {"algorithm": "nonesuch"}),
        (X, {"leaf_size": 0}),
        (abs(X), {"metric": "precomputed"}),
        (-np.eye(3), {"metric": "precomputed"}),
        (sparse.csr_array(X), {"metric": "chebyshev"}),
        (X[:, 0], {}),
        (X[:0], {}),
        ([[np.nan]], {}),
    ],
)
def test_error_types_match_scikit_learn(data, options):
    with pytest.raises((ValueError, TypeError)) as expected:
        sklearn_cluster.DBSCAN(**options).fit(data)
    with pytest.raises(expected.type):
        gridscan.DBSCAN(**options).fit(data)


@pytest.mark.parametrize("convert", [np.array, list, pd.DataFrame])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_values_raise_error_of_scikit_learn(convert, value):
    data = convert([[0.0, 1, 2], [3, value, 5]])
    with pytest.raises(ValueError, match="Input X contains") as expected:
        sklearn_cluster.DBSCAN().fit(data)
    for method in gridscan.DBSCAN().fit, gridscan.DBSCAN().fit(X).predict:
        with pytest.raises(ValueError, match=re.escape(str(expected.value))):
            method(data)


@pytest.mark.parametrize("estimator", [gridscan.DBSCAN, gridscan.HDBSCAN])
def test_parameter_is_validated_after_equal_value_of_other_type(estimator):
    model = estimator(leaf_size=30).fit(X)
    with pytest.raises(ValueError, match="The 'leaf_size' parameter"):
        model.set_params(leaf_size=30.0).fit(X)


@pytest.mark.parametrize("estimator", [gridscan.DBSCAN, gridscan.HDBSCAN])
def test_feature_names_are_checked_and_reset(estimator):
    frame = pd.DataFrame(X, columns=list("abc"))
    model = estimator().fit(frame)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("cba")])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_components_keep_integers_that_float64_rounds():
    data = np.array([[2**60 + 1], [2**60 + 2], [0]])
    model = gridscan.DBSCAN(1e6, min_samples=2).fit(data)
    assert_array_equal(model.components_, data[:2], strict=True)


def test_conversion_to_boolean_warns():
    with pytest.warns(DataConversionWarning, match="boolean"):
        gridscan.DBSCAN(metric="jaccard").fit(X)


def test_pipeline_and_grid_search_accept_estimator():
    pipeline = make_pipeline(StandardScaler(), gridscan.DBSCAN())
    search = GridSearchCV(pipeline, {"dbscan__eps": [1e-3, 0.3, 9]}, scoring="adjusted_rand_score")
    assert search.fit(X, TRUTH).best_params_ == {"dbscan__eps": 0.3}
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


def test_components_are_copied_from_latest_fit():
    model, modified = gridscan.DBSCAN().fit(X), X + 1
    assert_array_equal(model.components_, X[model.core_sample_indices_])
    model.fit(modified)
    modified[:] = 0
    assert_array_equal(model.components_, (X + 1)[model.core_sample_indices_])


def test_estimator_supports_geo_metric():
    coordinates = [[0, 179.9995], [0, -179.9995], [50, 8]]
    labels = gridscan.DBSCAN(150, min_samples=2, metric="geo").fit_predict(coordinates)
    assert_array_equal(labels, [0, 0, -1])


def test_newer_pickle_format_is_rejected():
    with pytest.raises(ValueError, match="newer gridscan"):
        gridscan.DBSCAN().__setstate__({"_version": 4})


@pytest.mark.parametrize("as_list", [False, True])
def test_large_integers_beside_floats_are_not_rounded(as_list):
    times = 1_700_000_000_000_000_000 + np.array([0, 1, 10, 11, 50])
    data = (
        [[value, 0.5] for value in times.tolist()]
        if as_list
        else pd.DataFrame({"t": times, "x": 0.5})
    )
    model = round_trip_pickle(gridscan.DBSCAN(1, min_samples=2).fit(data))
    assert model.labels_.tolist() == model.predict(data).tolist() == [0, 0, 1, 1, -1]
    assert_array_equal(model.components_, np.array(data, float)[:4])


@pytest.mark.parametrize("kind", ["M8", "m8"])
def test_times_are_counted_in_unit_of_fitted_rows(kind):
    times = np.array([[0], [10], [500]], f"{kind}[s]")
    model = round_trip_pickle(gridscan.DBSCAN(30, min_samples=2).fit(times))
    assert (
        model.labels_.tolist() == model.predict(times.astype(f"{kind}[ms]")).tolist() == [0, 0, -1]
    )
    assert_array_equal(model.components_, times[:2], strict=True)
    for invalid in np.array([[1]], f"{kind}[ms]"), np.array([["NaT"]], f"{kind}[s]"):
        with pytest.raises(ValueError, match="row 0"):
            model.predict(invalid)


@pytest.mark.parametrize(
    ("convert", "metric"),
    [(np.array, "euclidean"), (np.array, "sqeuclidean"), (sparse.csr_array, "euclidean")],
)
@pytest.mark.parametrize("min_samples", [3, 9])
def test_pickle_holds_only_core_rows(convert, metric, min_samples):
    border, noise, weight = 1.98765, 77.4321, 1.0123
    data = convert(np.c_[[noise, 0.5, 0.75, 1, border]])
    model = gridscan.DBSCAN(1, min_samples=min_samples, metric=metric)
    serialized = pickle.dumps(model.fit(data, sample_weight=[weight, 1, 1, 1, 1]))
    assert not any(np.float64(value).tobytes() in serialized for value in (border, noise, weight))
    loaded = pickle.loads(pickle.dumps(pickle.loads(serialized)))
    assert_array_equal(loaded.predict(data), model.labels_)
    assert_array_equal(loaded.core_sample_indices_, model.core_sample_indices_)
    assert loaded.components_.shape == model.components_.shape


def test_pickle_does_not_hold_noise_row_as_integer_shift():
    noise = 2**60 + 12345
    data = np.c_[[noise, noise + 1000, noise + 1001]]
    serialized = pickle.dumps(gridscan.DBSCAN(1, min_samples=2).fit(data))
    assert np.int64(noise).tobytes() not in serialized
    assert pickle.loads(serialized).predict(data).tolist() == [-1, 0, 0]
