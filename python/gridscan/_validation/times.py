"""The arguments `time` and `eps_time`, and their form for the engine."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._validation.containers import validate_length
from gridscan._validation.durations import TimeWindow, convert_time_window, get_tick_seconds
from gridscan._validation.time_columns import TimeColumn, convert_exactly, convert_time_column

type DtypePredicate = Callable[[np.dtype[Any]], bool]

_TIME, _EPS_TIME = Argument("time"), Argument("eps_time")
_MAX_TICKS = 2**64 - 1  # the largest difference between two int64 values


class Times(NamedTuple):
    """The time of each row, and the largest difference between the times of neighbors."""

    column: TimeColumn
    window: TimeWindow

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which the times are compared."""
        dtype = self.column.values.dtype
        if dtype.kind in "mM" or dtype == np.uint64:
            return dtype
        return np.dtype(np.float64 if dtype.kind == "f" else np.int64)

    def to_native(self) -> tuple[NDArray[Any], int | float]:
        """The times as int64 or float64, and `eps_time` in the same unit."""
        dtype, length = self.dtype, self.window.length
        values = self.column.values.astype(dtype, copy=False)
        if dtype.kind == "f":
            return values, math.inf if length > sys.float_info.max else float(length)
        if dtype.kind == "u":
            values = values ^ np.uint64(2**63)  # as int64, this is `values - 2**63`
        elif dtype.kind in "mM":
            length /= get_tick_seconds(dtype) or 1
        # Differences are integers, so rounding the window down changes no comparison.
        return values.view(np.int64), math.floor(min(length, _MAX_TICKS))

    def convert_to(self, dtype: np.dtype[Any]) -> Times | None:
        """The same times as `dtype`, or None if it cannot hold them exactly."""
        values = convert_exactly(self.column.values.astype(self.dtype, copy=False), dtype)
        return None if values is None else self._replace(column=self.column._replace(values=values))


def convert_time_arguments(time: Any, eps_time: Any, row_count: int, skip_missing: bool) -> Times:
    """Validate the arguments of the same names, of which at least one is given."""
    if time is None or eps_time is None:
        given, absent = (_TIME, _EPS_TIME) if eps_time is None else (_EPS_TIME, _TIME)
        raise ArgumentValueError(t"{given} requires {absent}: pass both or neither")
    window = convert_time_window(eps_time)
    column = _convert_and_validate_column(time, window, row_count, skip_missing)
    if column.is_missing.all() and window.is_duration == (column.kind == "numbers"):
        # A column without values has no type of its own.
        values = np.zeros(row_count, "M8[us]" if window.is_duration else np.int64)
        column = TimeColumn(values, column.is_missing)
    if window.is_duration and column.kind == "numbers":
        raise ArgumentValueError(
            t"{_EPS_TIME} is a duration, but {_TIME} holds numbers: give {_EPS_TIME} as a number "
            t"in their unit"
        )
    if not window.is_duration and column.kind != "numbers":
        raise ArgumentValueError(
            t"{_EPS_TIME} is a number without a unit, but {_TIME} holds {column.kind}: give "
            t"{_EPS_TIME} as a duration, such as '5min'"
        )
    return Times(column, window)


def convert_query_times(
    fitted: Times | None,
    time: Any,
    row_count: int,
    skip_missing: bool,
    is_exact_dtype: DtypePredicate,
) -> Times | None:
    """The times of new rows, in a dtype for which `is_exact_dtype` holds on the fitted times."""
    if fitted is None:
        if time is not None:
            raise ArgumentValueError(t"{_TIME} was given, but X was clustered without times")
        return None
    if time is None:
        raise ArgumentValueError(t"X was clustered with times: pass {_TIME}= for the new rows too")
    column = _convert_and_validate_column(time, fitted.window, row_count, skip_missing)
    if column.is_missing.all() or fitted.column.is_missing.all():  # no pair is compared
        values = np.zeros(row_count, fitted.dtype)
        return Times(TimeColumn(values, np.ones(row_count, bool)), fitted.window)
    if column.kind != fitted.column.kind:
        raise ArgumentValueError(
            t"{_TIME} holds {column.kind}, but {Argument('X')} has {fitted.column.kind}"
        )
    queries = Times(column, fitted.window)
    for dtype in fitted.dtype, queries.dtype, np.result_type(fitted.dtype, queries.dtype):
        if (converted := queries.convert_to(dtype)) and is_exact_dtype(dtype):
            return converted
    raise ArgumentValueError(
        t"{_TIME} holds {queries.dtype} and {Argument('X')} has {fitted.dtype}, but neither type "
        t"holds the times of both exactly: convert {_TIME} to {fitted.dtype}"
    )


def _convert_and_validate_column(
    time: Any, window: TimeWindow, row_count: int, skip_missing: bool
) -> TimeColumn:
    column = convert_time_column(time, max_error=window.length / 1024)
    validate_length("time", column.values.shape, row_count)
    if not skip_missing and column.is_missing.any():
        raise ArgumentValueError(
            t"{_TIME} is missing or infinite in row {Row(int(column.is_missing.argmax()))}: "
            t"drop such rows, or pass {SKIP_MISSING}"
        )
    return column
