"""The times of separate chunks, in one unit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._types import Indices
from gridscan._validation.time_columns import TimeColumn
from gridscan._validation.times import Times

_TIME = Argument("time")


def find_extreme_times(times: Times) -> Indices:
    """Return the rows with the earliest and the latest time, if there are any."""
    rows = np.flatnonzero(~times.column.is_missing)
    values = times.column.values[rows]
    return rows[[values.argmin(), values.argmax()]] if len(rows) else rows


def take_times(times: Times, indices: Indices) -> Times:
    """Return the times at `indices`."""
    values, is_missing, zone = times.column
    return times._replace(column=TimeColumn(values[indices], is_missing[indices], zone))


def concatenate_times(parts: Sequence[Times]) -> NDArray[Any]:
    """Return a masked array in the finest unit of `parts`."""
    typed_parts = [part for part in parts if not part.column.is_missing.all()] or parts[:1]
    if len(kinds := sorted({part.column.kind for part in typed_parts})) > 1:
        raise ArgumentTypeError(t"{_TIME} has {kinds[0]} in one chunk, and {kinds[1]} in another")
    dtype = np.result_type(*{part.dtype for part in typed_parts})
    columns = [convert_times(part, dtype).column for part in parts]
    values = np.concatenate([column.values for column in columns])
    return np.ma.MaskedArray(values, np.concatenate([column.is_missing for column in columns]))


def convert_times(times: Times, dtype: np.dtype[Any]) -> Times:
    """Return `times` as `dtype`."""
    is_missing = times.column.is_missing
    if is_missing.all():  # a column without values has an arbitrary type
        return times._replace(column=TimeColumn(np.zeros(len(is_missing), dtype), is_missing))
    if (converted := times.convert_to(dtype)) is None:
        raise ArgumentValueError(
            t"{_TIME} has a chunk of {times.dtype} that the common type {dtype} cannot hold "
            t"exactly: give all chunks one type"
        )
    return converted
