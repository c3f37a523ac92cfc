"""Parsing of string columns as datetimes, by polars."""

import re
import warnings
from collections.abc import Sequence
from typing import Literal

import polars as pl
import pyarrow as pa

from gridscan.cli._errors import CliError, UsageError, quote_text
from gridscan.cli.readers.numbers import MISSING_VALUES

# Only four-digit years are detected: with two digits, the century and field order are ambiguous.
_DATE_FORMATS = (
    *(separator.join(("%Y", "%m", "%d")) for separator in "-/."),
    *(separator.join(("%d", "%m", "%Y")) for separator in "-/."),
    *(separator.join(("%m", "%d", "%Y")) for separator in "-/."),
    *("%d %B %Y", "%d-%B-%Y", "%B %d %Y"),
)
_CLOCK_FORMATS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_OFFSET_FORMAT = "%#z"  # Z, +01, +0100 or +01:00
_NANOSECOND_YEARS = range(1678, 2262)

type _TimeUnit = Literal["us", "ns"]


def parse_datetimes(name: str, column: pl.Series, time_format: str | None) -> tuple[pa.Array, str]:
    """Parse the column `name`. Return timestamps, in UTC if they have offsets, and their format.

    Without `time_format`, the column must have one date format, and no other may give other dates.
    """
    original = column.str.strip_chars()
    cells = _normalize_cells(original)
    if cells.null_count() == len(cells):
        return pa.nulls(len(cells), pa.timestamp("us")), ""
    if time_format is None:
        cells, candidates = _normalize_punctuation(cells), _list_formats(cells)
    else:
        cells = _replace_decimal_commas(cells) if ",%f" in time_format else cells
        candidates = {time_format: [_convert_format(time_format)]}

    parsed = {
        date_format: _parse_cells(cells, formats, "us")
        for date_format, formats in candidates.items()
    }
    best_format = min(parsed, key=lambda date_format: parsed[date_format].null_count())

    def describe_first_row(is_selected: pl.Series) -> str:
        row = int(is_selected.arg_true()[0])
        return f"row {row + 1} has {quote_text(original[row])} in the column {quote_text(name)}"

    if (is_invalid := parsed[best_format].is_null() & cells.is_not_null()).any():
        if time_format is not None:
            problem = f"does not match --time-format {quote_text(time_format)}"
        elif parsed[best_format].null_count() < len(cells):
            problem = (
                f"is invalid, or differs from other rows in its format ({best_format}) or in "
                "having a UTC offset: correct it, or pass --time-format"
            )
        else:
            problem = (
                "is not a date in a known format: pass --time-format, such as '%d/%m/%y %H:%M' or "
                "%s for Unix time, or --eps-time without a unit for numbers"
            )
        raise CliError(f"{describe_first_row(is_invalid)}, which {problem}")
    for date_format, other_times in parsed.items():
        if (
            other_times.null_count() == cells.null_count()
            and (other_times != parsed[best_format]).any()
        ):
            clock = _find_formats(cells.drop_nulls()[:1], candidates[best_format])[0].removeprefix(
                best_format
            )
            raise CliError(
                f"{describe_first_row(other_times != parsed[best_format])}, whose day and month "
                f"could be swapped: pass --time-format '{best_format}{clock}' "
                f"or '{date_format}{clock}'"
            )
    if not _has_match(cells, r":[0-9]{2}\.[0-9]{6}0*[1-9]"):
        return parsed[best_format].to_arrow(), best_format
    years = parsed[best_format].dt.year()
    if (overflows := ~years.is_between(_NANOSECOND_YEARS[0], _NANOSECOND_YEARS[-1])).any():
        raise CliError(
            f"{describe_first_row(overflows)}, but times with nanoseconds must be within the years "
            f"{_NANOSECOND_YEARS[0]} to {_NANOSECOND_YEARS[-1]}"
        )
    return _parse_cells(cells, candidates[best_format], "ns").to_arrow(), best_format


def parse_times_of_day(column: pl.Series) -> pl.Series | None:
    """Parse a column of times without dates. None if it has other text, or only missing values."""
    cells = "1970-01-01 " + _replace_decimal_commas(_normalize_cells(column))
    parsed = _parse_cells(cells, ["%Y-%m-%d" + clock for clock in _CLOCK_FORMATS], "ns")
    return parsed.dt.time() if 0 < parsed.count() == cells.count() else None


