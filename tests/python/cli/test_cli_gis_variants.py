"""GIS files as other programs save them, and values that some formats cannot hold."""

import json
import zipfile
from pathlib import Path

import geopandas
import laspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

from support.cli import EPS_FLAGS, XY, run_fixture  # noqa: F401
from support.geo import EPS_M, EXPECTED_LABELS, LAT, LON, MIN_SAMPLES, create_points

FLAGS = f"--eps-m {EPS_M} --min-samples {MIN_SAMPLES}"
pytestmark = pytest.mark.filterwarnings(r"ignore:Measured \(M\)")


def write_feather(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def write_points(path):
    points = create_points()
    match Path(path).suffix:
        case ".gpx":
            rows = "".join(f'<trkpt lat="{y}" lon="{x}"/>' for x, y in zip(LON, LAT, strict=True))
            Path(path).write_text(f'<gpx version="1.1"><trk><trkseg>{rows}</trkseg></trk></gpx>')
        case ".zip":
            points.to_file("part.shp")
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("__MACOSX/data/._part.shp", "")
                for part in Path().glob("part.*"):
                    archive.write(part, f"data/{part.name}")
        case ".fgb":
            points.to_file(path, spatial_index=False)  # An index reorders the rows.
        case ".kml" | ".kmz":
            points.to_file(path, driver="LIBKML")
        case _:
            points.to_file(path)


@pytest.mark.parametrize("extension", ["json", "gpx", "kml", "kmz", "fgb", "zip", "gpkg", "shp"])
@pytest.mark.parametrize("directory", ["data", "new! a;b"])
def test_format_is_read_from_any_path(run, extension, directory):
    write_points(f"t.{extension}")
    Path(directory).mkdir()
    for part in list(Path().glob("t.*")):
        part.rename(Path(directory, f"{directory}{part.suffix}"))
    result = run(f"cluster '{directory}/{directory}.{extension}' {FLAGS} -o '{directory}/o!.gpkg'")
    assert result.status == 0, result.err
    assert (
        geopandas.read_file(Path(directory, "o!.gpkg").move("o.gpkg")).cluster.tolist()
        == EXPECTED_LABELS
    )


@pytest.mark.parametrize("extension", ["gpkg", "shp"])
def test_temporary_directory_may_have_any_name(run, monkeypatch, extension):
    write_points("t.zip")
    (directory := Path("new! a;b").absolute()).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    for _ in range(2):  # The second run opens the existing GeoPackage.
        result = run(f"cluster t.zip {FLAGS} -o o.{extension}")
        assert result.status == 0, result.err
        assert geopandas.read_file(f"o.{extension}").cluster.tolist() == EXPECTED_LABELS
    assert not any(directory.iterdir())


@pytest.mark.parametrize("extension", ["json", "gpx", "kml", "kmz", "fgb", "zip"])
def test_truncated_file_is_reported(run, extension):
    write_points(path := f"t.{extension}")
    content = Path(path).read_bytes()
    for size in 0, 20, len(content) // 2, len(content) - 30:
        assert f"{path} is truncated" in run(f"cluster {path} {FLAGS}", content[:size]).error_line


@pytest.mark.parametrize("code_page", [0x00, 0x57])
@pytest.mark.parametrize(
    ("text", "encoding"), [("Café", "utf-8"), ("Café €", "cp1252"), ("Москва", "cp1251")]
)
def test_shapefile_without_a_declared_encoding(run, text, encoding, code_page):
    create_points(lon=[8], lat=[47], name=[text]).to_file("t.shp", encoding=encoding)
    Path("t.cpg").unlink()
    content = bytearray(Path("t.dbf").read_bytes())
    content[29] = code_page
    Path("t.dbf").write_bytes(content)
    result = run(f"cluster t.shp {FLAGS}")
    if encoding == "utf-8":
        assert result.rows[1][0] == text
    else:
        assert "pass --encoding" in result.error_line
    assert run(f"cluster t.shp {FLAGS} --encoding {encoding}").rows[1][0] == text


def test_shapefile_with_a_declared_encoding(run):
    create_points(lon=[8], lat=[47], name=["Москва"]).to_file("t.shp", encoding="cp1251")
    assert run(f"cluster t.shp {FLAGS}").rows[1][0] == "Москва"
    Path("t.cpg").write_text("1252")
    assert run(f"cluster t.shp {FLAGS} --encoding windows-1251").rows[1][0] == "Москва"


@pytest.mark.parametrize(
    ("value", "extension"), [(3.2e-17, "shp"), (1e300, "shp"), ("a\0b", "shp"), ("a\0b", "gpkg")]
)
def test_value_that_would_change_is_rejected(run, value, extension):
    pq.write_table(pa.table({"x": [0], "y": [0], "v": [value]}), "t.parquet")
    result = run(f"cluster t.parquet {EPS_FLAGS} -o out.{extension}")
    assert "in row 1 of the column 'v'" in result.error_line
    assert [path.name for path in Path().iterdir()] == ["t.parquet"]


@pytest.mark.parametrize("extension", ["gpkg", "shp", "geojson"])
def test_every_attribute_type_is_written(run, extension):
    number_types = [pa.int8(), pa.uint32(), pa.uint64(), pa.float16(), pa.float32(), pa.float64()]
    columns = {
        "x": [0, 1 / 3],
        "y": [0, 1e9 / 7],
        **{str(number_type): pa.array([3, None]).cast(number_type) for number_type in number_types},
        "single": pa.array([1e-9 / 3, 1e9 / 7], pa.float32()),
        "bool": [True, None],
        "null": [None, None],
        "text": pa.array([" a ", ""], pa.large_string()),
        "bytes": [b"\0\xff", b""],
        "json": pa.array(['{"a": 1}', None], pa.json_()),
        "list": [[1], None],
        "date": pa.array([0, None], pa.date32()),
        "time": pa.array([1500, None], pa.timestamp("ms")),
        "zoned": pa.array([1, None], pa.timestamp("s", "Asia/Tokyo")),
        "category": pa.array(["a", None]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), "t.parquet")
    result = run(f"cluster t.parquet {EPS_FLAGS} --crs 4326 --where 'y < 1' -o out.{extension}")
    assert result.status == 0, result.err
    assert pyogrio.read_info(f"out.{extension}")["fields"].tolist() == [*columns, "cluster"]


def test_unordered_primary_keys_are_kept(run):
    features = [
        {"type": "Feature", "id": key, "geometry": {"type": "Point", "coordinates": [0] * size}}
        for key, size in [(9, 2), (4, 3)]
    ]
    content = json.dumps({"type": "FeatureCollection", "features": features})
    assert run(f"cluster t.geojson {FLAGS} -o out.gpkg", content).status == 0
    output = geopandas.read_file("out.gpkg", fid_as_index=True)
    assert output.has_z.to_dict() == {4: True, 9: False}
    assert "add or omit coordinates" in run(f"cluster t.geojson {FLAGS} -o out.shp").error_line


@pytest.mark.parametrize("axes", ["xym", "xyzm"])
def test_m_values_are_kept_or_rejected(run, axes):
    values = [1.0, 2.0, 3.0, 4.0][: len(axes)]
    point_type = pa.list_(pa.field(axes, pa.float64()), len(axes))
    field = pa.field("geometry", point_type, metadata={"ARROW:extension:name": "geoarrow.point"})
    write_feather(pa.table([[values]], schema=pa.schema([field])), "t.feather")
    expected = shapely.from_wkt(f"POINT {axes[2:]} ({' '.join(map(str, values))})").wkt
    flags = f"{FLAGS} --crs 4326 --replace"
    for source, target in ("t.feather", "a.gpkg"), ("a.gpkg", "b.shp"), ("b.shp", "c.parquet"):
        assert run(f"cluster {source} {flags} -o {target}").status == 0
        assert run(f"cluster {target} {flags}").rows[1][-2] == expected
    assert "no M values" in run(f"cluster a.gpkg {flags} -o out.geojson").error_line


@pytest.mark.parametrize("output_path", ["out.gpkg", "out.feather"])
def test_interleaved_geoarrow_points(run, output_path):
    points = create_points()
    points.loc[len(points)] = None
    table = pa.table(points.set_crs(4326).to_arrow(geometry_encoding="geoarrow", interleaved=True))
    write_feather(table, "t.feather")
    flags = f"{FLAGS} --missing noise --replace"
    assert run(f"cluster t.feather {flags} -o {output_path}").status == 0
    assert run(f"cluster {output_path} {flags}").labels == [*EXPECTED_LABELS, -1]


def test_geoparquet_directory_has_the_bounds_of_all_files(run):
    points = create_points()
    Path("table").mkdir()
    points[:70].to_parquet("table/0.parquet", index=False)
    points[70:].to_parquet("table/1.parquet", index=False)
    assert run(f"cluster table {FLAGS} -o out.parquet").status == 0
    assert geopandas.read_parquet("out.parquet").cluster.tolist() == EXPECTED_LABELS
    description = json.loads(pq.read_schema("out.parquet").metadata[b"geo"])
    assert description["columns"]["geometry"]["bbox"] == points.total_bounds.tolist()
    points[70:].to_crs(4277).to_parquet("table/1.parquet", index=False)
    assert "another coordinate reference system" in run(f"cluster table {FLAGS}").error_line


def test_crs_that_differs_from_its_epsg_definition_is_written(run):
    wkt = pyproj.CRS(2154).to_wkt("WKT1_GDAL").replace("700000", "700001")
    cloud = laspy.LasData(laspy.LasHeader(point_format=6))
    cloud.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(wkt))
    cloud.x, cloud.y, cloud.z = *XY.T, np.zeros(5)
    cloud.write("t.las")
    assert run(f"cluster t.las {EPS_FLAGS} --summary s.gpkg").status == 0
    assert len(geopandas.read_file("s.gpkg")) == 2
    assert b'"false_easting",700001' in Path("s.gpkg").read_bytes()
