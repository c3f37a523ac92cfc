"""Batches of rows in the engine's format."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridscan._types import Floats, Indices, Mask


class RowBatch(NamedTuple):
    """Finite points with their attributes, in input order."""

    points: NDArray[np.floating[Any]]
    row_indices: NDArray[np.uint32]  # within each row's input chunk
    weights: Floats | None = None
    groups: NDArray[np.uint32] | None = None
    times: NDArray[Any] | None = None  # int64 or float64

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return len(self.points)

    def take(self, indices: Indices) -> RowBatch:
        """Return the rows at `indices`."""
        columns: list[Any] = [
            None if column is None else column.take(indices, axis=0) for column in self
        ]
        return RowBatch(*columns)

    def filter(self, mask: Mask) -> RowBatch:
        """Return the rows where `mask` is true."""
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def get_weights(self) -> Floats:
        """Return the weights, which default to 1."""
        return np.ones(self.row_count) if self.weights is None else self.weights

    def factorize(self) -> Indices:
        """Number the distinct (group, time, point) tuples in order of first occurrence."""
        attributes = [column for column in (self.groups, self.times) if column is not None]
        columns = [*attributes, *self.points.T]
        ids: Indices = pd.factorize(columns[0])[0]
        for column in columns[1:]:
            column_ids, unique_values = pd.factorize(column)
            ids = pd.factorize(ids * len(unique_values) + column_ids)[0]
        return ids

    def merge_duplicates(self) -> RowBatch:
        """Return the first row of each duplicate set, with the set's total weight."""
        ids = self.factorize()
        weights = np.bincount(ids, self.weights).astype(np.float64)
        return self.take(find_first_occurrences(ids))._replace(weights=weights)

    def find_indices(self, queries: RowBatch) -> Indices:
        """Return the index of each query in this duplicate-free batch, or -1 if absent."""
        combined = concatenate_batches(self._replace(weights=None), queries._replace(weights=None))
        ids = combined.factorize()[self.row_count :]
        return np.where(ids < self.row_count, ids, -1)


def concatenate_batches(*batches: RowBatch) -> RowBatch:
    """Concatenate `batches`, which must have the same columns."""
    columns: list[Any] = [
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*batches, strict=True)
    ]
    return RowBatch(*columns)


def find_first_occurrences(ids: NDArray[np.integer[Any]]) -> Indices:
    """Return the first index of 0, 1, 2, ... in `ids`, where they first occur in that order."""
    running_max = np.maximum.accumulate(ids)
    id_count = running_max[-1] + 1 if len(running_max) else 0
    return running_max.searchsorted(np.arange(id_count, dtype=running_max.dtype))
