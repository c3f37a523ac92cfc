"""Conversion of input chunks to row batches, by the rules of `gridscan.cluster`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._types import BoxsizeLike, Floats, TimeWindowLike
from gridscan._validation import attributes
from gridscan._validation.arrays import convert_to_column_blocks
from gridscan._validation.boxsize import convert_boxsize
from gridscan._validation.groups import Groups, convert_groups, encode_new_groups
from gridscan._validation.points import convert_coordinates
from gridscan._validation.times import Times, convert_time_arguments
from gridscan.distributed._engine import NO_GROUP, LocalEngine
from gridscan.distributed._inputs import Chunk
from gridscan.distributed._rows import RowBatch
from gridscan.distributed._times import convert_times


class ConversionOptions(NamedTuple):
    """The scalar arguments whose meaning depends on the type or the width of the input."""

    skip_missing: bool
    eps_time: TimeWindowLike | None
    boxsize: BoxsizeLike | None

    def convert_chunk_times(self, chunk: Chunk) -> Times | None:
        """Return the times of `chunk` in its own unit, if it has any."""
        if chunk.time is None:
            return None
        return convert_time_arguments(chunk.time, self.eps_time, len(chunk.X), self.skip_missing)


class ChunkConverter(NamedTuple):
    """Converts each chunk as `gridscan.cluster` would convert the whole input."""

    engine: LocalEngine
    options: ConversionOptions
    dtype: np.dtype[Any]
    shift: list[int]
    groups: Groups | None
    time_dtype: np.dtype[Any] | None

    @classmethod
    def from_sample(
        cls,
        engine: LocalEngine,
        options: ConversionOptions,
        sample: Chunk,
        dtype: np.dtype[Any],
        group_keys: NDArray[Any] | None,
    ) -> ChunkConverter:
        """Create the converter. `sample` must contain the extremes of each integer column."""
        points = convert_coordinates(sample.X, engine.metric, options.skip_missing)
        row_count, column_count = points.values.shape
        shift = points.shift or [0] * column_count
        groups = None if group_keys is None else Groups(np.empty(0, np.uint32), group_keys)
        if options.boxsize is not None and row_count:
            engine = engine._replace(periods=convert_boxsize(options.boxsize, column_count))
        time_dtype = None
        if (times := options.convert_chunk_times(sample)) is not None:
            engine, time_dtype = engine._replace(eps_time=times.to_native()[1]), times.dtype
        return cls(engine, options, dtype, shift, groups, time_dtype)

    def convert_chunk(self, chunk: Chunk) -> RowBatch:
        """Return the rows of `chunk` that can belong to a cluster or count as neighbours."""
        settings, skip_missing = self.engine.settings, self.options.skip_missing
        points = convert_coordinates(chunk.X, self.engine.metric, skip_missing, self.shift)
        points.validate_rounding_error("X", settings.eps)
        row_count = len(points.values)
        rows = RowBatch(
            points.values.astype(self.dtype, copy=False),
            np.arange(row_count, dtype=np.uint32),
            convert_chunk_weights(chunk, skip_missing),
            encode_new_groups(self.groups, chunk.groups, row_count, skip_missing),
        )
        times = self.options.convert_chunk_times(chunk)
        if times is not None and self.time_dtype is not None:
            rows = rows._replace(times=convert_times(times, self.time_dtype).to_native()[0])
        if skip_missing:
            is_complete = np.asarray(np.isfinite(rows.points).all(axis=1))
            if rows.weights is not None:
                is_complete &= np.isfinite(rows.weights)
            if rows.groups is not None:
                is_complete &= rows.groups != NO_GROUP
            if times is not None:
                is_complete &= ~times.column.is_missing
            rows = rows.filter(is_complete)
        # Isolated rows below min_samples are noise, and would all be sent to one region.
        is_isolated = self.engine.find_isolated_rows(rows)
        if is_isolated.any():
            rows = rows.filter(~is_isolated | (rows.get_weights() >= settings.min_samples))
        return rows


def validate_chunk(
    chunk: Chunk, engine: LocalEngine, skip_missing: bool
) -> tuple[RowBatch, NDArray[Any] | None]:
    """Validate and convert `chunk` in isolation. Return all its rows, and its group keys."""
    points = convert_coordinates(chunk.X, engine.metric, skip_missing).values
    weights = convert_chunk_weights(chunk, skip_missing)
    group_ids, keys = (
        (None, None) if chunk.groups is None else encode_chunk_groups(chunk, skip_missing)
    )
    rows = RowBatch(points, np.arange(len(points), dtype=np.uint32), weights, group_ids)
    if rows.row_count:
        if skip_missing and weights is not None:
            weights = np.where(np.isfinite(weights), weights, 0)
        engine.validate_rows(rows._replace(weights=weights), skip_missing)
    return rows, keys


def convert_columns(chunk: Chunk) -> list[NDArray[Any]]:
    """Return the coordinate columns of `chunk`, each in a dtype that holds it exactly."""
    blocks = convert_to_column_blocks("X", chunk.X, masked_as_nan=True)[0]
    return [column for block in blocks for column in block.T]


def convert_chunk_weights(chunk: Chunk, skip_missing: bool) -> Floats | None:
    """Return one weight per row of `chunk`, or None if it is unweighted."""
    weights = chunk.sample_weight
    return (
        None if weights is None else attributes.convert_weights(weights, len(chunk.X), skip_missing)
    )


def encode_chunk_groups(
    chunk: Chunk, skip_missing: bool
) -> tuple[NDArray[np.uint32], NDArray[Any]]:
    """Return the group id of each row of `chunk`, and the keys that the ids index."""
    groups = convert_groups(chunk.groups, len(chunk.X), skip_missing=skip_missing)
    return groups.ids, groups.keys


def merge_group_keys(key_arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Return the union of `key_arrays`."""
    key_arrays = [keys for keys in key_arrays if len(keys)] or key_arrays
    if len({keys.dtype.kind for keys in key_arrays}) > 1:  # a common dtype could round the keys
        key_arrays = [keys.astype(object) for keys in key_arrays]
    all_keys = np.concatenate(key_arrays)
    return convert_groups(all_keys, len(all_keys), skip_missing=True).keys
