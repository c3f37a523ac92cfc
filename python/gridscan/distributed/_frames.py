"""Dask frames that are computed together."""

# mypy: allow-untyped-calls

from collections import Counter
from typing import Any

import dask.dataframe as dd
from dask.core import get_dependencies
from dask.dataframe.dispatch import make_meta
from dask.utils import key_split

type FrameOrSeries = dd.DataFrame | dd.Series

FRAME_TYPES = (dd.DataFrame, dd.Series)


def zip_frames(frames: list[FrameOrSeries]) -> FrameOrSeries:
    """Return a collection whose partitions are tuples with one partition of each of `frames`."""
    zipped: FrameOrSeries = frames[0].map_partitions(
        _create_tuple,
        *frames[1:],
        meta=make_meta(frames[0]),
        align_dataframes=False,
        enforce_metadata=False,
        clear_divisions=True,
    )
    # Simplification reads only the required columns. Full optimization would merge partitions.
    simplified: FrameOrSeries = zipped.simplify()
    if simplified.npartitions != zipped.npartitions:
        return zipped
    if len(frames) > 1:
        # It can also give each frame its own copy of a source or a shuffle, with its own row
        # order. A column projection, in contrast, adds only tasks with one dependency.
        added_tasks = _count_tasks_by_fan_in(simplified) - _count_tasks_by_fan_in(zipped)
        if added_tasks.keys() - {1}:
            return zipped
    return simplified


def merges_partitions(collection: object) -> bool:
    """Whether `collection` is a frame with a task of several dependencies, as in a shuffle."""
    if not isinstance(collection, FRAME_TYPES):
        return False
    return any(fan_in > 1 for fan_in in _count_tasks_by_fan_in(collection.optimize()))


def find_unordered_shuffles(collection: Any) -> set[Any]:
    """Return the barrier task of each shuffle in `collection` whose row order depends on timing."""
    tasks = dict(collection.__dask_graph__())
    return {
        key
        for key in tasks
        if key_split(key) in ("barrier", "shuffle-barrier")  # on disk, and peer to peer
        # An array's `rechunk` has a barrier too, but preserves the order.
        and not any("rechunk" in key_split(source) for source in get_dependencies(tasks, key))
    }


def _count_tasks_by_fan_in(frame: FrameOrSeries) -> Counter[int]:
    tasks = frame.__dask_graph__()
    return Counter(len(get_dependencies(tasks, key)) for key in tasks)


def _create_tuple(*partitions: Any) -> tuple[Any, ...]:
    return partitions
