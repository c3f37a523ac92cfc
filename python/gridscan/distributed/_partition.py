"""The k-d partition of space into regions, and their halos.

A region *owns* the rows in its box. Rows within one search radius of the box can be their
neighbours, and rows within two determine which of those are cores; both form its *halo*. In a
periodic box the halo wraps around. A row is sent to a region at most once, with its coordinates
unchanged, so the engine counts each pair once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridscan._types import Floats, Indices
from gridscan.distributed._boxes import AxisValues, Box, Interval, compute_axes, create_root_box
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._profile import Sample

_HALO_RADII = 2
_BLOCK_ROWS = 2**15
_MAX_CANDIDATE_AXES = 4
_MAX_OPTIONAL_GROWTH = 1.5  # rows after a split / rows before, for a region that fits in memory
_MAX_REPLICATION = 8  # rows after a split / owned rows, for a region that exceeds memory


class Split(NamedTuple):
    """An internal k-d tree node. Leaves (`None`) are regions; the children overlap by halos."""

    axis: int
    left_interval: Interval
    right_interval: Interval
    left: Split | None
    right: Split | None


class SpacePartition(NamedTuple):
    """A k-d tree and its regions."""

    tree: Split | None
    boxes: list[Box]
    estimated_row_counts: list[float]  # per region, including the halo


class _SampledRegion(NamedTuple):
    """A box, with the sampled rows in it and in its halo."""

    box: Box
    axes: AxisValues
    sampling_weights: Floats
    owned_weights: Floats  # the sampling weights, with 0 in the halo

    def restrict_to(self, box: Box) -> _SampledRegion:
        indices = np.flatnonzero(box.expand(_HALO_RADII).contains(self.axes))
        axes, weights = [values[indices] for values in self.axes], self.sampling_weights[indices]
        return _SampledRegion(box, axes, weights, np.where(box.contains(axes), weights, 0))


def build_partition(
    engine: LocalEngine, sample: Sample, region_rows: float, capacity: int
) -> SpacePartition:
    """Build regions that own about `region_rows` rows and, if possible, hold at most `capacity`."""

    def split_recursively(region: _SampledRegion) -> SpacePartition:
        row_count = float(region.sampling_weights.sum())
        owned_count = float(region.owned_weights.sum())
        fits_in_memory = row_count <= capacity
        leaf_count = max(round(owned_count / region_rows), 1 if fits_in_memory else 2)
        max_rows = (
            _MAX_OPTIONAL_GROWTH * row_count if fits_in_memory else _MAX_REPLICATION * owned_count
        )
        best_split = _find_best_split(region, leaf_count, max_rows) if leaf_count > 1 else None
        if best_split is None:
            return SpacePartition(None, [region.box], [row_count])
        axis, children = best_split
        left, right = map(split_recursively, children)
        left_interval, right_interval = (
            child.box.expand(_HALO_RADII).get_interval(axis) for child in children
        )
        return SpacePartition(
            Split(axis, left_interval, right_interval, left.tree, right.tree),
            left.boxes + right.boxes,
            left.estimated_row_counts + right.estimated_row_counts,
        )

    box, axes = create_root_box(engine, sample.rows), compute_axes(engine, sample.rows)
    weights = sample.sampling_weights
    return split_recursively(_SampledRegion(box, axes, weights, weights))


def route_rows(tree: Split | None, region_count: int, axes: AxisValues) -> tuple[Indices, Indices]:
    """Return the ascending row indices of each region and its halo, and each run's end offset."""
    # Blocks keep the temporaries in cache and avoid page faults, which is four times as fast.
    row_count, step = len(axes[0]), max(_BLOCK_ROWS, 1024 * region_count)
    starts = range(0, row_count or 1, step)
    blocks = (np.arange(start, min(start + step, row_count)) for start in starts)
    parts_by_region = list(
        zip(*(list(_route_block(tree, axes, block)) for block in blocks), strict=True)
    )
    end_offsets = np.cumsum([sum(map(len, parts)) for parts in parts_by_region])
    return np.concatenate([part for parts in parts_by_region for part in parts]), end_offsets


def _route_block(tree: Split | None, axes: AxisValues, indices: Indices) -> Iterator[Indices]:
    if tree is None:
        yield indices
        return
    values = axes[tree.axis][indices]
    for child, interval in (tree.left, tree.left_interval), (tree.right, tree.right_interval):
        yield from _route_block(child, axes, indices.compress(interval.contains(values)))


def _find_best_split(
    region: _SampledRegion, leaf_count: int, max_rows: float
) -> tuple[int, list[_SampledRegion]] | None:
    """Minimise the rows per leaf, over the splits whose children total at most `max_rows`."""
    owned = np.flatnonzero(region.owned_weights)
    owned_axes, weights = [values[owned] for values in region.axes], region.owned_weights[owned]
    leaf_counts = leaf_count // 2, leaf_count - leaf_count // 2
    best_split, best_cost = None, np.inf
    for axis in _select_candidate_axes(owned_axes, region.box.radii):
        threshold = _choose_threshold(owned_axes[axis], weights, leaf_counts[0] / leaf_count)
        children = [region.restrict_to(box) for box in region.box.split(axis, threshold)]
        row_counts = [child.sampling_weights.sum() for child in children]
        cost = np.divide(row_counts, leaf_counts).max()
        is_smaller = max(row_counts) < region.sampling_weights.sum()
        if cost < best_cost and sum(row_counts) <= max_rows and is_smaller:
            best_split, best_cost = (axis, children), cost
    return best_split


def _select_candidate_axes(axes: AxisValues, radii: Floats) -> list[int]:
    """Return the non-constant axes that span the most search radii."""
    candidates = [axis for axis, values in enumerate(axes) if (values != values[:1]).any()]
    if len(candidates) > _MAX_CANDIDATE_AXES:
        with np.errstate(over="ignore"):
            spans = {axis: np.ptp(np.quantile(axes[axis], [0.1, 0.9])) for axis in candidates}
            candidates.sort(key=lambda axis: -spans[axis] / radii[axis] if radii[axis] else -np.inf)
    return candidates[:_MAX_CANDIDATE_AXES]


def _choose_threshold(values: Floats, weights: Floats, fraction: float) -> float:
    """Return the midpoint of the gap in `values` that is closest to the quantile `fraction`."""
    order = values.argsort()
    values, cumulative = values[order], weights[order].cumsum()
    gaps = np.flatnonzero(values[1:] > values[:-1])
    gap = gaps[abs(cumulative[gaps] - fraction * cumulative[-1]).argmin()]
    # A threshold at a data value would put every row with that value in the halo.
    below, above = float(values[gap]), float(values[gap + 1])
    return max(below / 2 + above / 2, math.nextafter(below, math.inf))
