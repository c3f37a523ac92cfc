"""Rewriting of the rows that pyarrow cannot parse: padded, ragged or larger than a block."""

from collections.abc import Iterable, Iterator
from itertools import islice

from gridscan._text import format_count
from gridscan.cli._errors import CliError, quote_text
from gridscan.cli._formats import SPACES
from gridscan.cli.readers.text.file import TextFile
from gridscan.cli.readers.text.layout import Layout
from gridscan.cli.readers.text.syntax import Syntax

_IRREGULAR_SPACING = (b"  ", b"\t", b"\n ", b"\r ", b" \n", b" \r")


def has_significant_padding(file: TextFile, syntax: Syntax) -> bool:
    """Whether pyarrow, which cannot skip the spaces between cells, would misparse `file`."""
    if not syntax.is_padded:
        return False
    patterns = _IRREGULAR_SPACING if syntax.separator == SPACES else (b' "',)
    content = file.map_bytes()
    has_outer_space = ord(" ") in (content[file.get_byte_offset(0)], content[-1])
    return has_outer_space or any(content.find(pattern) >= 0 for pattern in patterns)


def normalize_rows(file: TextFile, syntax: Syntax, layout: Layout) -> int:
    """Replace `file` by a copy whose data rows have `layout.column_count` unpadded cells.

    Return the size of the largest row, in bytes.
    """
    max_row_size = 0

    def generate_lines() -> Iterator[bytes]:
        nonlocal max_row_size
        with file.open_lines() as lines:
            yield from map(str.encode, islice(lines, layout.first_data_line))
            for cells in _resize_rows(lines, syntax, layout):
                if syntax.has_quoting:
                    cells = ['"' + cell.replace('"', '""') + '"' for cell in cells]
                row = (syntax.separator.join(cells) + "\n").encode()
                max_row_size = max(max_row_size, len(row))
                yield row

    file.replace_lines(generate_lines())
    return max_row_size


def _resize_rows(lines: Iterable[str], syntax: Syntax, layout: Layout) -> Iterator[list[str]]:
    """Add or remove trailing empty cells. Reject a row whose cell count has another cause."""
    column_count = min_cell_count = layout.column_count
    last_line = ""
    row_number = 0
    for row in syntax.split_rows(last_line := line for line in lines):
        cells = row.cells
        if row.is_empty and len(cells) not in (column_count, layout.max_cell_count):
            continue
        row_number += not row.is_empty
        cause = None
        if len(cells) > layout.max_cell_count or "".join(cells[column_count:]).strip():
            cause = f"is a quote missing, or is the --separator not {syntax.separator!r}?"
            if layout.header and layout.max_cell_count == len(cells) == column_count + 1:
                cause += " If the first column has no name, pass --row-names"
        elif len(cells) < min_cell_count:
            min_cell_count = len(cells)
            if not last_line.endswith(("\n", "\r")):
                cause = "is the file truncated? If it is complete, end it with a line terminator"
            elif syntax.separator == SPACES:
                cause = 'between spaces, an empty cell must be written as ""'
        if cause:
            raise CliError(
                f"row {row_number}, {quote_text(syntax.separator.join(cells))}, has "
                f"{format_count(len(cells), 'cell')} instead of {column_count}: {cause}"
            )
        yield (cells + [""] * (column_count - len(cells)))[:column_count]
