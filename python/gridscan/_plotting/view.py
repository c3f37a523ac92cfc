"""The initial view of a plot: its limits, which exclude far outliers, and its aspect ratio."""

import math
from typing import NamedTuple

import numpy as np

from gridscan._plotting.projection import Axis, choose_unit
from gridscan._sampling import sample_rows
from gridscan._types import Floats, Labels, Mask

_SAMPLE_SIZE = 20_000  # rows that determine the quantiles
# The central range of an axis omits these fractions, at each end, of all and of the clustered rows.
_ROW_TAIL, _CLUSTERED_TAIL = 0.1, 0.01
# Distances beyond the central range, in multiples of its span. If a row lies beyond the first, the
# view ends within the second.
_OUTLIER_DISTANCE, _FENCE_DISTANCE = 2.0, 0.5
_SELECTION_MARGIN = 0.1  # around selected clusters, as a fraction of their span
_MAX_SPAN_RATIO = 20  # two axes share a scale only if their spans differ by less than this factor
_MAX_COORDINATE = 1e100  # rows beyond it are outside every view, and would overflow a transform
_MAX_FLOAT = float(np.finfo(np.float64).max) / 16  # so that the fences cannot overflow


class View(NamedTuple):
    """Axes in a range that can be drawn. A missing row is NaN on all of them."""

    axes: list[Axis]
    limits: Floats  # of shape (axis count, 2)
    aspect: float | None  # the length of a y unit over that of an x unit; None if it is free

    def count_rows_outside(self, limits: Floats) -> int:
        """The number of rows beyond `limits`, which does not include missing rows."""
        is_outside = np.zeros(len(self.axes[0].values), bool)
        for axis, (low, high) in zip(self.axes, limits, strict=True):
            is_outside |= axis.values < low
            is_outside |= axis.values > high
        return int(np.count_nonzero(is_outside))


def compute_view(axes: list[Axis], labels: Labels, is_selected: Mask | None = None) -> View:
    """The view of the rows in `is_selected`, or else of all rows but the far outliers."""
    coordinates = np.array([axis.values for axis in axes])
    is_present = np.isfinite(coordinates).all(axis=0)
    coordinates.clip(-_MAX_FLOAT, _MAX_FLOAT, out=coordinates)
    coordinates[:, np.flatnonzero(~is_present)] = np.nan
    is_spatial = all(axis.is_spatial for axis in axes)
    if is_selected is not None and is_selected.any():
        limits = _compute_bounds(coordinates.compress(is_selected, axis=1))
        limits += np.diff(limits) * [-_SELECTION_MARGIN, _SELECTION_MARGIN]
    elif is_present.any():
        limits = _exclude_outliers(coordinates, labels, is_present, is_spatial)
    else:
        limits = np.zeros((len(axes), 2))

    aspect = _compute_aspect(axes, limits) if is_spatial else None
    magnitudes = abs(limits).max(axis=1)
    scaled_axes = []
    for index, (axis, values) in enumerate(zip(axes, coordinates, strict=True)):
        unit, suffix = choose_unit(magnitudes.max() if aspect else magnitudes[index])
        if suffix:
            limits[index] /= unit
            with np.errstate(over="ignore"):
                values /= unit
        values.clip(-_MAX_COORDINATE, _MAX_COORDINATE, out=values)
        scaled_axes.append(axis._replace(values=values, name=axis.name + suffix))
    return View(scaled_axes, limits, aspect)


def _compute_bounds(coordinates: Floats) -> Floats:
    return np.c_[np.fmin.reduce(coordinates, axis=1), np.fmax.reduce(coordinates, axis=1)]


def _exclude_outliers(
    coordinates: Floats, labels: Labels, is_present: Mask, is_spatial: bool
) -> Floats:
    """The bounds of the rows, without those that would shrink the others to a few pixels."""
    bounds = _compute_bounds(coordinates)
    central = _compute_central_range(coordinates, is_present, _ROW_TAIL)
    if (is_clustered := labels >= 0).any():
        clustered = _compute_central_range(coordinates, is_clustered, _CLUSTERED_TAIL)
        central = _compute_bounds(np.hstack([central, clustered]))
    spans = np.diff(central)
    if is_spatial:
        spans[:] = spans.max()
    spans[spans == 0] = np.inf
    outward = np.array([-1.0, 1.0])
    has_outliers = (bounds - central) * outward > _OUTLIER_DISTANCE * spans
    if not has_outliers.any():
        return bounds
    fences = np.where(has_outliers, central + _FENCE_DISTANCE * spans * outward, bounds)
    is_inside = ((coordinates >= fences[:, :1]) & (coordinates <= fences[:, 1:])).all(axis=0)
    return _compute_bounds(coordinates.compress(is_inside, axis=1))


def _compute_central_range(coordinates: Floats, row_mask: Mask, tail: float) -> Floats:
    rows = sample_rows(np.flatnonzero(row_mask), _SAMPLE_SIZE)
    omitted_count = int(tail * len(rows))
    return np.sort(coordinates[:, rows], axis=1)[:, [omitted_count, -1 - omitted_count]]


def _compute_aspect(axes: list[Axis], limits: Floats) -> float | None:
    """A map is to scale at its middle latitude. Other axes are equal, unless that flattens one."""
    x, y = axes[:2]
    if x.half_turn is not None and x.column != y.column:
        middle = limits[int(y.is_latitude)].mean() * math.pi / x.half_turn
        parallel_scale = max(math.cos(middle), 0.05)
        return 1 / parallel_scale if y.is_latitude else parallel_scale
    spans = np.diff(limits[:2])
    return 1.0 if spans.max() / _MAX_SPAN_RATIO <= spans.min() else None
