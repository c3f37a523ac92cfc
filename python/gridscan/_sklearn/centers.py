"""The cluster centers of `HDBSCAN`, weighted by membership probability."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from gridscan._hdbscan.result import HdbscanClustering
from gridscan._types import Floats, Indices

_WORKING_MEMORY_MIB = 32


def compute_centroids(X: Any, result: HdbscanClustering) -> Floats:
    """The weighted mean of each cluster's rows of `X`, which may be sparse."""
    centroids = np.empty((result.n_clusters, X.shape[1]))
    for centroid, rows in zip(centroids, result.indices(), strict=True):
        weights = result.probabilities[rows]
        centroid[:] = X[rows].T @ (weights / weights.sum())
    return centroids


def find_medoids(result: HdbscanClustering) -> Indices:
    """The index of each cluster's row with the least weighted sum of distances to the others."""
    points, metric, params = result._dataset.backend.export_state()
    if metric == "geo":
        points, metric = np.radians(points), "haversine"
    elif metric == "sokalmichener":  # SciPy has only its synonym
        metric = "rogerstanimoto"

    def find_medoid(rows: Indices) -> Any:
        blocks = pairwise_distances_chunked(
            points[rows], metric=metric, working_memory=_WORKING_MEMORY_MIB, **params
        )
        weights = result.probabilities[rows]
        return rows[np.concatenate([(block * weights).sum(axis=1) for block in blocks]).argmin()]

    return np.fromiter(map(find_medoid, result.indices()), np.intp)
