"""The interface that every input format implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from numpy.typing import NDArray

from gridscan.cli import _columns, _formats
from gridscan.cli._dialect import Dialect
from gridscan.cli._formats import Format
from gridscan.cli._options import Options

if TYPE_CHECKING:
    import pyarrow as pa
    from pyproj import CRS

    from gridscan import Clustering
    from gridscan.cli._geometry_column import GeometryColumn

type Array = NDArray[Any]

NO_HEADER_HINT = " (no header was found: see --header and --separator)"

_CELLS_PER_BATCH = 2**20


class AddedColumns(NamedTuple):
    """The result of a command that adds columns to its input."""

    arrays: dict[str, Array]  # by the names in `Options.added_names`: the labels, then any floats
    clustering: Clustering | None = None  # an image output has its colors

    @property
    def row_count(self) -> int:
        """The length of each column."""
        return len(next(iter(self.arrays.values())))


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


class NamedColumns:
    """Named columns, each in its own dtype: the minimal frame protocol of `gridscan.cluster`."""

    def __init__(self, names: Sequence[str], arrays: Sequence[Array]) -> None:
        self._arrays = dict(zip(names, arrays, strict=True))
        self.columns = list(names)

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]


class InputPoints(NamedTuple):
    """The arguments of the API that come from the file."""

    X: Array | NamedColumns
    axes: list[str]
    weights: Array | None
    groups: NamedColumns | None
    geometry_xy: Array | None = None  # if the points are geometries: their coordinates as stored
    times: Array | pa.Array | pa.ChunkedArray | None = None
    eps_time: object = None
    priorities: Array | pa.Array | pa.ChunkedArray | None = None

    def to_frame(self, names: Sequence[str]) -> NamedColumns:
        """Return the columns of `X` under `names`. The API copies a frame, unlike a matrix."""
        X = self.X
        return NamedColumns(
            names, [X[name] for name in X.columns] if isinstance(X, NamedColumns) else list(X.T)
        )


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

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        """Write the labelled input to `file`, in the format that `path` names."""
        from gridscan.cli.writers import write_table

        typed = _formats.get_output_format(path) is not Format.TEXT
        write_table(file, path, self.iter_labelled_batches(added, typed), self.dialect)

    def iter_labelled_batches(self, added: AddedColumns, typed: bool) -> Iterator[pa.RecordBatch]:
        """Yield `iter_batches` with the `added` columns in place of the replaced columns."""
        from gridscan.cli.writers.batches import append_columns

        replaced = self.find_replaced_columns()
        kept = [index for index in range(len(self.names)) if index not in replaced]
        batches, row_count = self.iter_batches(typed), 0
        for batch in append_columns(batches, kept, added.arrays, added.row_count):
            yield batch
            row_count += len(batch)
            self.report_progress(row_count / max(added.row_count, 1))

    def find_replaced_columns(self) -> list[int]:
        """Find the columns whose name matches that of an added column."""
        added_names = self.options.added_names
        return [index for name in added_names for index in _columns.find_by_name(self.names, name)]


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
