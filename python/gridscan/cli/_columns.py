"""Column selection: by name, by number, or inferred."""

import csv
import re
import shlex
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from gridscan._validation.lat_lon import is_longitude_first
from gridscan.cli._errors import CliError, UsageError, format_names, quote_text

type ColumnSample = Sequence[float] | None  # a column's first values, or None if it is not numeric

_NUMBER_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+))?")
_IDENTIFIER_NAME = re.compile(
    r"|(.* )?id|fid|objectid|index.*|unnamed.*|row|no|label|class|cluster"
)
# Suffixes that may mark an identifier, as in "CustomerID", or may not, as in "centroid".
_IDENTIFIER_SUFFIXES = ("id", "key", "code", "zip", "number")


def normalize_name(name: str) -> str:
    """Normalize the case, Unicode form and spacing of `name`, and remove a comment prefix."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return " ".join(name.replace("_", " ").lstrip("# ").split())


def is_identifier_name(name: str) -> bool:
    """Whether `name` is a usual name of row numbers or class labels."""
    return _IDENTIFIER_NAME.fullmatch(normalize_name(name)) is not None


def split_selectors(values: Sequence[str], names: Sequence[str]) -> list[str]:
    """Split each of a flag's `values` as a CSV row, unless it is one of the column `names`."""
    return [
        selector
        for value in values
        for selector in (
            next(csv.reader(value.splitlines()))
            if re.search('[,"]', value) and not find_by_name(names, value)
            else [value]
        )
    ]


def parse_indices(selector: str, column_count: int) -> list[int]:
    """Parse a 1-based number or range into column indices. Empty if invalid or out of range."""
    match = _NUMBER_RANGE.fullmatch(selector.strip())
    first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    return list(range(first - 1, last)) if 1 <= first <= last <= column_count else []


def find_by_name(names: Sequence[str], name: str) -> list[int]:
    """Find the indices of exact matches of `name` or, if there are none, of normalized matches."""
    if exact := [index for index, other in enumerate(names) if other == name]:
        return exact
    normalized = normalize_name(name)
    return [index for index, other in enumerate(names) if normalize_name(other) == normalized]


def resolve_columns(names: Sequence[str], selector: str) -> list[int]:
    """Resolve a name, a number or a range to column indices."""
    matches = find_by_name(names, selector)
    if len(matches) > 1:
        numbers = " or ".join(str(index + 1) for index in matches)
        raise CliError(
            f"several columns are named {quote_text(selector)}: give a number, {numbers}"
        )
    if indices := matches or parse_indices(selector, len(names)):
        return indices
    raise CliError(
        f"there is no column {quote_text(selector)}; the columns are {format_names(names)}"
    )


def resolve_column(names: Sequence[str], selector: str) -> int:
    """Resolve a name or a number to exactly one column index."""
    index, *others = resolve_columns(names, selector)
    if others:
        raise CliError(f"{quote_text(selector)} selects {len(others) + 1} columns, expected 1")
    return index


def resolve_lat_lon(names: Sequence[str], lat: str, lon: str) -> list[int]:
    """Resolve `--lat` and `--lon`. Reject a name that means the other axis, but not a number."""
    indices = [resolve_column(names, lat), resolve_column(names, lon)]
    if _is_longitude_name(lat) or _is_latitude_name(lon):
        lat_number, lon_number = (index + 1 for index in indices)
        raise UsageError(
            f"--lat {shlex.quote(lat)} --lon {shlex.quote(lon)} contradicts the column names: swap "
            f"the flags or, if the names are wrong, pass --lat {lat_number} --lon {lon_number}"
        )
    return indices


def suggest_lat_lon_flags(names: Sequence[str]) -> str:
    """Return `--lat` and `--lon` with their values, or "" unless one name matches each."""
    latitudes = [shlex.quote(name) for name in names if _is_latitude_name(name)]
    longitudes = [shlex.quote(name) for name in names if _is_longitude_name(name)]
    is_unique = len(latitudes) == len(longitudes) == 1
    return f"--lat {latitudes[0]} --lon {longitudes[0]}" if is_unique else ""


def _has_lat_lon_name(names: Sequence[str]) -> bool:
    return any(_is_latitude_name(name) or _is_longitude_name(name) for name in names)


def _is_latitude_name(name: str) -> bool:
    return is_longitude_first(["", name])


def _is_longitude_name(name: str) -> bool:
    return is_longitude_first([name, ""])


def resolve_part(names: Sequence[str], selector: str | None, noun: str, path: str) -> str:
    """Resolve `selector`, a name or a number, to one of `names`. `noun` is "sheet" or "layer"."""
    if selector is None:
        raise CliError(f"{path} has the {noun}s {format_names(names)}: select one with --{noun}")
    indices = find_by_name(names, selector) or parse_indices(selector, len(names))
    if len(indices) != 1:
        raise CliError(
            f"{path} has no {noun} {quote_text(selector)}; the {noun}s are {format_names(names)}"
        )
    return names[indices[0]]


def infer_coordinates(
    names: Sequence[str], samples: Sequence[ColumnSample], excluded: Sequence[int]
) -> list[int]:
    """Infer the indices of the coordinate columns. Empty if the selection is ambiguous."""
    if axes := [index for index in _find_xyz_columns(names) if index not in excluded]:
        return axes
    numeric = {
        index: sample
        for index, sample in enumerate(samples)
        if sample is not None and index not in excluded and not is_identifier_name(names[index])
    }
    numeric_names = [normalize_name(names[index]) for index in numeric]
    is_ambiguous = (
        len(numeric) > 3
        or _has_lat_lon_name([names[index] for index in numeric])
        or any(name.endswith(_IDENTIFIER_SUFFIXES) for name in numeric_names)
        or (len(numeric) > 1 and _has_identifier_column(list(numeric.values())))
    )
    return [] if is_ambiguous else list(numeric)


def create_selection_error(names: Sequence[str]) -> CliError:
    """Create the error for a table whose coordinates cannot be inferred."""
    flags = "--lat and --lon, or --columns" if _has_lat_lon_name(names) else "--columns"
    return CliError(f"name the coordinates with {flags}; the columns are {format_names(names)}")


def _find_xyz_columns(names: Sequence[str]) -> list[int]:
    """Find the columns named x, y and optionally z. Empty unless each name is unique."""
    x, y, z = (find_by_name([*map(normalize_name, names)], axis) for axis in "xyz")
    return x + y + z if len(x) == 1 and len(y) == 1 and len(z) <= 1 else []


def _has_identifier_column(samples: Sequence[Sequence[float]]) -> bool:
    """Whether the first column is consecutive row numbers, or exactly one column is integers."""
    first_column = samples[0]
    is_consecutive = len(first_column) > 3 and all(b - a == 1 for a, b in pairwise(first_column))
    has_one_integer_column = sum(all(value % 1 == 0 for value in sample) for sample in samples) == 1
    if len(samples) == 2:
        return is_consecutive and has_one_integer_column
    return is_consecutive or has_one_integer_column
