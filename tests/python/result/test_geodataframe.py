"""GeoPandas points as input, and `to_geodataframe`."""

import pickle

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shapely

import gridscan
from support.geo import (
    EPS_M,
    EXPECTED_LABELS,
    LAT,
    LON,
    MIN_SAMPLES,
    assert_shapes_cover_their_points,
    create_points,
)

ENCLOSING_SHAPES = ["hull", "concave", "box"]


def cluster_points(points, **options):
    return gridscan.cluster_geo(points, eps_m=EPS_M, min_samples=MIN_SAMPLES, **options)


# Degrees, metres, northing first, and US feet.
@pytest.mark.parametrize("crs", [4326, 3857, 3035, "+proj=utm +zone=32 +datum=WGS84 +units=us-ft"])
def test_labels_do_not_depend_on_the_crs(crs):
    points = create_points(crs, name=["a"] * 200)
    for data in points, points.geometry, points.geometry.values, points.rename_geometry("shape"):
        assert cluster_points(data).labels.tolist() == EXPECTED_LABELS


def test_every_call_takes_geometry():
    points, lat_lon = create_points(3857), np.column_stack([LAT, LON])
    assert (
        gridscan.cluster(points, EPS_M, MIN_SAMPLES, metric="geo").labels.tolist()
        == EXPECTED_LABELS
    )
    for call in gridscan.k_distances, gridscan.suggest_eps:
        assert call(points, metric="geo") == pytest.approx(call(lat_lon, metric="geo"))
    from_lon_lat = gridscan.cluster(
        points.to_crs(4326).get_coordinates().set_axis(["lon", "lat"], axis=1),
        EPS_M,
        MIN_SAMPLES,
        metric="geo",
    )
    for result in cluster_points(points), from_lon_lat:
        assert result.predict(create_points(2056)).tolist() == EXPECTED_LABELS
    assert cluster_points(points).predict(lat_lon).tolist() == EXPECTED_LABELS
    estimator = gridscan.DBSCAN(EPS_M, min_samples=MIN_SAMPLES, metric="geo").fit(points)
    assert estimator.labels_.tolist() == EXPECTED_LABELS
    assert pickle.loads(pickle.dumps(estimator)).predict(points).tolist() == EXPECTED_LABELS


@pytest.mark.parametrize(
    ("text", "crs", "expected", "row"),
    [
        ("POINT (0 0)", None, "call set_crs", None),
        (
            "POINT (0 0)",
            "IAU_2015:49900",
            "not a geographic or projected system of the Earth",
            None,
        ),
        ("LINESTRING (0 0, 1 1)", 4326, "has a LineString in row 1", 1),
        ("POINT EMPTY", 4326, "missing='noise'", 1),
        (None, 4326, "missing='noise'", 1),
        ("POINT (500000 5000000)", 4326, "check the coordinate reference system", 1),
    ],
)
def test_invalid_geometry_is_reported(text, crs, expected, row):
    with pytest.raises(ValueError, match=expected) as error:
        cluster_points(geopandas.GeoSeries.from_wkt(["POINT (0 0)", text], crs=crs))
    assert (error.value.argument, error.value.row) == ("geometry", row)


def test_empty_geometry_is_a_missing_value():
    texts = ["POINT (0 0)", None, "POINT EMPTY", "POINT Z (0 0 900)", "MULTIPOINT (0 0)"]
    points = geopandas.GeoSeries.from_wkt(texts, crs=3857)
    result = gridscan.cluster_geo(points, eps_m=1, min_samples=1, missing="noise")
    assert result.labels.tolist() == result.predict(points).tolist() == [0, -1, -1, 0, 0]
    assert result.to_geodataframe("centroid").geometry.tolist() == [shapely.Point(0, 0)]


def test_conflicting_arguments_are_rejected():
    points = create_points()
    with pytest.raises(TypeError, match="either geometry, or lat and lon"):
        cluster_points(points, lat=LAT, lon=LON)
    with pytest.raises(TypeError, match="either geometry, or lat and lon"):
        gridscan.cluster_geo(lat=LAT, eps_m=1)
    with pytest.raises(TypeError, match="must be a GeoSeries"):
        cluster_points(np.column_stack([LON, LAT]))
    with pytest.raises(ValueError, match="metric='geo'"):
        gridscan.cluster(points, 1)
    with pytest.raises(ValueError, match="geometry must be"):
        cluster_points(points).to_geodataframe("circle")
    with pytest.raises(ValueError, match="2 or 3 dense columns"):
        gridscan.cluster(np.zeros((5, 4)), 1).to_geodataframe()


