"""Tables that pyarrow scans in batches: once for the points, and once more for the output."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy

import pyarrow as pa

from gridscan.cli._errors import CliError, quote_text
from gridscan.cli._options import Options
from gridscan.cli.readers.arrow_columns import (
    convert_to_group_keys,
    convert_to_numbers,
    decode_column,
    exceeds_exact_range,
)
from gridscan.cli.readers.base import Array, ColumnSelection, Reader
from gridscan.cli.readers.numbers import NumberParseError, NumberParser, is_string_type


class ArrowReader(Reader):
    """A table of which only the selected columns are loaded into memory."""

    def __init__(
        self, options: Options, names: Sequence[str], default_decimal_separator: str = "."
    ) -> None:
        super().__init__(options, names)
        self._number_parser = NumberParser(options.decimal, default_decimal_separator)
        self._parsed_types: dict[int, pa.DataType] = {}  # numeric type by string column index

    @abstractmethod
    def scan_columns(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Yield `columns` in their stored types, in at least one batch."""

    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        numeric = selection.numeric
        selected = numeric + selection.groups
        chunks: list[list[pa.Array]] = [[] for _ in selected]
        row_offset = 0
        for stored_columns in self.scan_columns(selected):
            batch = [decode_column(cells) for cells in stored_columns]
            self._number_parser.detect_decimal_separator(
                [cells for cells in batch[: len(numeric)] if is_string_type(cells.type)]
            )
            for position, (index, cells) in enumerate(zip(selected, batch, strict=True)):
                needs_parsing = position < len(numeric) and is_string_type(cells.type)
                if needs_parsing:
                    self._parsed_types[index] = pa.float64()
                    cells = self._parse_cells(index, cells, row_offset)
                chunks[position].append(cells)
            row_offset += len(batch[0])
        if self._number_parser.decimal_separator == ",":
            self.notes.append("Read the commas in numbers as decimal separators.")
        arrays = [
            self._convert_numeric_column(index, pa.chunked_array(chunks.pop(0)))
            for index in numeric
        ]
        groups = [
            convert_to_group_keys(self.names[index], pa.chunked_array(chunks.pop(0)))
            for index in selection.groups
        ]
        pa.default_memory_pool().release_unused()
        return arrays, groups

    def read_stored_column(self, index: int) -> pa.ChunkedArray:
        return pa.chunked_array([decode_column(cells) for (cells,) in self.scan_columns([index])])

    def parse_numeric_text(self, index: int, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        parser = copy(self._number_parser)  # A text column must not set the decimal separator.
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
        try:
            parser.detect_decimal_separator(cells.chunks)
            numbers = pa.chunked_array(map(parser.parse, cells.chunks), pa.float64())
        except NumberParseError:
            return None
        if exceeds_exact_range(numbers):
            with suppress(pa.ArrowInvalid):
                return pa.chunked_array(map(parser.normalize, cells.chunks)).cast(pa.int64())
        return numbers

    def iter_batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        for batch in self.scan_columns(range(len(self.names))):
            for index, data_type in self._parsed_types.items() if typed else ():
                batch[index] = self._number_parser.normalize(batch[index]).cast(data_type)
            yield pa.RecordBatch.from_arrays(batch, self.names)

    def _parse_cells(self, index: int, cells: pa.Array, row_offset: int) -> pa.Array:
        try:
            return self._number_parser.parse(cells)
        except NumberParseError as error:
            self._parsed_types.pop(index, None)  # The caller may read the column as times instead.
            text, row = cells[error.row].as_py(), row_offset + error.row + 1
            raise CliError(
                f"row {row} has {quote_text(text)} in the column {quote_text(self.names[index])}, "
                f"which is not a number{self.get_parse_hint(text, row)}"
            ) from None

    def get_parse_hint(self, text: str, row: int) -> str:
        """Return the error message's suffix for a cell that is not a number."""
        if re.fullmatch(r"[+-]?[0-9][0-9.,]*", text.strip()):
            return ": if it has thousands separators, pass --decimal point or --decimal comma"
        return ""

    def _convert_numeric_column(self, index: int, column: pa.ChunkedArray) -> Array:
        if index in self._parsed_types and exceeds_exact_range(column):
            column = self._reparse_as_integers(index) or column
        return convert_to_numbers(self.names[index], column)

    def _reparse_as_integers(self, index: int) -> pa.ChunkedArray | None:
        """Parse a string column as int64 or uint64, which are exact above 2**53, if possible."""
        for data_type in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                chunks = [
                    self._number_parser.normalize(decode_column(cells)).cast(data_type)
                    for (cells,) in self.scan_columns([index])
                ]
                self._parsed_types[index] = data_type
                return pa.chunked_array(chunks)
        return None
