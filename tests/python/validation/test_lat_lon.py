"""On a sphere, column names decide which column is the latitude."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gridscan
from support.pickles import round_trip_pickle

# 111 m apart at latitude 60, but 222 m if the columns are swapped.
LAT, LON = np.array([60.0, 60, 50]), np.array([1.0, 1.002, 1])
EXPECTED = [0, 0, -1]


def make_records(columns):
    return np.rec.fromarrays(list(columns.values()), names=list(columns))


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table, make_records])
@pytest.mark.parametrize(
    ("lon_name", "lat_name"),
    [
        ("longitude", "latitude"),
        ("LNG", "LAT"),
        ("pickup_lon", "pickup_lat"),
        ("decimalLongitude", "decimalLatitude"),
        ("Long (deg)", "north"),
    ],
)
def test_names_decide_order(make_frame, lon_name, lat_name):
    frames = make_frame({lon_name: LON, lat_name: LAT}), make_frame({lat_name: LAT, lon_name: LON})
    unnamed = gridscan.cluster_geo(lat=LAT, lon=LON, eps_m=150, min_samples=2)
    for frame in frames:
        result = gridscan.cluster(frame, 150, 2, metric="geo")
        assert result.labels.tolist() == unnamed.predict(frame).tolist() == EXPECTED
        assert [round_trip_pickle(result).predict(query).tolist() for query in frames] == [
            EXPECTED
        ] * 2
        assert gridscan.k_distances(frame, 2, metric="geo")[0] == pytest.approx(111.2, abs=0.1)


def test_unnamed_rows_to_predict_have_column_order_of_input():
    frame = pd.DataFrame({"lon": LON, "lat": LAT})
    result = round_trip_pickle(gridscan.cluster(frame, 150, 2, metric="geo"))
    assert result.predict(frame.to_numpy()).tolist() == EXPECTED
    assert result.summary()["lat_min"].tolist() == [60]


@pytest.mark.parametrize(
    ("metric", "eps", "scale"), [("geo", 150, 1), ("haversine", 150 / 6.371e6, np.pi / 180)]
)
def test_estimator_reads_names(metric, eps, scale):
    frame = pd.DataFrame({"lon": LON, "lat": LAT}) * scale
    model = round_trip_pickle(gridscan.DBSCAN(eps, min_samples=2, metric=metric).fit(frame))
    assert model.labels_.tolist() == model.predict(frame).tolist() == EXPECTED
    assert model.components_.tolist() == frame[:2].to_numpy().tolist()


@pytest.mark.parametrize("names", [("x", "y"), ("POINT_X", "POINT_Y"), ("start_lat", "end_lat")])
def test_ambiguous_names_are_rejected(names):
    with pytest.raises(ValueError, match=r"X has the columns .* cluster_geo"):
        gridscan.cluster(pd.DataFrame(np.c_[LON, LAT], columns=names), 150, metric="geo")


@pytest.mark.parametrize(
    "names",
    [
        ("ra", "dec"),
        ("RAJ2000", "DEJ2000"),
        ("RAdeg", "DEdeg"),
        ("RA_ICRS", "DE_ICRS"),
        ("right_ascension", "declination"),
        ("l", "b"),
        ("GLON", "GLAT"),
        ("az", "alt"),
        ("lon_dec", "lat_dec"),
    ],
)
def test_astronomical_names_decide_order(names):
    frame = pd.DataFrame(dict(zip(names, ([0, 0.1], [1.4, 1.4]), strict=True)))
    for ordered in frame, frame.iloc[:, ::-1]:
        assert gridscan.cluster(ordered, 0.05, 2, metric="haversine").labels.tolist() == [0, 0]


def test_one_word_of_a_pair_does_not_decide_order():
    frame = pd.DataFrame({"a": LAT, "b": LON})
    assert gridscan.cluster(frame, 150, 2, metric="geo").labels.tolist() == EXPECTED


def test_swapped_named_columns_are_rejected():
    frame = pd.DataFrame({"lat": LAT, "lng": LON})
    with pytest.raises(ValueError, match="lat is the column 'lng' and lon is the column 'lat'"):
        gridscan.cluster_geo(lat=frame.lng, lon=frame.lat, eps_m=150)


@pytest.mark.parametrize(
    ("lat", "lon", "argument"), [(100, 0, "lat"), (np.nan, 0, "lat"), (0, np.inf, "lon")]
)
def test_cluster_geo_error_names_the_invalid_argument(lat, lon, argument):
    with pytest.raises(ValueError, match=f"^{argument} has .* row 1") as error:
        gridscan.cluster_geo(lat=[0, lat], lon=[0, lon], eps_m=1)
    assert error.value.argument == argument
