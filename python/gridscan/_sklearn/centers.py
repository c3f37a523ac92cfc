"""The cluster centers of `HDBSCAN`, weighted by membership probability."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_chunked

from gridscan._geo.sphere import align_longitudes, to_lat_lon, to_unit_vectors
from gridscan._hdbscan.result import HdbscanClustering
from gridscan._types import Floats, Indices, Matrix

_WORKING_MEMORY_MIB = 32


def compute_centroids(X: Any, result: HdbscanClustering) -> Floats:
    """The weighted mean of each cluster's rows of `X`, which may be sparse."""
    backend = result._dataset.backend
    if backend.metric.name == "geo" and (points := backend.points) is not None:
        lat_lon = _compute_spherical_centroids(points.values, result)
        return lat_lon[:, ::-1] if points.is_swapped else lat_lon
    centroids = np.empty((result.n_clusters, X.shape[1]))
    for centroid, rows in zip(centroids, result.indices(), strict=True):
        weights = result.probabilities[rows]
        centroid[:] = X[rows].astype(np.float64, copy=False).T @ (weights / weights.sum())
    return centroids


def _compute_spherical_centroids(lat_lon: Matrix, result: HdbscanClustering) -> Floats:
    """The direction of each cluster's weighted mean unit vector, in degrees."""
    centroids = np.empty((result.n_clusters, 2))
    for centroid, rows in zip(centroids, result.indices(), strict=True):
        lat, lon = lat_lon[rows].T.astype(np.float64)
        vector = to_unit_vectors(lat, lon) @ result.probabilities[rows]
        mean_lat, mean_lon = to_lat_lon(vector)
        centroid[:] = mean_lat, align_longitudes(mean_lon, lon.min(), lon.max(), 180)
    return centroids


def find_medoids(result: HdbscanClustering) -> Indices:
    """The index of each cluster's row with the least weighted sum of distances to the others."""
    points, metric, params = result._dataset.backend.export_state()
    if metric == "geo":
        points, metric = np.radians(points, dtype=np.float64), "haversine"
    elif metric == "sokalmichener":  # SciPy has only its synonym
        metric = "rogerstanimoto"

    def find_medoid(rows: Indices) -> Any:
        members = points[rows]
        if members.dtype.itemsize < 8:  # scikit-learn would compute in float32
            members = members.astype(np.float64)
        blocks = pairwise_distances_chunked(
            members, metric=metric, working_memory=_WORKING_MEMORY_MIB, **params
        )
        weights = result.probabilities[rows]
        return rows[np.concatenate([(block * weights).sum(axis=1) for block in blocks]).argmin()]

    return np.fromiter(map(find_medoid, result.indices()), np.intp)
