"""Time windows and periodic boxes give the labels of `gridscan.cluster`."""

import math

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gridscan
from support.dask import (
    assert_matches_local,
    generate_spacetime_case,
    round_thresholds,
)

pytestmark = pytest.mark.usefixtures("synchronous_scheduler")


@pytest.mark.parametrize("seed", range(30))
def test_random_lattice_matches_local_labels(monkeypatch, seed):
    case = generate_spacetime_case(seed)
    if seed % 2 and np.asarray(case.get("time", 0)).dtype.kind != "f":
        round_thresholds(monkeypatch)
    assert_matches_local(**case)


@pytest.mark.parametrize(
    ("origin", "eps_time"),
    [
        (0, 300),
        (0.0, 300),
        (-(2**63), 300),
        (np.uint64(2**63), 300),
        (np.datetime64("2026-03-29T00:00", "ns"), "300ns"),
    ],
)
def test_log_at_one_location_is_split_along_time(origin, eps_time):
    # Most consecutive times tie with eps_time, and float64 rounds the large ones by more than that.
    steps = np.random.default_rng(0).choice([300, 301], 1200, p=[0.95, 0.05])
    offset_type = {np.uint64: np.uint64, np.datetime64: "m8[ns]"}.get(type(origin), np.int64)
    time = origin + steps.cumsum().astype(offset_type)
    run = assert_matches_local(
        np.zeros((1200, 2)), 1, 3, time=time, eps_time=eps_time, chunks=500, region_rows=150
    )
    assert run.region_count == 8
    assert max(run.plan.partition.estimated_row_counts) < 200
    assert run.labels.max() > 30


def test_time_is_split_among_many_coordinate_axes():
    X = np.random.default_rng(0).random((600, 8)) * 1e6
    time = np.arange(600) / 1e6
    run = assert_matches_local(X, 1e6, 3, time=time, eps_time=3e-6, chunks=200, region_rows=150)
    assert run.region_count == 4


@pytest.mark.parametrize("eps_time", [0, math.inf])
@pytest.mark.parametrize(("metric", "eps"), [("geo", 200e3), ("cosine", 1e-4)])
def test_time_with_embedded_metrics(metric, eps, eps_time):
    rng = np.random.default_rng(0)
    X, time = rng.uniform(-20, 20, (400, 2)), rng.integers(0, 2, 400)
    options = {"metric": metric, "time": time, "eps_time": eps_time}
    assert assert_matches_local(X, eps, 3, chunks=150, region_rows=80, **options).labels.max() > 3