def matches_format(column: pl.Series, time_format: str) -> bool:
    """Whether the first value of `column` has the format of `--time-format`."""
    first_cell = _normalize_cells(column).drop_nulls()[:1]
    first_cell = _replace_decimal_commas(first_cell) if ",%f" in time_format else first_cell
    return bool(_find_formats(first_cell, [_convert_format(time_format)]))


def _normalize_cells(cells: pl.Series) -> pl.Series:
    """Apply NFKC, and replace the spellings of a missing value with null."""
    cells = cells.str.normalize("NFKC") if _has_match(cells, "[^ -~]") else cells
    return cells.set(cells.str.to_lowercase().is_in([*MISSING_VALUES, "nan", "nat"]), None)


def _normalize_punctuation(cells: pl.Series) -> pl.Series:
    """Normalize commas, "T" and UTC names, so that fewer candidate formats are needed."""
    if _has_match(cells, ","):
        cells = _replace_decimal_commas(cells).str.replace_all(",", " ", literal=True)
    if _has_match(cells, "UTC|GMT"):
        cells = cells.str.replace(r"\s*(UTC|GMT)$", "Z")
    return cells.str.replace("T", " ", literal=True) if _has_match(cells, "[0-9]T") else cells


def _replace_decimal_commas(cells: pl.Series) -> pl.Series:
    return cells.str.replace("(:[0-9]{2}:[0-9]{2}),([0-9])", "${1}.${2}")


def _list_formats(cells: pl.Series) -> dict[str, list[str]]:
    """Map each date format to its datetime formats, with offsets if the first cell has one."""
    has_offset = _has_match(cells.drop_nulls()[:1], r":[0-9]{2}.*([Zz]|UTC|GMT|[+-][0-9:]+)$")
    clocks = (
        [clock + _OFFSET_FORMAT for clock in _CLOCK_FORMATS]
        if has_offset
        else [*_CLOCK_FORMATS, ""]
    )
    return {date: [date + clock for clock in clocks] for date in _DATE_FORMATS}


def _convert_format(time_format: str) -> str:
    """Translate the directives whose meaning differs between Python and polars."""
    if "%Z" in time_format:
        raise UsageError(
            "--time-format cannot have %Z, because zone names are ambiguous: write the name as "
            "text, or use %z for a UTC offset"
        )
    return re.sub("[.,]%f", "%.f", time_format).replace("%z", _OFFSET_FORMAT)


def _parse_cells(cells: pl.Series, formats: Sequence[str], unit: _TimeUnit) -> pl.Series:
    """Parse with each of `formats` as needed, until a cell has none of them. The rest is null."""
    parsed = _apply_format(cells.clear(len(cells)), formats[0], unit)
    while (is_pending := parsed.is_null() & cells.is_not_null()).any():
        if not (matches := _find_formats(cells[int(is_pending.arg_max() or 0) :][:1], formats)):
            break
        parsed = parsed.fill_null(_apply_format(cells, matches[0], unit))
        formats = [candidate for candidate in formats if candidate != matches[0]]
    return parsed


def _find_formats(cell: pl.Series, formats: Sequence[str]) -> list[str]:
    return [
        candidate for candidate in formats if not _apply_format(cell, candidate, "us").has_nulls()
    ]


def _apply_format(cells: pl.Series, time_format: str, unit: _TimeUnit) -> pl.Series:
    try:
        with warnings.catch_warnings(action="error"):
            parsed = cells.str.to_datetime(time_format, time_unit=unit, strict=False, cache=False)
    except (pl.exceptions.PolarsError, Warning) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"--time-format {quote_text(time_format)} is invalid: {cause}") from None
    if "%Y" not in time_format or not (is_short := (years := parsed.dt.year()) < 1000).any():
        return parsed
    # polars reads the year "24" as 0024.
    frame = pl.DataFrame({"cell": cells, "year": years.cast(pl.String).str.zfill(4)})
    has_year = frame.select(pl.col("cell").str.contains(pl.col("year"), literal=True)).to_series()
    return parsed.set(is_short & ~has_year, None)


def _has_match(cells: pl.Series, pattern: str) -> bool:
    return cells.str.contains(pattern).any()
