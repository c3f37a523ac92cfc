"""The group `metrics`: precomputed, sparse and callable distances, and SciPy's metrics."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.preprocessing import normalize

from generators import make_blobs
from workloads import Case, Points, Workload

MIN_SAMPLES = 5
BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
REAL_METRICS = (
    "braycurtis", "canberra", "correlation", "mahalanobis", "minkowski", "nan_euclidean",
    "seuclidean", "sqeuclidean",
)  # fmt: skip


def make_distance_matrix(row_count: int, seed: int) -> Points:
    return cdist(*[make_blobs(row_count, 2, seed)] * 2)


def make_distance_graph(row_count: int, eps: float, seed: int) -> Any:
    tree = KDTree(make_blobs(row_count, 2, seed))
    return tree.sparse_distance_matrix(tree, 1.2 * eps, output_type="coo_matrix").tocsr()


def make_documents(row_count: int, seed: int) -> Any:
    """TF-IDF of 60 Zipf-distributed words: `row_count / 10` texts with up to 40% replaced."""
    rng, word_count = np.random.default_rng(seed), 50_000
    texts, replacements = (word_count ** rng.random((n, 60)) for n in (row_count // 10, row_count))
    is_replaced = rng.random((row_count, 60)) < rng.uniform(0, 0.4, (row_count, 1))
    words = np.where(is_replaced, replacements, texts[rng.integers(len(texts), size=row_count)])
    indices = np.arange(row_count).repeat(60), words.astype(int).ravel()
    counts = sparse.csr_matrix((np.ones(words.size), indices), (row_count, word_count))
    counts.data *= np.log(row_count / np.bincount(counts.indices)[counts.indices]) + 1
    return normalize(counts)


def make_categories(row_count: int, column_count: int, value_count: int, seed: int) -> Points:
    """Copies of `row_count / 50` patterns, with 5% of the entries replaced."""
    rng, shape = np.random.default_rng(seed), (row_count, column_count)
    patterns = rng.integers(value_count, size=(row_count // 50, column_count))
    copies = patterns[rng.integers(len(patterns), size=row_count)]
    X = np.where(rng.random(shape) < 0.05, rng.integers(value_count, size=shape), copies)
    return X.astype(bool if value_count == 2 else float)


def compute_manhattan(a: Points, b: Points) -> float:
    return abs(a - b).sum()


def _build_workload(
    make_input: Callable[[], Any], metric: Any, eps: float = 0, algorithm: str = "auto"
) -> Workload:
    """Without `eps`, use the distance that makes 70% of the first 100 rows cores."""
    X, power, parameters = make_input(), {}, {}
    match metric:
        case "minkowski":
            power, parameters = {"p": 3}, {"w": np.linspace(1, 2, X.shape[1])}
        case "mahalanobis":
            parameters = {"VI": np.linalg.inv(np.cov(X.T))}
        case "seuclidean":
            parameters = {"V": X.var(axis=0)}
    if not eps:
        distances = np.sort(pairwise_distances(X[:100], X, metric, **parameters, **power))
        eps = 1.0001 * float(np.quantile(distances[:, MIN_SAMPLES - 1], 0.7)) + 1e-9
    options = {"metric": metric, "metric_params": parameters or None, **power}
    workload = Workload(X, eps, MIN_SAMPLES, options)
    return workload._replace(equivalent=workload.add_options(algorithm=algorithm))


def list_metric_cases(seed: int) -> Iterator[Case]:
    def create_case(name: str, make_input: Callable[..., Any], *arguments: Any) -> Case:
        return Case(
            "metrics", name, partial(_build_workload, partial(make_input, seed), *arguments)
        )

    for n in (100, 1000, 8000):
        yield create_case(
            f"precomputed dense, {n:,}", partial(make_distance_matrix, n), "precomputed"
        )
    for n, eps in ((100, 3), (10_000, 0.3), (100_000, 0.1)):
        make_input = partial(make_distance_graph, n, eps)
        yield create_case(f"precomputed sparse, {n:,}", make_input, "precomputed", eps)
    for metric, eps in (("cosine", 0.3), ("euclidean", 0.8), ("manhattan", 3)):
        for n in (100, 1000, 4000 if metric == "manhattan" else 10_000):
            yield create_case(f"tf-idf {metric}, {n:,}", partial(make_documents, n), metric, eps)
    for algorithm in ("brute", "ball_tree"):
        for n in (100, 700):
            name = f"callable, {n}, against {algorithm}"
            yield create_case(name, partial(make_blobs, n, 2), compute_manhattan, 2.5, algorithm)
    for metric in (*REAL_METRICS, "hamming", *BOOLEAN_METRICS):
        for n, width in ((100, 4), (10_000, 4), (100, 64), (3000, 64)):
            make_input = partial(make_blobs, n, width)
            if metric not in REAL_METRICS:
                width = max(width, 12)
                make_input = partial(make_categories, n, width, 5 if metric == "hamming" else 2)
            yield create_case(f"{metric} {width}-D, {n:,}", make_input, metric)
