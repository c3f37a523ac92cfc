"""Text table output."""

import codecs
import re
from collections.abc import Buffer, Iterable, Sequence
from itertools import chain
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli import _formats
from gridscan.cli._arrow_buffers import create_strings
from gridscan.cli._compression import open_codec
from gridscan.cli._dialect import Dialect
from gridscan.cli._formats import SPACES
from gridscan.cli.writers.strings import concatenate_strings, convert_to_strings

# The separators that each extension allows, with its default first.
_SEPARATORS = {".csv": ",;", ".tsv": "\t", ".txt": f"{SPACES}\t", ".xyz": f"{SPACES}\t"}


def write_text(
    file: BinaryIO,
    path: str,
    names: Sequence[str],
    batches: Iterable[pa.RecordBatch],
    input_dialect: Dialect | None,
) -> None:
    """Write `batches` as UTF-8, with the input's separator if the extension of `path` allows it."""
    input_dialect = input_dialect or Dialect()
    allowed = _SEPARATORS[_formats.get_extension(path) or ".csv"]
    separator = input_dialect.separator if input_dialect.separator in allowed else allowed[0]
    header_rows = [names] if input_dialect.has_header else []
    write_in_dialect(file, path, header_rows, batches, Dialect(separator=separator))


def write_in_dialect(
    file: BinaryIO,
    path: str,
    header_rows: Iterable[Sequence[str]],
    batches: Iterable[pa.RecordBatch],
    dialect: Dialect,
) -> None:
    """Write `header_rows` and `batches` in `dialect`, with the compression that `path` names."""
    chunks: Iterable[Buffer] = chain(
        [codecs.BOM_UTF8] if dialect.has_byte_order_mark else [],
        (_format_header_row(cells, dialect) for cells in header_rows),
        (_format_batch(batch, dialect) for batch in batches),
    )
    if dialect.encoding != "utf-8":
        chunks = codecs.iterencode((str(chunk, "utf-8") for chunk in chunks), dialect.encoding)
    with open_codec(file, path, "wb") as sink:
        for chunk in chunks:
            sink.write(chunk)


def _format_header_row(cells: Sequence[str], dialect: Dialect) -> bytes:
    quoted_cells = _quote_cells(create_strings(cells), dialect).to_pylist()
    return (dialect.separator.join(quoted_cells) + dialect.line_terminator).encode()


def _format_batch(batch: pa.RecordBatch, dialect: Dialect) -> pa.Buffer:
    """Format `batch` as UTF-8, quoting only the cells that require it."""
    empty, separator, terminator = create_strings(["", dialect.separator, dialect.line_terminator])
    columns = [convert_to_strings(column).fill_null(empty) for column in batch.columns]
    if not dialect.has_raw_cells:
        columns = [_quote_cells(column, dialect) for column in columns]
    rows = pc.binary_join_element_wise(*columns, separator)
    lines = pc.binary_join_element_wise(rows, terminator, empty)
    return concatenate_strings(lines)[0].as_buffer()


def _quote_cells(cells: pa.Array, dialect: Dialect) -> pa.Array:
    """Quote the cells that would otherwise be parsed differently."""
    characters = "\r\n" + dialect.separator + ("" if dialect.has_raw_cells else '"')
    pattern = f"[{re.escape(characters)}]"
    if dialect.separator == SPACES:
        pattern += "|^$|\t"
    elif not _contains_any(cells, characters):
        return cells  # A search of all the bytes is several times faster than the regex.
    needs_quotes = pc.match_substring_regex(cells, pattern)
    quote, empty = create_strings(['"', ""])
    quoted = pc.binary_join_element_wise(
        quote, pc.replace_substring(cells, '"', '""'), quote, empty
    )
    return pc.if_else(needs_quotes, quoted, cells)


def _contains_any(cells: pa.Array, characters: str) -> bool:
    content = bytes(concatenate_strings(cells)[0].as_buffer())
    return any(byte in content for byte in characters.encode())
