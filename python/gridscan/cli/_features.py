"""The outputs of a run that have geometry: the labelled points, and the shapes of the clusters."""

import numpy as np
import pyarrow as pa
import shapely
from pyproj import CRS

from gridscan._geo.points import WGS84
from gridscan._geo.shapes import compute_shapes
from gridscan._summary import unwrap_coordinates
from gridscan._text import format_count
from gridscan._validation.lat_lon import is_longitude_first
from gridscan.cli import _formats
from gridscan.cli._errors import CliError
from gridscan.cli._formats import Format
from gridscan.cli._geometry_column import decode_geometries, parse_crs
from gridscan.cli.readers.base import AddedColumns, Array, InputPoints, Reader
from gridscan.cli.writers.feature_table import Features


def build_labelled_features(
    reader: Reader, points: InputPoints, path: str, added: AddedColumns
) -> Features:
    """Return the labelled input with its own geometry, or else with a point for each row."""
    parses_numbers = _formats.get_output_format(path) is not Format.TEXT
    table = pa.Table.from_batches(reader.iter_labelled_batches(added, parses_numbers))
    if reader.geometry is None:
        coordinates, crs = _get_coordinates(reader, points)
        geometries = shapely.points(coordinates)
        geometries[~np.isfinite(coordinates).all(axis=1)] = None
        features = Features(table, geometries, crs)
    else:
        name = reader.names[reader.geometry.column_index]
        geometries = np.concatenate([*map(decode_geometries, table[name].chunks)])
        crs = reader.geometry.resolve_crs(reader.options)
        features = Features(table.drop_columns(name), geometries, crs)
        if _formats.get_output_format(path) is Format.GEOPACKAGE:
            features = features._replace(geometry_name=name)
    return features._replace(id_name=reader.id_name, added_column_count=len(added.arrays))


def build_cluster_features(
    reader: Reader,
    points: InputPoints,
    batch: pa.RecordBatch,
    labels: Array,
    summary: dict[str, Array],
) -> Features:
    """Return `batch`, the converted `summary`, with the `--shape` of each cluster."""
    coordinates, crs = _get_coordinates(reader, points)
    if reader.options.boxsize:
        coordinates = unwrap_coordinates(coordinates, labels, summary, reader.options.boxsize)
    shape = reader.options.shape or "hull"
    shapes = compute_shapes(
        shape, coordinates[:, :2], crs, labels, summary, reader.options.is_spherical
    )
    return Features(pa.table(batch), shapes, crs)


def _get_coordinates(reader: Reader, points: InputPoints) -> tuple[Array, CRS | None]:
    """Return x, y and any z of the clustered points, and their CRS."""
    options = reader.options
    if reader.geometry and points.geometry_xy is not None:
        return points.geometry_xy, reader.geometry.resolve_crs(options)
    frame = points.to_frame(points.axes)
    # A masked row is excluded from clustering, but keeps its position.
    coordinates = np.column_stack([np.ma.getdata(frame[axis]) for axis in points.axes])
    coordinates = coordinates.astype(np.float64, copy=False)
    if coordinates.shape[1] not in (2, 3):
        count = format_count(coordinates.shape[1], "coordinate")
        raise CliError(f"geometry needs 2 or 3 coordinates, but the points have {count}")
    if not options.is_spherical:
        return coordinates, parse_crs(options.crs) or reader.read_crs(points.axes)
    if options.has_lat_lon or not is_longitude_first(points.axes):
        coordinates = coordinates[:, ::-1]
    if options.metric.lower() == "haversine":
        coordinates = np.degrees(coordinates)
    crs = parse_crs(options.crs) or WGS84
    if not crs.is_geographic:
        raise CliError(f"--crs is {crs.name}, but the coordinates are latitude and longitude")
    return coordinates, crs
