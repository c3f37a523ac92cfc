"""The table of `Clustering.to_geodataframe`."""

from typing import Any

import geopandas
import numpy as np
from pyproj import CRS

from gridscan._geo import GeometrySource
from gridscan._geo.points import WGS84
from gridscan._geo.shapes import compute_shapes
from gridscan._types import Columns, Labels, Matrix


def build_geodataframe(
    shape: str,
    summary: Columns,
    labels: Labels,
    coordinates: Matrix,
    metric_name: str,
    source: GeometrySource | None,
) -> geopandas.GeoDataFrame:
    """Add to `summary` the `shape` of each cluster, in the CRS of `source` if there is one."""
    xy, crs = coordinates[:, :2].astype(np.float64, copy=False), None
    if source is not None:
        xy, crs = source.xy, CRS.from_wkt(source.crs)
    elif metric_name == "geo":
        xy, crs = xy[:, ::-1], WGS84
    elif metric_name == "haversine":
        xy, crs = np.degrees(xy[:, ::-1]), WGS84
    shapes = compute_shapes(shape, xy, crs, labels, summary, is_spherical=crs is not None)
    columns = {name: _convert_attribute(column) for name, column in summary.items()}
    return geopandas.GeoDataFrame(columns, geometry=geopandas.array.from_shapely(shapes, crs))


def _convert_attribute(column: Any) -> Any:
    """Convert durations to seconds and tuples to text, because GIS formats have neither type."""
    if not isinstance(column, np.ndarray):
        return column
    if column.dtype.kind == "m":
        return column / np.timedelta64(1, "s")
    if column.dtype == object and any(isinstance(value, tuple) for value in column):
        return list(map(str, column))
    return column
