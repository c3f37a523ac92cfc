"""The plot coordinates of rows: chosen columns, a map, the principal plane, or the caller's own."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from gridscan._dataset import Dataset
from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError, Row
from gridscan._plotting.principal_plane import fit_principal_plane
from gridscan._summary import get_axis_names
from gridscan._types import ColumnLike, Floats, Labels, Matrix
from gridscan._validation.durations import get_tick_seconds
from gridscan._validation.points import Points, convert_to_points
from gridscan._validation.time_columns import TimeColumn

type ColumnSelection = Sequence[str | int] | None

_MAX_MAGNITUDE = 1e25  # matplotlib treats a span under 1e-30 as empty, and overflows on large ones
_DAY_SECONDS = 86_400
_DATE_YEARS = (1000, 4000)  # so that the margins of an axis stay within datetime's years 1 to 9999
_MAX_LISTED_NAMES = 8
_COLUMNS, _COORDINATES = Argument("columns"), Argument("coordinates")


class Axis(NamedTuple):
    """One plot coordinate of every row."""

    values: Floats
    name: str
    unit: str = ""
    column: int | None = None  # in `Points.values`, if the axis is one of its columns
    is_spatial: bool = True  # whether the metric measures along it
    half_turn: float | None = None  # 180 or pi if the axis is an angle, else None
    west_edge: float = 0.0  # longitudes are labeled from here to one turn further east
    is_date: bool = False  # whether `values` are days since 1970

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def is_latitude(self) -> bool:
        return self.half_turn is not None and self.column == 0

    @property
    def is_longitude(self) -> bool:
        return self.half_turn is not None and self.column == 1


def project_rows(
    dataset: Dataset, labels: Labels, columns: ColumnSelection = None, max_axis_count: int = 2
) -> list[Axis]:
    """The axes of `columns`, or the default axes. A missing row has a non-finite coordinate."""
    points, metric = dataset.backend.points, dataset.backend.metric
    if points is None:
        raise ValueError(
            "a plot needs dense coordinates, which precomputed distances, sparse rows and bits "
            "lack: pass your own 2-D embedding as the argument coordinates"
        )
    if columns is not None:
        return [
            _select_axis(dataset, points, selector)
            for selector in _validate_selectors(columns, max_axis_count)
        ]

    row_count, column_count = points.values.shape
    is_cosine = metric.name == "cosine"
    indices: Iterable[int]
    if metric.is_spherical:
        indices = 1, 0
    elif column_count <= (2 if is_cosine else max_axis_count):
        indices = range(column_count)
    else:
        values = _reduce_to_box(points.values, dataset.backend.periods)
        plane = fit_principal_plane(values, labels, normalize=is_cosine)
        if plane.equivalent_columns is None:
            return [
                Axis(coordinates, f"{ordinal} principal axis", f"{fraction:.0%} of variance")
                for coordinates, ordinal, fraction in zip(
                    plane.project(values),
                    ("first", "second"),
                    plane.variance_fractions,
                    strict=True,
                )
            ]
        indices = plane.equivalent_columns
    axes = [_create_column_axis(dataset, points, index) for index in indices]
    if len(axes) == 1:
        axes.append(Axis(np.arange(row_count, dtype=np.float64), "row", is_spatial=False))
    return axes


def choose_axes(
    dataset: Dataset,
    labels: Labels,
    columns: ColumnSelection,
    coordinates: ColumnLike | None,
    max_axis_count: int = 2,
) -> list[Axis]:
    """The axes of the caller's `coordinates` if they are given, or else those of `project_rows`."""
    if coordinates is None:
        return project_rows(dataset, labels, columns, max_axis_count)
    if columns is not None:
        raise ArgumentValueError(t"{_COLUMNS} and {_COORDINATES} both set the axes: give only one")
    points = convert_to_points("coordinates", coordinates, skip_missing=True)
    row_count, axis_count = shape = points.values.shape
    if row_count != len(labels) or not 2 <= axis_count <= max_axis_count:
        raise ArgumentValueError(
            t"{_COORDINATES} has shape {shape}, but must have {len(labels)} rows and "
            t"{_format_axis_counts(max_axis_count)}"
        )
    is_invalid = (labels >= 0) & ~np.isfinite(points.values).all(axis=1)
    if is_invalid.any():
        raise ArgumentValueError(
            t"{_COORDINATES} has a missing or infinite value in row "
            t"{Row(int(is_invalid.argmax()))}, which is clustered: only noise may be left out"
        )
    names = points.names or [f"coordinate {axis}" for axis in range(axis_count)]
    return list(map(Axis, points.values.T.astype(np.float64), names, strict=True))


def choose_unit(magnitude: float) -> tuple[float, str]:
    """The power of ten by which to divide values up to `magnitude`, and its axis label suffix."""
    if magnitude == 0 or 1 / _MAX_MAGNITUDE < magnitude < _MAX_MAGNITUDE:
        return 1.0, ""
    exponent = max(math.floor(math.log10(magnitude)), -307)
    return 10.0**exponent, f" / 1e{exponent}"


def _format_axis_counts(max_axis_count: int) -> str:
    return "2 columns" if max_axis_count == 2 else "2 or 3 columns"


