"""Parquet input and output: types, values and metadata."""

import datetime
import json
import struct
import subprocess
import sys
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import EPS_FLAGS, LABELS, POSITIONS, XY, run_fixture  # noqa: F401


def test_output_preserves_types_and_metadata(run):
    columns = {
        "x": pa.array(POSITIONS, pa.int16()),
        "y": [Decimal("0.10")] * 5,
        "day": [datetime.date(2024, 1, 31)] * 5,
        "tags": [["a", "é"], [], None, [], []],
        "blob": [b"\xff"] * 5,
    }
    table = pa.table(columns, metadata={"origin": "survey"})
    pq.write_table(table, "t.parquet", row_group_size=2)
    run(f"cluster t.parquet {EPS_FLAGS} -o out.parquet")
    output = pq.read_table("out.parquet")
    assert output.drop_columns("cluster").equals(pq.read_table("t.parquet"), check_metadata=True)
    assert output["cluster"].to_pylist() == LABELS
    first = run(f"cluster t.parquet {EPS_FLAGS}").rows[1]
    assert first == ["0", "0.10", "2024-01-31", '["a", "é"]', "ff", "0"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(XY.tolist(), pa.list_(pa.float32())),
        pa.array(XY.tolist(), pa.large_list(pa.float64())),
        pa.array([str(position) for position in POSITIONS]),
        pa.array([str(position) for position in POSITIONS]).dictionary_encode(),
        pa.array([str(position) for position in POSITIONS], pa.string_view()),
        pa.array([Decimal(17 * 10**17 + position) for position in POSITIONS]),
        pa.array([[2**62 + position] for position in POSITIONS]),
        pa.array([2**62 + position for position in POSITIONS]),
    ],
    ids=lambda column: str(column.type),
)
def test_coordinates_accept_vectors_strings_and_large_numbers(run, column):
    column = pa.concat_arrays([column, pa.nulls(1, column.type)])
    pq.write_table(pa.table({"a.b": column, "c": [0.5] * 6}), "t.parquet")
    command = f"cluster t.parquet {EPS_FLAGS} --columns a.b,c"
    assert "row 6 has no finite number in the column 'a.b'" in run(command).error_line
    assert run(f"{command} --missing noise").labels == [*LABELS, -1]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([[]], pa.list_(pa.int8())), "empty or nested lists"),
        ([datetime.date(2024, 1, 1)], "holds date32"),
        ([[1], [1, 2]], "vectors of 1 and 2"),
    ],
)
def test_invalid_coordinate_column_reports_its_type_or_length(run, column, message):
    pq.write_table(pa.table({"v": column}), "t.parquet")
    assert message in run(f"cluster t.parquet {EPS_FLAGS} --columns v").error_line


def test_empty_input_gives_empty_output(run):
    pq.write_table(pa.table({"x": [0.5], "y": [0.5]})[:0], "t.parquet")
    run(f"cluster t.parquet {EPS_FLAGS} -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"x": [], "y": [], "cluster": []}


def test_text_input_gives_numeric_coordinates_and_string_attributes(run):
    run(f"cluster t.csv {EPS_FLAGS} -o out.parquet", "code;x;y\n007;0,5;1\n")
    rows = pq.read_table("out.parquet").to_pylist()
    assert rows == [{"code": "007", "x": 0.5, "y": 1.0, "cluster": -1}]


CLUSTER = f"cluster t.parquet {EPS_FLAGS}"


def write_input(columns, **writer_options):
    pq.write_table(
        pa.table({"x": POSITIONS, "y": [0] * 5} | columns), "t.parquet", **writer_options
    )


def replace_input_bytes(old, new):
    content = Path("t.parquet").read_bytes()
    assert content.count(old) == 1
    Path("t.parquet").write_bytes(content.replace(old, new))


@pytest.mark.parametrize("is_vector", [False, True])
def test_boolean_coordinates_are_zero_and_one(run, is_vector):
    flags = [True, True, None, False, False]
    write_input({"flag": [[flag] for flag in flags] if is_vector else flags})
    assert run(f"{CLUSTER} --eps 0.5 --columns flag --missing noise").labels == LABELS


def test_tensor_column_is_a_vector(run):
    pq.write_table(pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(XY)}), "t.parquet")
    assert run(CLUSTER).labels == LABELS