@pytest.mark.parametrize("crs", [4326, 2056])
def test_shapes_equal_those_of_shapely_after_pickling(crs):
    points = create_points(crs)
    result = pickle.loads(pickle.dumps(cluster_points(points)))
    members = points.dissolve(result.labels).geometry.drop(-1).values
    hulls = result.to_geodataframe()
    assert hulls.crs == points.crs
    assert hulls.columns.tolist() == [*result.summary(), "geometry"]
    assert hulls.geometry.values.geom_equals(members.convex_hull).all()
    assert result.to_geodataframe("box").geometry.values.geom_equals(members.envelope).all()
    centroids = result.to_geodataframe("centroid").to_crs(4326).get_coordinates()
    assert np.allclose(centroids, hulls[["lon_mean", "lat_mean"]], rtol=0, atol=1e-7)
    concave = result.to_geodataframe("concave")
    assert_shapes_cover_their_points(concave, points, result.labels)
    assert shapely.area(concave.geometry).sum() < 0.9 * shapely.area(hulls.geometry).sum()


@pytest.mark.parametrize("shape", ENCLOSING_SHAPES)
def test_shapes_of_degenerate_planar_clusters_are_valid_polygons(shape):
    X = np.random.default_rng(0).integers(0, 60, (1200, 2)) * 0.1
    result = gridscan.cluster(X, 0.15, 1)
    shapes = result.to_geodataframe(shape)
    assert shapes.crs is None
    assert set(shapes.geom_type) == {"Polygon"}
    assert shapes.area[shapes["size"] <= 2].min() < 1e-15
    assert_shapes_cover_their_points(shapes, geopandas.GeoSeries.from_xy(*X.T), result.labels)


@pytest.mark.parametrize("shape", ENCLOSING_SHAPES)
@pytest.mark.parametrize("crs", [4326, 3857, 3832])
@pytest.mark.parametrize("point_count", [2, 3, 200])
def test_cluster_across_the_antimeridian_does_not_span_the_map(shape, crs, point_count):
    rng = np.random.default_rng(point_count)
    lon = rng.uniform(179.9, 180, point_count) * np.resize([1, -1], point_count)
    points = create_points(crs, lon, rng.uniform(-17, -16.9, point_count))
    result = gridscan.cluster_geo(points, eps_m=50_000, min_samples=1)
    shapes = result.to_geodataframe(shape)
    assert_shapes_cover_their_points(shapes, points, result.labels)
    assert shapely.length(shapes.geometry)[0] < (2 if crs == 4326 else 200_000)
    assert abs(result.to_geodataframe("centroid").to_crs(4326).geometry.x[0]) > 179.9


@pytest.mark.parametrize("metric", ["geo", "haversine"])
def test_lat_lon_gives_wgs84_shapes(metric):
    lat_lon = np.array([[10.0, 20], [10, 21], [11, 20]])
    X = lat_lon if metric == "geo" else np.radians(lat_lon)
    boxes = gridscan.cluster(X, 1e6, 1, metric=metric).to_geodataframe("box")
    assert boxes.crs.to_epsg() == 4326
    assert boxes.total_bounds == pytest.approx([20, 10, 21, 11])


def test_result_without_clusters_gives_an_empty_frame():
    for points in create_points(3857), create_points(3857)[:0]:
        shapes = gridscan.cluster_geo(points, eps_m=0.001).to_geodataframe()
        assert (len(shapes), shapes.crs.to_epsg()) == (0, 3857)


@pytest.mark.parametrize("extension", ["gpkg", "geojson", "parquet"])
def test_shapes_with_durations_and_tuple_keys_can_be_written(tmp_path, extension):
    time = np.array(["2026-03-01T08:00:00", "2026-03-01T08:01:30.5"], "M8[ms]")
    result = gridscan.cluster_geo(
        lat=[50, 50], lon=[8, 8], eps_m=1, min_samples=2,
        time=time, eps_time="5min", groups=[(7, "bus")] * 2,
    )  # fmt: skip
    shapes, path = result.to_geodataframe(), tmp_path / f"shapes.{extension}"
    if extension == "parquet":
        shapes.to_parquet(path)
        saved = geopandas.read_parquet(path)
    else:
        shapes.to_file(path)
        saved = geopandas.read_file(path)
    assert saved["duration"].tolist() == [90.5]
    assert saved["group"].tolist() == ["(7, 'bus')"]


@pytest.mark.filterwarnings("ignore:Column names longer", "ignore:Normalized/laundered")
def test_hulls_of_coincident_collinear_and_scattered_points_fit_one_shapefile(tmp_path):
    lat, lon = [0, 0, 10, 10, 20, 20, 20.1], [0, 0, 10, 10.1, 20, 20.1, 20]
    result = gridscan.cluster_geo(lat=lat, lon=lon, eps_m=20_000, min_samples=2)
    result.to_geodataframe().to_file(tmp_path / "hulls.shp")
    saved = geopandas.read_file(tmp_path / "hulls.shp")
    assert_shapes_cover_their_points(saved, create_points(4326, lon, lat), result.labels)


@pytest.mark.parametrize("convert_column", [pd.Series, pl.from_pandas, pa.array, list])
def test_shapes_keep_the_time_zone(convert_column):
    time = pd.Series(pd.date_range("2026-03-01", periods=2, freq="min", tz="Europe/Paris"))
    result = gridscan.cluster(np.zeros((2, 2)), 1, 2, time=convert_column(time), eps_time="5min")
    assert result.to_geodataframe()["time_max"][0].isoformat() == "2026-03-01T00:01:00+01:00"
