"""Distance formulas in forms that SciPy lacks. Columns are summed left to right, as SciPy does."""

from collections.abc import Callable

import numpy as np

from gridscan._types import Floats, Matrix


def compute_nan_euclidean(queries: Floats, targets: Floats) -> Floats:
    """The matrix of Euclidean distances over the columns present in both rows, scaled to all."""
    column_count = queries.shape[-1]
    sums, present_counts = np.zeros((2, len(queries), len(targets)))
    for axis in range(column_count):
        squares = np.square(queries[:, axis, None] - targets[:, axis])
        present_counts += squares == squares
        sums += np.fmax(squares, 0, out=squares)
    present_counts[present_counts == 0] = np.nan
    return np.asarray(np.sqrt(sums * (column_count / present_counts)))


def center_rows(rows: Matrix, weights: Floats | None) -> Floats:
    """Vectors whose cosine distance is the correlation distance. A constant row becomes NaN."""
    weights = np.ones(rows.shape[1]) if weights is None else weights / weights.max()
    means = _sum_columns(rows * weights) / weights.sum()
    centered: Floats = np.subtract(rows, means[:, None], dtype=np.float64)
    centered *= np.sqrt(weights)
    is_constant = ((rows == rows[:, weights.argmax(), None]) | (weights == 0)).all(axis=1)
    centered[is_constant] = np.nan  # the correlation is undefined
    centered /= 2.0 ** np.frexp(abs(centered).max(axis=1, keepdims=True))[1]
    return centered


def standardize_rows(rows: Floats, weights: Floats | None) -> Floats:
    """Centered unit vectors, whose correlation distance is half their squared distance."""
    centered = center_rows(rows, weights)
    centered /= np.sqrt(_sum_columns(centered**2))[:, None]
    return centered


def _sum_columns(terms: Matrix) -> Floats:
    sums = np.zeros(len(terms))
    for column in terms.T:
        sums += column
    return sums


# The distance from each row of `a` to the same row of `b`.
PAIRED_FORMULAS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "canberra": lambda a, b: _sum_columns(np.fmax(abs(a - b) / (abs(a) + abs(b)), 0)),
    "braycurtis": lambda a, b: _sum_columns(abs(a - b)) / _sum_columns(abs(a + b)),
}
