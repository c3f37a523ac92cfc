"""The columns of a frame that hold the values that were clustered."""

# mypy: allow-untyped-calls

from collections.abc import Callable, Mapping
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from dask.base import tokenize

from gridscan._errors import Argument, ArgumentError, ArgumentValueError
from gridscan.distributed import _hashing
from gridscan.distributed._graph import DaskCollection, Graph
from gridscan.distributed._inputs import Chunk, Inputs, add_aligned_stages
from gridscan.distributed._profile import InputProfile

# Selects columns or the index, from a Dask frame or from one of its partitions.
type Selector = Callable[[Any], Any]


class KeyExtractor(NamedTuple):
    """Computes the row keys of a frame's partitions."""

    selectors: Mapping[str, Selector]  # by field of `Inputs`
    scalar_inputs: Mapping[str, object]  # the other fields
    isolates_zero_vectors: bool

    def compute_keys(self, partition: pd.DataFrame) -> _hashing.Keys:
        """Return the key of each row of `partition`."""
        values = {name: select(partition) for name, select in self.selectors.items()}
        columns = _hashing.convert_key_columns(Chunk(0, **values, **self.scalar_inputs))
        return _hashing.compute_row_keys(columns, self.isolates_zero_vectors)

    def compute_checksum(self, partition: pd.DataFrame) -> int:
        """Return the content checksum of `partition`."""
        return _hashing.compute_content_checksum(self.compute_keys(partition))


def match_columns(
    frame: dd.DataFrame, inputs: Inputs, profile: InputProfile
) -> tuple[KeyExtractor, list[int]]:
    """Return the extractor of `inputs` from `frame`, and each partition's content checksum.

    Unless every input is a column selection of `frame` itself, this computes `frame`.
    """
    collections = inputs.get_collections()
    scalar_inputs = {
        name: value for name, value in inputs._asdict().items() if name not in collections
    }
    extractor = KeyExtractor({}, scalar_inputs, profile.converter.engine.isolates_zero_vectors)
    by_name = {
        name: selector
        for name, collection in collections.items()
        if (selector := _match_by_name(frame, collection))
    }
    unverified = [
        name
        for name, collection in collections.items()
        if name not in by_name or tokenize(by_name[name](frame)) != tokenize(collection)
    ]
    if not unverified:
        return extractor._replace(selectors=by_name), profile.content_checksums

    def verify_selectors(selectors: dict[str, Selector]) -> tuple[KeyExtractor, list[int]] | None:
        if selectors.keys() != collections.keys():
            return None
        candidate = extractor._replace(selectors=selectors)
        checksums = _compute_per_partition(frame, KeyExtractor.compute_checksum, candidate)
        expected = _hashing.merge_checksums(profile.content_checksums)
        return (candidate, checksums) if _hashing.merge_checksums(checksums) == expected else None

    # An input can have the name of a column and other values, such as scaled ones.
    if match := verify_selectors(by_name):
        return match
    by_value = {
        name: selector
        for name in unverified
        if (selector := _match_by_value(frame, name, collections[name], profile))
    }
    if match := verify_selectors(by_name | by_value):
        return match
    name = next((name for name in unverified if name not in by_value), unverified[0])
    raise ArgumentValueError(
        t"{Argument('frame')} has no unambiguous columns with the values of {Argument(name)}, so "
        t"its rows cannot be matched to the labels: add the values to frame with assign, and pass "
        t"those columns to cluster"
    )


def _match_by_name(frame: dd.DataFrame, collection: DaskCollection) -> Selector | None:
    """Select the columns of `frame` with the names and dtypes of `collection`."""
    if isinstance(collection, da.Array):
        return None
    if isinstance(collection, dd.Index) and collection.name not in frame.columns:
        return attrgetter("index") if frame.index.dtype == collection.dtype else None
    if isinstance(collection, dd.Series):
        dtypes, selector = {collection.name: collection.dtype}, itemgetter(collection.name)
    else:
        dtypes, selector = dict(collection.dtypes), itemgetter(list(collection.columns))
    frame_dtypes = {name: dtype.name for name, dtype in frame.dtypes.items()}
    is_match = all(frame_dtypes.get(name) == dtype.name for name, dtype in dtypes.items())
    return selector if is_match else None


def _match_by_value(
    frame: dd.DataFrame, input_name: str, collection: DaskCollection, profile: InputProfile
) -> Selector | None:
    """Select the only column of `frame` that has the checksum of each column of the input."""
    if input_name in ("X", "sample_weight"):
        kinds = "biuf"
    elif collection.ndim == 1:
        kinds = collection.dtype.kind
    else:
        return None
    names = [name for name, dtype in frame.dtypes.items() if dtype.kind in kinds]
    expected = profile.column_checksums[input_name]
    if len(names) < len(expected) or not frame.columns.is_unique:
        return None
    partials = _compute_per_partition(frame[names], _compute_candidate_checksums, input_name)
    actual = _hashing.merge_column_checksums(*partials)
    if any(actual.count(checksum) != 1 for checksum in expected):
        return None
    matches = [names[actual.index(checksum)] for checksum in expected]
    return itemgetter(matches if input_name == "X" else matches[0])


def _compute_candidate_checksums(input_name: str, partition: pd.DataFrame) -> list[int]:
    """Return the checksum that each column of `partition` would have as the input `input_name`."""
    checksums = []
    for _, column in partition.items():
        try:
            [values] = _hashing.convert_input(Chunk(0, *[column] * 4), input_name)
        except ArgumentError:  # `cluster` would have rejected this column
            checksums.append(0)
        else:
            checksums.append(_hashing.compute_column_checksum(values))
    return checksums


def _compute_per_partition[Constant, Result](
    frame: dd.DataFrame, function: Callable[[Constant, pd.DataFrame], Result], constant: Constant
) -> list[Result]:
    graph = Graph()
    partitions = add_aligned_stages(graph, {"frame": frame})["frame"]
    results: list[Result] = graph.compute(graph.gather(graph.map(function, constant, partitions)))
    return results
