"""The group `random`: random combinations of task, option, metric, shape, density and container."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

import frontends
import gridscan
from generators import convert_to_xyz, make_blobs, make_uniform
from workloads import EARTH_RADIUS_KM, Case, Points, Workload

CASE_COUNT = 200
# These limits keep a case to seconds, also where every pair is compared.
MAX_VALUE_COUNT, MAX_NEIGHBOR_COUNT, MAX_WIDE_ROW_COUNT = 20_000_000, 50_000_000, 5000


def make_surface(row_count: int, column_count: int, seed: int) -> Points:
    """A curved 2-D manifold with a little noise."""
    rng = np.random.default_rng(seed)
    phases = 2 * rng.random((row_count, 2)) @ rng.normal(size=(2, column_count))
    return rng.normal(100 * np.sin(phases + rng.uniform(0, 6, column_count)), 0.01)


def make_segments(row_count: int, column_count: int, seed: int) -> Points:
    """200 line segments between 60 vertices, with Zipf-distributed point counts."""
    rng = np.random.default_rng(seed)
    endpoints = rng.uniform(0, 100, (60, column_count))[rng.integers(60, size=(2, 200))]
    start, end = endpoints[:, rng.zipf(1.3, row_count) % 200]
    return rng.normal(start + (end - start) * rng.random((row_count, 1)), 0.02)


def make_multiscale(row_count: int, column_count: int, seed: int) -> Points:
    """50 Gaussian clusters whose sigmas span four orders of magnitude."""
    rng = np.random.default_rng(seed)
    labels, sigmas = rng.integers(50, size=row_count), 10 ** rng.uniform(-3, 1, (50, 1))
    return rng.normal(rng.uniform(0, 100, (50, column_count))[labels], sigmas[labels])


def quantize_points(dtype: Any, X: Points) -> Points:
    """Scale to the range of the integer `dtype`, or to 1 to 1,000,000 if that is smaller."""
    max_value = min(np.iinfo(dtype).max, 1_000_000)
    return (1 + (X - X.min()) * ((max_value - 1) / np.ptp(X))).astype(dtype)


GENERATORS = [make_blobs, make_uniform, make_surface, make_segments, make_multiscale]
DTYPES: dict[str, Callable[[Points], Points]] = {
    "sorted float64": lambda X: X[np.argsort(X[:, 0])],
    **{dtype: partial(np.asarray, dtype=dtype) for dtype in ("float64", "float32", "float16")},
    **{dtype: partial(quantize_points, dtype) for dtype in ("int64", "int16", "uint8")},
}
METRICS = ["euclidean"] * 8 + ["manhattan", "chebyshev", "minkowski", "cosine", "haversine"]
# For each task, its frequency and the options for which it has a baseline.
TASKS = {
    "cluster": (8, ["sample_weight", "groups", "groups", "many groups", "time", "boxsize"]),
    "cluster_geo": (1, ["sample_weight", "groups", "time"]),
    "find_duplicates": (2, ["groups", "many groups", "time", "boxsize"]),
    "k_distances": (2, ["groups", "boxsize"]),
    "cluster_hdbscan": (2, ["groups"]),
    "build_hierarchy": (1, ["groups"]),
    "DBSCAN": (2, ["sample_weight"]),
    "HDBSCAN": (1, []),
    "suggest_eps": (1, []),
    "predict": (1, []),
    "predict_hdbscan": (1, []),
    "summary": (1, []),
    "extract_dbscan": (1, []),
    "extract_hdbscan": (1, []),
}
BASELINE_TASKS = {"cluster_geo": "cluster", "DBSCAN": "cluster", "HDBSCAN": "cluster_hdbscan"}
# eps as a quantile of the k-distances and a factor.
DENSITIES = {
    "all noise": (0.01, 0.3),
    "sparse": (0.3, 1),
    "typical": (0.8, 1),
    "dense": (0.9, 3),
    "one cluster": (1, 1e3),
}
FEW_GROUP_COUNT, SMALL_GROUP_SIZE = 4, 25


def _estimate_eps(workload: Workload, density: str) -> float:
    """From the k-distances of every step-th row of one group, with min_samples scaled to match."""
    X, _, min_samples, options, *_ = workload
    X = X[options["groups"] == 0] if "groups" in options else X
    step = max(1, min(min_samples // 2, len(X) // 1000))
    metric_options = {name: options[name] for name in options.keys() & {"metric", "p"}}
    distances = gridscan.k_distances(X[::step], max(min_samples // step, 2), **metric_options)
    quantile, factor = DENSITIES[density]
    return float(factor * np.quantile(distances, quantile)) or 1e-9


def _add_option(workload: Workload, option: str, rng: np.random.Generator) -> Workload:
    X = workload.X
    match option:
        case "sample_weight":
            return workload.add_options(sample_weight=rng.uniform(0.5, 1.5, len(X)))
        case "groups" | "many groups":
            group_count = FEW_GROUP_COUNT if option == "groups" else len(X) // SMALL_GROUP_SIZE
            return workload.add_options(groups=rng.permutation(len(X)) % group_count)
        case "time":
            return workload.add_options(time=rng.random(len(X)), eps_time=0.1)
        case "boxsize":
            X = X - X.min()
            return workload._replace(X=X).add_options(boxsize=1.001 * float(X.max()))
        case _:
            return workload


def build_equivalent(workload: Workload) -> Workload:
    """The workload of the baselines: under a norm, and with the results that its task reads."""
    X, eps, min_samples, options, task, _ = workload
    options, fitted = dict(options), options.get("fitted", X)
    metric_options = {name: options[name] for name in options.keys() & {"metric", "p"}}
    if task in ("predict", "summary"):
        result = gridscan.cluster(fitted, eps, min_samples, **metric_options)
        if task == "summary":
            return workload._replace(X=X.astype(float)).add_options(labels=result.labels)
        fitted, min_samples = fitted[result.is_core] if result.n_clusters else fitted[:1], 1
    elif task.startswith("extract"):
        hierarchy = gridscan.build_hierarchy(X, min_samples, **metric_options)
        edges, levels = hierarchy._native.get_edges()
        return workload.add_options(edges=edges.reshape(-1, 2), levels=levels)
    if options["metric"] == "cosine":
        X, fitted = (normalize(rows.astype(float)) for rows in (X, fitted))
        eps, options["metric"] = math.sqrt(2 * eps), "euclidean"
    elif options["metric"] == "haversine":
        X, fitted = (convert_to_xyz(np.degrees(rows)) for rows in (X, fitted))
        eps, options["metric"] = 2 * EARTH_RADIUS_KM * math.sin(min(eps, math.pi) / 2), "euclidean"
    if task.startswith("predict"):
        eps, task, options["fitted"] = eps if task == "predict" else math.inf, "predict", fitted
    if "groups" in options and options["groups"].max() >= FEW_GROUP_COUNT:
        # One more column separates the groups faster than a loop over them does.
        X = np.column_stack([X, 2 * eps * options.pop("groups")])
    return Workload(X, eps, min_samples, options, BASELINE_TASKS.get(task, task))


def _draw_case(seed: int) -> Case:
    def choose_item(items: Iterable[Any]) -> Any:
        return (items := list(items))[rng.integers(len(items))]

    def build_workload() -> Workload:
        has_new_rows = task.startswith("predict")
        points = generate(row_count * (1 + has_new_rows), column_count, seed)
        X = DTYPES[dtype](points / abs(points).max() if metric == "haversine" else points)
        options = {"metric": metric} | ({"p": 3} if metric == "minkowski" else {})
        if has_new_rows:
            X, options["fitted"] = X[::2].copy(), X[1::2].copy()
        workload = _add_option(Workload(X, 0, min_samples, options, task), option, rng)
        if density:
            workload = workload._replace(eps=_estimate_eps(workload, density))
        return workload._replace(equivalent=build_equivalent(workload))

    rng = np.random.default_rng(seed)
    task = choose_item(name for name, (frequency, _) in TASKS.items() for _ in range(frequency))
    generate, metric, density, keys = map(
        choose_item, (GENERATORS, METRICS, DENSITIES, frontends.KEY_CONTAINERS)
    )
    dtype = choose_item([*DTYPES, "float64", "float64", "float32"])
    option = choose_item([*TASKS[task][1], ""]) if rng.random() < 0.6 else ""
    container = choose_item(
        ["array"] * 4
        + [name for name in frontends.CONTAINERS if name != "Dask"]
        + ["Dask"] * 3 * (task == "cluster" and not option)
        + [*frontends.FILE_FORMATS] * (task in frontends.COMMAND_BY_TASK and not option)
    )
    container = "array" if task in ("cluster_geo", *frontends.RESULT_TASKS) else container
    column_count = choose_item([1, 2, 2, 2, 3, 3, 4, 6, 10, 20, 50, 128, 384, 1536])
    if option == "boxsize" or (option == "time" and metric != "haversine"):
        metric, dtype, column_count = "euclidean", "float64", min(column_count, 6)
    if metric == "haversine" or task == "cluster_geo":
        metric, dtype, column_count = "haversine", "float64", 2

    is_hierarchical = "hdbscan" in task.lower() or task in ("build_hierarchy", "extract_dbscan")
    exponent = choose_item([1, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 6, 6, 7])
    min_samples = choose_item([1, 2, 5, 5, 5, 10, 10, 10, 50, 1000])
    is_slow = is_hierarchical or task == "suggest_eps" or container == "list"
    max_value_count = MAX_VALUE_COUNT // (10 if is_slow else 1)
    row_count = min(
        10**exponent, max_value_count // column_count, MAX_NEIGHBOR_COUNT // min_samples
    )
    if column_count > 4:
        row_count = min(row_count, MAX_WIDE_ROW_COUNT * (1 if column_count > 10 else 10))
    row_count = max(row_count, 100) if "groups" in option else row_count
    group_size = {"groups": row_count // FEW_GROUP_COUNT, "many groups": SMALL_GROUP_SIZE}
    min_samples = max(min(min_samples, group_size.get(option, row_count) // 3), 1 + is_hierarchical)
    if task == "suggest_eps":
        density = "typical"
    elif task == "k_distances" or (is_hierarchical and task != "extract_dbscan"):
        density = ""

    shape = f"{generate.__name__.removeprefix('make_')} {column_count}-D, {row_count:,}"
    described_option = f"{option} of {keys}" if "groups" in option else option
    parts = (
        task,
        metric,
        shape,
        f"{dtype} {container}",
        described_option,
        density,
        f"{min_samples=}",
    )
    name = f"{seed} {', '.join(filter(None, parts))}"
    return Case("random", name, build_workload, frontends.Frontend(container, keys))


def list_random_cases(seed: int) -> Iterator[Case]:
    return map(_draw_case, range(seed * CASE_COUNT, (seed + 1) * CASE_COUNT))
