"""Lossless conversion of arrays, sequences and frames to numeric column blocks."""

import numbers
import re
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from itertools import compress
from string.templatelib import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError, Row
from gridscan._native import MAX_ROWS
from gridscan._validation.containers import (
    MAX_EXACT_INTEGER,
    export_array,
    export_list,
    is_frame,
    is_masked,
    is_missing_value,
    is_pandas,
    iterate_columns,
    may_be_rounded,
    validate_container,
)

# 2-D, with one real dtype. An object block holds integers, fractions and non-finite floats.
type ColumnBlock = NDArray[Any]

_HIGH_PRECISION_TYPES = (Decimal, Fraction, np.longdouble)
_MAX_WHOLE_FRAME_ROWS = 20_000  # a shorter frame is faster to export whole than by column


def convert_to_column_blocks(
    name: str, data: Any, *, masked_as_nan: bool
) -> tuple[list[ColumnBlock], list[str] | None]:
    """The columns of the argument `name` in blocks of one dtype each, and their names, if any."""
    subject = t"{Argument(name)}"
    validate_container(name, data)
    shape = getattr(data, "shape", None)
    if isinstance(shape, tuple) and shape and isinstance(shape[0], int):
        validate_row_count(name, shape[0])
    if not is_frame(data):
        return _convert_to_blocks(subject, data, masked_as_nan), None

    if (is_pandas(data) or _is_uniform_polars(data)) and len(data) <= _MAX_WHOLE_FRAME_ROWS:
        matrix = data.to_numpy()
        if matrix.dtype.kind in "biuf" and not may_be_rounded(matrix):
            headers = list(data.columns)
            return [matrix], list(map(str, headers)) if _has_text_header(headers) else None

    # Column by column, because a frame's common dtype would round its large integers.
    blocks: list[ColumnBlock] = []
    headers, names = [], []
    for header, column in iterate_columns(data):
        parts = _convert_to_blocks(t"{subject}'s column {header!r}", column, masked_as_nan)
        width = sum(part.shape[1] for part in parts)
        names += [str(header)] if width == 1 else [f"{header}{axis}" for axis in range(width)]
        headers.append(header)
        blocks += parts
    return blocks or [np.empty((len(data), 0))], names if _has_text_header(headers) else None


