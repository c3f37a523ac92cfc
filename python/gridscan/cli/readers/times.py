"""The column of `--time`, where `--eps-time` is a duration."""

from contextlib import suppress

import polars as pl
import pyarrow as pa

from gridscan.cli._errors import CliError, quote_text
from gridscan.cli.readers.datetimes import parse_datetimes
from gridscan.cli.readers.numbers import is_string_type


def convert_to_times(
    name: str, column: pa.ChunkedArray, time_format: str | None
) -> tuple[pa.Array | pa.ChunkedArray, str]:
    """Return timestamps, dates or durations, and the format that text was parsed with, or ""."""
    data_type, types = column.type, pa.types
    if types.is_time(data_type):  # the time since midnight
        return column.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns")), ""
    if types.is_timestamp(data_type) or types.is_date(data_type) or types.is_duration(data_type):
        return column, ""
    is_numeric = types.is_integer(data_type) or types.is_floating(data_type)
    if is_numeric and time_format is None:
        raise CliError(
            f"--eps-time is a duration, but the --time column {quote_text(name)} holds numbers: "
            "give --eps-time as a number in their unit, or pass --time-format, such as %s"
        )
    if not (is_string_type(data_type) or is_numeric or types.is_null(data_type)):
        raise CliError(f"the column {quote_text(name)} holds {data_type}, not times")
    strings = pl.Series(column).cast(pl.String)
    if types.is_floating(data_type):
        strings = strings.str.strip_suffix(".0")
    times, date_format = parse_datetimes(name, strings, time_format)
    for unit in "s", "ms":  # The coarsest exact unit gives the most readable summary.
        with suppress(pa.ArrowInvalid):
            return times.cast(pa.timestamp(unit, times.type.tz)), date_format
    return times, date_format
