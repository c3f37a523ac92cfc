"""The position of the table in a text file: its title rows, header, units and first data row."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridscan._text import format_count
from gridscan.cli import _columns
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli._formats import SPACES
from gridscan.cli._options import Options
from gridscan.cli.readers.base import NO_HEADER_HINT
from gridscan.cli.readers.text.cells import (
    is_comment,
    is_name,
    is_number,
    is_text,
    is_units_row,
    sample_column,
)
from gridscan.cli.readers.text.syntax import Syntax, TextRow

_TOTALS_LABELS = ("total", "totals", "grand total", "sum")


class Layout(NamedTuple):
    """The structure of a text table."""

    title_rows: list[TextRow]  # everything above the table
    header: TextRow | None
    units: TextRow | None
    has_row_names: bool  # R's convention: the header has no cell for the first column
    first_line: int  # the index of the table's first line, header included
    first_data_line: int
    sample_rows: list[list[str]]  # the first data rows, each with `column_count` cells
    column_count: int
    max_cell_count: int  # above `column_count` if data rows have trailing separators

    def format_notes(self, line_noun: str) -> Iterator[str]:
        """Yield a note for each guess. `line_noun` is "line" for a file and "row" for a sheet."""
        if self.title_rows:
            yield f"Skipped {format_count(len(self.title_rows), line_noun)} above the table."
        if not self.header:
            yield "No header: the first row is a point."
        if self.has_row_names:
            yield "Read the first column as row names."
        if self.units:
            yield f"Read {line_noun} {self.units.start + 1} as units."

    def get_parse_hint(self, text: str, row: int) -> str:
        """Return the error suffix for a non-numeric cell that a wrong layout may explain."""
        if not self.header:
            return NO_HEADER_HINT
        if row == 1 and not any(map(str.isdigit, text)):
            return ": pass --units-row if it holds units, or --skip-rows if it is the header"
        return ""


def detect_layout(lines: Sequence[str], syntax: Syntax, options: Options) -> Layout | None:
    """Detect the layout of a file that starts with `lines`. None if they hold no cell."""
    skipped_rows = [
        TextRow([line], index, index + 1)
        for index, line in enumerate(lines[: options.skip_rows or 0])
    ]
    lines = ["\n"] * len(skipped_rows) + list(lines[len(skipped_rows) :])
    rows = [row for row in syntax.split_rows(lines) if not row.is_empty]
    if not rows:
        return None

    row_names_header = _find_row_names_header(rows, lines, options)
    if row_names_header is None:
        start, has_header = _find_table_start(rows, syntax, options)
    else:
        start, has_header = row_names_header, True
        rows[start].cells.insert(0, "")
    title_rows, first_row, data_rows = rows[:start], rows[start], rows[start + has_header :]
    _validate_title_rows(title_rows, first_row, has_header, options)
    if not has_header and options.header is None:
        _validate_not_default_names(first_row)
    if has_header and syntax.separator == SPACES and first_row.cells[0] == "#":
        del first_row.cells[0]  # the comment prefix of `numpy.savetxt`

    units = data_rows.pop(0) if has_header and _has_units_row(data_rows, options) else None
    column_count = len(first_row.cells)
    # Without a header or a title, leading rows of empty cells are rows of the table.
    first_line = first_row.start if has_header or title_rows else len(skipped_rows)
    return Layout(
        title_rows=skipped_rows + title_rows,
        header=first_row if has_header else None,
        units=units,
        has_row_names=row_names_header is not None,
        first_line=first_line,
        first_data_line=(units or first_row).end if has_header else first_line,
        sample_rows=[(row.cells + [""] * column_count)[:column_count] for row in data_rows],
        column_count=column_count,
        max_cell_count=max(column_count, _find_modal_cell_count(data_rows)),
    )


def validate_no_totals_row(last_row: Sequence[str], column: NDArray[Any]) -> None:
    """Reject a `last_row` that is labelled as a total, and has the sum of the numeric `column`."""
    labels = (_columns.normalize_name(cell).rstrip(":") for cell in last_row)
    has_label = any(label in _TOTALS_LABELS for label in labels)
    if has_label and math.isclose(column[-1], np.nansum(column[:-1]), rel_tol=1e-3):
        raise CliError(f"row {len(column)} holds the totals of the other rows: delete it")


def _find_row_names_header(
    rows: Sequence[TextRow], lines: Sequence[str], options: Options
) -> int | None:
    """Find the header of R's `write.table`, which has one cell fewer than each data row."""
    start = next((index for index, row in enumerate(rows) if not is_comment(row.cells[0])), 0)
    if options.row_names is not None:
        return start if options.row_names else None
    header, *data_rows = rows[start:]
    if options.header is False or not (
        {len(row.cells) for row in data_rows} == {len(header.cells) + 1}
        and any(row.cells[-1].strip() for row in data_rows)
        and any(map(is_number, data_rows[0].cells))
        and not any(map(is_number, header.cells))
    ):
        return None
    # A header that omits its last name has the same shape, so require R's form of row names.
    row_names = [row.cells[0] for row in data_rows]
    are_quoted = all(lines[row.start].startswith('"') for row in rows[start:])
    are_row_numbers = (
        row_names == [str(number + 1) for number in range(len(row_names))]
        and len(header.cells) > 1
        and not _columns.is_identifier_name(header.cells[0])
    )
    is_unique = len(set(row_names)) == len(row_names)
    return start if (are_quoted and is_unique) or are_row_numbers else None


