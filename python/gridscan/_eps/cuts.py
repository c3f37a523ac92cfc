"""Partitions of the hierarchy, each reduced to the size of every tracked row's cluster.

The clusters that hold a row are nested, so the ratio of two such sizes is their Jaccard index.
"""

import math

import numpy as np

from gridscan import _native
from gridscan._sampling import sample_rows
from gridscan._types import Floats, Indices, Labels, Mask
from gridscan._validation.attributes import Attributes
from gridscan._validation.parameters import Settings
from gridscan._validation.selection import Selection

_MAX_TRACKED_ROWS = 4096
_LARGE_DUPLICATE_SET_FRACTION = 1 / 30  # of its group's weight
_MIN_LEAF_ROWS = 5


class HierarchyCuts:
    """Tracks a fixed sample of rows through cuts of one hierarchy.

    A large set of duplicates is a cluster at every `eps` and has no scale, so it is not tracked.

    Attributes
    ----------
    weights, scales : arrays with one value per tracked row
        The scale is the least positive `eps` at which the row's cluster appears or grows, if any.
    neighbor_count : float
        The number of rows of mean weight that make a core.
    large_duplicate_fraction : float
        The fraction of the rows that are in large sets of duplicates.
    """

    def __init__(
        self, hierarchy: _native.Hierarchy, attributes: Attributes, settings: Settings
    ) -> None:
        self.hierarchy, self._n_jobs = hierarchy, settings.n_jobs
        scales = hierarchy.get_core_distances()
        self.row_count, is_counted = len(scales), np.isfinite(scales)
        self._row_weights = self._groups = None
        if attributes.weights is not None:
            self._row_weights = np.where(is_counted, attributes.weights, 0)
            is_counted &= self._row_weights > 0
        if attributes.groups is not None:
            self._groups = np.where(is_counted, attributes.groups.ids, 0)
        weights = np.ones(len(scales)) if self._row_weights is None else self._row_weights
        group_weights = self._sum_by_group(is_counted * weights, np.arange(len(scales)))

        duplicate_weights, is_tracked = weights, is_counted
        if (is_duplicate := scales == 0).any():
            labels = hierarchy.extract_dbscan(math.ulp(0), self._n_jobs)[0]
            scales = np.where(is_duplicate, self._find_merge_levels(labels)[labels], scales)
            duplicate_weights = np.where(is_duplicate, self._sum_by_label(labels)[labels], weights)
            limit = (group_weights * _LARGE_DUPLICATE_SET_FRACTION).clip(2 * settings.min_samples)
            is_tracked = is_counted & ~(is_duplicate & (duplicate_weights >= limit))
        self.large_duplicate_fraction = 1 - int(is_tracked.sum()) / max(int(is_counted.sum()), 1)

        self._rows = rows = sample_rows(np.flatnonzero(is_tracked), _MAX_TRACKED_ROWS)
        self.weights, self.scales = weights[rows], scales[rows][np.isfinite(scales[rows])]
        self.neighbor_count = settings.min_samples / self.weights.mean() if len(rows) else 0
        self._duplicate_weights, self._group_weights = duplicate_weights[rows], group_weights[rows]
        self._group_row_counts = self._sum_by_group(is_tracked, rows)

    def measure_cuts(self, candidates: Floats) -> tuple[Floats, Floats]:
        """Each tracked row's cluster as a fraction of its group, and of the group's cores.

        Both are indexed by (candidate for `eps`, tracked row).
        """
        weights, totals = np.empty((2, len(candidates), len(self._rows)))
        for index, eps in enumerate(candidates.tolist()):
            labels, is_core, _ = self.hierarchy.extract_dbscan(eps, self._n_jobs)
            weights[index] = self._get_cluster_weights(labels)
            core_weights = is_core if self._row_weights is None else is_core * self._row_weights
            totals[index] = self._sum_by_group(core_weights, self._rows)
        # In place: a new matrix costs more in page faults than the arithmetic does.
        with np.errstate(divide="ignore", invalid="ignore"):
            dominance = np.divide(weights, totals, out=totals)
        np.copyto(dominance, 1, where=(weights == 0) | (dominance > 1))
        return np.divide(weights, self._group_weights, out=weights), dominance

    def measure_leaves(self, exponent: float) -> Floats:
        """Each tracked row's HDBSCAN leaf as a fraction of its group.

        The `min_cluster_size` is the row count of a typical group to the power `exponent`.
        """
        row_count = max(_MIN_LEAF_ROWS, int(np.median(self._group_row_counts) ** exponent))
        min_cluster_size = int(np.clip(row_count * self.weights.mean(), 1, 2**53))
        labels = self.hierarchy.extract_hdbscan(Selection(min_cluster_size, "leaf"), self._n_jobs)[
            0
        ]
        return self._get_cluster_weights(labels) / self._group_weights

    def _get_cluster_weights(self, labels: Labels) -> Floats:
        """For each tracked row; 0 if it is noise, or its cluster is only itself and duplicates."""
        weights = self._sum_by_label(labels)[labels[self._rows]]
        return np.where(weights > self._duplicate_weights, weights, 0.0)

    def _sum_by_label(self, labels: Labels) -> Floats:
        """The weight of each cluster, then 0 for noise."""
        sums = np.bincount(labels + 1, self._row_weights)
        return np.concatenate((sums[1:], [0.0]))

    def _sum_by_group(self, values: Floats | Mask, rows: Indices) -> Floats:
        """For each of `rows`, the sum of `values` over its group."""
        if self._groups is None:
            total = np.count_nonzero(values) if values.dtype == bool else values.sum()
            return np.full(len(rows), total, np.float64)
        return np.bincount(self._groups, values)[self._groups[rows]].astype(np.float64)

    def _find_merge_levels(self, labels: Labels) -> Floats:
        """The least positive level of an edge at each label's rows. The last entry is for noise."""
        edge_rows, levels = self.hierarchy.get_edges()
        merge_levels = np.full(labels.max() + 2, np.inf)
        np.minimum.at(merge_levels, labels[edge_rows], np.where(levels, levels, np.inf).repeat(2))
        return merge_levels
