"""The errors that `gridscan.distributed` raises for invalid input."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

import gridscan
from support.dask import create_chunked_array

POINTS = np.arange(20.0).reshape(10, 2)
X = create_chunked_array(POINTS, 4)


pytestmark = pytest.mark.usefixtures("synchronous_scheduler")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"X": POINTS}, TypeError, "X must be a Dask array.*gridscan.cluster"),
        ({"X": da.zeros((2, 2, 2))}, ValueError, r"X has shape \(2, 2, 2\)"),
        ({"X": create_chunked_array(["a", "b"], 1)}, TypeError, "X must hold real numbers"),
        ({"X": da.where(X == 13, np.nan, X)}, ValueError, "in chunk 1, .*X has NaN.* row 6"),
        ({"X": X * 6, "metric": "geo"}, ValueError, "in chunk 2, .*X has the latitude 96"),
        ({"eps": 0}, ValueError, "eps must be above 0"),
        ({"region_rows": 0}, ValueError, "region_rows must be at least 1"),
        ({"border": "last"}, ValueError, "border must be one of"),
        ({"metric": "precomputed"}, ValueError, "cannot be split.*'precomputed'"),
        ({"metric": "hamming"}, ValueError, "cannot be split.*'hamming'"),
        ({"metric": np.dot}, ValueError, "cannot be split"),
        ({"progress": True}, ValueError, "progress.*dashboard"),
        ({"time": X[:, 0]}, ValueError, "time requires eps_time"),
        ({"eps_time": 1}, ValueError, "eps_time requires time"),
        ({"time": X[:, 0], "eps_time": -1}, ValueError, "^eps_time must be at least 0"),
        ({"time": X[:, 0], "eps_time": "1s"}, ValueError, "eps_time is a duration"),
        ({"time": POINTS[:, 0], "eps_time": 1}, TypeError, "time must be a Dask array"),
        ({"time": da.where(X == 13, np.nan, X)[:, 1], "eps_time": 1}, ValueError, "time .* row 6"),
        ({"boxsize": -1}, ValueError, "boxsize must be finite"),
        ({"boxsize": [1, 2, 3]}, ValueError, "boxsize has 3 lengths, but X has 2"),
        ({"boxsize": 1, "metric": "geo"}, ValueError, "boxsize cannot be combined with metric"),
        ({"groups": [1] * 10}, TypeError, "groups must be a Dask array or Series"),
        ({"groups": da.where(X[:, 0] == 8, np.nan, 1)}, ValueError, "chunk 1, .*groups has no key"),
        ({"sample_weight": da.ones(9)}, ValueError, "sample_weight has 9 rows, but X has 10"),
        ({"sample_weight": 1 / X[:, 0].clip(1e-300, 1)}, ValueError, "chunk 0, .*sample_weight is"),
        ({"sample_weight": X}, ValueError, "has shape"),
        (
            {"sample_weight": create_chunked_array(np.ones(10), 5, False)},
            ValueError,
            "2 chunks.*X has 3",
        ),
        (
            {"groups": create_chunked_array(np.ones(10), (4, 3, 3), False)},
            ValueError,
            "chunk ., .*groups has",
        ),
    ],
)
def test_invalid_argument_raises_before_compute(arguments, error, message):
    with pytest.raises(error, match=message) as raised:
        gridscan.distributed.cluster(**{"X": X, "eps": 1, **arguments})
    assert raised.value.argument in arguments


@pytest.mark.parametrize("has_known_sizes", [False, True])
def test_error_has_index_of_first_invalid_row_in_whole_input(has_known_sizes):
    points = np.zeros(120)
    points[[103, 118]] = np.nan
    with pytest.raises(gridscan.ArgumentValueError, match=r"chunk 34, .* row 102, X") as raised:
        gridscan.distributed.cluster(create_chunked_array(points, 3, has_known_sizes), 1)
    assert (raised.value.argument, raised.value.row) == ("X", 103)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"frame": X}, TypeError, "frame must be a Dask DataFrame"),
        ({"labels": np.zeros(10)}, TypeError, "labels must be a Dask array"),
        ({"labels": da.zeros(10, chunks=4)}, ValueError, "labels has no row keys"),
    ],
)
def test_attach_rejects_mismatched_arguments(arguments, error, message):
    arguments = {"frame": dd.from_dask_array(X), "labels": X[:, 0], **arguments}
    with pytest.raises(error, match=message) as raised:
        gridscan.distributed.attach(**arguments).compute()
    assert raised.value.argument in arguments


def test_input_modified_between_reads_raises(tmp_path):
    path = tmp_path / "points.npy"
    np.save(path, POINTS)
    source = da.map_blocks(lambda: np.load(path), chunks=((np.nan,), (2,)), meta=POINTS[:0])
    labels = gridscan.distributed.cluster(source, 1)
    np.save(path, POINTS[1:])
    with pytest.raises(gridscan.ArgumentValueError, match=r"rows of X.* changed.*persist"):
        labels.compute()


def test_dense_input_with_negative_weights_over_memory_limit_raises(monkeypatch):
    monkeypatch.setattr("gridscan.distributed._plan._get_worker_resources", lambda: (2, 100_000))
    points = create_chunked_array(np.random.default_rng(0).random((2000, 2)), 500)
    assert set(gridscan.distributed.cluster(points, 1).compute()) == {0}
    with pytest.raises(
        gridscan.ArgumentValueError, match=r"cannot be split.*sample_weight has negative values"
    ):
        gridscan.distributed.cluster(points, 1, sample_weight=points[:, 0] - 0.1)


@pytest.mark.slow
def test_dask_is_imported_lazily_and_named_in_import_error():
    script = """
import sys, gridscan
assert "dask" not in sys.modules
sys.modules["dask"] = None
gridscan.distributed
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: the package 'dask' is required" in result.stderr
    assert "[dask]" in result.stderr