def _find_table_start(
    rows: Sequence[TextRow], syntax: Syntax, options: Options
) -> tuple[int, bool]:
    """Find the index of the table's first row, and whether that row is a header."""
    start_rows = rows if options.skip_rows is None else rows[:1]
    if options.header is not False:
        for index, row in enumerate(start_rows):
            if _has_selected_names(row, options):
                return index, True

    uncommented_rows = [row for row in rows if not is_comment(row.cells[0])] or rows
    cell_count = _find_modal_cell_count(uncommented_rows)
    numeric_indices = _find_numeric_columns(uncommented_rows)

    def get_numeric_cells(row: TextRow) -> list[str]:
        return [row.cells[index] for index in numeric_indices if index < len(row.cells)]

    def is_point(row: TextRow) -> bool:
        is_complete = len(row.cells) == cell_count and bool(numeric_indices)
        return is_complete and all(map(is_number, get_numeric_cells(row)))

    first_point = next((index for index, row in enumerate(start_rows) if is_point(row)), None)
    leading_rows = start_rows[:first_point]
    candidates = [row for row in leading_rows if len(row.cells) == cell_count]
    if syntax.separator != SPACES:
        candidates += _find_ragged_header(leading_rows, uncommented_rows, cell_count)
    candidates = [row for row in candidates if not _is_padded_title(row)]
    if not candidates:
        return first_point or 0, bool(options.header)

    # The header names the most numeric columns, and a title ends in empty cells. Ties go to the
    # first row, because units and damaged points follow the header.
    header = max(
        candidates,
        key=lambda row: (sum(map(is_name, get_numeric_cells(row))), _count_used_cells(row)),
    )
    cells = get_numeric_cells(header)
    has_text = any(map(is_text, cells))
    has_header = (has_text or not numeric_indices) if options.header is None else options.header
    is_ambiguous = has_text and (any(map(is_number, cells)) or not any(map(is_name, cells)))
    if is_ambiguous and options.header is None:
        raise _create_header_error(header)
    return rows.index(header if has_header else candidates[0]), has_header


