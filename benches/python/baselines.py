"""The alternatives to gridscan. Each `prepare_*` does the untimed setup and returns the call."""

import importlib.util
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn.cluster
from scipy.sparse import issparse
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_info

import scripts
from timing import Call
from workloads import Points, Workload

type Baseline = Callable[[Workload], Call]

MAX_TREE_COLUMNS = 20
MIN_GRAM_COLUMNS = 13
MIN_APPROXIMATE_ROWS = 100_000
MAX_SERIAL_ROWS = 2000  # up to this, one thread is faster
MINKOWSKI_POWERS = {"euclidean": 2, "cosine": 2, "manhattan": 1, "chebyshev": math.inf}
SCRIPT_OPTIONS = {
    "metric",
    "p",
    "sample_weight",
    "time",
    "eps_time",
    "boxsize",
    "fitted",
    "reference",
}


def get_minkowski_power(workload: Workload) -> float | None:
    """The `p` of the distance after `convert_to_euclidean`, or None if no script applies."""
    options = workload.options
    if issparse(workload.X) or not options.keys() <= SCRIPT_OPTIONS:
        return None
    return options.get("p") or MINKOWSKI_POWERS.get(options.get("metric", "euclidean"))


def is_euclidean(workload: Workload) -> bool:
    return get_minkowski_power(workload) == 2


def _normalize_rows(X: Points) -> Points:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def convert_to_euclidean(workload: Workload, dtype: Any = np.float64) -> Workload:
    """Normalize rows under cosine. Any other norm than the Euclidean becomes the option `p`."""
    X, eps, options = np.ascontiguousarray(workload.X, dtype), workload.eps, dict(workload.options)
    if not is_euclidean(workload):
        options["p"] = get_minkowski_power(workload)
    if "reference" in options:
        options["reference"] = np.ascontiguousarray(options["reference"], dtype)
    if options.pop("metric", None) == "cosine":
        X, eps = _normalize_rows(X), math.sqrt(2 * eps)
        if "reference" in options:
            options["reference"] = _normalize_rows(options["reference"])
    return workload._replace(X=X, eps=eps, options=options)


def prepare_dbscan(workload: Workload) -> Call:
    """Wang, Gu and Shun's package. It misses some cores, so it is never the reference."""
    import dbscan

    return partial(dbscan.DBSCAN, *convert_to_euclidean(workload)[:3])


def prepare_pairs(find_pairs: Callable[..., scripts.Pairs], dtype: Any, workload: Workload) -> Call:
    X, eps, min_samples, options, task, _ = convert_to_euclidean(workload, dtype)
    if task == "find_duplicates":
        return lambda: scripts.deduplicate_pairs(find_pairs(X, eps, **options), len(X))
    weights = options.pop("sample_weight", None)
    return lambda: scripts.label_pairs(find_pairs(X, eps, **options), len(X), min_samples, weights)


def prepare_approximate_deduplication(workload: Workload) -> Call:
    """Compare rows only within k-means cells, which misses some duplicates."""
    import faiss

    def find_pairs(X: Points, eps: float) -> scripts.Pairs:
        options = {"niter": 5, "max_points_per_centroid": 40, "spherical": True}
        kmeans = faiss.Kmeans(X.shape[1], math.isqrt(len(X)), **options)
        kmeans.train(X)
        return scripts.find_cell_pairs(X, eps, kmeans.centroids)

    return prepare_pairs(find_pairs, np.float32, workload)


def prepare_gram_nearest(workload: Workload) -> Call:
    X, eps, _, options, *_ = convert_to_euclidean(workload, np.float32)
    has_unit_rows = workload.options.get("metric") == "cosine"
    return partial(scripts.find_gram_nearest, X, options["reference"], eps, has_unit_rows)


def prepare_estimator(module_name: str, workload: Workload) -> Call:
    if is_euclidean(workload):
        workload = convert_to_euclidean(workload, np.result_type(np.asarray(workload.X), "f4"))
    X, eps, min_samples, options = workload.X, *workload[1:3], dict(workload.options)
    sample_weight = options.pop("sample_weight", None)
    n_jobs = -1 if X.shape[0] > MAX_SERIAL_ROWS else 1
    estimator = importlib.import_module(module_name).DBSCAN
    model = estimator(eps, min_samples=min_samples, n_jobs=n_jobs, **options)
    return partial(model.fit_predict, X, sample_weight=sample_weight)


def prepare_gram(script: Callable[[Points, int], Any], workload: Workload) -> Call:
    return partial(script, convert_to_euclidean(workload, np.float32).X, workload.min_samples)


