"""A sheet of a workbook as a table."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CellError

from gridscan.cli import _columns, _formats
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.arrow import ArrowReader
from gridscan.cli.readers.base import AddedColumns, Array, ColumnSelection, generate_column_names
from gridscan.cli.readers.numbers import is_string_type
from gridscan.cli.readers.text.cells import sample_column, strip_annotations
from gridscan.cli.readers.text.layout import Layout, detect_layout, validate_no_totals_row
from gridscan.cli.readers.text.syntax import Syntax
from gridscan.cli.readers.workbook.sheet import convert_column, format_cell, is_blank, read_sheet

_SAMPLE_ROW_COUNT = 200


class WorkbookReader(ArrowReader):
    """The layout is detected as in a text table. Empty rows and columns are omitted."""

    is_rewrite_lossless = False  # Formulas and formatting are not read.

    def __init__(self, options: Options) -> None:
        sheet_name, rows = read_sheet(options.input, options.sheet)
        self._layout = layout = _detect_layout(rows, options)
        header = rows[layout.header.start] if layout.header else [None] * len(rows[0])
        data_rows = [row for row in rows[layout.first_data_line :] if not all(map(is_blank, row))]
        columns = list(zip(*data_rows, strict=True)) or [() for _ in header]
        kept = [
            index
            for index, (name, cells) in enumerate(zip(header, columns, strict=True))
            if not (is_blank(name) and all(map(is_blank, cells)))
        ]
        names = [
            generated if is_blank(header[index]) else format_cell(header[index])
            for index, generated in zip(kept, generate_column_names(range(len(kept))), strict=True)
        ]
        super().__init__(options, names, default_decimal_separator="")
        self._cells = [columns[index] for index in kept]
        self._arrays = [convert_column(cells) for cells in self._cells]
        self.has_header = layout.header is not None
        self.notes.append(f"Read the sheet {quote_text(sheet_name)}.")
        self.notes += layout.format_notes("row")

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        samples = [
            sample_column(
                [strip_annotations(format_cell(cell)) for cell in cells[:_SAMPLE_ROW_COUNT]]
            )
            for cells in self._cells
        ]
        return _columns.infer_coordinates(self.names, samples, excluded)

    def get_parse_hint(self, text: str, row: int) -> str:
        return super().get_parse_hint(text, row) or self._layout.get_parse_hint(text, row)

    def scan_columns(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        yield [self._arrays[index] for index in columns]

    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        for index, numbers in self._parse_mixed_columns(selection.numeric).items():
            self._arrays[index] = numbers
        arrays, groups = super().read_columns(selection)
        validate_no_totals_row(
            [format_cell(cells[-1]) for cells in self._cells if cells], arrays[0]
        )
        return arrays, groups

    def parse_numeric_text(self, index: int, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        with suppress(CliError):  # The column is text.
            if parsed := self._parse_mixed_columns([index]):
                return pa.chunked_array([parsed[index]])
        return super().parse_numeric_text(index, cells)

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if _formats.get_output_format(path) is not Format.WORKBOOK:
            return super().write_labelled(file, path, added)
        from gridscan.cli.writers.workbook import write_workbook

        # An Arrow column has one type, but each cell keeps its own.
        replaced = self.find_replaced_columns()
        kept = [index for index in range(len(self.names)) if index not in replaced]
        columns = [
            (cell.value if type(cell) is CellError else cell for cell in self._cells[index])
            for index in kept
        ]
        names = [*(self.names[index] for index in kept), *added.arrays]
        added_columns = (values.tolist() for values in added.arrays.values())
        write_workbook(file, names, zip(*columns, *added_columns, strict=True))

    def _parse_mixed_columns(self, indices: Sequence[int]) -> dict[int, pa.Array]:
        """Parse the text among numbers. The decimal separator applies to the text alone."""
        numbers, texts = {}, {}
        for index in indices:
            if not is_string_type(self._arrays[index].type):
                continue
            values = [cell if type(cell) in (int, float) else None for cell in self._cells[index]]
            numbers[index] = pa.array(values, pa.float64())
            texts[index] = pc.if_else(numbers[index].is_valid(), None, self._arrays[index])
        mixed = [index for index, column in numbers.items() if column.null_count < len(column)]
        if mixed:
            self._number_parser.detect_decimal_separator(list(texts.values()))
        return {
            index: pc.coalesce(numbers[index], self._parse_cells(index, texts[index], row_offset=0))
            for index in mixed
        }


def _detect_layout(rows: Sequence[Sequence[Any]], options: Options) -> Layout:
    """Detect the layout of the first rows, formatted as one tab-separated line each."""
    non_empty = (index for index, row in enumerate(rows) if not all(map(is_blank, row)))
    sample_end = max(islice(non_empty, (options.skip_rows or 0) + _SAMPLE_ROW_COUNT), default=-1)
    lines = [
        "\t".join(" ".join(format_cell(cell).split()) for cell in row) + "\n"
        for row in rows[: sample_end + 1]
    ]
    layout = detect_layout(lines, Syntax("\t", is_padded=False, has_quoting=False), options)
    if layout is None:
        raise CliError(f"the sheet of {options.input} is empty")
    return layout
