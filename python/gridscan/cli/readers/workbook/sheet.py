"""The cells of one sheet, as Python values and as Arrow columns."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import partial
from typing import Any, BinaryIO
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, PasswordError
from python_calamine import SheetTypeEnum as SheetType
from python_calamine import SheetVisibleEnum as SheetVisibility

from gridscan.cli import _columns
from gridscan.cli._errors import CliError, quote_text, translate_read_errors
from gridscan.cli.readers.text.cells import is_number
from gridscan.cli.readers.workbook.formulas import find_uncomputed_formula

_MAX_EXACT_INTEGER = 2**53


def read_sheet(path: str, name: str | None) -> tuple[str, list[list[Any]]]:
    """Return the name and rows of the sheet `name`, or of the only visible one with numbers."""
    with (
        translate_read_errors(path, CalamineError, ParseError, BadZipFile, KeyError),
        open(path, "rb") as file,
        _open_workbook(path, file) as workbook,
    ):
        worksheets = [
            sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetType.WorkSheet
        ]
        load_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=False)
        sheets = []
        if name is None:
            visible = (
                sheet.name for sheet in worksheets if sheet.visible == SheetVisibility.Visible
            )
            non_empty = [sheet for sheet in map(load_sheet, visible) if sheet.height]
            if not non_empty:
                raise CliError(f"{path} is empty")
            sheets = non_empty if len(non_empty) == 1 else list(filter(_has_numbers, non_empty))
        if len(sheets) != 1:
            name = _columns.resolve_part([sheet.name for sheet in worksheets], name, "sheet", path)
            sheets = [load_sheet(name)]
        if address := find_uncomputed_formula(file, sheets[0].name):
            raise CliError(
                f"cell {address} of the sheet {quote_text(sheets[0].name)} has a formula with no "
                f"computed value: recalculate {path} in a spreadsheet application, and save it"
            )
        rows = sheets[0].to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        return sheets[0].name, rows


def _open_workbook(path: str, file: BinaryIO) -> CalamineWorkbook:
    with suppress(CalamineError):
        return CalamineWorkbook.from_filelike(file)  # by content, because extensions may be wrong
    try:
        return CalamineWorkbook.from_path(path)  # by extension, which reports the cause
    except PasswordError:
        raise CliError(f"{path} is password-protected: save a copy without a password") from None


def _has_numbers(sheet: CalamineSheet) -> bool:
    return any(is_number(format_cell(cell)) for row in sheet.iter_rows() for cell in row)


def is_blank(cell: Any) -> bool:
    """Whether `cell` is empty or has only white space."""
    return cell is None or (isinstance(cell, str) and not cell.strip())


def format_cell(cell: Any) -> str:
    """Format `cell` as a text table has it."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(cell)


def convert_column(cells: Sequence[Any]) -> pa.Array:
    """Convert `cells` to their common type, or to strings if they have none."""
    types = set(map(type, cells)) - {type(None)}
    if types and types <= {int, float}:
        numbers = pa.array(cells, pa.float64())
        values = numbers.drop_null().to_numpy()
        is_integral = (values % 1 == 0).all() and abs(values).max() <= _MAX_EXACT_INTEGER
        return numbers.cast(pa.int64()) if is_integral else numbers
    if types == {date, datetime}:  # calamine reads midnight as a date.
        return pa.array(
            [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
        )
    if len(types) == 1 and types <= {str, bool, date, datetime, time, timedelta}:
        return pa.array(cells)
    return pa.array([None if cell is None else format_cell(cell) for cell in cells], pa.string())
