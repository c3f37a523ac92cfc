"""The first pass: validate and sample every chunk, and choose one conversion for all."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridscan._errors import ArgumentError
from gridscan._types import Floats, Indices
from gridscan._validation.times import Times
from gridscan.distributed import _conversion, _hashing, _times
from gridscan.distributed._conversion import ChunkConverter, ConversionOptions
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._inputs import Chunk, Inputs
from gridscan.distributed._rows import RowBatch

_MAX_SAMPLE_ROWS = 2**15
_MAX_SAMPLE_VALUES = 2**19
_MIN_SAMPLE_VALUES_PER_CHUNK = 256


class Sample(NamedTuple):
    """A random sample of the input, and its extreme rows with a sampling weight of 0."""

    rows: RowBatch
    sampling_weights: Floats  # the number of input rows that each sampled row represents


class InputProfile(NamedTuple):
    """The result of the first pass."""

    converter: ChunkConverter
    row_counts: list[int]
    sample: Sample
    has_negative_weights: bool
    order_checksums: list[int]  # per chunk
    content_checksums: list[int]  # per chunk
    column_checksums: dict[str, list[int]]  # per column of each input, by name


class _ChunkProfile(NamedTuple):
    """The profile of one or more consecutive chunks, before conversion."""

    row_counts: list[int]
    samples: list[Chunk]  # with `time` already converted to `Times`
    sampling_weights: list[Floats]
    dtypes: set[np.dtype[Any]]
    group_keys: NDArray[Any] | None
    has_negative_weights: bool
    order_checksums: list[int]
    content_checksums: list[int]
    column_checksums: dict[str, list[int]]


class _ChunkFailure(NamedTuple):
    """The first validation error in consecutive chunks, whose row index is relative to a chunk."""

    error: ArgumentError
    chunk_index: int
    row_offset: int  # the first row of the failed chunk, relative to the first of the merged chunks


def profile_input(
    graph: Graph, chunks: Stage, engine: LocalEngine, options: ConversionOptions
) -> InputProfile:
    """Compute `chunks` once and return their profile."""
    profiles = graph.map(_profile_chunk, chunks, engine, options, len(chunks))
    merged: _ChunkProfile | _ChunkFailure = graph.compute(graph.reduce(_merge_profiles, profiles))
    if isinstance(merged, _ChunkFailure):
        error, chunk_index, row_offset = merged
        context = f"in chunk {chunk_index}, which starts at row {row_offset}, "
        raise type(error)(context, *error.offset_rows(row_offset).parts)
    sampled = Chunk(0, *map(_concatenate_samples, list(zip(*merged.samples, strict=True))[1:]))
    dtype = np.result_type(np.float32, *merged.dtypes)
    converter = ChunkConverter.from_sample(engine, options, sampled, dtype, merged.group_keys)
    rows = converter.convert_chunk(sampled)
    sample = Sample(rows, np.concatenate(merged.sampling_weights)[rows.row_indices])
    return InputProfile(
        converter,
        merged.row_counts,
        sample,
        merged.has_negative_weights,
        merged.order_checksums,
        merged.content_checksums,
        merged.column_checksums,
    )


def _profile_chunk(
    chunk: Chunk, engine: LocalEngine, options: ConversionOptions, chunk_count: int
) -> _ChunkProfile | _ChunkFailure:
    try:
        rows, group_keys = _conversion.validate_chunk(chunk, engine, options.skip_missing)
        times = options.convert_chunk_times(chunk)
    except ArgumentError as error:  # its row index depends on the sizes of the other chunks
        return _ChunkFailure(error, chunk.chunk_index, 0)
    row_count, column_count = rows.row_count, max(rows.points.shape[1], 1)
    total_sample_rows = min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // column_count)
    min_sample_rows = max(_MIN_SAMPLE_VALUES_PER_CHUNK // column_count, 4)
    sample_rows = min(row_count, max(total_sample_rows // chunk_count, min_sample_rows))
    random_indices = np.random.default_rng(chunk.chunk_index).choice(
        row_count, sample_rows, replace=False
    )
    extreme_indices = _find_extreme_rows(chunk)
    if times is not None:
        extreme_indices = np.append(extreme_indices, _times.find_extreme_times(times))
    indices = np.concatenate([random_indices, extreme_indices])
    X, weights, groups = (
        None if column is None else column.take(indices, axis=0)
        for column in (chunk.X, rows.weights, chunk.groups)
    )
    sampled_times = None if times is None else _times.take_times(times, indices)
    key_columns = _hashing.convert_key_columns(chunk)
    keys = _hashing.compute_row_keys(key_columns, engine.isolates_zero_vectors)
    return _ChunkProfile(
        [row_count],
        [Chunk(0, X, weights, groups, sampled_times)],
        [np.repeat([row_count / max(sample_rows, 1), 0], [sample_rows, len(extreme_indices)])],
        {rows.points.dtype} if row_count else set(),
        group_keys,
        rows.weights is not None and bool((rows.weights < 0).any()),
        [_hashing.compute_order_checksum(keys)],
        [_hashing.compute_content_checksum(keys)],
        {
            name: list(map(_hashing.compute_column_checksum, columns))
            for name, columns in key_columns.items()
        },
    )


def _merge_profiles(*results: _ChunkProfile | _ChunkFailure) -> _ChunkProfile | _ChunkFailure:
    profiles: list[_ChunkProfile] = []
    for result in results:
        if isinstance(result, _ChunkFailure):
            row_count = sum(sum(profile.row_counts) for profile in profiles)
            return result._replace(row_offset=row_count + result.row_offset)
        profiles.append(result)
    key_arrays = [profile.group_keys for profile in profiles if profile.group_keys is not None]
    return _ChunkProfile(
        [row_count for profile in profiles for row_count in profile.row_counts],
        [sample for profile in profiles for sample in profile.samples],
        [weights for profile in profiles for weights in profile.sampling_weights],
        {dtype for profile in profiles for dtype in profile.dtypes},
        _conversion.merge_group_keys(key_arrays) if key_arrays else None,
        any(profile.has_negative_weights for profile in profiles),
        [checksum for profile in profiles for checksum in profile.order_checksums],
        [checksum for profile in profiles for checksum in profile.content_checksums],
        {
            name: _hashing.merge_column_checksums(
                *(profile.column_checksums[name] for profile in profiles)
            )
            for name in Inputs._fields
        },
    )


def _find_extreme_rows(chunk: Chunk) -> Indices:
    """Return the rows with the minimum and maximum of each column that may need a shift."""
    indices = []
    for column in _conversion.convert_columns(chunk):
        if column.dtype.kind != "f" and column.itemsize == 8:
            finite = np.flatnonzero(np.isfinite(column.astype(np.float64)))
            values = column[finite]
            indices += [finite[values.argmin()], finite[values.argmax()]] if len(finite) else []
    return np.array(indices, np.intp)


def _concatenate_samples(parts: Sequence[Any]) -> Any:
    if parts[0] is None:
        return None
    if isinstance(parts[0], Times):
        return _times.concatenate_times(parts)
    parts = [part for part in parts if len(part)] or parts[:1]
    if not isinstance(parts[0], np.ndarray):
        return pd.concat(part.to_series() if isinstance(part, pd.Index) else part for part in parts)
    namespace: Any = np.ma if any(map(np.ma.isMA, parts)) else np
    return namespace.concatenate(parts)
