"""Partitions of the hierarchy, each reduced to the cluster sizes of a fixed sample of rows."""

import math

import numpy as np

from gridscan import _native
from gridscan._sampling import sample_rows
from gridscan._types import Floats, Labels
from gridscan._validation.attributes import Attributes
from gridscan._validation.selection import Selection

_MAX_SAMPLE_ROWS = 4096
_LARGE_DUPLICATE_SET_FRACTION = 1 / 30  # of its group's weight


class HierarchyCuts:
    """Measures the clusters of a sample of rows, in cuts and in HDBSCAN's selections.

    Weights and duplicates act through the hierarchy's levels alone. In a cluster's size, a row of
    positive weight counts once, and so does a set of duplicates that is a cluster at every `eps`.

    Attributes
    ----------
    row_levels : array with one value per row
        The least positive `eps` at which the row's cluster appears or grows.
    sample : array of row indices
    group_sizes : array with one value per row of `sample`
    is_mostly_duplicates : bool
        Whether nine tenths of the total weight are in large sets of duplicates.
    """

    def __init__(
        self, hierarchy: _native.Hierarchy, attributes: Attributes, n_jobs: int | None
    ) -> None:
        self.hierarchy, self._n_jobs = hierarchy, n_jobs
        self.row_levels = core_distances = hierarchy.get_core_distances()
        can_be_core = np.isfinite(core_distances)
        weights = np.where(can_be_core, 1 if attributes.weights is None else attributes.weights, 0)
        group_ids = can_be_core * (0 if attributes.groups is None else attributes.groups.ids)
        is_counted, self.is_mostly_duplicates = weights > 0, False

        if (is_duplicate := core_distances == 0).any():
            labels = hierarchy.extract_dbscan(math.ulp(0), n_jobs)[0]
            merge_levels = _find_merge_levels(hierarchy, labels)
            self.row_levels = np.where(is_duplicate, merge_levels[labels], core_distances)
            min_weights = np.bincount(group_ids, weights) * _LARGE_DUPLICATE_SET_FRACTION
            set_weights = np.bincount(labels + 1, weights)[labels + 1]
            is_large = is_duplicate & (set_weights >= min_weights[group_ids])
            self.is_mostly_duplicates = bool(weights[is_large].sum() >= 0.9 * weights.sum())
            # Clusters are numbered by their first row, so the running maximum rises at that row.
            is_first = np.diff(np.maximum.accumulate(labels), prepend=-1) > 0
            is_counted = np.where(is_duplicate, is_first, is_counted)

        is_all_counted = np.array_equal(is_counted, can_be_core)
        self._counts = None if is_all_counted else is_counted.astype(np.float64)
        if attributes.weights is not None or not is_all_counted:
            native_attributes = attributes._replace(weights=self._counts).to_native()
            self.hierarchy = _native.Hierarchy(
                core_distances, *hierarchy.get_edges(), native_attributes, n_jobs
            )
        rows = np.flatnonzero(is_counted & np.isfinite(self.row_levels))
        self.sample = sample_rows(rows, _MAX_SAMPLE_ROWS)
        self.group_sizes = np.bincount(group_ids, is_counted)[group_ids[self.sample]]

    def measure_cut(self, eps: float) -> Floats:
        """`measure_clusters` for the cores' clusters at `eps`."""
        return self.measure_clusters(self.hierarchy.extract_dbscan(eps, self._n_jobs)[0])

    def measure_clusters(self, labels: Labels) -> Floats:
        """For each row of `sample`, the other rows of its cluster as a fraction of its group."""
        sizes = np.bincount(labels + 1, self._counts)
        sizes[0] = 1  # a noise row is a singleton
        fractions: Floats = (sizes[labels[self.sample] + 1] - 1) / self.group_sizes
        return fractions

    def select_clusters(self, selection: Selection) -> tuple[Labels, Floats, Floats]:
        """HDBSCAN's labels and probabilities, and the `eps` at which each cluster merges."""
        labels, probabilities, _, levels, _ = self.hierarchy.extract_hdbscan(
            selection, self._n_jobs
        )
        return labels, probabilities, levels


def _find_merge_levels(hierarchy: _native.Hierarchy, labels: Labels) -> Floats:
    """The least positive level of an edge at each label's rows. The last entry is for noise."""
    edge_rows, levels = hierarchy.get_edges()
    merge_levels = np.full(labels.max() + 2, np.inf)
    np.minimum.at(merge_levels, labels[edge_rows], np.where(levels, levels, np.inf).repeat(2))
    return merge_levels
