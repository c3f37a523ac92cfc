"""The Parquet types that pyarrow's defaults do not preserve."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridscan.cli._errors import CliError, quote_text

# pyarrow may write these logical types with another annotation, which changes no value.
_IMPLICIT_LOGICAL_TYPES = {"NONE", "INT", "UNKNOWN"}


class _WkbType(pa.ExtensionType):  # type: ignore[misc]
    """pyarrow maps Parquet's GEOMETRY and GEOGRAPHY to this type, if it is registered."""

    def __init__(self, storage_type: pa.DataType, parameters: bytes) -> None:
        self._parameters = parameters
        super().__init__(storage_type, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._parameters

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, parameters: bytes) -> Self:
        return cls(storage_type, parameters)


def register_geometry_type() -> None:
    """Make geometry columns keep their logical type and coordinate reference system."""
    with suppress(pa.ArrowKeyError):  # It is registered already.
        pa.register_extension_type(_WkbType(pa.binary(), b""))


def find_inexact_int96_units(
    nanosecond_table: pa.Table, millisecond_table: pa.Table
) -> dict[str, str]:
    """Map each of "ns" and "us" that cannot hold some INT96 value to that value's column.

    The tables are two readings of the same columns. Nanoseconds wrap around outside the years
    1677 to 2262, and milliseconds never do.
    """
    column_by_unit = {}
    for name, nanosecond_column, millisecond_column in zip(
        nanosecond_table.column_names,
        nanosecond_table.columns,
        millisecond_table.columns,
        strict=True,
    ):
        for nanoseconds, milliseconds in zip(
            _iter_timestamp_leaves(nanosecond_column),
            _iter_timestamp_leaves(millisecond_column),
            strict=True,
        ):
            if nanoseconds.type == milliseconds.type:
                continue  # not INT96
            counts, millisecond_counts = (
                leaf.drop_null().cast(pa.int64()).to_numpy() for leaf in (nanoseconds, milliseconds)
            )
            if (counts // 10**6 != millisecond_counts).any():
                column_by_unit["ns"] = name
            # The difference is exact, because both terms overflow modulo 2**64.
            if np.any((counts - millisecond_counts * 10**6) % 1000):
                column_by_unit["us"] = name
    return column_by_unit


def choose_writer_options(metadata: pq.FileMetaData) -> dict[str, Any]:
    """Return the options of `pq.ParquetWriter` that reproduce a file's codec and time types."""
    leaves = list(metadata.schema)
    logical_types = [leaf.logical_type for leaf in leaves]
    options: dict[str, Any] = {
        # The option applies to every timestamp column.
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in leaves)
        and all(logical_type.type != "TIMESTAMP" for logical_type in logical_types),
        "write_time_adjusted_to_utc": any(
            logical_type.type == "TIME" and json.loads(logical_type.to_json())["isAdjustedToUTC"]
            for logical_type in logical_types
        ),
    }
    if metadata.num_row_groups and leaves:
        codec = metadata.row_group(0).column(0).compression
        options["compression"] = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}.get(codec, codec)
    return options


def validate_logical_types(
    metadata: pq.FileMetaData,
    schema: pa.Schema,
    skipped_names: Iterable[str],
    writer_options: dict[str, Any],
) -> None:
    """Raise `CliError` if pyarrow would write a column with another logical type, as for ENUM."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, **writer_options).close()
    rewritten = pq.read_metadata(pa.BufferReader(sink.getvalue())).schema
    skipped_paths = set(skipped_names)
    for input_column, output_column in zip(metadata.schema, rewritten, strict=True):
        # The Arrow type has the parameters of all logical types, except the UTC flag of TIME.
        get_type_key = str if input_column.logical_type.type == "TIME" else attrgetter("type")
        expected = get_type_key(input_column.logical_type)
        is_preserved = expected in _IMPLICIT_LOGICAL_TYPES or expected == get_type_key(
            output_column.logical_type
        )
        if not is_preserved and input_column.path not in skipped_paths:
            raise CliError(
                f"the column {quote_text(input_column.path)} has the Parquet type "
                f"{input_column.logical_type}, which pyarrow cannot write: write a .feather or .csv"
            )


def _iter_timestamp_leaves(column: pa.ChunkedArray) -> Iterator[pa.ChunkedArray]:
    data_type = column.type
    if pa.types.is_timestamp(data_type):
        yield column
    elif pa.types.is_struct(data_type):
        for child in column.flatten():
            yield from _iter_timestamp_leaves(child)
    elif pa.types.is_nested(data_type):
        children = pa.chunked_array(
            [chunk.values for chunk in column.chunks], data_type.field(0).type
        )
        yield from _iter_timestamp_leaves(children)
