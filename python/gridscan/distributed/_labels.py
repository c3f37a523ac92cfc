"""The array that `cluster` returns."""

# mypy: allow-untyped-calls

from typing import Any, NamedTuple, Self

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentValueError
from gridscan._types import Labels
from gridscan.distributed._graph import Graph
from gridscan.distributed._hashing import Keys, compute_order_checksum
from gridscan.distributed._inputs import Inputs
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
        labels = graph.map(extract_positional_labels, records, profile.order_checksums)
        array = graph.to_array(labels, profile.row_counts, np.dtype(np.int64), cls)
        array._keyed_labels, array._original_name = keyed_labels, array.name
        return array

    def get_keyed_labels(self) -> KeyedLabels | None:
        """Return the keyed form, or None if this array has been modified in place."""
        return self._keyed_labels if self.name == self._original_name else None

    def persist(self, **options: Any) -> Any:
        """Compute and store the labels together with their row keys."""
        if (keyed_labels := self.get_keyed_labels()) is None:
            return super().persist(**options)
        records = keyed_labels.records.persist(**options)
        return self.from_keyed_labels(keyed_labels._replace(records=records))


def create_records(keys: Keys, labels: Labels | int) -> Records:
    """Pair each of `keys` with its label."""
    records = np.empty(len(keys), RECORD_DTYPE)
    records["key"], records["label"] = keys, labels
    return records


def extract_positional_labels(records: Records, expected_order_checksum: int) -> Labels:
    """Return the labels of `records`, whose row order must be that of the profiling pass."""
    if compute_order_checksum(records["key"]) != expected_order_checksum:
        raise ArgumentValueError(
            t"the row order of {Argument('X')} changed between computations, so positional labels "
            t"are undefined: call persist() on the input before cluster, or use attach"
        )
    return np.ascontiguousarray(records["label"])
