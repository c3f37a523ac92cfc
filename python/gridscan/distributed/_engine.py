"""Every call from this package into the Rust engine."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan import _native
from gridscan._types import Floats, Indices, Labels, Mask
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan.distributed._rows import RowBatch

MAX_ROWS = _native.MAX_ROWS
NO_GROUP = _native.NO_GROUP


class LocalEngine(NamedTuple):
    """A metric and DBSCAN settings, with the engine's operations on one batch of rows."""

    metric: Metric
    settings: Settings
    periods: list[float] | None = None  # of each column, with 0 for an open axis
    eps_time: int | float | None = None  # in the unit and type of `RowBatch.times`

    @property
    def search_radius(self) -> float:
        """The largest difference between two neighbours along an axis of `embed_rows`."""
        return _native.max_axis_offset(*self.metric, self.settings.eps)

    @property
    def is_translation_invariant(self) -> bool:
        """Whether distances depend only on coordinate differences."""
        return self.metric.is_translation_invariant

    @property
    def isolates_zero_vectors(self) -> bool:
        """Whether a zero vector has no neighbour, not even another zero vector."""
        return self.metric.name == "cosine" and self.settings.eps < 1

    def with_settings(self, **changes: Any) -> LocalEngine:
        """Return a copy in which `changes` replace the settings of the same names."""
        return self._replace(settings=self.settings._replace(**changes))

    def with_metric(self, name: str) -> LocalEngine:
        """Return a copy that uses the metric `name`."""
        return self._replace(metric=Metric(name))

    def validate_rows(self, rows: RowBatch, skip_missing: bool) -> None:
        """Raise `ValueError` if a coordinate or a weight is invalid for the metric."""
        self._create_dataset(rows, skip_missing).validate(1)

    def embed_rows(self, rows: RowBatch) -> Floats:
        """Return coordinates in which the metric is a norm, within [0, period) if periodic."""
        if self.periods is not None:
            points = rows.points.astype(np.float64)
            for values, period in zip(points.T, self.periods, strict=True):
                if period:
                    values %= period
                    values[values == period] = 0  # the rounded remainder of a tiny negative value
            return points
        if self.is_translation_invariant:
            return rows.points.astype(np.float64, copy=False)
        return self._create_dataset(rows._replace(weights=None)).embedded(self.settings.n_jobs)

    def find_isolated_rows(self, rows: RowBatch) -> Mask:
        """Mark the rows that are not neighbours of their own duplicates."""
        if self.isolates_zero_vectors:
            return np.asarray(~rows.points.any(axis=1))
        return np.zeros(rows.row_count, bool)

    def cluster_rows(
        self, rows: RowBatch, core_eligibility_mask: Mask | None = None
    ) -> tuple[Labels, Mask]:
        """Return the labels and the core mask."""
        return self._create_dataset(rows).cluster(*self.settings, None, core_eligibility_mask)[:2]

    def label_cores(self, rows: RowBatch) -> Labels:
        """Return each core's cluster, numbered by first core, and -1 for every other row."""
        return self.with_settings(border="noise").cluster_rows(rows)[0]

    def label_borders(self, cores: RowBatch, labels: Labels, queries: RowBatch) -> Labels:
        """Label `queries` by the border rule, from the `cores` whose label is not -1."""
        eps, _, algorithm, border, n_jobs = self.settings
        dataset = self._create_dataset(cores._replace(weights=None))
        predictor = dataset.predictor(labels, labels >= 0, eps, algorithm, border, n_jobs)
        attributes = self._create_attributes(queries._replace(weights=None))
        return predictor.predict(_align_array(queries.points), attributes, n_jobs)

    def _create_dataset(self, rows: RowBatch, skip_missing: bool = False) -> _native.Dataset:
        points, attributes = _align_array(rows.points), self._create_attributes(rows)
        return _native.Dataset(points, *self.metric, attributes, skip_missing, self.periods)

    def _create_attributes(self, rows: RowBatch) -> _native.RowAttributes:
        weights, groups, times = map(_align_array, (rows.weights, rows.groups, rows.times))
        return _native.RowAttributes(weights, groups, times, self.eps_time)


def build_label_map(cluster_sizes: NDArray[np.int64], min_cluster_size: int) -> Labels:
    """Return each cluster's new label, or -1 if it is smaller than `min_cluster_size`."""
    return _native.build_label_map(cluster_sizes, min_cluster_size)


def find_connected_components(node_count: int, edges: Indices) -> Indices:
    """Return the lowest node of each node's component. `edges` has shape (2, edge_count)."""
    sources, targets = np.ascontiguousarray(edges, np.int64)
    return _native.find_components(node_count, sources, targets)


def _align_array(array: Any) -> Any:
    """Copy `array` if necessary: a deserialised buffer can start at any byte offset."""
    return None if array is None else np.require(array, requirements=["C", "A"])
