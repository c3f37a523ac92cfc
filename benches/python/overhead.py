"""Time options, adversarial inputs and related calls, relative to each section's first row."""

import argparse
import io
import os
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import cKDTree

import gridscan
from generators import MILLION, compute_uniform_eps, convert_to_xyz, make_blobs, make_uniform
from tables import format_milliseconds, format_ratio, print_header, print_row
from timing import Call, measure_call
from workloads import Points

type Calls = Iterator[tuple[str, Call]]

# By column count: the row count and eps of the control input.
CONTROLS = {2: (MILLION, 0.1), 3: (MILLION, 0.3), 8: (100_000, 1.6), 100: (20_000, 12.3)}


def _bind(X: Any, eps: float, min_samples: int = 10, **options: Any) -> Call:
    return partial(gridscan.cluster, X, eps, min_samples, **options)


def list_adversarial(X: Points, eps: float) -> Calls:
    def replace_rows(values: Any) -> Points:
        return np.vstack([np.outer(values, np.ones(column_count)), X[len(values) :]])

    (row_count, column_count), rng = X.shape, np.random.default_rng(0)
    plane = np.linalg.qr(rng.normal(size=(column_count, 2)))[0].T
    position, offset = rng.random(row_count), 1.01 * rng.integers(2, size=row_count)
    dense = rng.normal(size=(180_000, column_count)) * 15 / (column_count / 2) ** 0.5
    dense += rng.uniform(0, 20_000, (12, column_count)).repeat(15_000, axis=0)
    rings = np.exp(2j * np.pi * position) * (10 / (2 * np.pi) + offset)
    sorted_rows, equal_rows = X[np.argsort(X[:, 0])], np.ones_like(X)
    yield "blobs", _bind(X, eps)
    yield "12 dense blobs", _bind(dense[:: max(1, len(dense) // row_count)], 40)
    yield "equal points", _bind(equal_rows, eps)
    yield "equal points, weights of 0.1", _bind(equal_rows, eps, row_count // 10, sample_weight=0.1)
    yield "eps wider than the data", _bind(X, 1e4)
    yield "all noise", _bind(X, 1e-7)
    yield "parallel lines", _bind(np.column_stack([10 * position, offset]) @ plane, 1)
    yield "concentric rings", _bind(np.column_stack([rings.real, rings.imag]) @ plane, 1)
    yield (
        "two clusters 1.01 eps apart",
        _bind(np.outer(offset, plane[0]) + 1e-4 * rng.random(X.shape), 1),
    )
    for outlier in (-3.4e38, -1e12, 1e300):
        yield f"three rows of {outlier:g}", _bind(replace_rows([outlier] * 3), eps)
    yield "1,000 scales", _bind(replace_rows(2.0 ** -np.arange(1000)), eps)
    yield "sorted", _bind(sorted_rows, eps)
    yield "reversed", _bind(sorted_rows[::-1].copy(), eps)
    yield "a constant column", _bind(X * (np.arange(column_count) > 0), eps)
    yield "one column 1e6 times wider", _bind(X * np.where(np.arange(column_count), 1, 1e6), eps)
    yield "min_samples 1,000", _bind(X, 1.5 * eps if column_count > 3 else 3 * eps, 1000)


def _match_core_fraction(X: Points, eps: float, **options: Any) -> Call:
    """Cluster under `options`, at the eps that gives as many cores as `eps` does without them."""
    core_fraction = np.mean(gridscan.cluster(X, eps, 10).is_core)
    distances = gridscan.k_distances(X, 10, **options)
    return _bind(X, float(np.quantile(distances, core_fraction, method="lower")), **options)


def list_options(X: Points, eps: float) -> Calls:
    row_count, rng = len(X), np.random.default_rng(0)
    yield "blobs", _bind(X, eps)
    for metric in ("manhattan", "chebyshev"):
        yield metric, _match_core_fraction(X, eps, metric=metric)
    yield "minkowski 3", _match_core_fraction(X, eps, metric="minkowski", p=3)
    yield "integer weights", _bind(X, eps, 20, sample_weight=rng.integers(1, 4, row_count))
    yield "fractional weights", _bind(X, eps, sample_weight=2 * rng.random(row_count))
    yield "negative weights", _bind(X, eps, sample_weight=rng.normal(1, 1, row_count))
    yield "border nearest", _bind(X, eps, border="nearest")
    yield "groups of 10, sorted", _bind(X, 100 * eps, 3, groups=np.arange(row_count) // 10)
    yield "groups of 10, shuffled", _bind(X, 100 * eps, 3, groups=rng.permutation(row_count) // 10)
    yield "progress", _bind(X, eps, progress=float)
    yield "DBSCAN.fit", partial(gridscan.DBSCAN(eps, min_samples=10).fit, X)


def list_constraints(X: Points, eps: float) -> Calls:
    times = np.random.default_rng(1).uniform(0, 100, len(X))
    yield "blobs", _bind(X, eps)
    yield "time", _match_core_fraction(X, eps, time=times, eps_time=1)
    yield "periodic", _bind(X % 100, eps, boxsize=100)


def list_queries(X: Points, eps: float) -> Calls:
    Y = np.random.default_rng(1).normal(X, eps / X.shape[1])
    result, tree = gridscan.cluster(X, eps, 10), cKDTree(X)
    yield "blobs", _bind(X, eps)
    yield "k_distances", partial(gridscan.k_distances, X, 10)
    yield "cKDTree, build and query", lambda: cKDTree(X).query(X, [10], workers=-1)
    yield "suggest_eps", partial(gridscan.suggest_eps, X, 10)
    yield "cluster, then predict once", lambda: gridscan.cluster(X, eps, 10).predict(Y)
    yield "predict", partial(result.predict, Y)
    yield "predict one row", partial(result.predict, Y[:1])
    yield "cKDTree.query of one row", partial(tree.query, Y[:1])
    yield "summary", result.summary
    yield "indices", result.indices


def list_plot(X: Points, eps: float) -> Calls:
    def save_png(draw: Call) -> None:
        draw()
        plt.savefig(io.BytesIO(), format="png")
        plt.close()

    plt.switch_backend("agg")
    result = gridscan.cluster(X, eps, 10)
    yield "plot", partial(save_png, result.plot)
    yield "scatter", partial(save_png, partial(plt.scatter, *X.T[:2], c=result.labels))


def list_geo(X: Points, eps: float) -> Calls:
    lat, lon = (X[:, :2] - 40).T.copy()
    yield "x, y, z", _bind(convert_to_xyz(np.column_stack([lat, lon])), 10)
    yield "cluster_geo", partial(gridscan.cluster_geo, lat=lat, lon=lon, eps_m=1e4, min_samples=10)


def list_growth(X: Points, eps: float) -> Calls:
    """Ten times the rows at the same density."""
    row_count, column_count = X.shape
    yield "blobs", _bind(X, eps)
    copies = np.concatenate([X + 100 * step * np.eye(column_count)[0] for step in range(10)])
    yield "ten translated copies", _bind(np.random.default_rng(0).permutation(copies), eps)
    for size in (row_count, 10 * row_count) if column_count <= 3 else ():
        uniform_eps = compute_uniform_eps(size, column_count, 5)
        yield f"uniform, {size:,}", _bind(make_uniform(size, column_count), uniform_eps, 5)


def measure_interrupt_latency(call: Call) -> float:
    """The longest delay from SIGINT to KeyboardInterrupt, over ten points in `call`."""
    start = time.perf_counter()
    call()
    duration, latencies = time.perf_counter() - start, []
    for delay in np.arange(0.05, 1, 0.1) * duration:
        start = time.perf_counter()
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
            time.sleep(duration)
        except KeyboardInterrupt:
            latencies.append(time.perf_counter() - start - delay)
    return max(latencies)


SECTIONS = {
    "adversarial": list_adversarial,
    "options": list_options,
    "constraints": list_constraints,
    "queries": list_queries,
    "plot": list_plot,
    "geo": list_geo,
    "growth": list_growth,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sections", nargs="+", choices=[*SECTIONS, "interrupt"])
    parser.add_argument("--columns", type=int, nargs="+", choices=CONTROLS, default=[2, 3])
    parser.add_argument("--scale", type=float, default=1, help="a factor for the row count")


def run_benchmark(arguments: argparse.Namespace) -> None:
    for section in arguments.sections:
        for column_count in arguments.columns:
            row_count, eps = CONTROLS[column_count]
            row_count, title = int(arguments.scale * row_count), f"{section}, {column_count}-D"
            if section == "interrupt":
                call = _bind(make_blobs(10 * row_count, column_count), eps)
                print(f"\n{title}: at most {1e3 * measure_interrupt_latency(call):.0f} ms")
                continue
            print_header([title], ["ms", "relative time", "peak MB"])
            timings = []
            for name, call in SECTIONS[section](make_blobs(row_count, column_count), eps):
                timings.append(timing := measure_call(lambda call=call: call, timeout_seconds=60))
                peak = f"{timing.peak_bytes / 1e6:.1f}" if timing else ""
                print_row(name, format_milliseconds(timing), format_ratio(timing, timings[0]), peak)
