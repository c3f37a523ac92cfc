"""Geometry input and output. The submodules need the extra `geo`."""

import sys
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from gridscan._types import Shape

type Area = tuple[float, float, float, float]  # west, south, east and north, in degrees

SHAPES: tuple[Shape, ...] = get_args(Shape.__value__)


class GeometrySource(NamedTuple):
    """The geometry from which latitudes and longitudes were computed."""

    crs: str  # WKT
    # Kept because the inverse transform is inexact, which would leave points outside their hulls.
    xy: NDArray[np.float64]
    area: Area | None = None  # selects the datum shift, for these points and for those to predict


def is_geometry(data: Any) -> bool:
    """Whether `data` is a GeoSeries, its array, or a GeoDataFrame with an active geometry."""
    geopandas = sys.modules.get("geopandas")
    if geopandas is None:
        return False
    if isinstance(data, geopandas.GeoDataFrame):
        return data.active_geometry_name in data.columns
    return isinstance(data, geopandas.GeoSeries | geopandas.array.GeometryArray)
