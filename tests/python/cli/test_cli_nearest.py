"""The command `nearest`."""

import json
from pathlib import Path

import geopandas
import laspy
import numpy as np
import pandas as pd
import plyfile
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pypcd4 import PointCloud

import gridscan
from support.cli import run_fixture  # noqa: F401

BATCH = pd.DataFrame({"x": [1.0, 9.5, 50.0], "y": 0.0})
CORPUS = pd.DataFrame({"x": [0.0, 2.0, 10.0], "y": 0.0})
COMMAND = "nearest batch.csv --reference corpus.csv"
# At eps 5. The first row is equally near two rows.
ROWS, DISTANCES = [0, 2, -1], [1, 0.5, np.inf]
HOMES = pd.DataFrame({"lat": [51.5, 52.2], "lon": [-0.1, 0.1]})
STOPS = pd.DataFrame({"lat": [52.21, 0.1, 51.51], "lon": [0.1, 52.2, -0.1]})


@pytest.fixture(autouse=True)
def write_tables(run):
    BATCH.to_csv("batch.csv", index=False)
    CORPUS.to_csv("corpus.csv", index=False)


def get_matches(result):
    rows = result.rows[1:]
    return [int(row[-2]) for row in rows], [float(row[-1]) for row in rows]


def create_layer(frame, crs):
    points = geopandas.points_from_xy(*(frame[name] for name in frame.columns))
    return geopandas.GeoDataFrame({"name": range(len(frame))}, geometry=points, crs=crs)


def test_two_columns_are_added_and_reported(run):
    result = run(f"{COMMAND} --eps 5")
    assert result.rows[0] == ["x", "y", "reference_row", "distance"]
    assert get_matches(result) == (ROWS, DISTANCES)
    assert result.err.endswith("2 of 3 points matched in the reference at eps 5.\n")
    assert get_matches(run(COMMAND)) == ([0, 2, 2], [1, 0.5, 40])


def test_vectors_match_the_python_call_across_formats(run):
    X, corpus = np.random.default_rng(0).normal(size=(2, 200, 30)).astype(np.float32)
    pq.write_table(pa.table({"vector": list(X), "n": range(200)}), "batch.parquet")
    pq.write_table(pa.table({"vector": list(corpus)}), "corpus.parquet")
    pq.write_table(pa.table({"embedding": list(corpus)}), "renamed.parquet")
    np.save("corpus.npy", corpus)
    expected = gridscan.find_nearest(X, corpus, 0.5, metric="cosine")
    for reference in (
        "corpus.parquet",
        "renamed.parquet --reference-columns embedding",
        "corpus.npy --reference-columns 1-30",
        "corpus.npy --reference-columns 1-30 --reference-where 'column1 < 99'",
    ):
        flags = "--columns vector --metric cosine --eps 0.5 -o out.parquet"
        result = run(f"nearest batch.parquet --reference {reference} {flags}")
        assert result.status == 0, result.err
        output = pq.read_table("out.parquet")
        assert_array_equal(output["reference_row"], expected.index)
        assert_array_equal(output["distance"], expected.distance)


@pytest.mark.parametrize(
    ("path", "read", "unmatched_distance"),
    [
        ("out.csv", pd.read_csv, np.inf),
        ("out.parquet", pd.read_parquet, np.inf),
        ("out.feather", pd.read_feather, np.inf),
        ("out.ply", lambda path: plyfile.PlyData.read(path)["vertex"].data, np.inf),
        ("out.pcd", lambda path: PointCloud.from_path(path).pc_data, np.inf),
        ("out.xlsx", lambda path: pd.read_excel(path, engine="calamine"), np.nan),
        ("out.gpkg", geopandas.read_file, np.nan),
        ("out.geojson", geopandas.read_file, np.nan),
    ],
)
def test_each_format_holds_both_columns_and_can_replace_them(run, path, read, unmatched_distance):
    flags = "--reference corpus.csv --columns x,y --crs EPSG:4326"
    assert run(f"nearest batch.csv {flags} --eps 0.7 -o {path}").status == 0
    assert_array_equal(read(path)["reference_row"], [-1, 2, -1])
    assert "already a column 'reference_row'" in run(f"nearest {path} {flags}").error_line
    second_path = path if path == "out.gpkg" else f"second_{path}"
    result = run(f"nearest {path} {flags} --eps 5 --replace -o {second_path}")
    assert result.status == 0, result.err
    output = read(second_path)
    assert_array_equal(output["reference_row"], ROWS)
    assert_array_equal(output["distance"], [1, 0.5, unmatched_distance])


