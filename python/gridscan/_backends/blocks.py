"""Distances from a few query rows to all rows, in the two forms that the engine reads."""

import numpy as np
from numpy.typing import NDArray

from gridscan._types import Indices, Mask, Matrix

type SparseBlock = tuple[NDArray[np.int64], NDArray[np.uint32], Matrix]  # indptr, indices, data
type DistanceBlock = Matrix | SparseBlock

BLOCK_VALUES = 2**19  # distances per block, so that a block fits the processor cache
# Rounding can make `1 - similarity` this far below 0 in float32. Such a distance counts as 0.
NEGATIVE_TOLERANCE = 1e-5


def create_sparse_block(
    row_count: int, rows: Indices, columns: Indices, distances: Matrix
) -> SparseBlock:
    """A block from COO entries that are sorted by `rows`."""
    indptr = np.searchsorted(rows, np.arange(row_count + 1)).astype(np.int64)
    return indptr, columns.astype(np.uint32), distances


def find_nonzero(mask: Mask) -> tuple[Indices, Indices]:
    """As `numpy.nonzero`, which is many times slower in two dimensions than in one."""
    rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
    return rows, columns
