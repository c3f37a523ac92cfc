"""Factorization of group keys into integer ids and distinct keys, without a Python loop."""

import sys
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gridscan._errors import Argument, ArgumentTypeError
from gridscan._types import GroupIds

type Factorization = tuple[GroupIds, NDArray[Any]]  # the ids, and the keys that they index

_MIN_HASHED_KEYS = 1000  # for fewer keys, hashing and run detection cost more than they save
_FIBONACCI_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def factorize_series(keys: Any) -> tuple[Any, NDArray[Any]] | None:
    """For text or categories in pandas, polars or Arrow: distinct keys, and each row's index."""
    library = type(keys).__module__.partition(".")[0]
    if library == "pandas" and hasattr(keys, "factorize"):
        if keys.dtype.name == "category" or getattr(keys.dtype, "storage", None) == "pyarrow":
            indices, distinct = keys.factorize(use_na_sentinel=False)
            return distinct, indices
    elif library == "polars" and hasattr(keys, "dtype"):
        polars = sys.modules[library]
        if keys.dtype in (polars.String, polars.Categorical, polars.Enum):
            distinct = keys.drop_nulls().unique().cast(polars.String)
            indices = keys.cast(polars.Enum(distinct)).to_physical().cast(polars.UInt32)
            return [*distinct.to_list(), None], indices.fill_null(len(distinct)).to_numpy()
    elif library == "pyarrow" and str(getattr(keys, "type", "")) in ("string", "large_string"):
        encoded = keys.dictionary_encode("encode")
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        return encoded.dictionary, encoded.indices.to_numpy()
    return None


def factorize_keys(keys: NDArray[Any]) -> Factorization:
    """The distinct keys are in no particular order, and may include unused integers."""
    kind = keys.dtype.kind
    if kind in "iu" and len(keys):
        low, high = int(keys[keys.argmin()]), int(keys[keys.argmax()])
        if high - low < len(keys):
            ids = keys.astype(np.uint32)
            ids -= np.uint32(low % 2**32)
            return ids, np.arange(low, high + 1, dtype=keys.dtype)
    if kind not in "biufmMSU":
        return _factorize_objects(keys)
    factorize = _factorize_strings if kind in "SU" else _factorize_numbers
    sample = keys[:_MIN_HASHED_KEYS]
    if len(keys) < _MIN_HASHED_KEYS or np.mean(sample[1:] != sample[:-1]) > 0.5:
        return factorize(keys)
    run_starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    ids, distinct = factorize(keys[run_starts])
    return ids.repeat(np.diff(run_starts, append=len(keys))), distinct


def factorize_sequence(keys: Collection[Any], dtype: DTypeLike = object) -> Factorization:
    """Factorize Python objects with one lookup each. The distinct keys have `dtype`."""
    id_by_key: dict[Any, int] = defaultdict(count().__next__)
    try:
        ids = np.fromiter(map(id_by_key.__getitem__, keys), np.uint32, len(keys))
    except TypeError as error:
        raise ArgumentTypeError(t"{Argument('groups')} must hold hashable keys: {error}") from None
    return ids, np.fromiter(id_by_key, dtype, len(id_by_key))


def _factorize_numbers(keys: NDArray[Any]) -> Factorization:
    if len(keys) < _MIN_HASHED_KEYS or keys.itemsize != 8:
        distinct, indices = np.unique(keys, return_inverse=True)
        return indices.astype(np.uint32), distinct
    bits = (keys + 0.0 if keys.dtype.kind == "f" else keys).view(np.uint64)  # -0.0 becomes 0.0
    slot_bits = len(keys).bit_length() - 1
    slots = bits * _FIBONACCI_MULTIPLIER
    slots >>= np.uint64(64 - slot_bits)
    # One key owns each slot of the hash table. The few keys that collide are sorted instead.
    table = np.full(2**slot_bits, -1, np.int32 if len(keys) < 2**31 else np.intp)
    table[slots.view(np.int64)] = np.arange(len(keys), dtype=table.dtype)
    used_slots = np.flatnonzero(table >= 0)
    slot_owners = table[used_slots]
    table[used_slots] = np.arange(len(used_slots))
    ids = table.take(slots.view(np.int64))
    collisions = np.flatnonzero(bits[slot_owners].take(ids) != bits)
    colliding_keys, indices = np.unique(keys[collisions], return_inverse=True)
    ids[collisions] = len(used_slots) + indices
    return ids.astype(np.uint32), np.concatenate([keys[slot_owners], colliding_keys])


def _factorize_strings(keys: NDArray[Any]) -> Factorization:
    """Factorize the hashes of fixed-width strings, and verify that none collide."""
    if len(keys) < _MIN_HASHED_KEYS or keys.itemsize == 0:
        return _factorize_objects(keys)
    character_dtype = np.uint8 if keys.dtype.kind == "S" else np.uint32
    characters: Any = np.ascontiguousarray(keys).view(character_dtype).reshape(len(keys), -1)
    factors = np.random.default_rng(0).integers(2**64, size=characters.shape[1], dtype=np.uint64)
    ids, hashes = _factorize_numbers(np.einsum("ij,j->i", characters, factors))
    row_by_id = np.empty(len(hashes), np.intp)
    row_by_id[ids] = np.arange(len(keys))
    if np.array_equal(characters[row_by_id].take(ids, axis=0), characters):
        return ids, keys[row_by_id]
    return _factorize_objects(keys)


def _factorize_objects(keys: NDArray[Any]) -> Factorization:
    # Iteration over any other dtype yields numpy scalars, which are slow to create and to hash.
    return factorize_sequence(keys if keys.dtype.kind in "OT" else keys.tolist(), keys.dtype)
