"""Exact reductions of SciPy metrics to the engine's, which hold on some rows only."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gridscan._backends.boolean_metrics import BOOLEAN_FORMULAS
from gridscan._backends.formulas import center_rows
from gridscan._backends.scales import MismatchScale
from gridscan._types import Floats, Matrix
from gridscan._validation.metric import Metric

# On binary rows, these metrics increase with the number of columns that differ.
_MISMATCH_METRICS = ("hamming", "canberra", "sqeuclidean", "rogerstanimoto", "sokalmichener")
# These metrics do so if all rows have the same sum. "russellrao" is excluded because its distance
# between equal rows is not 0.
_EQUAL_SUM_METRICS = ("braycurtis", "dice", "jaccard", "sokalsneath", "yule")

REDUCIBLE_METRICS = frozenset((*_MISMATCH_METRICS, *_EQUAL_SUM_METRICS, "correlation"))


class Reduction(NamedTuple):
    """The engine's `metric` between transformed rows, converted by `scale`, is the distance."""

    metric: Metric
    transform: Callable[[Matrix], Matrix | None]  # None if the reduction fails for some row
    scale: MismatchScale | None = None


def create_reduction(name: str, params: dict[str, Any], rows: Matrix) -> Reduction | None:
    """The only reduction of the metric `name` that can hold on `rows`, if there is one."""
    if name == "correlation":
        return Reduction(Metric("cosine"), partial(_center_varying_rows, weights=params.get("w")))
    if params:
        return None
    width, row_sum = rows.shape[1], None
    counts = np.arange(width + 1.0)
    if name in _EQUAL_SUM_METRICS:
        with np.errstate(all="ignore"):
            sums = (float(row.sum(dtype=np.float64)) for row in rows)
            row_sum = next(filter(np.isfinite, sums), 0.0)
        if not 1 <= row_sum < width:
            return None
        halves = counts[: int(2 * min(row_sum, width - row_sum)) + 1] / 2
        formula = BOOLEAN_FORMULAS["dice" if name == "braycurtis" else name]
        distances = formula(row_sum - halves, halves, halves, width)
    elif name in BOOLEAN_FORMULAS:
        distances = BOOLEAN_FORMULAS[name](0, counts, 0, width)
    else:
        distances = counts / width if name == "hamming" else counts
    transform = partial(_select_binary_rows, row_sum=row_sum)
    return Reduction(Metric("euclidean"), transform, MismatchScale(distances))


def _select_binary_rows(rows: Matrix, row_sum: float | None) -> Matrix | None:
    """`rows`, if those that are not missing hold only 0 and 1, with `row_sum` ones if given."""
    is_bit = rows == 0
    is_bit |= rows == 1
    if row_sum is None and is_bit.all():
        return rows
    is_valid = is_bit.all(axis=1)
    if row_sum is not None:
        is_valid &= np.count_nonzero(rows, axis=1) == row_sum
    return None if np.isfinite(rows).all(axis=1)[~is_valid].any() else rows


@np.errstate(all="ignore")
def _center_varying_rows(rows: Matrix, weights: Floats | None) -> Matrix | None:
    """The centered rows, unless one is constant: its correlation is undefined, not missing."""
    centered = center_rows(rows, weights)
    is_undefined = ~np.isfinite(centered).all(axis=1)
    return None if np.isfinite(rows[is_undefined]).all(axis=1).any() else centered
