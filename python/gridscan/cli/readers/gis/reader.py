"""One layer of a GIS file as a table."""

import re
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from gridscan.cli import _columns, _formats
from gridscan.cli._errors import translate_read_errors
from gridscan.cli._formats import Format
from gridscan.cli._gdal import get_gdal_path
from gridscan.cli._geometry_column import GeometryColumn
from gridscan.cli._options import Options
from gridscan.cli.readers.typed import TypedTableReader

_FORMAT_ERRORS = (DataSourceError, DataLayerError, pa.ArrowException, ValueError, struct.error)
# These lose no value: `read_arrow` keeps M values, and `GeoJsonReader` reads what GDAL omits.
_IGNORED_WARNINGS = (
    r"Several features with id|Non-conformant content|Measured \(M\)|.*too many members in array"
)
_HEADER_SIZE = 2**16  # bytes; XML may start with a long comment


class Layer(NamedTuple):
    """The contents of a layer."""

    attributes: pa.Table
    id_name: str  # the name of the feature identifiers
    ids: pa.ChunkedArray
    geometry_name: str
    wkb: pa.ChunkedArray | None  # None for a table without geometry
    crs: str | None


class GisReader(TypedTableReader):
    """The columns are the attributes and the geometry."""

    is_rewrite_lossless = False
    prefers_xy_columns = False  # Such attributes are often in another CRS than the geometry.

    def __init__(self, options: Options) -> None:
        with translate_read_errors(options.input, *_FORMAT_ERRORS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", _IGNORED_WARNINGS)
            layer = self.load_layer(options)
        table = layer.attributes
        if layer.wkb is not None:
            name = layer.geometry_name
            table = table.append_column(
                f"{name}_" if name in table.column_names else name, layer.wkb
            )
        self._table = table
        super().__init__(options, table.schema)
        self.geometry = (
            None if layer.wkb is None else GeometryColumn(len(self.names) - 1, layer.crs)
        )

    def load_layer(self, options: Options) -> Layer:
        """Read the layer that `options` select."""
        validate_signature(Path(options.input), _formats.detect_input_format(options.input))
        self.layer_name = self._select_layer(options)
        return read_layer(options.input, layer=self.layer_name)

    def list_default_layers(self, path: str) -> list[str]:
        """List the layers among which `--layer` must select, if there are several."""
        # Tables without geometry, such as the styles of QGIS, do not make the selection ambiguous.
        return [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]

    def read_batches(self, names: list[str] | None, row_count: int) -> Iterator[pa.RecordBatch]:
        yield from self._table.to_batches(row_count)

    def _select_layer(self, options: Options) -> str:
        path = get_gdal_path(options.input)
        names = [str(name) for name, _ in pyogrio.list_layers(path)]
        if not names:
            raise ValueError("it has no vector layer")
        if options.layer is None:
            names = self.list_default_layers(path) or names
            if len(names) == 1:
                return names[0]
        return _columns.resolve_part(names, options.layer, "layer", options.input)


class GpxReader(GisReader):
    """GDAL has five layers for each file, with each route and track as a line and as points."""

    def list_default_layers(self, path: str) -> list[str]:
        return [
            name
            for name in ("waypoints", "route_points", "track_points")
            if pyogrio.read_info(path, layer=name, force_feature_count=True)["features"]
        ]


def validate_signature(path: Path, file_format: Format) -> None:
    """GDAL selects a driver by content, and some drivers open other files or URLs."""
    with path.open("rb") as file:
        if not re.match(file_format.value.signature or b"", file.read(_HEADER_SIZE), re.S):
            raise ValueError(f"it has no {file_format.name.lower()} signature")


def read_layer(path: str | Path, **open_options: Any) -> Layer:
    """Read a layer. `open_options` are those of `pyogrio.read_arrow`."""
    metadata, table = pyogrio.read_arrow(
        get_gdal_path(path), return_fids=True, datetime_as_string=True, **open_options
    )
    table.validate(full=True)
    attributes = table.select(range(1, len(metadata["fields"]) + 1))
    for index, field_type in enumerate(metadata["ogr_types"]):
        if field_type == "OFTDateTime":
            times = _parse_times(attributes.column(index))
            attributes = attributes.set_column(index, attributes.column_names[index], times)
    return Layer(
        attributes,
        id_name=table.column_names[0],
        ids=table.column(0),
        geometry_name=metadata["geometry_name"] or "geometry",
        wkb=table.columns[-1].cast(pa.binary()) if metadata["geometry_type"] else None,
        crs=metadata["crs"],
    )


def _parse_times(strings: pa.ChunkedArray) -> pa.ChunkedArray:
    """Parse times that all have a zone, or all lack one. GDAL's own parser assumes UTC."""
    for zone in None, "UTC":
        with suppress(pa.ArrowInvalid):
            return strings.cast(pa.timestamp("ms", zone))
    return strings
