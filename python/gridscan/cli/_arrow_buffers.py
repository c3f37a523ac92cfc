"""Conversions to and from Arrow arrays that do not import pandas.

`pyarrow.array`, `Array.to_numpy` and a Python value as the argument of a compute function all
import pandas if it is installed, which takes longer than the rest of a small run.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def wrap_numbers(numbers: NDArray[Any]) -> pa.Array:
    """Return an Arrow view of contiguous `numbers`."""
    buffers = [None, pa.py_buffer(numbers)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), buffers)


def create_strings(strings: Iterable[str]) -> pa.Array:
    """Return `strings` as an Arrow array, whose elements serve as scalars."""
    encoded = [string.encode() for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def convert_to_numpy(numbers: pa.Array) -> NDArray[Any]:
    """Return `numbers` as a numpy array, with NaN or None for a null."""
    if numbers.null_count or pa.types.is_decimal(numbers.type):
        return np.asarray(numbers.to_numpy(zero_copy_only=False))
    return np.from_dlpack(numbers)
