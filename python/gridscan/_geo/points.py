"""Conversion of point geometries in any CRS to latitude and longitude."""

from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._geo import GeometrySource
from gridscan._types import Floats

WGS84 = CRS.from_epsg(4326)


def read_geometry(name: str, data: Any, skip_missing: bool) -> tuple[Floats, GeometrySource]:
    """Convert the GeoPandas argument `name` to rows of latitude and longitude."""
    if hasattr(data, "columns"):
        data = data.geometry
    if data.crs is None:
        raise ArgumentValueError(
            t"{Argument(name)} has no coordinate reference system: call set_crs, "
            t"as in set_crs(4326) for longitude and latitude in degrees"
        )
    xy = extract_coordinates(name, np.asarray(data))
    if not skip_missing and (is_missing := ~np.isfinite(xy).all(axis=1)).any():
        raise ArgumentValueError(
            t"{Argument(name)} has an empty or non-finite geometry in row "
            t"{Row(int(is_missing.argmax()))}: drop it, or pass {SKIP_MISSING}"
        )
    return transform_to_lat_lon(name, xy, data.crs), GeometrySource(data.crs.to_wkt(), xy)


def extract_coordinates(name: str, geometries: NDArray[np.object_]) -> Floats:
    """Return x and y of each point, and NaN for a missing or empty geometry."""
    counts = shapely.get_num_coordinates(geometries)
    # GIS programs often store a point as a multipoint with one member.
    if (is_invalid := counts > 1).any():
        row = int(is_invalid.argmax())
        raise ArgumentValueError(
            t"{Argument(name)} has a {geometries[row].geom_type} in row {Row(row)}, but must have "
            t"points: replace the geometries with their centroids, or explode multipoints"
        )
    xy = np.full((len(geometries), 2), np.nan)
    xy[counts == 1] = shapely.get_coordinates(geometries)
    return xy


def transform_to_lat_lon(name: str, xy: Floats, crs: CRS) -> Floats:
    """Transform `xy` to WGS 84. A non-finite point stays non-finite."""
    transformer = None
    if crs.is_geographic or crs.is_projected:
        with suppress(ProjError):
            transformer = Transformer.from_crs(crs, WGS84, always_xy=True)
    if transformer is None:
        raise ArgumentValueError(
            t"{Argument(name)} has the coordinate reference system {crs.name!r}, "
            t"which is not a geographic or projected system of the Earth"
        )
    lon, lat = transformer.transform(xy[:, 0], xy[:, 1])
    if (is_invalid := ~(abs(lat) <= 90) & np.isfinite(xy).all(axis=1)).any():
        row = int(is_invalid.argmax())
        raise ArgumentValueError(
            t"{Argument(name)} has the point ({xy[row, 0]}, {xy[row, 1]}) in row {Row(row)}, "
            t"which is outside {crs.name!r}: check the coordinate reference system and axis order"
        )
    return np.column_stack([lat, lon])
