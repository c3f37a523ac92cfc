"""Conversion of typed Arrow columns to the strings of a text table."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli._arrow_buffers import create_strings, wrap_numbers

# Arrow formats dates only within the years -32767 to 32767, which is about this many days.
_MAX_FORMATTED_DAY = 11_000_000
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def convert_to_strings(column: pa.Array) -> pa.Array:
    """Lists and structs become JSON, bytes become hexadecimal, and durations get their unit."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        return convert_to_strings(column.dictionary).take(column.indices)
    if isinstance(data_type, pa.UuidType) or pa.types.is_interval(data_type):
        return _format_values(column.to_pylist(), str)
    if isinstance(data_type, pa.BaseExtensionType):
        return convert_to_strings(column.storage)
    if pa.types.is_nested(data_type):
        return _format_values(_convert_to_json_values(column), _format_json)
    if data_type in _BINARY_TYPES or pa.types.is_fixed_size_binary(data_type):
        return _format_values(column.to_pylist(), bytes.hex)
    if pa.types.is_duration(data_type):
        return pc.binary_join_element_wise(column.cast(pa.string()), data_type.unit, "")
    if pa.types.is_timestamp(data_type):
        return _format_timestamps(column)
    return column.cast(pa.string())


def concatenate_strings(strings: pa.Array) -> pa.Array:
    """Join non-null `strings` into one element, which a regex searches faster than many."""
    offsets = wrap_numbers(np.array([0, len(strings)], np.int32))
    return pc.binary_join(pa.ListArray.from_arrays(offsets, strings), create_strings([""])[0])


def _format_values(values: list[Any], format_value: Callable[[Any], str]) -> pa.Array:
    return pa.array(
        [None if value is None else format_value(value) for value in values], pa.string()
    )


def _format_json(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)


def _format_timestamps(column: pa.Array) -> pa.Array:
    times = column.to_numpy(zero_copy_only=False)
    is_null = np.isnat(times)
    if (abs(times[~is_null].astype("datetime64[D]").view(np.int64)) < _MAX_FORMATTED_DAY).all():
        return column.cast(pa.string())
    text = np.datetime_as_string(times, timezone="UTC" if column.type.tz else "naive")
    return pa.array(text, pa.string(), mask=is_null)


def _convert_to_json_values(column: pa.Array) -> list[Any]:
    """Like `to_pylist`, with strings for the leaves that JSON or Python cannot represent."""
    data_type, types = column.type, pa.types
    rows: Any
    if types.is_map(data_type):
        entries = pa.large_list(pa.struct([data_type.key_field, data_type.item_field]))
        maps = _convert_to_json_values(column.cast(entries))
        return [row and [list(entry.values()) for entry in row] for row in maps]
    if types.is_struct(data_type):
        fields = dict(
            zip(data_type.names, map(_convert_to_json_values, column.flatten()), strict=True)
        )
        rows = (
            {name: values[row] for name, values in fields.items()} for row in range(len(column))
        )
    elif types.is_nested(data_type) and not types.is_union(data_type):
        elements = iter(_convert_to_json_values(column.flatten()))
        rows = (
            list(islice(elements, size or 0)) for size in pc.list_value_length(column).to_pylist()
        )
    else:
        is_native = (
            types.is_integer(data_type)
            or types.is_floating(data_type)
            or types.is_boolean(data_type)
            or types.is_union(data_type)
        )
        return list((column if is_native else convert_to_strings(column)).to_pylist())
    is_valid = column.is_valid().to_pylist()
    return [row if valid else None for row, valid in zip(rows, is_valid, strict=True)]
