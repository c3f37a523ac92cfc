"""Lossless conversion of arrays, sequences and frames to numeric column blocks."""

import numbers
import re
from collections.abc import Buffer, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from string.templatelib import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError, Row
from gridscan._native import MAX_ROWS

# 2-D, with one real dtype. An object block holds integers, fractions and non-finite floats.
type ColumnBlock = NDArray[Any]

MAX_EXACT_INTEGER = 2**53
_MAX_WHOLE_FRAME_ROWS = 20_000  # up to this, selecting columns costs more than reading them


def read_column_blocks(
    name: str, data: Any, *, masked_as_nan: bool
) -> tuple[list[ColumnBlock], list[str] | None]:
    """The columns of the argument `name` in blocks of one dtype each, and their names, if any."""
    subject = t"{Argument(name)}"
    check_container(name, data)
    shape = getattr(data, "shape", None)
    if isinstance(shape, tuple) and shape and isinstance(shape[0], int):
        check_row_count(name, shape[0])
    if not is_frame(data):
        return _read_blocks(subject, data, masked_as_nan), None

    if (_is_pandas(data) or _is_uniform_polars(data)) and len(data) <= _MAX_WHOLE_FRAME_ROWS:
        matrix = data.to_numpy()
        if matrix.dtype.kind in "biuf" and not may_be_rounded(matrix):
            headers = list(data.columns)
            return [matrix], list(map(str, headers)) if _has_text(headers) else None

    # Column by column, because a frame's common dtype would round its large integers.
    blocks: list[ColumnBlock] = []
    headers, names = [], []
    for header, column in iterate_columns(data):
        parts = _read_blocks(t"{subject}'s column {header!r}", column, masked_as_nan)
        width = sum(part.shape[1] for part in parts)
        names += [str(header)] if width == 1 else [f"{header}{axis}" for axis in range(width)]
        headers.append(header)
        blocks += parts
    return blocks or [np.empty((len(data), 0))], names if _has_text(headers) else None


def read_exact_rows(name: str, data: Any, fitted: NDArray[Any] | None) -> NDArray[Any] | None:
    """`data` as a new matrix of integers or objects, or None if float64 holds all its integers.

    Given such a matrix as `fitted`, the result is never None, and has that dtype if it fits.
    """
    blocks, _ = read_column_blocks(name, data, masked_as_nan=True)
    large_blocks = [it for it in blocks if it.dtype.kind != "f" and not fits_float64(it)]
    values = (value for block in large_blocks for value in block.ravel().tolist())
    if fitted is None and not any(type(it) is int and float(it) != it for it in values):
        return None
    if np.result_type(*blocks).kind not in "iu":
        # Conversion may have turned a column of small integers into floats.
        restore_integers = np.frompyfunc(lambda it: int(it) if it % 1 == 0 else it, 1, 1)
        with np.errstate(invalid="ignore"):
            return np.asarray(restore_integers(np.hstack(blocks, dtype=object)))
    matrix = np.hstack(blocks)
    converted = matrix if fitted is None else matrix.astype(fitted.dtype)
    return converted if (converted == matrix).all() else matrix


def check_container(name: str, data: Any) -> None:
    """Reject an object that numpy would misread, or would index element by element."""
    if isinstance(data, np.ndarray | list):
        return
    data_type = type(data)
    library = data_type.__module__.partition(".")[0]
    if is_sparse(data):
        advice = f"pass {name}.toarray()"
    elif library == "laspy" and not hasattr(data_type, "__array__"):
        advice = "pass the coordinates, such as las.xyz"
    elif library == "dask" and is_frame(data):
        advice = f"pass {name}.compute(), or for DBSCAN use gridscan.distributed.cluster"
    elif data_type.__name__ == "LazyFrame":
        advice = f"pass {name}.collect()"
    elif isinstance(data, Sequence | Buffer) or any(
        hasattr(data, protocol) for protocol in ("__array__", "__array_interface__", "columns")
    ):
        return
    else:
        advice = "convert it with numpy"
    raise ArgumentTypeError(
        t"{Argument(name)} must be an array, a list or a frame that is dense and in memory, "
        t"got {format_type(data)}: {advice}"
    )


def format_type(data: Any) -> str:
    """The name of the type of `data`, with its library if several have a type of that name."""
    name, library = type(data).__name__, type(data).__module__.partition(".")[0]
    return f"{library}.{name}" if name in ("DataFrame", "Series", "Array") else name


def is_frame(data: Any) -> bool:
    """Whether `data` is a table of named columns."""
    return hasattr(data, "columns") and getattr(data, "ndim", 2) == 2


def iterate_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """The header and the values of each column of a frame."""
    if hasattr(type(frame), "column_names"):
        return zip(frame.column_names, frame.columns, strict=True)
    if _is_pandas(frame):
        return ((header, column) for header, column in frame.items())
    return ((header, frame[header]) for header in frame.columns)


def is_sparse(data: Any) -> bool:
    """Whether `data` is a SciPy sparse matrix or array."""
    return type(data) is not np.ndarray and hasattr(type(data), "tocsr")


def is_masked(data: Any) -> bool:
    """Whether `data` is a masked array with a masked value. `numpy.ma` is slow to import."""
    is_subclass = type(data) is not np.ndarray and isinstance(data, np.ndarray)
    return is_subclass and bool(np.ma.is_masked(data))


def check_row_count(name: str, row_count: int) -> None:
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


def may_be_rounded(array: NDArray[Any]) -> bool:
    """Whether `array` is float64 and has values that could be rounded integers."""
    if array.dtype != np.float64 or not array.size:
        return False
    return bool(max(np.fmax.reduce(array, None), -np.fmin.reduce(array, None)) >= MAX_EXACT_INTEGER)


