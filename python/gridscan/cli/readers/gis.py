"""A layer of a GeoPackage, a GeoJSON file or a Shapefile, read through GDAL."""

import os
import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from gridscan.cli import _columns, _formats
from gridscan.cli._errors import CliError, translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._geometry_column import GeometryColumn
from gridscan.cli._options import Options
from gridscan.cli.readers.typed import TypedTableReader

_FORMAT_ERRORS = (DataSourceError, DataLayerError, pa.ArrowException, ValueError, struct.error)


class GisReader(TypedTableReader):
    """The columns are the attributes and the geometry."""

    prefers_xy_columns = False  # Such attributes are often in another CRS than the geometry.

    def __init__(self, options: Options) -> None:
        input_format = _formats.detect_input_format(options.input)
        path = os.path.abspath(options.input)  # pyogrio interprets some relative paths as URLs.
        with translate_read_errors(options.input, *_FORMAT_ERRORS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Several features with id|Non-conformant content")
            with open(path, "rb") as file:
                if not re.match(input_format.value.signature or b"", file.read(1024)):
                    raise ValueError(f"it has no {input_format.name.lower()} signature")
            if input_format is Format.SHAPEFILE:
                _validate_shapefile_sizes(Path(path))
            if input_format is Format.GEOPACKAGE:
                self.layer_name = _select_layer(path, options)
            # Otherwise GDAL parses and reformats the text that resembles a date.
            open_options = {"DATE_AS_STRING": "YES"} if input_format is Format.GEOJSON else {}
            metadata, table = pyogrio.read_arrow(
                path,
                layer=self.layer_name,
                return_fids=True,
                datetime_as_string=True,
                **open_options,
            )
            table.validate(full=True)
        table = self._keep_explicit_ids(table, input_format)
        for name, field_type in zip(metadata["fields"], metadata["ogr_types"], strict=True):
            if field_type == "OFTDateTime":
                index = table.column_names.index(name)
                table = table.set_column(index, name, _parse_times(table.column(index)))
        if metadata["geometry_type"] is not None:
            wkb = table.column(table.num_columns - 1).cast(pa.binary())
            table = table.remove_column(table.num_columns - 1)
            name = metadata["geometry_name"] or "geometry"
            table = table.append_column(name + "_" * (name in table.column_names), wkb)
        self._table = table
        super().__init__(options, table.schema)
        has_geometry = metadata["geometry_type"] is not None
        self.geometry = (
            GeometryColumn(len(self.names) - 1, metadata["crs"]) if has_geometry else None
        )
        # GDAL drops GeoJSON's foreign members, and a Shapefile's deleted records.
        self.is_rewrite_lossless = input_format is Format.GEOPACKAGE

    def read_batches(self, names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches(row_count)

    def _keep_explicit_ids(self, table: pa.Table, input_format: Format) -> pa.Table:
        """Drop the first column, the feature identifiers, if it only numbers the rows."""
        name, ids = table.column_names[0], table.column(0).to_numpy()
        if input_format is Format.GEOPACKAGE:
            if name != "fid" or (ids != np.arange(1, len(ids) + 1)).any():
                self.id_name = name
                return table
        elif input_format is Format.GEOJSON and (ids != np.arange(len(ids))).any():
            self.id_name = None if "id" in table.column_names[1:] else "id"
            if self.id_name:
                return table.set_column(0, self.id_name, table.column(0))
        return table.remove_column(0)


def _validate_shapefile_sizes(path: Path) -> None:
    """Compare the files with their headers: GDAL reads a truncated file as missing values."""
    with path.open("rb") as file:
        (word_count,) = struct.unpack(">24xI", file.read(28))
    expected_sizes = {path: 2 * word_count}
    for table_path in filter(Path.exists, map(path.with_suffix, (".dbf", ".DBF"))):
        with table_path.open("rb") as file:
            row_count, header_size, row_size = struct.unpack("<4xIHH", file.read(12))
        expected_sizes[table_path] = header_size + row_count * row_size
    for part, expected_size in expected_sizes.items():
        if (size := part.stat().st_size) < expected_size:
            raise ValueError(f"{part.name} has {size:,} bytes, expected {expected_size:,}")


def _parse_times(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse times that all have a zone, or all lack one. GDAL's own parser assumes UTC."""
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            return strings.cast(pa.timestamp("ms", zone))
    return strings


def _select_layer(path: str, options: Options) -> str:
    layers = pyogrio.list_layers(path)
    # Tables without geometry, such as the styles of QGIS, do not make the choice ambiguous.
    spatial_names = [name for name, geometry_type in layers if geometry_type is not None]
    names = [name for name, _ in layers]
    if options.layer is None and len(candidates := spatial_names or names) == 1:
        return str(candidates[0])
    if not names:
        raise CliError(f"{options.input} has no vector layer")
    return _columns.resolve_part(names, options.layer, "layer", options.input)
