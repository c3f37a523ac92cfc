"""Helpers for the tests and the benchmark of `gridscan.distributed`."""

import logging
from contextlib import contextmanager
from typing import NamedTuple
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

import gridscan
from distributed import Client, LocalCluster
from gridscan.distributed import _partition, _plan


@contextmanager
def start_local_cluster():
    """A client of two worker processes of 2 GB, on loopback."""
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            memory_limit="2GB",
            silence_logs=logging.ERROR,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def use_synchronous_scheduler():
    """Run the same graphs without workers, which is ten times as fast on small data."""
    return dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"})


def create_chunked_array(values, chunk_sizes, has_known_sizes=True):
    """Return `values` as a Dask array with `chunk_sizes` rows per chunk."""
    array = da.from_array(np.asarray(values), chunks={0: chunk_sizes})
    if has_known_sizes:
        return array
    unknown = (np.nan,) * array.numblocks[0]
    return da.Array(array.dask, array.name, (unknown, *array.chunks[1:]), meta=array)


class ClusteringRun(NamedTuple):
    labels: np.ndarray
    plan: _plan.Plan

    @property
    def region_count(self):
        return len(self.plan.partition.boxes)


def cluster_with_plan(X, eps, min_samples, **options):
    """Return the lazy labels and their plan."""
    plans, create_plan = [], _plan.create_plan

    def record_plan(*arguments):
        plans.append(create_plan(*arguments))
        return plans[0]

    with mock.patch.object(_plan, "create_plan", record_plan):
        return gridscan.distributed.cluster(X, eps, min_samples, **options), plans[0]


def assert_matches_local(
    X, eps, min_samples, *, chunks, region_rows, has_known_sizes=True, **options
):
    """Assert that Dask gives the labels of `gridscan.cluster`."""
    expected = gridscan.cluster(X, eps, min_samples, **options).labels
    for name in {"sample_weight", "groups", "time"} & options.keys():
        if np.ndim(options[name]):
            options[name] = create_chunked_array(options[name], chunks, has_known_sizes)
    lazy_labels, plan = cluster_with_plan(
        create_chunked_array(X, chunks, has_known_sizes),
        eps,
        min_samples,
        region_rows=region_rows,
        **options,
    )
    assert lazy_labels.chunks == create_chunked_array(expected, chunks).chunks
    labels = lazy_labels.compute()
    assert labels.dtype == lazy_labels.dtype == np.int64
    np.testing.assert_array_equal(labels, expected)
    return ClusteringRun(labels, plan)


def round_thresholds(monkeypatch):
    """Put integer rows exactly on the split thresholds, as rows outside the sample can be."""
    choose_threshold = _partition._choose_threshold
    monkeypatch.setattr(
        _partition, "_choose_threshold", lambda *args: np.ceil(choose_threshold(*args))
    )


def generate_blobs(row_count):
    rng = np.random.default_rng(0)
    return rng.uniform(0, 40, (20, 2))[rng.integers(20, size=row_count)] + rng.normal(
        size=(row_count, 2)
    )


def generate_chunk_sizes(rng, row_count, chunk_count=4):
    """Return `chunk_count` random sizes that sum to `row_count`, with a 0 inserted."""
    chunk_sizes = np.diff(
        np.sort([0, row_count, *rng.integers(0, row_count + 1, chunk_count - 1)])
    ).tolist()
    chunk_sizes.insert(rng.integers(chunk_count + 1), 0)
    return tuple(chunk_sizes)


def generate_lattice_case(seed):
    """Return arguments for `assert_matches_local` with integer points, so many distances tie."""
    rng = np.random.default_rng(seed)
    row_count, column_count = int(rng.integers(150, 400)), int(rng.integers(1, 4))
    side_length = int((row_count * rng.uniform(0.7, 2)) ** (1 / column_count)) + 1
    case = {
        "X": rng.integers(0, side_length, (row_count, column_count)).astype(
            rng.choice(["i2", "f4", "f8"])
        ),
        "eps": float(rng.choice([1, 1, 2**0.5, 2])),
        "min_samples": int(rng.integers(1, 7)),
        "chunks": generate_chunk_sizes(rng, row_count),
        "has_known_sizes": bool(rng.integers(2)),
        "region_rows": int(rng.integers(10, 50)),
        "metric": str(rng.choice(["euclidean", "manhattan", "chebyshev", "minkowski"])),
        "border": str(rng.choice(["first", "first", "nearest", "noise"])),
        "min_cluster_size": int(rng.choice([1, 1, 6])),
    }
    if case["metric"] == "minkowski":
        case["p"] = float(rng.choice([0.5, 3]))
    if rng.random() < 0.5:
        case["sample_weight"] = rng.choice([rng.choice([-2, 0]), 0.1, 1, 1, 2.7], row_count)
    if rng.random() < 0.3:
        case["groups"] = rng.choice(["a", "b", "c"], row_count, p=[0.8, 0.1, 0.1])
    return case


def generate_spacetime_case(seed):
    """Return a lattice case with times, a periodic box or both, and missing values."""
    case, rng = generate_lattice_case(seed), np.random.default_rng([seed, 1])
    row_count, column_count = case["X"].shape
    side_length = int(case["X"].max()) + 1
    if seed % 3 != 0:
        ticks, window = rng.integers(0, 12, row_count), int(rng.integers(0, 3))
        case["time"], case["eps_time"] = [
            (ticks, window),
            (ticks * 0.1, window * 0.1),
            (ticks.astype("M8[m]"), f"{window}min"),
        ][rng.integers(3)]
        side_length = max(side_length // 2, 3)
        case["X"] %= side_length
    if seed % 3 != 1:
        periods = np.where(rng.permutation(column_count) == 1, 0, side_length)
        case["boxsize"] = periods.tolist()
        case["X"] += periods * rng.integers(-1, 2, case["X"].shape)
    if rng.random() < 0.3:
        case["missing"] = "noise"
        case["X"] = np.where(rng.random(case["X"].shape) < 0.02, np.nan, case["X"])
        if "time" in case and case["time"].dtype.kind != "i":
            case["time"][::17] = None
    return case


def generate_table():
    """Return clustered points with a row identifier, a join key, a weight and a group."""
    rng, row_count = np.random.default_rng(0), 900
    return pd.DataFrame(generate_blobs(row_count), columns=["x", "y"]).assign(
        id=np.arange(row_count),
        key=rng.integers(0, 30, row_count),
        weight=rng.integers(0, 3, row_count),
        group=rng.choice(["a", "b"], row_count),
    )


REORDERINGS = {
    "merge": lambda frame: frame.merge(
        dd.from_dict({"key": range(30), "value": range(30)}, npartitions=3), broadcast=False
    ),
    "sort_values": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
}


def read_reordered(directory, reordering):
    """Write `generate_table()` to Parquet, and read it through one of the `REORDERINGS`."""
    dd.from_pandas(generate_table(), npartitions=4).to_parquet(directory, write_index=False)
    return REORDERINGS[reordering](dd.read_parquet(directory))


def assert_same_clusters(labeled, expected):
    """Assert that `labeled.cluster`, ordered by `labeled.id`, is `expected` up to renumbering."""
    actual = labeled.sort_values("id").cluster.to_numpy()
    assert expected.max() > 3
    np.testing.assert_array_equal(actual == -1, expected == -1)
    np.testing.assert_array_equal(pd.factorize(actual)[0], pd.factorize(expected)[0])
