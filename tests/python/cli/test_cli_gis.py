"""GeoPackage, GeoJSON, Shapefile and GeoParquet as input and output."""

import json
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely

import gridscan
from support.cli import EPS_FLAGS, LABELS, TABLE, run_fixture  # noqa: F401
from support.geo import (
    EPS_M,
    EXPECTED_LABELS,
    LAT,
    LON,
    MIN_SAMPLES,
    assert_shapes_cover_their_points,
    create_points,
)

FLAGS = f"--eps-m {EPS_M} --min-samples {MIN_SAMPLES}"
EXTENSIONS = ["gpkg", "geojson", "shp", "parquet"]
ATTRIBUTES = {
    "name": ["Zürich 東京", "007", None, "=1+1"] * 50,
    "count": np.arange(200) * 10**10,
    "share": np.arange(200) / 8,
}


def write_layer(frame, path, **options):
    frame.to_parquet(path, **options) if "parquet" in path else frame.to_file(path, **options)


def read_layer(path, **options):
    return (
        geopandas.read_parquet(path) if "parquet" in path else geopandas.read_file(path, **options)
    )


@pytest.mark.parametrize(
    ("path", "crs"),
    [("t.gpkg", 4326), ("t.gpkg", 3857), ("t.gpkg", 2056), ("t.geojson", 4326), ("t.shp", 32632),
     ("t.parquet", 3035)],
)  # fmt: skip
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_labels_attributes_and_crs_in_every_format(run, path, crs, extension):
    write_layer(create_points(crs, **ATTRIBUTES), path)
    result = run(f"cluster {path} {FLAGS} -o out.{extension} --summary hulls.{extension}")
    assert result.status == 0, result.err
    source, output, hulls = map(read_layer, (path, f"out.{extension}", f"hulls.{extension}"))
    assert output.pop("cluster").tolist() == EXPECTED_LABELS
    if extension == "geojson":
        source, crs = source.to_crs(4326), 4326
    assert output.crs.to_epsg() == hulls.crs.to_epsg() == crs
    assert output.to_wkb().equals(source.to_wkb())
    assert_shapes_cover_their_points(hulls, source, EXPECTED_LABELS)


