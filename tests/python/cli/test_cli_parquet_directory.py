"""Directories of Parquet files."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import EPS_FLAGS, LABELS, POSITIONS, run_fixture  # noqa: F401

CLUSTER = f"cluster table {EPS_FLAGS}"


def write_part(name, columns, metadata=None):
    path = Path("table", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=metadata), path)


def test_files_are_concatenated_in_natural_order(run):
    for number, rows in {2: POSITIONS[:2], 9: [], 10: POSITIONS[2:]}.items():
        write_part(f"part.{number}.parquet", {"x": pa.array(rows, pa.int64())})
    for name in "_SUCCESS", ".part.2.parquet.crc":
        Path("table", name).touch()
    run(f"{CLUSTER} -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {"x": POSITIONS, "cluster": LABELS}


def test_partition_directories_become_columns(run):
    write_part("year=2020/site=007/0", {"x": [0, 1, 5, 9]})
    write_part("year=2021/site=a%2Fb/0", {"x": [10]})
    write_part("year=__HIVE_DEFAULT_PARTITION__/site=c/0", {"x": [10]})
    run(f"{CLUSTER} --columns x --group site -o out.parquet")
    assert pq.read_table("out.parquet").drop_columns("x").to_pydict() == {
        "year": [2020] * 4 + [2021, None],
        "site": ["007"] * 4 + ["a/b", "c"],
        "cluster": [0, 0, -1, -1, -1, -1],
    }


def test_partition_column_is_not_inferred_as_a_coordinate(run):
    write_part("day=1/0", {"east": [0]})
    write_part("day=9/0", {"east": [1]})
    assert run(CLUSTER).labels == [0, 0]


def test_schemas_are_merged_by_column_name(run):
    write_part("0", {"x": [0, 1], "note": [None, None]})
    write_part("1", {"added": [True], "note": ["a"], "x": [5.5]})
    run(f"{CLUSTER} --columns x -o out.parquet")
    assert pq.read_table("out.parquet").to_pydict() == {
        "x": [0, 1, 5.5],
        "note": [None, None, "a"],
        "added": [None, None, True],
        "cluster": [0, 0, -1],
    }


def test_incompatible_schemas_are_rejected(run):
    write_part("0", {"x": [0]})
    write_part("1", {"x": ["a"]})
    assert "incompatible" in run(CLUSTER).error_line


def test_conflicting_metadata_is_rejected_for_parquet_output(run):
    for name in "01":
        write_part(name, {"x": [0]}, {"origin": name})
    assert "'origin'" in run(f"{CLUSTER} -o out.parquet").error_line
    assert run(CLUSTER).labels == [0, 0]


@pytest.mark.parametrize("flag", ["-o", "--summary"])
def test_output_inside_the_directory_is_rejected(run, flag):
    write_part("0.parquet", {"x": POSITIONS})
    assert "inside the input" in run(f"{CLUSTER} {flag} table/0.parquet").error_line
    assert pq.read_table("table").to_pydict() == {"x": POSITIONS}


def test_directory_that_is_not_a_parquet_table_is_rejected(run):
    Path("table").mkdir()
    assert "without Parquet files" in run(CLUSTER).error_line
    Path("table/notes.txt").write_text("not a Parquet file")
    assert "notes.txt" in run(CLUSTER).error_line
    Path("table/_delta_log").mkdir()
    assert "Delta Lake" in run(CLUSTER).error_line