def convert_to_exact_rows(name: str, data: Any, fitted: NDArray[Any] | None) -> NDArray[Any] | None:
    """`data` as a new matrix of integers or objects, or None if float64 holds all its integers.

    Given such a matrix as `fitted`, the result is never None, and has that dtype if it fits.
    """
    blocks, _ = convert_to_column_blocks(name, data, masked_as_nan=True)
    large_blocks = [
        block for block in blocks if block.dtype.kind != "f" and not fits_float64(block)
    ]
    values = (value for block in large_blocks for value in block.ravel().tolist())
    if fitted is None and not any(type(value) is int and float(value) != value for value in values):
        return None
    if np.result_type(*blocks).kind not in "iu":
        # Conversion may have turned a column of small integers into floats.
        restore_integers = np.frompyfunc(
            lambda value: int(value) if value % 1 == 0 else value, 1, 1
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(restore_integers(np.hstack(blocks, dtype=object)))
    matrix = np.hstack(blocks)
    converted = matrix if fitted is None else matrix.astype(fitted.dtype)
    return converted if (converted == matrix).all() else matrix


def validate_row_count(name: str, row_count: int) -> None:
    """Reject more rows than the engine can index."""
    if row_count > MAX_ROWS:
        raise ArgumentValueError(
            t"{Argument(name)} has {row_count:,} rows, and the limit is {MAX_ROWS:,}: "
            t"see gridscan.distributed"
        )


def fits_float64(block: ColumnBlock) -> bool:
    """Whether the dtype and range of `block` guarantee that float64 rounds no value."""
    if block.size == 0 or (block.dtype.kind == "f" and block.itemsize <= 8):
        return True
    if block.dtype.kind in "biu":
        return block.itemsize <= 4 or max(int(block.max()), -int(block.min())) <= MAX_EXACT_INTEGER
    return False


def is_real_type(value_type: type) -> bool:
    """Whether `value_type` is a real number. numpy registers `timedelta64` as an integer."""
    return value_type is not np.timedelta64 and issubclass(value_type, numbers.Real)


def is_number(value: object) -> bool:
    """Whether `value` is a real number other than a bool."""
    return not isinstance(value, bool) and is_real_type(type(value))


def _is_uniform_polars(frame: Any) -> bool:
    """Whether `frame` is a polars frame whose columns have one numeric type that numpy has."""
    if not type(frame).__module__.startswith("polars.") or len(dtypes := set(frame.dtypes)) != 1:
        return False
    return re.fullmatch(r"(U?Int|Float)(8|16|32|64)", str(*dtypes)) is not None


def _has_text_header(headers: list[Any]) -> bool:
    return any(isinstance(header, str) for header in headers)


def _convert_to_blocks(subject: Template, data: Any, masked_as_nan: bool) -> list[ColumnBlock]:
    array = _convert_array(subject, data)
    if array.ndim == 0:
        raise ArgumentTypeError(
            t"{subject} must be an array, a list or a frame, got {type(data).__name__}"
        )
    if array.ndim > 2:
        raise ArgumentValueError(
            t"{subject} has shape {array.shape}, but must have one row per point: "
            t"reshape it to two dimensions"
        )
    if array.ndim == 1:
        array = array[:, None]
    if array.dtype.names:
        fields = (
            _convert_to_blocks(subject, data[field], masked_as_nan) for field in array.dtype.names
        )
        return [block for blocks in fields for block in blocks]
    if array.dtype.kind in "mM":
        raise ArgumentTypeError(
            t"{subject} holds {array.dtype}: convert times to numbers, in the unit of "
            t"{Argument('eps')}"
        )
    if is_masked(data):
        mask = np.ma.getmaskarray(data).reshape(array.shape)
        if not masked_as_nan:
            row = Row(int(mask.any(axis=1).argmax()))
            raise ArgumentValueError(t"{subject} has a masked value in row {row}: fill or drop it")
        has_exact_float = array.dtype.kind == "f" or (
            array.dtype.kind in "biu" and array.itemsize <= 4
        )
        dtype = np.result_type(array, np.float16) if has_exact_float else object
        array = np.where(mask, np.nan, array.astype(dtype, copy=False))
    if array.dtype.kind in "biuf":
        return [array]
    blocks = [convert_number_objects(subject, column.tolist())[:, None] for column in array.T]
    return blocks or [np.empty(array.shape)]


def _convert_array(subject: Template, data: Any) -> NDArray[Any]:
    """`data` as an array in which vectors are rows, and no value has changed its type or digits."""
    try:
        array = export_array(data)
    except ValueError:  # ragged or missing rows
        array = np.fromiter(data, object, len(data))
    if isinstance(data, list | tuple) and array.dtype.kind in "SUc":
        array = np.fromiter(export_list(data), object, len(data))  # numpy made numbers into text
    if array.dtype != object or array.ndim != 1:
        return array
    first_value = next(
        (value for value in array if _is_vector(value) or not is_missing_value(value)), None
    )
    if not _is_vector(first_value):
        return array
    matrix = _stack_vectors(subject, array)
    if may_be_rounded(matrix) or matrix.dtype.kind in "SUc":
        return _stack_vectors(subject, export_list(data), object)
    return matrix


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


def _stack_vectors(subject: Template, rows: Any, dtype: type | None = None) -> NDArray[Any]:
    """A matrix of equally long `rows`. A missing row becomes a row of NaN."""
    rows = list(rows)
    with suppress(ValueError):
        if (matrix := np.array(rows, dtype)).ndim > 1:
            return matrix
    shapes = [
        np.shape(row if isinstance(row, np.ndarray) else np.array(row, object)) for row in rows
    ]
    is_present = [
        shape or not is_missing_value(row) for row, shape in zip(rows, shapes, strict=True)
    ]
    expected_shape = next(compress(shapes, is_present))
    for index, shape in enumerate(shapes):
        if not is_present[index]:
            rows[index] = np.full(expected_shape, np.nan)
        elif shape != expected_shape:
            raise ArgumentValueError(
                t"{subject} is ragged from row {Row(index)}: every row must have the same length"
            )
    try:
        return np.array(rows, dtype)
    except ValueError:  # a row holds a sequence, which `convert_number_objects` reports
        return np.array(rows, object)


def convert_number_objects(subject: Template, values: list[Any]) -> NDArray[Any]:
    """A column as float64, or as exact objects if float64 would lose digits."""
    value_types = set(map(type, values))
    invalid_types = {
        value_type
        for value_type in value_types - {Decimal, np.bool_}
        if not is_real_type(value_type)
    }
    for index, value in enumerate(values if invalid_types else ()):
        if value is None or type(value).__name__ == "NAType":
            values[index] = np.nan
        elif type(value) in invalid_types:
            raise ArgumentTypeError(
                t"{subject} must hold real numbers, but row {Row(index)} has {value!r}"
            )
    try:
        floats = np.array(values, np.float64)
    except OverflowError:
        raise ArgumentValueError(
            t"{subject} holds a number too large for float64: rescale it"
        ) from None
    if value_types.isdisjoint(_HIGH_PRECISION_TYPES) and not may_be_rounded(floats):
        return floats
    pairs = list(zip(values, floats.tolist(), np.isfinite(floats).tolist(), strict=True))
    if not any(is_finite and _loses_digits(value, rounded) for value, rounded, is_finite in pairs):
        return floats
    return np.array(
        [_to_exact(value) if is_finite else rounded for value, rounded, is_finite in pairs], object
    )


def _loses_digits(value: Any, rounded: float) -> bool:
    if abs(rounded) >= MAX_EXACT_INTEGER:
        return not isinstance(value, float | np.float32)
    if type(value) is Decimal:  # one with at most the digits of a float stands for that float
        return value not in (Decimal(repr(rounded)), Decimal(rounded))
    return type(value) in _HIGH_PRECISION_TYPES and value != rounded


def _to_exact(value: Any) -> int | Fraction:
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    numerator, denominator = value.as_integer_ratio()
    return int(numerator) if denominator == 1 else Fraction(numerator, denominator)
