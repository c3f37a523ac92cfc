"""A dense or sparse matrix of precomputed distances."""

from typing import Any, NamedTuple

import numpy as np

from gridscan import _native
from gridscan._backends.blocks import BLOCK_VALUES, NEGATIVE_TOLERANCE, DistanceBlock
from gridscan._backends.protocol import Backend, BackendState, Queries
from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._types import Indices, Matrix
from gridscan._validation.arrays import convert_to_column_blocks
from gridscan._validation.attributes import Attributes
from gridscan._validation.containers import is_sparse
from gridscan._validation.metric import Metric
from gridscan._validation.parameters import Settings
from gridscan._validation.sparse import convert_sparse_distances, get_entry_rows


class DistanceMatrix(NamedTuple):
    """Validated distances, in the caller's array or CSR matrix if no conversion was needed."""

    values: Any
    has_negatives: bool  # whether a value may be between -NEGATIVE_TOLERANCE and 0


class PrecomputedBackend(Backend):
    """Borrows the matrix until `detach`. A row is missing if its diagonal entry is not finite."""

    metric = Metric("precomputed")

    def __init__(self, matrix: DistanceMatrix | None, row_count: int, skip_missing: bool) -> None:
        if matrix is not None and row_count and (shape := matrix.values.shape)[1] != row_count:
            raise ArgumentValueError(
                t"{Argument('X')} has shape {shape}, but a distance matrix must be square"
            )
        self._matrix = matrix
        self.row_count = row_count
        self._skip_missing = skip_missing

    def create_dataset(
        self, attributes: Attributes, eps: float, n_jobs: int | None
    ) -> _native.Dataset:
        is_missing = None if self._matrix is None else ~np.isfinite(self._matrix.values.diagonal())
        callback = self._create_callback(
            self._matrix or DistanceMatrix(None, False), self.row_count
        )
        return _native.Dataset.from_callback(callback, attributes.to_native(is_missing), False)

    def convert_queries(self, Y: Any, settings: Settings) -> Queries:
        matrix = convert_distance_matrix("Y", Y, self._skip_missing)
        row_count, column_count = shape = matrix.values.shape
        if row_count and column_count != self.row_count:
            raise ArgumentValueError(
                t"{Argument('Y')} has shape {shape}, but each row must hold the distances "
                t"from a new point to the {self.row_count} clustered rows"
            )
        return Queries(self._create_callback(matrix, row_count), row_count)

    def export_state(self) -> BackendState:
        return self.row_count, self.metric.name, {}

    def detach(self, n_jobs: int | None, *, copy: bool) -> None:
        self._matrix = None

    def _create_callback(self, matrix: DistanceMatrix, row_count: int) -> _native.DistanceCallback:
        def get_block(indices: Indices) -> DistanceBlock:
            rows = matrix.values[indices]
            if isinstance(rows, np.ndarray):
                return self._convert_distances(rows, matrix.has_negatives)
            distances = self._convert_distances(rows.data, matrix.has_negatives)
            return rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), distances

        # The size of a sparse matrix is its number of stored values.
        values_per_row = getattr(matrix.values, "size", 0) // max(row_count, 1) + 1
        block_row_count = BLOCK_VALUES // (2 * values_per_row) + 1
        return _native.DistanceCallback.from_blocks(get_block, row_count, block_row_count)

    def _convert_distances(self, values: Any, has_negatives: bool) -> Matrix:
        is_float32 = values.dtype.kind == "f" and values.itemsize == 4
        distances: Matrix = np.ascontiguousarray(values, np.float32 if is_float32 else np.float64)
        if has_negatives:
            np.maximum(distances, 0, out=distances)
        if self._skip_missing:
            distances[np.isinf(distances)] = np.nan  # unlike infinity, NaN exceeds eps=inf
        return distances


def convert_distance_matrix(name: str, data: Any, skip_missing: bool) -> DistanceMatrix:
    """Validate distances. An array or a canonical CSR matrix is not copied."""
    if is_sparse(data):
        matrix = convert_sparse_distances(name, data)
        values = matrix.data
    else:
        blocks, _ = convert_to_column_blocks(name, data, masked_as_nan=skip_missing)
        matrix = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        matrix = values = matrix.astype(np.float64) if matrix.dtype == object else matrix
    if not values.size or (values.min() >= 0 and values.max() < np.inf):
        return DistanceMatrix(matrix, has_negatives=False)

    # A dense matrix is scanned by row, to keep the memory linear.
    lowest = -NEGATIVE_TOLERANCE
    for index, chunk in enumerate([values] if is_sparse(matrix) else values):
        is_invalid = chunk < lowest if skip_missing else ~((chunk >= lowest) & (chunk < np.inf))
        if is_invalid.any():
            entry = is_invalid.argmax()
            row = Row(int(get_entry_rows(matrix)[entry]) if is_sparse(matrix) else index)
            advice = t"replace NaN and infinity, or pass {SKIP_MISSING} to ignore those pairs"
            if chunk[entry] < 0:
                advice = t"distances cannot be negative"
            raise ArgumentValueError(t"{Argument(name)} has {chunk[entry]} in row {row}: {advice}")
    return DistanceMatrix(matrix, has_negatives=True)
