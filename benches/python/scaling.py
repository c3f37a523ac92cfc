"""Time inputs that can take quadratic time, at two sizes and beside a control input.

The growth should be near the ratio of the sizes, and the time at most 3 times the control's.
"""

import argparse
import sys
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from baselines import prepare_kneighbors
from generators import compute_uniform_eps, make_blobs, make_uniform
from tables import format_milliseconds, format_ratio, print_header, print_row
from timing import QUICK, Prepare, measure_call
from workloads import Points, Workload, prepare_gridscan

type Sides = tuple[Prepare, Prepare | None]  # the case and its control


def _bind(
    X: Any, eps: float, min_samples: int = 10, task: str = "cluster", **options: Any
) -> Prepare:
    return partial(prepare_gridscan, Workload(X, eps, min_samples, options, task))


def _draw_integers(limit: int, *shape: int) -> Points:
    return np.random.default_rng(0).integers(limit, size=shape)


def _make_sparse_rows(row_count: int) -> sparse.csr_array:
    """5 values a row in 50,000 columns."""
    indices = np.arange(row_count).repeat(5), _draw_integers(50_000, 5 * row_count)
    return sparse.csr_array((make_uniform(row_count, 5).ravel(), indices), (row_count, 50_000))


def build_sentinels(n: int) -> Sides:
    X, eps = make_uniform(n, 4), compute_uniform_eps(n, 4, 10)
    has_sentinel = _draw_integers(100, n) < 3
    X[has_sentinel, 0] = -(2**31)
    return _bind(X, eps), _bind(X[~has_sentinel], eps)


def build_tiny_value(n: int) -> Sides:
    X, bind = make_blobs(n, 8), partial(_bind, eps=0, min_samples=10, task="cluster_hdbscan")
    return bind(np.r_[X, np.full((1, 8), 1e-200)]), bind(X)


def build_one_hot(n: int) -> Sides:
    return _bind(np.eye(50)[_draw_integers(50, n)], 0.5), _bind(make_blobs(n, 50), 8)


def build_minkowski_lattice(n: int) -> Sides:
    X = _draw_integers(5, n, 3)
    return _bind(X, 0.9, metric="minkowski", p=3), _bind(X, 0.9)


def build_near_ties(n: int) -> Sides:
    X = _draw_integers(2, n, 6)
    return _bind(X, np.nextafter(1, 0)), _bind(X, 0.99)


def build_predict_nearest(n: int) -> Sides:
    bind = partial(_bind, _draw_integers(2, n, 4), 0.5, task="predict")
    return bind(border="nearest"), bind(border="first")


def build_cosine_zero_rows(n: int) -> Sides:
    X, bind = (
        _draw_integers(2, n, 6),
        partial(_bind, eps=0.01, min_samples=n // 100, metric="cosine"),
    )
    return bind(X), bind(X[X.any(axis=1)])


def build_negative_weight(n: int) -> Sides:
    bind = partial(_bind, _draw_integers(2, n, 4), sample_weight=np.r_[-1, np.ones(n - 1)])
    return bind(1), bind(0.5)


def build_exact_weight_sum(n: int) -> Sides:
    X = np.ones((n, 100))
    return _bind(X, 1, n // 10, sample_weight=np.full(n, 0.1)), _bind(X, 1, n // 10)


def build_sparse_one_hot(n: int) -> Sides:
    X = np.eye(50)[_draw_integers(50, n)]
    return _bind(sparse.csr_array(X), 2, metric="manhattan"), _bind(X, 2, metric="manhattan")


def build_sparse_k_distances(n: int) -> Sides:
    workload = Workload(_make_sparse_rows(n), 0, 5, {"metric": "cosine"}, "k_distances")
    return partial(prepare_gridscan, workload), partial(prepare_kneighbors, workload)


def build_sparse_groups(n: int) -> Sides:
    return _bind(_make_sparse_rows(n), 0.5, 3, groups=np.arange(n) // 10), None


ROW_COUNTS = {
    build_sentinels: (100_000, 1_000_000),
    build_tiny_value: (20_000, 80_000),
    build_one_hot: (25_000, 100_000),
    build_minkowski_lattice: (40_000, 160_000),
    build_near_ties: (10_000, 80_000),
    build_predict_nearest: (10_000, 40_000),
    build_cosine_zero_rows: (40_000, 160_000),
    build_negative_weight: (10_000, 40_000),
    build_exact_weight_sum: (5000, 20_000),
    build_sparse_one_hot: (2000, 8000),
    build_sparse_k_distances: (1000, 4000),
    build_sparse_groups: (4000, 16_000),
}
BUILDERS = {it.__name__.removeprefix("build_").replace("_", "-"): it for it in ROW_COUNTS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patterns", nargs="*", default=[""], help=f"substrings of: {', '.join(BUILDERS)}"
    )
    parser.add_argument("--scale", type=float, default=1, help="a factor for both row counts")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one call")


def run_benchmark(arguments: argparse.Namespace) -> None:
    names = [name for name in BUILDERS if any(pattern in name for pattern in arguments.patterns)]
    if not names:
        sys.exit(f"no case matches {arguments.patterns}")
    measure = partial(measure_call, timeout_seconds=arguments.timeout, repeats=QUICK)
    print_header(["case"], ["rows", "ms", "growth", "linear growth", "control, ms", "over control"])
    for name in names:
        build = BUILDERS[name]
        small_count, large_count = (int(arguments.scale * count) for count in ROW_COUNTS[build])
        prepare, prepare_control = build(large_count)
        small, large = measure(build(small_count)[0]), measure(prepare)
        cells = [
            f"{small_count:,}; {large_count:,}",
            "; ".join(map(format_milliseconds, (small, large))),
        ]
        cells += [format_ratio(large, small), f"{large_count / small_count:.0f}"]
        if prepare_control:
            control = measure(prepare_control)
            cells += [format_milliseconds(control), format_ratio(large, control)]
        print_row(name, *cells)