@pytest.mark.filterwarnings("ignore:.*(shortened|laundered)")
def test_shapefile_has_null_for_no_distance(run):
    assert run(f"{COMMAND} --eps 5 --crs EPSG:27700 -o out.shp").status == 0
    assert_array_equal(geopandas.read_file("out.shp")["distance"], [1, 0.5, np.nan])


def test_geopackage_gains_both_columns_in_place(run):
    create_layer(BATCH, 27700).to_file("batch.gpkg")
    assert run("nearest batch.gpkg --reference corpus.csv --eps 5 -o batch.gpkg").status == 0
    output = geopandas.read_file("batch.gpkg")
    assert_array_equal(output[["reference_row", "distance"]], [[0, 1], [2, 0.5], [-1, np.nan]])


def test_las_gains_both_attributes(run):
    for name, frame in ("batch", BATCH), ("corpus", CORPUS):
        las = laspy.create(point_format=0)
        las.x, las.y, las.z = frame["x"].to_numpy(), np.zeros(3), np.zeros(3)
        las.write(f"{name}.las")
    assert run("nearest batch.las --reference corpus.las --eps 5 -o out.laz").status == 0
    output = laspy.read("out.laz")
    assert (list(output["reference_row"]), list(output["distance"])) == (ROWS, DISTANCES)


def test_pandas_and_spark_metadata_list_both_columns(run):
    table = pa.Table.from_pandas(BATCH.set_axis([7, 8, 9]))
    spark_key = b"org.apache.spark.sql.parquet.row.metadata"
    fields = [{"name": name, "type": "double"} for name in "xy"]
    metadata = table.schema.metadata | {spark_key: json.dumps({"fields": fields})}
    pq.write_table(table.replace_schema_metadata(metadata), "batch.parquet")
    assert run("nearest batch.parquet --reference corpus.csv --eps 5 -o out.parquet").status == 0
    expected = BATCH.assign(reference_row=ROWS, distance=DISTANCES).set_axis([7, 8, 9])
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    fields = json.loads(pq.read_schema("out.parquet").metadata[spark_key])["fields"]
    assert [field["type"] for field in fields[-2:]] == ["long", "double"]


def test_labels_only_writes_both_columns_under_their_names(run):
    flags = "--eps 5 --labels-only --label-column row --distance-column gap"
    assert run(f"{COMMAND} {flags}").rows[:2] == [["row", "gap"], ["0", "1"]]
    assert run(f"{COMMAND} {flags} -o out.npy").status == 0
    assert np.load("out.npy").T.tolist() == [ROWS, DISTANCES]


def test_inferred_columns_are_paired_by_name(run):
    Path("corpus.csv").write_text("B,A\n0.5,9.5\n9.5,0.5\n")
    assert get_matches(run(COMMAND, "a,b\n9.5,0.5\n"))[0] == [0]
    assert get_matches(run(f"{COMMAND} --reference-columns b,a"))[0] == [1]


@pytest.mark.parametrize(
    "arguments",
    [
        "homes.csv --lat lat --lon lon --reference stops.csv",
        "homes.csv --lat lat --lon lon --reference stops.gpkg",
        "homes.csv --lat lat --lon lon --reference stops.csv --reference-columns lon,lat",
        "homes.csv --metric geo --columns lon,lat --reference stops.csv",
        "homes.csv --metric geo --columns 1,2 --reference swapped.csv",
        "homes.gpkg --reference stops.gpkg --eps-m 2000",
        "homes.gpkg --reference stops.csv --reference-columns lat,lon",
    ],
)
def test_locations_match_in_metres(run, arguments):
    for name, frame, crs in ("homes", HOMES, 27700), ("stops", STOPS, 4326):
        frame.to_csv(f"{name}.csv", index=False)
        create_layer(frame[["lon", "lat"]], 4326).to_crs(crs).to_file(f"{name}.gpkg")
    STOPS[["lon", "lat"]].to_csv("swapped.csv", index=False)
    rows, distances = get_matches(run(f"nearest {arguments}"))
    assert rows == [2, 0]
    assert_allclose(distances, 1112, atol=5)


