"""The files of a partitioned table, as Dask, Spark and Hive write them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gridscan.cli._errors import CliError
from gridscan.cli._formats import STANDARD_STREAM

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# These tables keep deleted rows in their directory, and list the current files in a log.
_TRANSACTION_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def list_data_files(directory: str) -> list[str]:
    """List the files below `directory` in natural order, so that part.2 precedes part.10."""
    for log_name, table_format in _TRANSACTION_LOGS.items():
        if Path(directory, log_name).exists():
            raise CliError(f"cannot read {directory}, a {table_format} table: export it as Parquet")
    paths = []
    for parent, subdirectories, names in os.walk(directory, onerror=_raise_error, followlinks=True):
        subdirectories[:] = filter(_is_data_name, subdirectories)
        paths += [os.path.join(parent, name) for name in filter(_is_data_name, names)]
    if not paths:
        raise CliError(f"{directory} is a directory without Parquet files")
    return sorted(paths, key=_get_natural_sort_key)


def validate_output_paths(directory: str, paths: Sequence[str | None]) -> None:
    """Raise `CliError` if an output would replace a file of the table, or be read as one."""
    root = Path(directory).resolve()
    for path in paths:
        if path and path != STANDARD_STREAM and Path(path).resolve().is_relative_to(root):
            raise CliError(f"{path} is inside the input directory: write it elsewhere")


def parse_partition_columns(directory: str, paths: Sequence[str]) -> dict[str, pa.Array]:
    """Return a column for each `name=value` directory, with one value for each of `paths`."""
    columns: dict[str, list[str | None]] = {}
    for index, path in enumerate(paths):
        for segment in Path(path).relative_to(directory).parent.parts:
            name, is_partition, value = segment.partition("=")
            if is_partition:
                values = columns.setdefault(unquote(name), [None] * len(paths))
                values[index] = None if value == _NULL_PARTITION else unquote(value)
    return {name: _convert_partition_values(values) for name, values in columns.items()}


def _convert_partition_values(values: list[str | None]) -> pa.Array:
    """Return integers only if that loses no character: 007 stays a string."""
    column = pa.array(values, pa.string())
    is_integer = all(value is None or _CANONICAL_INTEGER.fullmatch(value) for value in values)
    return column.cast(pa.int64()) if is_integer else column


def _is_data_name(name: str) -> bool:
    """Exclude markers such as `_SUCCESS`, checksums and hidden files."""
    return not name.startswith(".") and (not name.startswith("_") or "=" in name)


def _get_natural_sort_key(path: str) -> list[str | int]:
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _raise_error(error: OSError) -> None:
    raise error
