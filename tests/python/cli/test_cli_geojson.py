"""GeoJSON as input and output."""

import json
from pathlib import Path

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
import shapely

from support.cli import EPS_FLAGS, LABELS, XY, run_fixture  # noqa: F401

FLAGS = "--eps-m 10 --min-samples 1"
UTM_XY = XY + np.array([500_000, 5_000_000])


def create_feature(coordinates=(1, 2), **members):
    geometry = {"type": "Point", "coordinates": list(coordinates)}
    return {"type": "Feature", "properties": {}, "geometry": geometry} | members


def format_collection(features, **members):
    return json.dumps({"type": "FeatureCollection", **members, "features": features})


def load_output(path="out.geojson"):
    return json.loads(Path(path).read_text("utf-8"))


def read_geometries(path):
    return [shapely.geometry.shape(item["geometry"]) for item in load_output(path)["features"]]


@pytest.mark.parametrize("source", ["flag", "prj", "crs member"])
def test_output_is_in_wgs84_with_counterclockwise_rings(run, source):
    crs = pyproj.CRS("+proj=utm +zone=33 +datum=WGS84")
    points = geopandas.GeoSeries.from_xy(*UTM_XY.T, crs=crs)
    if source == "flag":
        np.savetxt("t.csv", UTM_XY, delimiter=",", header="x,y", comments="")
        arguments = f"t.csv --crs '{crs.srs}'"
    elif source == "prj":
        points.to_file(arguments := "t.shp")
    else:
        points.set_crs(32633, allow_override=True).to_file(arguments := "t.geojson")
    assert run(f"cluster {arguments} {EPS_FLAGS} -o out.geojson --summary s.geojson").status == 0
    assert "crs" not in load_output()
    coordinates = shapely.get_coordinates(read_geometries("out.geojson"))
    assert np.allclose(coordinates, points.to_crs(4326).get_coordinates(), rtol=0, atol=1e-12)
    assert [hull.exterior.is_ccw for hull in read_geometries("s.geojson")] == [True, True]


def test_projected_shape_is_split_at_the_antimeridian(run):
    lon, lat = [179.99, -179.99, -179.99], [-17, -17, -17.01]
    geopandas.GeoSeries.from_xy(lon, lat, crs=4326).to_crs(3832).to_file("t.gpkg")
    run("cluster t.gpkg --eps 5000 --min-samples 1 --summary s.geojson")
    (hull,) = read_geometries("s.geojson")
    assert len(hull.geoms) == 2
    assert hull.area == pytest.approx(0.02 * 0.01 / 2)


@pytest.mark.parametrize(
    "ids", [[0, 1, 2], ["a", "b", "c"], [5, 5, None], [-5, 2.5, "7"], [2**70, 1, 2]]
)
@pytest.mark.parametrize("values", [[1, "1", True], [1, True, 0], [2**60 + 1, 0.1 + 0.2, None]])
def test_geojson_output_is_the_input_with_a_label(run, ids, values):
    features = [
        create_feature((0.1 + 0.2, 3.2e-17, 5, 1700), properties={"v": value, "id": "x"}, style=1)
        | ({} if feature_id is None else {"id": feature_id})
        for feature_id, value in zip(ids, values, strict=True)
    ]
    run(f"cluster t.json {FLAGS} -o out.geojson", format_collection(features, source={"a": 1}))
    for feature in features:
        feature["properties"]["cluster"] = 0
    assert json.dumps(load_output()) == format_collection(features, source={"a": 1})


@pytest.mark.parametrize(
    ("ids", "values", "expected_ids", "expected_values"),
    [
        ([5, 5], [1, True], ["5", "5"], ["1", "true"]),
        ([5, None], [2**60 + 1, 2.5], ["5", ""], [str(2**60 + 1), "2.5"]),
        ([0, 1], [2**70, "a"], ["0", "1"], [str(2**70), "a"]),
        (["a", 2], [1, 2.5], ["a", "2"], ["1", "2.5"]),
    ],
)
def test_table_output_keeps_ids_and_mixed_values(run, ids, values, expected_ids, expected_values):
    features = [
        create_feature(id=feature_id, properties={"v": value})
        for feature_id, value in zip(ids, values, strict=True)
    ]
    run(f"cluster t.geojson {FLAGS} -o out.gpkg", format_collection(features))
    for path in "t.geojson", "out.gpkg":
        header, *rows = run(f"cluster {path} {FLAGS} --replace").rows
        assert header == ["id", "v", "geometry", "cluster"]
        assert [row[0] for row in rows] == expected_ids
        assert [row[1] for row in rows] == expected_values


def test_id_that_differs_from_the_property_id_is_a_column(run):
    content = format_collection([create_feature(id=5, properties={"id": "x"})])
    header, row = run(f"cluster t.geojson {FLAGS}", content).rows
    assert (header[:2], row[:2]) == (["id_", "id"], ["5", "x"])


def test_fourth_coordinate_is_not_dropped(run):
    content = format_collection([create_feature((1, 2, 3, 4))])
    assert "has 4 coordinates" in run(f"cluster t.geojson {FLAGS} -o o.gpkg", content).error_line
    assert run(f"cluster t.geojson {FLAGS} --labels-only").labels == [0]


def test_table_values_are_exact(run):
    columns = {
        "x": [0.1 + 0.2],
        "y": [3.2e-17],
        "single": pa.array([0.1], pa.float32()),
        "nan": [np.nan],
        "wide": pa.array([2**64 - 1], pa.uint64()),
        "nested": [{"a": [1.5]}],
    }
    pq.write_table(pa.table(columns), "t.parquet")
    run(f"cluster t.parquet --lon x --lat y {FLAGS} -o out.geojson")
    (feature,) = load_output()["features"]
    assert feature["geometry"]["coordinates"] == [0.1 + 0.2, 3.2e-17]
    expected = [0.1 + 0.2, 3.2e-17, 0.1, None, 2**64 - 1, {"a": [1.5]}, 0]
    assert list(feature["properties"].values()) == expected
    pq.write_table(pa.table(columns | {"nan": [np.inf]}), "t.parquet")
    result = run(f"cluster t.parquet --lon x --lat y {FLAGS} -o out.geojson")
    assert "JSON has no Infinity" in result.error_line


@pytest.mark.parametrize("prefix", ["", "\x1e"])
def test_sequence_of_features_is_read(run, prefix):
    content = "".join(f"{prefix}{json.dumps(create_feature((x, 0)))}\n" for x in (0, 0, 1))
    assert run(f"cluster t.geojson {FLAGS}", content).labels == [0, 0, 1]


@pytest.mark.parametrize("flags", [EPS_FLAGS, "--eps-m 1 --min-samples 2"])
def test_planar_coordinates_without_a_crs_name_the_flag(run, flags):
    content = format_collection([create_feature(xy) for xy in UTM_XY.tolist()])
    assert "pass --crs" in run(f"cluster t.geojson {flags}", content).error_line
    assert run(f"cluster t.geojson {EPS_FLAGS} --crs EPSG:32633").labels == LABELS
