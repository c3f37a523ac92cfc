"""Conversion of the `groups` argument to the integer ids that the engine reads."""

import operator
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import SKIP_MISSING, Argument, ArgumentTypeError, ArgumentValueError, Row
from gridscan._native import NO_GROUP
from gridscan._types import GroupIds, Mask
from gridscan._validation import containers
from gridscan._validation.factorize import (
    Factorization,
    factorize_keys,
    factorize_sequence,
    factorize_series,
)

_GROUPS = Argument("groups")
_PLAIN_KEY_TYPES = frozenset({str, int})


class Groups:
    """Row `i` has the key `keys[ids[i]]`, unless its id is `NO_GROUP`."""

    def __init__(self, ids: GroupIds, keys: NDArray[Any]) -> None:
        self.ids = ids
        self.keys = keys

    def encode_rows(self, other: Groups) -> GroupIds:
        """The ids of the rows of `other` among these keys. An unknown key gives `NO_GROUP`."""
        keys = map(_normalize_key, _to_scalars(other.keys))
        table = [self._id_by_key.get(key, NO_GROUP) for key in keys]
        return np.array([*table, NO_GROUP], np.uint32)[np.minimum(other.ids, len(table))]

    @cached_property
    def _id_by_key(self) -> dict[Any, int]:
        return {
            _normalize_key(key): group_id for group_id, key in enumerate(_to_scalars(self.keys))
        }


def convert_groups(groups: Any, row_count: int, *, skip_missing: bool) -> Groups:
    """Factorize the keys. A missing key is an error unless `skip_missing`."""
    if containers.is_frame(groups):
        return _factorize_frame(groups, row_count, skip_missing)
    values, indices = factorize_series(groups) or (groups, None)
    ids, distinct_keys = _factorize_column(values, row_count if indices is None else len(values))
    if distinct_keys.dtype == object and not set(map(type, distinct_keys)) <= _PLAIN_KEY_TYPES:
        merged_ids, distinct_keys = factorize_sequence(list(map(_unwrap_key, distinct_keys)))
        ids = merged_ids[ids]
    if indices is not None:
        containers.validate_length("groups", indices.shape, row_count)
    is_missing = _find_missing_keys(distinct_keys)
    if has_missing := np.count_nonzero(is_missing):
        ids[is_missing[ids]] = NO_GROUP
    if indices is not None:
        ids = ids.take(indices)
    if has_missing and not skip_missing and (ids == NO_GROUP).any():
        row = Row(int(ids.argmax()))
        raise ArgumentValueError(
            t"{_GROUPS} has no key in row {row}: fill it, or pass {SKIP_MISSING}"
        )
    return Groups(ids, distinct_keys)


def encode_new_groups(
    fitted: Groups | None, groups: Any, row_count: int, skip_missing: bool
) -> GroupIds | None:
    """The ids of new rows among the `fitted` groups."""
    if fitted is None:
        if groups is not None:
            raise ArgumentValueError(t"{_GROUPS} was given, but X was clustered without groups")
        return None
    if groups is None:
        raise ArgumentValueError(t"X was clustered in groups: pass {_GROUPS}= for the new rows too")
    return fitted.encode_rows(convert_groups(groups, row_count, skip_missing=skip_missing))


def _factorize_frame(frame: Any, row_count: int, skip_missing: bool) -> Groups:
    """A row's key is the tuple of its values, and is missing if any of them is."""
    containers.validate_container("groups", frame)
    columns = (column for _, column in containers.iterate_columns(frame))
    parts = [convert_groups(column, row_count, skip_missing=skip_missing) for column in columns]
    if not parts:
        raise ArgumentValueError(t"{_GROUPS} has no columns")
    if len(parts) == 1:
        return parts[0]
    rows = np.flatnonzero(np.all([part.ids != NO_GROUP for part in parts], axis=0))
    combined = parts[0].ids[rows]
    for part in parts[1:]:
        combined, keys = factorize_keys(combined * np.uint64(len(part.keys)) + part.ids[rows])
    # Remove unused ids, so that each key has a row from which to read its values.
    row_by_id = np.full(len(keys), -1)
    row_by_id[combined] = rows
    ids = np.full(row_count, NO_GROUP, np.uint32)
    ids[rows] = (np.cumsum(row_by_id >= 0) - 1)[combined]
    row_by_id = row_by_id[row_by_id >= 0]
    values = (_to_scalars(part.keys[part.ids[row_by_id]]) for part in parts)
    return Groups(ids, np.fromiter(zip(*values, strict=True), object, len(row_by_id)))


def _factorize_column(groups: Any, row_count: int) -> Factorization:
    if containers.is_masked(groups):
        keys, mask = _to_scalars(np.asarray(groups)), np.ma.getmaskarray(groups).tolist()
        groups = [None if is_masked else key for key, is_masked in zip(keys, mask, strict=True)]
    if isinstance(groups, list | tuple):
        containers.validate_length("groups", (len(groups),), row_count)
        # As objects, so that 1 and "1" stay distinct and a tuple is one key.
        return factorize_sequence(groups)
    array = containers.export_array(groups, keep_integers=True)
    containers.validate_length("groups", array.shape, row_count)
    return factorize_keys(array.ravel())


def _unwrap_key(key: Any) -> Any:
    """`key` in a form that is hashed by value. A tensor and NaN are hashed by identity."""
    if type(key) in _PLAIN_KEY_TYPES:
        return key
    if isinstance(key, tuple):
        if set(map(type, key)) <= _PLAIN_KEY_TYPES:
            return key
        parts = tuple(map(_unwrap_key, key))
        if any(part is not None and containers.is_missing_value(part) for part in parts):
            return None
        return key if all(map(operator.is_, parts, key, strict=True)) else parts
    key = key.as_py() if hasattr(key, "as_py") else containers.export_scalar(key)
    if getattr(key, "ndim", 0):
        raise ArgumentTypeError(
            t"{_GROUPS} must hold one key for each row, got a {containers.format_type(key)} "
            t"of shape {tuple(key.shape)}: convert each key to a tuple"
        )
    return key


def _to_scalars(keys: NDArray[Any]) -> list[Any]:
    # `tolist` would turn nanosecond times into integers.
    return list(keys) if keys.dtype.kind in "mM" else keys.tolist()


def _find_missing_keys(keys: NDArray[Any]) -> Mask:
    if keys.dtype.kind in "fmM":
        return np.asarray(keys != keys)
    if keys.dtype.kind in "biuSU" or set(map(type, keys)) <= _PLAIN_KEY_TYPES:
        return np.zeros(len(keys), bool)
    return np.array([containers.is_missing_value(key) for key in keys], bool)


def _normalize_key(key: Any) -> Any:
    """`key` in a form in which equal times are equal, whatever their type and unit."""
    if isinstance(key, tuple):
        return tuple(map(_normalize_key, key))
    if hasattr(key, "toordinal") and not containers.is_missing_value(
        key
    ):  # date, datetime, Timestamp
        if hasattr(key, "to_datetime64"):
            key = key.to_datetime64()
        elif getattr(key, "tzinfo", None) is not None:
            key = np.datetime64(key.replace(tzinfo=None) - key.utcoffset())
        else:
            key = np.datetime64(key)
    elif isinstance(key, timedelta):
        key = key.to_timedelta64() if hasattr(key, "to_timedelta64") else np.timedelta64(key)
    if isinstance(key, np.datetime64):
        return "time", str(np.datetime_as_string(key, unit="ns"))
    if isinstance(key, np.timedelta64):
        return "duration", int(key.astype("m8[ns]").astype(np.int64))
    return key
