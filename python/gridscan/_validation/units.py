"""Physical units of astropy, pint and unyt, which a conversion to numpy would drop silently."""

from itertools import combinations
from typing import Any

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError
from gridscan._types import Matrix

_HALF_TURNS = {"deg": 180.0, "degree": 180.0, "rad": np.pi, "radian": np.pi}


def get_unit(data: Any) -> Any:
    """The unit of a quantity, or None if `data` has none or is dimensionless."""
    if type(data) is np.ndarray or not hasattr(type(data), "to"):
        return None
    unit = getattr(data, "unit", getattr(data, "units", None))
    return None if str(unit) in ("", "dimensionless") else unit


def get_units(data: Any) -> list[Any]:
    """The unit of each column of a table, or of each row of a list, or that of all of `data`.

    The result is empty if there is no unit.
    """
    parts = [data]
    if hasattr(type(data), "itercols"):  # an astropy table
        parts = list(data.itercols())
    elif isinstance(data, list | tuple) and data and get_unit(data[0]) is not None:
        parts = list(data)
    units = list(map(get_unit, parts))
    return units if any(unit is not None for unit in units) else []


def format_units(name: str, data: Any) -> list[str | None]:
    """The name of the unit of each column of `data`, or one name for all, or no name."""
    units = get_units(data)
    if isinstance(data, list | tuple):
        units = list(dict.fromkeys(units))
        if len(units) > 1:
            raise ArgumentTypeError(
                t"{Argument(name)} has rows in {units[0]} and in {units[1]}: use one unit"
            )
    return [None if unit is None else str(unit) for unit in units]


def validate_common_scale(name: str, data: Any) -> None:
    """Reject columns that measure one dimension in different units, such as m and km."""
    units = dict.fromkeys(unit for unit in get_units(data) if unit is not None)
    for first, second in combinations(units, 2):
        if first != second and first.is_equivalent(second):
            raise ArgumentTypeError(
                t"{Argument(name)} has columns in {first} and in {second}: convert them to one unit"
            )


def convert_angles(name: str, values: Matrix, units: list[str | None], target: str) -> Matrix:
    """Convert columns in `units` to `target`, "deg" or "rad". One without a unit is unchanged."""
    factors = []
    for unit in units:
        if unit is not None and unit not in _HALF_TURNS:
            raise ArgumentTypeError(
                t"{Argument(name)} has the unit {unit}: convert it to degrees or radians"
            )
        factors.append(1 if unit is None else _HALF_TURNS[target] / _HALF_TURNS[unit])
    return values * np.array(factors, np.float64)


def validate_no_unit(name: str, data: Any) -> None:
    """Reject a quantity for an argument whose unit is that of another one."""
    if units := get_units(data):
        raise ArgumentTypeError(
            t"{Argument(name)} has the unit {units[0]}, which would be ignored: pass plain "
            t"numbers, as from to_value(unit)"
        )
