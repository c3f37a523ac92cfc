"""The conversion and validation of each flag's value."""

import argparse
import json
import math
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Final

from gridscan._validation.durations import convert_time_window
from gridscan.cli._formats import SPACES

AUTO: Final = "auto"

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}


def _create_converter[T](
    expected: str, convert: Callable[[str], T], is_valid: Callable[[T], object]
) -> Callable[[str], T]:
    """Create an argparse `type` whose error message states what is `expected`."""

    def parse_value(text: str) -> T:
        try:
            if is_valid(value := convert(text)):
                return value
        except ValueError, LookupError:
            pass
        raise argparse.ArgumentTypeError(f"must be {expected}, not {text!r}")

    return parse_value


def _convert_eps_time(text: str) -> str | Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        return text


def _convert_boxsize(text: str) -> float | list[float]:
    return [float(length) for length in text.split(",")] if "," in text else float(text)


parse_eps_time = _create_converter(
    "a duration such as 90s, 5min, 1h30min or 7d, or a number from 0",
    _convert_eps_time,
    convert_time_window,
)
parse_boxsize = _create_converter(
    "a length, or lengths separated by commas", _convert_boxsize, lambda _: True
)
parse_positive = _create_converter("a number above 0", float, lambda number: number > 0)
parse_non_negative = _create_converter("a number from 0", float, lambda number: number >= 0)
parse_eps = _create_converter(
    "a number above 0, or auto",
    lambda text: AUTO if text.lower() == AUTO else float(text),
    lambda value: not isinstance(value, float) or 0 < value < math.inf,
)
parse_positive_integer = _create_converter("a positive integer", int, lambda number: number >= 1)
parse_line_count = _create_converter("a non-negative integer", int, lambda number: number >= 0)
parse_jobs = _create_converter("a non-zero integer", int, bool)
parse_threshold = _create_converter(
    "a number from 0 to 255", float, lambda number: 0 <= number <= 255
)
parse_json_object = _create_converter(
    "a JSON object", json.loads, lambda value: isinstance(value, dict)
)
parse_encoding = _create_converter("the name of an encoding", str, "a".encode)
parse_separator = _create_converter(
    "one ASCII character, tab or space",
    lambda text: _SEPARATOR_NAMES.get(text, text),
    lambda text: len(text) == 1 and text.isascii() and text not in '"\r\n',
)