@pytest.mark.parametrize("path", ["t.csv", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize("output_path", ["out.gpkg", "out.geoparquet"])
def test_table_with_lat_lon_becomes_points(run, path, output_path):
    frame = pd.DataFrame({"lon": LON, "lat": LAT, "fid": "a"})
    writers = {"t.csv": frame.to_csv, "t.xlsx": frame.to_excel, "t.parquet": frame.to_parquet}
    writers[path](path, index=False)
    assert run(f"cluster {path} --lat lat --lon lon {FLAGS} -o {output_path}").status == 0
    output = read_layer(output_path)
    assert output.cluster.tolist() == EXPECTED_LABELS
    assert (output.crs.to_epsg(), set(output.fid)) == (4326, {"a"})
    assert np.array_equal(output.get_coordinates(), output[["lon", "lat"]])


@pytest.mark.parametrize(
    "options", [{"geometry_encoding": "geoarrow"}, {"write_covering_bbox": True}]
)
def test_geoparquet_encodings(run, options):
    write_layer(create_points(), "t.parquet", **options)
    for path in "out.parquet", "out.gpkg":
        assert run(f"cluster t.parquet {FLAGS} -o {path}").status == 0
        assert read_layer(path).cluster.tolist() == EXPECTED_LABELS


def test_text_output_has_wkt(run):
    write_layer(create_points(), "t.gpkg")
    header, *rows = run(f"cluster t.gpkg {FLAGS}").rows
    assert header == ["geometry", "cluster"]
    coordinates = shapely.get_coordinates(shapely.from_wkt([row[0] for row in rows]))
    assert np.allclose(coordinates, np.column_stack([LON, LAT]), rtol=1e-15, atol=0)


def test_eps_is_in_the_units_of_a_projected_crs(run):
    points = create_points(3857)
    write_layer(points, "t.gpkg")
    expected = gridscan.cluster(points.get_coordinates(), 150).labels.tolist()
    assert run("cluster t.gpkg --eps 150").labels == expected
    assert "Try --eps-m" in run("eps t.gpkg").err
    write_layer(create_points(), "degrees.gpkg")
    assert "use --eps-m" in run("cluster degrees.gpkg --eps 150").error_line


def test_xy_columns_of_geoparquet_take_precedence_without_eps_m(run):
    write_layer(create_points(x=np.arange(200.0), y=np.zeros(200)), "t.parquet")
    assert run(f"cluster t.parquet {EPS_FLAGS}").labels == [0] * 200
    assert "Coordinates: 'x', 'y'." in run("eps t.parquet").err
    assert run(f"cluster t.parquet {FLAGS}").labels == EXPECTED_LABELS


def test_missing_crs_requires_the_flag(run):
    write_layer(create_points(2056), "t.shp")
    Path("t.prj").unlink()
    assert "pass --crs" in run(f"cluster t.shp {FLAGS}").error_line
    assert "is not a known" in run(f"cluster t.shp {FLAGS} --crs EPSG:0").error_line
    assert "in row 1, which is outside" in run(f"cluster t.shp {FLAGS} --crs 4326").error_line
    assert run(f"cluster t.shp {FLAGS} --crs EPSG:2056").labels == EXPECTED_LABELS


def test_empty_and_non_point_geometry(run):
    texts = ["POINT (0 0)", None, "POINT EMPTY", "MULTIPOINT (0 0)", "LINESTRING (0 0, 1 1)"]
    geometry = geopandas.GeoSeries.from_wkt(texts, crs=4326)
    write_layer(geopandas.GeoDataFrame({"n": range(5)}, geometry=geometry), "t.gpkg")
    command = "cluster t.gpkg --eps-m 1 --min-samples 2"
    assert "has a LineString in row 5" in run(command).error_line
    assert "row 2 has no point" in run(f"{command} --where 'n < 4'").error_line
    assert run(f"{command} --where 'n < 4' --missing noise").labels == [0, -1, -1, 0, -1]


def test_geopackage_keeps_its_other_layers_and_feature_ids(run):
    points = create_points(fid=np.arange(200) * 3 + 5)
    write_layer(points, "t.gpkg", layer="shops")
    write_layer(create_points(3857)[:3], "t.gpkg", layer="other")
    assert "'shops', 'other': select one with --layer" in run(f"cluster t.gpkg {FLAGS}").error_line
    assert run(f"cluster t.gpkg {FLAGS} --layer shops -o t.gpkg").status == 0
    assert run(f"cluster t.csv {EPS_FLAGS} -o t.gpkg", TABLE).status == 0
    assert sorted(pyogrio.list_layers("t.gpkg")[:, 0]) == ["other", "shops", "t"]
    shops = read_layer("t.gpkg", layer="shops", fid_as_index=True)
    assert (shops.index.tolist(), shops.cluster.tolist()) == (points.fid.tolist(), EXPECTED_LABELS)
    assert len(read_layer("t.gpkg", layer="other")) == 3
    assert read_layer("t.gpkg", layer="t").cluster.tolist() == LABELS


@pytest.mark.parametrize("extension", ["gpkg", "geojson", "shp"])
def test_times_and_wide_integers_keep_their_values(run, extension):
    local_time = pd.Timestamp("2024-01-02 03:04:05.006")
    zoned_time = local_time.tz_localize("Europe/Zurich")
    attributes = {
        "local": [local_time],
        "zoned": [zoned_time],
        "wide": [2**62 + 1],
        "nan": [np.nan],
    }
    write_layer(create_points(lon=[8], lat=[47], **attributes), "t.parquet")
    assert run(f"cluster t.parquet {FLAGS} -o out.{extension}").status == 0
    local, zoned, wide, missing, *_ = run(f"cluster out.{extension} {FLAGS} --replace").rows[1]
    assert (pd.Timestamp(local), pd.Timestamp(zoned)) == (local_time, zoned_time)
    assert (int(wide), missing) == (2**62 + 1, "")


def test_geojson_keeps_ids_and_property_values(run):
    properties = {"day": "2024/01/02", "tags": {"a": [1]}, "text": "[1]", "ok": True, "n": [1, 2]}
    feature = {
        "type": "Feature",
        "id": 17,
        "properties": properties,
        "geometry": {"type": "Point", "coordinates": [1 / 7, 1e-7 / 3, 5.0]},
    }
    content = json.dumps({"type": "FeatureCollection", "features": [feature]})
    assert run(f"cluster t.geojson {FLAGS} -o out.geojson", content).status == 0
    (output,) = json.loads(Path("out.geojson").read_text())["features"]
    assert output == feature | {"properties": properties | {"cluster": -1}}


@pytest.mark.parametrize("shape", ["hull", "concave", "box"])
@pytest.mark.filterwarnings("ignore:.*shortened column names")
def test_degenerate_and_antimeridian_clusters_are_polygons(run, shape):
    points = create_points(lon=[5, 9, 9.001, 179.9995, -179.9995, 179.9995], lat=[0] * 5 + [0.001])
    write_layer(points, "t.gpkg")
    result = run(f"cluster t.gpkg --eps-m 200 --min-samples 1 --summary s.shp --shape {shape}")
    shapes = read_layer("s.shp")
    assert shapes.geom_type.tolist() == ["Polygon", "Polygon", "MultiPolygon"]
    assert_shapes_cover_their_points(shapes, points, result.labels)


@pytest.mark.parametrize("extension", [*EXTENSIONS, "csv", "xlsx"])
def test_summary_without_clusters(run, extension):
    write_layer(create_points(), "t.gpkg")
    assert run(f"cluster t.gpkg --eps-m 0.01 --summary s.{extension} --shape hull").status == 0
    readers = {"csv": pd.read_csv, "xlsx": partial(pd.read_excel, engine="openpyxl")}
    summary = readers.get(extension, read_layer)(f"s.{extension}")
    assert len(summary) == 0
    assert "geometry" in summary


def test_shapefile_is_replaced_whole_or_not_at_all(run):
    write_layer(create_points(), "out.shp")
    Path("out.qix").touch()
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    long_text = TABLE.replace("\na", "\n" + "a" * 300)
    error_line = run(f"cluster t.csv {EPS_FLAGS} -o out.shp", long_text).error_line
    assert re.search("cannot hold 'a+'..., in row 1 of the column 'name'", error_line)
    assert {path: path.read_bytes() for path in Path().iterdir() if path.stem != "t"} == contents
    assert run(f"cluster t.csv {EPS_FLAGS} -o out.shp", TABLE).status == 0
    assert {path.suffix for path in Path().glob("out.*")} == {".shp", ".shx", ".dbf", ".cpg"}


@pytest.mark.parametrize("part", ["t.gpkg", "t.geojson", "t.shp", "t.dbf", "t.shx"])
def test_truncated_layer_is_reported(run, part):
    path = part.replace("dbf", "shp").replace("shx", "shp")
    write_layer(create_points(**ATTRIBUTES), path)
    content = Path(part).read_bytes()
    for size in 0, 20, len(content) // 2:
        Path(part).write_bytes(content[:size])
        result = run(f"cluster {path} {FLAGS} --missing noise")
        assert f"{path} is truncated" in result.error_line


def test_command_runs_as_a_process(tmp_path):
    write_layer(create_points(**ATTRIBUTES), str(tmp_path / "t.gpkg"))
    arguments = f"cluster t.gpkg {FLAGS} -o out.geojson --summary s.parquet --where count>=0 -q"
    command = [sys.executable, "-m", "gridscan", *arguments.split()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert read_layer(str(tmp_path / "out.geojson")).cluster.tolist() == EXPECTED_LABELS


@pytest.mark.parametrize("command", ["hdbscan", "eps"])
def test_crs_errors_name_only_flags_of_the_command(run, command):
    write_layer(create_points(), "t.shp")
    assert "omit --metric" in run(f"{command} t.shp --metric euclidean").error_line
    Path("t.prj").unlink()
    assert "or --metric euclidean" in run(f"{command} t.shp").error_line
    assert run(f"{command} t.shp --metric euclidean").status == 0
