"""How the rows of a frame correspond to the rows that were clustered."""

# mypy: allow-untyped-calls

from typing import Any

import dask.array as da
import dask.dataframe as dd

from gridscan._errors import Argument, ArgumentValueError
from gridscan.distributed import _expressions, _hashing
from gridscan.distributed._graph import Graph
from gridscan.distributed._inputs import Chunk, Inputs, add_chunks
from gridscan.distributed._profile import InputProfile


def locate_inputs(frame: dd.DataFrame, inputs: Inputs, profile: InputProfile) -> Inputs | None:
    """Return the clustered values in the row order of `frame`, or None to match by position.

    An input with the rows of `frame` by construction is used as it is. The others are replaced by
    columns of `frame` with the same values. Failing that, they must follow the order of `frame`.
    """
    unaligned = {
        name: collection
        for name, collection in inputs.get_collections().items()
        if isinstance(collection, da.Array) or not _expressions.have_same_rows(frame, collection)
    }
    if not unaligned:
        return inputs
    unordered = [name for name, value in unaligned.items() if not _follows_order(value, frame)]
    selections = {name: _select_by_name(frame, value) for name, value in unaligned.items()}
    has_name_match = any(selection is not None for selection in selections.values())
    if "X" in selections and selections["X"] is None:
        selections["X"] = _select_by_checksum(frame, profile.column_checksums)
    if all(selection is not None for selection in selections.values()):
        selected = inputs._replace(**selections)
        # Under one name, `cluster` can have had other values, such as scaled ones.
        if not has_name_match or _has_clustered_rows(selected, profile):
            return selected
    if unordered:
        raise ArgumentValueError(
            t"{Argument('frame')} has no columns with the values of {Argument(unordered[0])}, and "
            t"its row order is unspecified relative to it: call persist() on frame, and derive "
            t"the inputs of cluster from the result"
        )
    return None if any(isinstance(value, da.Array) for value in unaligned.values()) else inputs


def _follows_order(collection: Any, frame: dd.DataFrame) -> bool:
    """Whether no operation can have reordered `frame` since `collection` was derived from it."""
    if isinstance(collection, da.Array):
        return _expressions.has_source_order(frame, collection.__dask_graph__())
    return _expressions.is_derived_from(collection, frame) or (
        _expressions.has_source_order(frame, ()) and _expressions.has_source_order(collection)
    )


def _select_by_name(frame: dd.DataFrame, collection: Any) -> Any:
    """Return the columns of `frame` with the names and dtypes of `collection`, or None."""
    if isinstance(collection, da.Array):
        return None
    if isinstance(collection, dd.Index) and collection.name not in frame.columns:
        return frame.index if frame.index.dtype == collection.dtype else None
    is_series = isinstance(collection, dd.Series)
    dtypes = {collection.name: collection.dtype} if is_series else dict(collection.dtypes)
    frame_dtypes = {name: dtype.name for name, dtype in frame.dtypes.items()}
    if any(frame_dtypes.get(name) != dtype.name for name, dtype in dtypes.items()):
        return None
    return frame[collection.name] if is_series else frame[list(dtypes)]


def _select_by_checksum(frame: dd.DataFrame, checksums: list[int]) -> Any:
    """Compute `frame`, and return the only column that has each of `checksums`, or None."""
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind in "biuf"]
    if len(names) < len(checksums) or not frame.columns.is_unique:
        return None
    graph = Graph()
    partials = graph.map(_hashing.compute_column_checksums, add_chunks(graph, Inputs(frame[names])))
    totals = graph.compute(graph.reduce(_hashing.merge_column_checksums, partials))
    if any(totals.count(checksum) != 1 for checksum in checksums):
        return None
    return frame[[names[totals.index(checksum)] for checksum in checksums]]


def _has_clustered_rows(inputs: Inputs, profile: InputProfile) -> bool:
    """Compute `inputs`, and return whether they hold the profiled rows, in any order."""
    graph, isolates_zero_vectors = Graph(), profile.converter.engine.isolates_zero_vectors
    partials = graph.map(_compute_checksum, add_chunks(graph, inputs), isolates_zero_vectors)
    [checksum] = graph.compute(graph.reduce(_hashing.merge_column_checksums, partials))
    return bool(checksum == profile.content_checksum)


def _compute_checksum(chunk: Chunk, isolates_zero_vectors: bool) -> list[int]:
    keys = _hashing.compute_row_keys(chunk, isolates_zero_vectors)
    return [_hashing.compute_content_checksum(keys)]
