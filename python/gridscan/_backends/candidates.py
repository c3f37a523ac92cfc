"""Finds a superset of the pairs within `eps`, from the embedding of a SciPy metric."""

from itertools import chain

import numpy as np

from gridscan._backends.blocks import find_nonzero
from gridscan._backends.embeddings import RELATIVE_ERROR, Embedding
from gridscan._types import Floats, Indices

MAX_TREE_COLUMNS = 15  # with more columns a k-d tree seldom prunes
_UNDERFLOW_ERROR = 1e-300


class CandidateIndex:
    """A k-d tree of embedded rows or, for wide rows under the 2-norm, a matrix product."""

    def __init__(self, embedding: Embedding, embedded_rows: Floats) -> None:
        from scipy.spatial import KDTree

        self._embedding, self._rows, self._tree = embedding, embedded_rows, None
        if embedded_rows.shape[1] <= MAX_TREE_COLUMNS:
            self._tree = KDTree(embedded_rows, 32, balanced_tree=False)
        else:
            self._squares = _compute_square_lower_bounds(embedded_rows)

    def find_candidates(
        self, queries: Floats, eps: float, thread_count: int
    ) -> tuple[Indices, Indices]:
        """Query and row indices of a superset of the pairs within `eps`, sorted by query."""
        embedding = self._embedding
        embedded, radius = embedding.transform(queries), embedding.get_radius(eps, queries)
        # The factor 128 covers the `atanh` in Canberra's radius, which magnifies rounding errors.
        radius = radius + 128 * embedding.compute_error_bound(embedded, radius)
        if self._tree is None:
            # |a - b|^2 = |a|^2 + |b|^2 - 2 a.b. A NaN from overflow leaves the pair a candidate.
            partial_sums = (-2 * embedded) @ self._rows.T
            partial_sums += self._squares
            limits = np.square(radius) + _UNDERFLOW_ERROR - _compute_square_lower_bounds(embedded)
            return find_nonzero(~(partial_sums > limits[:, None]))
        workers = thread_count if len(queries) >= 128 else 1
        lists = self._tree.query_ball_point(
            embedded, radius, embedding.p, workers=workers, return_sorted=False
        )
        sources = np.repeat(
            np.arange(len(lists)), np.fromiter(map(len, lists), np.intp, len(lists))
        )
        return sources, np.fromiter(chain.from_iterable(lists), np.intp, len(sources))


def _compute_square_lower_bounds(rows: Floats) -> Floats:
    """Squared norms, less each row's share of a product's rounding error. NaN near overflow."""
    squares = np.vecdot(rows, rows) * (1 - (rows.shape[1] + 4) * RELATIVE_ERROR)
    return np.asarray(np.where(squares < 1e300, squares, np.nan))
