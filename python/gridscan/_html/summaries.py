"""The text of the summary that the page shows for a cluster."""

import math
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from gridscan._dataset import Dataset
from gridscan._plotting.projection import Axis
from gridscan._summary import get_axis_names
from gridscan._types import Columns, Indices
from gridscan._validation.time_columns import convert_time_column

_MAX_TEXT_LENGTH = 100  # characters of a group name
_MAX_ALWAYS_LISTED = 3  # coordinates; of wider rows, only those on an axis are listed
_STATISTICS = ("mean", "min", "max")


def format_summaries(
    dataset: Dataset, summary: Columns, labels: Indices, axes: list[Axis]
) -> list[tuple[str, list[str]]]:
    """The name of each field, with its text for each cluster in `labels`."""
    names = [] if dataset.backend.points is None else get_axis_names(dataset)
    omitted = {"cluster"} | {f"{name}_{statistic}" for name in names for statistic in _STATISTICS}
    titles = {"radius": "radius (m)"} if dataset.backend.metric.name == "geo" else {}
    fields = [
        (titles.get(name, name), _format_column(name, column, labels))
        for name, column in summary.items()
        if name not in omitted
    ]
    drawn_columns = {axis.column for axis in axes}
    for column, name in enumerate(names):
        if len(names) <= _MAX_ALWAYS_LISTED or column in drawn_columns:
            statistics = (
                summary[f"{name}_{statistic}"][labels].tolist() for statistic in _STATISTICS
            )
            fields.append((name, list(map(_format_range, *statistics, strict=True))))
    return fields


def _format_column(name: str, column: Any, labels: Indices) -> list[str]:
    if name in ("group", "representative") or name.endswith("_spans_box"):
        return [truncate_text(str(key), _MAX_TEXT_LENGTH) for key in column[labels]]
    if name == "radius":
        return [_format_value(float(f"{radius:.6g}")) for radius in column[labels].tolist()]
    suffix = ""
    if name in ("time_min", "time_max"):
        column, _, zone = convert_time_column(column)  # zoned times are not a numpy array
        suffix = "" if zone is None else " UTC"
    values = column[labels]
    if values.dtype.kind in "Mm" and np.can_cast(f"{values.dtype.kind}8[ns]", values.dtype):
        values = values.astype(f"{values.dtype.kind}8[us]")  # finer units convert to integers
    return [_format_value(value) + suffix for value in values.tolist()]


def truncate_text(text: str, max_length: int) -> str:
    """`text`, or its first `max_length` characters and an ellipsis."""
    return text if len(text) <= max_length else f"{text[:max_length]}…"


def _format_value(value: int | float | datetime | timedelta) -> str:
    if isinstance(value, float):
        return f"{value:,.6g}" if abs(value) < 1e5 else f"{value:,.13g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _format_range(mean: float, low: float, high: float) -> str:
    """The mean, then the bounds, with enough digits to resolve a hundredth of their distance."""
    ratio = max(abs(low), abs(high)) / abs(high - low) if high != low else 1e4
    digit_count = min(3 + math.ceil(math.log10(max(ratio, 1))), 17)
    # A precision below the length of the integer part would select the exponent notation.
    digit_count = max(digit_count, min(len(f"{max(abs(low), abs(high)):.0f}"), 17))
    mean_text, low_text, high_text = (
        str(value) if isinstance(value, int) else f"{value:.{digit_count}g}"
        for value in (mean, low, high)
    )
    return f"{mean_text} ({low_text} to {high_text})"
