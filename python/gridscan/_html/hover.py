"""The caller's columns, as the text that the page shows for a point."""

from typing import Any

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._html.summaries import truncate_text
from gridscan._types import ColumnLike, Indices
from gridscan._validation.containers import (
    export_tensors,
    is_frame,
    is_missing_value,
    iterate_columns,
    validate_container,
    validate_length,
)

_MAX_TEXT_LENGTH = 300  # characters of a value
_HOVER = Argument("hover")


def format_hover_fields(
    hover: ColumnLike | None, row_count: int, rows: Indices
) -> list[tuple[str, list[str]]]:
    """The name of each column of `hover`, with its text for each of `rows`."""
    if hover is None:
        return []
    if isinstance(hover, str | bytes):
        raise ArgumentTypeError(t"{_HOVER} must be a column or a frame, got the text {hover!r}")
    validate_container("hover", hover)
    if not is_frame(hover):
        name = getattr(hover, "name", None) or "text"
        return [(str(name), _format_column(hover, row_count, rows))]
    fields = [
        (str(name), _format_column(column, row_count, rows))
        for name, column in iterate_columns(hover)
    ]
    if not fields:
        raise ArgumentValueError(t"{_HOVER} has no columns")
    return fields


def _format_column(column: Any, row_count: int, rows: Indices) -> list[str]:
    column = export_tensors(column)
    validate_length("hover", getattr(column, "shape", None) or (len(column),), row_count)
    # Each library's own list keeps its time zones, and its integers beside nulls.
    if hasattr(column, "to_pylist"):
        column = column.to_pylist()
    elif hasattr(column, "to_list"):
        column = column.to_list()
    elif isinstance(column, np.ndarray):
        column = column.reshape(-1)
    return [_format_value(column[row]) for row in rows.tolist()]


def _format_value(value: Any) -> str:
    is_scalar = not getattr(value, "ndim", 0)  # an array has no single truth value
    if value is np.ma.masked or (is_scalar and is_missing_value(value)):
        return ""
    return truncate_text(str(value), _MAX_TEXT_LENGTH)
