"""Dask collections as tasks that yield the same rows of each collection."""

# mypy: allow-untyped-calls

from datetime import timedelta
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._validation.containers import format_type
from gridscan.distributed._frames import FRAME_TYPES, find_unordered_shuffles, zip_frames
from gridscan.distributed._graph import DaskCollection, Graph, Stage

_COLLECTION_TYPES = (da.Array, *FRAME_TYPES)


class Chunk(NamedTuple):
    """Consecutive input rows, before conversion: numpy arrays or pandas objects."""

    chunk_index: int
    X: Any
    sample_weight: Any = None
    groups: Any = None
    time: Any = None


class Inputs(NamedTuple):
    """The per-row arguments of `cluster`, named as the fields of `Chunk`."""

    X: DaskCollection
    sample_weight: DaskCollection | float | timedelta | None = None
    groups: DaskCollection | None = None
    time: DaskCollection | None = None

    def get_collections(self) -> dict[str, DaskCollection]:
        """Return the arguments by name, except None and a scalar `sample_weight`."""
        collections = {name: value for name, value in self._asdict().items() if value is not None}
        if np.isscalar(self.sample_weight):
            del collections["sample_weight"]
        return collections


def add_chunks(graph: Graph, inputs: Inputs) -> Stage:
    """Add one task per `Chunk` of `inputs`."""
    if not isinstance(inputs.X, _COLLECTION_TYPES):
        raise ArgumentTypeError(
            t"{Argument('X')} must be a Dask array or DataFrame, not {format_type(inputs.X)}: "
            t"for data in memory, use gridscan.cluster"
        )
    stages = add_aligned_stages(graph, inputs.get_collections())
    fields = (stages.get(name, value) for name, value in inputs._asdict().items())
    return graph.map(Chunk, list(range(len(stages["X"]))), *fields)


def add_aligned_stages(graph: Graph, collections: dict[str, DaskCollection]) -> dict[str, Stage]:
    """Add one stage per collection, with the row chunks of the first collection."""
    reference_name, reference = next(iter(collections.items()))
    stages, frames = {}, {}
    for name, collection in collections.items():
        collection = _align_chunks(name, collection, reference_name, reference)
        if isinstance(collection, da.Array):
            stages[name] = graph.add_collection(collection)
        else:
            frames[name] = collection
    if len(collections) > 1 and len(frames) < len(collections):
        _validate_shared_shuffles(collections)
    if frames:
        partitions = graph.add_collection(zip_frames(list(frames.values())))
        stages.update(zip(frames, graph.unzip(partitions, len(frames)), strict=True))
    return stages


def _validate_shared_shuffles(collections: dict[str, DaskCollection]) -> None:
    """Raise `ValueError` unless all `collections` get their row order from the same shuffles.

    Frames are optimized together, but each conversion to an array copies the frame's shuffles.
    """
    shuffles = {name: find_unordered_shuffles(item) for name, item in collections.items()}
    reference_name, expected = next(iter(shuffles.items()))
    for name, actual in shuffles.items():
        if actual != expected:
            raise ArgumentValueError(
                t"{Argument(reference_name)} and {Argument(name)} do not share one Dask shuffle, "
                t"so their row orders can differ: pass columns of one frame without converting "
                t"them to arrays, or call persist() on the frame first"
            )


def _validate_chunk_count(
    name: str, collection: DaskCollection, reference_name: str, reference: DaskCollection
) -> None:
    """Raise `ValueError` unless `collection` has as many row chunks as `reference`."""
    actual, expected = (
        item.numblocks[0] if isinstance(item, da.Array) else item.npartitions
        for item in (collection, reference)
    )
    if actual != expected:
        raise ArgumentValueError(
            t"{Argument(name)} has {actual} chunks of rows, but {Argument(reference_name)} has "
            t"{expected}: use the same chunks for both"
        )


def _align_chunks(name: str, collection: Any, reference_name: str, reference: Any) -> Any:
    if not isinstance(collection, _COLLECTION_TYPES):
        raise ArgumentTypeError(
            t"{Argument(name)} must be a Dask array or Series with the rows of "
            t"{Argument(reference_name)}, not {format_type(collection)}"
        )
    if isinstance(collection, da.Array):
        if collection.ndim not in (1, 2):
            raise ArgumentValueError(
                t"{Argument(name)} has shape {collection.shape}, but must have one row per point"
            )
        if _has_known_row_count(collection) and _has_known_row_count(reference):
            if len(collection) != len(reference):
                raise ArgumentValueError(
                    t"{Argument(name)} has {len(collection):,} rows, "
                    t"but {Argument(reference_name)} has {len(reference):,}"
                )
            collection = collection.rechunk({0: reference.chunks[0]})
        if collection.ndim == 2 and collection.numblocks[1] > 1:
            collection = collection.map_blocks(np.asanyarray, drop_axis=1, dtype=collection.dtype)
    _validate_chunk_count(name, collection, reference_name, reference)
    return collection


def _has_known_row_count(collection: object) -> bool:
    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
