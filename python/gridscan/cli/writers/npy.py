"""Output as a `.npy` matrix, and the numeric columns that point cloud formats hold."""

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gridscan.cli import _pandas
from gridscan.cli._errors import CliError, quote_text

_WIDER_DTYPES = {"bool": "uint8", "float16": "float32"}


def write_npy(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write `batches` as one matrix of their common dtype, with NaN for a null."""
    table = pa.Table.from_batches(batches, schema)
    columns = [_parse_numeric_strings(column) for column in table.columns]
    matrix = np.column_stack(
        [
            _convert_to_numpy(field, column, "a .npy matrix")
            for field, column in zip(schema, columns, strict=True)
        ]
    )
    for name, column in zip(table.column_names, columns, strict=True):
        if pa.types.is_integer(column.type) and _is_rounded(column, matrix.dtype):
            raise CliError(
                f"a .npy matrix would round the column {quote_text(name)}: write a .parquet"
            )
    np.save(file, matrix)


def convert_to_columns(table: pa.Table) -> dict[str, NDArray[Any]]:
    """Convert `table` to numeric columns by name, with NaN for a null."""
    columns: dict[str, NDArray[Any]] = {}
    for field, column in zip(table.schema, map(_parse_numeric_strings, table.columns), strict=True):
        name = convert_field_name(field.name, columns)
        array = _convert_to_numpy(field, column, "a point cloud")
        if pa.types.is_integer(column.type) and _is_rounded(column, array.dtype):
            raise CliError(f"a point cloud would round {quote_text(field.name)}: write a .parquet")
        columns[name] = array.astype(_WIDER_DTYPES.get(array.dtype.name, array.dtype), copy=False)
    return columns


def convert_field_name(name: str, used_names: Container[str]) -> str:
    """Convert `name` for the header of a point cloud, in which spaces separate the names."""
    converted = re.sub(r"\s", "_", name.strip())
    if converted in used_names or not re.fullmatch(r"[\w.+-]+", converted, re.ASCII):
        raise CliError(
            "a point cloud needs distinct column names of ASCII letters and digits, "
            f"unlike {quote_text(name)}: write a .parquet"
        )
    return converted


def _convert_to_numpy(field: pa.Field, column: pa.ChunkedArray, output_name: str) -> NDArray[Any]:
    array = np.asarray(column.to_numpy())
    if array.dtype.kind not in "biuf" or _pandas.get_period_frequency(field):
        raise CliError(
            f"{output_name} cannot hold the column {quote_text(field.name)}: write a .parquet"
        )
    return array


def _is_rounded(column: pa.ChunkedArray, dtype: np.dtype[Any]) -> bool:
    integers = pc.drop_null(column).to_numpy()
    with np.errstate(invalid="ignore"):
        return bool((integers.astype(dtype).astype(integers.dtype) != integers).any())


def _parse_numeric_strings(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a string column to the first numeric type that parses all its cells, if any."""
    if column.type in (pa.string(), pa.large_string()):
        for data_type in pa.int64(), pa.uint64(), pa.float64():
            with suppress(pa.ArrowInvalid):
                return column.cast(data_type)
    return column
