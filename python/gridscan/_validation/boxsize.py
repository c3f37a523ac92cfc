"""Validation of the `boxsize` argument."""

import math
from typing import Any

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._validation.arrays import is_number
from gridscan._validation.containers import export_scalar, export_tensors
from gridscan._validation.units import validate_no_unit

PERIODIC_METRICS = ("euclidean", "manhattan", "chebyshev", "minkowski")

_BOXSIZE = Argument("boxsize")


def validate_periodic_metric(name: str) -> None:
    """Reject a canonical metric name that is undefined in a periodic box."""
    if name not in PERIODIC_METRICS:
        raise ArgumentValueError(
            t"{_BOXSIZE} cannot be combined with {Argument('metric', name)}: use one of "
            t"{', '.join(PERIODIC_METRICS)}"
        )


def convert_boxsize(boxsize: Any, column_count: int | None) -> list[float] | None:
    """The period of each column, with 0 for an open axis, or None if all axes are open.

    `column_count` is None for input without rows, whose width is unknown.
    """
    validate_no_unit("boxsize", boxsize)
    lengths = np.asarray(export_tensors(boxsize), object)
    if lengths.ndim > 1 or not all(is_number(export_scalar(length)) for length in lengths.flat):
        raise ArgumentTypeError(
            t"{_BOXSIZE} must be a number, or one number for each column, got {boxsize!r}"
        )
    try:
        periods = [float(length) for length in lengths.flat]
    except OverflowError:
        raise ArgumentValueError(t"{_BOXSIZE} is too large for float64") from None
    if not all(0 <= period < math.inf for period in periods):
        raise ArgumentValueError(
            t"{_BOXSIZE} must be finite and above 0, or 0 for an open axis, got {boxsize!r}"
        )
    if column_count is None:
        return None
    if lengths.ndim == 0:
        periods *= column_count
    if len(periods) != column_count:
        raise ArgumentValueError(
            t"{_BOXSIZE} has {len(periods)} lengths, but {Argument('X')} has {column_count} columns"
        )
    return periods if any(periods) else None