def is_missing_value(value: Any) -> bool:
    """Whether the scalar `value` is None, `pandas.NA`, NaN or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_real_type(value_type: type) -> bool:
    """Whether `value_type` is a real number. numpy registers `timedelta64` as an integer."""
    return value_type is not np.timedelta64 and issubclass(value_type, numbers.Real)


def export_array(data: Any) -> NDArray[Any]:
    """`numpy.asarray`, for the column types that it rejects or whose nulls it loses, too."""
    if hasattr(type(data), "type") and hasattr(data.type, "index_type"):  # an Arrow dictionary
        data = data.cast(data.type.value_type)
    elif hasattr(data, "to_list") and "Int128" in str(getattr(data, "dtype", "")):
        return np.fromiter(export_list(data), object, len(data))
    return np.asarray(data)


def export_list(data: Any) -> list[Any]:
    """The elements of `data` as Python objects, with no integer rounded. A struct is a list."""
    values = data.to_pylist() if hasattr(data, "to_pylist") else None
    if values is None:
        values = data.to_list() if hasattr(data, "to_list") else data
    return [list(value.values()) if type(value) is dict else value for value in values]


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc") and hasattr(frame, "to_numpy")


def _is_uniform_polars(frame: Any) -> bool:
    """Whether `frame` is a polars frame whose columns have one numeric type that numpy has."""
    if not type(frame).__module__.startswith("polars.") or len(dtypes := set(frame.dtypes)) != 1:
        return False
    return re.fullmatch(r"(U?Int|Float)(8|16|32|64)", str(*dtypes)) is not None


def _has_text(headers: list[Any]) -> bool:
    return any(isinstance(header, str) for header in headers)


def _read_blocks(subject: Template, data: Any, masked_as_nan: bool) -> list[ColumnBlock]:
    array = _read_array(subject, data)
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
        fields = (_read_blocks(subject, data[field], masked_as_nan) for field in array.dtype.names)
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
        array = np.where(mask, np.nan, array if array.dtype.kind == "f" else array.astype(object))
    if array.dtype.kind in "biuf":
        return [array]
    blocks = [_convert_objects(subject, column.tolist())[:, None] for column in array.T]
    return blocks or [np.empty(array.shape)]


def _read_array(subject: Template, data: Any) -> NDArray[Any]:
    """`data` as an array in which vectors are rows, and no value has changed its type or digits."""
    try:
        array = export_array(data)
    except ValueError:
        array = _stack_vectors(subject, data)
    if array.dtype == object and array.ndim == 1:
        first_value: Any = next(
            (it for it in array if np.ndim(it) or not is_missing_value(it)), None
        )
        if np.ndim(first_value):
            array = _stack_vectors(subject, array)
    if array.ndim == 0 or (isinstance(data, np.ndarray) and array.dtype == data.dtype):
        return array

    # numpy gives mixed values a common dtype, which turns numbers into text and rounds integers.
    is_converted = isinstance(data, list | tuple) and array.dtype.kind in "SUc"
    if not is_converted and array.dtype == np.float64:
        source_type = data.dtype if hasattr(data, "dtype") else getattr(data, "type", "object")
        may_hold_integers = re.search("int|object|category", str(source_type).lower()) is not None
        is_converted = may_hold_integers and may_be_rounded(array)
    if not is_converted:
        return array
    values = export_list(data)
    return np.array(values, object) if array.ndim == 1 else _stack_vectors(subject, values, object)


def _stack_vectors(subject: Template, rows: Any, dtype: type | None = None) -> NDArray[Any]:
    """A matrix of equally long `rows`. A missing row becomes a row of NaN."""
    rows = list(rows)
    with suppress(ValueError):
        if (matrix := np.array(rows, dtype)).ndim > 1:
            return matrix
    shapes = [np.shape(it if isinstance(it, np.ndarray) else np.array(it, object)) for it in rows]
    present = [shape or not is_missing_value(it) for it, shape in zip(rows, shapes, strict=True)]
    expected_shape = next(shape for shape, flag in zip(shapes, present, strict=True) if flag)
    for index, shape in enumerate(shapes):
        if not present[index]:
            rows[index] = np.full(expected_shape, np.nan)
        elif shape != expected_shape:
            raise ArgumentValueError(
                t"{subject} is ragged from row {Row(index)}: every row must have the same length"
            )
    try:
        return np.array(rows, dtype)
    except ValueError:  # a row holds a sequence, which `_convert_objects` reports
        return np.array(rows, object)


def _convert_objects(subject: Template, values: list[Any]) -> NDArray[Any]:
    """A column as float64, or as exact objects if float64 would lose digits."""
    value_types = set(map(type, values))
    invalid_types = {it for it in value_types - {Decimal, np.bool_} if not is_real_type(it)}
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
    if Decimal not in value_types and not may_be_rounded(floats):
        return floats
    pairs = list(zip(values, floats.tolist(), np.isfinite(floats).tolist(), strict=True))
    if not any(is_finite and _loses_digits(value, it) for value, it, is_finite in pairs):
        return floats
    return np.array(
        [_to_exact(value) if is_finite else it for value, it, is_finite in pairs], object
    )


def _loses_digits(value: Any, rounded: float) -> bool:
    if abs(rounded) >= MAX_EXACT_INTEGER:
        return not isinstance(value, float | np.float32)
    return type(value) is Decimal and value not in (Decimal(repr(rounded)), Decimal(rounded))


def _to_exact(value: Any) -> int | Fraction:
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    numerator, denominator = value.as_integer_ratio()
    return int(numerator) if denominator == 1 else Fraction(numerator, denominator)
