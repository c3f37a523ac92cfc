"""Output as an `.xlsx` workbook with one sheet."""

import io
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import pyarrow as pa
import xlsxwriter
from python_calamine import CalamineError, CalamineWorkbook

from gridscan.cli import _pandas
from gridscan.cli._errors import CliError, format_names, quote_text
from gridscan.cli.writers.strings import convert_to_strings

_MAX_ROW_COUNT, _MAX_COLUMN_COUNT, _MAX_TEXT_LENGTH = 2**20, 2**14, 2**15 - 1
_MAX_INTEGER = 10**15  # Excel keeps 15 digits.
_FIRST_EXACT_YEAR = 1901  # Excel's dates start in 1900, which it treats as a leap year.
_NUMBER_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


class _ExactFloat(float):
    """XlsxWriter formats 16 digits, but a float64 may need 17."""

    def __format__(self, format_spec: str) -> str:
        return float.__repr__(self)


def validate_replaceable(path: str) -> None:
    """Raise `CliError` if `path` is a workbook with several sheets."""
    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            names = workbook.sheet_names
    except CalamineError as error:
        raise CliError(f"cannot list the sheets of {path} ({error}): use another path") from error
    if len(names) > 1:
        raise CliError(
            f"overwriting {path} would lose its sheets {format_names(names)}: use another path"
        )


def write_batches(file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    """Write `batches`, with text for the values that a workbook has no type for."""
    write_workbook(file, schema.names, _iter_rows(batches))


def _iter_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[Sequence[Any]]:
    for batch in map(_pandas.format_period_columns, batches):
        yield from zip(*map(_convert_column, batch.columns), strict=True)


def write_workbook(file: BinaryIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a header and `rows`. Text is never converted to a formula, a link or a number."""
    if len(names) > _MAX_COLUMN_COUNT:
        raise ValueError(f"a sheet has at most {_MAX_COLUMN_COUNT:,} columns: write a .parquet")
    # After a failed write to `file`, the unclosed archive would print a traceback.
    archive = io.BytesIO()
    with TemporaryDirectory(prefix="gridscan-") as directory:
        settings = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
        workbook = xlsxwriter.Workbook(archive, settings)
        _write_sheet(workbook, chain([names], rows))
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError, with its errno
    file.write(archive.getbuffer())


def _write_sheet(workbook: xlsxwriter.Workbook, rows: Iterable[Sequence[Any]]) -> None:
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    formats = {
        key: workbook.add_format({"num_format": pattern})
        for key, pattern in _NUMBER_FORMATS.items()
    }
    for row, cells in enumerate(rows):
        if row == _MAX_ROW_COUNT:
            raise ValueError(f"a sheet has at most {_MAX_ROW_COUNT:,} rows: write a .parquet")
        for column, cell in enumerate(cells):
            cell_type = type(cell)
            if cell_type is float and math.isfinite(cell):
                sheet.write_number(row, column, _ExactFloat(cell))
            elif cell_type is int and abs(cell) < _MAX_INTEGER:
                sheet.write_number(row, column, cell)
            elif cell_type is bool:
                sheet.write_boolean(row, column, cell)
            elif cell_type in formats and getattr(cell, "year", math.inf) >= _FIRST_EXACT_YEAR:
                sheet.write_datetime(row, column, cell, formats[cell_type])
                sheet.set_column(column, column, len(_NUMBER_FORMATS[datetime]))  # avoids "####"
            elif cell is not None and cell == cell and cell != "":
                _write_text(sheet, row, column, str(cell))


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > _MAX_TEXT_LENGTH:
        raise ValueError(
            f"row {row} has {quote_text(text)}, but a cell has at most "
            f"{_MAX_TEXT_LENGTH:,} characters: write a .parquet"
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


def _convert_column(column: pa.Array) -> list[Any]:
    data_type, types = column.type, pa.types
    if types.is_dictionary(data_type):
        return _convert_column(column.dictionary.take(column.indices))
    if types.is_integer(data_type) or types.is_floating(data_type) or types.is_boolean(data_type):
        return list(column.to_pylist())
    # A workbook has no time zones, no fractions of a millisecond and no years after 9999.
    with suppress(pa.ArrowInvalid, OverflowError):
        if types.is_timestamp(data_type) and data_type.tz is None:
            return list(column.cast(pa.timestamp("ms")).to_pylist())
        if types.is_date(data_type):
            return list(column.to_pylist())
    return list(convert_to_strings(column).to_pylist())
