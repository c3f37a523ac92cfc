"""Conversion of Arrow columns to the numpy arrays that the API takes."""

import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridscan._validation.containers import MAX_EXACT_INTEGER
from gridscan.cli._arrow_buffers import convert_to_numpy
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli.readers.base import Array
from gridscan.cli.writers.strings import convert_to_strings


def decode_column(column: pa.Array) -> pa.Array:
    """Replace dictionaries, string views and tensors with their plain equivalents."""
    if pa.types.is_dictionary(column.type):
        return decode_column(column.dictionary).take(column.indices)
    if pa.types.is_string_view(column.type) or pa.types.is_binary_view(column.type):
        is_string = pa.types.is_string_view(column.type)
        return column.cast(pa.large_string() if is_string else pa.large_binary())
    if isinstance(column.type, pa.FixedShapeTensorType | pa.Bool8Type):
        return column.storage
    return column


def is_number_type(data_type: pa.DataType) -> bool:
    """Whether `data_type` is an integer, floating-point or decimal type."""
    types = pa.types
    return bool(
        types.is_integer(data_type) or types.is_floating(data_type) or types.is_decimal(data_type)
    )


def is_list_type(data_type: pa.DataType) -> bool:
    """Whether `data_type` is a list of variable or fixed size."""
    return isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def exceeds_exact_range(column: pa.ChunkedArray) -> bool:
    """Whether a magnitude in `column` is too large for float64 to hold every integer near it."""
    extremes = pc.min_max(column).as_py().values()
    return any(abs(value or 0) >= MAX_EXACT_INTEGER for value in extremes)


def convert_to_numbers(name: str, column: pa.ChunkedArray) -> Array:
    """Return one number or one vector for each row, with NaN or None for a null."""
    if is_list_type(column.type):
        return _convert_vectors(name, column)
    if pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.uint8())
    if not is_number_type(column.type):
        raise CliError(f"the column {quote_text(name)} holds {column.type}, not numbers")
    if pa.types.is_decimal(column.type):
        if not exceeds_exact_range(column):
            # Cast via strings, because pyarrow's own cast of a decimal is not correctly rounded.
            column = column.cast(pa.string()).cast(pa.float64())
        else:
            with suppress(pa.ArrowInvalid):  # Otherwise the API gets `Decimal` objects.
                column = column.cast(pa.int64())
    if pa.types.is_integer(column.type) and column.null_count and exceeds_exact_range(column):
        return np.array(column.to_pylist(), object)
    # Copy out of Arrow's memory pool, which retains freed memory, into a numpy allocation.
    chunks = [convert_to_numpy(chunk) for chunk in column.chunks]
    return np.concatenate(chunks) if chunks else np.empty(0)


def convert_to_group_keys(name: str, column: pa.ChunkedArray) -> Array:
    """Return one key for each row, or None. Strings are stripped and NFC-normalized."""
    if pa.types.is_nested(column.type):
        raise CliError(
            f"the column {quote_text(name)} holds {column.type}, which cannot be a group"
        )
    # `datetime` objects would lose the nanoseconds, and extension types have no hash kernel.
    if pa.types.is_temporal(column.type) or isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array(map(convert_to_strings, column.chunks), pa.string())
    distinct_keys = pc.unique(column)
    keys = [
        unicodedata.normalize("NFC", key.strip()) or None if isinstance(key, str) else key
        for key in distinct_keys.to_pylist()
    ]
    return np.asarray(np.array(keys, object)[pc.index_in(column, distinct_keys).to_numpy()])


def _convert_vectors(name: str, column: pa.ChunkedArray) -> Array:
    """Return a matrix, with a row of NaN for a null vector."""
    lengths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist() or [1]
    if len(lengths) > 1:
        raise CliError(
            f"the column {quote_text(name)} has vectors of {lengths[0]} and {lengths[1]} values"
        )
    if lengths == [0] or is_list_type(column.type.value_type):
        raise CliError(f"the column {quote_text(name)} holds empty or nested lists, not vectors")
    elements = pc.list_flatten(column)
    values = convert_to_numbers(name, elements).reshape(-1, lengths[0])
    if len(values) == len(column):
        return values
    needs_objects = values.dtype.kind != "f" and exceeds_exact_range(
        elements.cast(pa.float64(), False)
    )
    dtype = object if needs_objects else np.result_type(values, np.float16)  # it must hold NaN
    matrix = np.full((len(column), lengths[0]), np.nan, dtype)
    matrix[column.is_valid().to_numpy()] = values
    return matrix
