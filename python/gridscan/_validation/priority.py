"""The `priority` argument of `find_duplicates`."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan import _native
from gridscan._errors import (
    SKIP_MISSING,
    Argument,
    ArgumentError,
    ArgumentTypeError,
    ArgumentValueError,
    Row,
)
from gridscan._types import Mask
from gridscan._validation.arrays import convert_to_column_blocks
from gridscan._validation.containers import validate_length
from gridscan._validation.time_columns import convert_time_column

_PRIORITY = Argument("priority")


def convert_priority(
    priority: Any, row_count: int, skip_missing: bool, n_jobs: int | None
) -> tuple[NDArray[np.uint32], Mask]:
    """The rows by descending priority and then by index, and the mask of missing priorities."""
    values, is_missing = _convert_values(priority, skip_missing)
    validate_length("priority", values.shape, row_count)
    values, is_missing = values[:, 0], is_missing[:, 0]
    if is_missing.any():
        if not skip_missing:
            raise ArgumentValueError(
                t"{_PRIORITY} is missing or infinite in row {Row(int(is_missing.argmax()))}: "
                t"supply a value, or pass {SKIP_MISSING}"
            )
        values = np.where(is_missing, np.zeros((), values.dtype), values)
    return _native.argsort_descending(_to_sort_keys(values), n_jobs), is_missing


def _to_sort_keys(values: NDArray[Any]) -> NDArray[np.int64]:
    """Integers in the order of `values`."""
    if values.dtype.kind == "u":
        return values.astype(np.uint64).view(np.int64) ^ np.iinfo(np.int64).min
    if values.dtype.kind in "bimM":
        return values.astype(np.int64)
    if values.dtype.kind == "f" and values.itemsize <= 8:
        bits = np.add(values, 0.0, dtype=np.float64).view(np.int64)  # -0.0 becomes 0.0
        return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
    return np.unique(values, return_inverse=True)[1].astype(np.int64)


def _convert_values(priority: Any, skip_missing: bool) -> tuple[NDArray[Any], Mask]:
    """The values as a matrix, without rounding, and the mask of the missing ones."""
    with suppress(ArgumentTypeError):
        values = np.hstack(
            convert_to_column_blocks("priority", priority, masked_as_nan=skip_missing)[0]
        )
        return values, ~np.isfinite(values.astype(np.float64))
    try:
        times, is_missing, _ = convert_time_column(priority)
    except ArgumentError as error:
        raise error.rename_argument("time", "priority") from None
    return times[:, None], is_missing[:, None]
