"""A LAS or LAZ file as a table."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

import laspy
import lazrs
import numpy as np

from gridscan.cli import _formats
from gridscan.cli._columns import find_by_name
from gridscan.cli._errors import CliError, quote_text, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._options import Options
from gridscan.cli.readers.base import AddedColumns, Array, ArrayReader, ColumnSelection
from gridscan.cli.readers.las import extra_bytes
from gridscan.cli.readers.las.container import LasFile
from gridscan.cli.readers.las.extra_bytes import MAX_NAME_SIZE, get_stored_dtype

if TYPE_CHECKING:
    from pyproj import CRS

_CHUNK_POINT_COUNT = 1_000_000
_FORMAT_ERRORS = (laspy.LaspyException, lazrs.LazrsError, struct.error, ValueError)


class LasReader(ArrayReader):
    """The columns are the scaled x, y and z, the other standard fields, then the extra bytes."""

    def __init__(self, options: Options) -> None:
        with translate_read_errors(options.input, *_FORMAT_ERRORS):
            self._las = las = LasFile(Path(options.input).read_bytes())
            point_format = laspy.PointFormat(las.point_format_id)
            attributes = extra_bytes.parse_attributes(las, point_format.size)
        self._standard_fields = laspy.ScaleAwarePointRecord(
            las.points[:, : point_format.size].view(point_format.dtype())[:, 0],
            point_format,
            *las.header.get_scales_and_offsets(),
        )
        standard_names = ["x", "y", "z", *list(point_format.dimension_names)[3:]]
        super().__init__(options, standard_names + [attribute.name for attribute in attributes])
        self._attributes = dict(enumerate(attributes, len(standard_names)))  # keyed by column index
        self.is_rewrite_lossless = not las.has_spatial_index
        self.notes.append("Distances are in the file's own units, which may be feet.")
        # LAS 1.0 has no withheld flag: that bit is part of the class.
        if las.header["minor_version"] > 0 and np.any(self._standard_fields["withheld"]):
            self.excluded_rows = np.asarray(self._standard_fields["withheld"]).astype(bool)
            self.notes.append(f"Withheld points, labelled -1: {self.excluded_rows.sum():,}.")

    def infer_coordinate_columns(self, excluded: Sequence[int]) -> list[int]:
        return [0, 1, 2]

    def holds_seconds(self, index: int) -> bool:
        return self.names[index] == "gps_time"

    def read_crs(self, axes: Sequence[str]) -> CRS | None:
        from pyproj.exceptions import CRSError

        if list(axes[:2]) != ["x", "y"]:
            return None
        try:
            with laspy.open(self.options.input) as file:
                return cast("CRS | None", file.header.parse_crs())
        except (CRSError, *_FORMAT_ERRORS):
            self.notes.append("The file's coordinate reference system is invalid: see --crs.")
            return None

    def get_column(self, index: int) -> Array:
        if index in self._attributes:
            return self._attributes[index].read_values(self._las.points)
        return np.asarray(self._standard_fields[self.names[index]])

    def read_columns(self, selection: ColumnSelection) -> tuple[list[Array], list[Array]]:
        numeric = [self._read_with_missing_values(index) for index in selection.numeric]
        return numeric, [self._read_with_missing_values(index) for index in selection.groups]

    def write_labelled(self, file: BinaryIO, path: str, added: AddedColumns) -> None:
        if _formats.get_output_format(path) is not Format.LAS:
            return super().write_labelled(file, path, added)
        for name, flag in self.options.added_names.items():
            if not set(find_by_name(self.names, name)) <= self._attributes.keys():
                raise CliError(f"{quote_text(name)} is a standard LAS field: pass another {flag}")
            if len(name.encode()) > MAX_NAME_SIZE:
                raise CliError(f"in a LAS file {flag} has at most {MAX_NAME_SIZE} bytes")
        replaced_indices = self.find_replaced_columns()
        added_size = sum(get_stored_dtype(values).itemsize for values in added.arrays.values())
        kept_attributes = [
            attribute
            for index, attribute in self._attributes.items()
            if index not in replaced_indices
        ]
        spans = [
            slice(0, self._standard_fields.point_size),
            *(attribute.span for attribute in kept_attributes),
        ]
        self._las.write(
            file,
            self._iter_labelled_points(spans, added),
            point_size=sum(span.stop - span.start for span in spans) + added_size,
            new_vlr=extra_bytes.create_record(kept_attributes, added.arrays, self.options.command),
            compress=_formats.get_extension(path) == ".laz",
        )

    def _read_with_missing_values(self, index: int) -> Array:
        """Return a column with NaN for `no_data`."""
        values, attribute = self.get_column(index), self._attributes.get(index)
        is_missing = None if attribute is None else attribute.find_no_data(self._las.points)
        if is_missing is None or not is_missing.any():
            return values
        is_wide_integer = values.dtype.kind in "iu" and values.itemsize == 8
        return np.where(is_missing, np.nan, values.astype(object) if is_wide_integer else values)

    def _iter_labelled_points(self, spans: Sequence[slice], added: AddedColumns) -> Iterator[Array]:
        """Yield chunks of point records: the bytes of `spans`, then the `added` columns."""
        for start in range(0, added.row_count, _CHUNK_POINT_COUNT):
            rows = slice(start, start + _CHUNK_POINT_COUNT)
            added_bytes = (
                values[rows, None].astype(get_stored_dtype(values)).view(np.uint8)
                for values in added.arrays.values()
            )
            yield np.hstack([*(self._las.points[rows, span] for span in spans), *added_bytes])
