"""The definition in docs/the-answer.md, computed naively, from a full matrix."""

import math

import numpy as np
from scipy.spatial.distance import cdist

EARTH_RADIUS = 6_371_008.8


def compute_distances(A, B=None, metric="euclidean", p=None):
    """From each row of `A` to each row of `B`, or of `A` itself."""
    is_self_join = B is None
    A, B = (np.asarray(X, float).reshape(len(X), -1) for X in (A, A if B is None else B))
    if metric in ("haversine", "geo"):
        to_radians, radius = (np.radians, EARTH_RADIUS) if metric == "geo" else (np.asarray, 1)
        chords = cdist(to_unit_vectors(to_radians(A)), to_unit_vectors(to_radians(B)))
        return radius * 2 * np.arcsin(np.minimum(chords / 2, 1))
    if metric == "cosine":
        D = np.minimum(cdist(normalize_rows(A), normalize_rows(B), "sqeuclidean") / 2, 2)
        D[~A.any(axis=1)] = D[:, ~B.any(axis=1)] = 1
        if is_self_join:
            np.fill_diagonal(D, 0)
        return D
    if metric == "minkowski":
        return cdist(A, B, metric, p=p)
    return cdist(A, B, {"manhattan": "cityblock"}.get(metric, metric))


def compute_periodic_distances(A, B, boxsize, metric="euclidean", p=None):
    """From each row of `A` to each row of `B`, where a `boxsize` of 0 is an open axis."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    differences = []
    for a, b, period in zip(A.T, B.T, np.broadcast_to(boxsize, A.shape[1]), strict=True):
        d = abs(np.subtract.outer(a % period, b % period) if period else np.subtract.outer(a, b))
        differences.append(np.minimum(d, period - d).ravel() if period else d.ravel())
    lengths = compute_distances(np.transpose(differences), np.zeros((1, A.shape[1])), metric, p)
    return lengths.reshape(len(A), len(B))


def to_unit_vectors(coordinates):
    lat, lon = coordinates.T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def normalize_rows(X):
    lengths = cdist(X, np.zeros((1, X.shape[1])))
    return X / np.where(lengths > 0, lengths, 1)


def mask_other_groups(D, row_groups, column_groups):
    """NaN, which is within no eps, between rows of different groups."""
    if row_groups is None:
        return D
    return np.where(np.asarray(row_groups)[:, None] == np.asarray(column_groups), D, np.nan)


def mask_other_times(D, row_times, column_times, eps_time):
    """NaN between rows whose times are more than `eps_time` apart."""
    return np.where(abs(np.subtract.outer(row_times, column_times)) <= eps_time, D, np.nan)


def dbscan(D, eps, min_samples, sample_weight=None, border="first"):
    """The labels and the core flags. NaN in `D` is no neighbour."""
    near = eps >= D
    if sample_weight is None:
        is_core = near.sum(axis=1) >= min_samples
    else:
        weights = np.asarray(sample_weight, float)
        is_core = np.array([math.fsum(weights[row]) >= min_samples for row in near], bool)

    labels, cluster = np.full(len(D), -1), 0
    for seed in np.flatnonzero(is_core):
        if labels[seed] < 0:
            labels[seed], queue = cluster, [seed]
            for core in queue:
                reached = np.flatnonzero(near[core] & (labels < 0))
                labels[reached] = cluster
                queue.extend(reached[is_core[reached]])
            cluster += 1
    if border != "first":
        others = predict(D.T[~is_core], labels, is_core, eps, border)
        labels[~is_core] = others if border == "nearest" else -1
    return labels, is_core


def predict(D, labels, is_core, eps, border="first", is_same_time=True):
    """The labels of new rows, from their distances to the clustered ones."""
    result, is_equal = np.full(len(D), -1), (D == 0) & is_same_time
    for row, to_cores in enumerate(D[:, is_core]):
        near = (to_cores <= eps) & (border != "noise")
        if border == "nearest" and near.any():
            near = to_cores == to_cores[near].min()
        elif is_equal[row, is_core].any():
            near = is_equal[row, is_core]
        if near.any():
            result[row] = labels[is_core][near].min()
    return result


def find_duplicates(D, eps, priority=None):
    """Each row's nearest kept row among those visited before it, and the distance to that row."""
    D, order = np.fmin(D, D.T), range(len(D))
    if priority is not None:
        order = sorted(order, key=priority.__getitem__, reverse=True)  # which is stable
    duplicate_of, distance, kept = np.arange(len(D)), np.zeros(len(D)), []
    for row in order:
        if near := [other for other in kept if D[row, other] <= eps]:
            duplicate_of[row] = min(near, key=D[row].__getitem__)
            distance[row] = D[row, duplicate_of[row]]
        else:
            kept.append(row)
    return duplicate_of, distance


def find_nearest(D, eps=np.inf):
    """For each row of `D`, the first column of least distance within `eps`, and that distance."""
    D = np.column_stack([np.full(len(D), np.inf), np.where(eps >= D, D, np.inf)])
    return D.argmin(axis=1) - 1, D.min(axis=1)


def build_label_map(labels, min_cluster_size):
    """Indexed by a label, noise included, its number once the small clusters are dropped."""
    kept = np.bincount(labels[labels >= 0]) >= min_cluster_size
    return np.append(np.where(kept, kept.cumsum() - 1, -1), -1)


def k_distances(D, min_samples, sample_weight=None):
    """For each row, the least eps that makes it a core."""
    weights = np.ones(len(D)) if sample_weight is None else np.asarray(sample_weight, float)
    result = np.array([find_k_distance(row, weights, min_samples) for row in D], float)
    return np.where(np.isnan(D.diagonal()), np.nan, result)


def find_k_distance(distances, weights, min_samples):
    """The least of `distances` within which the `weights` add up to `min_samples`."""
    order = np.argsort(distances)[: np.count_nonzero(~np.isnan(distances))]
    ranked = weights[order]
    # Rounding can only matter where the running sum is close.
    for last in np.flatnonzero(ranked.cumsum() >= min_samples * (1 - 1e-9)):
        if math.fsum(ranked[: last + 1]) >= min_samples:
            return distances[order[last]]
    return np.inf
