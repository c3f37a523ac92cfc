"""The tasks that process rows: routing to regions, local clustering, and returning labels."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Columns, Indices, Labels, Mask
from gridscan.distributed import _hashing
from gridscan.distributed._aggregation import Aggregator, Membership
from gridscan.distributed._boxes import Box, compute_axes
from gridscan.distributed._conversion import ChunkConverter
from gridscan.distributed._engine import LocalEngine
from gridscan.distributed._inputs import Chunk
from gridscan.distributed._labels import Records, create_records
from gridscan.distributed._merge import BoundaryCores, RowIds
from gridscan.distributed._partition import Split, route_rows
from gridscan.distributed._rows import RowBatch, find_first_occurrences
from gridscan.distributed._shuffle import Runs, Schema, pack_blocks, unpack_blocks


class TaskContext(NamedTuple):
    """The constants of one run, small enough to embed in every task."""

    engine: LocalEngine
    region_count: int
    point_schema: Schema  # of the shuffle from chunks to regions
    label_schema: Schema  # of the shuffle from regions to chunks

    @classmethod
    def from_template(
        cls, engine: LocalEngine, region_count: int, template: RowBatch, row_count: int
    ) -> TaskContext:
        """Create the context for `row_count` rows with the columns of the empty `template`."""
        labels = np.empty(0, np.int32 if row_count < 2**31 else np.int64)
        label_schema: Schema = {"row_indices": template.row_indices, "labels": labels}
        return cls(engine, region_count, _get_columns(template), label_schema)


class ChunkState(NamedTuple):
    """The part of a chunk that is retained until its labels return."""

    keys: _hashing.Keys
    order_checksum: int
    membership: Membership | None


class RegionState(NamedTuple):
    """A region's local clustering, retained until the global labels are known."""

    rows: RowBatch
    chunk_runs: Runs
    local_labels: NDArray[np.int32]  # provisional for borders
    is_core: Mask
    halo_rows: Indices


def pack_points(
    context: TaskContext,
    converter: ChunkConverter,
    aggregator: Aggregator | None,
    tree: Split | None,
    chunk: Chunk,
) -> tuple[pd.DataFrame, ChunkState, int]:
    """Address each row of `chunk` to every region whose box or halo contains it.

    Also return the state that `collect_labels` requires, and the content checksum.
    """
    rows, membership = converter.convert_chunk(chunk), None
    key_columns = _hashing.convert_key_columns(chunk)
    keys = _hashing.compute_row_keys(key_columns, context.engine.isolates_zero_vectors)
    if aggregator is not None:
        rows, membership = aggregator.aggregate_rows(rows)
    order, end_offsets = route_rows(tree, context.region_count, compute_axes(context.engine, rows))
    order_checksum = _hashing.compute_order_checksum(keys)
    runs = Runs.from_offsets(np.arange(context.region_count), end_offsets, order_checksum)
    return (
        pack_blocks(chunk.chunk_index, runs, _get_columns(rows.take(order))),
        ChunkState(keys, order_checksum, membership),
        _hashing.compute_content_checksum(keys),
    )


def cluster_region(
    context: TaskContext, box: Box, blocks: pd.DataFrame
) -> tuple[RegionState, BoundaryCores, RowIds]:
    """Return a region's local clustering, its boundary cores, and each cluster's first core."""
    chunk_runs, columns = unpack_blocks(blocks, context.point_schema)
    rows = RowBatch(**columns)
    axes = compute_axes(context.engine, rows)
    boundary_rows = box.find_boundary_rows(axes)
    boundary_axes = [values[boundary_rows] for values in axes]
    # A row more than one search radius outside the box cannot be a core here: some of its
    # neighbours are in other regions only, and their weights can be negative.
    core_eligibility_mask = np.ones(rows.row_count, bool)
    core_eligibility_mask[boundary_rows] = box.expand(1).contains(boundary_axes)
    labels, is_core = context.engine.cluster_rows(rows, core_eligibility_mask)
    local_labels = labels.astype(np.int32)

    def get_row_ids(indices: Indices) -> RowIds:
        run_indices = chunk_runs.end_offsets.searchsorted(indices, side="right")
        return chunk_runs.peers[run_indices] << 32 | rows.row_indices[indices]

    boundary_cores = boundary_rows[is_core[boundary_rows]]
    halo_rows = boundary_rows[~box.contains(boundary_axes)]
    return (
        RegionState(rows._replace(weights=None), chunk_runs, local_labels, is_core, halo_rows),
        BoundaryCores(get_row_ids(boundary_cores), local_labels[boundary_cores]),
        get_row_ids(find_first_occurrences(np.where(is_core, local_labels, -1))),
    )


def pack_labels(
    context: TaskContext, region_index: int, region: RegionState, label_map: Labels
) -> pd.DataFrame:
    """Address the global label of each owned, non-noise row to its chunk."""
    rows, chunk_runs, local_labels, is_core, halo_rows = region
    is_labeled = local_labels >= 0
    is_labeled[halo_rows] = False
    labels = np.append(label_map, -1).astype(context.label_schema["labels"].dtype)[local_labels]
    borders = np.flatnonzero(is_labeled & ~is_core)
    if len(borders):
        labels[borders] = _relabel_borders(context.engine, region, label_map, borders)
    run_masks = np.split(is_labeled, chunk_runs.end_offsets)[:-1]
    end_offsets = np.cumsum([np.count_nonzero(mask) for mask in run_masks])
    columns = {"row_indices": rows.row_indices[is_labeled], "labels": labels[is_labeled]}
    return pack_blocks(region_index, chunk_runs._replace(end_offsets=end_offsets), columns)


def collect_labels(context: TaskContext, chunk: ChunkState, blocks: pd.DataFrame) -> Records:
    """Return a chunk's keys and labels in row order. Rows absent from `blocks` are noise."""
    runs, columns = unpack_blocks(blocks, context.label_schema)
    if (runs.checksums != chunk.order_checksum).any():
        raise ArgumentValueError(
            t"the row order of {Argument('X')} changed when a chunk was recomputed after a worker "
            t"failure: retry, or call persist() on the input before cluster"
        )
    records = create_records(chunk.keys, -1)
    labels = records["label"]
    labels[columns["row_indices"]] = columns["labels"]
    if chunk.membership is not None:
        labels[chunk.membership.members] = labels[chunk.membership.representatives]
    return records


def _relabel_borders(
    engine: LocalEngine, region: RegionState, label_map: Labels, borders: Indices
) -> Labels:
    """Repeat the border assignment, since `label_map` can reorder the local clusters.

    A border can only move to a cluster whose global label is below that of an earlier cluster.
    """
    rows, _, local_labels, is_core, _ = region
    provisional = label_map[local_labels[borders]]
    is_candidate = label_map < np.maximum.accumulate(label_map)
    if not is_candidate.any():
        return provisional
    if engine.settings.border == "nearest":  # a candidate must also tie with the nearest cluster
        is_candidate[:] = True
    # Ranks preserve the order of the global labels, and fit the engine's label type.
    sorted_labels, ranks = np.unique(label_map, return_inverse=True)
    cores = np.flatnonzero(is_candidate[local_labels] & is_core)
    best_ranks = engine.label_borders(
        rows.take(cores), ranks[local_labels[cores]], rows.take(borders)
    )
    return np.where(best_ranks < 0, provisional, np.minimum(provisional, sorted_labels[best_ranks]))


def _get_columns(rows: RowBatch) -> Columns:
    return {name: column for name, column in rows._asdict().items() if column is not None}
