"""Validated data and the engine's operations on it. A new operation is a method of `Dataset`."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gridscan import _native
from gridscan._backends import create_backend, set_boxsize, swap_operands
from gridscan._backends.protocol import Backend, Bracket, Queries
from gridscan._progress import scale_progress
from gridscan._types import Floats, Labels, Mask, MetricLike, ProgressCallback
from gridscan._validation.attributes import Attributes, convert_attributes
from gridscan._validation.parameters import MISSING_POLICIES, Settings, validate_choice

type Clusters = tuple[Labels, Mask, int]  # the labels, the core mask and the number of clusters
type Predictor = Callable[[Any, Any, Any], Labels]  # takes `Y`, `groups` and `time`


class Dataset(NamedTuple):
    """Rows under a metric, with their weights, groups and times."""

    backend: Backend
    attributes: Attributes

    def get_params(self, settings: Settings) -> dict[str, Any]:
        """The arguments that every call shares, except the per-row arrays."""
        _, metric, stored_params = self.backend.export_state()
        metric_params = {
            key: value.copy() if isinstance(value, np.ndarray) else value
            for key, value in stored_params.items()
        }
        times, periods = self.attributes.times, self.backend.periods
        return {
            "min_samples": settings.min_samples,
            "metric": metric,
            "p": metric_params.pop("p") if metric == "minkowski" else None,
            "metric_params": metric_params or None,
            "eps_time": None if times is None else times.window.to_argument(),
            "boxsize": None if periods is None else tuple(periods),
            "missing": "noise" if self.attributes.skip_missing else "raise",
            "algorithm": settings.algorithm,
            "n_jobs": settings.n_jobs,
        }

    def cluster(self, settings: Settings, progress: ProgressCallback | None = None) -> Clusters:
        """Run DBSCAN."""
        backend, attributes = self
        eps, min_samples, algorithm, border, n_jobs = settings
        if backend.points is not None:
            backend.points.validate_rounding_error("X", eps)
        if (bracket := backend.bracket_eps(eps)) is not None:
            if clusters := self._try_bracketed_clustering(bracket, settings, progress):
                return clusters
            progress = scale_progress(progress, 0.5, 1)
        dataset = backend.create_dataset(attributes, eps, n_jobs)
        return dataset.cluster(eps, min_samples, algorithm, border, n_jobs, progress)

    def compute_k_distances(
        self,
        settings: Settings,
        progress: ProgressCallback | None = None,
        query_mask: Mask | None = None,
    ) -> Floats:
        """For each row, the least `eps` that makes it a core. Outside `query_mask` it may be 0."""
        _, min_samples, algorithm, _, n_jobs = settings
        dataset = self.backend.create_dataset(self.attributes, math.inf, n_jobs)
        distances = dataset.k_distances(min_samples, algorithm, n_jobs, progress, query_mask)
        if (points := self.backend.points) is not None and points.rounding_error:
            computed = distances if query_mask is None else distances[query_mask]
            points.validate_rounding_error("X", float(np.nanmedian(computed)))
        return distances

    def build_hierarchy(
        self, settings: Settings, progress: ProgressCallback | None = None
    ) -> _native.Hierarchy:
        """The DBSCAN clusters for every `eps`."""
        _, min_samples, algorithm, _, n_jobs = settings
        dataset = self.backend.create_dataset(self.attributes, math.inf, n_jobs)
        hierarchy = dataset.build_hierarchy(min_samples, algorithm, n_jobs, progress)
        points = self.backend.points
        if points is not None and points.rounding_error and len(levels := hierarchy.get_edges()[1]):
            points.validate_rounding_error("X", float(np.median(levels)))
        return hierarchy

    def find_nearest(
        self,
        queries: Queries,
        query_attributes: Attributes,
        settings: Settings,
        progress: ProgressCallback | None = None,
    ) -> tuple[Labels, Floats]:
        """For each query, the nearest of these rows within `eps` and its distance."""
        eps, _, algorithm, _, n_jobs = settings
        attributes = self.attributes.convert_times(query_attributes.time_dtype)
        dataset = self.backend.create_dataset(attributes, eps, n_jobs)
        native_attributes = query_attributes.to_native(queries.is_missing)
        indices, distances = dataset.find_nearest(
            queries.rows, native_attributes, eps, algorithm, n_jobs, progress
        )
        for name, points in ("X", self.backend.points), ("Y", queries.points):
            if points is not None and points.rounding_error:
                scale = eps if eps < math.inf else _compute_finite_median(distances)
                points.validate_rounding_error(name, scale)
        return indices, distances

    def find_nearest_rows(self, is_query: Mask, is_reference: Mask, settings: Settings) -> Labels:
        """For each `is_query` row, the nearest `is_reference` row within `eps`. Otherwise -1."""
        # The stored rows are already converted, so their new backend has no shift and no swap.
        X, metric, params = self.backend.export_state()
        backend = create_backend(
            X, swap_operands(metric), None, params, self.attributes.skip_missing, settings.n_jobs
        )
        backend.periods = self.backend.periods
        reference = Dataset(backend, self.attributes._replace(is_excluded=~is_reference))
        query_attributes = self.attributes._replace(is_excluded=~is_query)
        queries = backend.convert_queries(X, settings)
        return reference.find_nearest(queries, query_attributes, settings)[0]

    def create_predictor(self, labels: Labels, is_core: Mask, settings: Settings) -> Predictor:
        """The function that labels new rows by DBSCAN's border rule."""
        eps, _, algorithm, border, n_jobs = settings

        def index_cores(dataset: _native.Dataset) -> _native.Predictor:
            return dataset.predictor(labels, is_core, eps, algorithm, border, n_jobs)

        return self._wrap_predictor(index_cores, labels, is_core, settings)

    def create_hdbscan_predictor(
        self, core_distances: Floats, labels: Labels, thresholds: Floats, settings: Settings
    ) -> Predictor:
        """The function that labels new rows by least mutual reachability."""
        _, min_samples, algorithm, _, n_jobs = settings

        def index_rows(dataset: _native.Dataset) -> _native.Predictor:
            return dataset.hdbscan_predictor(
                core_distances, labels, thresholds, min_samples, algorithm, n_jobs
            )

        # A precomputed matrix is not kept, so its backend no longer knows the missing rows.
        is_missing = np.isnan(core_distances)
        dataset = Dataset(self.backend, self.attributes._replace(is_excluded=is_missing))
        return dataset._wrap_predictor(index_rows, labels, ~is_missing, settings)

    def _wrap_predictor(
        self,
        create_index: Callable[[_native.Dataset], _native.Predictor],
        labels: Labels,
        is_core: Mask,
        settings: Settings,
    ) -> Predictor:
        """Convert new rows for the engine. One that equals an `is_core` row takes its label."""
        (backend, attributes), n_jobs = self, settings.n_jobs
        is_exact_dtype = cache(attributes.is_exact_time_dtype)

        @cache  # New rows with finer times than those of the cores need an index in their unit.
        def build_index(
            time_dtype: np.dtype[Any] | None,
        ) -> tuple[_native.Predictor, dict[Any, int]]:
            converted = attributes.convert_times(time_dtype)
            index = create_index(backend.create_dataset(converted, settings.eps, n_jobs))
            if (keys := backend.get_row_keys(is_core)) is None:
                return index, {}
            cores = np.flatnonzero(is_core)
            entries = zip(_add_attribute_keys(keys, converted, cores), cores.tolist(), strict=True)
            # Of equal cores, the one with the lowest label is inserted last.
            return index, dict(sorted(entries, key=lambda entry: -labels[entry[1]]))

        def predict(Y: Any, groups: Any, time: Any) -> Labels:
            rows, row_count, is_missing, compute_keys, _ = backend.convert_queries(Y, settings)
            query_attributes = attributes.convert_query_attributes(
                groups, time, row_count, is_exact_dtype
            )
            index, core_by_key = build_index(query_attributes.time_dtype)
            equal_cores = None
            if compute_keys is not None:
                keys = _add_attribute_keys(compute_keys(), query_attributes, slice(None))
                equal_cores = np.array([core_by_key.get(key, -1) for key in keys], np.int64)
                equal_cores[is_missing] = -1
            return index.predict(rows, query_attributes.to_native(is_missing), n_jobs, equal_cores)

        return predict

    def _try_bracketed_clustering(
        self, bracket: Bracket, settings: Settings, progress: ProgressCallback | None
    ) -> Clusters | None:
        """Cluster at both ends of `bracket`. If the results are equal, no rounding mattered."""
        weights = self.attributes.weights
        if settings.border == "nearest" or (weights is not None and (weights < 0).any()):
            return None  # the labels are not monotonic in `eps`, so equal ends prove nothing
        outer = Dataset(bracket.backend, self.attributes).cluster(
            settings._replace(eps=bracket.outer_eps), scale_progress(progress, 0, 0.25)
        )
        attributes = self.attributes
        if settings.border == "first":  # noise at `outer_eps` is also noise at `inner_eps`
            attributes = attributes._replace(is_excluded=outer[0] < 0)
        inner = Dataset(bracket.backend, attributes).cluster(
            settings._replace(eps=bracket.inner_eps), scale_progress(progress, 0.25, 0.5)
        )
        if (inner[0] != outer[0]).any() or (inner[1] != outer[1]).any():
            return None
        if progress is not None:
            progress(1.0)
        return inner