def test_layers_need_one_crs_for_their_own_units(run):
    create_layer(BATCH, 27700).to_file("batch.gpkg")
    create_layer(CORPUS, 3857).to_file("corpus.gpkg", layer="a")
    create_layer(CORPUS, 27700).to_file("corpus.gpkg", layer="b")
    command = "nearest batch.gpkg --reference corpus.gpkg --eps 5"
    assert "select one with --reference-layer" in run(command).error_line
    assert "but the reference is in WGS 84" in run(f"{command} --reference-layer a").error_line
    for flags in "--reference-layer b", "--reference-layer a --reference-crs EPSG:27700":
        assert get_matches(run(f"{command} {flags}")) == (ROWS, DISTANCES)
    error = run("nearest batch.gpkg --reference corpus.csv").error_line
    assert error.endswith("name its latitude and longitude with --reference-columns")


def test_groups_and_times_match_between_text_and_typed_columns(run):
    times = pd.to_datetime(["2026-01-01 08:00", "2026-01-01 12:00", "2026-01-01 08:00"])
    CORPUS.assign(shop=[7, 8, 8], open=True, t=times).to_parquet("corpus.parquet")
    content = "x,y,shop,open,t\n0,0,8,true,2026-01-01T08:03\n0,0,none,true,2026-01-01T08:03\n"
    flags = "--reference corpus.parquet --group shop,open --time t --eps-time 5min"
    assert get_matches(run(f"nearest batch.csv {flags}", content))[0] == [2, -1]


def test_each_condition_selects_rows_of_its_own_file(run):
    assert get_matches(run(f"{COMMAND} --where 'x > 5'"))[0] == [-1, 2, 2]
    result = run(f"{COMMAND} --reference-where 'x > 1'")
    assert get_matches(result)[0] == [1, 2, 2]
    assert "Reference: --reference-where selects 2 of 3 rows." in result.err


def test_missing_reference_row_is_an_error_or_no_match(run):
    Path("corpus.csv").write_text("x,y\n1,\n2,0\n")
    assert "--reference: row 1 has no finite number" in run(COMMAND).error_line
    assert get_matches(run(f"{COMMAND} --missing noise"))[0] == [1, 1, 1]


def test_reference_without_rows_matches_nothing(run):
    Path("corpus.csv").write_text("x,y\n")
    assert get_matches(run(COMMAND))[0] == [-1, -1, -1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("batch.csv", "required: --reference"),
        ("batch.csv --reference ''", "--reference must name a file"),
        ("batch.csv --reference absent.csv", "absent.csv"),
        ("- --reference -", "cannot both be standard input"),
        ("batch.csv --reference corpus.csv -o corpus.csv", "corpus.csv is the reference"),
        ("batch.csv --reference corpus.csv --eps auto", "--eps"),
        ("batch.csv --reference corpus.csv -o out.png", "not an image"),
        ("batch.csv --reference corpus.csv --reference-sheet a", "for workbook files only"),
        ("batch.csv --reference corpus.csv --reference-columns x", "but the reference has 1"),
        ("batch.csv --reference corpus.csv --reference-columns z", "--reference: there is no"),
        ("batch.csv --reference corpus.csv --distance-column y", "with --distance-column"),
        ("batch.csv --reference corpus.csv --label-column distance", "must differ"),
        ("batch.csv --reference corpus.csv --metric precomputed", "cannot be combined"),
    ],
)
def test_invalid_arguments_are_explained(run, arguments, message):
    assert message in run(f"nearest {arguments}").error_line
    assert Path("corpus.csv").read_text() == CORPUS.to_csv(index=False)
