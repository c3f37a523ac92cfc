"""Joins of row keys with labelled records, within a chunk and across chunks."""

import numpy as np
import pandas as pd

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Indices, Labels
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._hashing import Keys, mark_isolated_keys
from gridscan.distributed._labels import RECORD_DTYPE, Records, create_records
from gridscan.distributed._shuffle import Runs, pack_blocks, shuffle_blocks, unpack_blocks

_SCHEMA = {"records": np.empty(0, RECORD_DTYPE)}


def look_up_labels(records: Records, keys: Keys) -> Labels:
    """Return the label that `records` holds for each of `keys`."""
    if np.array_equal(records["key"], keys):
        return np.ascontiguousarray(records["label"])
    records = _sort_distinct(records)
    order = keys.argsort(kind="stable")
    sorted_keys = keys[order]
    # The k-th duplicate of an isolated row takes the k-th label of its key.
    occurrences = np.arange(len(keys)) - sorted_keys.searchsorted(sorted_keys)
    offsets = np.where(mark_isolated_keys(sorted_keys), occurrences, 0)
    indices = records["key"].searchsorted(sorted_keys) + offsets
    if (indices >= len(records)).any() or (records["key"][indices] != sorted_keys).any():
        raise ArgumentValueError(
            t"{Argument('frame')} has rows that are not in the clustered data, or not in the same "
            t"chunk of it: call persist() on frame, and pass its columns to cluster"
        )
    labels = np.empty(len(keys), np.int64)
    labels[order] = records["label"][indices]
    return labels


def redistribute_records(graph: Graph, records: Stage, keys: Stage) -> Stage:
    """Add a hash join that returns the records for each chunk of `keys`, from any chunk."""
    bucket_count, record_chunk_count = len(keys), len(records)
    # One shuffle carries the records and the queries, whose senders start at `record_chunk_count`.
    all_records = records + graph.map(create_records, keys, -1)
    blocks = graph.map(_pack_by_bucket, list(range(len(all_records))), all_records, bucket_count)
    blocks = shuffle_blocks(graph, blocks, _SCHEMA, bucket_count)
    blocks = graph.map(_answer_queries, list(range(bucket_count)), blocks, record_chunk_count)
    return graph.map(_unpack_records, shuffle_blocks(graph, blocks, _SCHEMA, len(keys)))


def _sort_distinct(records: Records) -> Records:
    """Sort by key and drop repeated keys, except those of isolated rows."""
    records = records[records["key"].argsort(kind="stable")]
    keys, labels = records["key"], records["label"]
    repeats = 1 + np.flatnonzero((keys[1:] == keys[:-1]) & ~mark_isolated_keys(keys[1:]))
    if (labels[repeats] != labels[repeats - 1]).any():
        raise ArgumentValueError(
            t"rows of {Argument('frame')} with different labels have the same 63-bit hash, so they "
            t"cannot be matched after reordering: call persist() on frame, and pass its columns "
            t"to cluster"
        )
    return np.delete(records, repeats)


def _pack_by_bucket(sender: int, records: Records, bucket_count: int) -> pd.DataFrame:
    records = _sort_distinct(records)
    # The buckets are equal ranges of the keys' upper 32 bits.
    buckets: Indices = ((records["key"] >> 32) * bucket_count >> 32).astype(np.intp)
    receivers = np.arange(bucket_count)
    runs = Runs.from_offsets(receivers, buckets.searchsorted(receivers, side="right"))
    return pack_blocks(sender, runs, {"records": records})


def _answer_queries(bucket: int, blocks: pd.DataFrame, record_chunk_count: int) -> pd.DataFrame:
    is_query = blocks["sender"] >= record_chunk_count
    runs, columns = unpack_blocks(blocks[is_query], _SCHEMA)
    keys = columns["records"]["key"]
    answers = create_records(keys, look_up_labels(_unpack_records(blocks[~is_query]), keys))
    runs = runs._replace(peers=runs.peers - record_chunk_count)
    return pack_blocks(bucket, runs, {"records": answers})


def _unpack_records(blocks: pd.DataFrame) -> Records:
    return unpack_blocks(blocks, _SCHEMA)[1]["records"]