@pytest.mark.parametrize("scale", [1, 0.1])
@pytest.mark.parametrize("row_count", [60, 200])
def test_chain_is_linked_only_across_periodic_boundary(row_count, scale):
    X = np.delete(np.arange(row_count), row_count // 2) * scale
    eps = scale * (1 if scale == 1 else 1 + 1e-9)
    run = assert_matches_local(X, eps, 3, boxsize=row_count * scale, chunks=70, region_rows=30)
    assert run.region_count >= 2
    assert set(run.labels) == {0}


@pytest.mark.parametrize(
    ("X", "boxsize"),
    [
        pytest.param(-np.arange(100), 150, id="low"),
        pytest.param(np.arange(100) - 2**-10, 150, id="high"),
        # The first distance is above eps until it is rounded to a multiple of 2**-12.
        pytest.param(np.append(-(2**-12), np.arange(1, 100) - 5 * 2**-15), 3 * 2**39, id="rounded"),
    ],
)
def test_border_is_labeled_by_core_across_periodic_boundary(X, boxsize):
    # Row 1 is a core only if the wrapped halo extends to row 2.
    run = assert_matches_local(X, 1, 3, boxsize=boxsize, chunks=40, region_rows=25)
    assert run.region_count == 4
    assert set(run.labels) == {0}


def test_time_difference_that_rounds_to_eps_time_crosses_split():
    # The split directly follows time -1, which is a border of the core at time 1e-20.
    time = np.concatenate([-1 - 3 * np.arange(50), [np.nextafter(-1, 0), 1e-20], range(1, 144, 3)])
    X = 5.0 * (np.arange(100) == 50)
    run = assert_matches_local(X, 1, 3, time=time, eps_time=1, chunks=40, region_rows=50)
    assert run.plan.partition.boxes[0].high[1] == -1
    assert np.flatnonzero(run.labels == 0).tolist() == [0, 51, 52]


def test_value_whose_remainder_rounds_to_period_is_neighbor_of_zero():
    X = np.append(np.arange(0, 200, 2), [-1e-20, -1e-20])
    run = assert_matches_local(X, 1e-3, 3, boxsize=200, chunks=40, region_rows=25)
    assert np.flatnonzero(run.labels == 0).tolist() == [0, 100, 101]


@pytest.mark.parametrize(("min_samples", "expected_label"), [(6, 0), (7, -1)])
def test_pair_counts_once_when_eps_exceeds_period(min_samples, expected_label):
    X = np.column_stack([np.tile([0, 1], 100), np.arange(200) // 2 * 5])
    run = assert_matches_local(
        X, 5, min_samples, metric="chebyshev", boxsize=[2, 500], chunks=70, region_rows=40
    )
    assert run.region_count == 5
    assert set(run.labels) == {expected_label}


@pytest.mark.parametrize("row_count", [0, 3])
def test_input_without_times(row_count):
    options = {"time": np.full(row_count, "NaT", "M8[s]"), "eps_time": "1s", "missing": "noise"}
    assert_matches_local(
        np.zeros((row_count, 2)), 1, 1, boxsize=5, chunks=(0, row_count), region_rows=1, **options
    )


def create_series(*partitions):
    return dd.from_delayed([*map(dask.delayed, partitions)], partitions[0][:0], verify_meta=False)


def test_chunks_with_different_time_units_are_compared_exactly():
    seconds = pd.Series(np.array([0, 2], "M8[s]"))
    time = create_series(seconds, pd.Series([None]), pd.Series(np.array([3000, 4001], "M8[ms]")))
    X = create_series(*(pd.Series(np.zeros(row_count)) for row_count in (2, 1, 2)))
    labels = gridscan.distributed.cluster(X, 1, 2, time=time, eps_time="1s", missing="noise")
    assert labels.compute().tolist() == [-1, 0, -1, 0, -1]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (pd.Series(np.array([0], "M8[s]")).dt.tz_localize("UTC"), "zone in one chunk"),
        (pd.Series(np.array([0], "M8[ns]")), "cannot hold exactly"),
    ],
)
def test_chunks_with_incompatible_times_raise(other, message):
    time = create_series(pd.Series(np.array([10**10], "M8[s]")), other)
    X = create_series(pd.Series([0]), pd.Series([0]))
    with pytest.raises(gridscan.ArgumentError, match=message) as raised:
        gridscan.distributed.cluster(X, 1, time=time, eps_time="1s")
    assert raised.value.argument == "time"


@pytest.mark.parametrize("is_index", [False, True])
def test_attach_distinguishes_rows_that_differ_only_in_time(is_index):
    rng = np.random.default_rng(0)
    minutes = pd.to_timedelta(rng.integers(1, 4, 300).cumsum(), unit="min")
    time = (pd.Timestamp("2026-03-28 20:00", tz="UTC") + minutes).tz_convert("Europe/Zurich")
    table = pd.DataFrame({"x": rng.choice([0.5, 9.5], 300), "id": range(300)}, index=time)
    table["time"] = time.where(table.id % 19 > 0)
    frame = dd.from_pandas(table, npartitions=3)
    options = {"eps_time": "2min", "boxsize": 10, "missing": "noise"}
    expected = gridscan.cluster(table.x, 1, 2, time=time if is_index else table.time, **options)
    labels = gridscan.distributed.cluster(
        frame.x, 1, 2, time=frame.index if is_index else frame.time, region_rows=100, **options
    )
    assert expected.n_clusters > 20
    for target in frame, frame.map_partitions(lambda rows: rows[::-1]), frame.shuffle("id"):
        labeled = gridscan.distributed.attach(target, labels).compute().sort_values("id")
        assert_array_equal(labeled.cluster, expected.labels)
