"""Output of the table with one row per cluster."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli import _formats
from gridscan.cli._formats import Format
from gridscan.cli.writers.batches import create_batch

# Text that a spreadsheet evaluates. A signed number is not a formula.
_FORMULA = re.compile(r"(?![+-]\d+([.,]\d+)?\Z)\s*[=+\-@]")


def create_summary_batch(
    path: str, summary: Mapping[str, NDArray[Any]], group_names: Sequence[str]
) -> pa.RecordBatch:
    """Convert `summary` for `path`. A key of several `group_names` becomes several columns."""
    names, columns = zip(*_split_group_keys(summary, group_names), strict=True)
    if _formats.get_output_format(path) is Format.TEXT:
        names = tuple(map(_escape_formula, names))
        columns = tuple(map(_escape_column, columns))
    return create_batch(names, columns)


def _split_group_keys(
    summary: Mapping[str, NDArray[Any]], group_names: Sequence[str]
) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, column in summary.items():
        if name == "group" and len(group_names) > 1:
            for index, group_name in enumerate(group_names):
                yield f"group_{group_name}", np.fromiter((key[index] for key in column), object)
        else:
            yield name, column


def _escape_column(column: NDArray[Any]) -> NDArray[Any]:
    has_text = isinstance(column, np.ndarray) and column.dtype.kind in "OU"
    return np.fromiter(map(_escape_formula, column), object) if has_text else column


def _escape_formula(value: Any) -> Any:
    """Prefix formula-like text with an apostrophe, so that a spreadsheet keeps it as text."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
