"""HDBSCAN as docs/the-answer.md defines it, from a full matrix and without a spanning tree."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from support.reference import find_k_distance, k_distances


@dataclass(eq=False)
class Cluster:
    rows: np.ndarray
    birth_level: float
    parent: Cluster | None = None
    children: list[Cluster] = field(default_factory=list)
    end_level: float = math.inf
    stability: float = 0.0

    def list_subtree(self):
        return [self, *(node for child in self.children for node in child.list_subtree())]

    def list_ancestors(self):
        return [self.parent, *self.parent.list_ancestors()] if self.parent else []


class Result(NamedTuple):
    labels: np.ndarray
    probabilities: np.ndarray
    outlier_scores: np.ndarray
    core_distances: np.ndarray
    thresholds: list[float]  # by label: the greatest mutual reachability at which a new row joins
    stabilities: list[float]  # by label


def compute_mutual_reachability(D, core_distances):
    """Infinity where `D` has NaN in both directions, and the core distances on the diagonal."""
    distances = np.nan_to_num(np.fmin(D, D.T), nan=np.inf, posinf=np.inf)
    np.fill_diagonal(distances, 0)
    return np.maximum(distances, np.maximum.outer(core_distances, core_distances))


def split_below(reachability, rows, level):
    """The components of the `rows` that are cores below `level`, joined by edges below it."""
    rows = rows[reachability[rows, rows] < level]
    count, labels = connected_components(reachability[np.ix_(rows, rows)] < level, directed=False)
    return [rows[labels == label] for label in range(count)]


def find_last_level(reachability, rows):
    """The least eps at which `rows` are one component of cores."""
    block = reachability[np.ix_(rows, rows)]
    costs, is_reached, level = block[0].copy(), np.zeros(len(rows), bool), 0.0
    for _ in rows:
        nearest = np.flatnonzero(~is_reached)[costs[~is_reached].argmin()]
        level, is_reached[nearest] = max(level, costs[nearest]), True
        costs = np.minimum(costs, block[nearest])
    return level


def list_finite_levels(reachability, rows):
    """Every eps at which one of `rows` becomes a core, or two components of them merge."""
    levels, components = set(reachability[rows, rows]), [rows]
    for component in components:
        levels.add(level := find_last_level(reachability, component))
        components += split_below(reachability, component, level)
    return [level for level in levels if level < math.inf]


class CondensedTree:
    """The clusters of one group."""

    def __init__(self, reachability, rows, weights, min_cluster_size):
        self.weights, self.exits = weights, {}  # each row's last cluster and level
        positive_levels = [level for level in list_finite_levels(reachability, rows) if level > 0]
        self.zero_level_lambda = 2 / min(positive_levels) if positive_levels else 1
        self.root = Cluster(rows, math.inf)
        steps = [(self.root, rows)]
        for cluster, members in steps:
            level = cluster.end_level = find_last_level(reachability, members)
            parts = split_below(reachability, members, level)
            parts = [part for part in parts if self.get_size(part) >= min_cluster_size]
            remaining_size = self.get_size(parts[0]) if len(parts) == 1 else 0
            lifetime = self.get_lambda(level) - self.get_lambda(cluster.birth_level)
            cluster.stability += (self.get_size(members) - remaining_size) * lifetime
            self.exits |= dict.fromkeys(members.tolist(), (cluster, level))
            if len(parts) == 1:
                steps.append((cluster, parts[0]))
            else:
                cluster.children = [Cluster(part, level, cluster) for part in parts]
                steps += [(child, child.rows) for child in cluster.children]

    def get_size(self, rows):
        return math.fsum(self.weights[rows])

    def get_lambda(self, level):
        return 1 / level if level else self.zero_level_lambda

    def select_clusters(self, method, epsilon, max_cluster_size, allow_single_cluster):
        def is_eligible(cluster):
            return allow_single_cluster or cluster is not self.root

        def select_most_stable(cluster):
            results = [select_most_stable(child) for child in cluster.children]
            stability_below = math.fsum(stability for stability, _ in results)
            fits = self.get_size(cluster.rows) <= (max_cluster_size or math.inf)
            if is_eligible(cluster) and fits and cluster.stability >= stability_below:
                return cluster.stability, [cluster]
            return stability_below, [node for _, clusters in results for node in clusters]

        def apply_epsilon(cluster):
            ancestors = list(filter(is_eligible, cluster.list_ancestors()))
            if cluster.birth_level >= epsilon or not ancestors:
                return cluster
            return next((node for node in ancestors if node.birth_level > epsilon), ancestors[-1])

        leaves = [
            node for node in self.root.list_subtree() if is_eligible(node) and not node.children
        ]
        selected = select_most_stable(self.root)[1] if method == "eom" else leaves
        selected = set(map(apply_epsilon, selected))
        return [node for node in selected if selected.isdisjoint(node.list_ancestors())]


def hdbscan(
    D,
    min_cluster_size=5,
    min_samples=None,
    *,
    sample_weight=None,
    groups=None,
    cluster_selection_method="eom",
    cluster_selection_epsilon=0.0,
    max_cluster_size=None,
    allow_single_cluster=False,
):
    """NaN in `D` is no edge, and on the diagonal marks a missing row. `D` must mask the groups."""
    weights = np.ones(len(D)) if sample_weight is None else np.asarray(sample_weight, float)
    groups = np.zeros(len(D)) if groups is None else np.asarray(groups)
    core_distances = k_distances(D, min_samples or min_cluster_size, sample_weight)
    reachability, is_present = compute_mutual_reachability(D, core_distances), D.diagonal() >= 0
    probabilities, outlier_scores = np.zeros(len(D)), np.where(is_present, 0, np.nan)
    epsilon, found = cluster_selection_epsilon, []

    for group in np.unique(groups[is_present]):
        rows = np.flatnonzero(is_present & (groups == group))
        if math.fsum(weights[rows]) < min_cluster_size:
            continue
        tree = CondensedTree(reachability, rows, weights, min_cluster_size)
        for row, (cluster, level) in tree.exits.items():
            peak = max(tree.get_lambda(node.end_level) for node in cluster.list_subtree())
            outlier_scores[row] = 1 - tree.get_lambda(level) / peak if peak else 0

        for cluster in tree.select_clusters(
            cluster_selection_method, epsilon, max_cluster_size, allow_single_cluster
        ):
            max_level = math.inf if cluster.parent else epsilon or cluster.end_level
            members = [row for row in cluster.rows if tree.exits[row][1] <= max_level]
            levels = [tree.exits[row][1] for row in members]
            end_lambda = tree.get_lambda(cluster.end_level)
            probabilities[members] = [
                min(1, tree.get_lambda(level) / end_lambda) if end_lambda else 1 for level in levels
            ]
            levels += [
                node.end_level for node in cluster.list_subtree() if node.end_level <= max_level
            ]
            threshold = np.nextafter(cluster.birth_level, 0)
            if cluster.birth_level == math.inf:
                threshold = max(filter(math.isfinite, levels), default=0)
            if members:
                found.append((members, threshold, cluster.stability))

    labels, found = np.full(len(D), -1), sorted(found)
    for label, (members, *_) in enumerate(found):
        labels[members] = label
    thresholds = [threshold for _, threshold, _ in found]
    stabilities = [stability for *_, stability in found]
    return Result(labels, probabilities, outlier_scores, core_distances, thresholds, stabilities)


def predict(D, result, min_samples, sample_weight=None, is_equal=None):
    """The labels of new rows, from their distances to the fitted ones."""
    weights = np.ones(D.shape[1]) if sample_weight is None else np.asarray(sample_weight, float)
    labels, is_equal = np.full(len(D), -1), D == 0 if is_equal is None else is_equal
    for row, distances in enumerate(D):
        candidates = np.flatnonzero(distances >= 0)
        if is_equal[row].any():
            labels[row] = result.labels[is_equal[row].argmax()]
        elif len(candidates):
            core_distance = find_k_distance(np.r_[0, distances], np.r_[1, weights], min_samples)
            reachability = np.maximum(np.maximum(distances, result.core_distances), core_distance)
            best = candidates[np.lexsort([distances[candidates], reachability[candidates]])[0]]
            label = result.labels[best]
            if label >= 0 and reachability[best] <= result.thresholds[label]:
                labels[row] = label
    return labels
