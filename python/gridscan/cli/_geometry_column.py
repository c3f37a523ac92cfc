"""Geometry columns in Arrow schemas. Finding one needs no GIS library."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gridscan.cli._api_errors import translate_api_errors
from gridscan.cli._errors import CliError, UsageError, quote_text
from gridscan.cli._options import Options

if TYPE_CHECKING:
    from pyproj import CRS

_GEOPARQUET_DEFAULT_CRS = "OGC:CRS84"
_EXTENSION_NAMES = ("geoarrow.wkb", "geoarrow.point")


class GeometryColumn(NamedTuple):
    """The primary geometry of a table."""

    column_index: int
    crs: Any  # as stored: text, a PROJJSON object, or None if it is unknown

    def resolve_crs(self, options: Options) -> CRS | None:
        """Return the CRS of `--crs`, else the stored one."""
        return parse_crs(options.crs or self.crs)

    def convert_coordinates(
        self, xy: NDArray[np.float64], options: Options
    ) -> tuple[list[str], list[NDArray[Any]]]:
        """Return the names and values of the coordinates to cluster."""
        from gridscan._geo.points import transform_to_lat_lon

        crs = self.resolve_crs(options)
        has_eps_flags = options.command in ("cluster", "duplicates")
        if not options.has_lat_lon:
            if crs is not None and crs.is_geographic:
                remedy = (
                    "use --eps-m, in metres, without --eps, --metric or --boxsize"
                    if has_eps_flags
                    else "omit --metric and --boxsize to measure in metres"
                )
                raise UsageError(f"the points are in degrees ({crs.name}): {remedy}")
            return ["x", "y"], list(xy.T)
        if crs is None:
            flag = "--eps" if has_eps_flags else "--metric euclidean"
            raise CliError(
                f"{options.input} has no coordinate reference system: pass --crs, "
                f"or {flag} to measure in the file's own units"
            )
        with translate_api_errors():
            return ["lat", "lon"], list(transform_to_lat_lon("X", xy, crs).T)


def find_geometry_column(schema: pa.Schema) -> GeometryColumn | None:
    """Find the primary column of GeoParquet metadata, else the first GeoArrow column."""
    try:
        description = json.loads((schema.metadata or {})[b"geo"])
        name = description["primary_column"]
        crs = description["columns"][name].get("crs", _GEOPARQUET_DEFAULT_CRS)
        return GeometryColumn(schema.names.index(name), crs)
    except KeyError, TypeError, ValueError:
        pass  # The key is absent or another program's, or its column was dropped.
    for index, field in enumerate(schema):
        metadata = field.metadata or {}
        name = metadata.get(b"ARROW:extension:name", b"").decode(errors="replace")
        parameters = metadata.get(b"ARROW:extension:metadata")
        if isinstance(field.type, pa.ExtensionType):
            name, parameters = field.type.extension_name, field.type.__arrow_ext_serialize__()
        if name in _EXTENSION_NAMES:
            return GeometryColumn(index, json.loads(parameters or "{}").get("crs"))
    return None


def decode_geometries(column: pa.Array) -> NDArray[np.object_]:
    """Convert WKB, or GeoArrow's points, to shapely geometries, with None for a null."""
    import shapely

    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_struct(column.type):
        axes = [column.field(axis) for axis in "xyz" if axis in column.type.names]
        points = shapely.points(*(axis.to_numpy(zero_copy_only=False) for axis in axes))
        return np.where(column.is_valid().to_numpy(zero_copy_only=False), points, np.array(None))
    if pa.types.is_nested(column.type):
        raise CliError(f"the geometry has the type {column.type}, but must be WKB or points")
    try:
        return np.asarray(shapely.from_wkb(column.to_numpy(zero_copy_only=False)))
    except (shapely.errors.ShapelyError, TypeError) as error:
        raise CliError(f"the input has invalid geometry: {error}") from error


def parse_crs(description: Any) -> CRS | None:
    """Parse any description of a CRS that pyproj accepts."""
    import pyproj

    try:
        return None if description is None else pyproj.CRS.from_user_input(description)
    except pyproj.exceptions.CRSError as error:
        raise CliError(
            f"{quote_text(str(description))} is not a known coordinate reference system: "
            "pass --crs with a code such as EPSG:27700"
        ) from error
