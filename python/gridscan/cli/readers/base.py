"""The interface that every input format implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gridscan._validation.containers import is_masked
from gridscan._validation.durations import read_time_window
from gridscan.cli import _columns, _formats
from gridscan.cli._dialect import Dialect
from gridscan.cli._errors import CliError, UsageError, quote_text
from gridscan.cli._formats import Format
from gridscan.cli._options import Options

if TYPE_CHECKING:
    import pyarrow as pa
    from pyproj import CRS

    from gridscan.cli._geometry_column import GeometryColumn
    from gridscan.cli._row_filter import RowFilter

type Array = NDArray[Any]

NO_HEADER_HINT = " (no header was found: see --header and --separator)"

_CELLS_PER_BATCH = 2**20


class LabelledRows(Protocol):
    """The result of a command that adds a column to its input."""

    @property
    def labels(self) -> Array:
        """One integer per row."""


class ColumnSelection(NamedTuple):
    """The indices of the selected columns."""

    coordinates: list[int]
    weight: int | None
    groups: list[int]
    # `Reader.read_columns` ignores these two, which may hold times.
    time: int | None = None
    priority: int | None = None

    @property
    def numeric(self) -> list[int]:
        """The coordinates, then the weight if there is one."""
        return self.coordinates + ([] if self.weight is None else [self.weight])


class Frame:
    """Named columns, each in its own dtype: the minimal frame protocol of `gridscan.cluster`."""

    def __init__(self, names: Sequence[str], arrays: Sequence[Array]) -> None:
        self._arrays = dict(zip(names, arrays, strict=True))
        self.columns = list(names)

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]


class Points(NamedTuple):
    """The arguments of the API that come from the file."""

    X: Array | Frame
    axes: list[str]
    weights: Array | None
    groups: Frame | None
    geometry_xy: Array | None = None  # if the points are geometries: their coordinates as stored
    times: Array | pa.Array | pa.ChunkedArray | None = None
    eps_time: object = None
    priorities: Array | pa.Array | pa.ChunkedArray | None = None

    def to_frame(self, names: Sequence[str]) -> Frame:
        """Return the columns of `X` under `names`. The API copies a frame, unlike a matrix."""
        X = self.X
        return Frame(names, [X[name] for name in X.columns] if isinstance(X, Frame) else list(X.T))


class Reader(ABC):
    """An input file as a table with one row per point."""

    has_header = True
    dialect: Dialect | None = None  # set by the text reader
    is_rewrite_lossless = True  # whether output in the input's format preserves all its content
    excluded_rows: Array | None = None  # a mask of the rows that the format or `--where` excludes
    geometry: GeometryColumn | None = None
    id_name: str | None = None  # the column of a GIS file's feature identifiers

    def __init__(self, options: Options, names: Sequence[str]) -> None:
        self.options = options
        self.names = list(names)
        self.notes: list[str] = []  # lines of the run report on how the file was read
        # Takes the completed fraction of a pass over the rows.
        self.report_progress: Callable[[float], None] = lambda fraction: None

    @abstractmethod
    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        """Infer the coordinates without `--columns`. Empty if the selection is ambiguous."""

    @abstractmethod
    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        """Read the numeric columns (NaN if missing) and the group columns (None if missing)."""

    @abstractmethod
    def iter_batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        """Yield every row, in at least one batch. If `typed`, parse the numeric text columns."""

    @abstractmethod
    def read_stored_column(self, index: int) -> pa.Array | pa.ChunkedArray:
        """Read a column without parsing its text."""

    def parse_numeric_text(self, index: int, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Parse the stored `cells` of a text column as numbers. None if one is not numeric."""
        return None

    def holds_seconds(self, index: int) -> bool:
        """Whether the format defines the numbers of a column as seconds."""
        return False

    def read_crs(self, axes: Sequence[str]) -> CRS | None:
        """Read the CRS of the columns `axes`, for a format that has one but no `geometry`."""
        return None

    def read_geometry_coordinates(self) -> Array:
        """Read x and y of `geometry`, with NaN for an empty one."""
        raise NotImplementedError

    @property
    def uses_geometry(self) -> bool:
        """Whether `geometry` provides the coordinates."""
        return self.geometry is not None and not self.options.columns and self.options.lat is None

    def copies_geometry(self, path: str) -> bool:
        """Whether `write_labelled` writes the GIS file `path` from the input's own structure."""
        return False

    def write_labelled(self, file: BinaryIO, path: str, result: LabelledRows) -> None:
        """Write the labelled input to `file`, in the format that `path` names."""
        from gridscan.cli.writers import write_table

        typed = _formats.get_output_format(path) is not Format.TEXT
        write_table(file, path, self.iter_labelled_batches(result.labels, typed), self.dialect)

    def iter_labelled_batches(self, labels: Array, typed: bool) -> Iterator[pa.RecordBatch]:
        """Yield `iter_batches` with the label column in place of the replaced columns."""
        from gridscan.cli.writers.batches import append_labels

        replaced = self.find_replaced_columns()
        kept = [index for index in range(len(self.names)) if index not in replaced]
        batches, row_count = self.iter_batches(typed), 0
        for batch in append_labels(batches, kept, self.options.label_column, labels):
            yield batch
            row_count += len(batch)
            self.report_progress(row_count / max(len(labels), 1))

    def find_replaced_columns(self) -> list[int]:
        """Find the columns whose name matches `--label-column`."""
        return _columns.find_by_name(self.names, self.options.label_column)

    def read_points(self) -> Points:
        """Read the columns that the flags select."""
        if self.options.has_lat_lon and self.options.lat is None and not self.uses_geometry:
            flags = _columns.suggest_lat_lon_flags(self.names)
            raise UsageError(
                f"--eps-m requires --lat and --lon{f' (here {flags})' if flags else ''}, "
                "or a file with point geometry; for other coordinates use --eps"
            )
        try:
            selection = self._select_columns()
        except CliError as error:
            raise type(error)(f"{error}{'' if self.has_header else NO_HEADER_HINT}") from None
        self._validate_numeric_columns_are_kept(selection)
        # Parsed first, so that an invalid condition fails before the file is read.
        row_filter = None if self.options.where is None else self._parse_row_filter()
        arrays, groups = self._read_selection(selection)
        if row_filter is not None:
            self._exclude_rows(
                row_filter.find_rejected_rows(self.read_stored_column, self.parse_numeric_text)
            )
        geometry_xy = self.read_geometry_coordinates() if self.uses_geometry else None
        if self.geometry and geometry_xy is not None:
            self._validate_no_missing(self.geometry.column_index, geometry_xy, "point")
        for index, array in zip(selection.numeric, arrays, strict=True):
            self._validate_no_missing(index, array, "finite number")
        for index, keys in zip(selection.groups, groups, strict=True):
            self._validate_no_missing(index, keys, "value")
        weights = None if selection.weight is None else arrays.pop()
        axes = self._get_unique_names(selection.coordinates)
        if self.geometry and geometry_xy is not None:
            axes, arrays = self.geometry.convert_coordinates(geometry_xy, self.options)
        if weights is not None and (is_missing := _find_missing(weights)).any():
            # The API requires finite weights, and treats a masked row as missing.
            weights = np.where(is_missing, 0, weights)
            arrays[0] = np.ma.masked_array(arrays[0], copy=True)
            arrays[0][is_missing] = np.ma.masked
        if self.excluded_rows is not None:
            arrays[0] = np.ma.masked_array(arrays[0], copy=True)
            arrays[0][self.excluded_rows] = np.ma.masked
        # A common dtype could round large integers, which the API keeps exact in a frame.
        is_uniform = all(array.ndim == 1 and array.dtype == arrays[0].dtype for array in arrays)
        is_matrix = is_uniform and not is_masked(arrays[0])
        X = np.column_stack(arrays) if is_matrix else Frame(axes, arrays)
        frame = Frame(self._get_unique_names(selection.groups), groups) if groups else None
        priorities = (
            None if selection.priority is None else self._read_priorities(selection.priority)
        )
        times, eps_time = (
            (None, None) if selection.time is None else self._read_times(selection.time)
        )
        return Points(X, axes, weights, frame, geometry_xy, times, eps_time, priorities)

    def _read_selection(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        """Call `read_columns`. A weight column of durations becomes seconds."""
        if not selection.numeric and not selection.groups:
            return [], []
        try:
            arrays, groups = self.read_columns(selection)
        except CliError:
            if (
                selection.weight is None
                or (seconds := self._read_seconds(selection.weight)) is None
            ):
                raise
            arrays, groups = self._read_selection(selection._replace(weight=None))
            return [*arrays, seconds], groups
        if selection.weight is not None and arrays[-1].dtype.kind == "m":
            arrays[-1] = arrays[-1] / np.timedelta64(1, "s")
        return arrays, groups

    def _read_seconds(self, index: int) -> Array | None:
        from gridscan.cli.readers.durations import convert_to_seconds

        seconds = convert_to_seconds(self.read_stored_column(index))
        if seconds is None or seconds.null_count == len(seconds):
            return None
        self.notes.append(f"Read the durations in {quote_text(self.names[index])} as seconds.")
        return np.asarray(seconds)

    def _read_times(self, index: int) -> tuple[Array | pa.Array | pa.ChunkedArray, object]:
        """Read `time` and `eps_time`. The column holds numbers if `--eps-time` has no unit."""
        eps_time: object = self.options.eps_time
        window = read_time_window(eps_time)
        if window.is_duration and (self.options.time_format or not self.holds_seconds(index)):
            return self._read_datetimes(index), eps_time
        try:
            (times,), _ = self.read_columns(ColumnSelection([index], None, []))
        except CliError as error:
            raise CliError(
                f"{error} (--time must hold numbers unless --eps-time has a unit, as in 5min)"
            ) from None
        self._validate_no_missing(index, times, "time")
        return times, window.length

    def _read_datetimes(self, index: int) -> pa.Array | pa.ChunkedArray:
        from gridscan.cli.readers.times import convert_to_times

        name, column = self.names[index], self.read_stored_column(index)
        times, date_format = convert_to_times(name, column, self.options.time_format)
        if date_format and self.options.time_format is None:
            self.notes.append(f"Read the date part of {quote_text(name)} as {date_format}.")
        self._validate_no_missing(index, np.where(np.asarray(times.is_null()), np.nan, 0), "time")
        return times

    def _read_priorities(self, index: int) -> Array | pa.Array | pa.ChunkedArray:
        """Read the column of `--priority` as numbers or durations, or else as times."""
        try:
            (priorities,), _ = self._read_selection(ColumnSelection([], index, []))
        except CliError as number_error:
            try:
                return self._read_datetimes(index)
            except CliError as time_error:
                raise CliError(
                    f"--priority must hold numbers or times. As numbers: {number_error}. "
                    f"As times: {time_error}"
                ) from None
        self._validate_no_missing(index, priorities, "finite number")
        return priorities

    def _parse_row_filter(self) -> RowFilter:
        from gridscan.cli._row_filter import RowFilter

        return RowFilter(self.options.where or "", self.names, self.options.time_format)

    def _exclude_rows(self, is_rejected: Array) -> None:
        row_count = len(is_rejected)
        self.notes.append(
            f"--where selects {row_count - is_rejected.sum():,} of {row_count:,} rows."
        )
        self.excluded_rows = (
            is_rejected if self.excluded_rows is None else is_rejected | self.excluded_rows
        )

    def _select_columns(self) -> ColumnSelection:
        options, names = self.options, self.names

        def resolve_all(values: Sequence[str]) -> list[int]:
            selectors = _columns.split_selectors(values, names)
            return [index for it in selectors for index in _columns.resolve_columns(names, it)]

        weight, time, priority = (
            None if selector is None else _columns.resolve_column(names, selector)
            for selector in (options.weight, options.time, options.priority)
        )
        groups = list(dict.fromkeys(resolve_all(options.group)))
        if self.uses_geometry:
            return ColumnSelection([], weight, groups, time, priority)
        if options.lat is not None and options.lon is not None:
            coordinates = _columns.resolve_lat_lon(names, options.lat, options.lon)
        elif options.columns:
            coordinates = resolve_all(options.columns)
        else:
            excluded = groups + [index for index in (weight, time, priority) if index is not None]
            coordinates = self.infer_coordinate_columns(excluded)
        if not coordinates:
            raise _columns.create_selection_error(names)
        if len(set(coordinates)) < len(coordinates):
            repeated = max(coordinates, key=coordinates.count)
            raise CliError(
                f"the column {quote_text(names[repeated])} is given twice as a coordinate"
            )
        return ColumnSelection(coordinates, weight, groups, time, priority)

    def _validate_numeric_columns_are_kept(self, selection: ColumnSelection) -> None:
        geometry_columns = [self.geometry.column_index] if self.geometry else []
        deleted = set(self.find_replaced_columns()) & {
            *selection.numeric,
            selection.time,
            selection.priority,
            *geometry_columns,
        }
        if self.options.replace and deleted:
            raise CliError(
                f"--replace would delete the column {quote_text(self.names[min(deleted)])}, "
                "which holds coordinates, times, weights or priorities: pass another --label-column"
            )

    def _get_unique_names(self, indices: Sequence[int]) -> list[str]:
        names = [self.names[index].strip() for index in indices]
        return names if len(set(names)) == len(names) else generate_column_names(indices)

    def _validate_no_missing(self, column: int, array: Array, expected: str) -> None:
        if self.options.missing != "raise":
            return
        is_missing = _find_missing(array)
        if self.excluded_rows is not None:
            is_missing[self.excluded_rows] = False
        if is_missing.any():
            row = int(np.argwhere(is_missing)[0, 0]) + 1
            raise CliError(
                f"row {row} has no {expected} in the column {quote_text(self.names[column])}: "
                "supply a value, or pass --missing noise"
            )


class ArrayReader(Reader):
    """A reader whose columns are numpy arrays."""

    @abstractmethod
    def get_column(self, index: int) -> Array:
        """Return one column, with a scalar or a vector per row."""

    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        groups = [self.get_column(index) for index in selection.groups]
        return [self.get_column(index) for index in selection.numeric], groups

    def read_stored_column(self, index: int) -> pa.Array:
        from gridscan.cli.writers.batches import create_batch

        values, _ = self.read_columns(ColumnSelection([index], None, []))
        return create_batch([self.names[index]], values).column(0)

    def iter_batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        from gridscan.cli.writers.batches import create_batch

        columns = [self.get_column(index) for index in range(len(self.names))]
        batch_size = max(_CELLS_PER_BATCH // len(columns), 1)
        for start in range(0, max(len(columns[0]), 1), batch_size):
            yield create_batch(
                self.names, [column[start : start + batch_size] for column in columns]
            )


def generate_column_names(columns: Sequence[int]) -> list[str]:
    """Generate names for unnamed columns from their indices."""
    return [f"column{index + 1}" for index in columns]


def _find_missing(array: Array) -> Array:
    if array.dtype.kind == "f":
        return np.asarray(~np.isfinite(array))
    if array.dtype == object:
        return np.asarray((array == None) | (array != array))  # noqa: E711
    return np.zeros(array.shape, bool)
