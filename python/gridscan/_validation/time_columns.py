"""Lossless conversion between a column of times from any library and a numpy array."""

import math
import numbers
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError, Row
from gridscan._types import Mask
from gridscan._validation import containers
from gridscan._validation.arrays import convert_number_objects
from gridscan._validation.durations import get_tick_seconds
from gridscan._validation.units import validate_no_unit

_TIME = Argument("time")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class TimeZone(NamedTuple):
    """The zone of a column of datetimes, which numpy cannot hold."""

    library: str  # "pandas", "polars", "pyarrow" or "datetime"
    zone: Any  # a name or a `tzinfo`, as that library takes it

    def localize_times(self, instants: NDArray[Any]) -> Any:
        """UTC `instants` as a column of the library, in this zone."""
        library = import_module(self.library)
        match self.library:
            case "pandas":
                return library.DatetimeIndex(instants, tz=UTC).tz_convert(self.zone).array
            case "polars":
                return library.Series(instants).dt.convert_time_zone(self.zone)
            case "pyarrow":
                unit = np.datetime_data(instants.dtype)[0]
                return library.array(instants, library.timestamp(unit, self.zone))
        naive = instants.astype("M8[us]").tolist()
        return np.array(
            [value.replace(tzinfo=UTC).astimezone(self.zone) for value in naive], object
        )

    def convert_to_pandas(self, column: Any) -> Any:
        """Convert a result of `localize_times` to a type whose zone pandas preserves."""
        if self.library in ("pandas", "datetime"):
            return column
        return self._replace(library="pandas").localize_times(np.asarray(column))


class TimeColumn(NamedTuple):
    """A new array of integers, floats, timedelta64 or datetime64, in UTC if there is a `zone`."""

    values: NDArray[Any]  # 0 in a missing row
    is_missing: Mask
    zone: TimeZone | None = None

    @property
    def kind(self) -> str:
        """Times are comparable if they are of one kind."""
        if self.values.dtype.kind == "M":
            return f"datetimes {'with' if self.zone else 'without'} a time zone"
        return "durations" if self.values.dtype.kind == "m" else "numbers"


def convert_time_column(data: Any, max_error: Fraction | float = math.inf) -> TimeColumn:
    """Convert the argument `time`. A conversion to float64 may move a value by `max_error`."""
    if isinstance(data, str):
        raise ArgumentTypeError(
            t"{_TIME} must have one value for each row, got the string {data!r}: pass the column, "
            t"not its name"
        )
    containers.validate_container("time", data)
    validate_no_unit("time", data)
    if containers.is_frame(data):
        columns = [column for _, column in containers.iterate_columns(data)]
        if len(columns) != 1:
            raise ArgumentValueError(t"{_TIME} must be one column, got {len(columns)} columns")
        data = columns[0]
    values, zone = _export_values(data)
    if values.ndim != 1 and values.shape[1:] != (1,):
        raise ArgumentValueError(t"{_TIME} must be one column, got shape {values.shape}")
    values = values.ravel()
    is_missing = np.zeros(len(values), bool)
    if containers.is_masked(data):
        is_missing |= np.ma.getmaskarray(data).ravel()
    if values.dtype.kind not in "iufmM" or values.itemsize > 8:  # longdouble, too
        objects = values.astype(object)
        objects[is_missing] = None
        values, is_missing, zone = _convert_objects(objects.tolist(), max_error)

    dtype = values.dtype.newbyteorder("=")
    if dtype.kind in "fmM":
        is_missing |= ~np.isfinite(values)
    if dtype.kind in "mM" and get_tick_seconds(dtype) is None:
        if dtype.kind == "m" and not is_missing.all():
            raise ArgumentValueError(t"{_TIME} holds {dtype}, whose unit has no fixed length")
        dtype = np.dtype(f"{dtype.kind}8[D]")
    values = values.astype(dtype)
    values[is_missing] = np.zeros((), dtype)
    return TimeColumn(values, is_missing, zone)


