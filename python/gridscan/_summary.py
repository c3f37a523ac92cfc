"""The table of `Clustering.summary`."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._dataset import Clusters, Dataset
from gridscan._geo.sphere import align_longitudes
from gridscan._native import rows_by_cluster
from gridscan._types import Columns, Floats, Labels, Matrix
from gridscan._validation.groups import Groups
from gridscan._validation.time_columns import TimeColumn, convert_exactly


def build_summary(
    dataset: Dataset, clusters: Clusters, max_gap: float | Floats, n_jobs: int | None
) -> Columns:
    """One row per cluster. A cluster spans a periodic box if it has no gap above `max_gap`."""
    (backend, attributes), (labels, _, n_clusters) = dataset, clusters
    if backend.periods is None:
        statistics = backend.compute_statistics(attributes, *clusters, n_jobs)
    else:
        native = backend.create_dataset(attributes, math.inf, n_jobs)
        statistics = native.summary(*clusters, n_jobs, max_gap)
    columns: Columns = {"cluster": np.arange(n_clusters, dtype=np.int64)}
    if attributes.groups is not None:
        columns["group"] = _get_cluster_keys(attributes.groups, labels, n_clusters)
    if attributes.weights is None:
        del statistics["weight"]
    names = ("size", "cores", "weight", "representative", "radius")
    columns |= {name: statistics[name] for name in names if name in statistics}
    if attributes.times is not None:
        columns |= _compute_time_ranges(attributes.times.column, labels, n_clusters)
    if backend.points is None:
        return columns

    axis_names = get_axis_names(dataset)
    for axis, name in enumerate(axis_names):
        step, shift = len(axis_names), backend.points.shift[axis] if backend.points.shift else 0
        mean, low, high = (statistics[key][axis::step].copy() for key in ("mean", "min", "max"))
        if backend.metric.is_spherical and axis == 1:
            lon, half_turn = backend.points.values[:, 1], backend.metric.half_turn
            mean = _align_mean_longitudes(mean, lon, labels, half_turn)
        elif shift and backend.periods and (period := backend.periods[axis]):
            offset = float(shift % Fraction(period))
            offsets = offset - period * (mean + offset >= period)  # The mean stays in the box.
            mean, low, high = mean + offsets, low + offsets, high + offsets
        elif shift:
            mean, low, high = mean + float(shift), _add_shift(low, shift), _add_shift(high, shift)
        columns |= {f"{name}_mean": mean, f"{name}_min": low, f"{name}_max": high}
        if backend.periods:
            columns[f"{name}_spans_box"] = statistics["spans_box"][axis::step].copy()
    return columns


def unwrap_coordinates(
    coordinates: Matrix, labels: Labels, summary: Columns, periods: float | Sequence[float]
) -> Floats:
    """Move each clustered row by whole `periods` into the bounds of its cluster in `summary`."""
    unwrapped = coordinates.astype(np.float64)
    rows = np.flatnonzero(labels >= 0)
    names = [key.removesuffix("_spans_box") for key in summary if key.endswith("_spans_box")]
    for axis, name in enumerate(names):
        if period := np.broadcast_to(periods, len(names))[axis]:
            centers = (summary[f"{name}_min"] + summary[f"{name}_max"])[labels[rows]] / 2
            unwrapped[rows, axis] -= period * np.round((unwrapped[rows, axis] - centers) / period)
    return unwrapped


def _align_mean_longitudes(means: Floats, lon: Matrix, labels: Labels, half_turn: float) -> Floats:
    """The engine's `means` are within `half_turn` of 0, which the input `lon` need not be."""
    if not (abs(lon) > half_turn).any():
        return means
    lowest, highest = _compute_ranges(lon.astype(np.float64), labels, len(means))
    return align_longitudes(means, lowest, highest, half_turn)


def _compute_ranges(
    values: NDArray[Any], labels: Labels, n_clusters: int
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The minimum and the maximum of `values` in each cluster."""
    rows, ends = rows_by_cluster(labels, n_clusters)
    members, starts = values[rows], np.append(0, ends)[:-1].astype(np.intp)
    return np.minimum.reduceat(members, starts), np.maximum.reduceat(members, starts)


def _compute_time_ranges(column: TimeColumn, labels: Labels, n_clusters: int) -> Columns:
    first, last = _compute_ranges(column.values, labels, n_clusters)
    duration = _subtract_times(last, first)
    if column.zone is not None:
        first, last = map(column.zone.localize_times, (first, last))
    return {"time_min": first, "time_max": last, "duration": duration}


def _subtract_times(last: NDArray[Any], first: NDArray[Any]) -> NDArray[Any]:
    """`last - first`, which is not negative, in a type in which it does not overflow."""
    if first.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.asarray(np.subtract(last, first, dtype=np.float64))
    ticks: NDArray[Any] = last.astype(np.uint64) - first.astype(np.uint64)
    fits_int64 = ticks.max(initial=0) <= np.iinfo(np.int64).max
    if first.dtype.kind in "iu":
        return ticks.astype(np.int64) if fits_int64 else ticks
    unit, count = np.datetime_data(first.dtype)
    if fits_int64:
        durations: NDArray[Any] = ticks.astype(f"m8[{count}{unit}]")
        # polars has dates, but no durations in days.
        converted = convert_exactly(durations, np.dtype("m8[ms]")) if unit == "D" else None
        return durations if converted is None else converted
    # More than 292 years of nanoseconds, which are rounded down to microseconds.
    durations = (ticks // 1000).astype(f"m8[{1000 * count}{unit}]")
    return np.asarray(durations, "m8[us]" if unit == "ns" else None)


def _get_cluster_keys(groups: Groups, labels: Labels, n_clusters: int) -> NDArray[Any]:
    ids = np.empty(n_clusters + 1, np.uint32)  # the last entry is for noise
    ids[labels] = groups.ids
    keys: NDArray[Any] = groups.keys[ids[:-1]]
    # polars does not convert an object array of Python numbers.
    if keys.dtype == object and set(map(type, keys)) in ({int}, {float}, {bool}):
        numeric_keys = np.array(keys.tolist())
        return numeric_keys if (numeric_keys.astype(object) == keys).all() else keys
    return keys


def get_axis_names(dataset: Dataset) -> list[str]:
    """The unique prefix of the summary columns of each coordinate."""
    points, metric = dataset.backend.points, dataset.backend.metric
    assert points is not None
    if points.names is None:
        axes = range(points.values.shape[1])
        return ["lat", "lon"] if metric.is_spherical else [f"x{axis}" for axis in axes]
    counts = Counter(points.names)
    if dataset.attributes.times is not None:
        counts["time"] += 1  # the argument `time` already has the column "time_min"
    return [name if counts[name] == 1 else f"{name}_{i}" for i, name in enumerate(points.names)]


def _add_shift(offsets: Floats, shift: int) -> NDArray[Any]:
    """`offsets + shift`, as integers if possible, because float64 would round them."""
    if (offsets % 1).any():
        return offsets + float(shift)
    values: NDArray[Any] = offsets.astype(np.int64).astype(object) + shift
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= shift and values.max(initial=shift) <= np.iinfo(dtype).max:
            return values.astype(dtype)
    return values
