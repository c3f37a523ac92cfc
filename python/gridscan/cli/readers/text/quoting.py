"""Validation of a text table's quotes.

pyarrow accepts any quote that starts a cell. It drops the quotes of `"Joe" said hi`, and merges all
rows up to the next quote, so the file is checked against RFC 4180 first.
"""

import enum
import mmap
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gridscan.cli._errors import CliError, quote_text
from gridscan.cli._formats import SPACES
from gridscan.cli.readers.text.cells import is_number
from gridscan.cli.readers.text.file import TextFile
from gridscan.cli.readers.text.syntax import Syntax


class Quoting(enum.Enum):
    """The role of the double quotes in a file."""

    LITERAL = enum.auto()  # They are ordinary characters.
    REDUNDANT = enum.auto()  # None encloses a separator or a line terminator.
    REQUIRED = enum.auto()  # They determine cell boundaries.


def detect_quoting(
    file: TextFile, first_line: int, syntax: Syntax, quotes_flag: bool | None
) -> Quoting:
    """Classify the quotes from `first_line` on. `quotes_flag` is `--quotes` or `--no-quotes`."""
    if quotes_flag is False:
        return Quoting.LITERAL
    start = file.get_byte_offset(first_line)
    content = file.map_bytes()
    if _is_well_formed(content, start, syntax, rf"{_get_separator_class(syntax)}\r\n"):
        return Quoting.REDUNDANT
    # Unlike CSV, TSV has a standard form without quoting, and no other form fits such a file.
    may_be_literal = quotes_flag is None and syntax.separator == "\t"
    if may_be_literal and not _is_well_formed(content, start, syntax, ""):
        return Quoting.LITERAL
    return Quoting.REQUIRED


def validate_quotes(
    file: TextFile, first_line: int, syntax: Syntax, column_count: int, quotes_flag: bool | None
) -> None:
    """Reject malformed quotes and, without `quotes_flag`, quotes that may enclose several cells."""
    start = file.get_byte_offset(first_line)
    separators = _get_separator_class(syntax)
    # A quoted cell is ambiguous if it has a separator and, except in TSV, a line terminator.
    exclusions = [separators] if syntax.separator == "\t" else [separators, r"\r\n"]
    padding = " *" if syntax.is_padded else ""
    quoted_cell = re.compile(
        rf'(?<![^{separators}\r\n]){padding}"(?:[^"]++|"")*+'
        rf'(?P<closing>" *?(?![^{separators}\r\n]))?'.encode()
    )
    exclusion_patterns = [re.compile(f"[{characters}]".encode()) for characters in exclusions]
    content = file.map_bytes()
    if _is_well_formed(content, start, syntax, *exclusions):
        return
    text = memoryview(content)[start:]
    for match in quoted_cell.finditer(text):
        if match["closing"] is None:
            problem = "has a quote that is not closed at the end of its cell: correct it, or pass"
        elif (
            quotes_flag is None
            and all(pattern.search(match[0]) for pattern in exclusion_patterns)
            and _are_complete_rows(_get_enclosing_lines(text, match), syntax, column_count)
        ):
            problem = "has a quote that may be text or may enclose several cells: pass --quotes or"
        else:
            continue
        line_number = first_line + len(bytes(text[: match.start() + 1]).splitlines())
        line = _get_enclosing_lines(text, match)[0]
        raise CliError(f"line {line_number}, {quote_text(line)}, {problem} --no-quotes")


def _get_separator_class(syntax: Syntax) -> str:
    """Return the separators as the content of a regex character class."""
    return r" \t" if syntax.separator == SPACES else rf"\x{ord(syntax.separator):02x}"


def _is_well_formed(content: mmap.mmap, start: int, syntax: Syntax, *exclusions: str) -> bool:
    """Whether each quoted cell is closed at its end, and lacks one of the `exclusions` classes."""
    if content.find(b'"', start) < 0:
        return True
    boundary = rf"{_get_separator_class(syntax)}\r\n"
    padding, space = (" *", " ") if syntax.is_padded else ("", "")
    quoted = "|".join(rf'"(?:[^"{characters}]|"")*" *' for characters in exclusions)
    cell = rf'{padding}(?:{quoted}|[^"{space}{boundary}][^{boundary}]*)?'
    # The file is one binary value, which RE2 matches in linear time without a copy.
    offsets = pa.py_buffer(np.array([start, len(content)], np.int64))
    value = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(content)])
    return bool(pc.match_substring_regex(value, rf"\A(?:{cell}[{boundary}])*{cell}\z")[0])


def _get_enclosing_lines(text: memoryview, match: re.Match[bytes]) -> list[str]:
    start, end = match.span()
    while start > 0 and text[start - 1] not in b"\r\n":
        start -= 1
    while end < len(text) and text[end] not in b"\r\n":
        end += 1
    return [line.decode(errors="replace") for line in bytes(text[start:end]).splitlines()]


def _are_complete_rows(lines: list[str], syntax: Syntax, column_count: int) -> bool:
    """Whether each of `lines` is a valid row if its quotes are ordinary characters."""
    return all(
        len(row.cells) == column_count
        and (syntax.separator == "\t" or any(map(is_number, row.cells)))
        for row in syntax._replace(has_quoting=False).split_rows(lines)
    )
