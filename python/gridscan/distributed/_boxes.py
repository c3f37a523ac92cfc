"""Boxes along the axes that split the rows: coordinates, time and group.

Boxes are closed and rounding is monotone, so on an open axis a rounded bound still holds for every
float. On a periodic axis the search radius includes a margin for the rounding of wrapped values.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._types import Floats, Indices, Mask
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._rows import RowBatch

type AxisValues = list[NDArray[Any]]  # the coordinates of some rows, one array per axis

# Bounds the rounding errors of one distance and two box bounds, as a fraction of the period.
_WRAP_ERROR = 2.0**-49


class Interval(NamedTuple):
    """A closed interval. With a `period`, the parts outside [0, period) wrap around."""

    low: float
    high: float
    period: float

    def contains(self, values: Floats) -> Mask:
        """Mark the `values` inside the interval."""
        low, high, period = self
        is_inside = (values >= low) & (values <= high)
        if period and low < 0:
            is_inside |= values >= low + period
        if period and high >= period:
            is_inside |= values <= high - period
        return is_inside


class Box(NamedTuple):
    """A closed box, with the search radius and the period (0 if open) of each axis."""

    low: Floats
    high: Floats
    radii: Floats
    periods: Floats

    def split(self, axis: int, threshold: float) -> tuple[Box, Box]:
        """Return the part below `threshold` along `axis`, and the remainder."""
        low, high = self.low.copy(), self.high.copy()
        if self.periods[axis] and low[axis] == -np.inf:  # the first split adds a boundary at 0
            low[axis], high[axis] = 0, np.nextafter(self.periods[axis], 0)
        left_high, right_low = high.copy(), low.copy()
        left_high[axis], right_low[axis] = np.nextafter(threshold, -np.inf), threshold
        return self._replace(low=low, high=left_high), self._replace(low=right_low, high=high)

    def expand(self, radius_count: int) -> Box:
        """Return the box enlarged on every side by `radius_count` search radii."""
        low, high = self.low, self.high
        with np.errstate(over="ignore"):
            for _ in range(radius_count):
                low, high = low - self.radii, high + self.radii
        return self._replace(low=low, high=high)

    def get_interval(self, axis: int) -> Interval:
        """Return the extent of the box along `axis`."""
        return Interval(float(self.low[axis]), float(self.high[axis]), float(self.periods[axis]))

    def contains(self, axes: AxisValues) -> Mask:
        """Mark the rows inside the box."""
        is_inside = np.ones(len(axes[0]), bool)
        for axis in np.flatnonzero((self.low > -np.inf) | (self.high < np.inf)).tolist():
            is_inside &= self.get_interval(axis).contains(axes[axis])
        return is_inside

    def find_boundary_rows(self, axes: AxisValues) -> Indices:
        """Return the rows outside the box, and those within one search radius of its faces."""
        is_boundary, radii = np.zeros(len(axes[0]), bool), _add_wrap_error(self.radii, self.periods)
        with np.errstate(over="ignore"):
            for axis in np.flatnonzero((self.low > -np.inf) & (radii > 0)):
                is_boundary |= axes[axis] <= self.low[axis] + radii[axis]
            for axis in np.flatnonzero((self.high < np.inf) & (radii > 0)):
                is_boundary |= axes[axis] >= self.high[axis] - radii[axis]
        return np.flatnonzero(is_boundary)


def compute_axes(engine: LocalEngine, rows: RowBatch) -> AxisValues:
    """Return the embedded coordinates of `rows`, then their times and group ids, if any."""
    attributes = (values for values in (rows.times, rows.groups) if values is not None)
    return [*engine.embed_rows(rows).T, *(np.asarray(values, np.float64) for values in attributes)]


def create_root_box(engine: LocalEngine, sample: RowBatch) -> Box:
    """Return the unbounded box for the axes of `sample`, which must have the extreme times."""
    radii = [engine.search_radius] * engine.embed_rows(sample).shape[1]
    if sample.times is not None and engine.eps_time is not None:
        radii.append(_compute_time_radius(sample.times, engine.eps_time))
    if sample.groups is not None:
        radii.append(0)
    periods = np.zeros(len(radii))
    periods[: len(engine.periods or ())] = engine.periods or ()
    bounds = np.full(len(radii), np.inf)
    return Box(-bounds, bounds, _add_wrap_error(np.array(radii), periods), periods)


def find_adjacent_regions(boxes: list[Box]) -> Iterator[Indices]:
    """For each region, yield the higher-numbered regions that can share a core with it."""
    lows, highs = np.array([box.low for box in boxes]), np.array([box.high for box in boxes])
    periods = boxes[0].periods
    expanded = Box(lows, highs, _add_wrap_error(boxes[0].radii, periods), periods).expand(1)

    def mark_overlaps(first: int | slice, second: int | slice) -> Mask:
        low, high = expanded.low[first], expanded.high[first]
        with np.errstate(over="ignore"):
            is_wrapped = (highs[second] >= low + periods) | (lows[second] <= high - periods)
        is_direct = (lows[second] <= high) & (highs[second] >= low)
        return np.asarray((is_direct | (is_wrapped & (periods > 0))).all(axis=1))

    for region in range(len(boxes)):
        later = slice(region + 1, None)
        # Rounding makes the overlap test asymmetric, so both directions are tested.
        yield later.start + np.flatnonzero(
            mark_overlaps(region, later) | mark_overlaps(later, region)
        )


def _add_wrap_error(radii: Floats, periods: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.minimum(radii + _WRAP_ERROR * periods, sys.float_info.max)


def _compute_time_radius(times: NDArray[Any], eps_time: float) -> float:
    """Bound the difference between the times of two neighbours, after conversion to float64."""
    if times.dtype.kind == "f":  # the engine rounds the difference
        return math.nextafter(eps_time, math.inf)
    conversion_error = math.ulp(abs(times.astype(np.float64)).max(initial=0))
    return math.nextafter(eps_time + math.ceil(conversion_error - 0.5), math.inf)
