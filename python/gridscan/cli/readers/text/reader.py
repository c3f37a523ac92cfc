"""Text tables: CSV, TSV and space-separated columns."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gridscan._text import format_count
from gridscan.cli import _columns, _formats
from gridscan.cli._dialect import Dialect
from gridscan.cli._errors import CliError
from gridscan.cli._formats import SPACES, STANDARD_STREAM
from gridscan.cli._options import Options
from gridscan.cli.readers.arrow import ArrowReader
from gridscan.cli.readers.base import (
    AddedColumns,
    Array,
    ColumnSelection,
    generate_column_names,
)
from gridscan.cli.readers.text.cells import is_comment, sample_column, strip_annotations
from gridscan.cli.readers.text.file import TextFile
from gridscan.cli.readers.text.layout import detect_layout, validate_no_totals_row
from gridscan.cli.readers.text.normalization import has_significant_padding, normalize_rows
from gridscan.cli.readers.text.quoting import Quoting, detect_quoting, validate_quotes
from gridscan.cli.readers.text.syntax import TextRow, detect_syntax
from gridscan.cli.writers.text import write_in_dialect

_DECIMAL_SEPARATOR_BY_CELL_SEPARATOR = {",": ".", SPACES: ".", ";": ","}
# In bytes. Small blocks save memory, as pyarrow buffers dozens, but a row must fit in one block.
_MIN_BLOCK_SIZE, _MAX_BLOCK_SIZE = 2**20, 2**30
# Wide tables get larger blocks, because each column of each block costs several Python calls.
_BLOCK_SIZE_PER_COLUMN = 4096


class _BlockParseError(CliError):
    """pyarrow rejected a block of the file."""


class TextReader(ArrowReader):
    """A table whose cells are all read as strings, so that the output preserves them."""

    dialect: Dialect

    def __init__(self, options: Options, cleanup: ExitStack) -> None:
        self._file = file = TextFile(options.input, options.encoding, cleanup)
        skipped_line_count = options.skip_rows or 0
        self._head = head = file.read_head(skipped_line_count)
        if not head:
            raise CliError(f"{file.name} is empty")
        syntax = detect_syntax(head[skipped_line_count:], options.separator)
        self._quoting = detect_quoting(file, skipped_line_count, syntax, options.quotes)
        syntax = syntax._replace(has_quoting=self._quoting is not Quoting.LITERAL)
        layout = detect_layout(head, syntax, options)
        if layout is None:
            raise CliError(f"{file.name} is empty")
        if self._quoting is Quoting.REQUIRED:
            validate_quotes(file, layout.first_line, syntax, layout.column_count, options.quotes)
        self._layout = layout
        self._parses_quotes = syntax.has_quoting
        # Splits cells with their quotes included, unless those determine the cell boundaries.
        self._raw_syntax = syntax._replace(has_quoting=self._quoting is Quoting.REQUIRED)
        self._is_normalized = False
        self._block_size = max(_MIN_BLOCK_SIZE, _BLOCK_SIZE_PER_COLUMN * layout.column_count)
        self._grow_block_size(max(map(len, head)))
        if has_significant_padding(file, syntax):
            self._normalize_rows()
        self._empty_row_count = 0
        self._last_row: list[str] = []

        names = generate_column_names(range(layout.column_count))
        decimal_separator = _DECIMAL_SEPARATOR_BY_CELL_SEPARATOR.get(syntax.separator, "")
        super().__init__(
            options, layout.header.cells if layout.header else names, decimal_separator
        )
        self.has_header = layout.header is not None
        self.is_rewrite_lossless = not layout.title_rows
        first_line = head[layout.header.end - 1 if layout.header else layout.first_line]
        self.dialect = Dialect(
            separator=syntax.separator,
            has_header=self.has_header,
            line_terminator=first_line[len(first_line.rstrip("\r\n")) :] or "\n",
            encoding=file.encoding,
            has_byte_order_mark=file.has_byte_order_mark,
        )
        if file.encoding != "utf-8" and options.encoding is None:
            self.notes.append(f"Decoded the input as {file.encoding}.")
        self.notes += layout.format_notes("line")

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        layout = self._layout
        indices = range(layout.column_count)
        columns = [[row[index] for row in layout.sample_rows] for index in indices]
        # A column such as "1.5 m" must fail to parse, instead of being omitted from the distance.
        samples = [sample_column([*map(strip_annotations, cells)]) for cells in columns]
        if not self.has_header:
            # Text in or above a table without a header may indicate a wrong separator.
            has_text = any(
                sample is None and any(cells)
                for sample, cells in zip(samples, columns, strict=True)
            )
            has_title = any(not is_comment(row.cells[0]) for row in layout.title_rows)
            if has_text or (has_title and self.options.skip_rows is None):
                return []
            if _formats.get_extension(self.options.input) == ".xyz":
                return [index for index in indices[:3] if index not in excluded]
        return _columns.infer_coordinates(self.names, samples, excluded)

    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        try:
            arrays, groups = super().read_columns(selection)
        except _BlockParseError:
            if self._is_normalized:
                raise
            # This slow pass either repairs the rows, or raises an error that names the cause.
            self._normalize_rows()
            arrays, groups = super().read_columns(selection)
        validate_no_totals_row(self._last_row, arrays[0])
        if self._empty_row_count:
            row_count = format_count(self._empty_row_count, "row")
            self.notes.append(f"Skipped {row_count} of empty cells.")
        return arrays, groups

    def get_parse_hint(self, text: str, row: int) -> str:
        return super().get_parse_hint(text, row) or self._layout.get_parse_hint(text, row)

    def scan_columns(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        self._empty_row_count = 0
        last_batch = None
        file_size = os.path.getsize(self._file.path)
        for block_index, batch in enumerate(self._parse_blocks()):
            self.report_progress(block_index * self._block_size / file_size)
            if self.options.missing == "raise":
                batch = self._drop_empty_rows(batch)
            if len(batch):
                last_batch = batch
                yield [batch.column(index) for index in columns]
        if last_batch is None:
            yield [pa.array([], pa.string()) for _ in columns]
        else:
            self._last_row = [cells[-1].as_py() for cells in last_batch.columns]

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        """Write the labelled input, in its own dialect if `path` has the same extension."""
        paths = (path, self.options.input)
        if STANDARD_STREAM in paths or len({*map(_formats.get_extension, paths)}) > 1:
            return super().write_labelled(file, path, added)
        self._parses_quotes = self._raw_syntax.has_quoting
        dialect = replace(self.dialect, has_raw_cells=not self._parses_quotes)
        batches = self.iter_labelled_batches(added, typed=False)
        write_in_dialect(file, path, self._get_output_header_rows(), batches, dialect)

    def _get_output_header_rows(self) -> list[list[str]]:
        """Return the header and the units row as the input has them, with the added columns."""
        layout, replaced = self._layout, self.find_replaced_columns()

        def split_row(row: TextRow) -> list[str]:
            return next(self._raw_syntax.split_rows(self._head[row.start : row.end])).cells

        def drop_replaced(cells: list[str]) -> list[str]:
            # A header may have a comment prefix, or lack a cell for the row names.
            first_index = layout.column_count - len(cells)
            return [cell for index, cell in enumerate(cells, first_index) if index not in replaced]

        rows, added_names = [], self.options.added_names
        if layout.header:
            rows.append([*drop_replaced(split_row(layout.header)), *added_names])
        if layout.units:
            units = split_row(layout.units) + [""] * layout.column_count
            # A comment prefix or a remark makes the row longer than the others.
            while len(units) > layout.column_count and not units[-1].strip():
                units.pop()
            rows.append(drop_replaced(units) + [""] * len(added_names))
        return rows

    def _normalize_rows(self) -> None:
        self._grow_block_size(normalize_rows(self._file, self._raw_syntax, self._layout))
        self._is_normalized = True

    def _grow_block_size(self, row_size: int) -> None:
        self._block_size = min(max(self._block_size, 8 * row_size), _MAX_BLOCK_SIZE)

    def _parse_blocks(self) -> Iterator[pa.RecordBatch]:
        separator = self.dialect.separator
        names = generate_column_names(range(self._layout.column_count))

        def handle_invalid_row(row: Any) -> str:
            has_content = row.text.replace(separator, "").strip(' \t"')
            return "error" if has_content else "skip"

        csv_options = (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=self._block_size, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if self._parses_quotes else False,
                newlines_in_values=self._quoting is Quoting.REQUIRED,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        start = self._file.get_byte_offset(self._layout.first_data_line)
        try:
            with pa.OSFile(os.fsencode(self._file.path)) as file:
                if file.seek(start) < file.size():
                    yield from pyarrow.csv.open_csv(file, *csv_options)
        except pa.ArrowInvalid as error:
            raise _BlockParseError(f"cannot parse {self._file.name}: {error}") from None

    def _drop_empty_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        # Unparsed quotes must not change which rows are empty.
        has_raw_quotes = self._quoting is Quoting.REDUNDANT and not self._parses_quotes
        empty_cell = '""' if has_raw_quotes else ""
        if pc.min(pc.binary_length(batch.column(0))).as_py() > len(empty_cell):
            return batch
        characters = " \t\N{NO-BREAK SPACE}" + empty_cell
        is_non_empty = (
            pc.not_equal(pc.utf8_trim(cells, characters), "") for cells in batch.columns
        )
        kept = batch.filter(reduce(pc.or_, is_non_empty))
        self._empty_row_count += len(batch) - len(kept)
        return kept