def prepare_tree_query(workload: Workload) -> Call:
    X, _, k, options, *_ = convert_to_euclidean(workload)
    build_tree = partial(cKDTree, X, balanced_tree=False, boxsize=options.get("boxsize"))
    workers = -1 if len(X) > MAX_SERIAL_ROWS else 1
    return lambda: build_tree().query(X, [k], p=options.get("p", 2), workers=workers)[0][:, 0]


def prepare_tree_prediction(workload: Workload) -> Call:
    """Only the search for the `min_samples` nearest fitted rows within eps, in a built tree."""
    X, eps, k, options, *_ = convert_to_euclidean(workload)
    tree, workers = cKDTree(options["fitted"]), -1 if len(X) > MAX_SERIAL_ROWS else 1
    p = options.get("p", 2)
    return partial(tree.query, X, k, p=p, distance_upper_bound=eps, workers=workers)


def prepare_gram_prediction(workload: Workload) -> Call:
    X, _, k, options, *_ = convert_to_euclidean(workload, np.float32)
    return partial(scripts.prepare_gram_query(options["fitted"].astype(np.float32), k), X)


def prepare_kneighbors(workload: Workload) -> Call:
    X, options = workload.X, dict(workload.options)
    fitted = options.pop("fitted", X)
    model = NearestNeighbors(n_neighbors=workload.min_samples, n_jobs=-1, **options)
    return lambda: model.fit(fitted).kneighbors(X)[0][:, -1]


def prepare_tree_selection(workload: Workload) -> Call:
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree

    tree = np.column_stack([workload.options["edges"], workload.options["levels"]])
    call = partial(clusters_from_spanning_tree, tree, min_cluster_size=workload.min_samples)
    call()  # runs numba's compiler before the timeout starts
    return call


def prepare_tree_cut(workload: Workload) -> Call:
    X, eps, _, options, *_ = workload
    return partial(scripts.cut_spanning_tree, options["edges"], options["levels"], eps, len(X))


def prepare_quitefastmst(workload: Workload) -> Call:
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree
    from quitefastmst import mst_euclid

    def cluster_points(X: Points) -> Points:
        weights, edges, *_ = mst_euclid(X, M=min(workload.min_samples, len(X)) - 1)
        if workload.task == "build_hierarchy":
            return edges
        tree = np.column_stack([edges, weights])
        return clusters_from_spanning_tree(tree, min_cluster_size=workload.min_samples)[0]

    X = convert_to_euclidean(workload).X
    X = np.pad(X, ((0, 0), (0, 1))) if X.shape[1] == 1 else X  # it needs two columns
    cluster_points(X[:100])  # runs numba's compiler before the timeout starts
    return partial(cluster_points, X)


def prepare_sklearn_hdbscan(workload: Workload) -> Call:
    X, _, min_samples, options, *_ = convert_to_euclidean(workload)
    metric = workload.options["metric"] if "p" in options else "euclidean"
    params = options if metric == "minkowski" else None
    model = sklearn.cluster.HDBSCAN(min_samples, metric=metric, metric_params=params, copy=False)
    return partial(model.fit_predict, X)


def prepare_hdbscan_package(workload: Workload) -> Call:
    """With its defaults, which approximate the spanning tree. Its `min_samples` omits the row."""
    import hdbscan

    return partial(hdbscan.HDBSCAN(workload.min_samples, workload.min_samples - 1).fit, workload.X)


def prepare_per_group(baseline: Baseline, workload: Workload) -> Call:
    options = dict(workload.options)
    keys = options.pop("groups")
    groups = (workload.X[keys == key] for key in np.unique(keys))
    calls = [baseline(workload._replace(X=X, options=options)) for X in groups]
    return lambda: [call() for call in calls]


def prepare_eps_trials(baseline: Baseline, workload: Workload) -> Call:
    """No baseline suggests eps, so cluster at 12 values, as a user would."""
    values = workload.eps * np.geomspace(0.25, 1, 12)
    calls = [baseline(workload._replace(eps=eps, task="cluster")) for eps in values]
    return lambda: [call() for call in calls]


def prepare_groupby(workload: Workload) -> Call:
    """The columns of `summary`, with Euclidean radii under every metric."""

    def summarize_clusters(X: Points, labels: Points) -> Any:
        def group_distances(centers: Points) -> Any:
            return pd.Series(np.linalg.norm(X - centers[labels], axis=1)).groupby(labels)

        X, labels = X[labels >= 0], labels[labels >= 0]
        clusters = pd.DataFrame(X).groupby(labels)
        means = clusters.mean()
        nearest = group_distances(means.to_numpy()).idxmin().to_numpy(int)
        return means, clusters.min(), clusters.max(), nearest, group_distances(X[nearest]).max()

    return partial(summarize_clusters, np.asarray(workload.X), workload.options["labels"])


