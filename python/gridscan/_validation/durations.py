"""Exact durations: the `eps_time` argument, and the units of numpy's times."""

import math
import numbers
import re
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._validation.arrays import is_number
from gridscan._validation.containers import export_scalar

_EPS_TIME = Argument("eps_time")

_SECONDS_BY_NUMPY_UNIT = {
    **{"W": Fraction(604_800), "D": Fraction(86_400), "h": Fraction(3600), "m": Fraction(60)},
    **{
        unit: Fraction(1, 1000**power)
        for power, unit in enumerate(("s", "ms", "us", "ns", "ps", "fs", "as"))
    },
}
_SPELLINGS_BY_NUMPY_UNIT = {
    "W": "w W week weeks",
    "D": "d D day days",
    "h": "h H hr hrs hour hours",
    "m": "m min mins minute minutes",
    "s": "s sec secs second seconds",
    "ms": "ms millisecond milliseconds",
    "us": "us \N{MICRO SIGN}s \N{GREEK SMALL LETTER MU}s microsecond microseconds",
    "ns": "ns nanosecond nanoseconds",
}
_SECONDS_BY_SPELLING = {
    spelling: _SECONDS_BY_NUMPY_UNIT[unit]
    for unit, spellings in _SPELLINGS_BY_NUMPY_UNIT.items()
    for spelling in spellings.split()
}
_TERM = r"([0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})\s*([^\W\d]+)\s*"


class TimeWindow(NamedTuple):
    """A validated `eps_time`."""

    length: Fraction | float  # a float only if it is 0 or infinite
    is_duration: bool  # whether `length` is in seconds, rather than in the unit of numeric times

    def to_argument(self) -> int | float | Fraction | timedelta | str:
        """An `eps_time` that gives exactly this window, in the simplest type that can."""
        length = self.length
        if isinstance(length, float):
            return length
        if not self.is_duration:
            if length.denominator == 1:
                return length.numerator
            return float(length) if float(length) == length else length
        microseconds = length * 10**6
        if microseconds.denominator == 1 and length < timedelta.max.total_seconds():
            return timedelta(microseconds=microseconds.numerator)
        return f"{Decimal(length.numerator) / length.denominator:f}s"


def convert_time_window(eps_time: Any) -> TimeWindow:
    """Validate a number, a timedelta of any library, or text such as "1h30min"."""
    if isinstance(eps_time, str):
        return TimeWindow(_parse_duration(eps_time), True)
    value = export_scalar(eps_time)
    if str(getattr(value, "type", "")).startswith("duration") and hasattr(value, "as_py"):
        value = np.timedelta64(value.value, value.type.unit)  # an Arrow scalar
    elif isinstance(value, timedelta) and hasattr(value, "to_timedelta64"):
        value = value.to_timedelta64()

    if isinstance(value, timedelta):
        window = TimeWindow(Fraction(value // timedelta.resolution, 10**6), True)
    elif isinstance(value, np.timedelta64):
        tick_seconds = get_tick_seconds(value.dtype)
        if tick_seconds is None or np.isnat(value):
            raise ArgumentValueError(
                t"{_EPS_TIME} must have a fixed length, in weeks or a finer unit, got {eps_time!r}"
            )
        window = TimeWindow(int(value.astype(np.int64)) * tick_seconds, True)
    elif not is_number(value) and type(value) is not Decimal:
        raise ArgumentTypeError(
            t"{_EPS_TIME} must be a number, a timedelta or text such as '5min', got {eps_time!r}"
        )
    elif isinstance(value, numbers.Integral):
        window = TimeWindow(Fraction(int(value)), False)
    else:
        number = float(value)  # An extreme Decimal's ratio would have too many digits.
        is_exact = math.isfinite(number) and number != 0
        window = TimeWindow(Fraction(*value.as_integer_ratio()) if is_exact else number, False)
    if not window.length >= 0:
        raise ArgumentValueError(t"{_EPS_TIME} must be at least 0, got {eps_time}")
    return window


def get_tick_seconds(dtype: np.dtype[Any]) -> Fraction | None:
    """The unit of a datetime64 or timedelta64 in seconds. None for months, years and no unit."""
    unit, count = np.datetime_data(dtype)
    return _SECONDS_BY_NUMPY_UNIT[unit] * count if unit in _SECONDS_BY_NUMPY_UNIT else None


def _parse_duration(text: str) -> Fraction:
    terms = re.findall(_TERM, text) if re.fullmatch(rf"\s*(?:{_TERM})+", text) else []
    if not terms or any(unit not in _SECONDS_BY_SPELLING for _, unit in terms):
        raise ArgumentValueError(
            t"{_EPS_TIME} must be a duration such as '90s', '5min' or '1h30min', in the units ns, "
            t"us, ms, s, min, h, d and w, got {text!r}"
        )
    return sum((Fraction(count) * _SECONDS_BY_SPELLING[unit] for count, unit in terms), Fraction())
