"""Validation of scalar arguments."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np

from gridscan._errors import Argument, ArgumentTypeError, ArgumentValueError
from gridscan._native import ALGORITHMS as ALGORITHMS
from gridscan._native import BORDERS as BORDERS
from gridscan._types import MissingPolicy
from gridscan._validation.arrays import is_number
from gridscan._validation.containers import export_scalar

MISSING_POLICIES: tuple[MissingPolicy, ...] = get_args(MissingPolicy.__value__)

_MAX_COUNT = 2**53
_MAX_JOBS = 2**15


class Settings(NamedTuple):
    """The validated arguments that do not describe the data."""

    eps: float
    min_samples: int
    algorithm: str = "auto"
    border: str = "first"
    n_jobs: int | None = None


def validate_settings(
    eps: Any, min_samples: Any, algorithm: Any, border: Any, n_jobs: Any
) -> Settings:
    """Validate the arguments of the same names."""
    return Settings(
        validate_positive("eps", eps),
        validate_count("min_samples", min_samples),
        validate_choice("algorithm", algorithm, ALGORITHMS),
        validate_choice("border", border, BORDERS),
        None if n_jobs is None else _validate_n_jobs(n_jobs),
    )


def validate_positive(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """`value` as a float above 0, or with `allow_zero` also 0."""
    bound = "at or above 0" if allow_zero else "above 0"
    if type(value) is not float and not is_number(value := export_scalar(value)):
        raise ArgumentTypeError(t"{Argument(name)} must be a number {bound}, got {value!r}")
    try:
        number = float(value)
    except OverflowError:
        raise ArgumentValueError(t"{Argument(name)} is too large for float64") from None
    if not (number > 0 or (allow_zero and number == 0)):
        raise ArgumentValueError(t"{Argument(name)} must be {bound}, got {number!r}")
    return number


def validate_count(name: str, value: object) -> int:
    """`value` as an integer of at least 1."""
    count = value if type(value) is int else _validate_integer(name, value)
    if not 1 <= count <= _MAX_COUNT:
        raise ArgumentValueError(
            t"{Argument(name)} must be at least 1 and at most 2**53, got {count}"
        )
    return count


def validate_choice(name: str, value: object, choices: Sequence[str]) -> str:
    """`value` as one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        expected = ", ".join(map(repr, choices))
        raise ArgumentValueError(t"{Argument(name)} must be one of {expected}, got {value!r}")
    return value


def validate_flag(name: str, value: object) -> bool:
    """`value` as a bool."""
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(t"{Argument(name)} must be True or False, got {value!r}")
    return bool(value)


def _validate_n_jobs(value: object) -> int:
    n_jobs = _validate_integer("n_jobs", value)
    if n_jobs == 0:
        raise ArgumentValueError(
            t"{Argument('n_jobs')} must not be 0: give a thread count, or -1 for all cores"
        )
    return max(-_MAX_JOBS, min(n_jobs, _MAX_JOBS))


def _validate_integer(name: str, value: object) -> int:
    value = export_scalar(value)
    if not is_number(value) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(t"{Argument(name)} must be an integer, got {value!r}")
    return int(value)