def convert_exactly(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """`values` as `dtype`, or None if that rounds or overflows one of them."""
    if values.dtype == dtype:
        return values
    if dtype.kind in "iu" and len(values):
        limits = np.iinfo(dtype)
        if values.min().item() < limits.min or values.max().item() > limits.max:
            return None
    try:
        with np.errstate(all="ignore"):
            converted = values.astype(dtype)
            return converted if (converted.astype(values.dtype) == values).all() else None
    except OverflowError:
        return None


def _export_values(data: Any) -> tuple[NDArray[Any], TimeZone | None]:
    if isinstance(data, list | tuple):
        if data and hasattr(data[0], "ndim"):  # they may be 0-dimensional tensors
            data = list(map(containers.export_scalar, data))
        return np.fromiter(data, object, len(data)), None
    source_type = containers.get_source_type(data)
    source_type = getattr(source_type, "pyarrow_dtype", source_type)  # of a pandas column in Arrow
    if hasattr(source_type, "index_type"):  # an Arrow dictionary
        source_type = source_type.value_type
    zone = getattr(source_type, "tz", getattr(source_type, "time_zone", None))
    if zone is None:
        return containers.export_array(data, keep_integers=True), None
    library = type(data).__module__.partition(".")[0]
    # pandas would export its own zoned type as objects.
    values = (
        np.asarray(data, source_type.base)
        if hasattr(source_type, "base")
        else containers.export_array(data)
    )
    return values, TimeZone(library if library in ("polars", "pyarrow") else "pandas", zone)


def _convert_objects(objects: list[Any], max_error: Fraction | float) -> TimeColumn:
    is_missing = np.array([_is_missing_time(value) for value in objects], bool)
    rows = np.flatnonzero(~is_missing).tolist()
    present = [objects[row] for row in rows]
    kinds = list(map(_get_object_kind, present))
    for row, kind in zip(rows, kinds, strict=True):
        if kind is None:
            advice = ": parse text into datetimes first" if isinstance(objects[row], str) else ""
            raise ArgumentTypeError(
                t"{_TIME} must hold datetimes, dates, durations or numbers, but row {Row(row)} "
                t"has {objects[row]!r}{advice}"
            )
        if kind != kinds[0]:
            raise ArgumentTypeError(t"{_TIME} has {kind} in row {Row(row)}, after {kinds[0]}")

    zone = None
    if not present or kinds[0] == "a number":
        converted = _convert_numbers(present, max_error)
    else:
        converted = _stack_times(list(map(_convert_time_object, present)))
        if kinds[0] == "a datetime with a time zone":
            library = (
                "pandas" if any(hasattr(value, "to_datetime64") for value in present) else None
            )
            zone = TimeZone(library or "datetime", present[0].tzinfo)
    values = np.zeros(len(objects), converted.dtype)
    values[rows] = converted
    return TimeColumn(values, is_missing, zone)


def _is_missing_time(value: Any) -> bool:
    if isinstance(value, float | np.floating | Decimal):
        return not math.isfinite(value)
    return not isinstance(value, np.ndarray) and containers.is_missing_value(value)


def _get_object_kind(value: Any) -> str | None:
    if isinstance(value, date | np.datetime64):
        is_zoned = isinstance(value, datetime) and value.utcoffset() is not None
        return "a datetime with a time zone" if is_zoned else "a datetime without a time zone"
    if isinstance(value, timedelta | np.timedelta64):
        return "a duration"
    is_number = isinstance(value, int | float | Decimal | numbers.Real)
    return "a number" if is_number and not isinstance(value, bool) else None


def _convert_numbers(values: list[Any], max_error: Fraction | float) -> NDArray[Any]:
    """Integers as int64 or uint64. Others as float64, if that moves none by over `max_error`."""
    if not all(isinstance(value, int | np.integer) for value in values):
        exact = convert_number_objects(t"{_TIME}", values)
        if exact.dtype != object:
            return exact
        values = exact.tolist()
    if all(isinstance(value, int | np.integer) for value in values):
        integers = list(map(int, values))
        low, high = min(integers, default=0), max(integers, default=0)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.array(integers, dtype)
    for value in values:
        is_large = abs(value) > containers.MAX_EXACT_INTEGER
        if is_large or abs(Fraction(float(value)) - value) > max_error:
            raise ArgumentValueError(
                t"{_TIME} has values that none of int64, uint64 and float64 holds exactly, near "
                t"{int(value)}: subtract an origin, or use a unit in which they are integers"
            )
    return np.array(values, np.float64)


def _convert_time_object(value: Any) -> Any:
    """A numpy scalar in the precision of `value`."""
    if isinstance(value, np.generic):
        return value
    if hasattr(value, "to_numpy"):  # pandas, with up to nanoseconds
        return value.to_numpy()
    if isinstance(value, timedelta):
        microseconds = value // timedelta.resolution
        if abs(microseconds) > np.iinfo(np.int64).max:
            raise ArgumentValueError(t"{_TIME} has {value}, which timedelta64[us] cannot hold")
        return np.timedelta64(microseconds, "us")
    if isinstance(value, datetime) and value.utcoffset() is not None:
        return np.datetime64((value - _EPOCH) // timedelta.resolution, "us")
    return np.datetime64(value)


def _stack_times(scalars: list[Any]) -> NDArray[Any]:
    """An array in the finest unit of `scalars`."""
    rows_by_dtype: dict[np.dtype[Any], list[int]] = {}
    for row, scalar in enumerate(scalars):
        rows_by_dtype.setdefault(scalar.dtype, []).append(row)
    values = np.empty(len(scalars), np.result_type(*rows_by_dtype))
    for dtype, rows in rows_by_dtype.items():
        converted = convert_exactly(np.array([scalars[row] for row in rows], dtype), values.dtype)
        if converted is None:
            raise ArgumentValueError(
                t"{_TIME} has values of {dtype} outside the range of its finest unit, "
                t"{values.dtype}: convert all of them to one unit"
            )
        values[rows] = converted
    return values
