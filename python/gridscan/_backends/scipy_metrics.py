"""The metrics that scikit-learn's DBSCAN names and the engine lacks, as SciPy defines them."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from gridscan import _native
from gridscan._backends import formulas
from gridscan._backends.blocks import BLOCK_VALUES, DistanceBlock, create_sparse_block
from gridscan._backends.boolean_metrics import BOOLEAN_FORMULAS, BooleanDistances
from gridscan._backends.candidates import MAX_TREE_COLUMNS, CandidateIndex
from gridscan._backends.embeddings import Embedding, create_embedding
from gridscan._backends.native import DenseBackend
from gridscan._backends.pairwise import PairwiseBackend, compute_row_keys
from gridscan._backends.protocol import Bracket, Queries
from gridscan._backends.symmetry import SymmetricPairCache
from gridscan._backends.threads import compute_in_tasks
from gridscan._errors import Argument, ArgumentValueError, Row
from gridscan._optional import import_optional
from gridscan._types import Floats, Indices, Mask
from gridscan._validation.arrays import convert_to_exact_rows
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import Metric
from gridscan._validation.metric_params import add_default_params, convert_metric_params
from gridscan._validation.parameters import Settings
from gridscan._validation.points import Points

_MIN_PRUNED_ROWS = 256  # with fewer rows, computing all pairs is fastest
_MAX_TERM = 1e280  # `abs(value) ** exponent` must be between the reciprocal of this and this


class ScipyBackend(PairwiseBackend):
    """`rows` are 0 and 1 for a boolean metric, standardized for correlation, and 0 if missing."""

    def __init__(
        self, X: Any, metric: Metric, params: Mapping[str, Any], skip_missing: bool
    ) -> None:
        self._cdist: Callable[..., Floats] = import_optional(
            "scipy.spatial.distance", "sklearn"
        ).cdist
        if is_sparse(X):
            raise ArgumentValueError(
                t"{Argument('X')} is sparse, which metric {metric.name!r} does not support: "
                t"use {Argument('X')}.toarray(), or a callable"
            )
        super().__init__(X, metric, skip_missing)
        self.params = convert_metric_params(metric.name, params, self.float_rows.shape[1])
        self.rows = self._preprocess_rows("X", self.float_rows, self.is_missing)
        self.params = add_default_params(metric.name, self.params, self.rows[~self.is_missing])
        self._uses_matrix_product = metric.name in BOOLEAN_FORMULAS and "w" not in self.params

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        is_pruned = self._uses_matrix_product or self._select_candidate_index(eps)
        if is_pruned or self.row_count < _MIN_PRUNED_ROWS or eps == math.inf:
            callback = self._create_callback(self.rows, eps, n_jobs)
        else:

            def compute_matrix(queries: Indices, targets: Indices) -> Floats:
                return self._compute_in_threads(
                    self.rows[queries], self.rows.take(targets, 0), n_jobs
                )

            cache = SymmetricPairCache(compute_matrix, self.row_count, eps)
            size = min(max(32, BLOCK_VALUES // self.row_count), self.row_count // 6)
            callback = _native.DistanceCallback.from_blocks(
                cache.compute_block, self.row_count, size
            )
        return _native.Dataset.from_callback(callback, attributes.to_native(self.is_missing), True)

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        rows, is_missing = self._convert_query_rows(Y, settings.eps)
        callback = self._create_callback(rows, settings.eps, settings.n_jobs)
        return Queries(callback, len(rows), is_missing, partial(compute_row_keys, rows))

    def compute_distances_from(self, row: int, targets: Indices) -> Floats:
        return self._compute_matrix(self.rows[[row]], self.rows[targets]).ravel()

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        for cache_name in "_boolean_distances", "_candidate_index":
            vars(self).pop(cache_name, None)

    @np.errstate(all="ignore")
    def bracket_eps(self, eps: float) -> Bracket | None:
        embedding = self._embedding
        if embedding is None or not embedding.is_isometric:
            return None
        embedded, radius = embedding.transform(self.rows), embedding.get_radius(eps, self.rows)
        embedded[self.is_missing] = 0
        error = embedding.compute_error_bound(embedded, radius)
        if not (error < radius / 1000 and abs(math.log10(radius)) * embedding.p < 100):
            return None
        embedded[self.is_missing] = np.nan
        norm = Metric("euclidean") if embedding.p == 2 else Metric("minkowski", embedding.p)
        backend = DenseBackend(Points(embedded), norm, True)
        return Bracket(backend, float(radius - error), float(radius + error))

    def _convert_query_rows(self, Y: Any, eps: float) -> tuple[Any, Mask]:
        rows, is_missing = self.convert_float_queries(Y, eps)
        return self._preprocess_rows("Y", rows, is_missing), is_missing

    @np.errstate(all="ignore")
    def _preprocess_rows(self, name: str, rows: Floats, is_missing: Mask) -> Any:
        metric = self.metric.name
        if metric in BOOLEAN_FORMULAS:
            rows = (rows != 0).astype(np.float32 if rows.shape[1] <= 2**24 else np.float64)
        elif metric == "correlation":
            rows = formulas.standardize_rows(rows, self.params.get("w"))
        if is_missing.any():
            rows = np.where(is_missing[:, None], 0, rows)
        if metric not in (*BOOLEAN_FORMULAS, "correlation", "hamming"):
            exponent = self.params.get("p", 1 if metric in formulas.PAIRED_FORMULAS else 2)
            _validate_magnitudes(name, rows, exponent if 1 < exponent < math.inf else 1)
        return rows

    def _create_callback(
        self, rows: Any, eps: float, n_jobs: int | None
    ) -> _native.DistanceCallback:
        index = self._select_candidate_index(eps)

        @np.errstate(all="ignore")
        def compute_block(indices: Indices) -> DistanceBlock:
            queries = rows[indices]
            if self._uses_matrix_product:
                return self._boolean_distances.compute_block(queries, eps)
            if index and np.isfinite(queries).all():
                pairs = index.find_candidates(queries, eps, _native.get_thread_count(n_jobs))
                return create_sparse_block(
                    len(queries), *pairs, self._compute_pairs(queries, *pairs)
                )
            return self._compute_in_threads(queries, self.rows, n_jobs)

        block_row_count = max(8, BLOCK_VALUES // max(self.row_count, 1)) * (8 if index else 1)
        return _native.DistanceCallback.from_blocks(compute_block, len(rows), block_row_count)

    @np.errstate(all="ignore")
    def _compute_matrix(self, queries: Floats, targets: Floats) -> Floats:
        """The reference distance from each of `queries` to each of `targets`."""
        name = self.metric.name
        if name == "nan_euclidean":
            return formulas.compute_nan_euclidean(queries, targets)
        if name == "correlation":
            return np.minimum(self._cdist(queries, targets, "sqeuclidean") / 2, 2)
        if name in BOOLEAN_FORMULAS:
            queries, targets = queries.astype(bool), targets.astype(bool)
        scipy_name = "rogerstanimoto" if name == "sokalmichener" else name
        return self._cdist(queries, targets, scipy_name, **self.params)

    def _compute_in_threads(self, queries: Floats, targets: Floats, n_jobs: int | None) -> Floats:
        pair_cost = queries.shape[1] ** (2 if self.metric.name == "mahalanobis" else 1)
        return compute_in_tasks(self._compute_matrix, queries, targets, pair_cost, n_jobs)

    def _compute_pairs(self, queries: Floats, sources: Indices, targets: Indices) -> Floats:
        """The reference distances of selected pairs, under a metric that has an embedding."""
        origin = np.zeros((1, queries.shape[1]))
        formula = formulas.PAIRED_FORMULAS.get(self.metric.name) or (
            lambda a, b: self._compute_matrix(origin, b - a).ravel()
        )
        distances, step = np.empty(len(sources)), BLOCK_VALUES // 16 // queries.shape[1] + 1
        for batch in (slice(start, start + step) for start in range(0, len(sources), step)):
            distances[batch] = formula(
                queries.take(sources[batch], 0), self.rows.take(targets[batch], 0)
            )
        return distances

    def _select_candidate_index(self, eps: float) -> CandidateIndex | None:
        if self.row_count < _MIN_PRUNED_ROWS or (embedding := self._embedding) is None:
            return None
        if self.rows.shape[1] > MAX_TREE_COLUMNS and embedding.p != 2:
            return None
        is_bounded = np.max(embedding.get_radius(eps, self.rows[:1])) < math.inf
        return self._candidate_index if is_bounded else None

    @cached_property
    def _boolean_distances(self) -> BooleanDistances:
        return BooleanDistances(self.rows, self.metric.name)

    @cached_property
    @np.errstate(all="ignore")
    def _embedding(self) -> Embedding | None:
        origin = self.rows[self.is_missing.argmin()] if self.row_count else 0
        return create_embedding(self.metric.name, self.params, origin)

    @cached_property
    @np.errstate(all="ignore")
    def _candidate_index(self) -> CandidateIndex | None:
        assert self._embedding is not None
        embedded = self._embedding.transform(self.rows)
        return CandidateIndex(self._embedding, embedded) if np.isfinite(embedded).all() else None


class HammingBackend(ScipyBackend):
    """Compares integers that float64 would round, by replacing each distinct value with an id."""

    points: Points

    def __init__(
        self, X: Any, metric: Metric, params: Mapping[str, Any], skip_missing: bool
    ) -> None:
        super().__init__(X, metric, params, skip_missing)
        self.exact_rows = convert_to_exact_rows("X", X, None)
        if self.exact_rows is not None:
            self.points = self.points._replace(rounding_error=0.0)
            self.rows = self._encode_values(self.exact_rows)

    def _convert_query_rows(self, Y: Any, eps: float) -> tuple[Any, Mask]:
        rows, is_missing = super()._convert_query_rows(Y, math.inf)
        exact_rows = convert_to_exact_rows("Y", Y, self.exact_rows)
        if self.exact_rows is not None:
            return self._encode_values(exact_rows), is_missing
        if exact_rows is not None:  # a value that was rounded equals no clustered value
            rows[exact_rows.astype(object) - np.array(self.points.shift or 0, object) != rows] = (
                np.inf
            )
        return rows, is_missing

    def _encode_values(self, rows: Any) -> Floats:
        """For each value, the index of a clustered row that has it in the same column, or -1."""
        value_ids = np.empty(rows.shape)
        for fitted_column, column, out in zip(self.exact_rows.T, rows.T, value_ids.T, strict=False):
            index_by_value = {value: index for index, value in enumerate(fitted_column.tolist())}
            out[:] = [index_by_value.get(value, -1) for value in column.tolist()]
        return value_ids


def create_scipy_backend(
    X: Any, metric: Metric, params: Mapping[str, Any], skip_missing: bool
) -> ScipyBackend:
    """The backend that computes `metric` in Python."""
    backend_type = HammingBackend if metric.name == "hamming" else ScipyBackend
    return backend_type(X, metric, params, skip_missing)


def _validate_magnitudes(name: str, rows: Floats, exponent: float) -> None:
    """Reject a row whose largest value overflows or underflows when raised to `exponent`."""
    limit = _MAX_TERM ** (1 / exponent)
    magnitudes = np.fmax.reduce(abs(rows), axis=1)
    if (is_extreme := (magnitudes > limit) | ((magnitudes < 1 / limit) & (magnitudes > 0))).any():
        row = int(is_extreme.argmax())
        raise ArgumentValueError(
            t"{Argument(name)} has values of magnitude {magnitudes[row]:g} in row {Row(row)}, "
            t"but this metric requires {1 / limit:g} to {limit:g}: rescale it"
        )
