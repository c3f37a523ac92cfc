"""Conversion of dense input to the matrix that the engine reads."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan import _native
from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._geo import Area, GeometrySource, is_geometry
from gridscan._text import format_count
from gridscan._types import Matrix
from gridscan._validation.arrays import ColumnBlock, convert_to_column_blocks, fits_float64
from gridscan._validation.containers import MAX_EXACT_INTEGER
from gridscan._validation.lat_lon import is_longitude_first, validate_lat_lon_names
from gridscan._validation.metric import Metric
from gridscan._validation.units import convert_angles, format_units, validate_common_scale

_FLOAT_DTYPES = (np.dtype(np.float64), np.dtype(np.float32))
_PACKED_DTYPES = (np.dtype(np.float16), np.dtype(np.uint8), np.dtype(np.int8))
# Fewer columns may be positions or weights, on which numpy would compute in the packed dtype.
_MIN_PACKED_COLUMNS = 4
_CONVERTIBLE_DTYPES = frozenset(np.dtype(character) for character in "bBhHiIlLqQfd")


class Points(NamedTuple):
    """A C-contiguous matrix in one of the engine's dtypes, and a record of the conversion to it."""

    values: Matrix
    is_owned: bool = False  # whether `values` is a copy that the caller cannot modify
    names: list[str] | None = None
    shift: list[int] | None = None  # subtracted from each column
    rounding_error: float = 0.0  # the largest change of a value in the conversion to float64
    is_swapped: bool = False  # whether the input had longitude first; `values` never has
    geometry: GeometrySource | None = None
    units: list[str | None] | None = None  # one unit per column, or one for all columns

    def validate_rounding_error(self, name: str, eps: float) -> None:
        """Reject a conversion whose rounding error is significant relative to `eps`."""
        if self.rounding_error > eps / 1024:
            raise ArgumentValueError(
                t"converting {Argument(name)} to float64 has rounding error "
                t"{self.rounding_error:g}, above eps / 1024 = {eps / 1024:g}: use a coarser unit"
            )


def convert_coordinates(
    X: Any,
    metric: Metric,
    skip_missing: bool,
    shift: list[int] | None = None,
    n_jobs: int | None = 1,
) -> Points:
    """Convert the rows to be clustered under `metric`."""
    if is_geometry(X):
        return _convert_geometry_to_points("X", X, metric, skip_missing)
    can_shift = metric.is_translation_invariant
    points = convert_to_points(
        "X", X, can_shift=can_shift, skip_missing=skip_missing, shift=shift, n_jobs=n_jobs
    )
    points = _apply_units("X", X, points, metric)
    if metric.is_spherical and is_longitude_first(_get_column_names(points, X)):
        return _swap_columns(points)
    return points


def convert_query_coordinates(
    Y: Any, fitted: Points, metric: Metric, skip_missing: bool, n_jobs: int | None = 1
) -> Points:
    """Convert the rows given to `predict`, with the shift and column order of `fitted`."""
    if is_geometry(Y):
        area = fitted.geometry.area if fitted.geometry else None
        return _convert_geometry_to_points("Y", Y, metric, skip_missing, area)
    can_shift, shift = metric.is_translation_invariant, fitted.shift or [0] * fitted.values.shape[1]
    points = convert_to_points(
        "Y", Y, can_shift=can_shift, skip_missing=skip_missing, shift=shift, n_jobs=n_jobs
    )
    points = _apply_units("Y", Y, points, metric)
    if fitted.units and points.units and not _have_equal_units(fitted.units, points.units):
        raise ArgumentTypeError(
            t"{Argument('Y')} has the units {points.units}, but must have {fitted.units}"
        )
    if metric.is_spherical:
        names = _get_column_names(points, Y)
        if names and fitted.names and set(names) == set(fitted.names):
            is_swapped = names[0] != fitted.names[0]
        else:
            is_swapped = is_longitude_first(names, "Y") if names else fitted.is_swapped
        points = _swap_columns(points) if is_swapped else points
    validate_column_names("Y", points.names, fitted.names)
    return points


