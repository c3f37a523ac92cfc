"""The columns of an input that the flags select."""

from collections.abc import Sequence

from gridscan.cli import _columns
from gridscan.cli._errors import CliError, UsageError, quote_text
from gridscan.cli.readers.base import (
    NO_HEADER_HINT,
    ColumnSelection,
    Reader,
)


def select_columns(reader: Reader) -> ColumnSelection:
    """Resolve the flags to columns, and infer the coordinates if no flag names them."""
    if reader.options.has_lat_lon and reader.options.lat is None and not reader.uses_geometry:
        flags = _columns.suggest_lat_lon_flags(reader.names)
        raise UsageError(
            f"--eps-m requires --lat and --lon{f' (here {flags})' if flags else ''}, "
            "or a file with point geometry; for other coordinates use --eps"
        )
    try:
        selection = _resolve_flags(reader)
    except CliError as error:
        raise type(error)(f"{error}{'' if reader.has_header else NO_HEADER_HINT}") from None
    _validate_numeric_columns_are_kept(reader, selection)
    return selection


def _resolve_flags(reader: Reader) -> ColumnSelection:
    options, names = reader.options, reader.names

    def resolve_all(values: Sequence[str]) -> list[int]:
        selectors = _columns.split_selectors(values, names)
        return [
            index for selector in selectors for index in _columns.resolve_columns(names, selector)
        ]

    weight, time, priority = (
        None if selector is None else _columns.resolve_column(names, selector)
        for selector in (options.weight, options.time, options.priority)
    )
    groups = list(dict.fromkeys(resolve_all(options.group)))
    if reader.uses_geometry:
        return ColumnSelection([], weight, groups, time, priority)
    if options.lat is not None and options.lon is not None:
        coordinates = _columns.resolve_lat_lon(names, options.lat, options.lon)
    elif options.columns:
        coordinates = resolve_all(options.columns)
    else:
        excluded = groups + [index for index in (weight, time, priority) if index is not None]
        coordinates = reader.infer_coordinate_columns(excluded)
    if not coordinates:
        raise _columns.create_selection_error(names)
    if len(set(coordinates)) < len(coordinates):
        repeated = max(coordinates, key=coordinates.count)
        raise CliError(f"the column {quote_text(names[repeated])} is given twice as a coordinate")
    return ColumnSelection(coordinates, weight, groups, time, priority)


def _validate_numeric_columns_are_kept(reader: Reader, selection: ColumnSelection) -> None:
    geometry_columns = [reader.geometry.column_index] if reader.geometry else []
    deleted = set(reader.find_replaced_columns()) & {
        *selection.numeric,
        selection.time,
        selection.priority,
        *geometry_columns,
    }
    if reader.options.replace and deleted:
        flags = " or ".join(reader.options.added_names.values())
        raise CliError(
            f"--replace would delete the column {quote_text(reader.names[min(deleted)])}, "
            f"which holds coordinates, times, weights or priorities: pass another {flags}"
        )
