"""Tables that are stored with an Arrow schema, which the output keeps."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from gridscan.cli import _columns, _pandas
from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._geometry_column import decode_geometries, find_geometry_column
from gridscan.cli._options import Options
from gridscan.cli.readers.arrow import ArrowReader
from gridscan.cli.readers.arrow_columns import is_list_type, is_number_type
from gridscan.cli.readers.base import Array

BATCH_ROW_COUNT = 2**17
_SAMPLE_ROW_COUNT = 100


class TypedTableReader(ArrowReader):
    """A subclass provides the schema and `read_batches`."""

    # Whether columns named x and y take precedence over the geometry, unless `has_lat_lon` is set.
    prefers_xy_columns = True

    def __init__(self, options: Options, schema: pa.Schema) -> None:
        super().__init__(options, schema.names)
        self.schema = schema
        self.geometry = find_geometry_column(schema)

    @abstractmethod
    def read_batches(self, names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        """Yield at least the columns `names`, or all if None, in batches of about `row_count`."""

    def get_key_names(self) -> set[str]:
        """Return the names of the columns that identify rows, and so are not coordinates."""
        return _pandas.get_index_names(self.schema)

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        first_rows = next(self._iter_nonempty(None, _SAMPLE_ROW_COUNT))[:_SAMPLE_ROW_COUNT]
        key_names = self.get_key_names()
        samples = [
            None
            if field.name in key_names or _pandas.get_period_frequency(field)
            else _sample_numbers(column)
            for field, column in zip(self.schema, first_rows.columns, strict=True)
        ]
        columns = _columns.infer_coordinates(self.names, samples, excluded)
        has_vector = any(is_list_type(self.schema.field(index).type) for index in columns)
        return [] if has_vector and len(columns) > 1 else columns

    @property
    def uses_geometry(self) -> bool:
        has_xy = bool(_columns.infer_coordinates(self.names, [None] * len(self.names), []))
        return super().uses_geometry and not (
            has_xy and self.prefers_xy_columns and not self.options.has_lat_lon
        )

    def read_geometry_coordinates(self) -> Array:
        from gridscan._geo.points import extract_coordinates

        assert self.geometry is not None
        batches = self.scan_columns([self.geometry.column_index])
        geometries = np.concatenate([decode_geometries(cells) for (cells,) in batches])
        if self.excluded_rows is not None:
            geometries[self.excluded_rows] = None  # `--where` may exclude other geometry types.
        with translate_api_errors():
            return extract_coordinates("X", geometries)

    def scan_columns(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.names[index] for index in columns]
        name_counts = Counter(self.names)
        # pyarrow selects by name, where a dot is a path into a nested column.
        by_name = all(name_counts[name] == 1 and "." not in name for name in names)
        for batch in self._iter_nonempty(list(dict.fromkeys(names)) if by_name else None):
            yield [batch.column(key) for key in (names if by_name else columns)]

    def iter_batches(self, typed: bool) -> Iterator[pa.RecordBatch]:
        batches = self._iter_nonempty(None)
        return batches if typed else map(_pandas.format_period_columns, batches)

    def _iter_nonempty(
        self, names: list[str] | None, row_count: int = BATCH_ROW_COUNT
    ) -> Iterator[pa.RecordBatch]:
        """Yield the batches that have rows, or one empty batch if there are none."""
        has_rows = False
        for batch in filter(len, self.read_batches(names, row_count)):
            has_rows = True
            yield batch
        if not has_rows:
            columns = [pa.nulls(0, field.type) for field in self.schema]
            yield pa.RecordBatch.from_arrays(columns, schema=self.schema)


def _sample_numbers(column: pa.Array) -> _columns.ColumnSample:
    if isinstance(column.type, pa.FixedShapeTensorType):
        column = column.storage
    if is_list_type(column.type):
        column = column.flatten()
    return [*map(float, column.drop_null().to_pylist())] if is_number_type(column.type) else None
