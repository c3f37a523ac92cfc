"""The arguments of the API, read from the selected columns of any format."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gridscan._validation.containers import is_masked
from gridscan._validation.durations import convert_time_window
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli.readers.base import (
    Array,
    ColumnSelection,
    InputPoints,
    NamedColumns,
    Reader,
    generate_column_names,
)
from gridscan.cli.readers.column_selection import select_columns

if TYPE_CHECKING:
    import pyarrow as pa

    from gridscan.cli.readers.where.row_filter import RowFilter


def read_points(reader: Reader) -> InputPoints:
    """Read the columns that the flags select."""
    selection = select_columns(reader)
    # Parsed first, so that an invalid condition fails before the file is read.
    row_filter = None if reader.options.where is None else _parse_row_filter(reader)
    arrays, groups = _read_selection(reader, selection)
    if row_filter is not None:
        _exclude_rows(
            reader,
            row_filter.find_rejected_rows(reader.read_stored_column, reader.parse_numeric_text),
        )
    geometry_xy = reader.read_geometry_coordinates() if reader.uses_geometry else None
    if reader.geometry and geometry_xy is not None:
        _validate_no_missing(reader, reader.geometry.column_index, geometry_xy, "point")
    for index, array in zip(selection.numeric, arrays, strict=True):
        _validate_no_missing(reader, index, array, "finite number")
    for index, keys in zip(selection.groups, groups, strict=True):
        _validate_no_missing(reader, index, keys, "value")
    weights = None if selection.weight is None else arrays.pop()
    axes = _get_unique_names(reader, selection.coordinates)
    if reader.geometry and geometry_xy is not None:
        axes, arrays = reader.geometry.convert_coordinates(geometry_xy, reader.options)
    if weights is not None and (is_missing := _find_missing(weights)).any():
        # The API requires finite weights, and treats a masked row as missing.
        weights = np.where(is_missing, 0, weights)
        arrays[0] = np.ma.masked_array(arrays[0], copy=True)
        arrays[0][is_missing] = np.ma.masked
    if reader.excluded_rows is not None:
        arrays[0] = np.ma.masked_array(arrays[0], copy=True)
        arrays[0][reader.excluded_rows] = np.ma.masked
    # A common dtype could round large integers, which the API keeps exact in a frame.
    is_uniform = all(array.ndim == 1 and array.dtype == arrays[0].dtype for array in arrays)
    is_matrix = is_uniform and not is_masked(arrays[0])
    X = np.column_stack(arrays) if is_matrix else NamedColumns(axes, arrays)
    frame = NamedColumns(_get_unique_names(reader, selection.groups), groups) if groups else None
    priorities = (
        None if selection.priority is None else _read_priorities(reader, selection.priority)
    )
    times, eps_time = (
        (None, None) if selection.time is None else _read_times(reader, selection.time)
    )
    return InputPoints(X, axes, weights, frame, geometry_xy, times, eps_time, priorities)


def _read_selection(reader: Reader, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
    """Call `read_columns`. A weight column of durations becomes seconds."""
    if not selection.numeric and not selection.groups:
        return [], []
    try:
        arrays, groups = reader.read_columns(selection)
    except CliError:
        if selection.weight is None or (seconds := _read_seconds(reader, selection.weight)) is None:
            raise
        arrays, groups = _read_selection(reader, selection._replace(weight=None))
        return [*arrays, seconds], groups
    if selection.weight is not None and arrays[-1].dtype.kind == "m":
        arrays[-1] = arrays[-1] / np.timedelta64(1, "s")
    return arrays, groups


def _read_seconds(reader: Reader, index: int) -> Array | None:
    from gridscan.cli.readers.durations import convert_to_seconds

    seconds = convert_to_seconds(reader.read_stored_column(index))
    if seconds is None or seconds.null_count == len(seconds):
        return None
    reader.notes.append(f"Read the durations in {quote_text(reader.names[index])} as seconds.")
    return np.asarray(seconds)


def _read_times(reader: Reader, index: int) -> tuple[Array | pa.Array | pa.ChunkedArray, object]:
    """Read `time` and `eps_time`. The column holds numbers if `--eps-time` has no unit."""
    eps_time: object = reader.options.eps_time
    window = convert_time_window(eps_time)
    if window.is_duration and (reader.options.time_format or not reader.holds_seconds(index)):
        return _read_datetimes(reader, index), eps_time
    try:
        (times,), _ = reader.read_columns(ColumnSelection([index], None, []))
    except CliError as error:
        raise CliError(
            f"{error} (--time must hold numbers unless --eps-time has a unit, as in 5min)"
        ) from None
    _validate_no_missing(reader, index, times, "time")
    return times, window.length


def _read_datetimes(reader: Reader, index: int) -> pa.Array | pa.ChunkedArray:
    from gridscan.cli.readers.times import convert_to_times

    name, column = reader.names[index], reader.read_stored_column(index)
    times, date_format = convert_to_times(name, column, reader.options.time_format)
    if date_format and reader.options.time_format is None:
        reader.notes.append(f"Read the date part of {quote_text(name)} as {date_format}.")
    _validate_no_missing(reader, index, np.where(np.asarray(times.is_null()), np.nan, 0), "time")
    return times


def _read_priorities(reader: Reader, index: int) -> Array | pa.Array | pa.ChunkedArray:
    """Read the column of `--priority` as numbers or durations, or else as times."""
    try:
        (priorities,), _ = _read_selection(reader, ColumnSelection([], index, []))
    except CliError as number_error:
        try:
            return _read_datetimes(reader, index)
        except CliError as time_error:
            raise CliError(
                f"--priority must hold numbers or times. As numbers: {number_error}. "
                f"As times: {time_error}"
            ) from None
    _validate_no_missing(reader, index, priorities, "finite number")
    return priorities


def _parse_row_filter(reader: Reader) -> RowFilter:
    from gridscan.cli.readers.where.row_filter import RowFilter

    return RowFilter(reader.options.where or "", reader.names, reader.options.time_format)


def _exclude_rows(reader: Reader, is_rejected: Array) -> None:
    row_count = len(is_rejected)
    reader.notes.append(f"--where selects {row_count - is_rejected.sum():,} of {row_count:,} rows.")
    reader.excluded_rows = (
        is_rejected if reader.excluded_rows is None else is_rejected | reader.excluded_rows
    )


def _get_unique_names(reader: Reader, indices: Sequence[int]) -> list[str]:
    names = [reader.names[index].strip() for index in indices]
    return names if len(set(names)) == len(names) else generate_column_names(indices)


def _validate_no_missing(reader: Reader, column: int, array: Array, expected: str) -> None:
    if reader.options.missing != "raise":
        return
    is_missing = _find_missing(array)
    if reader.excluded_rows is not None:
        is_missing[reader.excluded_rows] = False
    if is_missing.any():
        row = int(np.argwhere(is_missing)[0, 0]) + 1
        raise CliError(
            f"row {row} has no {expected} in the column {quote_text(reader.names[column])}: "
            "supply a value, or pass --missing noise"
        )


def _find_missing(array: Array) -> Array:
    if array.dtype.kind == "f":
        return np.asarray(~np.isfinite(array))
    if array.dtype == object:
        return np.asarray((array == None) | (array != array))  # noqa: E711
    return np.zeros(array.shape, bool)