def convert_lat_lon(lat: Any, lon: Any, *, skip_missing: bool) -> Matrix:
    """Convert the arguments `lat` and `lon` to rows of two angles in degrees."""
    validate_lat_lon_names(getattr(lat, "name", None), getattr(lon, "name", None))
    columns = []
    for name, data in ("lat", lat), ("lon", lon):
        points = convert_to_points(name, data, skip_missing=skip_missing)
        columns.append(_apply_units(name, data, points, Metric("geo")).values)
    lat_shape, lon_shape = (column.shape for column in columns)
    if lat_shape != lon_shape or lat_shape[1] != 1:
        raise ArgumentValueError(
            t"{Argument('lat')} and {Argument('lon')} must be single columns of equal length, "
            t"got shapes {lat_shape} and {lon_shape}"
        )
    return np.hstack(columns)


def convert_to_points(
    name: str,
    data: Any,
    *,
    skip_missing: bool,
    can_shift: bool = False,
    shift: list[int] | None = None,
    n_jobs: int | None = 1,
) -> Points:
    """Convert `data`. With `can_shift`, subtract `shift`, or one that keeps integers exact."""
    if has_engine_layout(data) and (shift is None or shift == [0] * data.shape[1]):
        return Points(data)

    blocks, names = convert_to_column_blocks(name, data, masked_as_nan=skip_missing)
    row_count, column_count = len(blocks[0]), sum(block.shape[1] for block in blocks)
    if column_count == 0 and row_count > 0:
        raise ArgumentValueError(t"{Argument(name)} has no columns")
    if shift is not None and len(shift) != column_count:
        if row_count > 0:
            validate_column_count(name, column_count, len(shift))
        return Points(np.empty((0, len(shift))), True)

    if can_shift and (any(shift or ()) or not all(map(fits_float64, blocks))):
        columns = [np.ascontiguousarray(column) for block in blocks for column in block.T]
        shift = shift or [_choose_shift(column) for column in columns]
        values = np.empty((row_count, column_count))
        rounding_error = max(map(_subtract_shift, columns, shift, values.T, strict=True))
        return Points(values, True, names, shift if any(shift) else None, rounding_error)

    if len(blocks) == 1 and has_engine_layout(blocks[0]):
        return Points(blocks[0], False, names)
    values = concatenate_blocks(blocks, n_jobs) if column_count else np.empty((0, 1))
    return Points(values, True, names)


def has_engine_layout(data: Any) -> bool:
    """Whether the engine can read `data` without a conversion."""
    if type(data) is not np.ndarray or data.ndim != 2:
        return False
    if data.dtype not in _FLOAT_DTYPES and not _stays_packed(data.dtype, data.shape[1]):
        return False
    flags = data.flags
    return flags.c_contiguous and flags.aligned and data.size > 0


def validate_column_count(name: str, count: int, expected_count: int) -> None:
    """Reject query rows whose column count differs from that of the clustered rows."""
    if count != expected_count:
        raise ArgumentValueError(
            t"{Argument(name)} has {format_count(count, 'column')}, "
            t"but {Argument('X')} has {expected_count:,}"
        )


def validate_column_names(
    name: str, names: list[str] | None, expected_names: list[str] | None
) -> None:
    """Reject query rows whose column names differ from those of the clustered rows."""
    if names and expected_names and names != expected_names:
        raise ArgumentValueError(
            t"{Argument(name)} has the columns {names}, but must have {expected_names}"
        )


