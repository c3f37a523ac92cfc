"""All points get one datum shift, although pyproj would change it between neighbors."""

import geopandas
import numpy as np
import pytest

import gridscan
from support.pickles import round_trip_pickle

# These are 1 m apart, and cross the edge of the area of one operation from ED50 to WGS 84.
POINTS = geopandas.GeoSeries.from_xy(535469 + np.arange(30), [4583330] * 30, crs=23031)


def test_distances_have_no_jump():
    assert gridscan.cluster_geo(POINTS, eps_m=2, min_samples=2).n_clusters == 1
    assert gridscan.k_distances(POINTS, 3, metric="geo")[1:-1] == pytest.approx(1, abs=0.01)


def test_locations_are_near_those_of_pyproj():
    summary = gridscan.cluster_geo(POINTS, eps_m=0.1, min_samples=1).summary()
    assert summary["lon_mean"] == pytest.approx(POINTS.to_crs(4326).x.to_numpy(), abs=1e-4)
    assert summary["lat_mean"] == pytest.approx(POINTS.to_crs(4326).y.to_numpy(), abs=1e-4)


@pytest.mark.parametrize("crs", [23031, 4230])
def test_predict_uses_the_shift_of_the_clustered_points(crs):
    result = gridscan.cluster_geo(POINTS, eps_m=0.1, min_samples=1)
    estimator = gridscan.DBSCAN(0.1, min_samples=1, metric="geo").fit(POINTS)
    for model in map(round_trip_pickle, (result, estimator)):
        assert [model.predict(POINTS[[row]].to_crs(crs))[0] for row in (0, 29)] == [0, 29]


def test_centroid_is_the_middle_of_the_points():
    centroid = gridscan.cluster_geo(POINTS, eps_m=2, min_samples=2).to_geodataframe("centroid")
    assert centroid.get_coordinates().to_numpy()[0] == pytest.approx([535483.5, 4583330], abs=0.01)