def select_baselines(workload: Workload, include_slow: bool = False) -> dict[str, Baseline]:
    """The applicable baselines, likely fastest first.

    The slow ones run only with `include_slow`, or where no other applies.
    """
    (row_count, column_count), options = workload.X.shape, workload.options
    if "groups" in options:
        ungrouped = workload._replace(
            options={key: options[key] for key in options.keys() - {"groups"}}
        )
        baselines = select_baselines(ungrouped, include_slow)
        return {name: partial(prepare_per_group, value) for name, value in baselines.items()}
    is_constrained = "time" in options or "boxsize" in options
    is_narrow = column_count <= MAX_TREE_COLUMNS
    use_tree = get_minkowski_power(workload) and (is_narrow or is_constrained)
    use_gram = is_euclidean(workload) and column_count >= MIN_GRAM_COLUMNS and not is_constrained
    use_grid = is_euclidean(workload) and is_narrow and column_count > 1
    fast: dict[str, Any] = {}
    slow: dict[str, Any] = {}
    match workload.task:
        case "cluster" | "find_duplicates" as task:
            has_packages = task == "cluster" and not is_constrained
            has_intelex = is_euclidean(workload) and importlib.util.find_spec("sklearnex")
            is_unweighted = "sample_weight" not in options
            is_large_corpus = options == {"metric": "cosine"} and row_count >= MIN_APPROXIMATE_ROWS
            if task == "find_duplicates" and is_large_corpus and not is_narrow:
                fast["approximate"] = prepare_approximate_deduplication
            fast["dbscan"] = has_packages and use_grid and is_unweighted and prepare_dbscan
            fast["numpy Gram"] = use_gram and partial(prepare_pairs, scripts.find_gram_pairs, "f4")
            use_tree = use_tree or not (has_packages or use_gram)
            fast["SciPy pairs"] = use_tree and partial(prepare_pairs, scripts.find_tree_pairs, "f8")
            if has_packages:
                slow["intelex"] = has_intelex and partial(prepare_estimator, "sklearnex.cluster")
                slow["scikit-learn"] = partial(prepare_estimator, "sklearn.cluster")
        case "k_distances":
            fast["numpy Gram"] = use_gram and partial(
                prepare_gram, scripts.compute_gram_k_distances
            )
            fast["cKDTree"] = use_tree and prepare_tree_query
            slow["scikit-learn"] = not is_constrained and prepare_kneighbors
        case "find_nearest":
            fast["numpy argmax"] = prepare_gram_nearest
        case "predict":
            fast["numpy Gram"] = use_gram and prepare_gram_prediction
            fast["cKDTree"] = (use_tree or not use_gram) and prepare_tree_prediction
            slow["scikit-learn"] = prepare_kneighbors
        case "cluster_hdbscan" | "build_hierarchy":
            use_prim = use_gram and not is_narrow
            fast["quitefastmst"] = is_euclidean(workload) and is_narrow and prepare_quitefastmst
            fast["numpy Prim"] = use_prim and partial(prepare_gram, scripts.build_prim_tree)
            (fast if row_count <= 5000 else slow)["scikit-learn"] = prepare_sklearn_hdbscan
        case "compat_hdbscan":
            fast["hdbscan"] = prepare_hdbscan_package
        case "extract_hdbscan":
            fast["fast_hdbscan"] = prepare_tree_selection
        case "extract_dbscan":
            fast["SciPy components"] = prepare_tree_cut
        case "suggest_eps":
            baselines = select_baselines(workload._replace(task="cluster"), include_slow)
            fast = {name: partial(prepare_eps_trials, value) for name, value in baselines.items()}
        case "summary":
            fast["pandas"] = prepare_groupby
    if include_slow or not any(fast.values()):
        fast |= slow
    return {name: baseline for name, baseline in fast.items() if baseline}


def preload_package(baseline_name: str) -> None:
    """Import in the worker a package that would take each of its children a second."""
    if baseline_name in ("quitefastmst", "fast_hdbscan"):
        importlib.import_module("fast_hdbscan.hdbscan")


def describe_environment() -> str:
    kernels = {pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}
    return f"numpy {np.__version__}, BLAS kernel {', '.join(sorted(kernels))}"
