"""The array that `cluster` returns."""

# mypy: allow-untyped-calls

from collections.abc import Callable
from typing import Any, NamedTuple, Self, cast

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Labels
from gridscan.distributed._graph import Graph
from gridscan.distributed._hashing import (
    Keys,
    compute_order_checksum,
    compute_row_keys,
    convert_key_columns,
)
from gridscan.distributed._inputs import Chunk, Inputs, add_chunks
from gridscan.distributed._profile import InputProfile

type Records = NDArray[np.void]

RECORD_DTYPE = np.dtype([("key", np.uint64), ("label", np.int64)])


class KeyedLabels(NamedTuple):
    """Labels that are paired with row keys, and so are valid for any row order."""

    records: da.Array
    inputs: Inputs
    profile: InputProfile


class LabelArray(da.Array):
    """Labels in the row order of the profiling pass. `attach` uses their keyed form."""

    _keyed_labels: KeyedLabels
    _original_name: str

    @classmethod
    def from_keyed_labels(cls, keyed_labels: KeyedLabels) -> Self:
        """Create the positional view of `keyed_labels`."""
        graph, profile = Graph(), keyed_labels.profile
        records = graph.add_collection(keyed_labels.records)
        labels = graph.map(_extract_positional_labels, records, profile.order_checksums)
        array = graph.to_array(labels, profile.row_counts, np.dtype(np.int64))
        return cls._wrap_array(array, keyed_labels)

    @classmethod
    def _wrap_array(cls, array: da.Array, keyed_labels: KeyedLabels) -> Self:
        wrapped = cls(array.dask, array.name, array.chunks, meta=array)
        wrapped._keyed_labels, wrapped._original_name = keyed_labels, array.name
        return wrapped

    def get_keyed_labels(self) -> KeyedLabels | None:
        """Return the keyed form, or None if this array has been modified in place."""
        return self._keyed_labels if self.name == self._original_name else None

    def persist(self, **options: Any) -> da.Array:
        """Compute and store the labels together with their row keys."""
        if (keyed_labels := self.get_keyed_labels()) is None:
            return cast("da.Array", super().persist(**options))
        records = keyed_labels.records.persist(**options)
        return self.from_keyed_labels(keyed_labels._replace(records=records))

    def __dask_postpersist__(self) -> tuple[Callable[..., da.Array], tuple[Any, ...]]:
        """Retain the keyed form in `dask.persist` and `Client.persist`, which store no keys."""
        rebuild_array, arguments = super().__dask_postpersist__()
        if (keyed_labels := self.get_keyed_labels()) is None:
            return rebuild_array, arguments

        def rebuild_labels(*args: Any, **kwargs: Any) -> da.Array:
            array = rebuild_array(*args, **kwargs)
            return self._wrap_array(array, _recompute_keys(keyed_labels, array))

        return rebuild_labels, arguments


def create_records(keys: Keys, labels: Labels | int) -> Records:
    """Pair each of `keys` with its label."""
    records = np.empty(len(keys), RECORD_DTYPE)
    records["key"], records["label"] = keys, labels
    return records


def _extract_positional_labels(records: Records, order_checksum: int) -> Labels:
    _validate_row_order(records["key"], order_checksum)
    return np.ascontiguousarray(records["label"])


def _recompute_keys(keyed_labels: KeyedLabels, labels: da.Array) -> KeyedLabels:
    """Pair the positional `labels` with keys from another computation of the inputs."""
    graph, (_, inputs, profile) = Graph(), keyed_labels
    records = graph.map(
        _create_chunk_records,
        add_chunks(graph, inputs),
        graph.add_collection(labels),
        profile.order_checksums,
        profile.converter.engine.isolates_zero_vectors,
    )
    return keyed_labels._replace(records=graph.to_array(records, profile.row_counts, RECORD_DTYPE))


def _create_chunk_records(
    chunk: Chunk, labels: Labels, order_checksum: int, isolates_zero_vectors: bool
) -> Records:
    keys = compute_row_keys(convert_key_columns(chunk), isolates_zero_vectors)
    _validate_row_order(keys, order_checksum)
    return create_records(keys, labels)


def _validate_row_order(keys: Keys, order_checksum: int) -> None:
    """Raise `ValueError` unless `keys` have the order of the profiling pass."""
    if compute_order_checksum(keys) != order_checksum:
        raise ArgumentValueError(
            t"the row order of {Argument('X')} changed between computations, so positional labels "
            t"are undefined: call persist() on the input before cluster, or use attach"
        )
