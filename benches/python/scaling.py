"""Time inputs that can take quadratic time, at two sizes and beside a control input.

The growth should be near the ratio of the sizes, and the time at most 3 times the control's.
"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from baselines import prepare_kneighbors
from generators import (
    compute_uniform_eps,
    make_blobs,
    make_embeddings,
    make_noise,
    make_separated,
    make_uniform,
)
from tables import format_milliseconds, format_ratio, print_header, print_row
from timing import QUICK, Call, Prepare, measure_call
from workloads import Points, Workload, prepare_gridscan

type Sides = tuple[Prepare, Prepare | None]  # the case and its control


def _bind(
    X: Any, eps: float, min_samples: int = 10, task: str = "cluster", **options: Any
) -> Prepare:
    return partial(prepare_gridscan, Workload(X, eps, min_samples, options, task))


def _bind_hdbscan(X: Any, min_cluster_size: int = 10, **options: Any) -> Prepare:
    return _bind(X, 0, min_cluster_size, "cluster_hdbscan", **options)


def _bind_prediction(fit: Prepare, X: Points, **options: Any) -> Prepare:
    def prepare_prediction() -> Call:
        return partial(fit()().predict, X, **options)

    return prepare_prediction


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


def build_log_lines(task: str, n: int) -> Sides:
    """Five distinct embeddings, at distinct times within one time window."""
    options = {"metric": "cosine", "time": np.arange(n), "eps_time": 86400}
    X = np.random.default_rng(0).normal(size=(n, 384))
    return _bind(X[_draw_integers(5, n)], 0, 10, task, **options), _bind(X, 0, 10, task, **options)


def build_repeated_embeddings(n: int) -> Sides:
    """200 texts that were embedded many times, with other rounding errors each time."""
    texts = make_embeddings(200, 384)
    X = (texts / np.linalg.norm(texts, axis=1, keepdims=True))[np.arange(n) % 200]
    bind = partial(_bind_hdbscan, metric="cosine")
    return bind(X + 3e-8 * make_noise(n, 384)), bind(X)


def build_cosine_multiples(n: int) -> Sides:
    directions = np.random.default_rng(0).normal(size=(5, 16))
    X = directions[_draw_integers(5, n)] * (0.5 + make_uniform(n, 1, seed=1))
    return _bind_hdbscan(X, metric="cosine"), _bind_hdbscan(X[:, :3].copy(), metric="cosine")


def build_separated_16(n: int) -> Sides:
    X = make_separated(n, 16, cluster_count=n // 100)
    return _bind_hdbscan(X), _bind(X, 0, task="k_distances")


def build_separated_512(n: int) -> Sides:
    X = make_separated(n, 512)
    return _bind_hdbscan(X), _bind(X, 0, task="k_distances")


def build_zero_weight_raster(n: int) -> Sides:
    X = np.column_stack(np.divmod(np.arange(n), math.isqrt(n)))
    bind = partial(_bind_hdbscan, X, 50)
    return bind(sample_weight=(np.arange(n) < n / 3).astype(float)), bind(sample_weight=np.ones(n))


def build_unit_weights(n: int) -> Sides:
    bind = partial(_bind_hdbscan, make_blobs(n, 2), 1000)
    return bind(sample_weight=np.ones(n)), bind()


def build_chebyshev_one_hot(n: int) -> Sides:
    X = np.column_stack([np.eye(12)[_draw_integers(12, n)], make_uniform(n, 2, seed=1)])
    return _bind_hdbscan(X, metric="chebyshev"), _bind_hdbscan(X)


def build_euclidean_variant(metric: str, n: int) -> Sides:
    X = make_blobs(n, 3)
    return _bind_hdbscan(X, metric=metric), _bind_hdbscan(X)


def build_predict_zero_rows(n: int) -> Sides:
    X = make_noise(n, 3)
    with_zeros = np.where(_draw_integers(20, n, 1) == 0, 0, X)
    bind = partial(_bind_hdbscan, metric="cosine")
    return _bind_prediction(bind(with_zeros), with_zeros), _bind_prediction(bind(X), X)


def build_predict_parked_vehicle(n: int) -> Sides:
    def bind_track(X: Points) -> Prepare:
        return _bind_prediction(_bind_hdbscan(X, time=time, eps_time=86400), X, time=time)

    time = np.arange(n)
    return bind_track(np.zeros((n, 2))), bind_track(make_noise(n, 2))


def build_predict_finer_time(n: int) -> Sides:
    X, time = make_blobs(n, 2), np.arange(n).astype("datetime64[s]")
    bind = partial(_bind_prediction, _bind(X, 1, time=time, eps_time="1h"), X[:1])
    return bind(time=time[:1] + np.timedelta64(1, "ms")), bind(time=time[:1])


# By name: the builder, and its two row counts.
CASES: dict[str, tuple[Callable[[int], Sides], int, int]] = {
    "sentinels": (build_sentinels, 100_000, 1_000_000),
    "tiny-value": (build_tiny_value, 20_000, 80_000),
    "one-hot": (build_one_hot, 25_000, 100_000),
    "minkowski-lattice": (build_minkowski_lattice, 40_000, 160_000),
    "near-ties": (build_near_ties, 10_000, 80_000),
    "predict-nearest": (build_predict_nearest, 10_000, 40_000),
    "cosine-zero-rows": (build_cosine_zero_rows, 40_000, 160_000),
    "negative-weight": (build_negative_weight, 10_000, 40_000),
    "exact-weight-sum": (build_exact_weight_sum, 5000, 20_000),
    "sparse-one-hot": (build_sparse_one_hot, 2000, 8000),
    "sparse-k-distances": (build_sparse_k_distances, 1000, 4000),
    "sparse-groups": (build_sparse_groups, 4000, 16_000),
    "wide-log-lines": (partial(build_log_lines, "cluster_hdbscan"), 1000, 4000),
    "wide-log-lines-k-distances": (partial(build_log_lines, "k_distances"), 1000, 4000),
    "wide-repeated-embeddings": (build_repeated_embeddings, 2000, 8000),
    "wide-cosine-multiples": (build_cosine_multiples, 4000, 16_000),
    "wide-separated-16": (build_separated_16, 20_000, 80_000),
    "wide-separated-512": (build_separated_512, 20_000, 80_000),
    "hdbscan-zero-weight-raster": (build_zero_weight_raster, 22_500, 90_000),
    "hdbscan-unit-weights": (build_unit_weights, 6250, 25_000),
    "hdbscan-chebyshev-one-hot": (build_chebyshev_one_hot, 4000, 16_000),
    **{
        f"hdbscan-{metric}": (partial(build_euclidean_variant, metric), 4000, 16_000)
        for metric in ("sqeuclidean", "seuclidean", "mahalanobis")
    },
    "hdbscan-predict-zero-rows": (build_predict_zero_rows, 10_000, 40_000),
    "hdbscan-predict-parked-vehicle": (build_predict_parked_vehicle, 10_000, 40_000),
    "predict-finer-time": (build_predict_finer_time, 20_000, 1_000_000),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patterns", nargs="*", default=[""], help=f"substrings of: {', '.join(CASES)}"
    )
    parser.add_argument("--scale", type=float, default=1, help="a factor for both row counts")
    parser.add_argument("--timeout", type=float, default=20, help="seconds for one call")


def run_benchmark(arguments: argparse.Namespace) -> None:
    names = [name for name in CASES if any(pattern in name for pattern in arguments.patterns)]
    if not names:
        sys.exit(f"no case matches {arguments.patterns}")
    measure = partial(measure_call, timeout_seconds=arguments.timeout, repeats=QUICK)
    print_header(["case"], ["rows", "ms", "growth", "linear growth", "control, ms", "over control"])
    for name in names:
        build, *row_counts = CASES[name]
        small_count, large_count = (int(arguments.scale * count) for count in row_counts)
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