def test_uuid_column_is_a_group_key(run):
    keys = [uuid.UUID(int=number) for number in (1, 1, 1, 1, 2)]
    write_input({"key": pa.array([key.bytes for key in keys], pa.uuid())})
    result = run(f"{CLUSTER} --group key")
    assert result.labels == [0, 0, -1, -1, -1]
    assert result.rows[1][2] == str(keys[0])


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("unit", "text"),
    [("us", "9999-12-31 00:00:00.000001"), ("ns", "1969-01-01 00:00:00.000000001")],
)
def test_int96_timestamps_keep_value_and_type(run, unit, text, is_nested):
    times = pa.array([text] * 4 + [None]).cast(pa.timestamp(unit))
    if is_nested:
        times = pa.ListArray.from_arrays(range(6), pa.StructArray.from_arrays([times], ["t"]))
    write_input({"time": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert text in run(CLUSTER).rows[1][2]
    run(f"{CLUSTER} -o out.parquet")
    output = pq.ParquetFile("out.parquet", coerce_int96_timestamp_unit=unit)
    assert output.schema.column(2).physical_type == "INT96"
    assert output.read()["time"].combine_chunks() == times


def test_int96_timestamps_that_fit_no_unit_are_rejected(run):
    columns = {
        "far": [datetime.datetime(9999, 12, 31)] * 5,
        "fine": pa.array([1] * 5, pa.timestamp("ns")),
    }
    write_input(columns, use_deprecated_int96_timestamps=True)
    assert "no Arrow time unit" in run(f"{CLUSTER} -o out.parquet").error_line
    assert not Path("out.parquet").exists()


def test_geography_type_is_preserved(run):
    parameters = {"crs": "OGC:CRS84", "edges": "spherical"}
    point = struct.pack("<BIdd", 1, 1, 2.0, 48.0)
    extension = {
        "ARROW:extension:name": "geoarrow.wkb",
        "ARROW:extension:metadata": json.dumps(parameters),
    }
    write_input({})
    run(CLUSTER)  # Registers the extension type, which deserializing the schema then applies.
    schema = pa.schema([("x", pa.int64()), pa.field("geometry", pa.binary(), metadata=extension)])
    schema = pa.ipc.read_schema(schema.serialize())
    geometry = schema.field(1).type.wrap_array(pa.array([point] * 5))
    write_input({"geometry": geometry}, store_schema=False)
    # A new process, in which nothing else has registered the type.
    command = [sys.executable, "-m", "gridscan", *CLUSTER.split(), "-o", "out.parquet"]
    subprocess.run(command, check=True)
    output = pq.ParquetFile("out.parquet")
    assert output.schema.column(2).logical_type.type == "GEOGRAPHY"
    assert output.read()["geometry"].to_pylist() == [point] * 5


def test_logical_type_that_pyarrow_cannot_write_is_rejected(run):
    write_input({"kind": list("abcde")}, store_schema=False)
    # In the Thrift footer, change the converted and the logical type from string to enum.
    replace_input_bytes(b"kind\x25\x00\x4c\x1c", b"kind\x25\x08\x4c\x4c")
    before = Path("t.parquet").read_bytes()
    assert "'kind' has the Parquet type Enum" in run(f"{CLUSTER} -o t.parquet").error_line
    assert Path("t.parquet").read_bytes() == before
    assert run(CLUSTER).labels == LABELS


def test_footer_row_count_of_zero_loses_no_row(run):
    write_input({})
    replace_input_bytes(b"\x16\x0a\x19\x1c", b"\x16\x00\x19\x1c")  # num_rows, then the row groups
    assert pq.read_metadata("t.parquet").num_rows == 0
    run(f"{CLUSTER} -o t.parquet")
    assert pq.read_table("t.parquet")["cluster"].to_pylist() == LABELS


@pytest.mark.parametrize("codec", ["none", "zstd", "lz4", "gzip"])
def test_codec_utc_time_and_appended_metadata_are_preserved(run, codec):
    table = pa.table({"x": POSITIONS, "time": [datetime.time(1)] * 5})
    options = {"compression": codec, "write_time_adjusted_to_utc": True}
    with pq.ParquetWriter("t.parquet", table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"appended": "value"})
    run(f"{CLUSTER} -o out.parquet")
    before, after = pq.read_metadata("t.parquet"), pq.read_metadata("out.parquet")
    assert after.row_group(0).column(0).compression == before.row_group(0).column(0).compression
    assert str(after.schema.column(1).logical_type) == str(before.schema.column(1).logical_type)
    assert after.metadata[b"appended"] == b"value"


def test_spark_metadata_lists_the_label_column(run):
    key = b"org.apache.spark.sql.parquet.row.metadata"
    fields = [{"name": "x", "type": "long"}, {"name": "cluster", "type": "string"}]
    metadata = {key: json.dumps({"type": "struct", "fields": fields})}
    pq.write_table(
        pa.table({"x": POSITIONS, "cluster": list("abcde")}, metadata=metadata), "t.parquet"
    )
    run(f"{CLUSTER} --replace -o out.parquet")
    fields = json.loads(pq.read_metadata("out.parquet").metadata[key])["fields"]
    assert [(field["name"], field["type"]) for field in fields] == [
        ("x", "long"),
        ("cluster", "long"),
    ]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([1500], pa.duration("ms")), "1500ms"),
        (pa.array([2**62], pa.timestamp("us", "UTC")), "148108-07-06T14:00:27.387904Z"),
        (
            pa.array([{"t": 10**18}], pa.struct({"t": pa.timestamp("us")})),
            '{"t": "33658-09-27T01:46:40.000000"}',
        ),
        (
            pa.array([[("a", [b"\1", None])]], pa.map_(pa.string(), pa.list_(pa.binary()))),
            '[["a", ["01", null]]]',
        ),
        (pa.array([b"\xff"]).dictionary_encode(), "ff"),
        (pa.array(['{"a": 1}'], pa.json_()), '{"a": 1}'),
    ],
    ids=["duration", "timestamp", "struct", "map", "dictionary", "json"],
)
def test_text_output_preserves_typed_values(run, column, expected):
    write_input({"value": pa.concat_arrays([pa.nulls(1, column.type), *[column] * 4])})
    assert [row[2] for row in run(CLUSTER).rows[1:]] == ["", *[expected] * 4]
