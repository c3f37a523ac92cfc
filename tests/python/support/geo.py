"""Point geometries for the tests of GIS input and output."""

import geopandas
import numpy as np

import gridscan

EPS_M, MIN_SAMPLES = 150, 4

_rng = np.random.default_rng(0)
_centers = _rng.uniform([8, 47], [8.1, 47.1], (6, 2))
LON, LAT = (_centers[_rng.integers(0, 6, 200)] + _rng.normal(0, 0.0015, (200, 2))).T
EXPECTED_LABELS = gridscan.cluster_geo(
    lat=LAT, lon=LON, eps_m=EPS_M, min_samples=MIN_SAMPLES
).labels.tolist()


def create_points(crs=4326, lon=LON, lat=LAT, **attributes):
    """Return a GeoDataFrame of the points at `lon` and `lat`, transformed to `crs`."""
    geometry = geopandas.points_from_xy(lon, lat, crs=4326)
    return geopandas.GeoDataFrame(attributes, geometry=geometry).to_crs(crs)


def assert_shapes_cover_their_points(shapes, points, labels):
    """Assert that each of `shapes` is valid, and covers the `points` of its cluster."""
    labels = np.asarray(labels)
    assert len(shapes) == labels.max() + 1
    assert shapes.is_valid.all()
    members = points.geometry.values[labels >= 0]
    assert shapes.geometry.values[labels[labels >= 0]].covers(members).all()
