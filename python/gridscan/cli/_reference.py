"""The file of `--reference`, read with the input's flags and made comparable with the input."""

import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache

import numpy as np

from gridscan._validation.lat_lon import is_longitude_first
from gridscan.cli._atomic_files import is_same_file
from gridscan.cli._columns import normalize_name
from gridscan.cli._errors import CliError, UsageError, format_names
from gridscan.cli._options import Options
from gridscan.cli._run import Run
from gridscan.cli.readers import open_reader
from gridscan.cli.readers.base import Array, NamedColumns, Reader
from gridscan.cli.readers.points import read_points

# The flags that have a counterpart with the prefix `--reference-`.
_PER_FILE_FLAG = re.compile(r"--(columns|where|sheet|layer|crs)\b")
_BOOLEAN_BY_TEXT = {"true": True, "false": False}


def read_reference(run: Run, cleanup: ExitStack) -> Run:
    """Return `run` with the reader and the points of the reference in place of the input's."""
    options = run.options
    is_other_file = not is_same_file(options.reference, options.input)
    if is_other_file and is_same_file(options.output, options.reference):
        raise CliError(f"{options.output} is the reference, and would be lost: use another path")
    try:
        reader = _open_reference(options, cleanup)
        reader.report_progress = run.progress_bar.update_stage
        points = read_points(reader)
    except CliError as error:
        raise type(error)(f"--reference: {_rename_flags(str(error))}") from error
    _validate_common_crs(run.reader, reader)
    run.reader.notes += [f"Reference: {_rename_flags(note)}" for note in reader.notes]
    return replace(run, options=reader.options, reader=reader, points=points)


def align_coordinates(run: Run, reference: Run) -> Array | NamedColumns:
    """Return the argument `reference`, with the column order and names of the argument `X`."""
    X, points = run.get_coordinates(), reference.points
    axes = _order_axes(run, reference)
    if axes != run.points.axes:
        run.reader.notes.append(f"Reference coordinates: {format_names(axes)}.")
    needs_names = isinstance(points.X, NamedColumns) or run.options.is_spherical
    if axes == points.axes and not needs_names:
        return points.X
    frame = points.to_frame(points.axes)
    columns = [frame[axis] for axis in axes]
    names = X.columns if isinstance(X, NamedColumns) else axes
    # The counts differ if only one of the files has a column of vectors.
    return NamedColumns(names, columns) if len(names) == len(axes) else np.ma.column_stack(columns)


def align_groups(run: Run, reference: Run) -> list[NamedColumns | None]:
    """Return `groups` and `reference_groups`. A text table has every key as text."""
    first, second = run.points.groups, reference.points.groups
    if first is None or second is None:
        return [first, second]
    pairs = [
        [first[name], second[other_name]]
        for name, other_name in zip(first.columns, second.columns, strict=True)
    ]
    for pair in pairs:
        if _has_text(pair[0]) != _has_text(pair[1]):
            pair[:] = (_parse_keys(keys) if _has_text(keys) else keys for keys in pair)
    return [NamedColumns(first.columns, columns) for columns in zip(*pairs, strict=True)]


def _open_reference(options: Options, cleanup: ExitStack) -> Reader:
    reader = open_reader(options.create_reference_options(), cleanup)
    if options.reference_columns:
        reader.options = replace(reader.options, lat=None, lon=None, has_lat_lon=False)
    elif reader.geometry is not None and not options.columns:
        is_geo = options.metric.lower() == "geo"
        reader.options = replace(reader.options, lat=None, lon=None, has_lat_lon=is_geo)
    elif options.has_lat_lon and options.lat is None:
        raise UsageError("it has no geometry: name its latitude and longitude with --columns")
    return reader


def _rename_flags(message: str) -> str:
    return _PER_FILE_FLAG.sub(r"--reference-\1", message)


def _validate_common_crs(*readers: Reader) -> None:
    """Reject geometry in two systems if distances are in the files' own units."""
    systems = [
        crs
        for reader in readers
        if reader.geometry and reader.uses_geometry and not reader.options.has_lat_lon
        if (crs := reader.geometry.resolve_crs(reader.options))
    ]
    if len(systems) == 2 and not systems[0].equals(systems[1], ignore_axis_order=True):
        raise CliError(
            f"the input is in {systems[0].name}, but the reference is in {systems[1].name}: "
            "use --eps-m, in metres, without --eps, --metric or --boxsize"
        )


def _order_axes(run: Run, reference: Run) -> list[str]:
    """The reference's axes, in the order in which they correspond to the input's."""
    axes = reference.points.axes
    if run.options.is_spherical:
        return axes if _is_longitude_first(run) == _is_longitude_first(reference) else axes[::-1]
    input_names = [normalize_name(axis) for axis in run.points.axes]
    is_permutation = sorted(map(normalize_name, axes)) == sorted(input_names)
    if run.options.reference_columns or not is_permutation:
        return axes
    return sorted(axes, key=lambda axis: input_names.index(normalize_name(axis)))


def _is_longitude_first(run: Run) -> bool:
    return not run.options.has_lat_lon and is_longitude_first(run.points.axes)


def _has_text(keys: Array) -> bool:
    return isinstance(next((key for key in keys if key is not None), None), str)


def _parse_keys(keys: Array) -> Array:
    """Convert each text that spells a number or a boolean, and keep the other keys."""

    @cache
    def parse_key(text: str | None) -> object:
        if text is None:
            return None
        for parse_number in int, float:
            with suppress(ValueError):
                return parse_number(text)
        return _BOOLEAN_BY_TEXT.get(text.lower(), text)

    return np.fromiter(map(parse_key, keys), object, len(keys))
