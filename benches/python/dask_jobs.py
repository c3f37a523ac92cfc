"""Measure `gridscan.distributed` on two local workers of 2 GB, and verify its labels.

compare: from points on the workers to labels on the workers, beside one process and `dbscan`.
parquet: from Parquet to Parquet. costs: the halo fraction and the bytes shuffled.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

import gridscan.distributed
from baselines import prepare_dbscan
from distributed import Client, wait
from generators import MILLION, compute_uniform_eps, load_points, make_blobs, make_uniform
from support.dask import cluster_with_plan, start_local_cluster
from tables import format_milliseconds, print_header, print_row
from timing import FULL, QUICK, measure_call, read_memory_bytes, start_worker
from workloads import Points, Workload, prepare_gridscan

MIN_SAMPLES = 10


def scatter_points(client: Client, X: Points, chunk_count: int) -> da.Array:
    chunks = np.array_split(X, chunk_count)
    pairs = zip(client.scatter(chunks, hash=False), chunks, strict=True)
    return da.concatenate(
        [da.from_delayed(future, chunk.shape, X.dtype) for future, chunk in pairs]
    )


def count_shuffled_bytes(client: Client) -> float:
    """The bytes that have entered a shuffle, including those that stayed on their worker."""
    time.sleep(1.5)  # workers report their metrics with their heartbeats
    metrics = client.cluster.scheduler.cumulative_worker_metrics.items()
    return sum(size for key, size in metrics if (key[0], *key[-2:]) == ("p2p", "shards", "bytes"))


def compare_times(X: Points, eps: float, baseline_python: str) -> Points:
    print_header(["implementation"], ["ms"])
    workload = Workload(X, eps, MIN_SAMPLES, {})
    for name, prepare, python, repeats in (
        ("gridscan.cluster", prepare_gridscan, sys.executable, FULL),
        ("dbscan, one run", prepare_dbscan, baseline_python, QUICK),
    ):
        with start_worker(python) as worker:
            timing = worker(measure_call, partial(prepare, workload), 300, repeats)
        print_row(name, format_milliseconds(timing))
    with start_local_cluster() as client:
        points = scatter_points(client, X, len(X) // MILLION)
        cluster = partial(gridscan.distributed.cluster, points, eps, MIN_SAMPLES)
        labels = cluster().compute()
        seconds = min(timeit.repeat(lambda: wait(cluster().persist()), number=1, repeat=5))
    print_row("gridscan.distributed.cluster", f"{1e3 * seconds:,.0f}")
    return labels


def measure_parquet(X: Points, eps: float) -> Points:
    with (
        tempfile.TemporaryDirectory() as input_directory,
        tempfile.TemporaryDirectory() as output_directory,
    ):
        for index, chunk in enumerate(np.split(X, len(X) // MILLION)):
            path = Path(input_directory, f"part.{index}.parquet")
            pd.DataFrame(chunk, columns=["x", "y"]).to_parquet(path, use_dictionary=False)
        # A new process, so that the client's peak memory excludes X.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(label_parquet, input_directory, output_directory, eps).result()
        return dd.read_parquet(output_directory)["cluster"].compute(scheduler="sync")


def label_parquet(input_directory: str, output_directory: str, eps: float) -> None:
    with start_local_cluster() as client:
        workers, start = client.nthreads().keys(), time.perf_counter()
        frame = dd.read_parquet(input_directory)
        labels = gridscan.distributed.cluster(frame[["x", "y"]], eps, MIN_SAMPLES)
        gridscan.distributed.attach(frame, labels).to_parquet(output_directory, write_index=False)
        seconds = time.perf_counter() - start
        peaks = client.run(read_memory_bytes, "VmHWM")
        assert peaks.keys() == workers, "a worker was restarted"
        bytes_per_row = count_shuffled_bytes(client) / len(labels)
    print(f"{seconds:.1f} s, {bytes_per_row:.2f} bytes shuffled a point")
    for name, peak in {"client and scheduler": read_memory_bytes("VmHWM"), **peaks}.items():
        print(f"{name}: peak {peak / 1e9:.2f} GB", flush=True)


def list_cost_inputs(
    row_count: int, data_directory: Path | None
) -> Iterator[tuple[str, Points, float, str, int]]:
    """Yield a name, X, eps, metric and region_rows."""
    settings = "euclidean", row_count // 16
    yield "blobs 2-D", make_blobs(row_count, 2), 0.05, *settings
    for width in (2, 3, 5):
        eps = compute_uniform_eps(row_count, width, 10)
        yield f"uniform {width}-D", make_uniform(row_count, width), eps, *settings
    yield "equal points", np.ones((row_count, 2)), 1, *settings
    yield "uniform 2-D, eps 1", make_uniform(row_count, 2), 1, *settings
    if data_directory:
        yield "geonames", load_points(data_directory, "geonames"), 20e3, "geo", 15_000
        yield "autzen", load_points(data_directory, "autzen"), 5, "euclidean", 7_000
        yield "linn", load_points(data_directory, "linn"), 3, "euclidean", 40_000


def measure_costs(row_count: int, data_directory: Path | None) -> None:
    print_header(["input"], ["rows", "regions", "estimated halo", "bytes shuffled a point"])
    with start_local_cluster() as client:
        for name, X, eps, metric, region_rows in list_cost_inputs(row_count, data_directory):
            initial_bytes, points = count_shuffled_bytes(client), scatter_points(client, X, 4)
            labels, plan = cluster_with_plan(
                points, eps, MIN_SAMPLES, metric=metric, region_rows=region_rows
            )
            expected = gridscan.cluster(X, eps, MIN_SAMPLES, metric=metric).labels
            assert_array_equal(labels.compute(), expected, name)
            bytes_per_row = (count_shuffled_bytes(client) - initial_bytes) / len(X)
            counts = plan.partition.estimated_row_counts
            halo = "aggregated" if plan.aggregator else f"{sum(counts) / len(X) - 1:.1%}"
            print_row(name, f"{len(X):,}", len(counts), halo, f"{bytes_per_row:.3g}")


DEFAULT_MILLIONS = {"compare": 20, "parquet": 100, "costs": 4}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", choices=DEFAULT_MILLIONS)
    parser.add_argument("--millions", type=int, help=f"of points (default: {DEFAULT_MILLIONS})")
    parser.add_argument("--data", type=Path, help="the directory of the real data sets, for costs")
    parser.add_argument("--baseline-python", default=sys.executable, help="has dbscan installed")


def run_benchmark(arguments: argparse.Namespace) -> None:
    millions = arguments.millions or DEFAULT_MILLIONS[arguments.job]
    if arguments.job == "costs":
        return measure_costs(millions * MILLION, arguments.data)
    # This eps gives the neighbor count of a million points at eps 0.1.
    X, eps = make_blobs(millions * MILLION, 2), 0.1 / millions**0.5
    if arguments.job == "compare":
        labels = compare_times(X, eps, arguments.baseline_python)
    else:
        labels = measure_parquet(X, eps)
    assert_array_equal(labels, gridscan.cluster(X, eps, MIN_SAMPLES).labels)
