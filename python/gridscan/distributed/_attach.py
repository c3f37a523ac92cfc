"""Labels as a column of a frame, joined to its rows by key."""

# mypy: allow-untyped-calls

from collections.abc import Hashable

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.dataframe.dispatch import make_meta

from gridscan.distributed._frames import merges_partitions
from gridscan.distributed._graph import Graph
from gridscan.distributed._inputs import add_aligned_stages
from gridscan.distributed._join import look_up_labels, redistribute_records
from gridscan.distributed._labels import KeyedLabels, Records
from gridscan.distributed._matching import KeyExtractor, match_columns


def attach_labels(frame: dd.DataFrame, labels: KeyedLabels, name: Hashable) -> dd.DataFrame:
    """Return `frame` with `labels` as the column `name`."""
    extractor, content_checksums = match_columns(frame, labels.inputs, labels.profile)
    graph = Graph()
    partitions = add_aligned_stages(graph, {"frame": frame})["frame"]
    records = graph.add_collection(labels.records)
    # After a shuffle, `repartition` can put a row in another partition on every computation.
    sources = [frame, *labels.inputs.get_collections().values()]
    if content_checksums != labels.profile.content_checksums or any(
        map(merges_partitions, sources)
    ):
        keys = graph.map(KeyExtractor.compute_keys, extractor, partitions)
        records = redistribute_records(graph, records, keys)
    labeled = graph.map(_assign_labels, extractor, partitions, name, records)
    meta = make_meta(frame).copy()
    meta[name] = np.empty(0, np.int64)
    return graph.to_frame(labeled, meta, frame.divisions)


def _assign_labels(
    extractor: KeyExtractor, partition: pd.DataFrame, name: Hashable, records: Records
) -> pd.DataFrame:
    # The keys are recomputed, since those of another task can predate a worker failure.
    labels = look_up_labels(records, extractor.compute_keys(partition))
    partition = partition.copy(deep=False)
    partition[name] = labels
    return partition