def concatenate_blocks(blocks: list[ColumnBlock], n_jobs: int | None) -> Matrix:
    """The columns of `blocks` in the engine's layout, in a small dtype if that rounds no value."""
    dtypes = {block.dtype for block in blocks}
    common_dtype = np.result_type(*dtypes)
    if _stays_packed(common_dtype, sum(block.shape[1] for block in blocks)):
        blocks = [np.require(block, common_dtype, ["A"]) for block in blocks]
        return _native.concatenate_packed_blocks(blocks, n_jobs)
    is_float32 = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
    dtype = np.float32 if is_float32 else np.float64
    blocks = [
        block if block.dtype in _CONVERTIBLE_DTYPES and block.flags.aligned else block.astype(dtype)
        for block in blocks
    ]
    return _native.concatenate_blocks(blocks, is_float32, n_jobs)


def _stays_packed(dtype: np.dtype[Any], column_count: int) -> bool:
    return dtype in _PACKED_DTYPES and column_count >= _MIN_PACKED_COLUMNS


def _convert_geometry_to_points(
    name: str, data: Any, metric: Metric, skip_missing: bool, area: Area | None = None
) -> Points:
    if metric.name != "geo":
        raise ArgumentValueError(
            t"{Argument(name)} holds geometry, which requires {Argument('metric', 'geo')}: use "
            t"cluster_geo, or pass {Argument(name)}.get_coordinates() to measure in the units "
            t"of its CRS"
        )
    from gridscan._geo.points import convert_geometry

    lat_lon, source = convert_geometry(name, data, skip_missing, area)
    return Points(lat_lon, True, geometry=source)


def _apply_units(name: str, data: Any, points: Points, metric: Metric) -> Points:
    """Convert angles to the unit of a spherical `metric`. Record other units, for `predict`."""
    if not (units := format_units(name, data)):
        return points
    if not metric.is_spherical:
        validate_common_scale(name, data)
        return points._replace(units=units)
    target = "deg" if metric.name == "geo" else "rad"
    return points._replace(values=convert_angles(name, points.values, units, target), is_owned=True)


def _have_equal_units(first: list[str | None], second: list[str | None]) -> bool:
    return first == second or len({*first, *second}) == 1


def _get_column_names(points: Points, data: Any) -> Sequence[str] | None:
    """The column names of a frame, or the field names of a structured array."""
    return points.names or getattr(getattr(data, "dtype", None), "names", None)


def _swap_columns(points: Points) -> Points:
    names = points.names and points.names[::-1]
    return Points(points.values[:, ::-1].copy(), True, names, is_swapped=True)


def _choose_shift(column: NDArray[Any]) -> int:
    """The minimum of a column of large values whose range float64 holds exactly, else 0."""
    if column.dtype.kind in "Of":
        if fits_float64(column):
            return 0
        column = column[np.isfinite(column.astype(np.float64))]
    if not len(column):
        return 0
    low, high = int(column.min()), int(column.max())
    is_large = column.dtype.kind in "Of" or max(high, -low) > MAX_EXACT_INTEGER
    return low if is_large and high - low <= MAX_EXACT_INTEGER else 0


def _subtract_shift(column: NDArray[Any], shift: int, out: NDArray[Any]) -> float:
    """Write `column - shift` to `out`, and return the maximum rounding error."""
    if shift == 0 and fits_float64(column):
        out[:] = column
        return 0.0
    if column.dtype.kind == "f":
        rounded_shift = float(shift)
        exact = (column.astype(np.longdouble) - rounded_shift) - (shift - int(rounded_shift))
        out[:] = exact
        return float(abs(exact - out)[np.isfinite(out)].max(initial=0))
    if column.dtype.kind in "iu" and len(column):
        low, high = int(column.min()), int(column.max())
        if max(high - shift, shift - low, high - low) <= MAX_EXACT_INTEGER:
            out[:] = (column if column.itemsize == 8 else column.astype(np.int64)) - low
            out += low - shift
            return 0.0
    out[:] = exact = column.astype(object) - shift
    pairs = zip(out.tolist(), exact, strict=True)
    errors = (
        abs(Fraction(rounded) - value) for rounded, value in pairs if type(value) is not float
    )
    return float(max(errors, default=0))
