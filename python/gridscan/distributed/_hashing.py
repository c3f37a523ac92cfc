"""Row keys, which identify a row by its values across computations of the input.

Rows with equal values have equal labels, except isolated rows, each of which can be a cluster.
The lowest bit of a key marks those.
"""

import zlib
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array

from gridscan._types import Mask
from gridscan._validation.containers import MAX_EXACT_INTEGER
from gridscan._validation.time_columns import convert_time_column
from gridscan.distributed import _conversion
from gridscan.distributed._inputs import Chunk, Inputs

type Keys = NDArray[np.uint64]
type KeyColumns = dict[str, list[NDArray[Any]]]  # the hashable columns of each input, by name

_BLOCK_ROWS = 2**14  # keeps the hash function's temporaries in cache
_SEED = np.uint64(0x9E3779B97F4A7C15)  # non-zero, since the hash function maps 0 to 0


def convert_input(chunk: Chunk, name: str) -> list[NDArray[Any]]:
    """Return the input `name` as numeric columns that do not depend on the rest of `chunk`."""
    match name:
        case "X":
            return _conversion.convert_columns(chunk)
        case "sample_weight":
            weights = _conversion.convert_chunk_weights(chunk, skip_missing=True)
            return [] if weights is None else [weights]
        case "groups":
            return [] if chunk.groups is None else [_hash_groups(chunk)]
        case _:
            return [] if chunk.time is None else [_hash_times(chunk)]


def convert_key_columns(chunk: Chunk) -> KeyColumns:
    """Apply `convert_input` to every input."""
    return {name: convert_input(chunk, name) for name in Inputs._fields}


def compute_row_keys(key_columns: KeyColumns, isolates_zero_vectors: bool) -> Keys:
    """Hash each row's coordinates, weight, group and time."""
    coordinates = key_columns["X"]
    columns = [column for columns in key_columns.values() for column in columns]
    keys = np.empty(len(coordinates[0]) if coordinates else 0, np.uint64)
    for block in _iterate_blocks(len(keys)):
        hashes = _SEED
        for column in columns:
            hashes = hash_array(hashes ^ _encode_values(column[block]))
        keys[block] = hashes << 1
    if isolates_zero_vectors:
        keys |= np.all([column == 0 for column in coordinates], axis=0)
    return keys


def mark_isolated_keys(keys: Keys) -> Mask:
    """Mark the keys of rows whose duplicates can have different labels."""
    return (keys & 1).astype(bool)


def compute_order_checksum(keys: Keys) -> int:
    """Return a checksum that depends on the order of `keys`."""
    return zlib.crc32(np.ascontiguousarray(keys).data)


def compute_content_checksum(keys: Keys) -> int:
    """Return a checksum that is independent of the order of `keys`."""
    return int(keys.sum())


def compute_column_checksum(column: NDArray[Any]) -> int:
    """Return the content checksum of one column from `convert_input`."""
    return merge_checksums(
        compute_content_checksum(hash_array(_encode_values(column[block])))
        for block in _iterate_blocks(len(column))
    )


def merge_checksums(checksums: Iterable[int]) -> int:
    """Return the content checksum of several chunks, given that of each."""
    return sum(checksums) % 2**64


def merge_column_checksums(*partials: list[int]) -> list[int]:
    """Apply `merge_checksums` to each column. An empty chunk can have fewer columns."""
    return [merge_checksums(column) for column in zip_longest(*partials, fillvalue=0)]


def _iterate_blocks(row_count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK_ROWS) for start in range(0, row_count, _BLOCK_ROWS))


def _encode_values(values: NDArray[Any]) -> Keys:
    """Return the float64 bits of each value, XORed with a hash of any bits that float64 loses."""
    floats = values.astype(np.float64)
    bits = floats.view(np.uint64)
    if values.dtype.kind != "f" and values.itemsize == 8:
        is_large = np.isfinite(floats) & (abs(floats) >= MAX_EXACT_INTEGER)
        bits[is_large] ^= hash_array((values[is_large] % 2**32).astype(np.uint64))
    if values.dtype == object:  # decimals that float64 would round are fractions
        is_fraction = np.array([type(value) is Fraction for value in values], bool)
        bits[is_fraction] ^= hash_array(np.array([*map(hash, values[is_fraction])], np.int64))
    return bits


def _hash_times(chunk: Chunk) -> Keys:
    values, is_missing, _ = convert_time_column(chunk.time)
    hashes = _encode_values(values.view(np.int64) if values.dtype.kind in "mM" else values)
    hashes[is_missing] = _SEED
    return hashes


def _hash_groups(chunk: Chunk) -> Keys:
    group_ids, group_keys = _conversion.encode_chunk_groups(chunk, skip_missing=True)
    # Group ids differ between chunks, and Python's string hashes differ between processes.
    texts = np.array([*map(repr, group_keys.tolist()), ""], object)
    hashes: Keys = hash_array(texts, categorize=False)
    return hashes.take(group_ids, mode="clip")
