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

GEO_KEY = b"geo"  # the key of the GeoParquet metadata in a schema

_GEOPARQUET_DEFAULT_CRS = "OGC:CRS84"
_MAX_RADIANS = np.radians([720, 90]) + 1e-12  # longitude, which may be unwrapped, and latitude
_EXTENSION_NAMES = ("geoarrow.wkb", "geoarrow.point")


class GeometryColumn(NamedTuple):
    """The index and the CRS of the primary geometry column of a table."""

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
        if crs is not None and options.crs is None:
            _validate_angles(xy, crs, options.input)
        has_eps_flags = options.command in ("cluster", "duplicates", "nearest")
        if not options.has_lat_lon:
            if crs is not None and crs.is_geographic:
                remedy = (
                    "use --eps-m, in metres, without --eps, --metric or --boxsize"
                    if has_eps_flags
                    else "omit --metric and --boxsize to measure in metres"
                )
                raise UsageError(
                    f"the points are in degrees ({crs.name}): {remedy}; "
                    "or, if they are projected, pass --crs"
                )
            return ["x", "y"], list(xy.T)
        if crs is None:
            flag = "--eps" if has_eps_flags else "--metric euclidean"
            raise CliError(
                f"{options.input} has no coordinate reference system: pass --crs, "
                f"or {flag} to measure in the file's own units"
            )
        with translate_api_errors():
            return ["lat", "lon"], list(transform_to_lat_lon("X", xy, crs).T)


def _validate_angles(xy: NDArray[np.float64], crs: CRS, path: str) -> None:
    """Reject planar coordinates in a file that implies longitude and latitude, as GeoJSON does."""
    if not crs.is_geographic:
        return
    is_outside = (abs(xy) * crs.axis_info[0].unit_conversion_factor > _MAX_RADIANS).any(axis=1)
    if (is_outside := is_outside & np.isfinite(xy).all(axis=1)).any():
        row = int(is_outside.argmax())
        raise CliError(
            f"{path} has the point ({xy[row, 0]}, {xy[row, 1]}) in row {row + 1}, which is not a "
            f"longitude and latitude in {crs.name}: pass --crs with the points' coordinate "
            "reference system, such as EPSG:32633"
        )


def find_geometry_column(schema: pa.Schema) -> GeometryColumn | None:
    """Find the primary column of GeoParquet metadata, else the first GeoArrow column."""
    try:
        description = json.loads((schema.metadata or {})[GEO_KEY])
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
    if pa.types.is_struct(column.type) or pa.types.is_fixed_size_list(column.type):
        geometries = np.full(len(column), None)
        is_valid = column.is_valid()
        geometries[is_valid.to_numpy(zero_copy_only=False)] = _decode_points(
            column.filter(is_valid)
        )
        return geometries
    if pa.types.is_nested(column.type):
        raise CliError(f"the geometry has the type {column.type}, but must be WKB or points")
    try:
        return np.asarray(shapely.from_wkb(column.to_numpy(zero_copy_only=False)))
    except (shapely.errors.ShapelyError, TypeError) as error:
        raise CliError(f"the input has invalid geometry: {error}") from error


def _decode_points(points: pa.Array) -> Any:
    """Convert GeoArrow points without nulls, whose coordinates are separated or interleaved."""
    import shapely

    if pa.types.is_struct(points.type):
        axes = "".join(axis for axis in "xyzm" if axis in points.type.names)
        coordinates = np.column_stack([np.asarray(points.field(axis)) for axis in axes])
    else:
        axes = "xym" if points.type.value_field.name == "xym" else "xyzm"[: points.type.list_size]
        coordinates = np.asarray(points.flatten()).reshape(-1, len(axes))
    if "m" not in axes:
        return shapely.points(coordinates)
    # shapely has no constructor for M values.
    rows = (" ".join(map(str, row)) for row in coordinates.tolist())
    return shapely.from_wkt([f"POINT {axes[2:].upper()} ({row})" for row in rows])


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
