"""Labels as a column of a frame, matched to its rows by key wherever the frame has the values."""

# mypy: allow-untyped-calls

from collections.abc import Hashable
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Labels
from gridscan.distributed import _hashing, _inputs
from gridscan.distributed._expressions import combine_frames, contains_shuffle, has_source_order
from gridscan.distributed._graph import Graph, Stage
from gridscan.distributed._hashing import Keys
from gridscan.distributed._inputs import Chunk, Inputs
from gridscan.distributed._join import look_up_labels, redistribute_records
from gridscan.distributed._labels import KeyedLabels, LabelArray, Records
from gridscan.distributed._matching import locate_inputs


def attach_labels(frame: dd.DataFrame, labels: da.Array, name: Hashable) -> dd.DataFrame:
    """Return `frame` with `labels` as the column `name`."""
    graph = Graph()
    keyed_labels = labels.get_keyed_labels() if isinstance(labels, LabelArray) else None
    if keyed_labels is None:
        partitions = _add_assignment_by_position(graph, frame, name, labels)
        if not has_source_order(frame):
            raise ArgumentValueError(
                t"{Argument('frame')} results from an operation whose row order is unspecified, "
                t"so {Argument('labels')} cannot be matched by position: pass the unmodified "
                t"result of cluster, or call persist() on frame before deriving the inputs of "
                t"cluster from it"
            )
    elif (inputs := locate_inputs(frame, keyed_labels.inputs, keyed_labels.profile)) is None:
        partitions = _add_assignment_by_position(graph, frame, name, labels)
    else:
        partitions = _add_assignment_by_key(graph, frame, name, keyed_labels, inputs)
    meta = _assign_column(frame._meta, name, np.empty(0, np.int64))
    return graph.to_frame(partitions, meta, frame.divisions)


class _KeyReader(NamedTuple):
    """Computes row keys from a tuple that holds a partition of the frame and of each input."""

    input_names: tuple[str, ...]
    constant_inputs: Inputs
    isolates_zero_vectors: bool

    def compute_keys(self, partitions: tuple[Any, ...]) -> Keys:
        values = dict(zip(self.input_names, partitions[1:], strict=True))
        chunk = Chunk(0, *self.constant_inputs._replace(**values))
        return _hashing.compute_row_keys(chunk, self.isolates_zero_vectors)


def _add_assignment_by_position(
    graph: Graph, frame: dd.DataFrame, name: Hashable, labels: da.Array
) -> Stage:
    stages = _inputs.add_aligned_stages(graph, {"frame": frame, "labels": labels})
    return graph.map(_assign_column, stages["frame"], name, stages["labels"])


def _add_assignment_by_key(
    graph: Graph, frame: dd.DataFrame, name: Hashable, keyed_labels: KeyedLabels, inputs: Inputs
) -> Stage:
    """Add the tasks that label `frame`, given `inputs` in its row order."""
    profile, collections = keyed_labels.profile, inputs.get_collections()
    for input_name, collection in collections.items():
        _inputs.validate_chunk_count(input_name, collection, "frame", frame)
    partitions = graph.add_collection(combine_frames([frame, *collections.values()]))
    constant_inputs = inputs._replace(**dict.fromkeys(collections))
    engine = profile.converter.engine
    reader = _KeyReader(tuple(collections), constant_inputs, engine.isolates_zero_vectors)
    records = graph.add_collection(keyed_labels.records)
    sources = [frame, *keyed_labels.inputs.get_collections().values()]
    if any(not isinstance(source, da.Array) and contains_shuffle(source) for source in sources):
        # After a shuffle, `repartition` can also move rows between partitions.
        keys = graph.map(_KeyReader.compute_keys, reader, partitions)
        records = redistribute_records(graph, records, keys)
    else:
        _inputs.validate_chunk_count("labels", keyed_labels.records, "frame", frame)
    return graph.map(_assign_by_key, reader, partitions, name, records)


def _assign_by_key(
    reader: _KeyReader, partitions: tuple[Any, ...], name: Hashable, records: Records
) -> pd.DataFrame:
    """Label `partitions[0]` by the keys of the other `partitions`."""
    for input_name, partition in zip(reader.input_names, partitions[1:], strict=True):
        if _is_reordered(partitions[0].index, getattr(partition, "index", partition)):
            raise ArgumentValueError(
                t"{Argument('frame')} and {Argument(input_name)} order the rows of a partition "
                t"differently: reorder frame before deriving the inputs of cluster from it"
            )
    # Keys from another task could describe an earlier computation of the partition.
    labels = look_up_labels(records, reader.compute_keys(partitions))
    return _assign_column(partitions[0], name, labels)


def _is_reordered(left: pd.Index, right: pd.Index) -> bool:
    return (
        not left.equals(right)
        and left.dtype == right.dtype
        and left.sort_values().equals(right.sort_values())
    )


def _assign_column(partition: pd.DataFrame, name: Hashable, labels: Labels) -> pd.DataFrame:
    if len(labels) != len(partition):
        raise ArgumentValueError(
            t"a chunk of {Argument('labels')} has {len(labels):,} rows, but its partition of "
            t"{Argument('frame')} has {len(partition):,}: attach labels to the clustered rows"
        )
    partition = partition.copy(deep=False)
    partition[name] = np.asarray(labels)
    return partition
