"""Recognition of each library's containers, and their lossless export to numpy.

No library is imported: a container is recognized by its attributes.
"""

import re
from collections.abc import Buffer, Iterator, Sequence
from string.templatelib import Template
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._validation.units import get_unit

MAX_EXACT_INTEGER = 2**53


def export_array(data: Any, *, keep_integers: bool = False) -> NDArray[Any]:
    """`numpy.asarray`, except that no null is lost and no integer is rounded.

    numpy converts integers beside a null or a float to floats. They become Python objects instead
    if that may have rounded one or, with `keep_integers`, always.
    """
    if isinstance(data, np.ndarray):
        return np.asarray(data)
    data = export_tensors(data)
    if hasattr(get_source_type(data), "pyarrow_dtype"):  # a pandas column stored in Arrow
        data = getattr(data, "array", data).__arrow_array__()
    if hasattr(get_source_type(data), "index_type"):  # an Arrow dictionary
        data = data.cast(data.type.value_type)
    source_type = get_source_type(data)
    if hasattr(data, "to_list") and "Int128" in str(source_type):
        return np.fromiter(export_list(data), object, len(data))
    array = np.asarray(data)
    if array.dtype.kind != "f" or array.ndim == 0:
        return array
    may_hold_integers = isinstance(data, Sequence) or re.search(
        "int|categ", str(source_type).lower()
    )
    if may_hold_integers and (keep_integers or may_be_rounded(array)):
        return np.fromiter(export_list(data), object, len(array))
    return array


def export_list(data: Any) -> list[Any]:
    """The elements of `data` as Python objects, with no integer rounded. A struct is a list."""
    if hasattr(data, "to_pylist"):
        data = data.to_pylist()
    elif hasattr(data, "to_list"):
        data = data.to_list()
    return [list(value.values()) if type(value) is dict else value for value in data]


def export_tensors(data: Any) -> Any:
    """A PyTorch tensor as an array, a list of tensors as a list of arrays, or else `data`."""
    first_element = data
    for _ in range(2):  # a list of rows, each a list of scalars
        if isinstance(first_element, list | tuple) and first_element:
            first_element = first_element[0]
    if not hasattr(type(first_element), "requires_grad"):
        return data
    if first_element is not data:
        return list(map(export_tensors, data))
    # float32 holds every value of the formats that numpy lacks.
    tensor = data.float() if re.search("bfloat16|float8", str(data.dtype)) else data
    return tensor.numpy(force=True)  # also with a gradient, or on another device


def export_scalar(value: Any) -> Any:
    """The element of a 0-dimensional array or tensor without a unit, or else `value`."""
    is_scalar_array = getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic)
    if is_scalar_array and get_unit(value) is None and not is_masked(value):
        return export_array(value)[()]
    return value


def get_source_type(data: Any) -> Any:
    """The element type of a column in its own library, or None for a Python sequence."""
    return getattr(data, "dtype", getattr(data, "type", None))


def validate_length(name: str, shape: tuple[int, ...], row_count: int) -> None:
    """Reject an argument whose `shape` is not that of one column of `row_count` values."""
    if shape not in ((row_count,), (row_count, 1)):
        raise ArgumentValueError(
            t"{Argument(name)} has shape {shape[:1] if shape[1:] == (1,) else shape}, "
            t"but must have one value for each of the {row_count} rows"
        )


def validate_container(name: str, data: Any) -> None:
    """Reject an object that numpy would misread, or would index element by element."""
    if isinstance(data, np.ndarray | list):
        return
    data_type = type(data)
    library = data_type.__module__.partition(".")[0]
    advice: str | Template
    if is_sparse(data):
        advice = t"pass {Argument(name)}.toarray()"
    elif library == "laspy" and not hasattr(data_type, "__array__"):
        advice = "pass the coordinates, such as las.xyz"
    elif library == "dask" and is_frame(data):
        advice = t"pass {Argument(name)}.compute(), or for DBSCAN use gridscan.distributed.cluster"
    elif data_type.__name__ == "LazyFrame":
        advice = t"pass {Argument(name)}.collect()"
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
    if is_pandas(frame):
        return ((header, column) for header, column in frame.items())
    return ((header, frame[header]) for header in frame.columns)


def is_sparse(data: Any) -> bool:
    """Whether `data` is a SciPy sparse matrix or array."""
    return type(data) is not np.ndarray and hasattr(type(data), "tocsr")


def is_masked(data: Any) -> bool:
    """Whether `data` is a masked array with a masked value. `numpy.ma` is slow to import."""
    is_subclass = type(data) is not np.ndarray and isinstance(data, np.ndarray)
    return is_subclass and bool(np.ma.is_masked(data))


def may_be_rounded(array: NDArray[Any]) -> bool:
    """Whether `array` is float64 and has values that could be rounded integers."""
    if array.dtype != np.float64 or not array.size:
        return False
    return bool(max(np.fmax.reduce(array, None), -np.fmin.reduce(array, None)) >= MAX_EXACT_INTEGER)


def is_missing_value(value: Any) -> bool:
    """Whether the scalar `value` is None, `pandas.NA`, NaN or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_pandas(frame: Any) -> bool:
    """Whether `frame` is a pandas frame or series."""
    return hasattr(frame, "iloc") and hasattr(frame, "to_numpy")
