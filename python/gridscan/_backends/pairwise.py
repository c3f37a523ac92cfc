"""The base of the backends that compute distances between feature rows in Python."""

from abc import abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np

from gridscan import _native
from gridscan._backends.native import DenseBackend, SparseBackend
from gridscan._backends.protocol import Backend, BackendState
from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._types import Columns, Floats, Indices, Labels, Mask
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import Metric
from gridscan._validation.points import Points, convert_coordinates, convert_query_coordinates
from gridscan._validation.sparse import convert_sparse_queries, convert_sparse_rows, get_entry_rows


class PairwiseBackend(Backend):
    """Holds a float64 copy of the rows, dense or CSR."""

    params: dict[str, Any]
    rows: Any  # the operands of the distance function
    exact_rows: Any = None  # `X` as integers if a value exceeds 2**53, else None

    def __init__(self, X: Any, metric: Metric, skip_missing: bool) -> None:
        if is_sparse(X):
            self.float_rows = convert_sparse_rows("X", X)
        else:
            points = convert_coordinates(X, metric, skip_missing)
            self.float_rows = points.values.astype(np.float64, copy=not points.is_owned)
            self.points = points._replace(values=self.float_rows, is_owned=True)
        self.metric = metric
        self.row_count = self.float_rows.shape[0]
        self.skip_missing = skip_missing
        self.is_missing = self.find_missing_rows("X", self.float_rows)

    @abstractmethod
    def compute_distances_from(self, row: int, targets: Indices) -> Floats:
        """The distance from the row with the index `row` to each of `targets`."""

    def convert_float_queries(self, Y: Any, eps: float) -> tuple[Any, Mask]:
        """`Y` in the form of `float_rows`, and the mask of its missing rows."""
        if self.points is None:
            rows = convert_sparse_queries(Y, self.float_rows, self.skip_missing)
        else:
            points = convert_query_coordinates(Y, self.points, self.metric, self.skip_missing)
            points.validate_rounding_error("Y", eps)
            rows = points.values.astype(np.float64)
        return rows, self.find_missing_rows("Y", rows)

    def find_missing_rows(self, name: str, rows: Any) -> Mask:
        """The mask of rows with a non-finite value, which are an error unless `skip_missing`."""
        values = rows.data if is_sparse(rows) else rows
        is_invalid = (
            np.isinf(values) if self.metric.name == "nan_euclidean" else ~np.isfinite(values)
        )
        is_missing = np.zeros(rows.shape[0], bool)
        if is_invalid.any():
            is_missing[
                get_entry_rows(rows)[is_invalid] if is_sparse(rows) else is_invalid.any(1)
            ] = True
            if not self.skip_missing:
                raise ArgumentValueError(
                    t"{Argument(name)} has NaN or infinity in row {Row(int(is_missing.argmax()))}: "
                    t"drop such rows, or pass {SKIP_MISSING}"
                )
        return is_missing

    def get_row_keys(self, row_mask: Mask) -> list[Hashable]:
        return compute_row_keys(self.rows[np.flatnonzero(row_mask)])

    def export_state(self) -> BackendState:
        X = self.float_rows if self.exact_rows is None else self.exact_rows
        return X, self.metric.name, self.params

    def compute_statistics(
        self,
        attributes: Attributes,
        labels: Labels,
        is_core: Mask,
        n_clusters: int,
        n_jobs: int | None,
    ) -> Columns:
        # The metric may be undefined at a mean, so the representative is the Euclidean nearest.
        rows, metric = self.float_rows, Metric("euclidean")
        overrides: Columns = {}
        if self.metric.name == "nan_euclidean":
            rows, overrides = _impute_cluster_means(rows, labels, n_clusters)
        euclidean: Backend = (
            SparseBackend(rows, metric, True)
            if is_sparse(rows)
            else DenseBackend(Points(rows), metric, True)
        )
        statistics = euclidean.compute_statistics(attributes, labels, is_core, n_clusters, n_jobs)
        members, ends = _native.rows_by_cluster(labels, n_clusters)
        for label, targets in enumerate(np.split(members, ends)[:-1]):
            row = statistics["representative"][label]
            distances = self.compute_distances_from(row, targets[targets != row])
            statistics["radius"][label] = np.fmax.reduce(distances, initial=0)
        return statistics | overrides


def compute_row_keys(rows: Any) -> list[Hashable]:
    """Keys that are equal for equal rows. NaN equals NaN, and -0.0 equals 0.0."""
    if is_sparse(rows):
        return [(row.indices.astype(np.int64).tobytes(), row.data.tobytes()) for row in rows]
    return [tuple(value if value == value else None for value in row) for row in rows.tolist()]


def _impute_cluster_means(rows: Floats, labels: Labels, n_clusters: int) -> tuple[Floats, Columns]:
    """`rows` with each NaN replaced by its cluster's mean, and the statistics that ignore NaN."""
    rows = np.where(labels[:, None] < 0, 0, rows)
    sums, counts = np.zeros((2, n_clusters + 1, rows.shape[1]))  # the last row is for noise
    minima, maxima = np.full((2, *sums.shape), np.nan)
    np.add.at(sums, labels, np.nan_to_num(rows))
    np.add.at(counts, labels, ~np.isnan(rows))
    np.fmin.at(minima, labels, rows)
    np.fmax.at(maxima, labels, rows)
    means = sums / np.where(counts > 0, counts, np.nan)
    statistics = {
        "mean": means[:-1].ravel(),
        "min": minima[:-1].ravel(),
        "max": maxima[:-1].ravel(),
    }
    return np.where(np.isnan(rows), np.nan_to_num(means)[labels], rows), statistics
