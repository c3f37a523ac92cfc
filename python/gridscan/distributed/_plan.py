"""The memory budget, and the aggregation and partition chosen for it before the shuffle."""

# mypy: allow-untyped-calls

import math
from typing import NamedTuple

from dask.system import CPU_COUNT
from dask.utils import format_bytes
from distributed.system import MEMORY_LIMIT

from distributed import Client
from gridscan._errors import Argument, ArgumentValueError
from gridscan.distributed._aggregation import Aggregator, create_aggregator
from gridscan.distributed._engine import MAX_ROWS
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._partition import SpacePartition, build_partition
from gridscan.distributed._profile import InputProfile

_MAX_DEFAULT_REGION_ROWS = 2_000_000
_MIN_DEFAULT_REGION_ROWS = 100_000  # below this, scheduling a task costs more than running it
_USABLE_MEMORY_FRACTION = 0.5  # Dask stores results in the remainder, and spills above 0.6


class Plan(NamedTuple):
    """How rows are aggregated and assigned to regions."""

    aggregator: Aggregator | None
    partition: SpacePartition


def create_plan(
    graph: Graph, batches: Stage, profile: InputProfile, region_rows: int | None
) -> Plan:
    """Plan for the current client's workers, or for this machine if there is no client."""
    sample = profile.sample
    thread_count, thread_memory = _get_worker_resources()
    # A region's task holds its shuffle blocks, their rows, the embedded rows and the index.
    bytes_per_row = 64 + 4 * 8 * sample.rows.points.shape[1]
    capacity = max(min(int(_USABLE_MEMORY_FRACTION * thread_memory / bytes_per_row), MAX_ROWS), 1)
    if region_rows is None:
        rows_per_thread = sample.sampling_weights.sum() / thread_count
        max_region_rows = min(_MAX_DEFAULT_REGION_ROWS, capacity / 2)
        regions_per_thread = max(math.ceil(rows_per_thread / max_region_rows), 1)
        region_rows = max(math.ceil(rows_per_thread / regions_per_thread), _MIN_DEFAULT_REGION_ROWS)
    region_rows = min(region_rows, capacity)

    aggregator = create_aggregator(graph, batches, profile, region_rows)
    if aggregator is not None:
        sample = aggregator.aggregate_sample(sample, len(batches))
    partition = build_partition(profile.converter.engine, sample, region_rows, capacity)
    max_row_count = max(partition.estimated_row_counts)
    if max_row_count > capacity:
        required_memory = int(max_row_count * bytes_per_row / _USABLE_MEMORY_FRACTION)
        raise ArgumentValueError(
            t"{Argument('X')} cannot be split into regions that fit in worker memory: the largest "
            t"would hold about {max_row_count:,.0f} rows and require "
            t"{format_bytes(required_memory)}, but each thread has {format_bytes(thread_memory)}. "
            t"{_describe_cause(profile)}, or increase the memory per thread"
        )
    return Plan(aggregator, partition)


def _describe_cause(profile: InputProfile) -> str:
    column_count = profile.sample.rows.points.shape[1]
    halo_width = 2 * profile.converter.engine.settings.eps
    cause = f"Every split leaves too many rows in the halo (2 * eps = {halo_width:g})"
    parameter_names = "eps" if profile.sample.rows.times is None else "eps or eps_time"
    if column_count > 3:
        return (
            f"{cause}, as is typical with {column_count} columns: "
            f"reduce {parameter_names} or the columns"
        )
    if profile.has_negative_weights:
        cause += ", and rows cannot be aggregated because sample_weight has negative values"
    return f"{cause}: reduce {parameter_names}"


def _get_worker_resources() -> tuple[int, int]:
    """Return the total thread count, and the minimum memory per thread in bytes."""
    try:
        workers = list(Client.current().scheduler_info(n_workers=-1)["workers"].values())
    except ValueError:  # no client
        workers = []
    if not workers:
        return CPU_COUNT, MEMORY_LIMIT // CPU_COUNT
    return (
        sum(worker["nthreads"] for worker in workers),
        min((worker["memory_limit"] or MEMORY_LIMIT) // worker["nthreads"] for worker in workers),
    )