def convert_to_dataset(
    X: Any,
    *,
    metric: MetricLike,
    p: float | None,
    metric_params: Mapping[str, Any] | None,
    sample_weight: Any,
    groups: Any,
    time: Any,
    eps_time: Any,
    boxsize: Any,
    missing: str,
    n_jobs: int | None,
) -> Dataset:
    """Validate and convert the arguments that describe the data."""
    skip_missing = validate_choice("missing", missing, MISSING_POLICIES) == "noise"
    backend = create_backend(X, metric, p, metric_params, skip_missing, n_jobs)
    if boxsize is not None:
        set_boxsize(backend, boxsize)
    row_count = backend.row_count
    attributes = convert_attributes(sample_weight, groups, time, eps_time, row_count, skip_missing)
    return Dataset(backend, attributes)


def _compute_finite_median(distances: Floats) -> float:
    finite = distances[np.isfinite(distances)]
    return float(np.median(finite)) if len(finite) else math.inf


def _add_attribute_keys(keys: list[Any], attributes: Attributes, rows: Any) -> list[Any]:
    groups, times = attributes.groups, attributes.times
    if times is not None:
        keys = list(zip(times.to_native()[0][rows].tolist(), keys, strict=True))
    return keys if groups is None else list(zip(groups.ids[rows].tolist(), keys, strict=True))