def _validate_selectors(columns: object, max_axis_count: int) -> list[object]:
    expected = _format_axis_counts(max_axis_count)
    if isinstance(columns, str | bytes | set | frozenset) or not isinstance(columns, Iterable):
        raise ArgumentTypeError(t"{_COLUMNS} must be a sequence of {expected}, got {columns!r}")
    selectors = list(columns)
    if not 2 <= len(selectors) <= max_axis_count:
        raise ArgumentValueError(t"{_COLUMNS} must select {expected}, got {len(selectors)}")
    return selectors


def _select_axis(dataset: Dataset, points: Points, selector: object) -> Axis:
    """The axis for a name in the input or in the summary, or for a column index of the input."""
    metric, column_count = dataset.backend.metric, points.values.shape[1]
    if isinstance(selector, Integral) and not isinstance(selector, bool):
        if not -column_count <= (index := int(selector)) < column_count:
            raise ArgumentValueError(
                t"{_COLUMNS} has the index {index}, but the column count is {column_count}"
            )
        index %= column_count
        return _create_column_axis(dataset, points, 1 - index if points.is_swapped else index)
    if not isinstance(selector, str):
        raise ArgumentTypeError(t"{_COLUMNS} must hold names or indices, got {selector!r}")

    names = get_axis_names(dataset)
    aliases = [("lat", "lon"), ("latitude", "longitude")] if metric.is_spherical else []
    for candidates in (names, *aliases):
        if selector in candidates:
            return _create_column_axis(dataset, points, candidates.index(selector))
    if selector == "time" and dataset.attributes.times is not None:
        return create_time_axis(dataset.attributes.times.column)
    if dataset.attributes.times is not None:
        names.append("time")
    listed = ", ".join(map(repr, names[:_MAX_LISTED_NAMES]))
    if len(names) > _MAX_LISTED_NAMES:
        listed += ", ..."
    raise ArgumentValueError(t"{_COLUMNS} has {selector!r}, which is not one of {listed}")


def create_time_axis(column: TimeColumn) -> Axis:
    """Dates as days since 1970, durations as seconds, and numbers as they are."""
    dtype = column.values.dtype
    values = np.where(column.is_missing, np.nan, column.values.astype(np.float64))
    if dtype.kind not in "mM":
        return Axis(values, "time", is_spatial=False)
    seconds = values * float(get_tick_seconds(dtype) or 1)
    if dtype.kind == "m":
        return Axis(seconds, "time", "s", is_spatial=False)
    years = 1970 + seconds / (_DAY_SECONDS * 365.2425)
    if ((years < _DATE_YEARS[0]) | (years > _DATE_YEARS[1])).any():
        return Axis(years, "time", "year", is_spatial=False)
    unit = "UTC" if column.zone else ""
    return Axis(seconds / _DAY_SECONDS, "time", unit, is_spatial=False, is_date=True)


def _create_column_axis(dataset: Dataset, points: Points, column: int) -> Axis:
    metric, periods = dataset.backend.metric, dataset.backend.periods
    values = _reduce_to_box(points.values[:, column], periods and [periods[column]])
    values = values.astype(np.float64, copy=False)
    if metric.is_spherical:
        name = (points.names or ("latitude", "longitude"))[column]
        unit, half_turn = "°" if metric.name == "geo" else "rad", metric.half_turn
        west_edge = -half_turn
        if column == 1:
            values, west_edge = _unwrap_longitudes(values, half_turn)
        return Axis(values, name, unit, column, half_turn=half_turn, west_edge=west_edge)
    name = points.names[column] if points.names else f"column {column}"
    shift = points.shift[column] if points.shift else 0
    return Axis(values, f"{name} - {shift}" if shift else name, column=column)


def _reduce_to_box(values: Matrix, periods: list[float] | None) -> Matrix:
    if not periods:
        return values
    reduced = values.astype(np.float64)
    with np.errstate(invalid="ignore"):  # infinite values, which are missing
        return np.mod(reduced, periods, out=reduced, where=np.greater(periods, 0))


def _unwrap_longitudes(lon: Floats, half_turn: float) -> tuple[Floats, float]:
    """Reduce `lon` to one turn in which a region is contiguous. Also return its `west_edge`."""
    turn = 2 * half_turn
    lon = np.where(np.isinf(lon), np.nan, lon)
    is_wrapped = abs(lon) > turn
    lon[is_wrapped] = (lon[is_wrapped] % turn + half_turn) % turn - half_turn
    west_edge = -half_turn
    if (lon > half_turn).any() and not (lon < 0).any():
        west_edge = 0
    elif (lon < -half_turn).any() and not (lon > 0).any():
        west_edge = -turn
    if not _compute_span(lon) > half_turn:
        return lon, west_edge
    eastward: Floats = lon + turn * (lon < west_edge + half_turn)
    return eastward if _compute_span(eastward) < 1.5 * half_turn else lon, west_edge


def _compute_span(values: Floats) -> float:
    return float(np.fmax.reduce(values, initial=np.nan) - np.fmin.reduce(values, initial=np.nan))
