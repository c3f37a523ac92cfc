"""Conversion of point geometries in any CRS to latitude and longitude."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from pyproj.transformer import AreaOfInterest, TransformerGroup

from gridscan._errors import SKIP_MISSING, Argument, ArgumentValueError, Row
from gridscan._geo import Area, GeometrySource
from gridscan._types import Floats

WGS84 = CRS.from_epsg(4326)


def convert_geometry(
    name: str, data: Any, skip_missing: bool, area: Area | None = None
) -> tuple[Floats, GeometrySource]:
    """Convert the GeoPandas argument `name` to rows of latitude and longitude.

    The datum shift is the one for `area`, which by default is that of the points.
    """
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
    lat_lon = transform_to_lat_lon(name, xy, data.crs, area)
    return lat_lon, GeometrySource(data.crs.to_wkt(), xy, area or _compute_area(xy, data.crs))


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


def transform_to_lat_lon(name: str, xy: Floats, crs: CRS, area: Area | None = None) -> Floats:
    """Transform `xy` to WGS 84. A non-finite point stays non-finite."""
    transformer = None
    if crs.is_geographic or crs.is_projected:
        with suppress(ProjError):
            transformer = create_transformer(xy, crs, area)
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


def create_transformer(xy: Floats, crs: CRS, area: Area | None = None) -> Transformer:
    """Create one operation from `crs` to WGS 84: the best for `area` that transforms all of `xy`.

    pyproj's default selects a datum shift for each point, so it can move neighbors metres apart.
    """
    default = Transformer.from_crs(crs, WGS84, always_xy=True)
    if crs.datum == WGS84.datum or (area := area or _compute_area(xy, crs)) is None:
        return default
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about absent grids
        group = TransformerGroup(crs, WGS84, always_xy=True, area_of_interest=AreaOfInterest(*area))
    valid_count = np.isfinite(default.transform(*xy.T)).sum()
    for transformer in group.transformers:
        if np.isfinite(transformer.transform(*xy.T)).sum() >= valid_count:  # a grid has bounds
            return transformer
    return default


def _compute_area(xy: Floats, crs: CRS) -> Area | None:
    """The bounds of the points, rounded outward to 0.01°, or None if no point is valid."""
    xy = xy[np.isfinite(xy).all(axis=1)]
    if not len(xy):
        return None
    extreme_points = xy[np.concatenate([xy.argmin(axis=0), xy.argmax(axis=0)])]
    lon, lat = Transformer.from_crs(crs, WGS84, always_xy=True).transform(*extreme_points.T)
    if not (abs(lat) <= 90).all():
        return None
    hundredths = np.floor(100 * np.array([(lon + 180) % 360 - 180, lat]))
    west, south = (hundredths.min(axis=1) / 100).tolist()
    east, north = ((hundredths.max(axis=1) + 1) / 100).tolist()
    return west, south, east, min(north, 90.0)
