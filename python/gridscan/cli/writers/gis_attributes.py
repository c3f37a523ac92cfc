"""Conversion of Arrow columns to the types that GDAL writes, and a check of what it wrote."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli import _pandas
from gridscan.cli._errors import quote_text
from gridscan.cli._formats import Format
from gridscan.cli.writers.strings import convert_to_strings

_MAX_SHAPEFILE_INTEGER = 10**17  # A wider field is read as a float.
_SHAPEFILE_PRECISION = 1e-15  # A field has 15 decimals.


def convert_attributes(table: pa.Table, output_format: Format) -> pa.Table:
    """Convert to text the columns whose type `output_format` lacks, or would round."""
    if table.num_rows:
        table = pa.Table.from_batches(map(_pandas.format_period_columns, table.to_batches()))
    for index, field in enumerate(table.schema):
        column = _convert_column(table.column(index).combine_chunks(), output_format)
        table = table.set_column(index, field if column.type == field.type else field.name, column)
    return table


def validate_stored_column(name: str, expected: pa.ChunkedArray, stored: pa.ChunkedArray) -> None:
    """Raise `ValueError` if `stored`, which is read from the output, differs from `expected`."""
    if expected.type in (pa.json_(), pa.string()):
        # A Shapefile pads text with spaces, and so has no empty text that is distinct from null.
        expected, stored = (
            pc.utf8_trim(column.cast(pa.string()).fill_null(""), " ")
            for column in (expected, stored)
        )
    stored = stored.cast(expected.type)
    is_equal = pc.equal(expected, stored)
    if pa.types.is_floating(expected.type):
        is_close = pc.less_equal(pc.abs(pc.subtract(expected, stored)), _SHAPEFILE_PRECISION)
        is_equal = pc.or_(is_equal, pc.and_(is_close, pc.not_equal(stored, 0)))
    is_equal = pc.coalesce(is_equal, pc.and_(expected.is_null(), stored.is_null()))
    if (row := pc.index(is_equal, False).as_py()) >= 0:
        raise ValueError(
            f"the format cannot hold {quote_text(str(expected[row]))}, in row {row + 1} of the "
            f"column {quote_text(name)}: write a .geoparquet"
        )


def _convert_column(column: pa.Array, output_format: Format) -> pa.Array:
    data_type, types = column.type, pa.types
    if types.is_dictionary(data_type):
        return _convert_column(column.dictionary_decode(), output_format)
    if types.is_float16(data_type):
        return _convert_column(column.cast(pa.float32()), output_format)
    if types.is_floating(data_type):
        return pc.if_else(pc.is_nan(column), None, column)
    with suppress(pa.ArrowInvalid):
        if types.is_integer(data_type):
            integers = column.cast(pa.int64())
            extremes = pc.min_max(integers).as_py().values()
            fits_shapefile = all(abs(value or 0) < _MAX_SHAPEFILE_INTEGER for value in extremes)
            if fits_shapefile or output_format is not Format.SHAPEFILE:
                return integers if types.is_uint64(data_type) else column
        # GDAL drops a named time zone, and its resolution is one millisecond.
        if types.is_timestamp(data_type) and not data_type.tz:
            return column.cast(pa.timestamp("ms"))
        if types.is_timestamp(data_type) and output_format is not Format.SHAPEFILE:
            return column.cast(pa.timestamp("ms", "UTC"))
    is_native = data_type in (pa.bool_(), pa.date32()) or (
        data_type in (pa.binary(), pa.large_binary(), pa.json_())
        and output_format is Format.GEOPACKAGE
    )
    return column if is_native else convert_to_strings(column)