def _has_selected_names(row: TextRow, options: Options) -> bool:
    """Whether the flags select columns by name, and `row` has all of those names."""
    selectors = [
        *_columns.split_selectors([*options.columns, *options.group], row.cells),
        *filter(None, (options.lat, options.lon, options.weight, options.priority, options.time)),
    ]
    names = {
        _columns.normalize_name(selector)
        for selector in selectors
        if not _columns.parse_indices(selector, len(row.cells))
    }
    return bool(names) and names <= {*map(_columns.normalize_name, row.cells)}


def _find_ragged_header(
    leading_rows: Sequence[TextRow], rows: Sequence[TextRow], cell_count: int
) -> list[TextRow]:
    """Find a header that differs from `cell_count` only by the data rows' trailing empty cells."""
    text_rows = [row for row in leading_rows if not any(map(is_number, row.cells))]
    used_count = max(_count_used_cells(row) for row in rows if len(row.cells) == cell_count)
    return [
        row
        for row in text_rows[-1:]
        if used_count <= len(row.cells) != cell_count and not is_comment(row.cells[0])
    ]


def _has_units_row(rows: Sequence[TextRow], options: Options) -> bool:
    """Whether the first of the `rows` below the header holds units."""
    if not rows or options.units_row is not None:
        return bool(rows and options.units_row)
    return is_units_row(rows[0].cells, _find_numeric_columns(rows[1:]))


def _find_modal_cell_count(rows: Sequence[TextRow]) -> int:
    """Find the most frequent cell count. Later rows win a tie, because titles come first."""
    counts = Counter(len(row.cells) for row in reversed(rows))
    return max(counts, key=counts.__getitem__, default=0)


def _find_numeric_columns(rows: Sequence[TextRow]) -> list[int]:
    cell_count = _find_modal_cell_count(rows)
    columns = zip(*(row.cells for row in rows if len(row.cells) == cell_count), strict=True)
    return [index for index, cells in enumerate(columns) if sample_column(cells) is not None]


def _count_used_cells(row: TextRow) -> int:
    """Count the cells up to the last non-empty one."""
    return max(index + 1 for index, cell in enumerate(row.cells) if cell.strip())


def _is_padded_title(row: TextRow) -> bool:
    """Whether `row` is a title as a spreadsheet saves it: one text cell, then empty cells."""
    return is_text(row.cells[0]) and len(row.cells) > _count_used_cells(row) == 1


def _validate_title_rows(
    title_rows: Sequence[TextRow], first_row: TextRow, has_header: bool, options: Options
) -> None:
    """Reject a title row that may be a damaged or incomplete data row."""
    for row in title_rows:
        if is_comment(row.cells[0]):
            continue
        location = f"line {row.start + 1}, {quote_text(' '.join(row.cells).strip())},"
        if any(map(is_number, row.cells)) and not (has_header and any(map(is_text, row.cells))):
            raise CliError(
                f"{location} has numeric cells but precedes the detected table: "
                f"correct it, or pass --skip-rows {row.end}"
            )
        is_adjacent = _is_padded_title(row) and row.end == first_row.start
        has_name_column = not is_number(first_row.cells[0])
        if not has_header and has_name_column and (is_adjacent or options.missing == "noise"):
            raise CliError(
                f"{location} may be a title or a row with missing values: pass "
                f"--skip-rows {first_row.start} to skip it, or --skip-rows {row.start} to keep it"
            )


def _validate_not_default_names(row: TextRow) -> None:
    """Reject a first row whose numbers are 0, 1, ..., as pandas names unnamed columns."""
    numbers = [cell.strip() for cell in row.cells if is_number(cell)]
    is_sequence = numbers == [str(index) for index in range(len(numbers))]
    if is_sequence and (len(numbers) > 1 or "".join(row.cells).strip() == "0"):
        raise _create_header_error(row)


def _create_header_error(row: TextRow) -> CliError:
    return CliError(
        f"line {row.start + 1}, {quote_text(' '.join(row.cells))}, may be column names or a point: "
        "pass --header or --no-header"
    )
