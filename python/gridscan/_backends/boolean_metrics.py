"""Distances between boolean rows, from one matrix product."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gridscan._backends.blocks import DistanceBlock, create_sparse_block, find_nonzero
from gridscan._types import Floats, Matrix

# The arguments are the number of columns that are true in both rows, in only the first and in only
# the second, and the column count. For fixed row sums, no formula increases with `both`.
BOOLEAN_FORMULAS: dict[str, Callable[[Any, Any, Any, int], Floats]] = {
    "dice": lambda both, a, b, width: (a + b) / (a + b + 2 * both),
    "jaccard": lambda both, a, b, width: (a + b) / np.maximum(a + b + both, 1),
    "rogerstanimoto": lambda both, a, b, width: 2 * (a + b) / (width + a + b),
    "russellrao": lambda both, a, b, width: (width - both) / width,
    "sokalsneath": lambda both, a, b, width: 2 * (a + b) / (2 * (a + b) + both),
    "yule": lambda both, a, b, width: (
        2 * a * b / np.maximum(both * (width - both - a - b) + a * b, 1)
    ),
}
BOOLEAN_FORMULAS["sokalmichener"] = BOOLEAN_FORMULAS["rogerstanimoto"]

_MIN_FILTERED_PAIRS = 2**14  # fewer pairs are faster to compute than to filter


class BooleanDistances:
    """Distances from query rows of zeros and ones to fixed `rows`."""

    def __init__(self, rows: Matrix, metric: str) -> None:
        self._rows, self._formula = rows, BOOLEAN_FORMULAS[metric]
        self._sums = rows.sum(axis=1, dtype=np.float64)
        self._distinct_sums, self._sum_indices = np.unique(self._sums, return_inverse=True)

    def compute_block(self, queries: Matrix, eps: float) -> DistanceBlock:
        """The distances from `queries`, of which those above `eps` may be absent."""
        overlaps, sums = queries @ self._rows.T, queries.sum(axis=1, dtype=np.float64)
        if eps == np.inf or overlaps.size <= _MIN_FILTERED_PAIRS:
            return self._apply_formula(overlaps, sums[:, None], self._sums)
        distinct_sums, sum_indices = np.unique(sums, return_inverse=True)
        thresholds = self._find_min_overlaps(distinct_sums[:, None], eps).astype(overlaps.dtype)
        rows, columns = find_nonzero(overlaps >= thresholds.take(self._sum_indices, 1)[sum_indices])
        distances = self._apply_formula(overlaps[rows, columns], sums[rows], self._sums[columns])
        return create_sparse_block(len(queries), rows, columns, distances)

    def _find_min_overlaps(self, sums: Floats, eps: float) -> Floats:
        """For each pair of row sums, the least overlap whose distance is within `eps`."""
        low = np.maximum(sums + self._distinct_sums - self._rows.shape[1], 0) - 1
        high: Floats = np.minimum(sums, self._distinct_sums) + 1
        while (is_active := high - low > 1).any():
            middle = np.floor((low + high) / 2)
            is_within_eps = self._apply_formula(middle, sums, self._distinct_sums) <= eps
            np.copyto(high, middle, where=is_active & is_within_eps)
            np.copyto(low, middle, where=is_active & ~is_within_eps)
        return high

    def _apply_formula(self, overlaps: Matrix, query_sums: Floats, target_sums: Floats) -> Floats:
        both = overlaps.astype(np.float64)
        return self._formula(both, query_sums - both, target_sums - both, self._rows.shape[1])
