"""A physical unit is converted or rejected, never dropped."""

import astropy.units as u
import numpy as np
import pytest
from astropy.table import QTable, Table

import gridscan
from support.pickles import round_trip_pickle

LAT, LON = np.zeros(3), np.array([0, 0.0001, 0.01])  # radians: 637 m and 64 km from the first


@pytest.mark.parametrize("lon_unit", [u.rad, u.deg])
def test_cluster_geo_converts_angles(lon_unit):
    lon = (LON * u.rad).to(lon_unit)
    result = gridscan.cluster_geo(lat=LAT * u.rad, lon=lon, eps_m=2000, min_samples=2)
    assert result.labels.tolist() == [0, 0, -1]
    assert result.predict(np.c_[LAT, LON] * u.rad).tolist() == [0, 0, -1]


@pytest.mark.parametrize("table_type", [Table, QTable])
@pytest.mark.parametrize(("metric", "eps"), [("geo", 2000), ("haversine", 0.0003)])
def test_spherical_metric_converts_each_column(table_type, metric, eps):
    table = table_type({"ra": np.degrees(LON) * u.deg, "dec": (LAT + 0.5) * u.rad})
    result = gridscan.cluster(table, eps, 2, metric=metric)
    assert result.labels.tolist() == result.predict(table).tolist() == [0, 0, -1]


@pytest.mark.parametrize("estimator", [gridscan.DBSCAN, gridscan.HDBSCAN])
def test_estimator_converts_angles(estimator):
    degrees = np.c_[[10, 10.1, 10.2, 40, 40.1, 40.2], [100] * 6]
    model = estimator(2e4 if estimator is gridscan.DBSCAN else 2, min_samples=2, metric="geo")
    model.fit(np.radians(degrees) * u.rad)
    assert model.predict(degrees).tolist() == [0, 0, 0, 1, 1, 1]


def test_eps_is_in_the_single_unit_of_the_rows():
    result = round_trip_pickle(gridscan.cluster([[0], [1], [5]] * u.km, 1, 2))
    assert result.labels.tolist() == [0, 0, -1]
    assert result.predict(QTable({"x": [2, 3] * u.km})).tolist() == [0, -1]
    with pytest.raises(TypeError, match=r"Y has the units \['m'\], but must have \['km'\]"):
        result.predict([[1000]] * u.m)


def test_columns_of_different_dimensions_are_accepted():
    table = QTable({"x": [0, 1] * u.kpc, "v": [0, 0] * u.km / u.s, "z": [0, 0]})
    assert gridscan.cluster(table, 1, 2).labels.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": Table({"x": [0, 1] * u.m, "y": [0, 1] * u.km})}, "X has columns in m and in km"),
        ({"X": QTable({"x": [0, 1] * u.m, "y": [0, 1] * u.km})}, "X has columns in m and in km"),
        ({"X": [[0, 1] * u.m, [0, 1] * u.km]}, "X has rows in m and in km"),
        ({"X": np.eye(2) * u.m, "metric": "geo"}, "X has the unit m"),
        ({"eps": 1 * u.km}, "eps must be a number"),
        ({"boxsize": 1 * u.km}, "boxsize has the unit km"),
        ({"time": [0, 1] * u.min, "eps_time": 1}, "time has the unit min"),
        ({"time": [0, 1], "eps_time": 1 * u.min}, "eps_time must be a number"),
        ({"metric": "seuclidean", "metric_params": {"V": [1] * u.m**2}}, "has the unit m2"),
    ],
)
def test_unit_that_would_be_ignored_is_rejected(arguments, message):
    with pytest.raises(TypeError, match=message):
        gridscan.cluster(**{"X": [0, 1], "eps": 1, **arguments})
