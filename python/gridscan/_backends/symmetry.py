"""Computes each pair of a symmetric metric once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridscan._backends.blocks import SparseBlock, create_sparse_block, find_nonzero
from gridscan._types import Floats, Indices

_MAX_PENDING_PAIRS = 2**20


class SymmetricPairCache:
    """Buffers the mirror of each pair within `eps` until its row is requested."""

    def __init__(
        self, compute_matrix: Callable[[Indices, Indices], Floats], row_count: int, eps: float
    ) -> None:
        self._compute_matrix, self._eps = compute_matrix, eps
        self._is_requested = np.zeros(row_count, bool)
        self._is_mirrored = np.zeros(row_count, bool)
        # The row that is not yet requested, its neighbor, and their distance.
        self._pending_pairs: list[Any] = [np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)]

    def compute_block(self, indices: Indices) -> SparseBlock:
        """The distances within `eps` from the rows `indices`, each requested for the first time."""
        candidates = np.flatnonzero(~self._is_mirrored)
        matrix = self._compute_matrix(indices, candidates)
        rows, columns = find_nonzero(matrix <= self._eps)
        sources, targets, distances = indices[rows], candidates[columns], matrix[rows, columns]

        self._is_requested[indices] = True
        is_cached = self._is_requested[self._pending_pairs[0]]
        cached = [column[is_cached] for column in self._pending_pairs]
        pending = [column[~is_cached] for column in self._pending_pairs]
        is_pending = ~self._is_requested[targets]
        if len(pending[0]) + np.count_nonzero(is_pending) <= _MAX_PENDING_PAIRS:
            self._is_mirrored[indices] = True
            mirrored = targets[is_pending], sources[is_pending], distances[is_pending]
            pending = [np.concatenate(parts) for parts in zip(pending, mirrored, strict=True)]
        self._pending_pairs = pending

        parts: Any = zip(cached, (sources, targets, distances), strict=True)
        sources, targets, distances = map(np.concatenate, parts)
        order = np.argsort(sources)
        rows = np.searchsorted(indices, sources[order])
        return create_sparse_block(len(indices), rows, targets[order], distances[order])
