"""How the lines of a text table are split into cells."""

import csv
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gridscan.cli._formats import SPACES
from gridscan.cli.readers.text.cells import is_number

_SEPARATOR_CANDIDATES = "\t;|,"  # in order of preference
_SAMPLE_LINE_COUNT = 50


class TextRow(NamedTuple):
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

    def split_rows(self, lines: Iterable[str]) -> Iterator[TextRow]:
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
            yield TextRow(cells, start, reader.line_num)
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
    """Select the candidate that splits the most rows into equally many cells."""
    candidates = [Syntax(separator, is_padded=True) for separator in _SEPARATOR_CANDIDATES]
    candidates.append(Syntax("\t", is_padded=False, has_quoting=False))  # TSV's standard form
    tables = {}
    for syntax in candidates:
        rows = [row.cells for row in syntax.split_rows(lines)]
        # The first half of the rows may be titles.
        cell_counts = [len(cells) for cells in reversed(rows[len(rows) // 2 :])]
        if cell_counts and (cell_count := statistics.mode(cell_counts)) > 1:
            tables[syntax] = [cells for cells in rows if len(cells) == cell_count]
    if tables:
        # In "0,5;1,5" the comma splits as many rows, but yields no more numbers.
        best = max(tables, key=lambda key: (len(tables[key]), sum(map(is_number, tables[key][-1]))))
        return best.separator
    has_spaces = (re.search(r"[ \t]", line.strip()) is not None for line in lines)
    return SPACES if _is_majority(has_spaces) else ","


def _is_majority(conditions: Iterable[bool]) -> bool:
    counts = Counter(conditions)
    return counts[True] > counts[False]
