"""How the lines of a text table are split into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gridscan.cli._formats import SPACES

_SEPARATOR_CANDIDATES = ",;\t|"
_SAMPLE_LINE_COUNT = 50
_MAX_SAMPLE_LINE_LENGTH = 2**16


class Row(NamedTuple):
    """The cells of one row, and the half-open range of line indices that it spans."""

    cells: list[str]
    start: int
    end: int

    @property
    def is_empty(self) -> bool:
        """Whether every cell is empty or whitespace."""
        return not "".join(self.cells).strip()


class Syntax(NamedTuple):
    """The rules that split lines into cells."""

    separator: str
    is_padded: bool  # whether spaces follow each separator
    has_quoting: bool = True  # If false, a double quote is an ordinary character.

    def split_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        """Yield the rows of `lines`, including empty ones."""
        csv.field_size_limit(2**31 - 1)
        if self.separator == SPACES:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.is_padded,
            quoting=csv.QUOTE_MINIMAL if self.has_quoting else csv.QUOTE_NONE,
        )
        start = 0
        for cells in reader:
            yield Row(cells, start, reader.line_num)
            start = reader.line_num


def detect_syntax(lines: Sequence[str], separator: str | None) -> Syntax:
    """Detect the padding of a table's first `lines`, and its `separator` if that is None."""
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    separator = separator or _detect_separator(lines[:_SAMPLE_LINE_COUNT])
    is_padded = separator == SPACES or _is_majority(
        line.count(separator) == line.count(f"{separator} ") > 0 for line in lines
    )
    return Syntax(separator, is_padded)


def _detect_separator(lines: Sequence[str]) -> str:
    # clevercsv needs seconds for a cell of megabytes.
    lines = [line for line in lines if len(line) <= _MAX_SAMPLE_LINE_LENGTH] or lines
    text = "".join(line.rstrip("\r\n") + "\n" for line in lines).replace("\0", "")
    candidates = [separator for separator in _SEPARATOR_CANDIDATES if separator in text]
    if len(candidates) == 1 and len({line.count(candidates[0]) for line in lines}) == 1:
        return candidates[0]
    if candidates:
        import clevercsv  # The import takes longer than clustering a small file.

        dialect = clevercsv.Detector().detect(text, delimiters=list(_SEPARATOR_CANDIDATES))
        # A separator that is absent from the second half occurs only in a title.
        if dialect and dialect.delimiter and dialect.delimiter in "".join(lines[len(lines) // 2 :]):
            return str(dialect.delimiter)
    has_spaces = (re.search(r"[ \t]", line.strip()) is not None for line in lines)
    return SPACES if _is_majority(has_spaces) else ","


def _is_majority(conditions: Iterable[bool]) -> bool:
    counts = Counter(conditions)
    return counts[True] > counts[False]
