"""One shapely geometry for each cluster."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from pyproj import CRS

from gridscan import _native
from gridscan._geo.points import create_transformer
from gridscan._geo.sphere import align_longitudes, to_lat_lon, to_unit_vectors
from gridscan._types import Floats

type Geometries = NDArray[np.object_]

_CONCAVE_RATIO = 0.3  # 0 is the most concave hull, and 1 the convex hull
# Web Mercator enlarges distances at most 12 times. So a cluster whose projected width exceeds this
# multiple of its radius has members on both sides of the map's seam.
_MAX_PROJECTED_RADII = 50
_RELATIVE_MARGIN = 1e-9


def compute_shapes(
    shape: str,
    xy: Floats,
    crs: CRS | None,
    labels: NDArray[np.int64],
    summary: Mapping[str, NDArray[Any]],
    is_spherical: bool,
) -> Geometries:
    """Compute the `shape` of each cluster of the points `xy`, in their `crs`.

    All shapes but centroids are polygons, because a GIS layer has one geometry type.
    """
    cluster_count = len(summary["cluster"])
    if cluster_count == 0:
        return np.empty(0, object)
    rows, ends = _native.rows_by_cluster(labels, cluster_count)
    xy, sizes = xy[rows], np.diff(ends.astype(np.int64), prepend=0)
    starts = sizes.cumsum() - sizes
    if shape == "centroid":
        return _compute_centroids(xy, sizes, crs if is_spherical else None)
    shapes = _compute_hulls(shape, xy, sizes)
    if not is_spherical or crs is None:
        return _convert_to_polygons(shapes)
    widths = np.maximum.reduceat(xy[:, 0], starts) - np.minimum.reduceat(xy[:, 0], starts)
    unit = crs.axis_info[0].unit_conversion_factor  # in radians or metres
    if crs.is_geographic:
        may_wrap = widths * unit > math.pi
    else:
        may_wrap = widths * unit > _MAX_PROJECTED_RADII * (summary["radius"] + 1)
    for cluster in np.flatnonzero(may_wrap):
        members = xy[starts[cluster] :][: sizes[cluster]]
        period = _get_full_turn(crs) if crs.is_geographic else None
        shapes[cluster] = _compute_wrapped_hull(shape, members, period)
    return _convert_to_polygons(shapes)


def _convert_to_polygons(shapes: Geometries) -> Geometries:
    """Widen the points and lines in `shapes` by a billionth of their coordinates."""
    polygon_types = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
    is_degenerate = ~np.isin(shapely.get_type_id(shapes), polygon_types)
    margins = _RELATIVE_MARGIN * abs(shapely.bounds(shapes[is_degenerate])).max(axis=1, initial=1)
    polygons = shapes.copy()
    polygons[is_degenerate] = shapely.buffer(shapes[is_degenerate], margins, quad_segs=1)
    return polygons


def _compute_centroids(xy: Floats, sizes: NDArray[np.int64], crs: CRS | None) -> Geometries:
    """Average the points of each cluster: on the sphere if there is a `crs`, else in the plane."""
    starts = sizes.cumsum() - sizes
    if crs is None:
        return np.asarray(shapely.points(np.add.reduceat(xy, starts) / sizes[:, None]))
    transformer = create_transformer(xy, crs)
    lon, lat = transformer.transform(xy[:, 0], xy[:, 1])
    lat, lon = to_lat_lon(np.add.reduceat(to_unit_vectors(lat, lon), starts, axis=1))
    x, y = transformer.transform(lon, lat, direction="INVERSE")
    if crs.is_geographic:
        lowest, highest = (
            np.minimum.reduceat(xy[:, 0], starts),
            np.maximum.reduceat(xy[:, 0], starts),
        )
        x = align_longitudes(x, lowest, highest, _get_full_turn(crs) / 2)
    return np.asarray(shapely.points(x, y))


def _get_full_turn(crs: CRS) -> float:
    """360 degrees in the unit of a geographic `crs`."""
    return round(math.tau / float(crs.axis_info[0].unit_conversion_factor), 6)


def _compute_hulls(shape: str, xy: Floats, sizes: NDArray[np.int64]) -> Geometries:
    """Enclose each run of `sizes` points. Coincident or collinear ones give a point or a line."""
    # A line is one object for all its vertices, unlike a multipoint. It needs two vertices.
    repeats = np.where(sizes == 1, 2, 1).repeat(sizes)
    indices = np.arange(len(sizes)).repeat(sizes).repeat(repeats)
    xy = xy.repeat(repeats, axis=0)
    lines = shapely.linestrings(xy, indices=indices)
    # The hull of a box without area is a valid geometry, unlike the box.
    hulls: Geometries = shapely.convex_hull(shapely.envelope(lines) if shape == "box" else lines)
    if shape != "concave":
        return hulls
    # The triangulation can fail on nearly collinear points, which keep their convex hull.
    concave = hulls.copy()
    for index in np.flatnonzero(shapely.get_dimensions(hulls) == 2):
        with suppress(shapely.errors.GEOSException):
            concave[index] = shapely.concave_hull(lines[index], _CONCAVE_RATIO)
    shapely.prepare(concave)
    is_valid = shapely.is_valid(concave)
    is_valid[indices[~shapely.intersects_xy(concave[indices], xy)]] = False
    shapely.destroy_prepared(concave)
    return np.where(is_valid, concave, hulls)


def _compute_wrapped_hull(shape: str, xy: Floats, period: float | None) -> Any:
    """Enclose points at both edges of the map in two parts. `period` is that of a longitude."""
    xy = xy[xy[:, 0].argsort()]
    x, gaps = xy[:, 0], np.diff(xy[:, 0])
    split = int(gaps.argmax()) + 1
    if period is None:
        return shapely.union_all(_compute_hulls(shape, xy, np.array([split, len(xy) - split])))
    size = np.array([len(xy)])
    if gaps.max() <= period - (x[-1] - x[0]):  # The cluster is wide, but does not wrap.
        return _compute_hulls(shape, xy, size)[0]
    # Each part is computed with its own points unshifted, so that it contains them exactly.
    west_edge = 0 if x[0] >= 0 else -period / 2
    is_east = (np.arange(len(xy)) >= split)[:, None]
    west = _compute_hulls(shape, xy - is_east * [period, 0], size)[0]
    east = _compute_hulls(shape, xy + ~is_east * [period, 0], size)[0]
    window = shapely.box(min(west_edge, x[0]), -period, max(west_edge + period, x[-1]), period)
    return shapely.union_all(shapely.intersection([west, east], window))
